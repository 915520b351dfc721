"""New files in a client's folder: all of them or none, and never in the place of another."""

import os
import shutil
import tempfile
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from types import TracebackType

from khipumaq.errors import KhipumaqError
from khipumaq.system.files import lock, sync_to_disk

_PREFIX = ".khipumaq-restore-"


class Staging:
    """Writes a session's files all or none.

    Drafts wait in the client's folder, under names that neither it nor a sweep reads.

    The folders in `inside` may be links, as a person makes to keep them on another disk. No link
    below them is followed out of them, since the store has a say in those names.
    """

    def __init__(self, inside: list[Path]) -> None:
        self._inside = inside
        self._drafts: dict[Path, Path] = {}
        self._made_folders: list[Path] = []
        self._made_files: list[Path] = []
        self._folder: Path | None = None
        self._lock = -1

    def __enter__(self) -> "Staging":
        return self

    def __exit__(
        self, kind: type[BaseException] | None, _: BaseException | None, __: TracebackType | None
    ) -> None:
        if self._folder:
            shutil.rmtree(self._folder, ignore_errors=True)
            os.close(self._lock)
        for file in self._made_files if kind else ():
            file.unlink(missing_ok=True)
        for folder in reversed(self._made_folders):
            # Only the empty ones go.
            with suppress(OSError):
                folder.rmdir()

    def add(self, target: Path, pieces: Iterable[bytes]) -> Path:
        """Write a draft of the target, and return the draft's path."""
        self._check(target)
        descriptor, name = tempfile.mkstemp(dir=self._open(), suffix=".part")
        with open(descriptor, "wb") as file:
            file.writelines(pieces)
            file.flush()
            sync_to_disk(descriptor)
        self._drafts[target] = Path(name)
        return Path(name)

    def withdraw(self, target: Path) -> None:
        self._drafts.pop(target, None)

    def commit(self, last: Path) -> list[Path]:
        """Move the drafts into place, and return their paths.

        The client sees the session only once `last` is there.
        """
        for target in sorted(self._drafts, key=lambda target: target == last):
            self._make(target.parent)
            self._check(target)
            _put(self._drafts[target], target)
            self._made_files.append(target)
        return list(self._made_files)

    def _check(self, target: Path) -> None:
        real = Path(os.path.realpath(target.parent))
        if not any(real.is_relative_to(os.path.realpath(folder)) for folder in self._inside):
            raise KhipumaqError(
                f"{target.parent} leads out of the client's folder, to {real}. Nothing was"
                " written. Remove that link, and restore again."
            )

    def _open(self) -> Path:
        if not self._folder:
            self._make(self._inside[0])
            for other in self._inside[0].glob(f"{_PREFIX}*"):
                _remove_if_abandoned(other)
            self._folder = Path(tempfile.mkdtemp(prefix=_PREFIX, dir=self._inside[0]))
            self._lock = os.open(self._folder, os.O_RDONLY)
            with suppress(OSError):
                lock(self._lock)
        return self._folder

    def _make(self, folder: Path) -> None:
        # `mkdir(parents=True)` would leave the upper ones open to others.
        for each in reversed([folder, *folder.parents]):
            if not each.is_dir():
                each.mkdir(mode=0o700, exist_ok=True)
                self._made_folders.append(each)


def _put(draft: Path, target: Path) -> None:
    try:
        # Unlike a rename, a link fails where there is a file already.
        os.link(draft, target)
    except OSError:
        if os.path.lexists(target):
            raise KhipumaqError(
                f"{target} appeared while the session was being restored. Nothing was written."
                " Restore again."
            ) from None
        # Not every file system has links.
        draft.rename(target)


def _remove_if_abandoned(folder: Path) -> None:
    """Remove the drafts of a restore that was killed."""
    with suppress(OSError):
        descriptor = os.open(folder, os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW)
        try:
            # An empty one may be so new that its owner has not locked it yet.
            if lock(descriptor, wait=False) and os.listdir(descriptor):
                shutil.rmtree(folder)
        finally:
            os.close(descriptor)
