"""The subagents of one Claude Code transcript.

Since 2.0 each has a file and an `agentId`. In 1.0 they run side by side in the parent's file,
and only `parentUuid` tells them apart.
"""

from msgspec import field

from khipumaq.sources.fields import Json, State, blocks, identifier, mapping
from khipumaq.sources.thread import Draft, Thread

MAX_THREADS = 32
MAX_LINKS = 256


class Sidechains(State):
    # Least recently used first.
    threads: dict[str, Thread] = field(default_factory=dict)
    # The subagent of each recent record.
    links: dict[str, str] = field(default_factory=dict)
    ended: list[Draft] = field(default_factory=list)

    def thread_of(self, record: Json, key: str) -> tuple[str, Thread]:
        agent_id = identifier(record.get("agentId") or record.get("parent_tool_use_id"))
        if not agent_id:
            agent_id = self.links.get(key) or self._follow(record, key)
            self.links[key] = agent_id
            if len(self.links) > MAX_LINKS:
                del self.links[next(iter(self.links))]
        thread = self.threads[agent_id] = self.threads.pop(agent_id, Thread())
        if len(self.threads) > MAX_THREADS:
            self.ended += _drafts(self.threads.pop(next(iter(self.threads))), open_end=True)
        return agent_id, thread

    def take(self, open_end: bool) -> list[Draft]:
        drafts, self.ended = self.ended, []
        for thread in self.threads.values():
            drafts += _drafts(thread, open_end)
        return drafts

    def _follow(self, record: Json, key: str) -> str:
        parent = identifier(record.get("parentUuid"))
        if not parent and record.get("type") == "user" and not _is_result(record):
            return key
        # A parent that is not a message, such as a hook's notice, was written by the latest one.
        return self.links.get(parent) or next(reversed(self.threads), key)


def _is_result(record: Json) -> bool:
    parts = blocks(mapping(record.get("message")).get("content"))
    return any(part.get("type") == "tool_result" for part in parts)


def _drafts(thread: Thread, open_end: bool) -> list[Draft]:
    # Claude Code 2.0 warms its cache with subagents whose prompt is "Warmup" or is not written.
    # A real subagent's prompt may be missing too, so its first reply is held until it does more.
    if not thread.prompt and not thread.has_calls and thread.count < 2:
        return []
    return [draft for draft in thread.take(open_end) if draft.prompt != "Warmup"]
