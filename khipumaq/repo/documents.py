"""Keeps a checkout's rules and decisions in the index, as they are on disk now."""

import os
import posixpath
import re
import time
from collections.abc import Iterator, Sequence

from msgspec import Struct, structs

from khipumaq.notices import Notice
from khipumaq.repo import decisions, locations, passages
from khipumaq.repo.cache import signature
from khipumaq.repo.checkout import Checkout
from khipumaq.repo.git import Git, listed_paths
from khipumaq.search.entries import Entry
from khipumaq.store.sqlite.entry_index import EntryIndex
from khipumaq.text import decode_prose, encodable, one_line, regex

MAX_FILES = 2_000
MAX_BYTES = 2**20
# Up to an index of this size, about 5,000 files, git lists the checkout for every question.
_SMALL_INDEX_BYTES = 400_000
_LISTING_LASTS_SECONDS = 60
# So many are read even when time is up, so that every question makes progress.
_AT_LEAST = 20
_OUTDATED = regex(r"superseded|deprecated|rejected|obsolete|withdrawn", re.IGNORECASE)


class File(Struct):
    signature: tuple[int, ...]
    kind: str
    # Its path, redacted.
    shown: str
    # Why it was not read.
    problem: str = ""
    # The ids of the notes and claims that it holds.
    exported: list[str] = []


class _Listing(Struct):
    paths: list[str] = []
    # When git listed them, and its index then.
    listed: float = 0.0
    index: tuple[int, ...] = ()


class Documents:
    def __init__(
        self, checkout: Checkout, git: Git, index: EntryIndex[Entry], worktree: str
    ) -> None:
        self._checkout, self._git, self._index = checkout, git, index
        self._worktree = worktree
        # Those that are in the index as they are now, by path.
        self.files: dict[str, File] = {}
        self.notices: list[Notice] = []
        # Time ran out, or the list of a large checkout is due to be made again.
        self.has_work_left = False

    def read(self, deadline: float, near: Sequence[str] = (), thorough: bool = False) -> None:
        """Read the changed documents.

        A new file is seen at once in the folders of the `near` paths.
        """
        index, worktree, top = self._index, self._worktree, self._checkout.top
        visible = self._visible(self._paths(deadline, thorough), near)
        now = {encodable(path): signature(f"{top}/{path}") for path in visible}
        known = index.states(worktree, "file", File)
        self.files = {name: file for name, file in known.items() if file.signature == now.get(name)}
        if outdated := list(known.keys() - self.files.keys()):
            with index.writing():
                index.remove_files(worktree, outdated)
        unread = [path for path in visible if encodable(path) not in self.files]
        for done, path in enumerate(unread):
            if done >= _AT_LEAST and time.monotonic() > deadline:
                self.has_work_left = True
                text = f"{len(unread) - done:,} of the rules and decisions are still being read."
                self.notices.append(Notice("incomplete", text))
                break
            name = encodable(path)
            self.files[name] = file = File(now[name], visible[path], self._checkout.redacted(path))
            entries = self._entries_of(path, file)
            file.exported = [entry.exported for entry in entries if entry.exported]
            with index.writing():
                # Another question may have read it meanwhile.
                index.remove_files(worktree, [name])
                index.add(((None, entry) for entry in entries), worktree, name)
                index.note(worktree, "file", name, file)

    def _paths(self, deadline: float, thorough: bool) -> list[str]:
        index, worktree = self._index, self._worktree
        old = index.states(worktree, "listing", _Listing).get("")
        if (new := self._listed(old or _Listing(), deadline, thorough)) != old:
            index.note(worktree, "listing", "", new)
        return new.paths

    def _listed(self, old: _Listing, deadline: float, thorough: bool) -> _Listing:
        if not self._checkout.is_repository:
            return _Listing()
        index = signature(self._checkout.git_folder / "index")
        is_large = bool(index) and index[0] > _SMALL_INDEX_BYTES
        if is_large and old.listed and not thorough:
            is_old = abs(time.time() - old.listed) > _LISTING_LASTS_SECONDS
            self.has_work_left = is_old or index != old.index
            return old
        # Walking a large checkout for files that git does not know yet is left for later.
        others = ("--others", "--exclude-standard") if thorough or not is_large else ()
        output = self._git.until(deadline, "ls-files", "-z", "--cached", *others)
        paths = [path for path in _hinted(output.data) if locations.kind_of(path)]
        self.has_work_left = not (output.whole and others)
        if not output.whole:
            self.notices.append(
                Notice("incomplete", "The repository's files are still being listed.")
            )
            return _Listing(sorted({*old.paths, *paths}), old.listed, old.index)
        return _Listing(paths, time.time(), index) if is_large else _Listing(paths)

    def _visible(self, listed: list[str], near: Sequence[str]) -> dict[str, str]:
        """Return the kind of each file to read, by its real path.

        Those nearest the top come first.
        """
        top = self._checkout.top
        here = self._checkout.folder.relative_to(top).as_posix()
        inside = [path for path in (*near, here) if not path.startswith(("/", ".."))]
        folders = [*locations.USUAL_FOLDERS, *(above for p in inside for above in folders_of(p))]
        folders += map(posixpath.dirname, listed)
        paths = {*listed, *locations.in_folders(top, folders)}
        ordered = sorted(paths, key=lambda path: (path.count("/"), path))
        if ordered[MAX_FILES:]:
            self.notices.append(
                Notice(
                    "incomplete",
                    f"Only {MAX_FILES:,} of the {len(ordered):,} rules and decisions files are"
                    " read.",
                )
            )
        reals = locations.real_paths(top, ordered[:MAX_FILES])
        kinds = {real: locations.kind_of(path) for path, real in reals.items() if real}
        ignored = (
            self._git.ignored(self._to_check(reals)) if self._checkout.is_repository else set()
        )
        allowed = {real for path, real in reals.items() if path not in ignored} - ignored
        return {path: kind for path, kind in kinds.items() if path in allowed}

    def _to_check(self, reals: dict[str, str | None]) -> list[str]:
        """Return the paths to ask git about. It refuses one that leads through a linked folder."""
        top = self._checkout.top
        links = [
            path
            for path, real in reals.items()
            if real not in (None, path) and (top / path).parent.resolve() == (top / path).parent
        ]
        return [*links, *filter(None, reals.values())]

    def _entries_of(self, path: str, file: File) -> list[Entry]:
        """Return the file's passages, or note in `file` why there are none."""
        try:
            with open(self._checkout.top / path, "rb") as opened:
                data = opened.read(MAX_BYTES + 1)
        except OSError as error:
            file.problem = f"{file.shown} cannot be read: {error.strerror}."
            return []
        if len(data) > MAX_BYTES and path != locations.EXPORTED:
            file.problem = f"{file.shown} is over 1 MiB, so it is not read. Split it."
            return []
        text = decisions.text_in(self._checkout.top) if data[MAX_BYTES:] else decode_prose(data)
        lines = passages.numbered(text, self._checkout.redacted)
        if path == locations.EXPORTED and decisions.is_ours(text):
            items, others = decisions.parse(lines)
            return [*(_exported(file, item) for item in items), *_passages(file, others)]
        return list(_passages(file, lines))


