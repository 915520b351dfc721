"""Putting a question to the fleet store, with as little waiting as can be if it is away."""

import math
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import datetime

from khipumaq.config import Database, Settings
from khipumaq.errors import FleetError
from khipumaq.model import Answer
from khipumaq.search.joined import Joined
from khipumaq.search.machines import (
    chore_notices,
    chore_views,
    machine_views,
    resend_notices,
    silence_notices,
)
from khipumaq.selection import Privacy
from khipumaq.store.arango import ArangoStore, Patience, connect, health, legacy, schema
from khipumaq.store.local import STORE_ID
from khipumaq.store.protocol import Store
from khipumaq.store.silence import SilenceMark
from khipumaq.store.sqlite import SqliteStore
from khipumaq.text import counted

# With the time to load the driver, a silent server costs under two seconds.
_SILENCE_SECONDS = 1.2
# A claim that gives up too soon would hold on one machine only.
_PATIENT_SILENCE_SECONDS = 5.0
_ANSWER_SECONDS = 60.0
# For a server that was silent a moment ago: enough for a near one that is back.
_GLANCE = Patience(silence=0.2, answer=_ANSWER_SECONDS, total=1.0)


@contextmanager
def open_fleet(
    settings: Settings,
    database: Database,
    local: SqliteStore,
    seconds: float,
    is_patient: bool = False,
) -> Iterator["Fleet"]:
    """Raises FleetError, also from what is asked inside once that has waited `seconds` in all."""
    is_doubtful = SilenceMark(settings.places).is_set() and seconds < math.inf
    patience = _GLANCE if is_doubtful else Patience(_SILENCE_SECONDS, _ANSWER_SECONDS, seconds)
    if is_patient:
        patience = Patience(_PATIENT_SILENCE_SECONDS, _ANSWER_SECONDS, seconds)
    with connect(database, patience) as connection:
        try:
            schema.require(connection)
        except schema.NotSetUpError as error:
            # As it is after an upgrade from 0.1, until the first sweep.
            waiting = _waiting_notices(legacy.count(connection, legacy.EPISODES))
            raise FleetError(" ".join([str(error), *waiting])) from None
        yield Fleet(ArangoStore(connection), local, settings)


class Fleet:
    def __init__(self, fleet: ArangoStore, local: SqliteStore, settings: Settings) -> None:
        self._fleet, self._local = fleet, local
        self._own_id = local.value(STORE_ID) or ""
        self.is_private = Privacy(settings, local).is_local_only
        self.store = Joined(fleet, local, self.is_private)

    @property
    def shared(self) -> Store:
        """The fleet store itself. Whoever uses it must keep local-only projects from it."""
        return self._fleet

    def now(self) -> str:
        """By the database's clock."""
        return health.now(self._fleet.connection)

    def machines(self, now: datetime) -> tuple[list[Answer], list[str]]:
        """With notices of whatever an answer may lack on their account."""
        heartbeats = health.heartbeats(self._fleet.connection)
        machines = machine_views(heartbeats, self._own_id, now)
        notices = silence_notices(machines, now) + resend_notices(machines)
        state = self._local.push_state()
        own = next((beat for beat in heartbeats if beat.store_id == self._own_id), None)
        # A newer token is that of a push that is under way.
        if (own.token.generation if own else 0) < state.token.generation:
            notices.append(
                "The fleet store was restored or replaced, and may lack sessions of this machine."
                " Run `khipumaq sweep` to send them again."
            )
        elif backlog := self._local.outbox.count(state.cursor):
            why = f" The last try failed: {state.failure}" if state.failure else ""
            notices.append(
                f"This machine has {counted(backlog, 'record')} that the fleet store lacks so far."
                f" Run `khipumaq sweep` to send them.{why}"
            )
        return machines, notices + ([state.refusal_notice] if state.refusals else [])

    def upkeep(self, now: datetime) -> tuple[Answer, list[str]]:
        """The database's chores and disk use, and khipumaq 0.1's episodes that wait in it."""
        disk, waiting = health.disk(self._fleet.connection), legacy.count_waiting(self._fleet)
        chores = chore_views(health.chores(self._fleet.connection), now)
        notices = chore_notices(chores, now) + ([disk.warning] if disk and disk.is_filling else [])
        usage = disk and {
            "bytes_used": disk.used,
            "bytes_limit": disk.limit,
            "filling": disk.is_filling,
        }
        return {
            "chores": chores,
            "disk": usage,
            "waiting_0_1": waiting,
        }, notices + _waiting_notices(waiting)


def _waiting_notices(episodes: int) -> list[str]:
    notice = (
        f"The database has {counted(episodes, 'old episode')} of khipumaq 0.1 waiting to be"
        " imported; until then they are not searched. Run `khipumaq fleet import-0.1`."
    )
    return [notice] if episodes else []
