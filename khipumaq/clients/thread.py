"""Cuts one line of conversation into episodes and gives prompts their keys, for every client."""

from collections.abc import Iterator
from datetime import datetime

from msgspec import field

from khipumaq.clients.fields import State
from khipumaq.clients.steps import Call
from khipumaq.model import derived_key
from khipumaq.text import ends, regex

# These bound the state that is saved with a read position.
MAX_STEPS = 500
MAX_STEPS_LENGTH = 4_000_000
MAX_WAITING = 16
REASONING_LIMIT = 200_000
# The first episode of a turn has the whole prompt. A long paste is not repeated in all the others.
REPEATED_PROMPT_LIMIT = 50_000

_IMAGE_MARK = regex(r"\[Image #\d+\]")
# The clients part a prompt's two records by milliseconds. This leaves room for a slow machine.
_SLACK_SECONDS = 2
_PERIOD_SECONDS = 10


class Moment(State):
    """What a record says about when and where it was written."""

    ts: str
    session_id: str
    model: str = ""
    branch: str = ""
    # Set where the record is history taken from that session.
    copied_from: str = ""
    subagent: bool = False
    agent_id: str = ""


class Draft(State):
    """An episode that may still change."""

    key: str
    opener: str
    turn: str
    number: int
    moment: Moment
    # The latest time in the thread so far, which unlike a record's own never goes back.
    clock: str
    began: str
    prompt: str = ""
    response: str = ""
    reasoning: str = ""
    calls: list[Call] = field(default_factory=list)
    replaces: list[str] = field(default_factory=list)
    version: int = 1
    twin: str = ""
    stands_in_for: str = ""


class Thread(State):
    """The main conversation or one subagent's. Drafts to store collect in `changed`."""

    prompt: str = ""
    turn: str = ""
    clock: str = ""
    count: int = 0
    has_calls: bool = False
    reasoning: str = ""
    pending: Draft | None = None
    # Closed, but with calls whose results have not come.
    waiting: list[Draft] = field(default_factory=list)
    changed: dict[str, Draft] = field(default_factory=dict)
    # Open ends for the next episode to replace.
    obsolete: list[str] = field(default_factory=list)

    def ask(self, key: str, prompt: str, moment: Moment, mid_turn: bool = False) -> None:
        """Add a prompt.

        One typed mid-turn inherits the steps under way, which lead to its answer.
        """
        under_way = self.pending
        if under_way and mid_turn and under_way.opener != under_way.turn:
            under_way.replaces.append(under_way.opener)
            under_way.key = under_way.opener = under_way.turn = key
        else:
            self.close()
        self.prompt, self.turn = ends(prompt, REPEATED_PROMPT_LIMIT), key
        self._extend(key, moment).prompt = prompt

    def withdraw(self) -> None:
        """Take back the prompt just asked, unless something has followed it."""
        if self.pending and self.pending.opener == self.turn and not self.pending.calls:
            self.obsolete += [*self.pending.replaces, self.pending.key]
            self.pending = None

    def think(self, reasoning: str) -> None:
        if reasoning.strip():
            joined = f"{self.reasoning}\n\n{reasoning}" if self.reasoning else reasoning
            self.reasoning = ends(joined, REASONING_LIMIT)
            if self.pending:
                self.pending.version += 1

    def call(self, key: str, call: Call, moment: Moment) -> None:
        calls = self.pending.calls if self.pending else []
        if len(calls) >= MAX_STEPS or sum(each.length for each in calls) > MAX_STEPS_LENGTH:
            self.close()
        self._extend(key, moment).calls.append(call)
        self.has_calls = True

    def reply(self, key: str, response: str, moment: Moment, twin: str = "") -> None:
        draft = self._extend(key, moment)
        if key != draft.opener:
            draft.replaces.append(draft.opener)
        draft.key, draft.response, draft.moment, draft.clock = key, response, moment, self.clock
        draft.twin = twin or draft.twin
        self.close()

    def open_calls(self) -> Iterator[tuple[Draft, Call]]:
        """Yield the calls that can still be changed, oldest first.

        Call `touch` after changing one.
        """
        for draft in (*self.waiting, self.pending) if self.pending else self.waiting:
            for call in draft.calls:
                yield draft, call

    def find(self, call_id: str) -> tuple[Draft, Call] | None:
        """Return the first unanswered call with this id, or else the last answered one."""
        answered = None
        for draft, call in self.open_calls():
            if call.id == call_id:
                if not call.done:
                    return draft, call
                answered = draft, call
        return answered

    def touch(self, draft: Draft) -> None:
        draft.version += 1
        if draft is not self.pending:
            self.changed[draft.key] = draft

    def close(self) -> None:
        """End the pending episode, with or without a response."""
        draft, self.pending = self.pending, None
        if draft:
            draft.reasoning, self.reasoning = self.reasoning, ""
            self.changed[draft.key] = draft
            unanswered = [d for d in (*self.waiting, draft) if not all(c.done for c in d.calls)]
            self.waiting = unanswered[-MAX_WAITING:]

    def take(self, open_end: bool) -> list[Draft]:
        """Return the drafts that changed since the last call."""
        drafts = list(self.changed.values())
        self.changed = {}
        if open_end and self.pending:
            self.pending.reasoning = self.reasoning
            drafts.append(self.pending)
        return drafts

    def _extend(self, key: str, moment: Moment) -> Draft:
        self.clock = max(self.clock, moment.ts)
        if self.pending:
            self.pending.version += 1
        else:
            self.count += 1
            # A thread with no prompt is one turn, named by its first record.
            self.turn = self.turn or key
            self.pending = Draft(
                key, key, self.turn, self.count, moment, self.clock, moment.ts, self.prompt
            )
        if self.obsolete:
            self.pending.replaces += self.obsolete
            self.obsolete = []
        return self.pending


class Echoes(State):
    """Gives a prompt the key that its copy in a history or a mirror has.

    The two share no id. The lesser copy is an open end under a key made of the session and the
    words, and the transcript's episode replaces that key, whichever comes first. Stored keys depend
    on this.
    """

    repeats: dict[str, int] = field(default_factory=dict)

    def next(self, session_id: str, words: str) -> str:
        return self._count(derived_key("typed", session_id, _gist(words)))

    def upcoming(self, session_id: str, words: str) -> str:
        """Return what `next` will return."""
        return self._key(derived_key("typed", session_id, _gist(words)))

    def next_by_time(self, session_id: str, ts: str) -> str:
        """Return the next key by time alone, for a prompt whose pasted text is gone."""
        return self._count(_period_key(session_id, ts, 0))

    def _key(self, first: str) -> str:
        seen = self.repeats.get(first[:13], 0)
        return derived_key(first, seen) if seen else first

    def _count(self, first: str) -> str:
        key = self._key(first)
        self.repeats[first[:13]] = self.repeats.get(first[:13], 0) + 1
        return key


def keys_by_time(session_id: str, ts: str) -> list[str]:
    """Return what `next_by_time` may have called the first such prompt at about this time."""
    shifts = (-_SLACK_SECONDS, _SLACK_SECONDS)
    return list(dict.fromkeys(_period_key(session_id, ts, shift) for shift in shifts))


def day_twin(cwd: str, ts: str, words: str) -> str:
    """Return what a prompt that names no session shares with its transcript's episode."""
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