def _passages(file: File, lines: list[tuple[int, str]]) -> Iterator[Entry]:
    found, is_decision = list(passages.split(lines)), file.kind == "decision"
    status = one_line(passages.status(found), 80) if is_decision else ""
    # A record's file name is often its only title.
    name = posixpath.basename(file.shown).rpartition(".")[0] if is_decision else ""
    for line, headings, text in found:
        title = one_line(" › ".join(headings[:1] + headings[1:][-1:]), 120)
        is_verdict = len(headings) > 1 and headings[-1].lower().startswith("decision")
        yield structs.replace(
            _entry(file, line, text),
            title=f"{title} (status: {status})".strip() if status else title,
            headings="\n".join([name, *headings]),
            weight=(1.3 if is_verdict else 1.0) * (0.7 if _OUTDATED.match(status) else 1.0),
        )


def _exported(file: File, item: decisions.Item) -> Entry:
    title = f"Noted by {item.person} on {item.day}"
    if item.kind == "claim":
        title = f"Claimed by {item.person} on {item.day}; it stood when this file was exported"
    return structs.replace(_entry(file, item.line, item.text), title=title, exported=item.id)


def _entry(file: File, line: int, text: str) -> Entry:
    source = f"{file.shown}:{line}"
    return Entry(file.kind, f"file:{source}", text, source=source, paths=(file.shown,), line=line)


def folders_of(path: str) -> list[str]:
    """Return `a/b/c` itself, which may be a folder, then `a/b` and `a`."""
    parts = [part for part in path.split("/") if part != "."]
    return ["/".join(parts[:end]) for end in range(len(parts), 0, -1)]


def _hinted(listing: bytes) -> list[str]:
    lowered, starts = listing.lower(), set()
    for hint in locations.HINTS:
        at = lowered.find(hint)
        while at >= 0:
            starts.add(lowered.rfind(b"\0", 0, at) + 1)
            at = lowered.find(hint, at + 1)
    paths = (listing[start : listing.find(b"\0", start) + 1] for start in sorted(starts))
    # A name that is no UTF-8 cannot be cited.
    return [path for path in listed_paths(b"".join(paths)) if os.fsencode(path) == _utf8(path)]


def _utf8(path: str) -> bytes:
    return encodable(path).encode()
