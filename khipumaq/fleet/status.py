"""The machines and chores of a fleet, and what a reader should know of their state."""

from collections import Counter
from collections.abc import Callable, Sequence
from datetime import datetime
from functools import partial
from typing import TYPE_CHECKING, Literal

from msgspec import field

from khipumaq import times
from khipumaq.model import NOTE, Origin
from khipumaq.notices import Notice
from khipumaq.results import Result
from khipumaq.store.fleet import unimported_notices
from khipumaq.store.local import STORE_ID, Chore, Heartbeat, Token
from khipumaq.store.protocol import EVERYTHING, NO_LIMIT
from khipumaq.store.sqlite import SqliteStore
from khipumaq.text import counted, printable_line

if TYPE_CHECKING:
    from khipumaq.store.arango import PersonsFleet

ID_LENGTH = 8

MachineState = Literal["active", "silent", "refused", "retired"]


class MachineView(Result):
    # The host, with the start of its store's id where two machines share that.
    name: str
    id: str
    host: str
    person: str
    machine_id: str
    this_machine: bool
    # `refused` means that its login was removed, or has a new password that it has not used.
    state: MachineState
    version: str
    last_seen: str
    silent_after_hours: int
    # The database was emptied, and the machine has not uploaded since.
    must_resend: bool
    backlog: int
    refused: int
    bad_lines: int
    # Already over, unless `refused` is above 0.
    last_problem: str | None
    last_problem_ts: str | None
    # It stands for all runs of one login, and the other fields are those of the latest.
    ephemeral: bool = False


class ChoreView(Result):
    name: str
    state: Literal["ok", "overdue", "failed"]
    ts: str
    last_success: str | None
    due_hours: int
    detail: str | None


class DiskUse(Result):
    bytes_used: int
    bytes_limit: int
    filling: bool


class SharedProject(Result):
    """What the team can read of one project from one of the person's machines."""

    project: str
    host: str
    sessions: int = 0
    episodes: int = 0
    notes: int = 0


class FleetState(Result):
    # None if the settings cannot be read.
    address: str | None
    database: str | None
    failure: str | None
    backlog: int
    refused: int
    machines: list[MachineView] = field(default_factory=list)
    chores: list[ChoreView] = field(default_factory=list)
    disk: DiskUse | None = None
    # Episodes of khipumaq 0.1 that are not imported yet.
    waiting_0_1: int | None = None
    # Whose login this machine has.
    person: str | None = None


def add_fleets_own_state(
    state: FleetState, fleet: "PersonsFleet", local: SqliteStore, now: datetime
) -> list[Notice]:
    """Fill in what only the fleet store knows, and return notices of what needs attention."""
    own_id, state.person = local.value(STORE_ID) or "", fleet.person.name
    state.machines = machine_views(fleet.heartbeats(), own_id, now, fleet.is_refused)
    for machine in state.machines:
        # A heartbeat is as of the last upload that got through.
        if machine.this_machine:
            machine.backlog, machine.refused = state.backlog, state.refused
    notices = gap_notices(fleet, local, now)
    disk, state.waiting_0_1 = fleet.disk(), fleet.count_unimported()
    state.chores = chore_views(fleet.chores(), now)
    state.disk = DiskUse(disk.used, disk.limit, disk.is_filling) if disk else None
    notices += chore_notices(state.chores, now)
    notices += [Notice("fleet", disk.warning)] if disk and disk.is_filling else []
    return notices + unimported_notices(state.waiting_0_1)


def shared_projects(fleet: "PersonsFleet") -> list[SharedProject]:
    """List what of the person's the team can read, as the server has it."""
    found: dict[tuple[str, str], SharedProject] = {}

    def of(origin: Origin) -> SharedProject:
        place = _shown(origin.project, 100), _shown(origin.host, 64)
        return found.setdefault(place, SharedProject(*place))

    sessions = partial(fleet.shared.sessions, EVERYTHING, NO_LIMIT)
    notes = partial(fleet.shared.all_cards, NOTE, EVERYTHING)
    fleet.shared.together([sessions, notes])
    for session, episodes in sessions():
        of(session.origin).sessions += 1
        of(session.origin).episodes += episodes
    for note in (each for each in notes() if not each.is_forgotten_note):
        of(note.origin).notes += 1
    return [found[place] for place in sorted(found)]


def machines_that_matter(fleet: "PersonsFleet", own_id: str, now: datetime) -> list[MachineView]:
    """Describe the machines whose sessions the person can read: their own, and those that share."""
    beats, own = fleet.heartbeats(), {beat.store_id for beat in fleet.own_heartbeats()}
    ids = {_shown(beat.store_id, 64) for beat in beats if beat.share or beat.store_id in own}
    return [view for view in machine_views(beats, own_id, now, fleet.is_refused) if view.id in ids]


def gap_notices(fleet: "PersonsFleet", local: SqliteStore, now: datetime) -> list[Notice]:
    """Say which sessions the fleet store may lack."""
    heartbeats, own_id = fleet.own_heartbeats(), local.value(STORE_ID) or ""
    machines = machines_that_matter(fleet, own_id, now)
    notices = silence_notices(machines, now) + _refusal_notices(machines) + resend_notices(machines)
    state = local.push_state()
    own = next((beat for beat in heartbeats if beat.store_id == own_id), None)
    # A newer token is that of a push that is under way.
    if (own.token.generation if own else 0) < state.token.generation:
        text = (
            "The fleet store was restored or replaced, and may lack sessions of this machine."
            " Run `khipumaq sweep` to send them again."
        )
        notices.append(Notice("fleet", text))
    elif backlog := local.outbox.count(state.cursor):
        # The fleet store answers now, so why that try failed may no longer be true.
        when = state.failure and times.local_time(state.problem_ts, with_zone=True)
        why = f" The last try failed at {when}." if when else ""
        text = (
            f"This machine has {counted(backlog, 'record')} that the fleet store lacks so far."
            f" Run `khipumaq sweep` to send them.{why}"
        )
        notices.append(Notice("unsent", text))
    return notices + ([Notice("fleet", state.refusal_notice)] if state.refusals else [])


