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


def is_locked(path: Path) -> bool:
    try:
        with path.open("rb") as file:
            fcntl.flock(file, fcntl.LOCK_SH | fcntl.LOCK_NB)
    except OSError as error:
        return isinstance(error, BlockingIOError)
    return False


def replace_private(path: Path, data: bytes) -> None:
    """Write a whole file, so that a reader sees either all of it or what was there before."""
    draft = path.with_name(f".{path.name}.{os.getpid()}")
    try:
        with open(open_private(draft, os.O_WRONLY | os.O_TRUNC), "wb") as file:
            file.write(data)
            file.flush()
            os.fsync(file.fileno())
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)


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
