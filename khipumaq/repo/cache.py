"""Where the index of a repository is kept. It may be deleted at any time."""

import hashlib
import os
import time
from contextlib import suppress
from pathlib import Path

from khipumaq import __version__
from khipumaq.repo.checkout import Checkout
from khipumaq.search.entries import Entry
from khipumaq.store.sqlite.entry_index import EntryIndex, UnusableIndexError
from khipumaq.system.files import read_side_file

KINDS = ("rule", "decision", "commit")
_FORMAT = 3
_UNUSED_SECONDS = 30 * 24 * 3600


class Cache:
    """One folder for a repository and its worktrees."""

    def __init__(self, checkout: Checkout) -> None:
        common = read_side_file(checkout.git_folder / "commondir", 4096).strip()
        self._git_folder = git_folder = Path(os.path.realpath(checkout.git_folder / common))
        self._name = _digest(git_folder)
        self.worktree = _digest(Path(os.path.realpath(checkout.git_folder)))
        # All is read again under other redaction rules, or when a shallow clone ends elsewhere.
        rules, depth = checkout.redactor.fingerprint, signature(git_folder / "shallow")
        self._root = checkout.settings.dirs.repository_cache
        self.folder = self._root / f"{self._name}-{_digest(__version__, _FORMAT, rules, depth)}"
        self.file, self.lock = self.folder / "index.db", self.folder / "lock"
        self.started_mark = self.folder / f"started-{self.worktree}"

    def open(self, wait: float) -> EntryIndex[Entry]:
        try:
            if not self.file.exists():
                self._root.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
                self._root.mkdir(mode=0o700, exist_ok=True)
                self._drop_unused()
            index = EntryIndex(Entry, KINDS, self.file, wait)
            linked = set(map(_digest, self._git_folder.glob("worktrees/*")))
        except OSError as error:
            raise UnusableIndexError(is_lasting=False) from error
        for removed in set(index.worktrees()) - {self._name, self.worktree, *linked}:
            with index.writing():
                index.remove_worktree(removed)
        return index

    def discard_after(self, error: UnusableIndexError) -> None:
        for suffix in ("-wal", "-shm", "") if error.is_lasting else ():
            with suppress(OSError):
                os.unlink(f"{self.file}{suffix}")

    def _drop_unused(self) -> None:
        import shutil

        oldest = time.time() - _UNUSED_SECONDS
        for folder in set(self._root.iterdir()) - {self.folder}:
            if folder.name.startswith(self._name) or folder.stat().st_mtime < oldest:
                shutil.rmtree(folder, ignore_errors=True)


def signature(path: Path | str) -> tuple[int, ...]:
    """Return a value that changes when the file does. It is empty if there is no file."""
    try:
        status = os.stat(path)
    except (OSError, ValueError):
        return ()
    return status.st_size, status.st_mtime_ns, status.st_ctime_ns, status.st_ino


def _digest(*values: object) -> str:
    return hashlib.sha256(ascii(values).encode()).hexdigest()[:16]
