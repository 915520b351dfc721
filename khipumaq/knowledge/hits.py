"""Puts rules, decisions, notes, commits and claims among a search's episodes.

The episodes keep their order, and the whole order does not depend on the page asked for.
"""

from collections.abc import Callable, Sequence
from itertools import islice

from khipumaq.knowledge import excerpts
from khipumaq.knowledge.entries import Entry, RankedEntry, Wanted
from khipumaq.notices import Code, without
from khipumaq.search.filters import Criteria
from khipumaq.search.views import Hit, Hits

MAX_ENTRIES = 30
# So many may come before the last episode, and no sooner than here unless they match better.
_AHEAD, _PLACE = 3, 7
_MOST_WORDS = 2 / 3


def passes(entry: Entry, criteria: Criteria, period: tuple[str, str]) -> bool:
    """A rule has no time, and neither it nor a commit has a machine."""
    since, until = period
    if (since or until) and not (entry.ts and since <= entry.ts < (until or "~")):
        return False
    return all(
        entry.origin and getattr(entry.origin, name).casefold() == wanted.strip().casefold()
        for name in ("host", "client", "person")
        if (wanted := getattr(criteria, name))
    )


def merged(
    found: Sequence[RankedEntry], wanted: Wanted, page: slice, episodes: Callable[[slice], Hits]
) -> Hits:
    if not found:
        return episodes(page)
    ahead = list(islice((each for each in found if each.share >= _MOST_WORDS), _AHEAD))
    behind = [each for each in found if each not in ahead]
    first = max(0, page.start - len(ahead))
    answer = episodes(slice(first, page.stop))
    count = answer.total
    place = min(_PLACE, answer.total_all if ahead and ahead[0].share == 1 else count)
    placed: dict[int, Hit | RankedEntry] = {
        at + len(ahead) * (at >= place): hit for at, hit in enumerate(answer.hits, first)
    }
    placed |= dict(enumerate(ahead, place)) | dict(enumerate(behind, count + len(ahead)))
    hits: list[Hit] = []
    # Scores fall along the list, so an entry has that of the episode before it.
    score = 1.0
    for at in sorted(placed):
        item = placed[at]
        score = score if isinstance(item, RankedEntry) else item.score
        if page.start <= at < page.stop:
            hits.append(
                excerpts.hit(item, wanted, score) if isinstance(item, RankedEntry) else item
            )
    total = count + len(found)
    # These are true of the episodes alone.
    codes: tuple[Code, ...] = ("no-match", "past-the-end", "no-full-match", "unknown-name")
    return Hits(
        total=total,
        total_all=answer.total_all + sum(each.share == 1 for each in found),
        next_offset=page.stop if page.stop < total else None,
        hits=hits,
        notices=without(answer.notices, *codes) if hits else answer.notices,
    )
