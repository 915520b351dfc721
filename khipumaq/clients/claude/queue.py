"""What the person typed into Claude Code that has not become a prompt, or not yet."""

from typing import Literal

from msgspec import field

from khipumaq.clients.claude.prompts import typed
from khipumaq.clients.commands import is_aside, is_asking, is_steering
from khipumaq.clients.fields import State, text
from khipumaq.clients.thread import Draft, Echoes, Moment
from khipumaq.model import Json, derived_key

MAX_QUEUED = 50

_State = Literal["queued", "dequeued", "removed", "edited"]
# `popAll` takes the prompts back into the input box, from where they may be queued again.
_STATES: dict[str, _State] = {"dequeue": "dequeued", "popAll": "edited"}


def _aside(key: str, words: str, moment: Moment) -> Draft:
    """Make an open end that is outside the thread, and so takes no replies."""
    return Draft(key, key, key, 0, moment, moment.ts, moment.ts, words)


class Command(State):
    """A slash command, while it is not known whether it asks the model for anything.

    One that the client answers itself must not take the replies from the prompt before it.
    """

    key: str
    words: str
    moment: Moment
    # The turn before it had ended, so no work can follow that it did not start.
    is_between_turns: bool
    # The client has printed its result.
    is_answered: bool = False

    @property
    def has_argument(self) -> bool:
        return len(self.words.split(maxsplit=1)) > 1

    @property
    def takes_replies(self) -> bool:
        """Whether work that follows is for it."""
        if is_aside(self.words):
            return False
        starts_turn = is_asking(self.words) or (self.has_argument and self.is_between_turns)
        return starts_turn or not self.is_answered

    def kept(self) -> list[Draft]:
        """Return what is kept of it if it takes none: what the person wrote after its name."""
        key = derived_key("command", self.key)
        return [_aside(key, self.words, self.moment)] if self.has_argument else []


class Queued(State):
    draft: Draft
    state: _State = "queued"


class PromptQueue(State):
    """The prompts that were typed while the agent was working.

    Most reach the transcript again as a message. Some releases write only the queue's own record,
    and a prompt still queued when the client exits is never delivered. Each queued prompt is
    therefore kept as an open end, which the message replaces if it comes.
    """

    entries: list[Queued] = field(default_factory=list)
    delivered: list[Draft] = field(default_factory=list)
    given_up: list[Draft] = field(default_factory=list)

    def feed(self, record: Json, moment: Moment, echoes: Echoes) -> None:
        operation = record.get("operation")
        if operation == "enqueue":
            prompt = typed(record.get("content"))
            key = derived_key("queued", moment.ts, prompt)
            draft = _aside(key, "" if is_steering(prompt) else prompt, moment)
            draft.replaces.append(echoes.upcoming(moment.session_id, prompt))
            self.entries.append(Queued(draft))
            if len(self.entries) > MAX_QUEUED:
                self.given_up.append(self.entries.pop(0).draft)
            return
        queued = [entry for entry in self.entries if entry.state == "queued"]
        for entry in queued if operation == "popAll" else queued[:1]:
            entry.state = _STATES.get(text(operation), "removed")

    def deliver(self, words: str, is_prompt: bool) -> list[str]:
        """Return the keys of the queued prompts that this message delivers, which its episode
        replaces.
        """
        found = [
            e
            for e in self.entries
            if is_prompt and e.state == "dequeued" and _may_become(e.draft.prompt, words)
        ]
        accounted = {entry.draft.prompt for entry in found}
        # Newest first: an older entry with the same words was typed on another occasion.
        for entry in reversed(self.entries):
            queued = entry.draft.prompt
            is_this = queued not in accounted or entry.state == "edited"
            if is_this and entry not in found and f"\n{queued}\n" in f"\n{words}\n":
                found.append(entry)
                accounted.add(queued)
        self.entries = [entry for entry in self.entries if entry not in found]
        drafts = [entry.draft for entry in found if entry.draft.prompt]
        self.delivered += drafts
        return [draft.key for draft in drafts]

    def take(self, open_end: bool, not_yet_replaced: list[str]) -> list[Draft]:
        drafts, self.given_up = self.given_up, []
        self.delivered = [draft for draft in self.delivered if draft.key in not_yet_replaced]
        if open_end:
            drafts += [*self.delivered, *(entry.draft for entry in self.entries)]
        return [draft for draft in drafts if draft.prompt]


def _may_become(queued: str, delivered: str) -> bool:
    """Whether a queued prompt may be the delivered one.

    The client tidies commands, and fills in pastes and images.
    """
    if queued.startswith(("/", "!")):
        return delivered.startswith(queued[0]) or queued in delivered
    return queued in delivered or "[Pasted text #" in queued or "[Image #" in queued
