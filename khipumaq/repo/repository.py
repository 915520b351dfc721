"""The caller's repository, read on the first question and kept up by the later ones."""

import os
import time
from collections.abc import Sequence
from contextlib import suppress

from khipumaq.notices import Notice
from khipumaq.repo import locations
from khipumaq.repo.cache import Cache
from khipumaq.repo.checkout import Checkout
from khipumaq.repo.documents import Documents
from khipumaq.repo.git import Git, GitError, listed_paths
from khipumaq.repo.history import CommitHistory
from khipumaq.system.files import is_locked, locked, replace_private
from khipumaq.system.processes import start_detached
from khipumaq.text import regex

_FINISHING_SECONDS = 600
# A repository that cannot be finished is not tried again by every question.
_PAUSE_SECONDS = 20
_MAX_NAMES, _FILES_WITH_NAMES, _BYTES_WITH_NAMES = 100, 50, 200_000
# Only a name of several words says which file is meant.
_DEFINITION = regex(
    rb"\b(?:def|class|function|func|fn|struct|enum|trait|interface|type|module) +(?:\([^)\n]*\) *)?"
    rb"(?=\w*?(?:[a-z]_[a-z]|[a-z][A-Z]))([A-Za-z]\w{4,60})\b"
)


class Repository:
    def __init__(self, checkout: Checkout) -> None:
        self._checkout, self._git, self._cache = checkout, Git(checkout), Cache(checkout)
        self.documents = Documents(checkout, self._git, self._cache)
        self.history = CommitHistory(checkout, self._git, self._cache)
        self._failures: list[Notice] = []

    def read(self, seconds: float, near: Sequence[str] = ()) -> None:
        """Read the repository. What the time does not allow is left to a background process."""
        if self._checkout.is_excluded or self._checkout.is_outside_projects:
            return
        deadline = time.monotonic() + seconds
        try:
            self.documents.read(deadline, near)
            if self._checkout.is_repository:
                self.history.read(deadline)
        except GitError as error:
            self._failures.append(
                Notice("incomplete", f"The repository was not read in full: {error}")
            )
        if self.documents.has_work_left or self.history.has_work_left:
            with suppress(OSError):
                self._start_finishing()

    def finish(self) -> None:
        with suppress(GitError, OSError), locked(self._cache.folder / "lock"):
            deadline = time.monotonic() + _FINISHING_SECONDS
            self.documents.read(deadline, thorough=True)
            if self._checkout.is_repository:
                self.history.read(deadline, thorough=True)

    def notices(self, is_about_files: bool) -> list[Notice]:
        return self._failures + self.documents.notices + self.history.notices(is_about_files)

    def is_invisible(self, path: str) -> bool:
        if locations.is_secret(path):
            return True
        with suppress(GitError):
            return self._checkout.is_repository and bool(self._git.ignored([path]))
        return False

    def names_defined_in(self, paths: Sequence[str]) -> list[str]:
        """Return the functions and types of the tracked files among these paths."""
        names: dict[bytes, None] = {}
        with suppress(GitError):
            inside = [f"./{path}" for path in paths if not path.startswith(("/", ".."))]
            if not (inside and self._checkout.is_repository):
                return []
            listed = listed_paths(self._git.ask("ls-files", "-z", "--", *inside))
            files = [path for path in listed[:_FILES_WITH_NAMES] if not locations.is_secret(path)]
            for path in sorted(set(files) - self._git.ignored(files)):
                real = self._checkout.top / path
                if os.path.isfile(real) and os.path.realpath(real) == str(real):
                    with suppress(OSError), real.open("rb") as file:
                        names |= dict.fromkeys(_DEFINITION.findall(file.read(_BYTES_WITH_NAMES)))
        found = [name.decode() for name in names][:_MAX_NAMES]
        return [name for name in found if self._checkout.redacted(name) == name]

    def _start_finishing(self) -> None:
        mark = self._cache.folder / f"started-{self._cache.worktree}"
        is_recent = mark.exists() and abs(time.time() - mark.stat().st_mtime) < _PAUSE_SECONDS
        if is_recent or is_locked(self._cache.folder / "lock"):
            return
        replace_private(mark, b"")
        start_detached("khipumaq.repo", self._checkout.top, self._checkout.settings.dirs.environ)
