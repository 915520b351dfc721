"""Finds the transcripts, and has those that changed read."""

import os
from pathlib import Path

from khipumaq.clients.source import Source
from khipumaq.clients.table import all_sources
from khipumaq.config import Settings
from khipumaq.ingest.job import Found, Job, Report, changed_files
from khipumaq.model import REVISION, Problem
from khipumaq.notices import Notice
from khipumaq.progress import Progress
from khipumaq.store.local import PARSED_BY
from khipumaq.store.sqlite import open_store
from khipumaq.system import installed
from khipumaq.system.installed import Setup
from khipumaq.system.wsl import WindowsError, windows_side
from khipumaq.text import counted, encodable


def discover(settings: Settings) -> Found:
    found, swept = Found(), set()
    setups = installed.load(settings.dirs).setups
    for source in all_sources():
        added = settings.roots.get(source.folder_owner, ())
        for root in roots_of(source, settings, setups):
            paths = list(source.find(root, found.on_error))
            found.add(source.client, paths)
            swept.add(root)
            is_doubtful = root in added and source.folders and not paths
            if is_doubtful and not any(os.path.exists(root / name) for name in source.folders):
                reason = (
                    f"this root has no `{source.folders[0]}`; correct or remove it in"
                    f" {settings.dirs.config_file}"
                )
                found.problems.append(Problem(encodable(str(root)), 0, reason))
    _add_windows_side(settings, found, swept)
    return found


def roots_of(source: Source, settings: Settings, setups: list[Setup]) -> list[Path]:
    """Return the folders that are read: the client's own, those wired, and those configured."""
    client = source.folder_owner
    # A timer's sweep lacks the variables that moved a client's folder when it was wired.
    wired = [setup.folder for setup in setups if setup.client == client]
    added = settings.roots.get(client, ())
    return list(dict.fromkeys([*source.roots(settings.dirs), *wired, *added]))


def _add_windows_side(settings: Settings, found: Found, swept: set[Path]) -> None:
    try:
        windows = windows_side(settings.dirs, settings.windows)
    except WindowsError as error:
        found.problems.append(Problem("Windows", 0, str(error)))
        return
    if windows:
        for source in all_sources():
            for root in source.windows_roots(windows):
                if root not in swept:
                    found.add(source.client, source.find(root, found.on_error), windows)


def read_changed(job: Job, found: Found, progress: Progress) -> Report:
    if job.settings.patterns:
        from khipumaq.redaction import Redactor

        # A bad pattern is refused now, not on the day that a file changes.
        Redactor(job.settings)
    transcripts = list(dict.fromkeys(found.transcripts))
    with open_store(job.settings.dirs.store, create=not job.dry_run) as store:
        if not job.dry_run and store.value(PARSED_BY) != str(REVISION):
            from khipumaq.ingest.upgrading import upgrade

            progress.stage("Upgrading")
            upgrade(store, progress)
            progress.stage("Reading", in_bytes=True)
        with store.snapshot():
            changed = changed_files(job, store, transcripts)
    progress.start(sum(signature.size for signature in changed.values()))
    report = Report()
    if changed:
        from khipumaq.ingest.workers import read

        report = read(job, changed, progress.advance)
    report.unchanged = len(transcripts) - len(changed)
    report.problems += found.problems
    if turns := len(report.left_out_turns):
        report.notices.append(
            Notice("private", f"Left out {counted(turns, 'turn')} that ran in an excluded folder.")
        )
    return report
