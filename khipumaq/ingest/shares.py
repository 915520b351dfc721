"""Divides the changed files into shares, and has them read by one process or several."""

from collections.abc import Callable

from khipumaq.forked import usable_cores
from khipumaq.ingest.follow import chain_name
from khipumaq.ingest.job import Job, Report, Transcript
from khipumaq.ingest.worker import COMMIT_BYTES, Worker
from khipumaq.store.local import FileSignature
from khipumaq.store.sqlite import open_store


def read(
    job: Job, changed: dict[Transcript, FileSignature], on_progress: Callable[[int], None]
) -> Report:
    here = [transcript for transcript in changed if transcript.is_late]
    tasks = _tasks({t: signature for t, signature in changed.items() if not t.is_late})
    processes = 1 if job.dry_run else min(len(tasks), usable_cores())
    report = Report()
    if processes > 1:
        from khipumaq.ingest.pool import ingest_in_parallel

        report = ingest_in_parallel(job, tasks, processes, on_progress)
    else:
        here[:0] = (transcript for task in tasks for transcript in task)
    if here:
        with open_store(job.settings.places.store, create=not job.dry_run) as store:
            report.add(Worker(job, store, on_progress).ingest(here))
    return report


def _tasks(changed: dict[Transcript, FileSignature]) -> list[list[Transcript]]:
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
