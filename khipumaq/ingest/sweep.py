"""Finds the transcripts, and has those that changed read."""

from khipumaq import times
from khipumaq.ingest.changes import changed_files
from khipumaq.ingest.discover import discover
from khipumaq.ingest.job import Found, Job, Progress, Report
from khipumaq.private import locked
from khipumaq.store.local import LAST_SWEEP
from khipumaq.store.sqlite import open_store


def sweep(job: Job, progress: Progress) -> Report:
    """Read what is new in every transcript of every client."""
    places = job.settings.places
    # Two sweeps at once would be correct, but each would do all the work.
    with locked(places.sweep_lock, progress.waiting):
        report = ingest(job, discover(job.settings), progress)
        with open_store(places.store, create=True) as store:
            if job.thorough:
                report.problems += store.problems()
            store.swap(LAST_SWEEP, store.value(LAST_SWEEP), times.stamp(times.now()))
    return report


def ingest(job: Job, found: Found, progress: Progress) -> Report:
    """Read what is new in these files."""
    if job.settings.patterns:
        from khipumaq.redaction import Redactor

        # A bad pattern is refused now, not on the day that a file changes.
        Redactor(job.settings)
    transcripts = list(dict.fromkeys(found.transcripts))
    with open_store(job.settings.places.store, create=not job.dry_run) as store, store.snapshot():
        changed = changed_files(job, store, transcripts)
    progress.start(sum(signature.size for signature in changed.values()))
    report = Report()
    if changed:
        from khipumaq.ingest.shares import read

        report = read(job, changed, progress.advance)
    report.unchanged = len(transcripts) - len(changed)
    report.problems += found.problems
    return report
