"""Opens the fleet store. Only a machine that has one loads its driver, which is slow to import."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import TYPE_CHECKING

from khipumaq.config import Database
from khipumaq.errors import FleetError
from khipumaq.notices import Notice, as_text
from khipumaq.store.timeouts import LONG_WORK, Timeouts
from khipumaq.text import counted

if TYPE_CHECKING:
    from khipumaq.store.arango import ArangoStore


@contextmanager
def open_fleet(
    database: Database,
    timeouts: Timeouts = LONG_WORK,
    set_up: bool = False,
    asks: Iterable[Callable[["ArangoStore"], object]] = (),
) -> Iterator["ArangoStore"]:
    """Connect to a database that has khipumaq's schema, or raise FleetError.

    With `set_up`, a schema that is missing or old is made, if this login may do that. Otherwise
    what `asks` will ask is fetched in the request that checks the schema.
    """
    from khipumaq.store.arango import ArangoStore, connect, schema

    with connect(database, timeouts) as connection:
        fleet = ArangoStore(connection)
        if set_up:
            schema.prepare(connection)
        else:
            try:
                schema.require(connection, (partial(ask, fleet) for ask in asks))
            except schema.NotSetUpError as error:
                # As it is after an upgrade from 0.1, until the first sweep.
                waiting = as_text(unimported_notices(fleet.count_old_episodes()))
                raise FleetError(f"{error} {waiting}".rstrip()) from None
        yield fleet


def unimported_notices(episodes: int) -> list[Notice]:
    text = (
        f"The database has {counted(episodes, 'old episode')} of khipumaq 0.1 waiting to be"
        " imported; until then they are not searched. Run `khipumaq fleet import-0.1`."
    )
    return [Notice("fleet", text)] if episodes else []
