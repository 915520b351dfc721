"""The questions, each answered from one moment of the store."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import datetime

from khipumaq import times
from khipumaq.config import Places
from khipumaq.errors import NotFoundError, UsageError
from khipumaq.events import EventLog
from khipumaq.model import RECORD_NOTE
from khipumaq.search import lookup
from khipumaq.search.filters import ALL, Criteria, UnknownNameError, read_filter, read_period
from khipumaq.search.find import find, lens_weights, no_hits
from khipumaq.search.overview import EMPTY, overview, sweep_notices
from khipumaq.search.projects import Projects
from khipumaq.search.views import Answer, episode_view, session_view
from khipumaq.store.sqlite import SqliteStore, open_store
from khipumaq.text import counted, encodable

MAX_LIMIT = 10_000
MAX_OFFSET = 1_000_000
MAX_CONTEXT = 100


@dataclass(frozen=True)
class Memory:
    """Reads only. The store is opened for each question, so a new or repaired one is seen."""

    places: Places
    clock: Callable[[], datetime] = times.now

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
        page, weights = _page(limit, offset), lens_weights(lenses or {})
        period = read_period(criteria, now)
        scope = criteria.scope or ALL
        with self._store() as store:
            origins = store.origins()
            try:
                if origins:
                    projects = Projects(origins)
                    where = read_filter(criteria, period, origins, projects)
                    answer = find(store, query, where, projects, page, weights)
                    answer["notices"] += sweep_notices(store, now)
                else:
                    answer, scope = no_hits(EMPTY), ALL
            except UnknownNameError as error:
                # Only names that the store knows go into the log; others could be anything.
                answer, scope = no_hits(str(error)), ""
        for hit in () if highlights else answer["hits"]:
            del hit["highlights"]
        keys = [hit["key"] for hit in answer["hits"]]
        self._events.searched(query, scope, *period, answer["total"], keys)
        return {"note": RECORD_NOTE, **answer}

    def recall(self, key: str, context: int = 0) -> Answer:
        _require("context", context, 0, MAX_CONTEXT)
        with self._store() as store:
            try:
                episode = lookup.episode_by_key(store, key)
            except NotFoundError as error:
                self._events.recalled(key)
                raise error if store.origins() else NotFoundError(EMPTY) from None
            projects = Projects(store.origins())
            answer = {"note": RECORD_NOTE, **episode_view(episode, projects)}
            earlier, later = lookup.neighbours(store, episode)
            answer["turn_end"] = lookup.turn_end(store, episode, later)
            if context:
                before, after = store.get(earlier[-context:]), store.get(later[:context])
                answer["before"] = [episode_view(other, projects) for other in before]
                answer["after"] = [episode_view(other, projects) for other in after]
        self._events.recalled(episode.key, found=True)
        return answer

    def describe(self) -> Answer:
        with self._store() as store:
            answer = overview(store, self.clock())
            answer["problems"] = problems = store.count_problems()
        if problems:
            answer["notices"].append(
                f"{counted(problems, 'line')} or files could not be read as written."
                " `khipumaq sweep --all` lists them."
            )
        return answer

    def sessions(self, criteria: Criteria, limit: int = 50, offset: int = 0) -> Answer:
        page, period = _page(limit, offset), read_period(criteria, self.clock())
        with self._store() as store:
            origins = store.origins()
            projects = Projects(origins)
            try:
                where = read_filter(criteria, period, origins, projects)
            except UnknownNameError as error:
                notice = str(error) if origins else EMPTY
                return {"total": 0, "next_offset": None, "sessions": [], "notices": [notice]}
            total = store.count_sessions(where)
            return {
                "total": total,
                "next_offset": page.stop if page.stop < total else None,
                "sessions": [
                    session_view(*row, projects) for row in store.sessions(where, limit, offset)
                ],
                "notices": [] if origins else [EMPTY],
            }

    def show(self, session_id: str) -> Answer:
        with self._store() as store:
            session, count = lookup.session_by_id(store, session_id)
            projects = Projects(store.origins())
            episodes = store.get([member.key for member in store.members(session.session_id)])
        return {
            "note": RECORD_NOTE,
            **session_view(session, count, projects),
            "episodes": [episode_view(episode, projects) for episode in episodes],
        }

    def dump(self) -> Iterator[Answer]:
        with self._store() as store:
            projects = Projects(store.origins())
            for episode in store.episodes():
                yield episode_view(episode, projects)

    @property
    def _events(self) -> EventLog:
        return EventLog(self.places.event_log)

    @contextmanager
    def _store(self) -> Iterator[SqliteStore]:
        with open_store(self.places.store) as store, store.snapshot():
            yield store


def _page(limit: int, offset: int) -> slice:
    _require("limit", limit, 1, MAX_LIMIT)
    _require("offset", offset, 0, MAX_OFFSET)
    return slice(offset, offset + limit)


def _require(name: str, value: int, least: int, most: int) -> None:
    if value < least:
        raise UsageError(f"`{name}` must be at least {least}.")
    if value > most:
        raise UsageError(f"`{name}` must be at most {most:,}.")
