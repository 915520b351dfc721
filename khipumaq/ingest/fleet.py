"""Opens the fleet store for work that may take long, such as a check or a rebuild."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

from khipumaq.config import Database

if TYPE_CHECKING:
    from khipumaq.store.arango import ArangoStore

_SILENCE_SECONDS = 5
# Some of these questions read a whole collection.
_ANSWER_SECONDS = 600


@contextmanager
def open_fleet(database: Database) -> Iterator["ArangoStore"]:
    # Only a machine with a fleet store loads its driver.
    from khipumaq.store.arango import ArangoStore, Patience, connect, schema

    with connect(database, Patience(_SILENCE_SECONDS, _ANSWER_SECONDS)) as connection:
        schema.require(connection)
        yield ArangoStore(connection)
