"""Orders the matches. The order does not depend on the page asked for."""

from collections import Counter

from msgspec import structs

from khipumaq.search.plan import Plan
from khipumaq.store.protocol import Filter, Readable, Scored

# This many of the best by BM25 are ranked again; the rest follow in BM25's order.
POOL = 200
PAIR_BONUS = 0.25
SEQUENCE_BONUS = 1.0
# Each further hit from one turn counts this much less, so one turn cannot fill the page.
SAME_TURN_DECAY = 0.5

_TURNS_WANTED = 20
_MAX_POOL = 5000


def rank(store: Readable, plan: Plan, where: Filter, needed: int) -> list[Scored]:
    """At least the first `needed`, if so many match. The best by BM25 alone scores 1."""
    size = POOL
    pool = store.match(plan.match, where, size)
    while len(pool) == size < _MAX_POOL and len({hit.turn for hit in pool}) < _TURNS_WANTED:
        size *= 5
        pool = store.match(plan.match, where, size)
    if not pool:
        return []
    hits = {hit.key: hit for hit in _scaled(pool, 1.0)}
    for clause, bonus in ((plan.pairs, PAIR_BONUS), (plan.sequence, SEQUENCE_BONUS)):
        if clause:
            narrower = structs.replace(
                plan.match, wanted=(), required=(*plan.match.required, clause)
            )
            for hit in _scaled(store.match(narrower, where, POOL), bonus):
                earlier = hits[hit.key].score if hit.key in hits else 0.0
                hits[hit.key] = hit._replace(score=earlier + hit.score)
    ranked = _spread(list(hits.values()))
    if needed > len(ranked) and len(pool) == size:
        deeper = _scaled(store.match(plan.match, where, needed + len(ranked)), 1.0)
        floor = ranked[-1].score
        ranked += (h._replace(score=min(h.score, floor)) for h in deeper if h.key not in hits)
    return ranked


def _scaled(hits: list[Scored], best: float) -> list[Scored]:
    top = hits[0].score if hits else 0.0
    return [hit._replace(score=best * hit.score / top if top else 0.0) for hit in hits]


def _spread(hits: list[Scored]) -> list[Scored]:
    seen: Counter[str] = Counter()
    spread = []
    for hit in _best_first(hits):
        spread.append(hit._replace(score=hit.score * SAME_TURN_DECAY ** seen[hit.turn]))
        seen[hit.turn] += 1
    return _best_first(spread)


def _best_first(hits: list[Scored]) -> list[Scored]:
    return sorted(hits, key=lambda hit: (hit.score, hit.ts, hit.key), reverse=True)
