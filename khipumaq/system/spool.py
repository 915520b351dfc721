"""The queues and the log of failures, which a hook touches while its client waits.

Nothing here opens the store or the network, or imports more than a few standard modules: not
even pathlib or the settings. The work itself is done by `khipumaq.background`, and the search for
an earlier fix by `khipumaq.insight.seen`.
"""

import fcntl
import os
import sys
import time
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress

from khipumaq.errors import KhipumaqError

_LOG = "failures.log"
_ROTATE_AT_BYTES = 64 * 2**10
_CLOCK_SLACK_SECONDS = 3600


# With these, neither the project's folder nor its PYTHONPATH can supply a module.
PYTHON_FLAGS = ("-E", "-P")
# The descriptor under which a worker is handed its lock.
WORKERS_LOCK = 3
_TAKEN = ".taken"
LAUNCHD_LABEL = "org.khipumaq.sweep"


def state_folder() -> str:
    """Return the same folder as `Dirs.state`, which takes too long to import."""
    base = os.environ.get("XDG_STATE_HOME", "")
    if not os.path.isabs(base):
        base = os.path.expanduser("~/.local/state")
    return os.path.join(base, "khipumaq")


def briefs_folder() -> str:
    return os.path.join(state_folder(), "briefs")


def is_timers_sweep() -> bool:
    """Whether the timer runs this process, and so may end any worker that it leaves behind."""
    is_launchds = os.environ.get("XPC_SERVICE_NAME") == LAUNCHD_LABEL
    return is_launchds or os.environ.get("SYSTEMD_EXEC_PID") == str(os.getpid())


def open_in_state(name: str, flags: int) -> int:
    os.makedirs(state_folder(), 0o700, exist_ok=True)
    return os.open(os.path.join(state_folder(), name), flags | os.O_CREAT, 0o600)


def log_file() -> str:
    return os.path.join(state_folder(), _LOG)


@contextmanager
def recorded(doer: str) -> Iterator[None]:
    """Catch any failure inside, and write it down."""
    try:
        yield
    except Exception as error:
        record(doer, _explain(error))


def record(doer: str, reason: str) -> None:
    line = f"{_stamp(time.time())} {doer} failed: {' '.join(reason.split())[:1000]}\n"
    with suppress(OSError):
        if os.path.getsize(log_file()) >= _ROTATE_AT_BYTES:
            os.replace(log_file(), f"{log_file()}.1")
    with suppress(OSError), open(open_in_state(_LOG, os.O_WRONLY | os.O_APPEND), "wb") as log:
        log.write(line.encode(errors="replace"))


def since(stamp: str) -> list[str]:
    """Return the failures after this time, oldest first."""
    lines: list[str] = []
    # What a clock that ran ahead has dated would come after every sweep.
    latest = _stamp(time.time() + _CLOCK_SLACK_SECONDS)
    for path in (f"{log_file()}.1", log_file()):
        with suppress(OSError), open(path, encoding="utf-8", errors="replace") as log:
            lines += (line.strip() for line in log if stamp < line.partition(" ")[0] <= latest)
    return lines


def last_failure(doer: str, after: float) -> str:
    """Return the reason of the latest failure after this time whose doer starts so, or ""."""
    found = [line for line in since(_stamp(after)) if line.partition(" ")[2].startswith(doer)]
    return found[-1].partition(" failed: ")[2] if found else ""


def _stamp(now: float) -> str:
    return time.strftime("%Y-%m-%dT%H:%M:%S", time.gmtime(now)) + f".{int(now % 1 * 1000):03}Z"


def _explain(error: Exception) -> str:
    if isinstance(error, KhipumaqError | OSError | ImportError):
        return str(error)
    import traceback

    # A bug's message could quote a transcript before it was redacted.
    place = traceback.extract_tb(error.__traceback__)[-1]
    return f"{type(error).__name__} at {place.filename}:{place.lineno}."


class Queue:
    """A folder with an entry for each waiting item, and a lock that its worker holds."""

    def __init__(self, name: str) -> None:
        self.name, self.lock_name = name, f"{name}-worker.lock"

    @property
    def folder(self) -> str:
        return os.path.join(state_folder(), "queue", self.name)

    def add(self, item: str = "all") -> None:
        """Add an item, unless it is already waiting."""
        os.makedirs(state_folder(), 0o700, exist_ok=True)
        os.makedirs(self.folder, 0o700, exist_ok=True)
        # A link is made together with its text, so a worker never meets half an item.
        with suppress(FileExistsError):
            os.symlink(item, os.path.join(self.folder, f"{zlib.crc32(os.fsencode(item)):08x}"))

    def entries(self) -> list[str]:
        try:
            return [os.path.join(self.folder, name) for name in os.listdir(self.folder)]
        except FileNotFoundError:
            return []

    def claim(self) -> int | None:
        """Return the lock's descriptor, or None if a worker has it."""
        lock = open_in_state(self.lock_name, os.O_RDWR)
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            os.close(lock)
            return None
        return lock

    def start_worker(self, python: str = sys.executable) -> int | None:
        """Start a worker, unless one is at work, and return its process id.

        It inherits the lock, so a burst starts only one.
        """
        if (lock := self.claim()) is None:
            return None
        # A client waits for as long as anyone holds the hook's pipes.
        files = [
            (os.POSIX_SPAWN_DUP2, lock, WORKERS_LOCK),
            *((os.POSIX_SPAWN_OPEN, stream, os.devnull, os.O_RDWR, 0) for stream in (0, 1, 2)),
        ]
        command = [python, *PYTHON_FLAGS, "-m", "khipumaq.background", self.name]
        try:
            os.set_inheritable(lock, True)
            # Importing subprocess would take a tenth of the time that a hook has, and Pythons
            # that were built for an old C library, as uv's are, have no `setsid` here.
            return os.posix_spawn(python, command, os.environ, file_actions=files, setpgroup=0)
        finally:
            os.close(lock)

    def drain(self, lock: int | None, work: Callable[[list[str]], None]) -> None:
        """Work until nothing waits, and give up the lock."""
        while lock is not None:
            try:
                while items := self._take():
                    work(items)
                    for entry in self.entries():
                        if entry.endswith(_TAKEN):
                            os.unlink(entry)
            finally:
                os.close(lock)
            # Whoever added an item just now found the lock taken, and left it to us.
            lock = self.claim() if self.entries() else None

    def _take(self) -> list[str]:
        # Renamed before the work, so that a file which grows meanwhile is queued again.
        items = []
        for entry in sorted(self.entries(), reverse=True):
            if os.path.islink(entry):
                items.append(os.readlink(entry))
            if entry.endswith(_TAKEN) or not os.path.islink(entry):
                # Its worker was killed. It gets one more try, in case it was the cause.
                os.unlink(entry)
            else:
                os.replace(entry, entry + _TAKEN)
        return list(dict.fromkeys(items))


INGEST = Queue("ingest")
SWEEP = Queue("sweep")
# Apart from ingest, so that a slow network never keeps a turn out of the local store.
UPLOAD = Queue("deliver")
# Apart from both, since it may take hours.
EMBED = Queue("embed")
