"""The queries that only the page makes, and what it keeps between them."""

import threading
from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import replace
from datetime import timedelta
from functools import lru_cache
from typing import ClassVar

from msgspec import structs

from khipumaq import __version__, times
from khipumaq.app import briefing, insight, projects, queries, searching
from khipumaq.app.asking import Question, ask, looking_up
from khipumaq.app.context import Context
from khipumaq.app.notes_and_claims import list_claims
from khipumaq.app.status import describe
from khipumaq.app.stores import Stores, open_stores
from khipumaq.brief.contents import Brief
from khipumaq.errors import NotFoundError, UsageError
from khipumaq.insight.results import FailureMatch, SimilarSessions
from khipumaq.insight.space import Space
from khipumaq.model import Session
from khipumaq.notices import Notice
from khipumaq.restore import restore_command, resume_command, resumes_in_place
from khipumaq.results import ClaimView, QueryAnswer, Result
from khipumaq.search import lookup
from khipumaq.search.filters import Criteria, UnknownNameError, read_filter
from khipumaq.search.hits import Hits
from khipumaq.search.markup import Prose, prose
from khipumaq.search.overview import Description
from khipumaq.search.results import RecalledEpisode, SessionView
from khipumaq.store.protocol import LENS_WEIGHTS, Filter
from khipumaq.system import memory
from khipumaq.web.alerts import Alert, Alerts, fresh_failures
from khipumaq.web.layout import Galaxy, galaxy_of
from khipumaq.web.sessions import (
    ThreadPage,
    episodes_by_day,
    gist,
    page_view,
    thread_page,
    whole_prose,
    zone_named,
)

# A banner interrupts, so it asks for more than `seen-error` does.
_CLOSE_ENOUGH = 0.6
# Fewer sessions than this are gathered too quickly to be worth keeping.
_MANY = 1000


class Overview(Result):
    inline: ClassVar[str] = "description"

    description: Description
    version: str
    lenses: dict[str, float]
    is_demo: bool = False


class Activity(QueryAnswer):
    days: dict[str, int]


class SessionPage(QueryAnswer):
    inline: ClassVar[str] = "session"

    session: SessionView
    # The commands that bring it back, if any do.
    restore: str | None
    resume: str | None
    opening: str
    closing: str
    is_outline: bool
    # The closing as Markdown.
    prose: dict[str, Prose]


class ThisMachine(Result):
    host: str
    version: str
    last_sweep: str | None
    bytes: int


class FleetPage(Result):
    inline: ClassVar[str] = "description"

    description: Description
    here: ThisMachine
    claims: list[ClaimView]
    ended: list[ClaimView]
    # False if the fleet store, which has the other machines' claims, did not answer.
    has_all_claims: bool


