"""Finds a query's words in text, as the index would, without analysing all of the text."""

import math
import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from khipumaq.store.protocol import Clause
from khipumaq.store.terms import (
    ASCII_BREAKS,
    BREAK,
    MAX_TERM_LENGTH,
    WORD,
    Analyzer,
    fold,
    split_humps,
    written_start,
)
from khipumaq.text import regex

# BM25's constants, and the usual number of characters that are said in an episode.
_SATURATION, _LENGTH_SHARE, _USUAL_LENGTH = 1.2, 0.75, 500
# A shorter start of a word is too often inside another.
_TELLING_LENGTH = 5
_OTHER_LETTER = regex(
    r"[\xaa-\u1fff\u2070-\u218f\u2460-\u24ff\u2c00-\ufdff\uff00-\U0001f1ff\U00020000-\U0003ffff]"
)
_ASCII = bytes(range(128))
_ASCII_WORD = regex("[0-9A-Za-z]+")


class Word(NamedTuple):
    clause: Clause
    # How much it counts: the parts of a compound count less than a word that was typed.
    weight: float = 1.0
    rarity: float = 1.0


def rarity(holders: int, episodes: int) -> float:
    return math.log(1 + (max(episodes, holders) - holders + 0.5) / (holders + 0.5))


class _QueryAnalyzer(Analyzer):
    """Finds the terms only of words that could be the query's. Most are not, and stems are slow."""

    def __init__(self, clauses: Sequence[Clause]) -> None:
        super().__init__()
        terms = {term for clause in clauses for phrase in clause for term in phrase.terms}
        self._starts = re.compile("|".join(re.escape(written_start(term)) for term in terms))

    def may_match(self, word: str) -> bool:
        return not word.isascii() or self._starts.search(word.lower()) is not None

    def learn(self, run: bytes) -> str:
        return super().learn(run) if self.may_match(run.decode()) else BREAK


