"""The fleet's state and the results of its commands, as lines for a person."""

from collections import Counter
from collections.abc import Iterator
from typing import TYPE_CHECKING

from click import style

from khipumaq import times
from khipumaq.cli.output import label, notices
from khipumaq.config import Database
from khipumaq.results import Upload
from khipumaq.text import all_counted, counted

if TYPE_CHECKING:
    from khipumaq.app.status import FleetStatus
    from khipumaq.fleet.assigning import Plan
    from khipumaq.fleet.importing import OldStoreImported
    from khipumaq.fleet.logins import Provision
    from khipumaq.fleet.proving import ServerChecked, Verdict
    from khipumaq.fleet.status import FleetState

_GIB = 2**30
_STATE_COLOURS = {"active": "green", "silent": "red", "refused": "red", "retired": "white"}
_CHORE_COLOURS = {"ok": "green", "overdue": "red", "failed": "red"}
_RESULT_COLOURS = {"pass": "green", "warn": "yellow", "skip": "yellow", "fail": "red"}


def machines(fleet: "FleetState") -> Iterator[str]:
    disk = fleet.disk
    used = disk and f", {disk.bytes_used / _GIB:.1f} of {disk.bytes_limit / _GIB:.0f} GiB used"
    yield f"{style('Fleet', bold=True)}  {fleet.database} at {fleet.address}{used or ''}"
    width = max((len(machine.name) for machine in fleet.machines), default=0)
    for machine in fleet.machines:
        facts = [f"seen {times.age(machine.last_seen, times.now())} ago", machine.person]
        facts.append(f"khipumaq {machine.version}")
        counts = ((machine.backlog, "to send"), (machine.refused, "refused"))
        facts += (f"{count:,} {words}" for count, words in counts if count)
        facts += [counted(machine.bad_lines, "bad line")] if machine.bad_lines else []
        facts += ["ephemeral"] if machine.ephemeral else []
        facts += ["this machine"] if machine.this_machine else []
        state = style(f"{machine.state:>9}", fg=_STATE_COLOURS[machine.state])
        yield f"{state}  {style(machine.name.ljust(width), fg='cyan')}  {', '.join(facts)}"
        if machine.last_problem and machine.refused:
            yield " " * 11 + label(machine.last_problem, 500, dim=True)
    for chore in fleet.chores:
        state = style(f"{chore.state:>9}", fg=_CHORE_COLOURS[chore.state])
        facts = [f"{times.age(chore.ts, times.now())} ago", chore.detail or ""]
        yield f"{state}  {chore.name}  {', '.join(filter(None, facts))}"


def status(answer: "FleetStatus") -> Iterator[str]:
    yield from machines(answer.fleet)
    whose = label(answer.fleet.person or "", 64)
    yield f"\nOf what is {whose}'s, the team can read{':' if answer.shared else ' nothing.'}"
    for each in answer.shared:
        amounts = all_counted({"session": each.sessions, "note": each.notes})
        yield f"  {style(each.project, fg='cyan')}  {amounts}, from {each.host}"
    yield from notices(answer.notices)


def uploaded(upload: Upload) -> Iterator[str]:
    if upload.sent:
        yield f"Sent {counted(upload.sent, 'record')} to the fleet store."
    elif not (upload.failure or upload.refused):
        yield "The fleet store is up to date."


def imported(answer: "OldStoreImported", source: str) -> str:
    if not (answer.episodes or answer.files or answer.excluded):
        return f"The database {source} holds nothing of khipumaq 0.1. Name another with --from."
    files = f" and {counted(answer.files, 'whole transcript')}" if answer.files else ""
    excluded = f" ({answer.excluded:,} excluded)" if answer.excluded else ""
    return f"Imported {counted(answer.episodes, 'episode')}{files} from {source}{excluded}."


def plan(listed: "Plan") -> Iterator[str]:
    def whose(person: str | None, is_proposed: bool) -> str:
        return label(person, 64, fg="cyan") + " (proposed)" * is_proposed if person else "nobody"

    yield "Records, by the account that they came from:"
    for each in listed.accounts:
        place = label(f"{each.host}:{each.home}".rstrip(":"), 200)
        stored = label(", ".join(each.stored_names), 200)
        yield f"  {each.id}  {place}  → {whose(each.person, each.is_proposed)}"
        yield f"            {counted(each.sessions, 'session')}, stored as {stored}"
    yield from ["Logins:"] if listed.logins else ()
    for login in listed.logins:
        yield f"  {label(login.user, 100)}  → {whose(login.person, login.is_proposed)}"
    yield "What is proposed follows from stored names, which any member could have written."
    yield "Only the administrator can read what is nobody's, and a login of nobody's does not work."


def previewed(outcome: "Provision") -> Iterator[str]:
    yield from plan(outcome.assigned) if outcome.assigned else ["Every record is someone's."]


def initialised(outcome: "Provision") -> Iterator[str]:
    state = "is ready" if outcome.changed else "was ready; nothing changed"
    yield f"The database {outcome.database} at {outcome.address} {state}."
    if outcome.assigned and not outcome.assigned.is_whole:
        yield "Some records or logins are nobody's. --dry-run lists them, and --assign gives them."
    if outcome.config:
        yield label(f"This machine logs in as {outcome.user}, set in {outcome.config}.", 1000)
        yield _rights(outcome)
        yield "Next: `khipumaq fleet check` to prove the server, then `khipumaq sweep`."
    elif not outcome.user:
        yield "This machine's settings were left alone. `khipumaq fleet add-user` makes a login."


def _rights(outcome: "Provision") -> str:
    if not outcome.person:
        return f"{outcome.user} can report on backups, and can read no session."
    return (
        f"{outcome.user} can read and write all sessions of {label(outcome.person, 64)}, and read"
        " what others share."
    )


def user_added(target: Database, outcome: "Provision") -> Iterator[str]:
    yield _rights(outcome) + ("" if outcome.changed else " Nothing changed.")
    if outcome.config:
        # The backup's login is nobody's, so `join` refuses it.
        use = (
            "run `khipumaq join` on it"
            if outcome.person
            else "name it in KHIPUMAQ_CONFIG when you run `khipumaq fleet report`"
        )
        yield label(f"Take {outcome.config} to that machine, and {use}.", 1000)
        if target.host in ("127.0.0.1", "localhost", "::1"):
            yield "In it, set `host` to the name under which that machine reaches the server."


def finding(point: "Verdict") -> Iterator[str]:
    result = point.result
    yield f"{style(result, fg=_RESULT_COLOURS[result])}  {point.name}"
    if point.detail:
        yield f"      {label(point.detail, 2000)}"


def verdict(answer: "ServerChecked") -> Iterator[str]:
    counts = Counter[str](point.result for point in answer.points)
    words = {"pass": "passed", "warn": "warned", "skip": "skipped", "fail": "failed"}
    summary = ", ".join(
        f"{counts[result]} {word}" for result, word in words.items() if counts[result]
    )
    yield f"\nArangoDB {label(answer.server_version)}: {summary}."
