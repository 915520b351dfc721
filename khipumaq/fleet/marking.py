"""Telling the fleet that a machine is gone for good, or how a chore went."""

from datetime import timedelta

from msgspec import structs

from khipumaq import times
from khipumaq.config import Database, Settings
from khipumaq.errors import NotFoundError, UsageError
from khipumaq.patterns import regex
from khipumaq.redaction import Redactor
from khipumaq.results import Result
from khipumaq.search.machines import MachineView, machine_views
from khipumaq.store.fleet import open_fleet
from khipumaq.store.heartbeat import Chore
from khipumaq.store.timeouts import ADMINISTRATION
from khipumaq.text import encodable, one_line

_CHORE_NAME = regex(r"[a-z][a-z0-9-]{0,39}")
_MAX_DETAIL = 400


class Retired(Result):
    name: str
    id: str
    retired: bool
    changed: bool


class ChoreReported(Result):
    name: str
    changed: bool


def retire(database: Database, name: str, retired: bool) -> Retired:
    """Stop expecting a machine. Its records stay, and its next push makes it active again."""
    with open_fleet(database, ADMINISTRATION) as fleet:
        machine = _named(machine_views(fleet.heartbeats(), "", times.now()), name)
        fleet.change_heartbeat(
            machine.id, lambda stored: stored and structs.replace(stored, retired=retired)
        )
    return Retired(machine.name, machine.id, retired, retired != (machine.state == "retired"))


def _named(machines: list[MachineView], name: str) -> MachineView:
    wanted = name.strip().casefold()
    found = [m for m in machines if wanted in (m.name.casefold(), m.host.casefold())]
    found = found or [m for m in machines if wanted and m.id.startswith(wanted)]
    if len(found) == 1:
        return found[0]
    names = ", ".join(machine.name for machine in found or machines) or "none yet"
    problem = "names more than one machine" if found else "is no machine of this fleet"
    raise NotFoundError(f"`{one_line(name, 80)}` {problem}. Give one of: {names}.")


def report_chore(
    settings: Settings, database: Database, name: str, failed: bool, detail: str, due: str
) -> ChoreReported:
    _check_name(name)
    if not (span := times.read_span(due)):
        raise UsageError("--due must be a length of time such as 36h or 9d.")
    # A failure's text often quotes a URL with its password.
    detail = one_line(Redactor(settings).text(encodable(detail)), _MAX_DETAIL)
    with open_fleet(database, ADMINISTRATION) as fleet:
        now = fleet.now()

        def renewed(stored: Chore | None) -> Chore:
            success = (stored.last_success if stored else "") if failed else now
            return Chore(name, now, failed, detail, span // timedelta(hours=1), success)

        fleet.change_chore(name, renewed)
    return ChoreReported(name, changed=True)


def remove_chore(database: Database, name: str) -> ChoreReported:
    _check_name(name)
    with open_fleet(database, ADMINISTRATION) as fleet:
        return ChoreReported(name, fleet.remove_chore(name))


def _check_name(name: str) -> None:
    if not _CHORE_NAME.fullmatch(name):
        raise UsageError("A chore's name is made of small letters, digits and `-`, such as backup.")
