"""Works out what would have to change in each client's files, carries that out, and reports it."""

import os
from collections.abc import Iterator, Mapping
from pathlib import Path

from msgspec import Struct, field

from khipumaq.clients import table
from khipumaq.clients.wiring.documents import Document, Drafts, FileError, Structured, read
from khipumaq.clients.wiring.setup import Obstacle, Target, Wiring
from khipumaq.config import Settings
from khipumaq.install import saving
from khipumaq.install.saving import Change, ChangedMeanwhileError, digest
from khipumaq.notices import Notice
from khipumaq.redaction import Redactor
from khipumaq.results import Answer, Result
from khipumaq.system import timer
from khipumaq.system.installed import Installed, Original, Setup
from khipumaq.system.paths import Dirs
from khipumaq.text import encodable

_ATTEMPTS = 5


class ReportedChange(Result):
    client: str
    # created, updated, removed or started.
    action: str
    file: str
    backup: str | None = None
    # Only in a dry run.
    diff: str | None = None


class WiringReport(Answer):
    dry_run: bool
    changed: bool = False
    changes: list[ReportedChange] = field(default_factory=list)
    # Each client that is wired now, with its parts.
    clients: dict[str, list[str]] = field(default_factory=dict)
    # Set where there is no timer and no such line yet.
    cron: str | None = None
    # Whether a sweep was started in the background.
    sweep: bool = False
    failures: list[str] = field(default_factory=list)

    def add(self, change: ReportedChange) -> None:
        self.changed = True
        self.changes.append(change)

    def touches(self, client: str) -> bool:
        return any(change.client == client for change in self.changes)

    def ask_for_restart(self, titles: list[str]) -> None:
        if titles and not self.dry_run:
            self.notices.append(
                Notice("install", f"Restart these if they are open: {', '.join(titles)}.")
            )


def _find_timer(wanted: Wiring) -> Iterator[tuple[Path, Path]]:
    scheduler = timer.scheduler()
    running = scheduler.folder(wanted.dirs)
    folder = running or scheduler.usual_folder(wanted.dirs)
    # Units that are there already will run when systemd next does, so they are kept up to date.
    if running or os.path.exists(folder / scheduler.TIMER):
        yield folder, folder / scheduler.TIMER


def _units(setup: Setup, drafts: Drafts, wanted: Wiring | None) -> None:
    scheduler = timer.scheduler()
    texts = scheduler.texts(wanted.dirs, wanted.program, wanted.minutes) if wanted else {}
    for name in scheduler.FILES:
        drafts.open(setup.folder / name, Document).text = texts.get(name)


# All that `install` wires, in the order in which it does.
TARGETS = {
    target.name: target
    for target in (
        *sorted(
            (target for client in table.CLIENTS.values() for target in client.targets()),
            key=lambda target: target.on_windows,
        ),
        Target(timer.NAME, "Timer", _find_timer, {"units": _units}),
    )
}


def find_setups(wanted: Wiring, record: Installed) -> list[Setup]:
    """Find the clients' setups: those that the environment points to, and those wired under
    another.
    """
    found = [
        Setup(client.name, folder, file)
        for client in TARGETS.values()
        for folder, file in client.find(wanted)
    ]
    found += [s for s in record.setups if s.client in TARGETS and _is_there(s)]
    # A file that is linked across to Windows can hold only one of the two entries.
    linux = {os.path.realpath(s.file) for s in found if not TARGETS[s.client].on_windows}
    found = [
        setup
        for setup in found
        if not (TARGETS[setup.client].on_windows and os.path.realpath(setup.file) in linux)
    ]
    return sorted(set(found), key=lambda setup: (list(TARGETS).index(setup.client), setup.file))


def _is_there(setup: Setup) -> bool:
    # The file of its servers may be gone while its hooks are not.
    has_hooks = "hooks" in TARGETS[setup.client].parts
    return os.path.exists(setup.file) or (has_hooks and os.path.isdir(setup.folder))


