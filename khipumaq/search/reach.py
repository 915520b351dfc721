"""What a question can reach: the whole fleet's record, or only this machine's."""

from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from datetime import datetime
from functools import cached_property
from typing import TYPE_CHECKING

from khipumaq import backup
from khipumaq.config import Database, Places, Settings, load_settings
from khipumaq.errors import ConfigError, FleetError, NotFoundError, SlowError
from khipumaq.model import Answer
from khipumaq.search.caller import UNKNOWN, Caller
from khipumaq.search.overview import EMPTY
from khipumaq.search.visibility import Visibility, Visible
from khipumaq.store.protocol import Filter
from khipumaq.store.silence import SilenceMark
from khipumaq.store.sqlite import SqliteStore, open_store

if TYPE_CHECKING:
    from khipumaq.search.fleet import Fleet

# How long one question waits for a fleet store that is alive but slow.
USUAL_SECONDS = 15.0
WITHHELD = "Local-only projects are left out, except in their own folders and in a terminal."
_ALL_HIDDEN = (
    "There is nothing to show: the settings hide all that is stored. `khipumaq doctor` says more."
)
_NOTHING_SHOWN = (
    "Until the settings can be read, what is private is not known, so answers are given only in a"
    " terminal."
)


class Reach:
    """Questions read `store`, `own` or `store_for`, which show only what the caller may see."""

    def __init__(self, local: SqliteStore, places: Places, seconds: float, caller: Caller) -> None:
        # For the state of the outbox and the like. No text may go from it into an answer.
        self.unfiltered, self._seconds = local, seconds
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
            if not (self.has_settings or caller.is_trusted) and local.own_origins():
                raise ConfigError(f"{error} {_NOTHING_SHOWN}") from None
            self.failure = str(error)
        self.visibility = Visibility(self.settings, caller, local)
        # This machine's store alone.
        self.own = Visible(local, self.visibility)

    @property
    def store(self) -> Visible:
        return self._joined if self.fleet else self.own

    @cached_property
    def _joined(self) -> Visible:
        return Visible(self.fleet.store, self.visibility) if self.fleet else self.own

    @property
    def notices(self) -> list[str]:
        only = "This answer is from this machine's local store only."
        return [f"{self.failure} {only}"] if self.failure else []

    @property
    def withheld(self) -> list[str]:
        """A notice for one who has found nothing. It is the same whatever was left out."""
        is_due = self.settings.local_only and self.visibility.withholds_local_only
        return [WITHHELD] if is_due else []

    def store_for(self, where: Filter) -> Visible:
        """This machine's store for a local-only scope, so that not even the query is sent."""
        is_shared = self.fleet and self.fleet.store.asks_fleet(self.store.narrowed(where))
        return self.store if is_shared else self.own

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
        redacted = self.visibility.redactor.text(query)
        notice = "A secret in the query was redacted, as it is in the store."
        return redacted, [notice] if redacted != query else []

    def describe_fleet(self, now: datetime) -> tuple[Answer | None, list[str]]:
        if not (self.database or self.failure):
            return None, []
        machines, notices = self.fleet.machines(now) if self.fleet else ([], [])
        upkeep, more = self.fleet.upkeep(now) if self.fleet else ({}, [])
        state = self.unfiltered.push_state()
        described = {
            "address": self.database.address if self.database else None,
            "database": self.database.name if self.database else None,
            "failure": self.failure or None,
            "backlog": self.unfiltered.outbox.count(state.cursor),
            "refused": state.refused,
            "machines": machines,
            "chores": upkeep.get("chores", []),
            "disk": upkeep.get("disk"),
            "waiting_0_1": upkeep.get("waiting_0_1"),
        }
        return described, notices + more


@contextmanager
def open_reach(
    places: Places,
    seconds: float,
    is_patient: bool = False,
    alone: bool = False,
    caller: Caller = UNKNOWN,
) -> Iterator[Reach]:
    """The local store is seen at one moment, whatever is being written to it.

    `is_patient` gives a silent fleet store the time that a push does. `alone` does not try it.
    """
    with open_store(places.store) as local, local.snapshot(), ExitStack() as stack:
        reach = Reach(local, places, seconds, caller)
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
    caller: Caller = UNKNOWN,
) -> Answer:
    """If the fleet store fails at any point, the local store answers the whole question."""
    loss = backup.loss_notices(places)

    def told(notices: list[str]) -> list[str]:
        """A store that was lost, or of which all is hidden, is not merely empty."""
        if EMPTY in notices and reach.visibility.hides_any and reach.unfiltered.tally():
            notices = [_ALL_HIDDEN if notice == EMPTY else notice for notice in notices]
        return loss + [notice for notice in notices if not (loss and notice == EMPTY)]

    with open_reach(places, seconds, is_patient, alone, caller) as reach:
        try:
            try:
                answer = question(reach)
            except (FleetError, ConfigError) as error:
                reach.fall_back(error)
                answer = question(reach)
        except NotFoundError as error:
            notices = told([str(error), *reach.notices, *reach.withheld])
            raise NotFoundError(" ".join(notices)) from None
        if reach.fleet:
            SilenceMark(places).clear()
        answer["notices"] = told(reach.notices + answer["notices"])
        if answer.get("total") == 0:
            answer["notices"] += reach.withheld
        return answer
