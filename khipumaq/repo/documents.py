"""A checkout's rules and decisions, as they are on disk now."""

import os
import posixpath
import re
import time
from collections.abc import Iterator, Sequence

from msgspec import Struct

from khipumaq.notices import Notice
from khipumaq.repo import decisions, locations, passages
from khipumaq.repo.cache import Cache, signature
from khipumaq.repo.checkout import Checkout
from khipumaq.repo.git import Git, listed_paths
from khipumaq.search.entries import Entry
from khipumaq.store.terms import Analyzer
from khipumaq.text import decode_prose, encodable, one_line, regex

MAX_FILES = 2_000
MAX_BYTES = 2**20
# Up to an index of this size, about 5,000 files, git lists the checkout for every question.
_SMALL_INDEX_BYTES = 400_000
_LISTING_LASTS_SECONDS = 60
# So many are read even when time is up, so that every question makes progress.
_AT_LEAST = 20
_OUTDATED = regex(r"superseded|deprecated|rejected|obsolete|withdrawn", re.IGNORECASE)


class _File(Struct):
    signature: tuple[int, ...]
    entries: list[Entry]
    problem: str = ""


class _Listing(Struct):
    paths: list[str] = []
    # When git listed them, and its index then.
    listed: float = 0.0
    index: tuple[int, ...] = ()
    files: dict[str, _File] = {}


class Documents:
    def __init__(self, checkout: Checkout, git: Git, cache: Cache) -> None:
        self._checkout, self._git, self._cache = checkout, git, cache
        self._analyzer = Analyzer()
        self.entries: list[Entry] = []
        self.notices: list[Notice] = []
        # Why a file was not read whole, by its path.
        self.problems: dict[str, str] = {}
        # Time ran out, or the list of a large checkout is due to be made again.
        self.has_work_left = False

    def read(self, deadline: float, near: Sequence[str] = (), thorough: bool = False) -> None:
        """Read the changed documents.

        A new file is seen at once in the folders of the `near` paths.
        """
        name = f"documents-{self._cache.worktree}"
        old = self._cache.read(name, _Listing) or _Listing()
        new = self._listed(old, deadline, thorough)
        unread = fresh = 0
        for path, kind in self._visible(new.paths, near).items():
            shown = encodable(path)
            file, now = old.files.get(shown), signature(f"{self._checkout.top}/{path}")
            if not file or file.signature != now:
                if (fresh := fresh + 1) > _AT_LEAST and time.monotonic() > deadline:
                    unread += 1
                    continue
                file = self._file(path, kind, now)
            new.files[shown] = file
            self.entries += file.entries
        self.problems = {path: file.problem for path, file in new.files.items() if file.problem}
        if unread:
            self.has_work_left = True
            self.notices.append(
                Notice("incomplete", f"{unread:,} of the rules and decisions are still being read.")
            )
        if new != old:
            self._cache.write(name, new)

    def _listed(self, old: _Listing, deadline: float, thorough: bool) -> _Listing:
        if not self._checkout.is_repository:
            return _Listing()
        index = signature(self._checkout.git_folder / "index")
        is_large = bool(index) and index[0] > _SMALL_INDEX_BYTES
        if is_large and old.listed and not thorough:
            is_old = abs(time.time() - old.listed) > _LISTING_LASTS_SECONDS
            self.has_work_left = is_old or index != old.index
            return _Listing(old.paths, old.listed, old.index)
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

    def _file(self, path: str, kind: str, now: tuple[int, ...]) -> _File:
        shown = self._checkout.redacted(path)
        try:
            with open(self._checkout.top / path, "rb") as file:
                data = file.read(MAX_BYTES + 1)
        except OSError as error:
            return _File(now, [], f"{shown} cannot be read: {error.strerror}.")
        if len(data) > MAX_BYTES and path != locations.EXPORTED:
            return _File(now, [], f"{shown} is over 1 MiB, so it is not read. Split it.")
        text = decisions.text_in(self._checkout.top) if data[MAX_BYTES:] else decode_prose(data)
        lines = passages.numbered(text, self._checkout.redacted)
        if path == locations.EXPORTED and decisions.is_ours(text):
            return _File(now, list(self._exported(lines)))
        return _File(now, list(self._entries(shown, kind, list(passages.split(lines)))))

    def _entries(self, path: str, kind: str, found: list[passages.FilePassage]) -> Iterator[Entry]:
        status = one_line(passages.status(found), 80) if kind == "decision" else ""
        # A record's file name is often its only title.
        name = posixpath.basename(path).rpartition(".")[0] if kind == "decision" else ""
        for line, headings, text in found:
            title = " › ".join(headings[:1] + headings[1:][-1:])
            is_verdict = len(headings) > 1 and headings[-1].lower().startswith("decision")
            weight = (1.3 if is_verdict else 1.0) * (0.7 if _OUTDATED.match(status) else 1.0)
            shown = one_line(title, 120) + (f" (status: {status})" if status else "")
            yield self._entry(kind, path, line, text, shown.strip(), [name, *headings], weight)

    def _exported(self, lines: list[tuple[int, str]]) -> Iterator[Entry]:
        items, others = decisions.parse(lines)
        for item in items:
            what = "Claimed" if item.kind == "claim" else "Noted"
            title = f"{what} by {item.person} on {item.day}"
            title += "; it stood when this file was exported" if item.kind == "claim" else ""
            yield self._entry(
                "decision", locations.EXPORTED, item.line, item.text, title, [], 1.0, item.id
            )
        yield from self._entries(locations.EXPORTED, "decision", list(passages.split(others)))

    def _entry(
        self,
        kind: str,
        path: str,
        line: int,
        text: str,
        title: str,
        headings: list[str],
        weight: float,
        exported: str = "",
    ) -> Entry:
        return Entry(
            kind=kind,
            key=f"file:{path}:{line}",
            source=f"{path}:{line}",
            project=self._checkout.project,
            text=text,
            title=title,
            terms=self._analyzer.indexed(text),
            title_terms=self._analyzer.indexed("\n".join(headings)),
            weight=weight,
            paths=(path,),
            line=line,
            exported=exported,
        )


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
