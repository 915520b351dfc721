"""The HTTP below a connection: one login, bounded waiting, and sockets that are used again."""

import threading
import time
from concurrent.futures import FIRST_COMPLETED, Future, wait
from pathlib import Path
from typing import Any

import requests
from arango.http import HTTPClient
from arango.response import Response

from khipumaq.config import Database
from khipumaq.store.arango import failures
from khipumaq.store.timeouts import Timeouts

# Reading from a collection shows that the storage answers too. A missing one is an answer.
_PROBE = {"query": 'FOR d IN kq_schema FILTER d._key == "version" RETURN 1'}
_SLOWEST_BYTES_PER_SECOND = 20_000
# The server closes a socket after 300 s. One that a laptop has slept on is dead, and looks alive.
_KEPT_SECONDS = 120

# By server and CA, the session that was used last in this process, and when by the wall clock.
_kept: dict[tuple[str, Path | None], tuple[requests.Session, float]] = {}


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
        self._is_sound = True
        kept, since = _kept.pop((database.url, database.ca_file), (None, 0.0))
        self._requests = kept if kept and 0 <= time.time() - since < _KEPT_SECONDS else self._new()
        if kept and kept is not self._requests:
            kept.close()
        # A slow request holds the one connection, so signs of life need another.
        self._probes = self._new()

    @property
    def seconds_left(self) -> float:
        """How long the next answer will be waited for."""
        return max(0.1, min(self._patience.answer, self._patience.total - self._waited))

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
        """End this use. The socket is kept for the next one, unless a request has failed on it."""
        self._probes.close()
        place, mine = (self._database.url, self._database.ca_file), (self._requests, time.time())
        if not self._is_sound or _kept.setdefault(place, mine) is not mine:
            self._requests.close()

    def _new(self) -> requests.Session:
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
        timeouts, began, self._is_sound = self._patience, time.monotonic(), False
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
        self._is_sound = not reply.exception()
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
