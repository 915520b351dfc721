"""The text form of `search`: as many of the best passages as fit, by session."""

import textwrap
from collections.abc import Iterator, Sequence

from khipumaq.mcp.lines import facts, line, quoted, record, session, size, title, when
from khipumaq.search import digest
from khipumaq.search.digest import Item
from khipumaq.search.hits import Hit, Hits
from khipumaq.text import regex

_TITLE_LENGTH = 60
_ROLE_LENGTH = 120
_KEY_LENGTH = 1000
_DAY = len("2026-01-31")
_GAP = regex(r"(?<=\S)[ \t]{2,}")


def hits(answer: Hits, budget: int) -> str:
    offered: list[list[Item]] = []
    room, taken, headed = budget - size([record(answer, []), _ending(answer, 0)]), 0, set[str]()
    sizes: dict[int, int] = {}
    for at, items in digest.offers(answer.hits):
        hit = answer.hits[at]
        last = [item for some in offered for item in some if item.hit is hit]
        before, sizes[at] = sizes.get(at, 0), size(_rows(digest.in_order(last + items), hit))
        heading = [] if (hit.session_id or hit.key) in headed or not items else [_heading(hit)]
        cost = size(heading) + sizes[at] - before
        # The budget is met as nearly as whole passages allow.
        if offered and cost > 2 * room:
            break
        room -= cost
        offered.append(items)
        headed.update(item.hit.session_id or hit.key for item in items)
        taken = max(taken, at + 1)
    sessions = digest.by_session(offered)
    lines = [row for some in sessions for row in (_heading(some[0].hit), *_rows(some, some[0].hit))]
    return record(answer, [*lines, _ending(answer, taken)] if lines or answer.next_offset else [])


def _ending(answer: Hits, taken: int) -> str:
    how = "recall(key) gives one in full, recall(session) an outline."
    left = answer.hits[taken:]
    if (offset := left[0].offset if left else answer.next_offset) is None:
        return how
    return f"{max(answer.total - offset, len(left), 1):,} more: offset={offset}. {how}"


def _heading(hit: Hit) -> str:
    where = session(hit.session_id) if hit.session_id else hit.source or None
    name = title(line(hit.title or "", _TITLE_LENGTH))
    whose = f"colleague {hit.colleague}" if hit.colleague else None
    return "# " + facts(hit.project, name, when(hit.ts)[:_DAY], whose, hit.client, where)


def _rows(items: Sequence[Item], first: Hit) -> Iterator[str]:
    for before, item in zip([None, *items], items, strict=False):
        text = _GAP.sub(" ", item.said.text)
        if before and (gap := digest.gap_between(before, item)) is not None:
            yield from quoted(f"{gap}{textwrap.dedent(text)}")
            continue
        lead = line(item.short_key, _KEY_LENGTH)
        if item.hit.session_id:
            time = when(item.ts).removeprefix(when(first.ts)[:_DAY]).strip()
            lead += f" {time} {line(item.role, _ROLE_LENGTH)}"
        start, _, rest = text.partition("\n")
        yield f"  {lead}: {line(start, len(start))}"
        yield from quoted(textwrap.dedent(rest))
