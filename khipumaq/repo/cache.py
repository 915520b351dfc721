"""What has been read of a repository. Each file is replaced whole, and any may be deleted."""

import hashlib
import mmap
import os
import time
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import TypeVar

import msgspec

from khipumaq import __version__
from khipumaq.repo.checkout import Checkout
from khipumaq.system.files import read_side_file, replace_private

_Kind = TypeVar("_Kind")
_FORMAT = 2
_PAGE = mmap.ALLOCATIONGRANULARITY
_UNUSED_SECONDS = 30 * 24 * 3600

# Text that is searched where it lies, since copying it would take longer than the search.
Blob = bytes | mmap.mmap


class Cache:
    """One folder for a repository and its worktrees."""

    def __init__(self, checkout: Checkout) -> None:
        settings = checkout.settings
        common = read_side_file(checkout.git_folder / "commondir", 4096).strip()
        self.git_folder = Path(os.path.realpath(checkout.git_folder / common))
        self.worktree = _digest(checkout.top)
        self._name = _digest(self.git_folder)
        # Text that was redacted under other rules is read again.
        rules = checkout.redactor.fingerprint
        self._root = settings.dirs.repository_cache
        self.folder = self._root / f"{self._name}-{_digest(__version__, _FORMAT, rules)}"

    def read(self, name: str, kind: type[_Kind]) -> _Kind | None:
        try:
            return msgspec.msgpack.decode((self.folder / name).read_bytes(), type=kind)
        except (OSError, ValueError, msgspec.DecodeError):
            return None

    def write(self, name: str, record: object) -> None:
        self._replace(name, msgspec.msgpack.encode(record))

    def read_blobs(self, name: str, kind: type[_Kind]) -> tuple[_Kind, list[Blob]] | None:
        try:
            with open(self.folder / name, "rb") as file:
                head = file.readline(_PAGE)
                raw, sizes = msgspec.json.decode(head, type=tuple[msgspec.Raw, list[int]])
                blobs: list[Blob] = []
                at = _PAGE
                for size in sizes:
                    mapped = size and mmap.mmap(file.fileno(), size, prot=mmap.PROT_READ, offset=at)
                    blobs.append(mapped or b"")
                    at += size + -size % _PAGE
                return msgspec.json.decode(raw, type=kind), blobs
        except (OSError, ValueError, OverflowError, msgspec.DecodeError):
            return None

    def write_blobs(self, name: str, record: object, blobs: Sequence[bytes]) -> None:
        """Write a small record, then each blob at the start of a page, where it can be mapped."""
        head = msgspec.json.encode((record, list(map(len, blobs)))) + b"\n"
        padded = (part for blob in (head, *blobs) for part in (blob, bytes(-len(blob) % _PAGE)))
        self._replace(name, b"".join(padded))

    def _replace(self, name: str, data: bytes) -> None:
        """Replace a cache file. If that fails, the repository is read for every question."""
        with suppress(OSError):
            if not (self.folder / name).exists():
                self._root.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
                self._root.mkdir(mode=0o700, exist_ok=True)
                self._drop_unused()
            replace_private(self.folder / name, data)

    def _drop_unused(self) -> None:
        import shutil

        oldest = time.time() - _UNUSED_SECONDS
        for folder in self._root.iterdir():
            is_superseded = folder != self.folder and folder.name.startswith(self._name)
            if is_superseded or folder.stat().st_mtime < oldest:
                shutil.rmtree(folder, ignore_errors=True)
        for file in self.folder.glob("*"):
            if file.stat().st_mtime < oldest:
                file.unlink()


def signature(path: Path | str) -> tuple[int, ...]:
    """Return a value that changes when the file does. It is empty if there is no file."""
    try:
        status = os.stat(path)
    except (OSError, ValueError):
        return ()
    return status.st_size, status.st_mtime_ns, status.st_ctime_ns, status.st_ino


def _digest(*values: object) -> str:
    return hashlib.sha256(ascii(values).encode()).hexdigest()[:16]
