"""Whether words that were once taken from episodes may still be shown.

A secret cannot be recognised once it is cut into words and put in lower case, as a session's
profile has it. So such a word is shown only if it can still be read in some episode.
"""

from khipumaq.app.stores import Stores
from khipumaq.search.spelling import is_readable
from khipumaq.slices import slices
from khipumaq.store.document import passages
from khipumaq.store.protocol import EVERYTHING, Match, Phrase, Readable
from khipumaq.store.terms import Analyzer

_WORDS_AT_ONCE = 32
_EPISODES_READ = 8


def readable_words(stores: Stores, words: set[str]) -> set[str]:
    """Those of these lower-case words that stand in some episode as the caller sees it."""
    analyzer = Analyzer()
    phrases = {word: Phrase(terms) for word in words if (terms := analyzer.terms(word))}
    found = _found_in(stores.own, phrases, analyzer)
    if stores.fleet:
        # A word that this machine has and does not show may be a secret, so it is not sent.
        others = {
            word: phrase
            for word, phrase in phrases.items()
            if word not in found and not stores.local.count(Match(((phrase,),)), EVERYTHING, 1)
        }
        found |= _found_in(stores.store, others, analyzer)
    return found


def _found_in(store: Readable, phrases: dict[str, Phrase], analyzer: Analyzer) -> set[str]:
    """Most words are found many at once, in a few episodes. The rest are looked up one by one."""
    missing = set(phrases)
    for some in slices(sorted(phrases), _WORDS_AT_ONCE):
        while left := [word for word in some if word in missing]:
            match = Match(tuple((phrases[word],) for word in left))
            episodes = store.get(
                [hit.key for hit in store.match(match, EVERYTHING, _EPISODES_READ)]
            )
            text = "\n".join(part.text for e in episodes.values() for part in passages(e)).lower()
            missing = {word for word in missing if word not in text}
            if missing.issuperset(left):
                break
    return {w for w in phrases if w not in missing or is_readable(phrases[w], store, analyzer)}
