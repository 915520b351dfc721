"""What a claim covers: which other claims, which questions and which texts."""

import fnmatch
import os
from collections.abc import Iterable, Sequence
from pathlib import Path

from khipumaq.errors import UsageError
from khipumaq.model import Origin
from khipumaq.repo.checkout import Checkout
from khipumaq.search import entries
from khipumaq.search.entries import Term
from khipumaq.store.terms import Analyzer
from khipumaq.system.paths import as_on_disk
from khipumaq.text import encodable, one_line, regex

WHOLE_PROJECT = "."
MAX_SUBJECT = 1_000
# A topic's words must stand within this many terms of each other in a text.
_WINDOW = 60
_NAME = regex(r"\w+")
_ABSOLUTE = regex(r"[/~]|[A-Za-z]:/")
_INSTALLED = regex(r"\A(?:/usr(?:/local)?)?/(?:lib|bin|include)/|/(?:site-packages|node_modules)/")
_IN_HOME = regex(r".*?/(?:home|Users)/[^/]+/[^/]+")
# Stands for the top of a checkout, or a folder above it.
_SOMEWHERE = "/-/"


def required_subject(subject: str) -> str:
    if not (subject := encodable(subject).strip()):
        raise UsageError("The subject is empty. Give a topic, a path or a symbol.")
    if len(subject) > MAX_SUBJECT:
        raise UsageError(
            f"The subject “{one_line(subject, 30)}” is over {MAX_SUBJECT:,} characters. Shorten it."
        )
    return subject


def from_top(text: str, folder: Path, top: Path) -> str:
    """Return the subject with its paths starting at the top of the checkout, as in any
    other clone.
    """
    text = " ".join(text.replace("\0", " ").split())
    if " " in text and entries.as_path(text) and os.path.lexists(folder / text):
        text = f'"{text}"'
    spelled, done = "", 0
    for typed, path in entries.tokens(text):
        start = text.index(typed, done)
        spelled += text[done:start] + (typed if path is None else _moved(typed, path, folder, top))
        done = start + len(typed)
    return spelled + text[done:]


def _moved(typed: str, path: str, folder: Path, top: Path) -> str:
    here = as_on_disk(Path(os.path.normpath(folder / path)))
    fixed = here.parent if "*" in here.name and "/" in path else here
    if not (typed.lstrip('"').startswith(("./", "../", "/")) or os.path.lexists(fixed)):
        return typed
    if not here.is_relative_to(top):
        here = Path(os.path.realpath(here))
    if not here.is_relative_to(top) or (moved := here.relative_to(top).as_posix()) == path:
        return typed
    if entries.as_path(moved) is None:
        moved = f"{moved}/" if os.path.isdir(here) else f"./{moved}"
    return f'"{moved}"' if " " in moved else moved


def without_top(text: str, origin: Origin, checkout: Checkout) -> str:
    """Return the `src` of `~/src/shop/` is not the project's.

    Of another clone, only the folder that the session was in is known, so no more is cut than is
    sure to be outside it.
    """
    folder = origin.cwd.replace("\\", "/") + "/"
    above, named, _ = folder.partition(f"/{origin.project}/")
    if checkout.is_repository and folder.startswith(f"{checkout.top}/"):
        start = f"{checkout.top}/"
    elif named:
        start = above + named
    elif found := _IN_HOME.match(folder):
        start = f"{found[0]}/"
    else:
        return text
    return text.replace(start, _SOMEWHERE).replace(start.replace("/", "\\"), _SOMEWHERE)


