"""A login to one database, running queries in it, and the HTTP below that."""

import threading
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import FIRST_COMPLETED, Future, wait
from contextlib import closing, contextmanager
from typing import Any, NamedTuple, TypeVar

import msgspec
import requests
from arango.client import ArangoClient
from arango.http import HTTPClient
from arango.response import Response

from khipumaq.config import Database
from khipumaq.errors import FleetError
from khipumaq.store.arango import failures
from khipumaq.store.timeouts import Timeouts
from khipumaq.text import regex

# Reading from a collection shows that the storage answers too. A missing one is an answer.
_PROBE = {"query": "FOR d IN kq_schema LIMIT 1 RETURN 1"}
_SLOWEST_BYTES_PER_SECOND = 20_000

Row = TypeVar("Row")

_QUERY_MEMORY_BYTES = 2**30
_PARAMETER = regex(r"@\w+")


class Transport(HTTPClient):
    """Replaces the driver's HTTP client.

    The driver's own retries for up to twelve minutes, loses the cause of a failure, and lets the
    environment choose a proxy and the certificates to trust. This one sends a request once, to the
    configured server only, and turns every failure into a FleetError.
    """

    def __init__(self, database: Database, timeouts: Timeouts) -> None:
        failures.check_ca_file(database)
        self._database, self._patience = database, timeouts
        self._passwords = list(database.passwords)
        self._waited = 0.0
        # A slow request holds the one connection, so signs of life need another.
        self._requests, self._probes = self._session(), self._session()

    def create_session(self, host: str) -> requests.Session:
        return self._requests

    def send_request(
        self,
        session: requests.Session,
        method: str,
        url: str,
        headers: Any = None,
        params: Any = None,
        data: Any = None,
        auth: Any = None,
    ) -> Response:
        body = data.encode() if isinstance(data, str) else data
        reply = self._exchange(method, url, headers=headers, params=params, data=body)
        while reply.status_code == 401 and self._passwords[1:] and not self.is_password_right():
            del self._passwords[0]
            reply = self._exchange(method, url, headers=headers, params=params, data=body)
        if reply.status_code == 401:
            raise failures.of_login(self._database, self.is_password_right())
        if not 200 <= reply.status_code < 300:
            raise failures.of_status(self._database, reply.status_code, reply.content)
        if not reply.content.lstrip().startswith((b"{", b"[")):
            raise failures.not_arangodb(self._database)
        text = reply.content.decode(errors="replace")
        return Response(method, url, reply.headers, reply.status_code, reply.reason, text)

    def status_without_login(self) -> int:
        url = f"{self._database.url}/_db/{self._database.name}/_api/collection"
        return self._exchange("get", url, auth=None).status_code

    def close(self) -> None:
        self._requests.close()
        self._probes.close()

    def _session(self) -> requests.Session:
        session = requests.Session()
        session.trust_env = False
        session.verify = str(self._database.ca_file) if self._database.ca_file else True
        return session

    def is_password_right(self) -> bool:
        # The server gives a database that is missing the same 401 as a wrong password.
        login = {"username": self._database.user, "password": self._passwords[0]}
        url = f"{self._database.url}/_open/auth"
        return self._exchange("post", url, json=login, auth=None).status_code == 200

    def _exchange(self, method: str, url: str, **options: Any) -> requests.Response:
        """Send a request.

        It waits for a slow answer as long as the server answers a trivial query meanwhile.
        """
        timeouts, began = self._patience, time.monotonic()
        limit = timeouts.answer + len(options.get("data") or b"") / _SLOWEST_BYTES_PER_SECOND
        deadline = began + min(limit, timeouts.total - self._waited)
        reply = self._start(self._requests, method, url, {"timeout": limit, **options})
        while not wait([reply], timeouts.silence / 4).done:
            if time.monotonic() > deadline:
                raise failures.slow(self._database)
            cursor = f"{self._database.url}/_db/{self._database.name}/_api/cursor"
            probe = self._start(self._probes, "post", cursor, {"timeout": limit, "json": _PROBE})
            done = wait([reply, probe], timeouts.silence * 3 / 4, FIRST_COMPLETED).done
            if reply not in done and (not done or probe.exception()):
                raise failures.silent(self._database)
        self._waited += time.monotonic() - began
        try:
            return reply.result()
        except (OSError, ValueError) as error:
            raise failures.of_connection(self._database, error) from None

    def _start(
        self, session: requests.Session, method: str, url: str, options: dict[str, Any]
    ) -> Future[requests.Response]:
        # As text, the login would be sent in Latin-1.
        login = (self._database.user.encode(), self._passwords[0].encode())
        options = {"auth": login, **options}
        reply: Future[requests.Response] = Future()

        def send() -> None:
            try:
                reply.set_result(session.request(method, url, allow_redirects=False, **options))
            except BaseException as error:
                reply.set_exception(error)

        # No socket timeout covers looking up a name, or an answer that trickles in.
        threading.Thread(target=send, daemon=True).start()
        return reply


