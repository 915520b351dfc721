"""Spreads the reading over the cores.

Each process parses and commits for itself. While one holds the write lock the others are
parsing, and no episode has to be sent between processes.
"""

from collections.abc import Callable, Sequence
from concurrent.futures import wait
from contextlib import ExitStack
from multiprocessing import get_context
from multiprocessing.sharedctypes import Synchronized

from khipumaq.forked import forked
from khipumaq.ingest.job import Job, Report, Transcript
from khipumaq.ingest.worker import Worker
from khipumaq.store.sqlite import explained, open_store

_PROGRESS_SECONDS = 0.1

# These exist only in a worker process, and last as long as it does.
_worker: Worker | None = None
_open_store = ExitStack()
# Shared with them all.
_bytes_read: "Synchronized[int]"


def ingest_in_parallel(
    job: Job,
    tasks: Sequence[Sequence[Transcript]],
    processes: int,
    on_progress: Callable[[int], None],
) -> Report:
    """No store may be open in this process."""
    global _bytes_read
    _bytes_read = get_context("fork").Value("q", 0)
    report, shown = Report(), 0
    with forked(processes) as pool, open_store(job.settings.places.store) as store:
        running = {pool.submit(_ingest, job, task) for task in tasks}
        while running:
            done, running = wait(running, _PROGRESS_SECONDS)
            for future in done:
                report.add(future.result())
            # Waiting for the disk here spares the workers doing so while they hold the lock.
            store.checkpoint()
            read = _bytes_read.value
            on_progress(read - shown)
            shown = read
    return report


def _count(size: int) -> None:
    with _bytes_read.get_lock():
        _bytes_read.value += size


def _ingest(job: Job, transcripts: Sequence[Transcript]) -> Report:
    global _worker
    path = job.settings.places.store
    if _worker is None:
        _worker = Worker(job, _open_store.enter_context(open_store(path, create=True)), _count)
    with explained(path):
        return _worker.ingest(transcripts)
