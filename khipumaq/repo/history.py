"""The commits that lead to a checkout's HEAD."""

from collections.abc import Iterator
from itertools import islice
from typing import NamedTuple

from msgspec import Struct

from khipumaq import times
from khipumaq.notices import Notice
from khipumaq.repo.cache import Blob, Cache, signature
from khipumaq.repo.checkout import Checkout
from khipumaq.repo.git import FIELD, FOLDED, Git, GitError
from khipumaq.search.entries import Entry, EntryQuery
from khipumaq.store.terms import Analyzer
from khipumaq.text import one_line

MAX_COMMITS = 200_000
MAX_BYTES = 64 * 2**20
_BASE = "commits"
# With more than this on top of the base, the base is read again.
_MAX_NEWS = 1_000
# For each word the newest commits that have it are ranked, out of so many that are looked at.
_RANKED, _LOOKED_AT = 60, 3_000
_RANKED_ALONE = 300
_MAX_NEEDLES = 6
_MESSAGE_RANKED = 2_000


class _Extent(Struct):
    """The commits that lead to `tip` and not to `since`."""

    tip: str
    since: str
    # Of the file that says where a shallow clone ends.
    depth: tuple[int, ...]
    count: int
    has_messages: bool
    has_paths: bool

    @property
    def is_whole(self) -> bool:
        return self.has_messages and self.has_paths


class _Stretch(NamedTuple):
    """A run of commits, in the form that `read_log` in `git.py` gives."""

    extent: _Extent
    messages: Blob
    # The messages in lower case, byte for byte.
    lowered: Blob
    paths: Blob
    # The hashes that lead to `since` and not to `tip`, as after a rebase.
    gone: Blob


