"""Opens the stores for a question: the fleet's if it answers, and else this machine's alone."""

import math
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from datetime import datetime
from functools import partial
from typing import TYPE_CHECKING, TypeVar

from khipumaq import backup
from khipumaq.app.context import USUAL_SECONDS, Context
from khipumaq.app.visibility import Visibility, Visible
from khipumaq.claims.ledger import SharedLedger
from khipumaq.config import Database, Settings
from khipumaq.errors import ConfigError, EmptyStoreError, FleetError, NotFoundError, SlowError
from khipumaq.fleet.status import gap_notices
from khipumaq.model import Origin
from khipumaq.notices import Notice, as_text, without
from khipumaq.results import Answer, QueryAnswer
from khipumaq.search.overview import EMPTY, FIRST_SWEEP
from khipumaq.search.projects import Projects
from khipumaq.store.federated import FederatedReader
from khipumaq.store.fleet import First, open_fleet
from khipumaq.store.local import LAST_SWEEP
from khipumaq.store.protocol import Filter
from khipumaq.store.sqlite import SqliteStore, open_store
from khipumaq.store.timeouts import CircuitBreaker, Timeouts
from khipumaq.system import upkeep

if TYPE_CHECKING:
    from khipumaq.store.arango import PersonsFleet, Reader

# With the time to load the driver, a silent server costs under two seconds.
_SILENCE_SECONDS = 1.2
# A claim that gives up too soon would hold on one machine only.
_PATIENT_SILENCE_SECONDS = 5.0
_ANSWER_SECONDS = 60.0
# For a server that was silent a moment ago: enough for a near one that is back.
_SHORT_TRY = Timeouts(silence=0.2, answer=_ANSWER_SECONDS, total=1.0)
_WITHHELD = Notice(
    "private", "Local-only projects are left out, except in their own folders and in a terminal."
)
_UNSHARED = Notice(
    "private",
    "This project is shared with the team, so answers here leave out what the team cannot read.",
)
_ALL_HIDDEN = Notice(
    "private",
    "There is nothing to show: the settings hide all that is stored. `khipumaq doctor` says more.",
)
_NOTHING_SHOWN = (
    "Until the settings can be read, what is private is not known, so answers are given only in a"
    " terminal."
)

# What a question can ask in the request that opens the fleet store. It must change nothing.
AskFirst = Callable[["Stores"], object]

_Answer = TypeVar("_Answer", bound=Answer)


class Stores:
    """The open stores. `store`, `own` and `store_for` show only what the caller may see."""

    def __init__(self, context: Context, local: SqliteStore) -> None:
        # These three are unfiltered. No text may go from them into an answer.
        self.local = local
        self.fleet: PersonsFleet | None = None
        self.remote: Reader | None = None
        self._context = context
        self.settings = Settings(context.dirs)
        self.database: Database | None = None
        # Why the fleet store, if there is one, is not answering.
        self.failure = ""
        self.has_settings = False
        try:
            self.settings = context.settings
            self.has_settings = True
            self.database = self.settings.database()
        except ConfigError as error:
            if not (self.has_settings or context.caller.is_trusted) and local.own_origins():
                raise ConfigError(f"{error} {_NOTHING_SHOWN}") from None
            self.failure = str(error)
        self.visibility = Visibility(self.settings, context.caller, local)
        # This machine's store alone.
        self.own = Visible(local, self.visibility)
        self.store = self.own
        self._federated: FederatedReader | None = None

    def join(self, fleet: "PersonsFleet") -> None:
        rules = self.visibility
        self.fleet, self.remote = fleet, fleet.reader(rules.is_for_team)
        self._federated = FederatedReader(self.remote, self.local, rules.privacy.is_local_only)
        self.store = Visible(self._federated, rules)

    def first_asks(self, more: Sequence[AskFirst]) -> First:
        """Return what every question asks of the fleet store, and what this one does besides."""

        def asked(ask: AskFirst, fleet: "PersonsFleet") -> object:
            self.join(fleet)
            return ask(self)

        return [
            lambda fleet: fleet.heartbeats(),
            lambda fleet: fleet.now(),
            lambda fleet: SharedLedger(fleet.values).read(),
            *(partial(asked, ask) for ask in (lambda stores: stores.store.origins(), *more)),
        ]

    def fall_back(self, failure: FleetError | ConfigError) -> None:
        """Go on with this machine's store alone."""
        # Too slow for a question in a hurry says nothing about the next one.
        if not (isinstance(failure, SlowError) and self._context.fleet_seconds < USUAL_SECONDS):
            CircuitBreaker(self.settings.dirs).record(failure)
        self.fleet = self.remote = self._federated = None
        self.store, self.failure = self.own, str(failure)

    def store_for(self, where: Filter) -> Visible:
        """Return the local store for a local-only scope, so that not even the query is sent."""
        is_shared = self._federated and self._federated.asks_fleet(self.store.narrowed(where))
        return self.store if is_shared else self.own

    def projects(self, origins: Sequence[Origin]) -> Projects:
        if not (fleet := self.fleet):
            return Projects(origins, self.settings.joins)
        others = {each.name for each in fleet.directory.people if each != fleet.person}
        return Projects(origins, self.settings.joins, others, fleet.person.name)

    def stays_here(self, origin: Origin) -> bool:
        """Whether the fleet store is being asked, and must not hear of what is from there."""
        return self.fleet is not None and self.visibility.privacy.is_local_only(origin)

    def fit_to_send(self, query: str) -> tuple[str, list[Notice]]:
        """Redact a query that will leave this machine, with a notice if that changed it."""
        if not self.fleet:
            return query, []
        redacted = self.visibility.redactor.text(query)
        notice = Notice("redacted", "A secret in the query was redacted, as it is in the store.")
        return redacted, [notice] if redacted != query else []

    @property
    def failure_notices(self) -> list[Notice]:
        text = f"{self.failure} This answer is from this machine's local store only."
        return [Notice("local-answer", text)] if self.failure else []

    @property
    def privacy_notices(self) -> list[Notice]:
        """Return the notices for an empty answer. They are the same whatever was hidden."""
        is_due = self.settings.local_only and self.visibility.withholds_local_only
        return [_UNSHARED] if self.visibility.is_for_team else [_WITHHELD] if is_due else []

    def gap_notices(self, now: datetime) -> list[Notice]:
        """Say which sessions the fleet store may lack."""
        return gap_notices(self.fleet, self.local, now) if self.fleet else []


