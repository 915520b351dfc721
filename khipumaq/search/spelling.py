"""Finds the stored word that a typing mistake may mean."""

import difflib
import string
from collections.abc import Callable, Iterator
from functools import partial

from khipumaq.search.query import ENDINGS
from khipumaq.store.protocol import Readable
from khipumaq.store.terms import Analyzer, fold

_LENGTHS = range(4, 31)
# In a shorter word, one changed letter usually makes another word and not a slip.
_CHANGED_LETTER_FROM = 5
# Only a word this long is still recognised with two slips.
_LONG_FROM = 8
_STEMS_TRIED = 4


class Speller:
    def __init__(self, word: str, store: Readable, analyzer: Analyzer) -> None:
        self._word, self._store, self._analyzer = fold(word), store, analyzer

    def asks(self) -> Iterator[Callable[[], dict[str, int]]]:
        """Yield the look-ups of the terms one slip away, and of those that start alike."""
        if self._word.isalpha() and len(self._word) in _LENGTHS:
            vocabulary = partial(self._store.vocabulary, unless=self._analyzer.stem(self._word))
            yield lambda: vocabulary(self._slipped_terms())
            if len(self._word) >= _LONG_FROM:
                yield lambda: self._two_slips_away(vocabulary(prefix=self._word[:3]))

    def nearest(self) -> str:
        """Return the commonest term that is nearest, or "" if none is near."""
        for known in filter(None, (ask() for ask in self.asks())):
            return min(known, key=lambda term: (-known[term], term))
        return ""

    def _slipped_terms(self) -> list[str]:
        stems = {slip: self._analyzer.stem(slip) for slip in _slips(self._word)}
        # `readis` has the stem of `ready`, and is no form of it.
        return sorted(
            {stem for slip, stem in stems.items() if slip != f"{stem}s" or stem[-1] != "i"}
        )

    def _two_slips_away(self, known: dict[str, int]) -> dict[str, int]:
        word = self._word

        def similarity(stem: str) -> float:
            # Letters in common with as much of the word as the stem could be of.
            return 2 * _in_common(word[: len(stem) + 1], stem) - len(stem)

        def is_near(stem: str) -> bool:
            forms = (stem + ending for ending in ("", "e", "s", *ENDINGS))
            return any(
                max(len(word), len(form)) - _in_common(word, form) <= 2
                for form in forms
                if abs(len(form) - len(word)) <= 2 and self._analyzer.stem(form) == stem
            )

        likely = sorted((s for s in known if len(s) <= len(word) + 2), key=similarity, reverse=True)
        return {stem: known[stem] for stem in likely[:_STEMS_TRIED] if is_near(stem)}


def _in_common(one: str, other: str) -> int:
    matcher = difflib.SequenceMatcher(None, one, other)
    return sum(block.size for block in matcher.get_matching_blocks())


def _slips(word: str) -> set[str]:
    """Return every word that is one dropped, added, changed or swapped letter away."""
    letters = set(string.ascii_lowercase if word.isascii() else word)
    found = set()
    for at in range(len(word) + 1):
        before, after = word[:at], word[at:]
        found.add(before + after[1:])
        found.add(before + after[1:2] + after[:1] + after[2:])
        found.update(before + letter + after for letter in letters)
        if len(word) >= _CHANGED_LETTER_FROM:
            found.update(before + letter + after[1:] for letter in letters)
    return {slip for slip in found if len(slip) >= _LENGTHS.start and slip != word}
