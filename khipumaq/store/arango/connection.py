"""A login to one database, and running queries in it."""

from collections.abc import Iterator
from contextlib import closing, contextmanager
from typing import Any, NamedTuple, TypeVar

import msgspec
from arango.client import ArangoClient

from khipumaq.config import Database
from khipumaq.errors import FleetError
from khipumaq.store.arango import failures
from khipumaq.store.arango.transport import Transport
from khipumaq.store.timeouts import Timeouts

Row = TypeVar("Row")

_QUERY_MEMORY_BYTES = 2**30


class Aql(NamedTuple):
    text: str
    values: dict[str, Any]


@contextmanager
def connect(database: Database, timeouts: Timeouts) -> Iterator["Connection"]:
    """Nothing is sent until something is asked."""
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

    def rows(self, query: Aql, row: type[Row]) -> list[Row]:
        """The whole result, so that no cursor can expire while the caller works."""
        try:
            found = list(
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
        return [self.read(value, row) for value in found]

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