@contextmanager
def open_stores(
    context: Context,
    is_patient: bool = False,
    alone: bool = False,
    opened: "PersonsFleet | None" = None,
    first: Sequence[AskFirst] = (),
) -> Iterator[Stores]:
    """Open the stores. The local one is seen at one moment, whatever is being written to it.

    `is_patient` gives a silent fleet store the time that an upload does. `alone` does not try it,
    unless a push has `opened` it.
    """
    with open_store(context.dirs.store) as local, local.snapshot(), ExitStack() as stack:
        stores = Stores(context, local)
        if opened:
            stores.join(opened)
        elif stores.database and not alone:
            try:
                timeouts, asks = _timeouts(context, is_patient), stores.first_asks(first)
                opening = open_fleet(stores.database, timeouts, first=asks)
                stores.join(stack.enter_context(opening))
            except (FleetError, ConfigError) as error:
                stores.fall_back(error)
        yield stores


def _timeouts(context: Context, is_patient: bool) -> Timeouts:
    seconds = context.fleet_seconds
    if is_patient:
        return Timeouts(_PATIENT_SILENCE_SECONDS, _ANSWER_SECONDS, seconds)
    if CircuitBreaker(context.dirs).is_open() and seconds < math.inf:
        return _SHORT_TRY
    return Timeouts(_SILENCE_SECONDS, _ANSWER_SECONDS, seconds)


def with_stores(
    context: Context,
    work: Callable[[Stores], _Answer],
    is_patient: bool = False,
    alone: bool = False,
    opened: "PersonsFleet | None" = None,
    first: Sequence[AskFirst] = (),
) -> _Answer:
    """Do the work, and again on the local store alone if the fleet store fails at any point.

    The answer gains notices of the stores' state. A query goes through `asking.ask` instead.
    """
    # Asked before the store is opened, since the sweep may end while that is read.
    is_sweeping = upkeep.is_sweeping(context.dirs)

    def explained(notices: list[Notice]) -> list[Notice]:
        # A store that was lost, is being filled, or of which all is hidden, is not merely empty.
        if is_sweeping and not (loss or stores.local.value(LAST_SWEEP)):
            return [*without(notices, "empty", "stale"), FIRST_SWEEP]
        is_empty = any(notice.code == "empty" for notice in notices)
        if is_empty and stores.visibility.hides_any and stores.local.tally():
            notices = [_ALL_HIDDEN if notice.code == "empty" else notice for notice in notices]
        return loss + without(notices, "empty") if loss else notices

    with open_stores(context, is_patient, alone, opened, first) as stores:
        loss = backup.loss_notices(context.dirs)
        try:
            try:
                answer = work(stores)
            except (FleetError, ConfigError) as error:
                stores.fall_back(error)
                answer = work(stores)
        except NotFoundError as error:
            cause = EMPTY if isinstance(error, EmptyStoreError) else Notice("no-match", str(error))
            notices = explained([cause, *stores.failure_notices, *stores.privacy_notices])
            raise NotFoundError(as_text(notices)) from None
        if stores.fleet:
            CircuitBreaker(context.dirs).reset()
        answer.notices = explained(stores.failure_notices + answer.notices)
        if isinstance(answer, QueryAnswer) and answer.found_nothing:
            answer.notices += stores.privacy_notices
        return answer
