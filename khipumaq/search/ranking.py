"""Chooses the episodes whose passages are ranked, and gives each the points for where it stands."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Sequence
from datetime import timedelta
from functools import partial
from typing import TYPE_CHECKING, NamedTuple

from msgspec import structs

from khipumaq import times
from khipumaq.search import weights
from khipumaq.search.query import Period
from khipumaq.search.weights import Form
from khipumaq.store.protocol import Filter, Match, Readable, Scored

if TYPE_CHECKING:
    from khipumaq.semantic.meaning import Meaning

# So many of the best by BM25 tell which turns and sessions are on the subject. Of the first
# `_CLOSE` of them, `READ` are read. The others follow in BM25's order.
POOL = 200
_CLOSE = 80
READ = 40
# The same for the matches in a favoured project, and for those of the days that are named.
_CLOSE_IF_FAVOURED = 30
# What makes an episode worth reading, beside its points: its match, which stands for its passages;
# ending its turn; and each better one of that turn and of its session.
_MATCH, _ENDS_TURN, _SAME_TURN, _SAME_SESSION = 8.0, 1.5, -0.5, -0.05
# One long turn may take up all of the pool, which is then made larger.
_TURNS_WANTED = 5
_MAX_POOL = 5000

# People misremember a day, and what happened is talked about for some days after.
_DAYS_BEFORE, _DAYS_AFTER = 1, 7


class Candidate(NamedTuple):
    hit: Scored
    points: float


class Pool:
    def __init__(
        self,
        store: Readable,
        match: Match,
        where: Filter,
        needed: int,
        period: Period | None,
        favoured_projects: tuple[tuple[str, str], ...],
        favour: float,
    ) -> None:
        self._search = partial(store.match, match, sequels=True)
        self._read_ahead = partial(store.read_ahead, sequels=True)
        self._where, self._needed = where, needed
        self._is_strict = bool(match.required or match.excluded or match.columns)
        self._favoured: list[tuple[Filter, float]] = []
        if period:
            self._favoured.append((_within(where, period), weights.NAMED_DAY))
        if favoured_projects:
            at_home = structs.replace(where, projects=favoured_projects)
            self._favoured.append((at_home, favour))
        # Every match that was fetched, best first.
        self.matches: list[Scored] = []

    def asks(self, meaning: "Meaning | None") -> Iterator[Callable[[], object]]:
        yield from self._searches()
        if meaning:
            yield partial(self._read_ahead, [hit.key for hit in meaning.nearest(_CLOSE)])

    def _searches(self) -> Iterator[Callable[[], list[Scored]]]:
        read_ahead = max(_CLOSE, self._needed)
        yield partial(self._search, self._where, max(POOL, self._needed), read_ahead)
        for where, _ in self._favoured:
            yield partial(self._search, where, POOL, _CLOSE_IF_FAVOURED)

    def candidates(self, forms: Sequence[Form], meaning: "Meaning | None") -> list[Candidate]:
        """Return the episodes to read, whatever page is asked for."""
        self.matches, *favoured = (ask() for ask in self._searches())
        self._read_ahead([hit.key for hit in meaning.nearest(_CLOSE)] if meaning else [])
        pool, close = self.matches[:POOL], self.matches[:_CLOSE]
        if len(close) == _CLOSE and len({hit.turn for hit in close}) < _TURNS_WANTED:
            pool = close = self._search(self._where, _MAX_POOL) if len(pool) == POOL else pool
        extra = defaultdict[str, float](float)
        for hits, (_, points) in zip(favoured, self._favoured, strict=True):
            pool, close = pool + hits, close + hits[:_CLOSE_IF_FAVOURED]
            for hit in hits:
                extra[hit.key] += points
        best = max((hit.score for hit in pool), default=0) or 1
        shares = {hit.key: hit.scoring(hit.score / best) for hit in pool}
        if meaning:
            shares = meaning.blended(shares)
            close += () if self._is_strict else meaning.nearest(_CLOSE)
            for hit in shares.values():
                closeness = meaning.closeness(hit.key)
                extra[hit.key] += weights.MEANING * (hit.score if closeness is None else closeness)
        points_of = _Surroundings(list(shares.values()), sum(form.newest for form in forms)).points
        keys = dict.fromkeys(hit.key for hit in close)
        return _spread([Candidate(shares[k], points_of(shares[k]) + extra[k]) for k in keys])[:READ]


class _Surroundings:
    """How well the matches around each one fit. An answer follows its question."""

    def __init__(self, hits: list[Scored], newest: float) -> None:
        self._at = {(hit.session_id, hit.agent_id, hit.number): hit.score for hit in hits}
        rising = sorted(hits, key=lambda hit: hit.score)
        self._turns = {hit.turn: hit.score for hit in rising}
        self._sessions = {hit.session_id: hit.score for hit in rising}
        in_order = sorted(hits, key=lambda hit: (hit.ts, hit.number))
        self._ages = {hit.key: newest * at / len(hits) for at, hit in enumerate(in_order)}

    def points(self, hit: Scored) -> float:
        before = self._at.get((hit.session_id, hit.agent_id, hit.number - 1), 0.0)
        return (
            weights.MATCH * hit.score
            + weights.TURN * self._turns[hit.turn]
            + weights.SESSION * self._sessions[hit.session_id]
            + weights.PREVIOUS * before
            + self._ages[hit.key]
        )


def _within(where: Filter, period: Period) -> Filter:
    first, last = period[0] - timedelta(_DAYS_BEFORE), period[1] + timedelta(_DAYS_AFTER + 1)
    since, until = (times.start_of(day) for day in (first, last))
    return structs.replace(
        where, since=max(since, where.since), until=min(until, where.until or until)
    )


def _spread(candidates: list[Candidate]) -> list[Candidate]:
    """Order the candidates so that no turn takes all the places. The newest wins a tie."""
    turns, sessions, worth = Counter[str](), Counter[str](), dict[str, float]()
    ordered = sorted(candidates, key=lambda c: (c.points, c.hit.ts, c.hit.key), reverse=True)
    for hit, points in ordered:
        crowding = _SAME_TURN * turns[hit.turn] + _SAME_SESSION * sessions[hit.session_id]
        worth[hit.key] = points + _MATCH * hit.score + _ENDS_TURN * hit.ends_turn + crowding
        turns[hit.turn] += 1
        sessions[hit.session_id] += 1
    return sorted(ordered, key=lambda each: -worth[each.hit.key])
