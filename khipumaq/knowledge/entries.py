"""Rules, decisions, commits, notes and claims as things to be found, and how they are ranked."""

import math
from collections import Counter
from collections.abc import Sequence
from itertools import chain
from typing import NamedTuple

from khipumaq.knowledge import words
from khipumaq.knowledge.asker import Project
from khipumaq.model import Origin, Record
from khipumaq.search.query import Word, parse, read_word
from khipumaq.store.protocol import Clause, Phrase
from khipumaq.store.terms import WORD, Analyzer, fold, split_humps

_MAX_WORDS = 32
# So many words of a long question are enough to be on its subject.
_ENOUGH = 3
_TITLE_SHARE = 0.8
_EXACT_BONUS = 0.25
_USUAL_LENGTH = 400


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


class Wanted:
    """A query, in the language of `search`. A file also answers to its name."""

    def __init__(self, text: str, analyzer: Analyzer) -> None:
        self.analyzer = analyzer
        query = parse(text, analyzer)
        self.paths = [path for _, path in words.tokens(query.text) if path and path != "."]
        vague = words.vague_terms()
        telling = [word for word in query.words if not vague.issuperset(word.terms)]
        chosen = (query.phrases + (telling or query.words * (not query.phrases)))[:_MAX_WORDS]
        self.clauses = list(dict.fromkeys(map(self._with_names, chosen)))
        self._forms = list(map(_spelled, self.clauses))
        self._required = [_spelled(word.clause) for word in query.phrases]
        self._excluded = [_spelled(word.clause) for word in query.excluded]
        self._exact = f" {' '.join(query.sequence)} "
        self._chosen = chosen
        self._enough = min(_ENOUGH, max(1, math.ceil(len(self.clauses) / 2)))

    @property
    def needles(self) -> list[str]:
        """For each word, letters that a text which holds it has in lower case."""
        return list(dict.fromkeys(filter(None, map(self._needle, self._chosen))))

    def held(self, terms: str) -> list[bool]:
        return [any(map(terms.__contains__, forms)) for forms in self._forms]

    def is_enough(self, held: int) -> bool:
        return held >= self._enough

    def rank(self, entries: Sequence[Entry]) -> list[RankedEntry]:
        """Those that are on the subject, best first. A rarer word counts for more."""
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
        if not (path := words.as_path(word.text)):
            return word.clause
        base = read_word(path.rpartition("/")[2], self.analyzer)
        name = tuple(term.whole for term in words.own_name(path, self.analyzer))
        shorter = (*(base.clause if base else ()), *([Phrase(name)] if name else ()))
        return tuple(dict.fromkeys(word.clause + shorter))

    def _needle(self, word: Word) -> str:
        text = word.text
        if (path := words.as_path(text)) and (name := words.own_name(path, self.analyzer)):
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
