"""A login to one database, and running queries in it with as few requests as can be."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import closing, contextmanager
from typing import Any, TypeVar

import msgspec
from arango.client import ArangoClient

from khipumaq.config import Database
from khipumaq.errors import FleetError
from khipumaq.store.arango import failures
from khipumaq.store.arango.aql import Aql, joined
from khipumaq.store.arango.transport import Transport
from khipumaq.store.timeouts import Timeouts

Row = TypeVar("Row")
Ask = Callable[[], object]

_QUERY_MEMORY_BYTES = 2**30
_ROWS_PER_REPLY = 100_000


class _UnansweredError(Exception):
    """A rehearsal has come to a query that has no answer yet."""


@contextmanager
def connect(database: Database, timeouts: Timeouts) -> Iterator["Connection"]:
    """Make a connection. Nothing is sent until something is asked."""
    with closing(Transport(database, timeouts)) as transport:
        yield Connection(database, timeouts, transport)


class Connection:
    """An ask is a function that reads. To learn its next query it is rehearsed: run as far as the
    first one that has no answer yet. Answers that were fetched so stand until something is written.
    """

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
        # A warning is a fault of ours, unless it is of a document that a colleague wrote.
        self.fails_on_warning = True
        self._answers: dict[bytes, list[object]] = {}
        self._wanted: dict[bytes, Aql] = {}
        self._is_rehearsing = False

    def soon(self, asks: Iterable[Ask]) -> bool:
        """Have the next query take along what these will ask. Returns whether that is anything."""
        was_rehearsing, self._is_rehearsing, is_wanting = self._is_rehearsing, True, False
        try:
            for ask in asks:
                try:
                    ask()
                except _UnansweredError:
                    is_wanting = True
        finally:
            self._is_rehearsing = was_rehearsing
        return is_wanting

    def together(self, asks: Iterable[Ask]) -> None:
        """Fetch in one request what each of these will ask next."""
        if not self.soon(asks):
            return
        if self._is_rehearsing:
            raise _UnansweredError
        self._send([])

    def refresh(self) -> None:
        """Drop the answers, so that whatever is asked next is read anew."""
        self._answers = {}

    def rows(self, query: Aql, row: type[Row]) -> list[Row]:
        """Run a query and fetch its whole result, so that no cursor can expire while the caller
        works.
        """
        key = msgspec.json.encode(query)
        if key not in self._answers and self._is_rehearsing:
            self._wanted[key] = query
            raise _UnansweredError
        if key not in self._answers and key in self._wanted:
            self._send([])
        found = self._answers[key] if key in self._answers else self._send([query])[0]
        return [self.read(value, row) for value in found]

    def one(self, query: Aql, row: type[Row]) -> Row:
        (only,) = self.rows(query, row)
        return only

    def change(self, queries: Sequence[Aql], row: type[Row]) -> list[list[Row]]:
        """Run queries that write, each to another collection, as one transaction.

        What `soon` has put off is read in it first.
        """
        self.refresh()
        return [[self.read(value, row) for value in rows] for rows in self._send(queries)]

    def _send(self, queries: Sequence[Aql]) -> list[list[object]]:
        wanted, self._wanted = self._wanted, {}
        every, answers = [*wanted.values(), *queries], dict[int, list[object]]()
        for query, places in joined(every):
            rows = self._fetch(query)
            lists = self.read(rows, list[list[object]]) if len(every) > 1 else [rows]
            answers |= zip(places, lists, strict=True)
        self._answers |= {key: answers[place] for place, key in enumerate(wanted)}
        return [answers[place] for place in range(len(wanted), len(every))]

    def _fetch(self, query: Aql) -> list[object]:
        try:
            return list(
                self.db.aql.execute(
                    query.text,
                    bind_vars=query.values,
                    batch_size=_ROWS_PER_REPLY,
                    memory_limit=_QUERY_MEMORY_BYTES,
                    max_runtime=self.transport.seconds_left,
                    # By default a cursor ends after 30 s, which a batch may take to arrive.
                    ttl=self.timeouts.answer,
                    fail_on_warning=self.fails_on_warning,
                )
            )
        except (KeyError, TypeError):
            raise failures.not_arangodb(self.database) from None

    def read(self, value: object, kind: type[Row]) -> Row:
        try:
            # A whole number may come back as a float.
            return msgspec.convert(value, kind, strict=False)
        except msgspec.ValidationError as error:
            raise FleetError(
                f"{failures.named(self.database)} holds a damaged record: {error}. Restore the"
                " database from a backup; the machines then send again what it lacks."
            ) from None
