"""What an entry of `exclude`, `local_only` or `share` means, however it was written.

An entry becomes patterns, and a place has names. The entry covers the place if one of its
patterns matches one of those names.
"""

import os
import re
import unicodedata
from collections.abc import Collection, Iterable, Iterator
from fnmatch import fnmatchcase
from itertools import zip_longest
from pathlib import Path
from typing import NamedTuple

from khipumaq.config import ini
from khipumaq.model import Place
from khipumaq.system.addresses import below, repository_of
from khipumaq.system.paths import Dirs, without_private
from khipumaq.text import regex

EVERY_PROJECT = "*"

_LIKE_URL = regex(r"[\w+]+://|[\w.-]+@[\w.-]+[:/]|[\w.-]{2,}:[^/]|[\w-]+(?:\.[\w-]+)+/")
# What follows the repository in the address of one of its pages.
_PAGE = regex(r"(?<=/)([^/]+)/(?:-|tree|blob|pulls?|issues|commits?|src|browse)(?:/.*)?$|[?#].*")
# What some hosts put into one spelling of a repository's address, and not into another.
_FILLER = regex(r"^(?:v3|scm)/|(?<=/)_git/")
_HOME_VARIABLE = regex(r"^\$(?:HOME\b|\{HOME\})")
_OTHER_HOME = regex(r"^(?:%USERPROFILE%|%HOMEPATH%|\$env:USERPROFILE|~([\w.-]+))(?=/|$)", re.I)
_HOME = regex(r"^.*?/(?:home|users)/[^/]+|^/root(?=/|$)")
_WINDOWS_PREFIX = regex(r"^//[?.]/|^//wsl(?:\$|\.localhost)/[^/]+", re.I)
_DRIVE = regex(r"^(?:/mnt|/cygdrive)?/([a-z]):?(?=/|$)")
_ROOTED = regex(r"[/~$%\\]|[A-Za-z]:[\\/]")
_REMARK = regex(r"\s+(?:\(.*\)|(?://|--?|[\u2013\u2014])\s.*)$")
_DASH = regex(r"\s+[-\u2013\u2014]\s+")
_ESCAPED_SPACE = regex(rf"(?<=\S)\\ (?!{_ROOTED.pattern})")
_JOINERS = ("and", "or", "&", "+", "|", "-", "/", "\\")
_MAX_DEPTH = 32
_SLIP_LETTERS = 4


class Entry(NamedTuple):
    """One item of a list of projects."""

    # The setting as it is in the file, such as `managed_exclude`.
    key: str
    written: str
    patterns: tuple[str, ...]
    # For a word of a line that has only spaces between its names: that line, read as one name.
    whole: "Entry | None" = None

    @property
    def setting(self) -> str:
        return self.key.removeprefix("managed_")


def read_entries(key: str, value: str, dirs: Dirs) -> list[Entry]:
    """Read a list of projects. What can be read in two ways counts in both."""
    items = ini.items(value)
    if len(items) == 1 and items[0].is_quoted and len(inner := ini.items(items[0].text)) > 1:
        return [_entry(key, dirs, item.text, items[0].text) for item in inner]
    entries: list[Entry] = []
    for item in (part for each in items for part in _parts(each)):
        text = item.text if item.is_quoted else _REMARK.sub("", item.text)
        words = [text] if item.is_quoted or item.is_set_apart else _words(text, dirs)
        # What reads like a remark may be the next name of a list with dashes.
        after = () if item.is_quoted else _DASH.split(item.text)[1:]
        whole = _entry(key, dirs, text) if len(words) > 1 else None
        entries += (
            _entry(key, dirs, w, text, item.text, *after)._replace(whole=whole) for w in words
        )
    return [entry for entry in entries if entry.patterns]


def _parts(item: ini.Item) -> list[ini.Item]:
    """Read a space that is escaped as in a shell, and single words that follow a dash."""
    item = item._replace(text=_ESCAPED_SPACE.sub(" ", item.text))
    pieces = () if item.is_quoted else _DASH.split(item.text)[1:]
    return [item, *(item._replace(text=piece) for piece in pieces if " " not in piece)]


def _entry(key: str, dirs: Dirs, *readings: str) -> Entry:
    patterns = (pattern for text in readings for pattern in _patterns(text, dirs))
    return Entry(key, readings[0], tuple(dict.fromkeys(filter(None, patterns))))


def _words(text: str, dirs: Dirs) -> list[str]:
    """Split names that only spaces separate, but not a path that has a space in it."""
    words = [word for word in text.split() if word.lower() not in _JOINERS]
    if len(words) < 2:
        return [text]
    if not _ROOTED.match(text):
        return words
    whole, first = (os.path.exists(_expanded(path, dirs)) for path in (text, words[0]))
    if first and not whole:
        return words
    return re.split(rf"\s+(?={_ROOTED.pattern}|\S+@|\w+://)", text)


def _expanded(text: str, dirs: Dirs) -> str:
    path = _HOME_VARIABLE.sub("~", text.replace("\\", "/").removeprefix("file://"))
    return str(dirs.expand(path)) if path.partition("/")[0] == "~" else path


