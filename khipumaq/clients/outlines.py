"""Turns the episodes of khipumaq 0.1, which hold a prompt and a reply only, into ours."""

from msgspec import field

from khipumaq.clients import titles
from khipumaq.clients.codex.prompts import Twins
from khipumaq.clients.fields import block_text, listed, mapping, text
from khipumaq.clients.parser import Parser
from khipumaq.model import (
    REVISION,
    Batch,
    Episode,
    Json,
    Member,
    Origin,
    Session,
    TitleRank,
    derived_key,
)

# After a transcript's own places of the same time, so that those win.
_LAST_PLACE = "9999999"


class OutlineParser(Parser):
    """Reads one session's documents in order of time, each with its `_key` as `id`."""

    records: list[Json] = field(default_factory=list)
    twins: Twins = field(default_factory=Twins)
    turn: str = ""
    count: int = 0

    def feed(self, record: Json) -> None:
        self.records.append(record)

    def harvest(self, origin: Origin, open_end: bool) -> Batch:
        episodes = [self._episode(record, origin) for record in self.records]
        self.records = []
        members = [
            Member(e.session_id, e.key, f"{e.ts} {_LAST_PLACE} {e.key}", e.agent_id)
            for e in episodes
        ]
        sessions = [
            Session(
                name, origin, *span, self.title, TitleRank.BRIEF, partial=True, revision=REVISION
            )
            for name, span in self.spans.items()
        ]
        return Batch(episodes, members, sessions)

    def _episode(self, record: Json, origin: Origin) -> Episode:
        self.note_time(record.get("ts") or record.get("user_ts"))
        self.session_id = text(record.get("session_id"))
        started, ended = self.spans.get(self.session_id, (self.ts, self.ts))
        self.spans[self.session_id] = (min(started, self.ts), max(ended, self.ts))
        key, prompt = text(record.get("id")), text(record.get("user_message")).strip()
        response = text(record.get("response")).strip()
        turn = derived_key(self.session_id, record.get("user_ts"), prompt)
        opener, self.turn = key if turn == self.turn else turn, turn
        self.count += 1
        agent_id = text(record.get("agent_id"))
        subagent = bool(agent_id or mapping(record.get("codex")).get("agent_nickname"))
        if not agent_id:
            self.entitle(*titles.of_prompt(prompt, self.count == 1))
        is_typed = opener == turn and not subagent
        return Episode(
            key=key,
            session_id=self.session_id,
            origin=origin,
            ts=self.ts,
            turn=turn,
            opener=opener,
            user_message=prompt,
            response=response,
            reasoning=_other_text(record),
            model=text(record.get("model")),
            subagent=subagent,
            agent_id=agent_id,
            number=self.count,
            version=0,
            replaces=(self.echoes.next(self.session_id, prompt),) if is_typed else (),
            twin=self.twins.next(self.session_id, response) if "codex" in record else "",
            revision=REVISION,
        )


def _other_text(record: Json) -> str:
    """Return what documents from before the clients' transcripts have besides."""
    messages = (mapping(message).get("content") for message in listed(record.get("messages_full")))
    return "\n\n".join(filter(None, [text(record.get("state_text")), *map(block_text, messages)]))
