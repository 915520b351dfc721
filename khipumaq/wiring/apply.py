"""Carries out the plan for one client, and notes what `uninstall` will need."""

from pathlib import Path

from khipumaq.config import Places, Settings
from khipumaq.installed import Installed, Original, Setup
from khipumaq.redaction import Redactor
from khipumaq.text import encodable
from khipumaq.wiring import saving
from khipumaq.wiring.client import Wiring
from khipumaq.wiring.documents import FileError
from khipumaq.wiring.plan import Edits, plan
from khipumaq.wiring.report import ReportedChange, WiringReport
from khipumaq.wiring.saving import Change, ChangedMeanwhileError

_ATTEMPTS = 5


def apply(
    setup: Setup, wanted: Wiring | None, places: Places, record: Installed, report: WiringReport
) -> Edits:
    """A file that cannot be changed is among the plan's failures, and stops nothing else."""
    for attempts_left in reversed(range(_ATTEMPTS)):
        planned = plan(setup, wanted, record.originals)
        try:
            backups = {} if report.dry_run else _save(setup, planned.changes, places, record)
        except FileError as error:
            if isinstance(error, ChangedMeanwhileError) and attempts_left:
                continue
            planned.failures.append(str(error))
            break
        for change in planned.changes:
            backup = str(backups[change.path]) if change.path in backups else None
            diff = _diff(change, places) if report.dry_run else None
            report.add(ReportedChange(setup.client, change.action, str(change.path), backup, diff))
        break
    report.failures += planned.failures
    return planned


def _diff(change: Change, places: Places) -> str:
    # The lines around ours may hold another server's key.
    return Redactor(Settings(places)).text(encodable(change.diff()))


def _save(
    setup: Setup, changes: list[Change], places: Places, record: Installed
) -> dict[Path, Path]:
    if not changes:
        return {}
    hold_ours = {change.path for change in plan(setup, None, {}).changes}
    folders = [folder for change in changes for folder in saving.missing_folders(change.path)]
    backups = saving.save(changes, places.state / "backups")
    record.made_folders = sorted({*record.made_folders, *folders})
    for change in changes:
        name, written = str(change.path), saving.digest(change.new)
        if change.path not in hold_ours:
            record.originals[name] = Original(backups.get(change.path), written)
        elif known := record.originals.get(name):
            untouched = known.written == saving.digest(change.old)
            record.originals[name] = Original(known.backup, written if untouched else "")
    return backups
