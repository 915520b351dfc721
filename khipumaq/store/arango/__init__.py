"""The fleet store: one ArangoDB 3.12 database. Importing this is slow, so hooks must not."""

from khipumaq.store.arango.connection import Connection, connect
from khipumaq.store.arango.fleet import Fleet, PersonsFleet
from khipumaq.store.arango.reader import Reader
from khipumaq.store.arango.store import ArangoStore, RefusedError

__all__ = [
    "ArangoStore",
    "Connection",
    "Fleet",
    "PersonsFleet",
    "Reader",
    "RefusedError",
    "connect",
]
