"""Orders the matches. The order does not depend on the page asked for."""

from collections import Counter
from dataclasses import replace
from datetime import timedelta
from typing import TYPE_CHECKING

from msgspec import structs

from khipumaq import times
from khipumaq.search.plan import Plan
from khipumaq.search.query import Period
from khipumaq.store.protocol import Filter, Readable, Scored

if TYPE_CHECKING:
    from khipumaq.semantic.meaning import Meaning

# This many of the best by BM25 are ranked again; the rest follow in BM25's order.
POOL = 200
PAIR_BONUS = 0.25
SEQUENCE_BONUS = 1.0
# The shares that a hit gains of the scores around it. An answer follows its question.
PREVIOUS_SHARE = 0.3
NEXT_SHARE = 0.1
SESSION_SHARE = 1.0
DATE_BONUS = 1.0
# With semantic search, how much of a score comes from the meaning and not the words.
MEANING_SHARE = 0.3
# Each further hit from one turn or session counts this much less, so neither fills the page.
SAME_TURN_DECAY = 0.5
SAME_SESSION_DECAY = 0.97

# People misremember a day, and what happened is talked about for some days after.
_DAYS_BEFORE, _DAYS_AFTER = 1, 7
_TURNS_WANTED = 20
_MAX_POOL = 5000


def rank(
    store: Readable,
    plan: Plan,
    where: Filter,
    period: Period | None,
    needed: int,
    meaning: "Meaning | None" = None,
) -> list[Scored]:
    """Rank the matches, at least the first `needed`. The best scores 1."""
    size = POOL
    pool = store.match(plan.leading, where, size)
    if not pool and plan.leading != plan.match:
        # An excluded word can take every match of the rarest ones.
        return rank(store, replace(plan, leading=plan.match), where, period, needed, meaning)
    while len(pool) == size < _MAX_POOL and len({hit.turn for hit in pool}) < _TURNS_WANTED:
        size *= 5
        pool = store.match(plan.leading, where, size)
    has_more = len(pool) == size or plan.leading != plan.match
    dated = _within(where, period) if period else None
    if dated and has_more:
        pool += store.match(plan.match, dated, POOL)
    hits = _with_phrases(store, plan, where, pool) if pool else []
    hits = _with_context(_with_meaning(hits, plan, meaning) if meaning else hits)
    if dated:
        hits = [_raised(h, DATE_BONUS) if dated.since <= h.ts < dated.until else h for h in hits]
    ranked = _scaled(_spread(hits), 1.0)
    if needed > len(ranked) and has_more:
        deeper = _scaled(store.match(plan.match, where, needed + len(ranked)), 1.0)
        floor, known = ranked[-1].score, {hit.key for hit in ranked}
        ranked += (h.scoring(min(h.score, floor)) for h in deeper if h.key not in known)
    return ranked


def _within(where: Filter, period: Period) -> Filter:
    first, last = period[0] - timedelta(_DAYS_BEFORE), period[1] + timedelta(_DAYS_AFTER + 1)
    since, until = (times.start_of(day) for day in (first, last))
    return structs.replace(
        where, since=max(since, where.since), until=min(until, where.until or until)
    )


def _with_phrases(store: Readable, plan: Plan, where: Filter, pool: list[Scored]) -> list[Scored]:
    hits = {hit.key: hit for hit in _scaled(pool, 1.0)}
    # A query of two words is its own only pair.
    bonuses = {plan.pairs: PAIR_BONUS}
    bonuses[plan.sequence] = bonuses.get(plan.sequence, 0) + SEQUENCE_BONUS
    for clause, bonus in bonuses.items():
        if clause:
            required = (*plan.match.required, clause)
            narrower = structs.replace(plan.match, wanted=(), required=required)
            for hit in _scaled(store.match(narrower, where, POOL), bonus):
                hits[hit.key] = _raised(hits[hit.key], hit.score) if hit.key in hits else hit
    return _scaled(list(hits.values()), 1.0)


def _with_meaning(hits: list[Scored], plan: Plan, meaning: "Meaning") -> list[Scored]:
    """Add similarity of meaning to the scores.

    An episode without a vector keeps its own, and quotes and exclusions still apply.
    """
    share = min(1.0, MEANING_SHARE * plan.match.weights["content"])
    known = {hit.key for hit in hits}
    near = [] if plan.match.required or plan.match.excluded else meaning.nearest(POOL)
    blended = []
    for hit in hits + [hit.scoring(0.0) for hit in near if hit.key not in known]:
        if (closeness := meaning.closeness(hit.key)) is not None:
            hit = hit.scoring((1 - share) * hit.score + share * closeness)
        blended.append(hit)
    return _scaled(blended, 1.0)


def _with_context(hits: list[Scored]) -> list[Scored]:
    """Raise the score of a match whose neighbours and session are on the subject too."""
    at = {(hit.session_id, hit.agent_id, hit.number): hit.score for hit in hits}
    best: dict[str, float] = {}
    for hit in hits:
        best[hit.session_id] = max(hit.score, best.get(hit.session_id, 0.0))

    def beside(hit: Scored, step: int) -> float:
        return at.get((hit.session_id, hit.agent_id, hit.number + step), 0.0)

    return [
        _raised(
            hit,
            PREVIOUS_SHARE * beside(hit, -1)
            + NEXT_SHARE * beside(hit, 1)
            + SESSION_SHARE * best[hit.session_id],
        )
        for hit in hits
    ]


def _spread(hits: list[Scored]) -> list[Scored]:
    turns: Counter[str] = Counter()
    sessions: Counter[str] = Counter()
    spread = []
    for hit in _best_first(hits):
        decay = SAME_TURN_DECAY ** turns[hit.turn] * SAME_SESSION_DECAY ** sessions[hit.session_id]
        spread.append(hit.scoring(hit.score * decay))
        turns[hit.turn] += 1
        sessions[hit.session_id] += turns[hit.turn] == 1
    return _best_first(spread)


def _raised(hit: Scored, gain: float) -> Scored:
    return hit.scoring(hit.score + gain)


def _scaled(hits: list[Scored], best: float) -> list[Scored]:
    top = max((hit.score for hit in hits), default=0.0)
    return [hit.scoring(best * hit.score / top if top else 0.0) for hit in hits]


def _best_first(hits: list[Scored]) -> list[Scored]:
    return sorted(hits, key=lambda hit: (hit.score, hit.ts, hit.key), reverse=True)
