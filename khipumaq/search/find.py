"""A search, from the query's text to a page of hits."""

from collections.abc import Mapping
from datetime import date

from msgspec import structs

from khipumaq.config import Settings
from khipumaq.errors import UsageError
from khipumaq.marks import MARK_START
from khipumaq.model import Episode
from khipumaq.notices import Notice
from khipumaq.search.hits import Hit, Hits
from khipumaq.search.plan import MAX_WORDS, Plan, Planner
from khipumaq.search.projects import Projects
from khipumaq.search.query import Query, named_period, parse
from khipumaq.search.ranking import rank
from khipumaq.search.snippets import Explainer
from khipumaq.store.protocol import LENS_WEIGHTS, Filter, Match, Readable, Scored
from khipumaq.store.terms import Analyzer, passages
from khipumaq.text import counted, one_line

MAX_WEIGHT = 100
# Where so many episodes hold every word, one that lacks some will hardly be among the best.
_PLENTY = 1000
_NOTHING = Notice("no-match", "Nothing matches, even relaxed to near spellings. Try other words.")


def lens_weights(given: Mapping[str, float]) -> dict[str, float]:
    for lens, weight in given.items():
        if lens not in LENS_WEIGHTS:
            raise UsageError(
                f"There is no lens {one_line(lens, 30)!r}. Use one of: {', '.join(LENS_WEIGHTS)}."
            )
        if not 0 <= weight <= MAX_WEIGHT:
            raise UsageError(f"The weight of `{lens}` must be from 0 to {MAX_WEIGHT}.")
    if not any((weights := LENS_WEIGHTS | dict(given)).values()):
        raise UsageError("Every lens has the weight 0, so nothing can be compared. Raise one.")
    return weights


def find(
    store: Readable,
    text: str,
    where: Filter,
    projects: Projects,
    page: slice,
    weights: Mapping[str, float],
    today: date,
    settings: Settings | None = None,
) -> Hits:
    analyzer = Analyzer()
    query = parse(text, analyzer)
    plan = Planner(store, where, analyzer).plan(query, weights)
    own = _own_session_notices(store, query, where)
    plan.notices += own
    total = store.count(plan.match, where)
    total_all = total and _holding_every_word(store, plan, where, total)
    # They may all hold the words in a lens that counts for nothing.
    if total_all >= _PLENTY and all(weights.values()):
        plan.leading = _with_every_word(plan.match)
    meaning, lacks = None, list[Notice]()
    if settings and settings.semantic and weights["content"] and query.sequence:
        from khipumaq.semantic.meaning import meaning_of

        meaning, lacks = meaning_of(store, settings, query.text, where)
    period = named_period(query.text, today)
    ranked = rank(store, plan, where, period, page.stop, meaning) if total or meaning else []
    if not ranked:
        return Hits(notices=[_why_nothing(store, query, plan, where), *own, *lacks])
    if not total:
        closest = "No episode holds these words, so these are the closest in meaning."
        plan.notices = [Notice("query", closest), *own]
    elif not total_all and plan.notices == own:
        held = "what is in quotes" if plan.match.required else "some"
        relaxed = f"No match holds every word; relaxed to those that hold {held}."
        plan.notices.append(Notice("no-full-match", relaxed))
    total = max(total, len(ranked)) if meaning else total
    if page.start >= total:
        too_few = f"Only {total:,} match, so there is nothing at offset {page.start:,}."
        plan.notices.append(Notice("past-the-end", too_few))
    explainer, has_more = Explainer(plan.match, plan.sequence), page.stop < total
    hits = []
    for scored, episode in _with_episodes(store, ranked[page]):
        evidence = explainer.explain(episode)
        if evidence.is_wordless and not meaning and _has_mark(episode):
            # Listing it would confirm a guess at the masked text, letter by letter with a prefix.
            total -= 1
            continue
        hits.append(
            Hit(
                kind="episode",
                key=episode.key,
                session_id=episode.session_id,
                project=projects.label(episode.origin),
                host=episode.origin.host,
                client=episode.origin.client,
                ts=episode.ts,
                score=round(scored.score, 3),
                lenses={
                    lens: round(scored.score * share, 3) or 0
                    for lens, share in evidence.shares.items()
                },
                found_in=evidence.found_in,
                snippet=evidence.snippet,
                highlights=evidence.highlights,
            )
        )
    if not total:
        return Hits(notices=[_NOTHING, *own, *lacks])
    next_offset = page.stop if has_more else None
    return Hits(total, min(total_all, total), next_offset, hits, notices=plan.notices + lacks)


def _with_episodes(store: Readable, ranked: list[Scored]) -> list[tuple[Scored, Episode]]:
    """Fetch the hits' episodes.

    The fleet's index lags, so one may have been replaced or removed.
    """
    episodes = store.get([hit.key for hit in ranked])
    distinct: dict[str, tuple[Scored, Episode]] = {}
    for hit in ranked:
        if episode := episodes.get(hit.key):
            distinct.setdefault(episode.key, (hit, episode))
    return list(distinct.values())


def _has_mark(episode: Episode) -> bool:
    return any(MARK_START in passage.text for passage in passages(episode))


def _holding_every_word(store: Readable, plan: Plan, where: Filter, total: int) -> int:
    match = plan.match
    if plan.incomplete:
        return 0
    if len(match.wanted + match.required) == 1:
        return total
    return store.count(_with_every_word(match), where)


def _with_every_word(match: Match) -> Match:
    return structs.replace(match, wanted=(), required=match.required + match.wanted)


def _as_typed(query: Query) -> Match:
    wanted, required = ([word.clause for word in words] for words in (query.words, query.phrases))
    return Match(tuple(wanted[:MAX_WORDS]), tuple(required[:MAX_WORDS]))


def _own_session_notices(store: Readable, query: Query, where: Filter) -> list[Notice]:
    if not where.without:
        return []
    own = structs.replace(where, without="", session_id=where.without)
    notice = Notice(
        "query",
        "Your own session matches too, and was left out; pass own_session=true to include it.",
    )
    return [notice] if store.count(_as_typed(query), own, 1) else []


def _why_nothing(store: Readable, query: Query, plan: Plan, where: Filter) -> Notice:
    if not query.words and not query.phrases:
        text = "The query has no letters or digits, and only those are indexed. Add a word."
        return Notice("query", text)
    if plan.match.excluded and store.count(structs.replace(plan.match, excluded=()), where, 1):
        text = "Every match holds an excluded word. Write a flag in quotes to look for it."
        return Notice("query", text)
    unfiltered = Filter(without=where.without)
    if where != unfiltered and (elsewhere := store.count(_as_typed(query), unfiltered)):
        outside = counted(elsewhere, "episode")
        return Notice("no-match", f"Nothing matches within these filters; {outside} outside them.")
    return _NOTHING
