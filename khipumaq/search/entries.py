"""Rules, decisions, commits, notes and claims as things to be found, and how they are ranked."""

import math
import posixpath
from collections import Counter
from collections.abc import Sequence
from functools import cache
from itertools import chain
from typing import NamedTuple

from khipumaq.model import Origin, Record
from khipumaq.search import wanted
from khipumaq.search.projects import Project
from khipumaq.search.query import STOP_WORDS, Word, parse, read_word
from khipumaq.search.wanted import Wanted
from khipumaq.store.protocol import Clause, Phrase
from khipumaq.store.terms import WORD, Analyzer, fold, split_humps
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
_TITLE_SHARE = 0.8
_EXACT_BONUS = 0.25
_USUAL_LENGTH = 400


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


class Entry(Record, frozen=True):
    kind: str
    key: str
    # Where to find it, for a person: `path:line`, a commit's hash, a note's author.
    source: str
    project: Project
    text: str
    # The headings above it.
    title: str = ""
    ts: str = ""
    # As `Analyzer.indexed` makes them.
    terms: str = ""
    title_terms: str = ""
    weight: float = 1.0
    # The files that it is in or that it changed, and its first line in the former.
    paths: tuple[str, ...] = ()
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
        self.text, self.wanted = query.text, Wanted([wanted.Word(each) for each in self.clauses])
        self._forms = list(map(_spelled, self.clauses))
        self._required = [_spelled(word.clause) for word in query.phrases]
        self._excluded = [_spelled(word.clause) for word in query.excluded]
        self._exact = f" {' '.join(query.sequence)} "
        self._chosen = chosen
        self._enough = min(_ENOUGH, max(1, math.ceil(len(self.clauses) / 2)))

    @property
    def needles(self) -> list[str]:
        """For each word, lower-case letters that any text with that word contains."""
        return list(dict.fromkeys(filter(None, map(self._needle, self._chosen))))

    def held(self, terms: str) -> list[bool]:
        return [any(map(terms.__contains__, forms)) for forms in self._forms]

    def is_enough(self, held: int) -> bool:
        return held >= self._enough

    def rank(self, entries: Sequence[Entry]) -> list[RankedEntry]:
        """Return the entries that are on the subject, best first. A rarer word counts for more."""
        texts = [entry.terms + entry.title_terms for entry in entries]
        columns = [_holding(texts, forms) for forms in self._forms]
        rarity = [math.log(2 + len(texts) / (1 + len(column))) for column in columns]
        counts = Counter(chain.from_iterable(columns))
        rows = {row for row, count in counts.items() if self.is_enough(count)}
        rows = rows.intersection(*(_holding(texts, forms) for forms in self._required))
        rows = rows.difference(*(_holding(texts, forms) for forms in self._excluded))
        shares, bodies = dict.fromkeys(sorted(rows), 0.0), [entry.terms for entry in entries]
        for forms, column, rare in zip(self._forms, columns, rarity, strict=True):
            own = _holding(bodies, forms) if column else column
            for row in column & rows:
                shares[row] += rare * (1 if row in own else _TITLE_SHARE)
        found, total = [], sum(rarity)
        for row, share in shares.items():
            entry, bonus = entries[row], _EXACT_BONUS * (self._exact in texts[row])
            # A long text holds many words by chance.
            length = max(1.0, len(entry.text) / _USUAL_LENGTH) ** 0.1
            score = entry.weight * (share / total + bonus) / length
            found.append(RankedEntry(entry, score, counts[row] / len(columns)))
        return sorted(found, key=lambda each: (round(each.score, 1), each.entry.ts), reverse=True)

    def _with_names(self, word: Word) -> Clause:
        if not (path := as_path(word.text)):
            return word.clause
        base = read_word(path.rpartition("/")[2], self.analyzer)
        name = tuple(term.whole for term in own_name(path, self.analyzer))
        shorter = (*(base.clause if base else ()), *([Phrase(name)] if name else ()))
        return tuple(dict.fromkeys(word.clause + shorter))

    def _needle(self, word: Word) -> str:
        text = word.text
        if (path := as_path(text)) and (name := own_name(path, self.analyzer)):
            text = " ".join(part for term in name for part in term.parts)
        pieces = (found[0] for found in WORD.finditer(split_humps(text)))
        # `retry` and `retries` have the stem `retri`, and only `retr` in common with it.
        starts = (_common_start(fold(piece), self.analyzer.stem(piece)) for piece in pieces)
        longest = max(starts, key=len, default="")
        return longest[:-1] if len(longest) > 3 and longest[-1] in "ie" else longest


def _holding(texts: Sequence[str], forms: Sequence[str]) -> set[int]:
    return {row for form in forms for row, text in enumerate(texts) if form in text}


def _common_start(word: str, stem: str) -> str:
    while not word.startswith(stem):
        stem = stem[:-1]
    return stem


def _spelled(clause: Clause) -> list[str]:
    return [phrase.spelled for phrase in clause]
