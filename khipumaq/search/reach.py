"""What a question can reach: the whole fleet's record, or only this machine's."""

from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from datetime import datetime
from typing import TYPE_CHECKING

from khipumaq.config import Database, Places, Settings, load_settings
from khipumaq.errors import ConfigError, FleetError, NotFoundError, SlowError
from khipumaq.model import Answer
from khipumaq.store.protocol import Filter, Readable
from khipumaq.store.silence import SilenceMark
from khipumaq.store.sqlite import SqliteStore, open_store

if TYPE_CHECKING:
    from khipumaq.search.fleet import Fleet

# How long one question waits for a fleet store that is alive but slow.
USUAL_SECONDS = 15.0


class Reach:
    def __init__(self, local: SqliteStore, places: Places, seconds: float) -> None:
        self.local, self._seconds = local, seconds
        self.fleet: Fleet | None = None
        self.settings = Settings(places)
        self.database: Database | None = None
        # Why the fleet store, if there is one, is not answering.
        self.failure = ""
        self.has_settings = False
        try:
            self.settings = load_settings(places.environ)
            self.has_settings = True
            self.database = self.settings.database()
        except ConfigError as error:
            self.failure = str(error)

    @property
    def store(self) -> Readable:
        return self.fleet.store if self.fleet else self.local

    @property
    def notices(self) -> list[str]:
        only = "This answer is from this machine's local store only."
        return [f"{self.failure} {only}"] if self.failure else []

    def store_for(self, where: Filter) -> Readable:
        return self.fleet.store.for_scope(where) if self.fleet else self.local

    def fall_back(self, failure: FleetError | ConfigError) -> None:
        # Too slow for a question in a hurry says nothing about the next one.
        if not (isinstance(failure, SlowError) and self._seconds < USUAL_SECONDS):
            SilenceMark(self.settings.places).note(failure)
        self.fleet, self.failure = None, str(failure)

    def gaps(self, now: datetime) -> list[str]:
        """Notices of sessions that the fleet store may lack."""
        return self.fleet.machines(now)[1] if self.fleet else []

    def fit_to_send(self, query: str) -> tuple[str, list[str]]:
        """A query as it may leave this machine, with a notice if that is not as it was typed."""
        if not self.fleet:
            return query, []
        from khipumaq.redaction import Redactor

        redacted = Redactor(self.settings).text(query)
        notice = "A secret in the query was redacted, as it is in the store."
        return redacted, [notice] if redacted != query else []

    def describe_fleet(self, now: datetime) -> tuple[Answer | None, list[str]]:
        if not (self.database or self.failure):
            return None, []
        machines, notices = self.fleet.machines(now) if self.fleet else ([], [])
        upkeep, more = self.fleet.upkeep(now) if self.fleet else ({}, [])
        state = self.local.push_state()
        described = {
            "address": self.database.address if self.database else None,
            "database": self.database.name if self.database else None,
            "failure": self.failure or None,
            "backlog": self.local.outbox.count(state.cursor),
            "refused": state.refused,
            "machines": machines,
            "chores": upkeep.get("chores", []),
            "disk": upkeep.get("disk"),
            "waiting_0_1": upkeep.get("waiting_0_1"),
        }
        return described, notices + more


@contextmanager
def open_reach(
    places: Places, seconds: float, is_patient: bool = False, alone: bool = False
) -> Iterator[Reach]:
    """The local store is seen at one moment, whatever is being written to it.

    `is_patient` gives a silent fleet store the time that a push does. `alone` does not try it.
    """
    with open_store(places.store) as local, local.snapshot(), ExitStack() as stack:
        reach = Reach(local, places, seconds)
        if reach.database and not alone:
            # Only a machine with a fleet store loads its driver.
            from khipumaq.search.fleet import open_fleet

            try:
                opening = open_fleet(reach.settings, reach.database, local, seconds, is_patient)
                reach.fleet = stack.enter_context(opening)
            except (FleetError, ConfigError) as error:
                reach.fall_back(error)
        yield reach


def ask(
    places: Places,
    seconds: float,
    question: Callable[[Reach], Answer],
    is_patient: bool = False,
    alone: bool = False,
) -> Answer:
    """If the fleet store fails at any point, the local store answers the whole question."""
    with open_reach(places, seconds, is_patient, alone) as reach:
        try:
            try:
                answer = question(reach)
            except (FleetError, ConfigError) as error:
                reach.fall_back(error)
                answer = question(reach)
        except NotFoundError as error:
            raise NotFoundError(" ".join([str(error), *reach.notices])) from None
        if reach.fleet:
            SilenceMark(places).clear()
        answer["notices"] = reach.notices + answer["notices"]
        return answer