def _patterns(text: str, dirs: Dirs) -> Iterator[str]:
    path = _WINDOWS_PREFIX.sub("", _expanded(text, dirs))
    if home := _OTHER_HOME.match(path):
        yield f"*/{home[1] or 'users/*'}{path[home.end() :]}".rstrip("/")
    elif path.startswith("/"):
        yield "/" + os.path.normpath(path).lstrip("/")
        # Clients record a folder as its links lead.
        yield os.path.realpath(path)
    else:
        path = re.sub(r"^(?:\.{1,2}/|\*\*/)+", "", path).rstrip("/")
        yield path
        if not _LIKE_URL.match(path):
            yield path.removesuffix(".git")
            return
        host, _, name = repository_of(path).partition("/")
        name = _FILLER.sub("", _PAGE.sub(r"\1", name)).removesuffix(".git")
        # One host goes by several names, such as an alias in the settings of ssh.
        is_whole = "/" in name and "*" not in name
        yield name if is_whole else f"{host.removeprefix('www.')}/{name}".strip("/")


def folded(name: str) -> str:
    """Return the one spelling in which names and paths are compared."""
    # macOS spells an accented letter as two characters, and a keyboard as one.
    plain = unicodedata.normalize("NFKC", name).casefold().replace("\\", "/")
    return _DRIVE.sub(r"\1:", _WINDOWS_PREFIX.sub("", without_private(plain)))


def names_of(place: Place, home: Path) -> set[str]:
    """List all that an entry can call a place: its project, its repository and its folders."""
    host, _, path = folded(place.repository).partition("/")
    parts = [host, *_FILLER.sub("", path).split("/")]
    # An owner alone is not among them: a project often has its owner's name.
    names = {folded(place.project), folded(place.repository), host, parts[-1]}
    names.update(run for run in _runs(parts) if "/" in run)
    for folder in filter(None, (folded(below(home, place.cwd)), folded(place.checkout))):
        above = folder.rstrip("/").split("/")
        rooted = ["/".join(above[:depth]) or "/" for depth in range(1, len(above) + 1)]
        within = list(_runs(_below_home(folder, home).strip("/").split("/")))
        # With the slash, `clients/*` covers the folder `clients` itself.
        names.update(rooted, within, (f"{name}/" for name in rooted[1:] + within if name))
    return names - {""}


def _below_home(folder: str, home: Path) -> str:
    own = folded(str(home)).rstrip("/")
    return (
        folder[len(own) :] if own and f"{folder}/".startswith(f"{own}/") else _HOME.sub("", folder)
    )


def _runs(parts: list[str]) -> Iterator[str]:
    """Yield every stretch of a path."""
    for start in range(len(parts)):
        for end in range(start + 1, min(len(parts), start + _MAX_DEPTH) + 1):
            yield "/".join(parts[start:end])


def matches(names: Collection[str], patterns: Iterable[str]) -> bool:
    """Whether one of the patterns matches one of a place's names."""
    for pattern in map(folded, patterns):
        if pattern in names:
            return True
        if any(sign in pattern for sign in "*?[") and any(fnmatchcase(n, pattern) for n in names):
            return True
    return False


def is_to_share(place: Place, patterns: Iterable[str], home: Path) -> bool:
    """Whether an entry of `share` names a place.

    Here a wrong match would be a leak, so a bare name is a project's and never a folder's.
    """
    of_project = names_of(Place("", place.project, place.repository), home) or {""}
    return any(
        matches(names_of(place, home) if "/" in pattern else of_project, [pattern])
        for pattern in patterns
    )


def near_miss(entry: Entry, place: Place, names: Collection[str]) -> str:
    """Return the name of this place that the entry is one slip away from, if there is one."""
    owner = folded(place.repository).split("/")[1:-1]
    for pattern in map(folded, entry.patterns):
        stem = pattern.strip("*").rstrip("/")
        meant = [stem] if "/" in stem else [stem, *folded(entry.written).split()]
        for name in sorted({name.rstrip("/") for name in names}.union(owner)):
            if any(_is_slip(word, name) for word in meant):
                return name
        # The right project under the wrong folder, or a checkout whose remote is not known.
        last = stem.rpartition("/")[2]
        may_be_it = not place.repository or bool(_ROOTED.match(stem))
        if may_be_it and "/" in stem and _is_slip(last, folded(place.project)):
            return folded(place.project)
    return ""


def _is_slip(written: str, name: str) -> bool:
    """Whether the two differ by at most one wrong, missing, added or swapped letter."""
    one, other = _letters(written), _letters(name)
    if one == other:
        return bool(one)
    start = next(at for at, (a, b) in enumerate(zip_longest(one, other)) if a != b)
    # Among short names, each is one letter away from many.
    word = max(
        (text[:start].rpartition("/")[2] + text[start:].partition("/")[0] for text in (one, other)),
        key=len,
    )
    one, other = one[start:], other[start:]
    is_swap = one[:2] == other[1::-1] and one[2:] == other[2:]
    is_near = is_swap or one[1:] in (other, other[1:]) or one == other[1:]
    return is_near and len(word) >= _SLIP_LETTERS


def _letters(name: str) -> str:
    return re.sub(r"[^\w/]|_", "", unicodedata.normalize("NFKD", name))
