"""What the stores hold and how they are. It is only counts and names, which no claim withholds."""

from contextlib import suppress
from dataclasses import replace
from typing import ClassVar

from khipumaq.app.asking import Request
from khipumaq.app.context import Context
from khipumaq.app.stores import Stores, with_stores
from khipumaq.brief.greeting import sentence
from khipumaq.caller import TRUSTED
from khipumaq.config import DEFAULT_PERSON
from khipumaq.errors import ConfigError, FleetError, KhipumaqError
from khipumaq.fleet.status import FleetState, add_fleets_own_state
from khipumaq.notices import Notice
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

    def work(stores: Stores) -> Description:
        now, local, database = context.clock(), stores.local, stores.database
        origins, notices = stores.store.origins(), list[Notice]()
        projects = Projects(origins, stores.settings.joins)
        try:
            where = Request(context, stores).filter_for(criteria or Criteria())
        except UnknownNameError as error:
            where, notices = NOTHING, [error.notice if origins else EMPTY]
        answer = overview(stores.store, where, projects)
        answer.notices += notices
        if criteria:
            answer.usage = usage_report(stores.store, where, projects)
        if answer.episodes:
            answer.notices += stale_notices(stores.store, context.dirs, now)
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

    return with_stores(context, work, is_patient)


class FleetStatus(Answer):
    inline: ClassVar[str] = "fleet"

    fleet: FleetState


def fleet_status(context: Context) -> FleetStatus:
    context.require_database()
    described = describe(replace(context, caller=TRUSTED), is_patient=True)
    assert described.fleet
    if described.fleet.failure:
        raise FleetError(described.fleet.failure)
    return FleetStatus(described.fleet, notices=described.notices)


def described_or_none(context: Context) -> Description | None:
    """Describe all that is stored, or return None if the store cannot be read."""
    with suppress(KhipumaqError, OSError):
        return describe(replace(context, caller=TRUSTED))
    return None


def greeting(context: Context) -> str:
    """Make the sentence that tells a model about the store. Nothing can keep it from that."""
    person = DEFAULT_PERSON
    with suppress(ConfigError):
        person = context.settings.person
    return sentence(described_or_none(context), person, context.clock())
