"""The questions. The fleet store answers them if there is one, and else the local store."""

import math
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from datetime import datetime

from msgspec import structs

from khipumaq import times
from khipumaq.config import Places
from khipumaq.errors import NotFoundError, UsageError
from khipumaq.events import EventLog
from khipumaq.model import RECORD_NOTE, Answer, Origin
from khipumaq.search import lookup
from khipumaq.search.caller import UNKNOWN, Caller
from khipumaq.search.filters import ALL, Criteria, UnknownNameError, read_filter, read_period
from khipumaq.search.find import find, lens_weights, no_hits
from khipumaq.search.overview import EMPTY, overview, problems_notice, sweep_notices
from khipumaq.search.projects import Projects
from khipumaq.search.reach import USUAL_SECONDS, Reach, ask, open_reach
from khipumaq.search.views import episode_view, session_view
from khipumaq.text import encodable

MAX_LIMIT = 10_000
MAX_OFFSET = 1_000_000
MAX_CONTEXT = 100


@dataclass(frozen=True)
class Memory:
    """Reads only. Settings and stores are opened for each question, so a change is seen."""

    places: Places
    clock: Callable[[], datetime] = times.now
    # How long a question may wait for the fleet store.
    seconds: float = USUAL_SECONDS
    caller: Caller = UNKNOWN

    def search(
        self,
        query: str,
        criteria: Criteria,
        limit: int = 10,
        offset: int = 0,
        lenses: Mapping[str, float] | None = None,
        highlights: bool = False,
    ) -> Answer:
        now, query = self.clock(), encodable(query)
        page, weights = page_of(limit, offset), lens_weights(lenses or {})
        period = read_period(criteria, now)
        answer = self._ask(lambda reach: self._found(reach, query, criteria, page, weights))
        for hit in () if highlights else answer["hits"]:
            del hit["highlights"]
        keys = [hit["key"] for hit in answer["hits"]]
        self._events.searched(query, answer.pop("scope"), *period, answer["total"], keys)
        return {"note": RECORD_NOTE, **answer}

    def recall(self, key: str, context: int = 0) -> Answer:
        require_range("context", context, 0, MAX_CONTEXT)
        answer = self._ask(lambda reach: self._recalled(reach, key, context))
        # The key of a passage names its file, which is not for the log.
        self._events.recalled(answer["key"], found=not answer["key"].startswith("file:"))
        return answer

    def describe(self, is_patient: bool = False) -> Answer:
        """`is_patient` waits for a silent fleet store as a sweep does, before calling it away."""

        def question(reach: Reach) -> Answer:
            now = self.clock()
            answer = overview(reach.store, now)
            answer["fleet"], notices = reach.describe_fleet(now)
            answer["notices"] += notices
            answer["problems"] = problems = reach.unfiltered.count_problems()
            if problems:
                answer["notices"].append(problems_notice(problems))
            return answer

        return self._ask(question, is_patient)

    def sessions(self, criteria: Criteria, limit: int = 50, offset: int = 0) -> Answer:
        now = self.clock()
        page, period = page_of(limit, offset), read_period(criteria, now)

        def question(reach: Reach) -> Answer:
            store = reach.store
            origins = store.origins()
            projects, notices = Projects(origins), [] if origins else [EMPTY]
            total, rows = 0, []
            try:
                where = read_filter(criteria, period, origins, projects)
                total, rows = store.count_sessions(where), store.sessions(where, limit, offset)
            except UnknownNameError as error:
                notices = notices or [str(error)]
            return {
                "total": total,
                "next_offset": page.stop if page.stop < total else None,
                "sessions": [session_view(*row, projects) for row in rows],
                "notices": notices + reach.gaps(now),
            }

        return self._ask(question)

    def show(self, session_id: str) -> Answer:
        def question(reach: Reach) -> Answer:
            store = reach.store
            session, count = lookup.session_by_id(store, session_id)
            projects = Projects(store.origins())
            episodes = store.get([member.key for member in store.members(session.session_id)])
            distinct = {episode.key: episode for episode in episodes.values()}
            return {
                "note": RECORD_NOTE,
                **session_view(session, count, projects),
                "episodes": [episode_view(episode, projects) for episode in distinct.values()],
                "notices": [],
            }

        return self._ask(question)

    def dump(self, on_notice: Callable[[str], None]) -> Iterator[Answer]:
        """Once the fleet store has begun to answer, its failure is raised."""
        with open_reach(self.places, math.inf, caller=self.caller) as reach:
            for notice in reach.notices + reach.gaps(self.clock()) + reach.withheld:
                on_notice(notice)
            projects = Projects(reach.store.origins())
            for episode in reach.store.episodes():
                yield episode_view(episode, projects)

    def _ask(
        self, question: Callable[[Reach], Answer], is_patient: bool = False, alone: bool = False
    ) -> Answer:
        return ask(self.places, self.seconds, question, is_patient, alone, self.caller)

    def _found(
        self,
        reach: Reach,
        query: str,
        criteria: Criteria,
        page: slice,
        weights: Mapping[str, float],
    ) -> Answer:
        return self._episodes(reach, query, criteria, page, weights)

    def _episodes(
        self,
        reach: Reach,
        query: str,
        criteria: Criteria,
        page: slice,
        weights: Mapping[str, float],
        only: Callable[[Origin], bool] | None = None,
    ) -> Answer:
        """`only` narrows the scope to some projects."""
        store, now = reach.store, self.clock()
        if not (origins := store.origins()):
            return no_hits(EMPTY, *reach.gaps(now)) | {"scope": ALL}
        projects, scope = Projects(origins), {"scope": criteria.scope or ALL}
        try:
            where = read_filter(criteria, read_period(criteria, now), origins, projects)
        except UnknownNameError as error:
            # Only names that the store knows go into the log; others could be anything.
            return no_hits(str(error), *reach.gaps(now)) | {"scope": ""}
        if only:
            pairs = {(origin.project, origin.repository) for origin in filter(only, origins)}
            if not (left := pairs.intersection(where.projects or pairs)):
                return no_hits(*reach.gaps(now)) | scope
            where = structs.replace(where, projects=tuple(sorted(left)))
        words, notices = reach.fit_to_send(query)
        asked = reach.store_for(where)
        answer = find(asked, words, where, projects, page, weights, now.date(), reach.settings)
        answer["hits"] = [{"kind": "episode", **hit} for hit in answer["hits"]]
        answer["notices"] += notices + reach.gaps(now) + sweep_notices(store, now)
        return answer | scope

    def _recalled(self, reach: Reach, key: str, context: int) -> Answer:
        store = reach.store
        try:
            episode = lookup.episode_by_key(store, key)
        except NotFoundError as error:
            self._events.recalled(key)
            raise error if store.origins() else NotFoundError(EMPTY) from None
        projects = Projects(store.origins())
        answer = {"note": RECORD_NOTE, **episode_view(episode, projects)}
        earlier, later = lookup.neighbours(store, episode)
        answer["turn_end"] = lookup.turn_end(store, episode, later)
        sides = {"before": earlier[-context:], "after": later[:context]} if context else {}
        for side, keys in sides.items():
            answer[side] = [episode_view(other, projects) for other in store.get(keys).values()]
        return answer | {"notices": []}

    @property
    def _events(self) -> EventLog:
        return EventLog(self.places.event_log)


def page_of(limit: int, offset: int) -> slice:
    require_range("limit", limit, 1, MAX_LIMIT)
    require_range("offset", offset, 0, MAX_OFFSET)
    return slice(offset, offset + limit)


def require_range(name: str, value: int, least: int, most: int) -> None:
    if value < least:
        raise UsageError(f"`{name}` must be at least {least}.")
    if value > most:
        raise UsageError(f"`{name}` must be at most {most:,}.")
