"""A search, from the query's text to a page of hits. A remote store is asked twice."""

import heapq
import math
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import date
from functools import partial
from itertools import chain
from typing import TYPE_CHECKING, Protocol

from msgspec import structs

from khipumaq.config import Settings
from khipumaq.errors import UsageError
from khipumaq.model import Episode
from khipumaq.notices import Notice
from khipumaq.search import weights
from khipumaq.search.counts import Counts, with_every_word
from khipumaq.search.hits import Hit, Hits
from khipumaq.search.passages import Found, Ranked, Ranker, Source, sources_of
from khipumaq.search.plan import ANYTHING_SAID, Plan, Planner
from khipumaq.search.presenting import Presenter, Searchable, Withholder
from khipumaq.search.projects import Projects
from khipumaq.search.query import named_period, parse
from khipumaq.search.ranking import POOL, Candidate, Pool
from khipumaq.search.wanted import Wanted
from khipumaq.store.protocol import LENS_WEIGHTS, Filter, Match, Readable, Scored
from khipumaq.store.terms import LEAD, Analyzer
from khipumaq.text import ends, one_line

if TYPE_CHECKING:
    from khipumaq.semantic.meaning import Meaning

MAX_WEIGHT = 100
# The columns that have what each has said.
SPEAKERS = {"person": (LEAD,), "assistant": ("content",)}
ORDERS = ("best", "newest")
# A hit has further passages only within so many points of the best of all.
_NEAR = 5.0
_NEWEST_AMONG = 10
# So that a longer page of the newest is the same request to the fleet store.
_NEWEST_FETCHED = 80
_SAID_LENGTH = 20_000


def lens_weights(given: Mapping[str, float]) -> dict[str, float]:
    for lens, weight in given.items():
        if lens not in LENS_WEIGHTS:
            raise UsageError(
                f"There is no lens {one_line(lens, 30)!r}. Use one of: {', '.join(LENS_WEIGHTS)}."
            )
        if not 0 <= weight <= MAX_WEIGHT:
            raise UsageError(f"The weight of `{lens}` must be from 0 to {MAX_WEIGHT}.")
    if not any((chosen := LENS_WEIGHTS | dict(given)).values()):
        raise UsageError("Every lens has the weight 0, so nothing can be compared. Raise one.")
    return chosen


@dataclass(frozen=True)
class Request:
    """What is looked for. With no text, it is all that was said, the newest first."""

    text: str
    where: Filter
    today: date
    page: slice
    lenses: Mapping[str, float] = field(default_factory=lambda: LENS_WEIGHTS)
    said_by: str = ""
    order: str = "best"
    # Pairs of project and repository, and the points that they get.
    favoured_projects: tuple[tuple[str, str], ...] = ()
    favour: float = weights.CALLERS_PROJECT
    with_highlights: bool = False


class Records(Protocol):
    """What is found beside the episodes: notes, claims, and a repository's text."""

    wanted: Wanted

    def asks(self) -> Iterable[Callable[[], object]]: ...
    def count(self) -> tuple[int, int]:
        """Return how many match, and how many of them hold every word."""

    def ranked(self) -> Iterator[Ranked]: ...
    def hit(self, passages: Sequence[Ranked], best: float) -> Hit: ...


