"""Adds the commits that lead to a checkout's HEAD to the index, which its worktrees share.

No commit is taken out. Each worktree hides those that do not lead to its own HEAD.
"""

import time
from concurrent.futures import ThreadPoolExecutor

from msgspec import Struct

from khipumaq import times
from khipumaq.notices import Notice
from khipumaq.repo.checkout import Checkout
from khipumaq.repo.git import MESSAGES, PATHS, Git, GitError, Output, redacted_records
from khipumaq.search.entries import Entry
from khipumaq.store.sqlite.entry_index import EntryIndex, UnusableIndexError
from khipumaq.text import one_line

MAX_COMMITS = 200_000
MAX_BYTES = 64 * 2**20
_HASH_LENGTH = 12
_IDS_OF_A_RANGE = 2**20
# Git lists paths until the deadline, and what it has listed by then is worth keeping.
_GRACE_SECONDS = 0.1


class _Range(Struct):
    """The commits that a new HEAD brought. Any process gives each of them the same id."""

    revisions: list[str]
    is_tried: bool = False
    has_messages: bool = False


class _Log(Struct):
    # Every commit that leads to one of these is in the index, or in an unfinished range.
    tips: list[str] = []
    last_id: int = 0
    # By the id of the newest commit, from which the others count down.
    unfinished: dict[int, _Range] = {}
    is_cut: bool = False


class CommitHistory:
    def __init__(
        self, checkout: Checkout, git: Git, index: EntryIndex[Entry], worktree: str
    ) -> None:
        self._checkout, self._git, self._index = checkout, git, index
        self._worktree = worktree
        self._log = _Log()
        # Of a commit with a higher id, it is not known whether it leads to this HEAD.
        self.last_id = 0

    @property
    def has_work_left(self) -> bool:
        return bool(self._log.unfinished)

    def read(self, deadline: float, thorough: bool = False) -> None:
        if not (head := self._git.ask("rev-parse", "--quiet", "--verify", "HEAD").decode().strip()):
            return
        self._log = self._stored()
        seen = self._index.states(self._worktree, "head", tuple[str, int]).get("")
        if seen != (head, self._log.last_id):
            self._follow(head, has_moved=not seen or seen[0] != head)
        self.last_id = self._log.last_id
        for newest_id, commits in reversed(self._log.unfinished.items()):
            if thorough or not commits.is_tried:
                self._read_range(newest_id, commits, deadline)

    def notices(self, is_about_files: bool) -> list[Notice]:
        again = "The rest is being read; ask again in a minute."
        if not all(commits.has_messages for commits in self._log.unfinished.values()):
            count = self._index.commit_count()
            text = f"Only {count:,} of the commits have been read so far. {again}"
        elif is_about_files and self._log.unfinished:
            text = f"Which files they changed is known only for the newest commits. {again}"
        elif self._log.is_cut:
            text = f"Only the newest {self._index.commit_count():,} commits are searched."
        else:
            return []
        return [Notice("incomplete", text)]

    def _stored(self) -> _Log:
        return self._index.states("", "log", _Log).get("", _Log())

    def _follow(self, head: str, has_moved: bool) -> None:
        """Note the commits that HEAD brings as still to be read, and hide those that it lacks."""
        index, worktree = self._index, self._worktree
        with index.writing():
            self._log = log = self._stored()
            if has_moved and head not in log.tips:
                log.last_id += _IDS_OF_A_RANGE
                log.unfinished[log.last_id] = _Range([head, *(f"^{tip}" for tip in log.tips)])
                log.tips.append(head)
                index.note("", "log", "", log)
        others = set(log.tips) - {head}
        try:
            lacking = self._git.commits([*others, f"^{head}"]) if others else []
        except GitError as error:
            # A tip has been pruned, so git cannot say which commits came with it.
            raise UnusableIndexError(is_lasting=True) from error
        with index.writing():
            latest, behind = self._stored(), others.difference(lacking)
            latest.tips = [tip for tip in latest.tips if tip not in behind]
            index.note("", "log", "", latest)
            index.hide(worktree, map(commit_key, lacking))
            index.note(worktree, "head", "", (head, log.last_id))

    def _read_range(self, newest_id: int, commits: _Range, deadline: float) -> None:
        # Indexing the messages takes longer than git takes to list them.
        halfway = (time.monotonic() + deadline) / 2
        with ThreadPoolExecutor(1) as pool:
            # Git is far slower at these, and only a question about a file needs them.
            paths = pool.submit(self._git.log, deadline, PATHS, commits.revisions, MAX_COMMITS)
            messages = self._git.log(halfway, MESSAGES, commits.revisions, MAX_COMMITS)
            has_messages = self._add(messages, newest_id, deadline)
            has_paths = self._add(paths.result(), newest_id, deadline + _GRACE_SECONDS)
        with self._index.writing():
            self._log = log = self._stored()
            log.is_cut |= messages.data.count(0) >= MAX_COMMITS or len(messages.data) > MAX_BYTES
            if has_messages and has_paths:
                log.unfinished.pop(newest_id, None)
            elif left := log.unfinished.get(newest_id):
                left.is_tried, left.has_messages = True, left.has_messages or has_messages
            self._index.note("", "log", "", log)

    def _add(self, output: Output, newest_id: int, deadline: float) -> bool:
        """Add messages or paths, the newest first. Returns whether that was all of them."""
        next_id = newest_id
        for records in redacted_records(output, MAX_BYTES, self._checkout.settings):
            if next_id < newest_id and time.monotonic() > deadline:
                return False
            rows = sorted((next_id - place, fields) for place, fields in enumerate(records))
            entries = [(row, _entry(*fields)) for row, fields in rows if fields[2:]]
            with self._index.writing():
                self._index.add(entries)
                self._index.add_changes({row: fields[1] for row, fields in rows if not fields[2:]})
            next_id -= len(records)
        return output.whole


def commit_key(name: str) -> str:
    return f"commit:{name[:_HASH_LENGTH]}"


def _entry(name: str, seconds: str, author: str, message: str) -> Entry:
    return Entry(
        kind="commit",
        key=commit_key(name),
        source=f"{name[:_HASH_LENGTH]} by {one_line(author, 60)}",
        text=message.strip(),
        ts=times.read_time(int(seconds)) if seconds.isdigit() else "",
        weight=0.6 if message.startswith("Merge ") else 0.9,
    )
