"""Rules, decisions, commits, notes and claims as things to be found, and the query for them."""

import math
import posixpath
from collections.abc import Sequence
from functools import cache
from typing import NamedTuple

from khipumaq.model import Origin
from khipumaq.search import wanted
from khipumaq.search.projects import Project
from khipumaq.search.query import MAX_PHRASE_TERMS, STOP_WORDS, Word, parse, read_word
from khipumaq.search.wanted import Wanted
from khipumaq.store.protocol import Clause, Match, Phrase
from khipumaq.store.sqlite.entry_index import EntryIndex, Indexable, View
from khipumaq.store.terms import WORD, Analyzer
from khipumaq.text import regex

# These say that there is work, and not on what.
_VAGUE = """
    add adding app change cleanup code decide decision everything explain file fix folder get going
    handle handling implement implementation improve index init know lib logic main make mod module
    need new now pkg please redo refactor rework rewrite rewriting source src stuff tell thing
    update use util wip work
"""
_EXTENSIONS = """
    adoc bash c cc cfg cjs clj cmake conf cpp cs css csv dart env erl ex exs go gradle graphql h hpp
    hs html ini ipynb j2 java js json jsonc jsx key kt lock lua md mdc mdx mjs ml nix pem php pl
    proto ps1 py pyi rb rs rst scala scss sh sql svelte swift tf toml ts tsx txt vue xml yaml yml
    zig
"""
_FILE = regex(rf"\.(?:{'|'.join(_EXTENSIONS.split())})\Z|\A\.[a-z][\w.-]+\Z")
_TOKEN = regex(r'"([^"\n]+)"|[^\s,;]+')
_MENTION = regex(r"[\w@~+./\\-]+")
_POSITION = regex(r"(?::[0-9]+){1,2}\Z|::\w.*")
_POSSESSIVE = regex(r"['’]s\b")

_MAX_WORDS = 32
# So many words of a long question are enough to be on its subject.
_ENOUGH = 3
# BM25 compares only the entries of one kind, so it decides no more than this share of a score.
_BM25_SHARE = 0.25


class Term(NamedTuple):
    """One word: `GitHub` is held by a text with `github`, or with `git` and `hub`."""

    whole: str
    parts: frozenset[str]

    def is_in(self, terms: frozenset[str]) -> bool:
        return self.whole in terms or self.parts <= terms


@cache
def vague_terms() -> frozenset[str]:
    return frozenset(Analyzer().terms(_VAGUE))


def telling(text: str, analyzer: Analyzer, or_any: bool = True) -> tuple[Term, ...]:
    """Return the terms that say what the text is about.

    With `or_any`, vague words serve if it has no others.
    """
    words = [found[0] for found in WORD.finditer(_POSSESSIVE.sub("", text))]
    words = [word for word in words if word.lower() not in STOP_WORDS] or words * or_any
    terms: list[Term] = []
    for word in words:
        wholes = analyzer.terms(word)
        parts = frozenset(analyzer.parts(word)) if len(wholes) == 1 else frozenset()
        terms += (Term(whole, parts or frozenset([whole])) for whole in wholes)
    specific = [term for term in terms if term.whole not in vague_terms()]
    return tuple(dict.fromkeys(specific or terms * or_any))


def tokens(text: str) -> list[tuple[str, str | None]]:
    """Split the text into words as typed, each with the path that it is, if any.

    Quotes protect a space.
    """
    return [(found[0], as_path(found[1] or found[0])) for found in _TOKEN.finditer(text)]


def as_path(token: str) -> str | None:
    """Return the token as a tidy path, or None.

    `.` is the whole project. Only its form decides, so every machine agrees.
    """
    if token in (".", ".."):
        return token
    path = token.replace("\\", "/").lstrip("`'").rstrip("`'?!:")
    if not (path.endswith(")") and path.count("(") == path.count(")") and "/(" in path):
        path = path.lstrip("(").rstrip(")")
    path = _POSITION.sub("", path if path.endswith(("/.", "/..")) else path.rstrip("."))
    if "://" in path or not path.strip("/") or not ("/" in path or is_file_name(path)):
        return None
    return posixpath.normpath(path)


