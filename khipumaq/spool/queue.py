"""Work that waits for a detached process. Each queue has at most one, however many hooks fire."""

import fcntl
import os
import sys
import zlib
from collections.abc import Callable
from contextlib import suppress

from khipumaq.spool import open_in_state, state_folder

# With these, neither the project's folder nor its PYTHONPATH can supply a module.
PYTHON_FLAGS = ("-E", "-P")
# The descriptor under which a worker is handed its lock.
WORKERS_LOCK = 3
_TAKEN = ".taken"


class Queue:
    """A folder with an entry for each waiting item, and a lock that its worker holds."""

    def __init__(self, name: str) -> None:
        self.name = name

    @property
    def folder(self) -> str:
        return os.path.join(state_folder(), "queue", self.name)

    def add(self, item: str = "all") -> None:
        """An item that is already waiting is not added again."""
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
        """The lock's descriptor, or None if a worker has it."""
        lock = open_in_state(f"{self.name}-worker.lock", os.O_RDWR)
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            os.close(lock)
            return None
        return lock

    def start_worker(self, python: str = sys.executable) -> None:
        """Unless one is at work. It is born with the lock, so a burst starts only one."""
        if (lock := self.claim()) is None:
            return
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
            os.posix_spawn(python, command, os.environ, file_actions=files, setpgroup=0)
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
