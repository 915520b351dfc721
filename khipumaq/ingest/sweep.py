"""Finds the transcripts, and has those that changed read."""

from pathlib import Path

from khipumaq import backup, times
from khipumaq.config import Settings
from khipumaq.errors import BackupError, UsageError
from khipumaq.ingest import mending
from khipumaq.ingest.changes import changed_files
from khipumaq.ingest.discover import discover
from khipumaq.ingest.job import Found, Job, Progress, Report
from khipumaq.private import locked
from khipumaq.store.local import FOLDERS_NOTED, LAST_SWEEP
from khipumaq.store.sqlite import open_store
from khipumaq.store.sqlite.connection import damage_mark
from khipumaq.text import counted


def sweep(job: Job, progress: Progress) -> Report:
    """Mend the store if need be, read what is new in every transcript, and back that up."""
    settings, places = job.settings, job.settings.places
    # Two sweeps at once would be correct, but each would do all the work.
    with locked(places.sweep_lock, progress.waiting):
        is_due = job.thorough or mending.is_examination_due(places)
        notices = mending.mend(settings, progress, is_due or mending.is_small(places))
        report = mending.mended(settings, progress, lambda: _sweep(job, progress), has_lock=True)
        was_marked = damage_mark(places.store).exists()
        copied = backup.update(settings, is_due)
        if damage_mark(places.store).exists() and not was_marked:
            # Copying has met it.
            notices += mending.mend(settings, progress)
            report.add(_sweep(job, progress))
            copied = backup.update(settings)
        if is_due:
            mending.note_examined(places)
    report.notices = [*backup.take_news(places), *notices, *report.notices, *copied]
    return report


def _sweep(job: Job, progress: Progress) -> Report:
    places = job.settings.places
    report = _read(job, discover(job.settings), progress)
    if places.store.with_name("set-aside").exists():
        from khipumaq.ingest.lost_lines import keep_outlines

        report.notices += keep_outlines(places)
    with open_store(places.store, create=True) as store:
        if job.thorough:
            report.problems += store.problems()
        store.swap(LAST_SWEEP, store.value(LAST_SWEEP), times.stamp(times.now()))
    return report


def ingest(job: Job, found: Found, progress: Progress) -> Report:
    """Read what is new in these files. Like a sweep, it mends first and backs up after."""
    settings, notices = job.settings, []
    if job.dry_run:
        return _read(job, found, progress)
    if mending.needs_mending(settings):
        with locked(settings.places.sweep_lock, progress.waiting):
            notices = mending.mend(settings, progress)
    report = mending.mended(settings, progress, lambda: _read(job, found, progress))
    report.notices += notices + backup.update(settings)
    return report


def restore(settings: Settings, folder: Path, progress: Progress) -> None:
    """Take another store's backup into this store. The backup is only read."""
    from khipumaq.ingest.rebuilding import rebuild

    copy = backup.Copy(folder)
    try:
        if not (copy.header() or copy.has_records()):
            inside = ", ".join(str(file.parent) for file in sorted(folder.glob("*/backup.json")))
            advice = f"Give one of: {inside}." if inside else "Give a folder with a `backup.json`."
            raise UsageError(f"{folder} is not one store's backup. {advice}")
        with locked(settings.places.sweep_lock, progress.waiting):
            rebuild(settings, f"The backup {folder} was taken in.", None, progress, copy)
    except (OSError, BackupError) as error:
        raise BackupError(f"Could not restore {folder}: {error}") from None


def _read(job: Job, found: Found, progress: Progress) -> Report:
    if job.settings.patterns:
        from khipumaq.redaction import Redactor

        # A bad pattern is refused now, not on the day that a file changes.
        Redactor(job.settings)
    transcripts = list(dict.fromkeys(found.transcripts))
    with open_store(job.settings.places.store, create=not job.dry_run) as store:
        if not job.dry_run and not store.value(FOLDERS_NOTED):
            from khipumaq.ingest.earlier_folders import note_folders

            note_folders(store)
        with store.snapshot():
            changed = changed_files(job, store, transcripts)
    progress.start(sum(signature.size for signature in changed.values()))
    report = Report()
    if changed:
        from khipumaq.ingest.shares import read

        report = read(job, changed, progress.advance)
    report.unchanged = len(transcripts) - len(changed)
    report.problems += found.problems
    if turns := len(report.left_out_turns):
        report.notices.append(f"Left out {counted(turns, 'turn')} that ran in an excluded folder.")
    return report
