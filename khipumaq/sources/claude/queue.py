"""Prompts typed while the agent was busy.

Most reach the transcript again as a message. Some releases write only the queue's own record,
and a prompt still queued when the client exits is never delivered. Each queued prompt is
therefore kept as an open end, which the message replaces if it comes.
"""

from typing import Literal

from msgspec import Struct, field

from khipumaq.sources.claude.prompts import typed
from khipumaq.sources.fields import Json, derived_key
from khipumaq.sources.thread import Draft, Moment

MAX_QUEUED = 50


class Entry(Struct):
    draft: Draft
    state: Literal["queued", "dequeued", "removed"] = "queued"


class Queue(Struct, omit_defaults=True):
    entries: list[Entry] = field(default_factory=list)
    given_up: list[Draft] = field(default_factory=list)

    def feed(self, record: Json, moment: Moment) -> None:
        operation = record.get("operation")
        if operation == "enqueue":
            prompt = typed(record.get("content"))
            key = derived_key("queued", moment.ts, prompt)
            self.entries.append(
                Entry(Draft(key, key, key, 0, moment, moment.ts, moment.ts, prompt))
            )
            if len(self.entries) > MAX_QUEUED:
                self.given_up.append(self.entries.pop(0).draft)
            return
        queued = [entry for entry in self.entries if entry.state == "queued"]
        for entry in queued if operation == "popAll" else queued[:1]:
            entry.state = "dequeued" if operation == "dequeue" else "removed"

    def deliver(self, prompt: str) -> list[str]:
        """Forget the entries that this message delivers, and return their keys."""
        delivered = [entry for entry in self.entries if entry.state == "dequeued"]
        accounted = {entry.draft.prompt for entry in delivered}
        # Newest first: an older entry with the same words was typed on another occasion.
        for entry in reversed(self.entries):
            words = entry.draft.prompt
            if words not in accounted and f"\n{words}\n" in f"\n{prompt}\n":
                delivered.append(entry)
                accounted.add(words)
        self.entries = [entry for entry in self.entries if entry not in delivered]
        return [entry.draft.key for entry in delivered if entry.draft.prompt]

    def take(self, open_end: bool) -> list[Draft]:
        drafts, self.given_up = self.given_up, []
        if open_end:
            drafts += [entry.draft for entry in self.entries]
        return [draft for draft in drafts if draft.prompt]
