"""The stored word that a mistyped one most likely is."""

import difflib
import string

from khipumaq.store.protocol import Store
from khipumaq.store.terms import Analyzer, fold

_LENGTHS = range(4, 31)
# Only a word this long can have two slips in it and still be recognised.
_TWO_SLIPS_FROM = 8


def nearest(word: str, store: Store, analyzer: Analyzer) -> str | None:
    word = fold(word)
    if not word.isalpha() or len(word) not in _LENGTHS:
        return None
    # By stem; of each, the spelling closest in length is the one to show.
    slips = sorted(_slips(word), key=lambda slip: (len(slip) == len(word), -len(slip), slip))
    spellings = {analyzer.stem(slip): slip for slip in slips}
    if known := store.vocabulary(list(spellings)):
        return spellings[max(sorted(known), key=known.__getitem__)]
    if len(word) < _TWO_SLIPS_FROM:
        return None
    stems = store.vocabulary(prefix=word[:3])
    close = difflib.get_close_matches(analyzer.stem(word), stems, 1, cutoff=0.82)
    return close[0] if close else None


def _slips(word: str) -> set[str]:
    """Every word that is one dropped, added, changed or swapped letter away."""
    letters = set(string.ascii_lowercase if word.isascii() else word)
    found = set()
    for at in range(len(word) + 1):
        before, after = word[:at], word[at:]
        found.add(before + after[1:])
        found.add(before + after[1:2] + after[:1] + after[2:])
        found.update(before + letter + rest for letter in letters for rest in (after, after[1:]))
    return {slip for slip in found if len(slip) >= _LENGTHS.start and slip != word}
