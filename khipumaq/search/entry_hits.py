"""Turns found entries into results, and puts them among a search's episodes.

The episodes keep their order, and the whole order does not depend on the page asked for.
"""

from collections.abc import Callable, Sequence
from itertools import islice

from msgspec.structs import replace

from khipumaq.model import Episode, Origin
from khipumaq.notices import Code, without
from khipumaq.search.entries import Entry, EntryQuery, RankedEntry
from khipumaq.search.filters import Criteria
from khipumaq.search.hits import Excerpt, Hit, Hits
from khipumaq.search.results import RecalledEntry
from khipumaq.search.snippets import Evidence, Explainer
from khipumaq.store.protocol import Match
from khipumaq.text import one_line

_WHOLE_LENGTH = 400
_NOWHERE = Origin("", "", "", "", "")

MAX_ENTRIES = 30
# So many may come before the last episode, and no sooner than here unless they match better.
_AHEAD, _PLACE = 3, 7
_MOST_WORDS = 2 / 3


def brief_item(entry: Entry, wanted: EntryQuery) -> Excerpt:
    # A commit's first line says what it is.
    first, _, rest = entry.text.partition("\n") if entry.kind == "commit" else ("", "", entry.text)
    text = " ".join(rest.split())
    if len(text) > _WHOLE_LENGTH:
        text = _evidence(replace(entry, text=rest), wanted).snippet
    return Excerpt(
        kind=entry.kind,
        key=entry.key,
        source=_source(entry, wanted),
        title=entry.title or None,
        ts=entry.ts or None,
        text="\n".join(filter(None, [one_line(first, _WHOLE_LENGTH), text])),
    )


def whole_item(entry: Entry) -> RecalledEntry:
    title, ts = entry.title or None, entry.ts or None
    return RecalledEntry(
        entry.kind, entry.key, entry.source, title, ts, entry.project.name, entry.text
    )


def entry_hit(found: RankedEntry, wanted: EntryQuery, score: float) -> Hit:
    entry, evidence = found.entry, _evidence(found.entry, wanted)
    return Hit(
        kind=entry.kind,
        key=entry.key,
        source=_source(entry, wanted),
        title=entry.title or None,
        session_id=None,
        project=entry.project.name,
        host=entry.origin.host if entry.origin else None,
        client=entry.origin.client if entry.origin else None,
        ts=entry.ts or None,
        score=score,
        lenses={lens: score if lens == "content" else 0 for lens in evidence.shares},
        found_in=entry.kind,
        snippet=evidence.snippet,
        highlights=evidence.highlights,
    )


def _source(entry: Entry, wanted: EntryQuery) -> str:
    """Cite an entry. For a passage of a file, that is the line that matches best."""
    if not entry.line:
        return entry.source
    held = [sum(wanted.held(wanted.analyzer.indexed(line))) for line in entry.text.split("\n")]
    return f"{entry.paths[0]}:{entry.line + held.index(max(held))}"


def _evidence(entry: Entry, wanted: EntryQuery) -> Evidence:
    return Explainer(Match(tuple(wanted.clauses))).explain(
        Episode("", "", _NOWHERE, "", "", "", response=entry.text)
    )


def passes(entry: Entry, criteria: Criteria, period: tuple[str, str]) -> bool:
    """Whether the entry meets the criteria.

    A rule has no time, and neither it nor a commit has a machine.
    """
    since, until = period
    if (since or until) and not (entry.ts and since <= entry.ts < (until or "~")):
        return False
    return all(
        entry.origin and getattr(entry.origin, name).casefold() == wanted.strip().casefold()
        for name in ("host", "client", "person")
        if (wanted := getattr(criteria, name))
    )


def merged(
    found: Sequence[RankedEntry], wanted: EntryQuery, page: slice, episodes: Callable[[slice], Hits]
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
            hits.append(entry_hit(item, wanted, score) if isinstance(item, RankedEntry) else item)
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