class CommitHistory:
    """A base that the worktrees share, and for each of them what has happened since."""

    def __init__(self, checkout: Checkout, git: Git, cache: Cache) -> None:
        self._checkout, self._git, self._cache = checkout, git, cache
        self._depth = signature(cache.git_folder / "shallow")
        self._stretches: list[_Stretch] = []
        self._gone: set[bytes] = set()
        self.has_work_left = False

    def read(self, deadline: float, thorough: bool = False) -> None:
        if not (head := self._git.ask("rev-parse", "--quiet", "--verify", "HEAD").decode().strip()):
            return

        def kept(name: str) -> _Stretch | None:
            found = self._cache.read_blobs(name, _Extent)
            if found and found[0].depth == self._depth and (found[0].is_whole or not thorough):
                return _Stretch(found[0], *found[1])
            return None

        base, news = kept(_BASE), None
        if base and (since := base.extent.tip) != head:
            name = f"{_BASE}-{self._cache.worktree}"
            news = kept(name)
            if not (news and (news.extent.tip, news.extent.since) == (head, since)):
                try:
                    news = self._read(name, head, since, deadline)
                except GitError:
                    # The base's tip has been pruned.
                    base = news = None
        is_far_behind = bool(news and news.extent.count > _MAX_NEWS and not news.gone)
        if not base or (thorough and is_far_behind):
            base, news, is_far_behind = self._read(_BASE, head, "", deadline), None, False
        self._stretches = [news, base] if news else [base]
        self._gone = set(news.gone[:].split()) if news else set()
        self.has_work_left = is_far_behind or not all(s.extent.is_whole for s in self._stretches)

    def notices(self, is_about_files: bool) -> list[Notice]:
        extents = [stretch.extent for stretch in self._stretches]
        count = sum(extent.count for extent in extents)
        again = "The rest is being read; ask again in a minute."
        if not all(extent.has_messages for extent in extents):
            return [
                Notice(
                    "incomplete", f"Only {count:,} of the commits have been read so far. {again}"
                )
            ]
        if is_about_files and not all(extent.has_paths for extent in extents):
            return [
                Notice(
                    "incomplete",
                    f"Which files they changed is known only for the newest commits. {again}",
                )
            ]
        is_cut = any(
            stretch.extent.count >= MAX_COMMITS or len(stretch.messages) > 0.99 * MAX_BYTES
            for stretch in self._stretches
        )
        return (
            [Notice("incomplete", f"Only the newest {count:,} commits are searched.")]
            if is_cut
            else []
        )

    def mentioning(self, wanted: EntryQuery) -> list[Entry]:
        """Return candidate commits: the newest that have each word, and the newest that have the
        most.
        """
        needles = [n.encode() for n in sorted(wanted.needles, key=len)[-_MAX_NEEDLES:]]
        records = dict.fromkeys(
            stretch.messages[start:end]
            for stretch in self._stretches
            for needle in needles
            for start, end in _fullest(stretch.lowered, needle, needles)
        )
        return self._entries(list(records), wanted.analyzer)

    def changing(self, path: str, limit: int, analyzer: Analyzer) -> list[Entry]:
        """Return the newest commits that changed a file, or something in a folder.

        A bare name is looked for in every folder.
        """
        name = path.encode()
        needles = [b"\n" + name + b"\n", b"\n" + name + b"/"]
        needles += [] if "/" in path else [b"/" + name + b"\n"]
        records = []
        for stretch in self._stretches:
            spans = {s for n in needles for s in islice(_spans(stretch.paths, n), limit * 10)}
            hashes = [stretch.paths[start:end].partition(FIELD)[0] for start, end in sorted(spans)]
            present = [each for each in hashes if each not in self._gone][:limit]
            records += [_record(stretch.messages, each) for each in present]
        return self._entries(list(filter(None, records)), analyzer)[:limit]

    def named(self, start: str, analyzer: Analyzer) -> list[Entry]:
        records = (_record(stretch.messages, start.encode()) for stretch in self._stretches)
        return self._entries(list(filter(None, records)), analyzer)

    def paths_of(self, entry: Entry) -> list[str]:
        name = entry.key.partition(":")[2].encode()
        records = (_record(stretch.paths, name) for stretch in self._stretches)
        changed = next(filter(None, records), b"").partition(FOLDED)[0].partition(FIELD)[2]
        return list(filter(None, changed.decode().split("\n")))

    def _read(self, name: str, tip: str, since: str, deadline: float) -> _Stretch:
        # It loads the redaction rules, which an answer from the cache does without.
        from khipumaq.repo.git import read_log

        revisions = f"{since}..{tip}" if since else tip
        gone = self._git.ask("rev-list", f"{tip}..{since}", "--") if since else b""
        messages, paths = read_log(
            self._git, self._checkout.settings, revisions, MAX_COMMITS, MAX_BYTES, deadline
        )
        count = messages.data.count(b"\0")
        extent = _Extent(tip, since, self._depth, count, messages.whole, paths.whole)
        blobs = (messages.data, messages.data.lower(), paths.data, gone)
        self._cache.write_blobs(name, extent, blobs)
        return _Stretch(extent, *blobs)

    def _entries(self, records: list[bytes], analyzer: Analyzer) -> list[Entry]:
        entries = []
        for record in records:
            name, seconds, author, message = record.split(FIELD, 3)
            if name in self._gone:
                continue
            text = message.partition(FOLDED)[0].decode().strip()
            entries.append(
                Entry(
                    kind="commit",
                    key=f"commit:{name[:12].decode()}",
                    source=f"{name[:12].decode()} by {one_line(author.decode(), 60)}",
                    project=self._checkout.project,
                    text=text,
                    ts=times.read_time(int(seconds)) if seconds.isdigit() else "",
                    terms=analyzer.indexed(text[:_MESSAGE_RANKED]),
                    weight=0.6 if text.startswith("Merge ") else 0.9,
                )
            )
        return entries


def _fullest(log: Blob, needle: bytes, needles: list[bytes]) -> list[tuple[int, int]]:
    """Return those of the newest records with this word that have the most of the others."""
    if len(needles) == 1:
        return list(islice(_spans(log, needle), _RANKED_ALONE))
    by_missing: list[list[tuple[int, int]]] = [[] for _ in needles]
    for start, end in islice(_spans(log, needle), _LOOKED_AT):
        by_missing[-sum(map(log[start:end].__contains__, needles))].append((start, end))
        if len(by_missing[0]) == _RANKED:
            break
    return [span for spans in by_missing for span in spans][:_RANKED]


def _spans(log: Blob, needle: bytes) -> Iterator[tuple[int, int]]:
    """Yield the start and end of each record that holds it."""
    at = log.find(needle)
    while at >= 0:
        end = log.find(b"\0", at + 1)
        end = len(log) if end < 0 else end
        yield log.rfind(b"\0", 0, at + 1) + 1, end
        at = log.find(needle, end)


def _record(log: Blob, name: bytes) -> bytes:
    return next((log[start:end] for start, end in _spans(log, b"\0" + name)), b"")