class Wanted:
    """A query's words. A set of them is an int, with a bit for each."""

    def __init__(self, words: Sequence[Word], sequence: Clause = (), typed: str = "") -> None:
        self._clauses = [*(word.clause for word in words), sequence]
        self._analyzer = _QueryAnalyzer(self._clauses)
        # The bits of the whole query: its terms in order, and every character as it was typed.
        self.sequence, self.verbatim, self._typed = 1 << len(words), 2 << len(words), typed
        self._all = self.sequence - 1
        self._needles = [
            (needle, 1 << number)
            for number, word in enumerate(words)
            for needle in _needles(word.clause)
        ]
        self.everything = self._all | (self.sequence | self.verbatim) * bool(sequence)
        # Those of several terms, which may stand apart: the start of each term, and the bit.
        self._phrases = [
            (tuple(map(written_start, phrase.terms)), 1 << number)
            for number, clause in enumerate(self._clauses)
            for phrase in clause
            if phrase.terms[1:]
        ]
        self._has_other_letters = not all(needle.isascii() for needle, _ in self._needles)
        self._held_by_token: dict[str, int] = {}
        weights, rare = sum(w.weight for w in words), sum(w.weight * w.rarity for w in words)
        self._shares = [word.weight / weights for word in words]
        self._rare_shares = [word.weight * word.rarity / rare for word in words]
        self._known: dict[int, tuple[float, float]] = {}

    def may_hold(self, text: str, among: int = -1) -> int:
        """Return the words that the text holds, and perhaps more. It is known to have no others
        than those `among`.
        """
        folded, found = _folded(text), 0
        for needle, bit in self._needles:
            if bit & among and needle in folded:
                found |= bit
        return self.everything if found == self._all else found

    def held(self, text: str, among: int = -1) -> int:
        """Return the words that the text holds. Only what has the right letters is analysed."""
        folded, found = _folded(text), 0
        # Where folding has moved the letters, their places in the text are not known.
        is_unsure = len(folded) != len(text) or "\x1b" in text or self._has_other_letters
        for needle, bit in self._needles:
            at = folded.find(needle) if bit & among & ~found else -1
            if at >= 0 and is_unsure:
                return self._analysed(text)
            while at >= 0:
                start = at
                while start and at - start < MAX_TERM_LENGTH and text[start - 1].isalnum():
                    start -= 1
                token = WORD.match(text, start, at + MAX_TERM_LENGTH)
                word = token[0] if token else ""
                if word not in self._held_by_token:
                    self._held_by_token[word] = self._analysed(word)
                found |= self._held_by_token[word]
                at = -1 if found & bit else folded.find(needle, max(at + 1, start + len(word)))
        for starts, bit in self._phrases:
            if not found & bit and all(map(folded.__contains__, starts)):
                return self._analysed(text)
        return found

    def first_place(self, text: str) -> int:
        """Return about where the first of the words stands, or 0."""
        places = (text.lower().find(needle) for needle, _ in self._needles)
        return min((at for at in places if at >= 0), default=0)

    def _analysed(self, text: str) -> int:
        terms = self._analyzer.indexed(text)
        found = sum(
            1 << number
            for number, clause in enumerate(self._clauses)
            if any(phrase.spelled in terms for phrase in clause)
        )
        return found | self.verbatim if found & self.sequence and self._typed in text else found

    def shares(self, words: int) -> tuple[float, float]:
        """Return how much of the query these words are: by their number, and by their rarity."""
        if words not in self._known:
            held = [number for number in range(len(self._shares)) if words >> number & 1]
            by_rarity = sum(self._rare_shares[number] for number in held)
            self._known[words] = sum(self._shares[number] for number in held), by_rarity
        return self._known[words]

    def likeness(self, text: str) -> float:
        """Estimate the text's BM25. It is 1 if it has each word once and is of the usual length."""
        spaced = f" {_folded(text)}".encode().translate(ASCII_BREAKS).decode()
        counts = dict.fromkeys((bit for _, bit in self._needles), 0)
        for needle, bit in self._needles:
            is_telling = len(needle) >= _TELLING_LENGTH or not needle.isascii()
            counts[bit] = max(counts[bit], spaced.count(needle if is_telling else f" {needle}"))
        damping = _SATURATION * (1 - _LENGTH_SHARE + _LENGTH_SHARE * len(text) / _USUAL_LENGTH)
        return sum(
            share * count * (_SATURATION + 1) / (count + damping)
            for share, count in zip(self._rare_shares, counts.values(), strict=True)
        )

    def stretches(self, text: str) -> list[tuple[int, int]]:
        """Return where the words stand in a short text, also as parts of camelCase words."""
        return sorted(set(self._occurrences(text)))

    def spelling(self, term: str, text: str) -> str:
        """Return a word of the text that has this term, if there is one."""
        words = (text[start:end] for start, end in self.stretches(text))
        forms = (fold(part) for word in words for part in (word, *split_humps(word).split()))
        return next((form for form in forms if self._analyzer.stem(form) == term), "")

    def _occurrences(self, text: str) -> Iterator[tuple[int, int]]:
        for tokens in filter(None, self._token_lists(text)):
            line = " " + " ".join(term for term, _, _ in tokens) + " "
            for phrase in (phrase for clause in self._clauses for phrase in clause):
                at = line.find(phrase.spelled)
                while at >= 0:
                    first = line.count(" ", 0, at)
                    yield tokens[first][1], tokens[first + len(phrase.terms) - 1][2]
                    at = line.find(phrase.spelled, at + 1)

    def _token_lists(self, text: str) -> list[list[tuple[str, int, int]]]:
        whole: list[tuple[str, int, int]] = []
        parts: list[tuple[str, int, int]] = []
        for word in (_ASCII_WORD if text.isascii() else WORD).finditer(text):
            start, end = word.span()
            if not self._analyzer.may_match(word[0]):
                whole.append((BREAK, start, end))
                continue
            inline = self._analyzer.terms(word[0])
            if word.lastindex:
                whole += ((term, start + i, start + i + len(term)) for i, term in enumerate(inline))
                parts.append((word[0][-1], end - 1, end))
                continue
            whole += ((term, start, end) for term in inline)
            if not word[0].islower() and len(split := self._analyzer.parts(word[0])) > len(inline):
                parts += ((term, start, end) for term in split)
        return [whole, parts]


def _folded(text: str) -> str:
    if text.isascii():
        return text.lower()
    # Dashes, arrows and ticks are far commoner than accents, and need no folding.
    data = text.encode()
    others = data.translate(None, _ASCII).decode()
    return fold(text) if _OTHER_LETTER.search(others) else data.lower().decode()


def _needles(clause: Clause) -> set[str]:
    """Return some letters for each form of a word, which any text with that form contains."""
    found = {max(map(written_start, phrase.terms), key=len) for phrase in clause}
    return {each for each in found if not any(other in each for other in found - {each})}
