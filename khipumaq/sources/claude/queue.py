"""Prompts typed while the agent was busy.

Most reach the transcript again as a message. Some releases write only the queue's own record,
and a prompt still queued when the client exits is never delivered. Each queued prompt is
therefore kept as an open end, which the message replaces if it comes.
"""

from typing import Literal

from msgspec import field

from khipumaq.sources.claude.prompts import typed
from khipumaq.sources.echoes import Echoes
from khipumaq.sources.fields import Json, State, derived_key
from khipumaq.sources.thread import Draft, Moment

MAX_QUEUED = 50


class Queued(State):
    draft: Draft
    state: Literal["queued", "dequeued", "removed"] = "queued"


class PromptQueue(State):
    entries: list[Queued] = field(default_factory=list)
    delivered: list[Draft] = field(default_factory=list)
    given_up: list[Draft] = field(default_factory=list)

    def feed(self, record: Json, moment: Moment, echoes: Echoes) -> None:
        operation = record.get("operation")
        if operation == "enqueue":
            prompt = typed(record.get("content"))
            key = derived_key("queued", moment.ts, prompt)
            draft = Draft(key, key, key, 0, moment, moment.ts, moment.ts, prompt)
            draft.replaces.append(echoes.upcoming(moment.session_id, prompt))
            self.entries.append(Queued(draft))
            if len(self.entries) > MAX_QUEUED:
                self.given_up.append(self.entries.pop(0).draft)
            return
        queued = [entry for entry in self.entries if entry.state == "queued"]
        for entry in queued if operation == "popAll" else queued[:1]:
            entry.state = "dequeued" if operation == "dequeue" else "removed"

    def deliver(self, words: str, is_prompt: bool) -> list[str]:
        """The keys of the entries that this message delivers, for the next episode to replace."""
        found = [
            e
            for e in self.entries
            if is_prompt and e.state == "dequeued" and _may_become(e.draft.prompt, words)
        ]
        accounted = {entry.draft.prompt for entry in found}
        # Newest first: an older entry with the same words was typed on another occasion.
        for entry in reversed(self.entries):
            queued = entry.draft.prompt
            if queued not in accounted and f"\n{queued}\n" in f"\n{words}\n":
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
    """A command is tidied on its way out of the queue, and a paste or an image is filled in."""
    if queued.startswith(("/", "!")):
        return delivered.startswith(queued[0]) or queued in delivered
    return queued in delivered or "[Pasted text #" in queued or "[Image #" in queued
