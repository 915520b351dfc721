"""Keys for Codex messages, which have no id that lasts.

A migration makes up new ids, and a fork copies messages with new times. What stays is the turn's
id and the words, so the key is a digest of those, counting repeats. Releases before turn ids use
the thread that the history began in, and the prompt. Stored keys depend on all of this.
"""

import re

from msgspec import field

from khipumaq.patterns import regex
from khipumaq.sources.fields import State, derived_key

UUID = regex(r"[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}")

_NO_WORDS = regex(r"<oai-mem-citation>.*|</?proposed_plan>|[^\w<]+|<", re.DOTALL)
_TWIN_READ = 1000
_TWIN_LETTERS = 200


class Keys(State):
    first_thread: str = ""
    turn_id: str = ""
    repeats_in_thread: dict[str, int] = field(default_factory=dict)
    repeats_in_turn: dict[str, int] = field(default_factory=dict)

    def start_turn(self, turn_id: str) -> None:
        # A migration numbers turns `rollout-4`, and those repeat between sessions.
        real = turn_id if UUID.fullmatch(turn_id) else ""
        if real != self.turn_id:
            self.turn_id, self.repeats_in_turn = real, {}

    def next(self, role: str, words: str, prompt_key: str = "") -> str:
        if self.turn_id:
            first, repeats = derived_key(self.turn_id, role, words), self.repeats_in_turn
        else:
            first = derived_key(self.first_thread, prompt_key, role, words)
            repeats = self.repeats_in_turn if prompt_key else self.repeats_in_thread
            if role == "user":
                self.repeats_in_turn = {}
        seen = repeats.get(first[:18], 0)
        repeats[first[:18]] = seen + 1
        return derived_key(first, seen) if seen else first


class Twins(State):
    """Names a reply by its thread and words, the only things that its outline shares with it."""

    repeats: dict[str, int] = field(default_factory=dict)

    def next(self, thread_id: str, reply: str) -> str:
        # 0.1 read the other copy of each message, whose blocks and markup differ.
        letters = _NO_WORDS.sub("", reply[:_TWIN_READ])[:_TWIN_LETTERS]
        words = derived_key(letters)[:13]
        seen = self.repeats[words] = self.repeats.get(words, 0) + 1
        return derived_key("twin", thread_id, letters, seen)


def made_before(turn_id: str, thread_id: str) -> bool | None:
    """Whether the turn is older than the thread, where both ids are UUIDs that hold a time."""
    if all(UUID.fullmatch(value) and value[14] == "7" for value in (turn_id, thread_id)):
        return turn_id[:13] < thread_id[:13]
    return None