class Search:
    """One search, which asks for its plan when it is made."""

    def __init__(
        self,
        store: Searchable,
        request: Request,
        projects: Projects,
        claims: Withholder | None = None,
        records: Records | None = None,
    ) -> None:
        self._store, self._request, self._projects = store, request, projects
        self._records, self._claims = records, claims
        self._analyzer, self._where = Analyzer(), request.where
        self._query = parse(request.text, self._analyzer)
        self._forms = weights.forms_of(self._query.text)
        self._plan = plan = self._planned(SPEAKERS.get(request.said_by, ()))
        self._ranker = Ranker(plan.wanted, self._forms, request.lenses, plan.match.columns)
        self._counts = Counts(store, self._query, plan, self._where)
        self._read: dict[str, tuple[Episode, bool]] = {}
        self._ranked_episodes: list[Episode] = []
        self._has_meaning = False
        self._is_by_time = request.order == "newest" or not request.text
        period = named_period(self._query.text, request.today)
        favoured = (request.favoured_projects, request.favour)
        self._pool = Pool(store, plan.match, self._where, request.page.stop, period, *favoured)

    def fetch(self, meaning: "Meaning | None" = None) -> None:
        """Have a remote store fetch all that `hits` needs."""
        asks = [*self._counts.asks(), *self._asks_of_records(), *[self._newest] * self._is_by_time]
        asks += self._pool.asks(meaning) if self._request.text else ()
        self._store.together([*asks, meaning.coverage] if meaning else asks)

    def hits(self, settings: Settings | None = None) -> Hits:
        """Return the page. With the settings, meanings are compared too if they ask for that."""
        request, page, counts = self._request, self._request.page, self._counts
        meaning, lacks = (None, []) if self._is_by_time else self._meaning(settings)
        self.fetch(meaning)
        pool, total_all = self._pool, counts.with_every_word
        if not self._is_by_time:
            lacks += meaning.coverage() if meaning else ()
            ranked = self._best(pool.candidates(self._forms, meaning), page.stop)
            others, full = self._records.count() if self._records else (0, 0)
            total = max(_as_listed(counts.total, pool.matches, POOL), len(self._read)) + others
            best, total_all = ranked[0][0].score if ranked else 0.0, total_all + full
            ranked = ranked[page] + self._rest(pool, ranked)
        elif total_all or not request.text:
            newest = self._newest()
            total, best = _as_listed(total_all, newest, page.stop), 0.0
            ranked = self._alone(newest[page], best)
        else:
            # What holds one word of a question is not worth listing only for being new.
            ranked = self._best(pool.candidates(self._forms, None), _NEWEST_AMONG)
            total, best = len(ranked), ranked[0][0].score if ranked else 0.0
            ranked.sort(key=lambda each: self._read[each[0].source.key][0].ts, reverse=True)
            ranked = ranked[page]
        hits = self._presented(ranked, best)
        next_offset, total = (
            page.stop if page.stop < total else None,
            total - len(ranked) + len(hits),
        )
        if not total:
            return Hits(notices=[*counts.why_nothing(), *lacks])
        notices = counts.notices(hits, total_all, self._has_meaning)
        if page.start >= total and not hits:
            too_few = f"Only {total:,} match, so there is nothing at offset {page.start:,}."
            notices.append(Notice("past-the-end", too_few))
        return Hits(total, min(total_all, total), next_offset, hits, notices=notices + lacks)

    def _planned(self, columns: tuple[str, ...]) -> Plan:
        if not self._request.text:
            said = Match((ANYTHING_SAID,), columns=columns or sum(SPEAKERS.values(), ()))
            return Plan(said, Wanted([]), False, [], {})
        planner = Planner(self._store, self._where, columns, self._query)
        self._store.together([*planner.asks(), *self._asks_of_records()])
        return planner.plan(self._request.lenses)

    def _asks_of_records(self) -> Iterable[Callable[[], object]]:
        return self._records.asks() if self._records else ()

    def _newest(self) -> list[Scored]:
        match = structs.replace(with_every_word(self._plan.match), newest_first=True)
        needed = max(self._request.page.stop, _NEWEST_FETCHED)
        return self._store.match(match, self._where, needed, needed, sequels=True)

    def _meaning(self, settings: Settings | None) -> tuple["Meaning | None", list[Notice]]:
        match = self._plan.match
        is_wanted = settings and settings.semantic and match.weights["content"]
        if not (settings and is_wanted and self._query.sequence):
            return None, []
        from khipumaq.semantic.meaning import meaning_of

        meaning, lacks = meaning_of(self._store, settings, self._query.text, self._where)
        self._has_meaning = meaning is not None
        return meaning, lacks

    def _sources(self, candidates: Sequence[Candidate]) -> Iterator[list[Source]]:
        """Read the episodes. The fleet's index lags, so one may have been replaced or removed."""
        episodes = self._store.unmasked([hit.key for hit, _ in candidates])
        for hit, points in candidates:
            if (episode := episodes.get(hit.key)) and episode.key not in self._read:
                self._read[episode.key] = episode, hit.ends_turn
                said = f"{episode.user_message if episode.opens_turn else ''}\n{episode.response}"
                points += weights.SAID * self._plan.wanted.likeness(ends(said, _SAID_LENGTH))
                yield list(sources_of(episode, points, hit.ends_turn))

    def _best(self, candidates: Sequence[Candidate], needed: int) -> list[list[Ranked]]:
        """Return the passages of at least so many hits, if there are that many, best first."""
        ranked = self._ranker.ranked(chain.from_iterable(self._sources(candidates)))
        if self._records:
            ranked = heapq.merge(ranked, self._records.ranked(), key=lambda each: -each.score)
        best = _by_hit(ranked, needed)
        self._ranked_episodes = [episode for episode, _ in self._read.values()]
        return best

    def _rest(self, pool: Pool, ranked: list[list[Ranked]]) -> list[list[Ranked]]:
        """Return what the page has of the matches that were not ranked by their passages."""
        page, unread = self._request.page, [h for h in pool.matches if h.key not in self._read]
        hits = unread[max(0, page.start - len(ranked)) : max(0, page.stop - len(ranked))]
        return self._alone(hits, ranked[-1][0].score if ranked else 0.0)

    def _alone(self, hits: Sequence[Scored], score: float) -> list[list[Ranked]]:
        """Return each episode's best passages, of which the first gets this score."""
        each = self._sources([Candidate(hit, 0.0) for hit in hits])
        found = [best for sources in each for best in _by_hit(self._ranker.ranked(sources), 1)]
        return [[p._replace(score=p.score - some[0].score + score) for p in some] for some in found]

    def _presented(self, ranked: Sequence[list[Ranked]], best: float) -> list[Hit]:
        request, records, wanted = self._request, self._records, self._plan.wanted
        presenter = Presenter(self._store, self._ranker, self._projects, self._claims)
        found = [
            Found(*self._read[key], passages)
            for passages in ranked
            if (key := passages[0].source.key) in self._read
        ]
        is_best = request.text and request.order != "newest" and not request.page.start
        needs_word = bool(request.text) and not self._has_meaning
        episodes = presenter.hits(found, best, needs_word, self._ranked_episodes if is_best else [])
        hits = []
        for offset, passages in enumerate(ranked, request.page.start):
            if (key := passages[0].source.key) in episodes:
                hits.append(structs.replace(episodes[key], offset=offset))
            elif records and key not in self._read:
                hits.append(structs.replace(records.hit(passages, best), offset=offset))
        for hit in hits if request.with_highlights else ():
            sought = records.wanted if records and hit.kind != "episode" else wanted
            for passage in hit.passages:
                passage.highlights = sought.stretches(passage.text)
        return hits


def fetch_together(
    store: Readable, searches: Sequence[Callable[[], Search]], *others: Callable[[], object]
) -> None:
    """Take several searches, and other asks, through their two requests side by side."""

    def fetch(search: Callable[[], Search]) -> None:
        search().fetch()

    for _ in range(2):
        store.together([*(partial(fetch, each) for each in searches), *others])


def _as_listed(count: int, matches: Sequence[Scored], limit: int) -> int:
    """Correct a count by the list, if that is whole. The fleet store counts some hidden ones."""
    return len(matches) if count <= limit else count


def _by_hit(ranked: Iterable[Ranked], needed: int) -> list[list[Ranked]]:
    hits: dict[str, list[Ranked]] = {}
    floor = -math.inf
    for passage in ranked:
        floor = floor if hits else passage.score - _NEAR
        if passage.score < floor and len(hits) >= needed:
            break
        if not (known := hits.get(passage.source.key)):
            hits[passage.source.key] = [passage]
        elif passage.score >= floor and not passage.is_repeat:
            known.append(passage)
    return list(hits.values())[:needed]
