"""Ranks the passages of rules, decisions, commits, notes and claims, and makes results of them."""

from collections.abc import Iterator, Mapping, Sequence

from msgspec import structs

from khipumaq.search import weights
from khipumaq.search.entries import Entry, EntryQuery, RankedEntry
from khipumaq.search.filters import Criteria
from khipumaq.search.hits import Excerpt, Hit
from khipumaq.search.passages import Ranked, Ranker, Source
from khipumaq.search.presenting import fullest, lens_shares, passage_of, snippet
from khipumaq.search.results import RecalledEntry
from khipumaq.store.protocol import LENS_WEIGHTS
from khipumaq.store.terms import Text
from khipumaq.text import one_line

MAX_ENTRIES = 30
_WHOLE_LENGTH = 400


def ranked_passages(
    found: Sequence[RankedEntry], query: EntryQuery, lenses: Mapping[str, float] = LENS_WEIGHTS
) -> Iterator[Ranked]:
    """Rank the passages of entries, which are given best first."""
    # Where the query is one word, no episode holds only some of it.
    complete = [each for each in found if each.share == 1 and query.clauses[1:]]
    leading = {each.entry.key for each in complete[: weights.LEADING_ENTRIES]}
    sources = (
        _source_of(
            entry,
            weights.ENTRY * min(score, 1) + weights.ENTRY_WITH_EVERY_WORD * (entry.key in leading),
        )
        for entry, score, _ in found
    )
    return Ranker(query.wanted, weights.forms_of(query.text), lenses).ranked(sources)


def _source_of(entry: Entry, points: float) -> Source:
    text = Text("content", entry.kind, entry.text)
    # They are one group, so that all kinds together do not fill a page.
    return Source(entry.key, "entries", text, entry.kind, entry.title, points)


def entry_hit(entry: Entry, ranked: Sequence[Ranked], best: float, query: EntryQuery) -> Hit:
    passages = [passage_of(each, best) for each in ranked]
    return Hit(
        kind=entry.kind,
        key=entry.key,
        source=_citation(entry, query),
        title=entry.title or None,
        session_id=None,
        project=entry.project.name,
        host=entry.origin.host if entry.origin else None,
        client=entry.origin.client if entry.origin else None,
        ts=entry.ts or None,
        score=passages[0].score,
        lenses=lens_shares(ranked, passages[0].score, query.wanted),
        found_in=entry.kind,
        snippet=snippet(fullest(ranked, query.wanted), query.wanted),
        passages=passages,
        then=[],
    )


def brief_item(entry: Entry, query: EntryQuery) -> Excerpt:
    # A commit's first line says what it is.
    first, _, rest = entry.text.partition("\n") if entry.kind == "commit" else ("", "", entry.text)
    if len(rest) > _WHOLE_LENGTH:
        source = _source_of(structs.replace(entry, text=rest), 0.0)
        rest = fullest(
            list(Ranker(query.wanted, [], LENS_WEIGHTS).ranked([source])), query.wanted
        ).text
    return Excerpt(
        kind=entry.kind,
        key=entry.key,
        source=_citation(entry, query),
        title=entry.title or None,
        ts=entry.ts or None,
        text="\n".join(filter(None, [one_line(first, _WHOLE_LENGTH), " ".join(rest.split())])),
    )


def whole_item(entry: Entry) -> RecalledEntry:
    title, ts = entry.title or None, entry.ts or None
    return RecalledEntry(
        entry.kind, entry.key, entry.source, title, ts, entry.project.name, entry.text
    )


def _citation(entry: Entry, query: EntryQuery) -> str:
    """Cite an entry. For a passage of a file, that is the line that matches best."""
    if not entry.line:
        return entry.source
    held = [query.held(line) for line in entry.text.split("\n")]
    return f"{entry.paths[0]}:{entry.line + held.index(max(held))}"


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
