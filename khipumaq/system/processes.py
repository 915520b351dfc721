"""Starting processes: one that goes on alone, or several that share work and end with this one."""

import os
import signal
import subprocess
import sys
import threading
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING

from khipumaq import system
from khipumaq.errors import KhipumaqError
from khipumaq.system.paths import Dirs
from khipumaq.system.spool import PYTHON_FLAGS

if TYPE_CHECKING:
    from concurrent.futures import Executor
    from multiprocessing.context import BaseContext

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


def run_tool(dirs: Dirs, *command: str) -> "subprocess.CompletedProcess[str]":
    """Run one of the system's programs. One that is missing or hangs has failed."""
    try:
        return subprocess.run(
            command,
            env=dirs.environ,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            errors="replace",
            timeout=60,
        )
    except (OSError, subprocess.TimeoutExpired) as error:
        return subprocess.CompletedProcess(command, 1, "", str(error))


def usable_cores() -> int:
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    return min(cores or 1, _MAX_PROCESSES)


def process_context() -> "BaseContext":
    """Return how workers are started. On a Mac, the system's libraries do not survive a fork."""
    from multiprocessing import get_context

    if not system.IS_MAC:
        return get_context("fork")
    # Or a new Python would look for its first modules in the project's folder.
    os.environ["PYTHONSAFEPATH"] = "1"
    return get_context("spawn")


@contextmanager
def worker_pool(processes: int, prepare: Callable[[], object] = bool) -> Iterator["Executor"]:
    """Start a pool of workers, each of which first calls `prepare`. They inherit nothing else.

    No store may be open until this has begun: SQLite's connections do not survive a fork.
    """
    # One turn is read without these, which are slow to load.
    from concurrent.futures.process import BrokenProcessPool, ProcessPoolExecutor
    from multiprocessing import active_children

    pool = ProcessPoolExecutor(processes, process_context(), _start, (prepare,))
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


def _start(prepare: Callable[[], object]) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    threading.Thread(target=_end_with_parent, daemon=True).start()
    prepare()


def _end_with_parent() -> None:
    from multiprocessing import parent_process

    if parent := parent_process():
        parent.join()
        os._exit(1)
