"""Private files and locks, replacing a file in one step, and small records kept between runs."""

import errno
import fcntl
import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Self, TypeVar

from khipumaq import system
from khipumaq.text import CUT, decode_unicode

DOCUMENT_LIMIT = 40 * 2**20
# From macOS's <sys/fcntl.h>.
_F_FULLFSYNC = 51
_MOUNT_FOLDERS = tuple(map(Path, ("/mnt", "/media", "/run/media", "/Volumes")))


_Kind = TypeVar("_Kind")


def open_private(path: Path, flags: int = os.O_RDWR) -> int:
    """Open a file, creating it with mode 0600 in a folder of mode 0700."""
    path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    return os.open(path, flags | os.O_CREAT, 0o600)


def lock(descriptor: int, wait: bool = True) -> bool:
    """Lock an open file until it is closed. Without `wait`, return False if another has it."""
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX | (0 if wait else fcntl.LOCK_NB))
    except BlockingIOError:
        return False
    return True


@contextmanager
def locked(path: Path, on_wait: Callable[[], None] | None = None) -> Iterator[None]:
    """Hold the lock file, waiting for whoever has it. It is freed when its holder dies."""
    descriptor = open_private(path)
    try:
        if not lock(descriptor, wait=False):
            if on_wait:
                on_wait()
            lock(descriptor)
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


def sync_to_disk(descriptor: int) -> None:
    """Wait until a power cut cannot lose this file, or any that was given to `os.fsync` before."""
    os.fsync(descriptor)
    if system.IS_MAC:
        # There, that leaves it in the drive's cache. A network's disk may know no more.
        with suppress(OSError):
            fcntl.fcntl(descriptor, _F_FULLFSYNC)


class AtomicFile:
    """A new file that takes the place of `path` in one step on `commit`, or else is removed."""

    def __init__(self, path: Path, mode: int = 0o600, at: Path | None = None) -> None:
        """Write the draft beside `path` under a name of its own, or `at` the given one."""
        self._path, self._mode = path, mode
        self._at = at or path.with_name(f".{path.name[:50]}.{os.urandom(4).hex()}")

    def __enter__(self) -> Self:
        self._at.unlink(missing_ok=True)
        flags = os.O_WRONLY | os.O_CREAT | os.O_EXCL
        self.file = open(os.open(self._at, flags, self._mode), "wb")
        return self

    def __exit__(self, *_: object) -> None:
        try:
            self.file.close()
        finally:
            self._at.unlink(missing_ok=True)

    def sync(self) -> None:
        """Wait until the disk has it, so that a power cut cannot cost the file that it replaces."""
        self.file.flush()
        sync_to_disk(self.file.fileno())

    def commit(self, sync: bool = True) -> None:
        if sync:
            self.sync()
        self.file.close()
        self._at.replace(self._path)


def replace_private(path: Path, data: bytes) -> None:
    """Write a whole private file, so that a reader sees all of it or what was there before."""
    path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    with AtomicFile(path) as draft:
        draft.file.write(data)
        draft.commit()


def random_once(path: Path, size: int) -> bytes:
    """Return the random bytes in this file, made by the first process that asks."""
    with open(open_private(path), "r+b") as file:
        lock(file.fileno())
        value = file.read()
        if len(value) != size:
            value = os.urandom(size)
            file.seek(0)
            file.write(value)
            file.truncate()
        return value


def read_side_file(path: Path, limit: int) -> str:
    """Return a file's text, or its start and end beyond `limit` bytes. "" if it cannot be read."""
    try:
        if path.is_symlink() or not path.is_file():
            return ""
        with path.open("rb") as file:
            if os.fstat(file.fileno()).st_size <= limit:
                return decode_unicode(file.read(limit))
            # Whole lines only: half a secret would not be recognised.
            start = file.read(limit // 2).rpartition(b"\n")[0]
            file.seek(-(limit // 2), os.SEEK_END)
            end = file.read(limit // 2).partition(b"\n")[2]
            return CUT.join(part.decode("utf-8-sig", "replace") for part in (start, end))
    except OSError:
        return ""


def read_whole_file(path: Path) -> bytes:
    """Read a small document. Raises OSError."""
    if path.stat().st_size > DOCUMENT_LIMIT:
        raise OSError(errno.EFBIG, f"{path.name} is over the limit of {DOCUMENT_LIMIT >> 20} MiB")
    if not path.is_file():
        raise OSError(errno.EINVAL, f"{path.name} is not a regular file")
    return path.read_bytes()


def read_record(path: Path, kind: type[_Kind]) -> _Kind | None:
    """Read a small JSON file, or return None if it is missing or damaged: what it said can be found
    again.
    """
    # Not at the top, since the hook at a session's start uses this module.
    import msgspec

    try:
        return msgspec.json.decode(path.read_bytes(), type=kind, dec_hook=lambda _, at: Path(at))
    except (OSError, ValueError, msgspec.DecodeError):
        return None


def write_record(path: Path, record: object) -> None:
    """Write a small JSON file, unless it already has this content."""
    import msgspec

    data = msgspec.json.format(msgspec.json.encode(record, enc_hook=str)) + b"\n"
    if not path.is_file() or path.read_bytes() != data:
        replace_private(path, data)


def shares_disk(folder: Path, other: Path) -> bool:
    return _device(folder) == _device(other)


def looks_unmounted(folder: Path) -> bool:
    return any(folder.is_relative_to(each) and shares_disk(folder, each) for each in _MOUNT_FOLDERS)


def _device(path: Path) -> int:
    return next(each for each in (path, *path.parents) if os.path.exists(each)).stat().st_dev
