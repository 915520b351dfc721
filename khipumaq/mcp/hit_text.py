"""The text form of `search`."""

from collections.abc import Iterator

from khipumaq.mcp.lines import facts, fitted, key, line, session, when
from khipumaq.search.hits import Hits


def hits(answer: Hits, budget: int) -> str:
    def lines(length: int) -> Iterator[str]:
        for hit in answer.hits:
            where = session(hit.session_id) if hit.session_id else hit.source or None
            yield facts(hit.project, when(hit.ts), hit.client, where)
            yield f"  {key(hit.key)} {line(hit.found_in)}: {line(hit.snippet, length)}"
        if answer.next_offset:
            yield f"{answer.total - answer.next_offset:,} more: offset={answer.next_offset}."
        yield "recall(key) gives one in full, recall(session) an outline."

    return fitted(answer, lines, (400, 200, 100, 50), budget)
