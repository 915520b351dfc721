"""Files and locks that only their owner can open."""

import fcntl
import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path


def open_private(path: Path, flags: int = os.O_RDWR) -> int:
    """Open a file, creating it with mode 0600 in a folder of mode 0700."""
    path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    return os.open(path, flags | os.O_CREAT, 0o600)


@contextmanager
def locked(path: Path, on_wait: Callable[[], None] | None = None) -> Iterator[None]:
    """Hold the lock file, waiting for whoever has it. It is freed when its holder dies."""
    descriptor = open_private(path)
    try:
        try:
            fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            if on_wait:
                on_wait()
            fcntl.flock(descriptor, fcntl.LOCK_EX)
        yield
    finally:
        os.close(descriptor)


def random_once(path: Path, size: int) -> bytes:
    """The random bytes in this file, made by the first process that asks."""
    with open(open_private(path), "r+b") as file:
        fcntl.flock(file, fcntl.LOCK_EX)
        value = file.read()
        if len(value) != size:
            value = os.urandom(size)
            file.seek(0)
            file.write(value)
            file.truncate()
        return value