def machine_views(
    heartbeats: Sequence[Heartbeat],
    own_id: str,
    now: datetime,
    is_refused: Callable[[Heartbeat], bool] = lambda beat: False,
) -> list[MachineView]:
    """Describe the machines, the silent ones first."""
    latest = {beat.shown_as: beat for beat in sorted(heartbeats, key=lambda beat: beat.seen)}
    own = {beat.shown_as for beat in heartbeats if beat.store_id == own_id}
    namesakes, views = Counter(beat.host for beat in latest.values()), []
    for beat in latest.values():
        host, short_id = _shown(beat.host, 64), _shown(beat.store_id[:ID_LENGTH], ID_LENGTH)
        views.append(
            MachineView(
                name=f"{host}/{short_id}" if namesakes[beat.host] > 1 else host,
                id=_shown(beat.store_id, 64),
                host=host,
                person=_shown(beat.person, 64),
                machine_id=_shown(beat.machine_id, 64),
                this_machine=beat.shown_as in own,
                state=_state_of(beat, now, is_refused(beat)),
                version=_shown(beat.version, 32),
                last_seen=beat.seen,
                silent_after_hours=beat.silent_after_hours,
                must_resend=beat.token == Token() and not beat.ephemeral,
                backlog=beat.backlog,
                refused=beat.refused,
                bad_lines=beat.bad_lines,
                last_problem=_shown(beat.problem, 400) or None,
                last_problem_ts=times.read_time(beat.problem_ts) or None,
                ephemeral=beat.ephemeral,
            )
        )
    return sorted(views, key=lambda view: (view.state not in ("silent", "refused"), view.name))


def _state_of(beat: Heartbeat, now: datetime, is_refused: bool) -> MachineState:
    if beat.retired:
        return "retired"
    is_missed = is_silent(beat, now) and not beat.ephemeral
    return "refused" if is_refused else "silent" if is_missed else "active"


def _refusal_notices(machines: Sequence[MachineView]) -> list[Notice]:
    names = ", ".join(f"`{machine.name}`" for machine in machines if machine.state == "refused")
    notice = Notice(
        "fleet",
        f"The login of {names} has been taken away or has a new password, so later sessions there"
        " are missing. Give that machine its login, or run `khipumaq fleet retire NAME`.",
    )
    return [notice] if names else []


def silence_notices(machines: Sequence[MachineView], now: datetime) -> list[Notice]:
    silent = [
        f"`{machine.name}` ({times.age(machine.last_seen, now)})"
        for machine in machines
        if machine.state == "silent"
    ]
    if not silent:
        return []
    return [
        Notice(
            "fleet",
            f"{counted(len(silent), 'machine')} of the fleet went silent, so later sessions there"
            f" are missing: {', '.join(silent)}. Run `khipumaq sweep` there, or"
            " `khipumaq fleet retire NAME` for one that is gone for good.",
        )
    ]


def resend_notices(machines: Sequence[MachineView]) -> list[Notice]:
    names = [
        f"`{machine.name}`"
        for machine in machines
        if machine.must_resend and machine.state == "active" and not machine.this_machine
    ]
    notice = Notice(
        "fleet",
        f"The fleet store has lost records, and may lack sessions of {', '.join(names)} until the"
        " next sweep there.",
    )
    return [notice] if names else []


def chore_views(chores: Sequence[Chore], now: datetime) -> list[ChoreView]:
    views = []
    for chore in sorted(chores, key=lambda chore: chore.name):
        is_overdue = _hours_since(chore.ts, now) > chore.due_hours
        views.append(
            ChoreView(
                name=_shown(chore.name, 40),
                state="failed" if chore.failed else "overdue" if is_overdue else "ok",
                ts=chore.ts,
                last_success=times.read_time(chore.last_success) or None,
                due_hours=chore.due_hours,
                detail=_shown(chore.detail, 400) or None,
            )
        )
    return views


def chore_notices(chores: Sequence[ChoreView], now: datetime) -> list[Notice]:
    notices = []
    for chore in chores:
        age, success = times.age(chore.ts, now), chore.last_success
        last = (
            f"It last succeeded {times.age(success, now)} ago" if success else "It never succeeded"
        )
        if chore.state == "failed":
            said = f' ("{chore.detail}")' if chore.detail else ""
            what = f"failed {age} ago{said}. {last}"
        else:
            what = f"is overdue: it last ran {age} ago"
        if chore.state != "ok":
            advice = "See its log on the host that runs it."
            notices.append(Notice("fleet", f"The fleet store's `{chore.name}` {what}. {advice}"))
    return notices


def is_silent(beat: Heartbeat, now: datetime) -> bool:
    return _hours_since(beat.seen, now) > beat.silent_after_hours


def _hours_since(ts: str, now: datetime) -> float:
    return (now - datetime.fromisoformat(ts)).total_seconds() / 3600


def _shown(text: str, limit: int) -> str:
    # Any member of the fleet can write these.
    return printable_line(text, limit)
