"""Spreads the reading over the cores.

Each process parses and commits for itself. While one holds the write lock the others are
parsing, and no episode has to be sent between processes.
"""

import gc
import multiprocessing
import os
import signal
import threading
from collections.abc import Callable, Sequence
from concurrent.futures import ProcessPoolExecutor, wait
from concurrent.futures.process import BrokenProcessPool
from contextlib import ExitStack
from multiprocessing.sharedctypes import Synchronized

from khipumaq.errors import KhipumaqError
from khipumaq.ingest.job import Job, Report, Transcript
from khipumaq.ingest.worker import Worker
from khipumaq.store.sqlite import explained, open_store

_PROGRESS_SECONDS = 0.1

# These exist only in a worker process, and last as long as it does.
_worker: Worker | None = None
_open_store = ExitStack()
_bytes_read: "Synchronized[int]"


def ingest_in_parallel(
    job: Job,
    tasks: Sequence[Sequence[Transcript]],
    processes: int,
    on_progress: Callable[[int], None],
) -> Report:
    """No store may be open in this process: SQLite's connections do not survive a fork."""
    context = multiprocessing.get_context("fork")
    bytes_read = context.Value("q", 0)
    report, shown = Report(), 0
    pool = ProcessPoolExecutor(processes, context, _start, (bytes_read,))
    try:
        running = {pool.submit(_ingest, job, task) for task in tasks}
        # The first submission forked every worker, so the store can be opened here now.
        with open_store(job.settings.places.store) as store:
            while running:
                done, running = wait(running, _PROGRESS_SECONDS)
                for future in done:
                    report.add(future.result())
                # Waiting for the disk here spares the workers doing so while they hold the lock.
                store.checkpoint()
                read = bytes_read.value
                on_progress(read - shown)
                shown = read
    except BaseException as error:
        # Whatever was committed stays, and the rest is read again next time.
        for process in context.active_children():
            process.kill()
        if isinstance(error, BrokenProcessPool):
            raise KhipumaqError(
                "A reading process was killed, perhaps for lack of memory. Nothing is lost:"
                " run the command again to go on."
            ) from None
        raise
    finally:
        pool.shutdown(cancel_futures=True)
    return report


def _start(bytes_read: "Synchronized[int]") -> None:
    global _bytes_read
    _bytes_read = bytes_read
    # Decoded records are many and hold no cycles, so looking for cycles so often is wasted.
    gc.set_threshold(50_000)
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    threading.Thread(target=_end_with_parent, daemon=True).start()


def _end_with_parent() -> None:
    if parent := multiprocessing.parent_process():
        parent.join()
        os._exit(1)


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
