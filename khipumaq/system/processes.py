"""Starting processes: one that goes on alone, or several that share work and end with this one."""

import os
import signal
import subprocess
import sys
import threading
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING

from khipumaq.errors import KhipumaqError
from khipumaq.system.spool import PYTHON_FLAGS

if TYPE_CHECKING:
    from concurrent.futures import Executor

# More would only queue for the write lock.
_MAX_PROCESSES = 4


def start_detached(module: str, folder: Path, environ: Mapping[str, str]) -> None:
    """Run a module of khipumaq at the lowest priority. It may outlive this process."""
    worker = subprocess.Popen(
        [sys.executable, *PYTHON_FLAGS, "-m", module],
        cwd=folder,
        env=environ,
        stdin=subprocess.DEVNULL,
        stdout=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,
        start_new_session=True,
    )
    # A server lives long enough to collect zombies.
    threading.Thread(target=worker.wait, daemon=True).start()
    os.setpriority(os.PRIO_PROCESS, worker.pid, 19)


def usable_cores() -> int:
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    return min(cores or 1, _MAX_PROCESSES)


@contextmanager
def forked(processes: int) -> Iterator["Executor"]:
    """Start a pool of forked workers.

    No store may be open until this has begun: SQLite's connections do not survive a fork.
    """
    # One turn is read without these, which are slow to load.
    from concurrent.futures.process import BrokenProcessPool, ProcessPoolExecutor
    from multiprocessing import active_children, get_context

    pool = ProcessPoolExecutor(processes, get_context("fork"), _start)
    try:
        # The first submission forks them all.
        pool.submit(os.getpid)
        yield pool
    except BaseException as error:
        # Whatever was committed stays, and the rest is done again next time.
        for process in active_children():
            process.kill()
        if isinstance(error, BrokenProcessPool):
            raise KhipumaqError(
                "A reading process was killed, perhaps for lack of memory. Nothing is lost:"
                " run the command again to go on."
            ) from None
        raise
    finally:
        pool.shutdown(cancel_futures=True)


def _start() -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    threading.Thread(target=_end_with_parent, daemon=True).start()


def _end_with_parent() -> None:
    from multiprocessing import parent_process

    if parent := parent_process():
        parent.join()
        os._exit(1)
