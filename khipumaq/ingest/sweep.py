"""Finds the transcripts, and has those that changed read."""

import os
from collections.abc import Sequence
from contextlib import suppress

from khipumaq import times
from khipumaq.ingest.discover import discover
from khipumaq.ingest.follow import chain_name
from khipumaq.ingest.job import Found, Job, Progress, Report, Transcript
from khipumaq.ingest.reader import is_unchanged, signature_of
from khipumaq.ingest.worker import COMMIT_BYTES, Worker
from khipumaq.private import locked
from khipumaq.redaction import Redactor
from khipumaq.store.local import LAST_SWEEP, Signature
from khipumaq.store.sqlite import SqliteStore, open_store

# More would only queue for the write lock.
MAX_PROCESSES = 4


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
        # A bad pattern is refused now, not on the day that a file changes.
        Redactor(job.settings)
    transcripts = list(dict.fromkeys(found.transcripts))
    with open_store(job.settings.places.store, create=not job.dry_run) as store:
        changed = _changed(job, store, transcripts)
        late = [transcript for transcript in changed if transcript.is_late]
        tasks = _tasks({t: signature for t, signature in changed.items() if not t.is_late})
        processes = 1 if job.dry_run else min(len(tasks), _cores(), MAX_PROCESSES)
        progress.start(sum(signature.size for signature in changed.values()))
        report = Report()
        if processes <= 1 and changed:
            first = [transcript for task in tasks for transcript in task]
            report = Worker(job, store, progress.advance).ingest(first + late)
    if processes > 1:
        from khipumaq.ingest.pool import ingest_in_parallel

        report = ingest_in_parallel(job, tasks, processes, progress.advance)
        if late:
            with open_store(job.settings.places.store) as store:
                report.add(Worker(job, store, progress.advance).ingest(late))
    report.unchanged = len(transcripts) - len(changed)
    report.problems += found.problems
    return report


def _changed(
    job: Job, store: SqliteStore, transcripts: Sequence[Transcript]
) -> dict[Transcript, Signature]:
    changed = {}
    for transcript in transcripts:
        # A file that cannot be asked about counts as changed; reading it reports why.
        signature = Signature(0, 0, 0, 0)
        with suppress(OSError):
            signature = signature_of(transcript)
        if not is_unchanged(signature, store.seen(str(transcript.path)), job):
            changed[transcript] = signature
    return changed


def _tasks(changed: dict[Transcript, Signature]) -> list[list[Transcript]]:
    """Shares of about one commit each.

    Older files go first, so an original is usually met before its copy. Files of one name stay
    together, shortest first, since one may continue the other.
    """
    by_name: dict[str, list[Transcript]] = {}
    for transcript in sorted(changed, key=lambda transcript: changed[transcript].modified):
        by_name.setdefault(chain_name(transcript), []).append(transcript)
    tasks: list[list[Transcript]] = []
    size = COMMIT_BYTES
    for namesakes in by_name.values():
        if size >= COMMIT_BYTES:
            tasks.append([])
            size = 0
        tasks[-1] += sorted(namesakes, key=lambda transcript: changed[transcript].size)
        size += sum(changed[transcript].size for transcript in namesakes)
    return tasks


def _cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