class Browser:
    """Answers the page's questions.

    It only reads, and may be asked from several threads at once.
    """

    def __init__(self, context: Context) -> None:
        self._context, self._began = context, context.clock()
        self._earlier_fixes = lru_cache(maxsize=256)(self._earlier_fix)
        # One galaxy at a time, and in one thread, since each thread keeps the memory that it used.
        self._galaxy_thread, self._one_space = ThreadPoolExecutor(1), threading.Lock()
        self._kept_galaxy: dict[object, Galaxy] = {}
        self._kept_space: dict[object, tuple[Space, list[Notice]]] = {}

    @property
    def context(self) -> Context:
        """A fresh context for each question, so that a change of the settings is seen."""
        return replace(self._context)

    def overview(self) -> Overview:
        return Overview(describe(self.context), __version__, LENS_WEIGHTS)

    def search(
        self, query: str, criteria: Criteria, limit: int, offset: int, lenses: Mapping[str, float]
    ) -> Hits:
        return searching.search(
            self.context, query, criteria, limit, offset, lenses, highlights=True
        )

    def similar(
        self,
        like: Sequence[str],
        unlike: Sequence[str],
        criteria: Criteria,
        limit: int = 50,
        offset: int = 0,
        lenses: Mapping[str, float] | None = None,
    ) -> SimilarSessions:
        return insight.similar(
            self.context, like, unlike, criteria, limit, offset, lenses, self._gather
        )

    def activity(self, criteria: Criteria, zone_name: str) -> Activity:
        """Count the episodes of each day. The criteria's period is passed over."""
        zone, notices = zone_named(zone_name)

        def answer_to(question: Question) -> Activity:
            with suppress(UnknownNameError):
                where = read_filter(criteria, ("", ""), question.origins, question.projects)
                return Activity(episodes_by_day(question.store, where, zone))
            return Activity({})

        return structs.replace(ask(self.context, answer_to), notices=notices)

    def session(self, session_id: str) -> SessionPage:
        def answer_to(question: Question) -> SessionPage:
            session, count = lookup.session_by_id(question.store, session_id)
            origin, own_id = session.origin, session.session_id
            is_here = origin.machine_id == question.context.machine.machine_id and resumes_in_place(
                origin.client
            )
            hides = question.claim_filter.hides_episode
            opening, closing, is_outline = gist(question.store, own_id, hides)
            return SessionPage(
                queries.unclaimed_view(question, session, count),
                restore_command(origin.client, own_id),
                resume_command(origin.client, own_id, origin.cwd) if is_here else None,
                opening,
                closing,
                is_outline,
                {"closing": prose(closing)},
            )

        return ask(self.context, answer_to, first=looking_up(session_id, of_episodes=False))

    def thread(self, session_id: str, agent_id: str, offset: int) -> ThreadPage:
        if offset < 0:
            raise UsageError("`offset` must be at least 0.")

        def answer_to(question: Question) -> ThreadPage:
            session, _ = lookup.session_by_id(question.store, session_id)
            return thread_page(
                question.store, question.projects, session.session_id, agent_id, offset
            )

        return ask(self.context, answer_to, first=looking_up(session_id, of_episodes=False))

    def episode(self, key: str) -> queries.Recalled:
        """Read an episode with its long steps shortened, or with `KEY#N` all of one step."""
        found = queries.recall(self.context, key)
        if isinstance(found, RecalledEpisode) and not found.step:
            found.episode = page_view(found.episode)
        return found

    def whole_text(self, key: str, name: str) -> Prose:
        """Read all of an episode's reply or reasoning, of which a thread has the start."""
        if not isinstance(found := queries.recall(self.context, key), RecalledEpisode):
            raise NotFoundError("That is no episode. Reload the page.")
        return whole_prose(found.episode, name)

    def galaxy(self, criteria: Criteria) -> Galaxy:
        """Lay out the topology, anew after an hour or when a session or claim comes or goes."""
        latest = queries.sessions(self.context, criteria, 1)
        hour = (self._context.clock() - self._began) // timedelta(hours=1)
        with open_stores(self.context, alone=True) as stores:
            rules = stores.visibility.state
        claims = tuple(claim.id for claim in list_claims(self.context, everywhere=True).claims)
        state = tuple(latest.notices), claims, hour, rules
        return self._galaxy_thread.submit(self._galaxy, criteria, latest.total, state).result()

    def alerts(self) -> Alerts:
        """List the failures that running sessions here have just met, and an earlier one fixed."""
        now = self._context.clock()
        with open_stores(self.context, alone=True) as stores:
            found = list(fresh_failures(stores, now))
            state = times.stamp(now)[:16], stores.visibility.state
        known = [
            (fresh, match)
            for fresh in found
            if (match := self._earlier_fixes(fresh.session.session_id, fresh.failure.error, state))
        ]

        def answer_to(question: Question) -> Alerts:
            label = question.projects.label
            return Alerts(
                [
                    Alert(name, f.key, own.session_id, label(own.origin), f.command, f.error, match)
                    for (name, own, f), match in known
                ]
            )

        # The page asks every few seconds, so the fleet store is spared while there is nothing.
        return ask(self.context, answer_to) if known else Alerts()

    def brief(self, scope: str) -> Brief:
        """Make a project's brief. One that only colleagues have worked in has no text."""
        try:
            return briefing.brief(self.context, scope)
        except NotFoundError:
            return Brief("")

    def usage(self, criteria: Criteria, zone_name: str) -> projects.UsageAnswer:
        zone, notices = zone_named(zone_name)
        answer = projects.usage(self.context, criteria, zone)
        answer.notices += notices
        return answer

    def fleet(self) -> FleetPage:
        context = self.context
        described, claims = describe(context), list_claims(context, everywhere=True)
        has_all = not any(notice.code == "local-answer" for notice in claims.notices)
        store = context.dirs.store
        files = [store, store.with_name(f"{store.name}-wal")]
        size = sum(file.stat().st_size for file in files if file.exists())
        here = ThisMachine(context.machine.host, __version__, described.last_sweep, size)
        return FleetPage(described, here, claims.claims, claims.ended, has_all)

    def _galaxy(self, criteria: Criteria, sessions: int, state: object) -> Galaxy:
        """Keep the last galaxy of many sessions. What was kept makes room for it first."""
        if sessions < _MANY:
            return galaxy_of(insight.topology(self.context, criteria))
        if (key := (criteria, sessions, state)) not in self._kept_galaxy:
            self._kept_galaxy.clear()
            with self._one_space:
                self._kept_space.clear()
            memory.release()
            self._kept_galaxy[key] = galaxy_of(insight.topology(self.context, criteria))
        return self._kept_galaxy[key]

    def _earlier_fix(self, session_id: str, error: str, _state: object) -> FailureMatch | None:
        if not error.strip():
            return None
        others = Criteria(own_session=session_id)
        matches = insight.seen_error(self.context, error, others, by_meaning=False).matches
        return next((each for each in matches if each.fix and each.score >= _CLOSE_ENOUGH), None)

    def _gather(
        self,
        stores: Stores,
        sessions: Sequence[Session],
        where: Filter,
        weights: Mapping[str, float],
    ) -> tuple[Space, list[Notice]]:
        """Keep the last space of many sessions for up to ten minutes, while they are the same."""
        if len(sessions) < _MANY:
            return insight.gather_space(stores, sessions, where, weights)
        ids = tuple(session.session_id for session in sessions)
        key = (ids, tuple(weights.items()), times.stamp(self._context.clock())[:15])
        with self._one_space:
            if key not in self._kept_space:
                self._kept_space.clear()
                self._kept_space[key] = insight.gather_space(stores, sessions, where, weights)
            return self._kept_space[key]
