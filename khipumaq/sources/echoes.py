"""Keys for prompts that are written down twice: in a transcript, and in a history or a mirror.

The two share no id. The lesser copy is an open end under a key made of the session and the words,
and the transcript's episode replaces that key, whichever comes first. Stored keys depend on this.
"""

from datetime import datetime

from msgspec import field

from khipumaq.patterns import regex
from khipumaq.sources.fields import State, derived_key

_IMAGE_MARK = regex(r"\[Image #\d+\]")
# The clients part a prompt's two records by milliseconds. This leaves room for a slow machine.
_SLACK_SECONDS = 2
_PERIOD_SECONDS = 10


class Echoes(State):
    """Counts one session's prompts, since the same words may be typed again."""

    repeats: dict[str, int] = field(default_factory=dict)

    def next(self, session_id: str, words: str) -> str:
        return self._count(derived_key("typed", session_id, _gist(words)))

    def upcoming(self, session_id: str, words: str) -> str:
        """What `next` will say."""
        return self._key(derived_key("typed", session_id, _gist(words)))

    def next_by_time(self, session_id: str, ts: str) -> str:
        """For a prompt whose words are not all known, because its paste is gone."""
        return self._count(_period_key(session_id, ts, 0))

    def _key(self, first: str) -> str:
        seen = self.repeats.get(first[:13], 0)
        return derived_key(first, seen) if seen else first

    def _count(self, first: str) -> str:
        key = self._key(first)
        self.repeats[first[:13]] = self.repeats.get(first[:13], 0) + 1
        return key


def keys_by_time(session_id: str, ts: str) -> list[str]:
    """What `next_by_time` may have called the first such prompt at about this time."""
    shifts = (-_SLACK_SECONDS, _SLACK_SECONDS)
    return list(dict.fromkeys(_period_key(session_id, ts, shift) for shift in shifts))


def day_twin(cwd: str, ts: str, words: str) -> str:
    """What a prompt that names no session shares with its transcript's episode."""
    return derived_key("typed in", cwd, ts[:10], _gist(words))


def _period_key(session_id: str, ts: str, shift: int) -> str:
    seconds = int(datetime.fromisoformat(ts).timestamp()) + shift
    return derived_key("pasted", session_id, seconds // _PERIOD_SECONDS)


def _gist(words: str) -> str:
    # The copies differ in the space around pastes and in how they note images.
    words = _IMAGE_MARK.sub("", words) if "[Image #" in words else words
    # Split at once, a long paste would take many times its size.
    pieces = (words[start : start + 2**16] for start in range(0, len(words), 2**16))
    return "".join("".join(piece.split()) for piece in pieces)