def is_file_name(path: str) -> bool:
    return _FILE.search(posixpath.basename(path)) is not None


def mentioned_paths(text: str) -> set[str]:
    candidates = {word for word in _MENTION.findall(text) if "/" in word or "." in word}
    return {path for path in map(as_path, candidates) if path and path.strip(".")}


def own_name(path: str, analyzer: Analyzer) -> tuple[Term, ...]:
    """Return what people call it: `parser` for `src/parser.py` and for `src/parser/index.ts`."""
    for part in reversed(path.split("/")):
        name = part.rpartition(".")[0] if is_file_name(part) else part
        if terms := telling(name, analyzer, or_any=False):
            return terms
    return ()


class Entry(Indexable, frozen=True):
    # Where to find it, for a person: `path:line`, a commit's hash, a note's author.
    source: str = ""
    project: Project = Project("")
    # The headings above it, as they are shown.
    title: str = ""
    weight: float = 1.0
    # Its first line in its file.
    line: int = 0
    origin: Origin | None = None
    # Of an exported note or claim, the id that a store may know better.
    exported: str = ""


class RankedEntry(NamedTuple):
    entry: Entry
    score: float
    # Of the question's words.
    share: float


class EntryQuery:
    """A query, in the language of `search`. A file also answers to its name."""

    def __init__(self, text: str, analyzer: Analyzer) -> None:
        self.analyzer = analyzer
        query = parse(text, analyzer)
        self.paths = [path for _, path in tokens(query.text) if path and path != "."]
        vague = vague_terms()
        telling = [word for word in query.words if not vague.issuperset(word.terms)]
        chosen = (query.phrases + (telling or query.words * (not query.phrases)))[:_MAX_WORDS]
        self.clauses = list(dict.fromkeys(map(self._with_names, chosen)))
        required = tuple(word.clause for word in query.phrases[:_MAX_WORDS])
        self.match = Match(tuple(self.clauses), required, tuple(w.clause for w in query.excluded))
        is_whole = len(query.text.split()) > 1 and 1 < len(query.sequence) <= MAX_PHRASE_TERMS
        sequence = (Phrase(tuple(query.sequence)),) if is_whole else ()
        self.text = query.text
        self.wanted = Wanted([wanted.Word(each) for each in self.clauses], sequence)
        self._enough = min(_ENOUGH, max(1, math.ceil(len(self.clauses) / 2)))

    def held(self, text: str) -> int:
        """Count the words that the text holds."""
        return (self.wanted.held(text) & ~self.wanted.sequence).bit_count()

    def is_enough(self, held: int) -> bool:
        return held >= self._enough

    def among(self, entries: Sequence[Entry]) -> list[RankedEntry]:
        """Return those on the subject, of entries that are in no index."""
        if not entries:
            return []
        kinds = sorted({entry.kind for entry in entries})
        index = EntryIndex(Entry, kinds)
        with index.writing():
            index.add((None, entry) for entry in entries)
        matches = (index.best(kind, self.match, View(), len(entries)) for kind in kinds)
        return [each for of_kind in matches for each in self.rated(of_kind)]

    def rated(self, matches: Sequence[tuple[Entry, float]]) -> list[RankedEntry]:
        """Return those that are on the subject, of one kind's matches with their BM25 scores."""
        found = []
        for entry, bm25 in matches:
            if self.is_enough(held := self.held(f"{entry.text}\n{entry.headings}")):
                share, behind = held / len(self.clauses), 1 - bm25 / matches[0][1]
                score = entry.weight * share * (1 - _BM25_SHARE * behind)
                found.append(RankedEntry(entry, score, share))
        return found

    def _with_names(self, word: Word) -> Clause:
        if not (path := as_path(word.text)):
            return word.clause
        base = read_word(path.rpartition("/")[2], self.analyzer)
        name = tuple(term.whole for term in own_name(path, self.analyzer))
        shorter = (*(base.clause if base else ()), *([Phrase(name)] if name else ()))
        return tuple(dict.fromkeys(word.clause + shorter))
