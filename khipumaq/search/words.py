"""Whether words that were once taken from episodes may still be shown.

A secret cannot be recognised once it is cut into words and put in lower case, as a session's
profile has it. So such a word is shown only if it can still be read in some episode.
"""

from khipumaq.search.reach import Reach
from khipumaq.slices import slices
from khipumaq.store.document import passages
from khipumaq.store.protocol import EVERYTHING, Match, Phrase, Readable
from khipumaq.store.terms import Analyzer

_WORDS_AT_ONCE = 32
_EPISODES_READ = 8


def readable_words(reach: Reach, words: set[str]) -> set[str]:
    """Those of these lower-case words that stand in some episode as the caller sees it."""
    analyzer = Analyzer()
    phrases = {word: Phrase(terms) for word in words if (terms := analyzer.terms(word))}
    found = _found_in(reach.own, phrases)
    if reach.fleet:
        # A word that this machine has and does not show may be a secret, so it is not sent.
        others = {
            word: phrase
            for word, phrase in phrases.items()
            if word not in found and not reach.unfiltered.count(Match(((phrase,),)), EVERYTHING, 1)
        }
        found |= _found_in(reach.store, others)
    return found


def _found_in(store: Readable, phrases: dict[str, Phrase]) -> set[str]:
    missing = set(phrases)

    def read(words: list[str]) -> bool:
        """Read the best episodes for these words. Returns whether any word was found."""
        hits = store.match(Match(tuple((phrases[w],) for w in words)), EVERYTHING, _EPISODES_READ)
        episodes = store.get([hit.key for hit in hits]).values()
        text = "\n".join(part.text for each in episodes for part in passages(each)).lower()
        missing.difference_update([word for word in missing if word in text])
        return not missing.issuperset(words)

    for some in slices(sorted(phrases), _WORDS_AT_ONCE):
        while (left := [word for word in some if word in missing]) and read(left):
            pass
        # The episodes of a masked word may have crowded out the others'.
        for word in left:
            if word in missing:
                read([word])
    return phrases.keys() - missing