def is_left_alone(setup: Setup, wanted: Wiring, record: Installed) -> bool:
    out_of_reach = TARGETS[setup.client].on_windows and not wanted.windows
    return out_of_reach or setup.client in record.skipped


class Edits(Struct):
    changes: list[Change] = field(default_factory=list)
    # The names of the parts that are not as wanted.
    parts: list[str] = field(default_factory=list)
    failures: list[str] = field(default_factory=list)
    obstacles: list[Obstacle] = field(default_factory=list)


def plan(setup: Setup, wanted: Wiring | None, originals: Mapping[str, Original]) -> Edits:
    """Plan the edits to a client's files. Without `wanted`, plan to take everything of ours out."""
    client, drafts, result = TARGETS[setup.client], Drafts(originals), Edits()
    usable: set[Path] = set()
    for name, part in client.parts.items():
        before, opened = drafts.texts(), set(drafts.documents)
        try:
            part(setup, drafts, wanted)
            _require_valid(drafts)
        except FileError as error:
            drafts.go_back_to(before)
            result.failures += [str(error)] if str(error) not in result.failures else []
            continue
        usable |= drafts.documents.keys() - opened
        result.parts += [name] if drafts.texts() != before else []
    for path, document in drafts.documents.items():
        # A file that is in order but for its encoding is rewritten too.
        if document.text != document.text_on_disk or (wanted and path in usable):
            new = document.encoded() if wanted else _unwired(document, originals.get(str(path)))
            if new != document.on_disk:
                result.changes.append(Change(path, document.on_disk, new))
    if result.changes and not result.parts:
        result.parts = ["encoding"]
    if wanted and not result.failures:
        result.obstacles += client.obstacles(setup, drafts)
    return result


def _require_valid(drafts: Drafts) -> None:
    """Check that each draft parses, so that no mistake of ours breaks a client's settings."""
    for path in drafts.texts():
        if isinstance(document := drafts.documents[path], Structured):
            document.get()


def _unwired(document: Document, original: Original | None) -> bytes | None:
    """Return the file's original bytes if nobody else has changed it, or else what is left without
    our entries.
    """
    if original and original.written == digest(document.on_disk):
        if original.backup is None:
            return None
        if (old := read(original.backup)) is not None:
            return old
    return document.encoded()


def apply(
    setup: Setup, wanted: Wiring | None, dirs: Dirs, record: Installed, report: WiringReport
) -> Edits:
    """Carry out the plan.

    A file that cannot be changed is listed as a failure, and stops nothing else.
    """
    for attempts_left in reversed(range(_ATTEMPTS)):
        planned = plan(setup, wanted, record.originals)
        try:
            backups = {} if report.dry_run else _save(setup, planned.changes, dirs, record)
        except FileError as error:
            if isinstance(error, ChangedMeanwhileError) and attempts_left:
                continue
            planned.failures.append(str(error))
            break
        for change in planned.changes:
            backup = str(backups[change.path]) if change.path in backups else None
            diff = shown_diff(change, dirs) if report.dry_run else None
            report.add(ReportedChange(setup.client, change.action, str(change.path), backup, diff))
        break
    report.failures += planned.failures
    return planned


def shown_diff(change: Change, dirs: Dirs) -> str:
    # The lines around ours may hold another server's key.
    return Redactor(Settings(dirs)).text(encodable(change.diff()))


def _save(setup: Setup, changes: list[Change], dirs: Dirs, record: Installed) -> dict[Path, Path]:
    if not changes:
        return {}
    hold_ours = {change.path for change in plan(setup, None, {}).changes}
    folders = [folder for change in changes for folder in saving.missing_folders(change.path)]
    backups = saving.save(changes, dirs.state / "backups")
    record.made_folders = sorted({*record.made_folders, *folders})
    for change in changes:
        name, written = str(change.path), saving.digest(change.new)
        if change.path not in hold_ours:
            record.originals[name] = Original(backups.get(change.path), written)
        elif known := record.originals.get(name):
            untouched = known.written == saving.digest(change.old)
            record.originals[name] = Original(known.backup, written if untouched else "")
    return backups
