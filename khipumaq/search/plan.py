"""Decides what to ask the store for a query, relaxing whatever finds nothing."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from itertools import pairwise

from khipumaq.search import spelling
from khipumaq.search.query import MAX_PHRASE_TERMS, Query, Word, is_stop_word, parse, read_word
from khipumaq.store.document import passages
from khipumaq.store.protocol import EVERYTHING, Clause, Filter, Match, Phrase, Store
from khipumaq.store.terms import WORD, Analyzer, split_humps
from khipumaq.text import one_line

# Of a longer query, the rarest words are used.
MAX_WORDS = 32
_COMMON_FROM = 500
_MAX_RESPELLED = 4
_MAX_NAMED = 4
_FLAG_SAMPLE = 20


@dataclass
class Plan:
    match: Match
    # These only raise the score: neighbouring words of the query, and all of it in order.
    pairs: Clause = ()
    sequence: Clause = ()
    # Some word of the query is stored nowhere.
    incomplete: bool = False
    notices: list[str] = field(default_factory=list)


class Planner:
    """For one query."""

    def __init__(self, store: Store, where: Filter, analyzer: Analyzer) -> None:
        self._store, self._where, self._analyzer = store, where, analyzer
        self._notices: list[str] = []
        self._absent: list[str] = []
        self._split: list[str] = []
        self._respelled: list[str] = []
        self._spelling_tries = 0
        self._counting_to = 1
        self._frequency: dict[Clause, int] = {}

    def plan(self, text: str, weights: Mapping[str, float]) -> Plan:
        query = parse(text, self._analyzer)
        if query.excluded and self._is_quoted_from_record(query):
            self._notices.append("The record holds this text as typed, so no word was excluded.")
            query = parse(text, self._analyzer, operators=False)
        required = tuple(word.clause for word in query.phrases)
        excluded = tuple(word.clause for word in query.excluded)
        if required and not self._exists(Match(required=required)):
            self._notices.append("No episode holds what is in quotes; relaxed to its words.")
            unquoted = " ".join(word.text for word in query.phrases)
            query.words += parse(unquoted, self._analyzer, operators=False).words
            required = ()
        self._counting_to = _COMMON_FROM if len(query.sequence) > MAX_WORDS else 1
        words = self._rarest([found for word in query.words for found in self._relaxed(word)])
        self._explain()
        pairs = (a.terms + b.terms for a, b in pairwise(words))
        sequence = tuple(query.sequence)
        wanted = tuple(dict.fromkeys(word.clause for word in words))
        # One word is its own sequence, and one with a word that is not stored is not stored.
        has_sequence = len(query.text.split()) > 1 and 1 < len(sequence) <= MAX_PHRASE_TERMS
        is_relaxed = self._absent or self._split or self._respelled
        return Plan(
            Match(wanted, required, excluded, weights),
            pairs=tuple(dict.fromkeys(map(Phrase, pairs)))[:MAX_WORDS],
            sequence=(Phrase(sequence),) if has_sequence and not is_relaxed else (),
            incomplete=bool(self._absent),
            notices=self._notices,
        )

    def _is_quoted_from_record(self, query: Query) -> bool:
        """Whether `pytest -xvs` is a command that was run, and not `pytest` without `xvs`."""
        everything = self._analyzer.terms(query.text)[:MAX_PHRASE_TERMS]
        found = self._store.match(Match(((Phrase(everything),),)), self._where, _FLAG_SAMPLE)
        flags = [re.compile(rf"(?<![\w-]){re.escape(word.text)}") for word in query.excluded]
        return all(word.text.startswith("-") for word in query.excluded) and any(
            all(flag.search(passage.text) for flag in flags)
            for episode in self._store.get([hit.key for hit in found])
            for passage in passages(episode)
        )

    def _relaxed(self, word: Word) -> list[Word]:
        """The word if it is stored; else its parts, or a near spelling, or nothing."""
        if self._occurs(word):
            return [word]
        pieces = [found[0] for found in WORD.finditer(split_humps(word.text))]
        if len(pieces) == 1 and len(word.terms) > 1:
            # A sentence in a script without spaces: its terms are pairs of characters.
            pieces = list(word.terms)
        if len(pieces) > 1:
            parts = (
                read_word(piece, self._analyzer)
                for piece in pieces[:MAX_PHRASE_TERMS]
                if not is_stop_word(piece)
            )
            if found := [part for part in parts if part and self._occurs(part)]:
                self._split.append(_quoted(word))
                return found
        elif pieces and not word.text.endswith("*") and (near := self._respell(word, pieces[0])):
            return [near]
        self._absent.append(_quoted(word))
        return []

    def _respell(self, word: Word, letters: str) -> Word | None:
        self._spelling_tries += 1
        # A word that only the filters hide is spelled right.
        if self._spelling_tries > _MAX_RESPELLED or self._store.count(
            Match((word.clause,)), EVERYTHING, 1
        ):
            return None
        near = read_word(
            spelling.nearest(letters, self._store, self._analyzer) or "", self._analyzer
        )
        if not near or not self._occurs(near):
            return None
        self._respelled.append(f"{_quoted(near)} for {_quoted(word)}")
        return near

    def _occurs(self, word: Word) -> bool:
        if word.clause not in self._frequency:
            match = Match((word.clause,))
            self._frequency[word.clause] = self._store.count(match, self._where, self._counting_to)
        return self._frequency[word.clause] > 0

    def _exists(self, match: Match) -> bool:
        return self._store.count(match, self._where, 1) > 0

    def _rarest(self, words: list[Word]) -> list[Word]:
        clauses = list(dict.fromkeys(word.clause for word in words))
        if len(clauses) <= MAX_WORDS:
            return words
        self._notices.append(f"The query is long, so its {MAX_WORDS} rarest words were used.")
        kept = set(sorted(clauses, key=self._frequency.__getitem__)[:MAX_WORDS])
        return [word for word in words if word.clause in kept]

    def _explain(self) -> None:
        for names, sentence in (
            (self._respelled, "Relaxed to near spellings: {}."),
            (self._split, "No episode holds {} as written; relaxed to the parts."),
            (self._absent, "No episode holds {}; relaxed to the other words."),
        ):
            if distinct := list(dict.fromkeys(names)):
                more = f" and {len(distinct) - _MAX_NAMED} more" if distinct[_MAX_NAMED:] else ""
                self._notices.append(sentence.format(", ".join(distinct[:_MAX_NAMED]) + more))


def _quoted(word: Word) -> str:
    return f"`{one_line(word.text.strip('.,;:!?'), 30)}`"