class Subject:
    """A topic, some paths, or both. `names` are those of what its files define."""

    def __init__(self, text: str, analyzer: Analyzer, names: Sequence[str] = ()) -> None:
        self._analyzer, self._names = analyzer, frozenset(names)
        found = entries.tokens(text)
        self._text = text
        self.paths = tuple(dict.fromkeys(path for _, path in found if path is not None))
        topic = " ".join(typed for typed, path in found if path is None)
        self.topic = entries.telling(topic, analyzer, or_any=not self.paths)
        self._terms = _all_terms(self.topic)

    def __bool__(self) -> bool:
        return bool(self.paths or self.topic)

    def overlaps(self, other: "Subject") -> bool:
        """Whether two subjects name the same work."""
        return (
            any(_overlap(path, another) for path in self.paths for another in other.paths)
            or self.is_asked_by(other)
            or other.is_asked_by(self)
        )

    def is_asked_by(self, question: "Subject") -> bool:
        return (
            WHOLE_PROJECT in self.paths
            or self.covers_paths(question.paths)
            or self._shares_topic(question)
            or self._is_named_in(question._text)
            or any(
                _all_in(entries.own_name(p, self._analyzer), question._terms) for p in self.paths
            )
        )

    def covers(self, text: str, paths: Iterable[str] = ()) -> bool:
        """Whether a text, or the files that go with it, are on this subject."""
        return (
            WHOLE_PROJECT in self.paths
            or self.covers_paths({*paths, *(entries.mentioned_paths(text) if self.paths else ())})
            or self._is_named_in(text)
            or self._is_topic_of(text)
        )

    def covers_paths(self, paths: Iterable[str]) -> bool:
        for path in (path.replace("\\", "/") for path in paths):
            if _ABSOLUTE.match(path) and _INSTALLED.search(path) and path not in self.paths:
                continue
            if any(_holds(claimed, path) or _ends_with(claimed, path) for claimed in self.paths):
                return True
            # The folders above a checkout say nothing about the file.
            near = "/".join(path.split("/")[-2:]) if _ABSOLUTE.match(path) else path
            if self.topic and _all_in(self.topic, self._terms_of(near)):
                return True
        return False

    def covers_file(self, path: str) -> bool:
        """Whether the subject covers this path, which is relative and whole, as git gives it."""
        is_held = any(_holds(claimed, path) for claimed in self.paths)
        return is_held or (bool(self.topic) and _all_in(self.topic, self._terms_of(path)))

    def _shares_topic(self, other: "Subject") -> bool:
        if _all_in(self.topic, other._terms) or _all_in(other.topic, self._terms):
            return True
        mine, theirs = ({t for t in s._terms if t.isdigit()} for s in (self, other))
        # `migration step 1` is not `migration step 2`.
        if mine and theirs and not mine & theirs:
            return False
        shared = sum(term.is_in(other._terms) for term in self.topic)
        return shared >= 2 and 2 * shared >= len(self.topic)

    def _is_named_in(self, text: str) -> bool:
        return bool(self._names) and not self._names.isdisjoint(_NAME.findall(text))

    def _is_topic_of(self, text: str) -> bool:
        needed = len(self.topic) - len(self.topic) // 3

        def is_in(terms: frozenset[str]) -> bool:
            return sum(term.is_in(terms) for term in self.topic) >= needed

        if not self.topic or not is_in(self._terms_of(text)):
            return False
        runs = text.split()
        windows = (" ".join(runs[at : at + _WINDOW]) for at in range(0, len(runs), _WINDOW // 2))
        return any(is_in(self._terms_of(window)) for window in windows)

    def _terms_of(self, text: str) -> frozenset[str]:
        return frozenset(self._analyzer.index_text(text).split())


def _all_terms(topic: Sequence[Term]) -> frozenset[str]:
    return frozenset(part for term in topic for part in (term.whole, *term.parts))


def _all_in(topic: Sequence[Term], terms: frozenset[str]) -> bool:
    return bool(topic) and all(term.is_in(terms) for term in topic)


def _holds(claimed: str, path: str) -> bool:
    """Whether the path is the claimed one or lies below it, in whichever clone."""
    if claimed == WHOLE_PROJECT:
        return True
    # Only `*` is special: brackets are common in the names of routes.
    pattern = claimed.replace("[", "[[]").replace("?", "[?]").replace("**/", "*")
    is_anywhere = _ABSOLUTE.match(path) or ("/" not in claimed and entries.is_file_name(claimed))
    return fnmatch.fnmatchcase(f"/{path}/", f"{'*' if is_anywhere else ''}/{pattern}/*")


def _ends_with(claimed: str, path: str) -> bool:
    """Whether the path ends in the claimed one: people shorten `src/auth/token.py` to
    `token.py`.
    """
    return claimed.endswith(f"/{path}")


def _overlap(one: str, other: str) -> bool:
    if _holds(one, other) or _holds(other, one):
        return True
    if "*" not in one + other:
        return False
    (start, end), (other_start, other_end) = _fixed_ends(one), _fixed_ends(other)
    return (start.startswith(other_start) or other_start.startswith(start)) and (
        end.endswith(other_end) or other_end.endswith(end)
    )


def _fixed_ends(path: str) -> tuple[str, str]:
    """Return how every file that it covers must begin and end."""
    if "*" in path:
        end = path.rpartition("*")[2]
        return path.partition("*")[0], end if entries.is_file_name(end) else ""
    return (f"{path}\0", f"\0{path}") if entries.is_file_name(path) else (f"{path}/", "")
