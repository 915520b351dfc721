"""The stored word that a mistyped one most likely is."""

import difflib
import string
from collections.abc import Iterator

from khipumaq.store.document import passages
from khipumaq.store.protocol import EVERYTHING, Match, Phrase, Readable
from khipumaq.store.terms import WORD, Analyzer, fold, split_humps
from khipumaq.text import ends

_LENGTHS = range(4, 31)
# In a shorter word, one changed letter usually makes another word and not a slip.
_CHANGED_LETTER_FROM = 5
# Only a word this long is still recognised in another form, or with two slips.
_LONG_FROM = 8
_STEMS_TRIED = 4
_EPISODES_READ = 5
_CHARACTERS_READ = 20_000


def nearest(word: str, store: Readable, analyzer: Analyzer) -> str | None:
    """The index has only stems, and many a slip stems like a real word (`readis`, `ready`).

    So each likely stem is checked against the words that stored episodes really have.
    """
    word = fold(word)
    if not word.isalpha() or len(word) not in _LENGTHS:
        return None
    slips, is_long = _slips(word), len(word) >= _LONG_FROM
    known = store.vocabulary(sorted(set(map(analyzer.stem, slips))))
    for stem in sorted(known, key=lambda stem: (-known[stem], stem))[:_STEMS_TRIED]:
        forms = sorted(_forms(stem, store, analyzer))
        near = [form for form in forms if form in slips] or (forms if is_long else [])
        if near or (stem in slips and is_readable(Phrase((stem,)), store, analyzer)):
            return near[0] if near else stem
    for stem in _similar_stems(word, store) if is_long else ():
        for form in sorted(_forms(stem, store, analyzer)):
            if not slips.isdisjoint(_slips(form)):
                return form
    return None


def _slips(word: str) -> set[str]:
    """Every word that is one dropped, added, changed or swapped letter away."""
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


def _similar_stems(word: str, store: Readable) -> list[str]:
    def likeness(stem: str) -> float:
        # Letters in common with as much of the word as the stem could be of.
        matcher = difflib.SequenceMatcher(None, word[: len(stem) + 1], stem)
        return 2 * sum(block.size for block in matcher.get_matching_blocks()) - len(stem)

    stems = [stem for stem in store.vocabulary(prefix=word[:3]) if len(stem) <= len(word) + 2]
    return sorted(stems, key=likeness, reverse=True)[:_STEMS_TRIED]


def is_readable(phrase: Phrase, store: Readable, analyzer: Analyzer) -> bool:
    """Whether an episode shows these terms. The index also has those of text that is masked."""
    return any(phrase.spelled in analyzer.indexed(text) for text in _texts_with(phrase, store))


def _texts_with(phrase: Phrase, store: Readable) -> Iterator[str]:
    hits = store.match(Match(((phrase,),)), EVERYTHING, _EPISODES_READ)
    for episode in store.get([hit.key for hit in hits]).values():
        yield "\n".join(passage.text for passage in passages(episode))


def _forms(stem: str, store: Readable, analyzer: Analyzer) -> set[str]:
    def words() -> Iterator[str]:
        for whole in _texts_with(Phrase((stem,)), store):
            text = ends(whole, _CHARACTERS_READ)
            yield from (found[0] for found in WORD.finditer(f"{text} {split_humps(text)}"))

    return {fold(word) for word in set(words()) if analyzer.stem(word) == stem}
