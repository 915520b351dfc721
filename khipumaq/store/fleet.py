"""Opens the fleet store. Only a machine that has one loads its driver, which is slow to import."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import TYPE_CHECKING

from khipumaq.config import Database
from khipumaq.errors import FleetError
from khipumaq.notices import Notice, as_text
from khipumaq.store.timeouts import LONG_WORK, Timeouts
from khipumaq.text import counted

if TYPE_CHECKING:
    from khipumaq.store.arango import Fleet, PersonsFleet

# What is asked of the fleet store in the request that opens it. It must change nothing.
First = Sequence[Callable[["PersonsFleet"], object]]


@contextmanager
def open_fleet(
    database: Database, timeouts: Timeouts = LONG_WORK, set_up: bool = False, first: First = ()
) -> Iterator["PersonsFleet"]:
    """Connect as the login's person, or raise FleetError.

    With `set_up`, a schema that is missing is made, if this login may do that.
    """
    from khipumaq.store.arango import connect, legacy, opening, schema

    with connect(database, timeouts) as connection:
        try:
            fleet = opening.persons_fleet(connection, first, set_up)
        except schema.NotSetUpError as error:
            # As it is after an upgrade from 0.1, until the first sweep.
            waiting = as_text(unimported_notices(legacy.count(connection, legacy.EPISODES)))
            raise FleetError(f"{error} {waiting}".rstrip()) from None
        yield fleet


@contextmanager
def open_whole_fleet(database: Database, timeouts: Timeouts = LONG_WORK) -> Iterator["Fleet"]:
    """Connect with a login that need be no person's: the administrator's, or the backup's."""
    from khipumaq.store.arango import connect, opening

    with connect(database, timeouts) as connection:
        yield opening.whole_fleet(connection)


def unimported_notices(episodes: int) -> list[Notice]:
    text = (
        f"The database has {counted(episodes, 'old episode')} of khipumaq 0.1 waiting to be"
        " imported; until then they are not searched. Run `khipumaq fleet import-0.1`."
    )
    return [Notice("fleet", text)] if episodes else []
