"""The caller's repository, read on the first question and kept up by the later ones."""

import os
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import TypeVar

from msgspec import structs

from khipumaq.notices import Notice
from khipumaq.repo import locations
from khipumaq.repo.cache import KINDS, Cache
from khipumaq.repo.checkout import Checkout
from khipumaq.repo.documents import Documents, File
from khipumaq.repo.git import Git, GitError, listed_paths
from khipumaq.repo.history import CommitHistory, commit_key
from khipumaq.search.entries import Entry, EntryQuery, RankedEntry
from khipumaq.store.sqlite.entry_index import (
    EntryIndex,
    UnusableIndexError,
    View,
    failures_as_unusable,
)
from khipumaq.system.files import is_locked, locked, replace_private
from khipumaq.system.processes import start_detached
from khipumaq.text import regex

_Answer = TypeVar("_Answer")

# So many of each kind, the best by BM25, are looked at.
_CANDIDATES = 60
# A word that more commits have tells little, and scoring them all would take 1 ms for each 1,000.
_NEWEST_COMMITS = 500
# The share of its time for which a reader waits for another that is writing.
_WAITING = 0.4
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
    """Until `read` is called, it has no entries."""

    def __init__(self, checkout: Checkout) -> None:
        self._checkout, self._git, self._cache = checkout, Git(checkout), Cache(checkout)
        self._index: EntryIndex[Entry] | None = None
        self._view, self._near, self._seconds = View(), list[str](), 0.0
        self._notices: dict[bool, list[Notice]] = {}
        self.files: dict[str, File] = {}

    def read(self, seconds: float, near: Sequence[str] = ()) -> None:
        """Read the repository. What the time does not allow is left to a background process."""
        if self._checkout.is_excluded or self._checkout.is_outside_projects:
            return
        self._seconds, self._near = seconds, list(near)
        # The second try has a new file, if the first found a damaged one.
        if not (
            self._read_into_file() or (not self._cache.file.exists() and self._read_into_file())
        ):
            self._read(in_memory=True)

    def finish(self) -> None:
        self._seconds = _FINISHING_SECONDS
        with suppress(OSError), locked(self._cache.lock):
            self._read_into_file(thorough=True)

    def notices(self, is_about_files: bool) -> list[Notice]:
        return self._notices.get(is_about_files, [])

    def matching(self, wanted: EntryQuery, period: tuple[str, str]) -> list[RankedEntry]:
        def best(index: EntryIndex[Entry], kind: str) -> list[tuple[Entry, float]]:
            view = self._view._replace(since=period[0], until=period[1])
            newest = _NEWEST_COMMITS if kind == "commit" else None
            found = index.best(kind, wanted.match, view, _CANDIDATES, newest)
            return [(self._ours(entry), score) for entry, score in found]

        return self._ask(lambda index: [e for k in KINDS for e in wanted.rated(best(index, k))])

    def passages_of(self, path: str) -> list[Entry]:
        """Return the passages of one of `files`."""
        kind = self.files[path].kind
        return self._entries(lambda index: index.of_file(kind, self._view.worktree, path))

    def commits_named(self, start: str) -> list[Entry]:
        return self._entries(lambda index: index.commits_named(commit_key(start), self._view))

    def commits_changing(self, path: str, limit: int) -> list[Entry]:
        return self._entries(lambda index: index.commits_changing(path, self._view, limit))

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

    def _read_into_file(self, thorough: bool = False) -> bool:
        try:
            self._read(in_memory=False, thorough=thorough)
        except UnusableIndexError as error:
            self._cache.discard_after(error)
            return False
        return True

    def _read(self, in_memory: bool, thorough: bool = False) -> None:
        checkout, deadline = self._checkout, time.monotonic() + self._seconds
        self._index, self._view, self.files, failures = None, View(last_id=0), {}, []
        with failures_as_unusable():
            wait = _WAITING * self._seconds
            index = EntryIndex(Entry, KINDS) if in_memory else self._cache.open(wait)
            documents = Documents(checkout, self._git, index, self._cache.worktree)
            history = CommitHistory(checkout, self._git, index, self._cache.worktree)
            try:
                documents.read(deadline, self._near, thorough)
                # Without git's word on what it ignores, no document that was kept is shown.
                self._index, self.files = index, documents.files
                if checkout.is_repository:
                    history.read(deadline, thorough)
            except GitError as error:
                failures = [Notice("incomplete", f"The repository was not read in full: {error}")]
            finally:
                self._seconds = max(0.0, deadline - time.monotonic())
            self._view = View(self._cache.worktree, history.last_id)
            for is_about_files in (False, True):
                lacks = documents.notices + history.notices(is_about_files)
                self._notices[is_about_files] = failures + lacks
        if documents.has_work_left or history.has_work_left:
            with suppress(OSError):
                self._start_finishing()

    def _ask(self, query: Callable[[EntryIndex[Entry]], list[_Answer]]) -> list[_Answer]:
        """Ask the index. Damage may show only now, and the repository is then read again."""
        try:
            with failures_as_unusable():
                return query(self._index) if self._index else []
        except UnusableIndexError as error:
            self._cache.discard_after(error)
        self._read(in_memory=True)
        return query(self._index) if self._index else []

    def _entries(self, query: Callable[[EntryIndex[Entry]], list[Entry]]) -> list[Entry]:
        return list(map(self._ours, self._ask(query)))

    def _ours(self, entry: Entry) -> Entry:
        return structs.replace(entry, project=self._checkout.project)

    def _start_finishing(self) -> None:
        mark = self._cache.started_mark
        is_recent = mark.exists() and abs(time.time() - mark.stat().st_mtime) < _PAUSE_SECONDS
        if is_recent or is_locked(self._cache.lock):
            return
        replace_private(mark, b"")
        start_detached("khipumaq.repo", self._checkout.top, self._checkout.settings.dirs.environ)
