"""What the stores hold and how they are. It is only counts and names, which no claim withholds."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import ClassVar

from khipumaq.app.asking import Request
from khipumaq.app.context import Context
from khipumaq.app.stores import Stores, with_stores
from khipumaq.brief.greeting import Held, sentence
from khipumaq.caller import TRUSTED
from khipumaq.config import DEFAULT_PERSON
from khipumaq.errors import ConfigError, KhipumaqError
from khipumaq.fleet.status import FleetState, SharedProject, add_fleets_own_state, shared_projects
from khipumaq.notices import Notice
from khipumaq.privacy import Unshared
from khipumaq.results import Answer
from khipumaq.search.filters import Criteria, UnknownNameError, read_period
from khipumaq.search.overview import EMPTY, Description, overview, problems_notice
from khipumaq.search.projects import Projects
from khipumaq.search.staleness import stale_notices
from khipumaq.search.usage import usage_report
from khipumaq.store.protocol import NOTHING


def describe(
    context: Context, criteria: Criteria | None = None, is_patient: bool = False
) -> Description:
    """Describe the stores, or with `criteria` what those select, and the tokens that it took.

    `is_patient` waits for a silent fleet store as long as a sweep does.
    """
    read_period(criteria or Criteria(), context.clock())

    return with_stores(context, partial(_described, context, criteria), is_patient)


def _described(context: Context, criteria: Criteria | None, stores: Stores) -> Description:
    now, local, database = context.clock(), stores.local, stores.database
    origins, notices = stores.store.origins(), list[Notice]()
    projects = Projects(origins, stores.settings.joins)
    try:
        where = Request(context, stores).filter_for(criteria or Criteria())
    except UnknownNameError as error:
        where, notices = NOTHING, [error.notice if origins else EMPTY]
    asks: list[Callable[[], object]] = [
        partial(stores.store.tally, where),
        partial(stores.store.count_sessions, where),
        *([stores.fleet.chores, stores.fleet.import_mark] if stores.fleet else ()),
        *([partial(usage_report, stores.store, where, projects)] if criteria else ()),
    ]
    stores.store.together(asks)
    answer = overview(stores.store, where, projects)
    answer.notices += notices
    if criteria:
        answer.usage = usage_report(stores.store, where, projects)
    if answer.episodes:
        answer.notices += stale_notices(stores.own, context.dirs, now)
    if database or stores.failure:
        pushed = local.push_state()
        answer.fleet = FleetState(
            address=database.address if database else None,
            database=database.name if database else None,
            failure=stores.failure or None,
            backlog=local.outbox.count(pushed.cursor),
            refused=pushed.refused,
        )
        if stores.fleet:
            answer.notices += add_fleets_own_state(answer.fleet, stores.fleet, local, now)
    if problems := local.count_problems():
        answer.problems = problems
        answer.notices.append(problems_notice(problems))
    return answer


class FleetStatus(Answer):
    inline: ClassVar[str] = "fleet"

    fleet: FleetState
    # What the team can read of yours.
    shared: list[SharedProject]


def fleet_status(context: Context) -> FleetStatus:
    context.require_database()

    def work(stores: Stores) -> FleetStatus:
        if stores.fleet:
            stores.fleet.connection.soon([partial(shared_projects, stores.fleet)])
        described = _described(context, None, stores)
        if not (stores.fleet and described.fleet):
            raise KhipumaqError(stores.failure)
        notices = described.notices + Unshared(stores.settings, stores.local).notices()
        return FleetStatus(described.fleet, shared_projects(stores.fleet), notices=notices)

    return with_stores(replace(context, caller=TRUSTED), work, is_patient=True)


def as_last_heard(context: Context) -> Held | None:
    """Describe the stores without asking the fleet's. None if this machine's cannot be read."""
    heard = []

    def work(stores: Stores) -> Description:
        heard.append(stores.local.heard() if stores.database else None)
        described = _described(context, None, stores)
        if described.fleet and stores.database:
            described.fleet.failure = stores.local.push_state().failure or None
        return described

    with suppress(KhipumaqError, OSError):
        return Held(with_stores(replace(context, caller=TRUSTED), work, alone=True), heard[-1])
    return None


def greeting(context: Context) -> str:
    """Make the sentence that tells a model about the store. Nothing can keep it from that."""
    person = DEFAULT_PERSON
    with suppress(ConfigError):
        person = context.settings.person
    return sentence(as_last_heard(context), person, context.clock())