class Aql(NamedTuple):
    text: str
    values: dict[str, Any]


class _UnansweredError(Exception):
    def __init__(self, query: Aql) -> None:
        self.query = query


def joined(queries: Sequence[Aql]) -> Aql:
    """Build one query whose only row lists the rows of each of these."""
    parts, values = [], dict[str, Any]()
    for number, query in enumerate(queries):
        text = _PARAMETER.sub(rf"\g<0>_{number}", query.text)
        parts.append(f"LET rows{number} = ({text})")
        values |= {f"{name}_{number}": value for name, value in query.values.items()}
    names = ", ".join(f"rows{number}" for number in range(len(queries)))
    return Aql(f"{' '.join(parts)} RETURN [{names}]", values)


@contextmanager
def connect(database: Database, timeouts: Timeouts) -> Iterator["Connection"]:
    """Make a connection. Nothing is sent until something is asked."""
    with closing(Transport(database, timeouts)) as transport:
        yield Connection(database, timeouts, transport)


class Connection:
    def __init__(self, database: Database, timeouts: Timeouts, transport: Transport) -> None:
        self.database, self.timeouts, self.transport = database, timeouts, transport
        client = ArangoClient(
            database.url,
            resolver_max_tries=1,
            http_client=transport,
            serializer=lambda value: msgspec.json.encode(value).decode(),
        )
        # The transport logs in. `Any`, since the driver's types also allow for deferred results.
        self.db: Any = client.db(database.name, database.user)
        # What `together` has fetched, by query. Each answer serves once.
        self._answers: dict[bytes, list[object]] = {}
        self._is_rehearsing = False

    def together(self, asks: Iterable[Callable[[], object]]) -> None:
        """Run each as far as its first query that is not answered yet, and send those as one."""
        wanted: dict[bytes, Aql] = {}
        self._is_rehearsing = True
        try:
            for ask in asks:
                try:
                    ask()
                except _UnansweredError as stop:
                    wanted[msgspec.json.encode(stop.query)] = stop.query
        finally:
            self._is_rehearsing = False
        try:
            answers = self.one(joined(list(wanted.values())), list[list[object]]) if wanted else []
            self._answers |= zip(wanted, answers, strict=True)
        except failures.ServerError as error:
            # The query at fault fails again when it is asked, where its caller expects that.
            if error.number != failures.NO_COLLECTION:
                raise

    def rows(self, query: Aql, row: type[Row]) -> list[Row]:
        """Run a query and fetch its whole result, so that no cursor can expire while the caller
        works.
        """
        key = msgspec.json.encode(query) if self._answers else b""
        if self._is_rehearsing and key not in self._answers:
            raise _UnansweredError(query)
        if key in self._answers:
            found = self._answers[key] if self._is_rehearsing else self._answers.pop(key)
        else:
            found = self._fetch(query)
        return [self.read(value, row) for value in found]

    def _fetch(self, query: Aql) -> list[object]:
        try:
            return list(
                self.db.aql.execute(
                    query.text,
                    bind_vars=query.values,
                    memory_limit=_QUERY_MEMORY_BYTES,
                    max_runtime=self.timeouts.answer,
                    # By default a cursor ends after 30 s, which a batch may take to arrive.
                    ttl=self.timeouts.answer,
                    fail_on_warning=True,
                )
            )
        except (KeyError, TypeError):
            raise failures.not_arangodb(self.database) from None

    def one(self, query: Aql, row: type[Row]) -> Row:
        (only,) = self.rows(query, row)
        return only

    def read(self, value: object, kind: type[Row]) -> Row:
        try:
            # A whole number may come back as a float.
            return msgspec.convert(value, kind, strict=False)
        except msgspec.ValidationError as error:
            raise FleetError(
                f"{failures.named(self.database)} holds a damaged record: {error}. Restore the"
                " database from a backup; the machines then send again what it lacks."
            ) from None
