"""The queries that search and read the record."""

import math
from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace
from itertools import islice

from msgspec import UNSET, structs

from khipumaq import times
from khipumaq.app.about import KEY_KINDS, ProjectRecords, scope_test
from khipumaq.app.asking import Question, ask, ask_within
from khipumaq.app.context import Context
from khipumaq.app.stores import open_stores
from khipumaq.claims.subjects import from_top
from khipumaq.errors import EmptyStoreError, NotFoundError
from khipumaq.events import EventLog
from khipumaq.model import Episode, Origin
from khipumaq.notices import Notice, without
from khipumaq.search import lookup
from khipumaq.search.audit import Audit, openings, unknown_records
from khipumaq.search.entries import EntryQuery
from khipumaq.search.entry_hits import MAX_ENTRIES, merged, passes, whole_item
from khipumaq.search.filters import (
    ALL,
    Criteria,
    UnknownNameError,
    page_of,
    read_period,
    require_range,
)
from khipumaq.search.find import find, lens_weights
from khipumaq.search.overview import EMPTY
from khipumaq.search.projects import Project, Projects
from khipumaq.search.results import (
    Conversation,
    EpisodeView,
    Hits,
    RecalledEntry,
    RecalledEpisode,
    Refused,
    SessionList,
    episode_view,
    session_view,
)
from khipumaq.search.staleness import stale_notices
from khipumaq.store.protocol import Filter
from khipumaq.text import encodable, one_line

MAX_CONTEXT = 100
_TYPE_LENGTH = 100


def search(
    context: Context,
    text: str,
    criteria: Criteria,
    limit: int = 10,
    offset: int = 0,
    lenses: Mapping[str, float] | None = None,
    highlights: bool = False,
) -> Hits:
    """Find episodes, and among them the project's notes, rules, decisions, commits and claims."""
    text, page, weights = encodable(text), page_of(limit, offset), lens_weights(lenses or {})
    period = read_period(criteria, context.clock())
    searches: list[_Search] = []

    def answer_to(question: Question) -> Hits:
        searches.append(_Search(question, text, criteria, weights))
        return searches[-1].hits(page)

    answer = ask(context, answer_to, text, criteria.scope)
    for hit in () if highlights else answer.hits:
        hit.highlights = UNSET
    keys, scope = [hit.key for hit in answer.hits], searches[-1].scope_to_log
    EventLog(context.dirs.event_log).searched(text, scope, *period, answer.total, keys)
    return answer


class _Search:
    def __init__(
        self, question: Question, text: str, criteria: Criteria, weights: Mapping[str, float]
    ) -> None:
        self._question, self._text, self._criteria = question, text, criteria
        self._weights, self._filter = weights, question.claim_filter
        self.scope_to_log = criteria.scope or ALL

    def hits(self, page: slice) -> Hits:
        question, text, criteria = self._question, self._text, self._criteria
        records, checkout = ProjectRecords(question), question.checkout
        in_scope = scope_test(criteria.scope, question)
        is_path = "/" in text and "\n" not in text
        words = from_top(text, checkout.folder, checkout.top) if is_path else text
        wanted = EntryQuery(words, question.claims.analyzer)
        if in_scope(checkout.project):
            records.read_repository(wanted.paths)
        period = read_period(criteria, question.now)
        passing = (
            each
            for each in records.gather(wanted, in_scope)
            if passes(each.entry, criteria, period) and records.is_shown(each.entry)
        )
        answer = merged(list(islice(passing, MAX_ENTRIES)), wanted, page, self._unclaimed_episodes)
        self._withhold_episodes(answer)
        answer.notices += records.notices(is_about_files=False)
        return answer

    def _unclaimed_episodes(self, page: slice) -> Hits:
        """Search the unclaimed episodes. For a claimed subject, other projects fill the page."""

        def is_unclaimed(origin: Origin) -> bool:
            return not self._filter.is_asked(Project.of(origin))

        if self._filter.may_bypass or not self._filter.has_asked:
            return self._episodes(page)
        self._withhold_episodes(
            self._episodes(slice(0, 1), lambda origin: not is_unclaimed(origin))
        )
        answer = self._episodes(page, is_unclaimed)
        # It would speak of the claimed project as one that the filters left out.
        answer.notices = without(answer.notices, "no-match")
        return answer

    def _episodes(self, page: slice, only: Callable[[Origin], bool] | None = None) -> Hits:
        """Search the episodes. `only` narrows the scope to some projects."""
        question, stores, now = self._question, self._question.stores, self._question.now
        if not question.origins:
            self.scope_to_log = ALL
            return Hits(notices=[EMPTY, *stores.gap_notices(now)])
        try:
            where = question.filter_for(self._criteria)
        except UnknownNameError as error:
            # Only names that the store knows go into the log; others could be anything.
            self.scope_to_log = ""
            return Hits(notices=[error.notice, *stores.gap_notices(now)])
        if only:
            pairs = {(each.project, each.repository) for each in filter(only, question.origins)}
            if not (left := pairs.intersection(where.projects or pairs)):
                return Hits(notices=stores.gap_notices(now))
            where = structs.replace(where, projects=tuple(sorted(left)))
        words, notices = stores.fit_to_send(self._text)
        store, projects = stores.store_for(where), question.projects
        answer = find(
            store, words, where, projects, page, self._weights, times.today(now), stores.settings
        )
        answer.notices += notices + stores.gap_notices(now)
        answer.notices += stale_notices(stores.store, question.context.dirs, now)
        return answer

    def _withhold_episodes(self, answer: Hits) -> None:
        if not self._filter:
            return
        episodes = self._question.store.get([h.key for h in answer.hits if h.kind == "episode"])
        kept = [
            hit
            for hit in answer.hits
            if not (
                hit.key in episodes and self._filter.hides_episode(episodes[hit.key], hit.snippet)
            )
        ]
        answer.total -= len(answer.hits) - len(kept)
        answer.total_all = min(answer.total_all, answer.total)
        answer.hits = kept


def recall(
    context: Context, key: str, neighbours: int = 0
) -> RecalledEpisode | RecalledEntry | Refused:
    """Read what a hit's key names. An episode comes with so many `neighbours` on each side."""
    require_range("context", neighbours, 0, MAX_CONTEXT)
    key, events = encodable(key).strip(), EventLog(context.dirs.event_log)

    def answer_to(question: Question) -> RecalledEpisode | RecalledEntry | Refused:
        if key.startswith(KEY_KINDS):
            records = ProjectRecords(question)
            entry, notices = records.entry(key)
            if not records.is_shown(entry):
                return Refused(entry.key)
            return structs.replace(whole_item(entry), notices=notices)
        try:
            episode = lookup.episode_by_key(question.store, key)
        except NotFoundError:
            events.recalled(key)
            if question.origins:
                raise
            raise EmptyStoreError(EMPTY.text) from None
        if question.claim_filter.hides_episode(episode):
            return Refused(episode.key)
        return _with_neighbours(question, episode, neighbours)

    answer = ask(context, answer_to)
    found = answer.episode.key if isinstance(answer, RecalledEpisode) else answer.key
    # The key of a passage names its file, which is not for the log.
    events.recalled(found, found=not found.startswith("file:"))
    return answer


def _with_neighbours(question: Question, episode: Episode, count: int) -> RecalledEpisode:
    store, projects = question.store, question.projects
    earlier, later = lookup.neighbours(store, episode)
    answer = RecalledEpisode(
        episode_view(episode, projects), lookup.turn_end(store, episode, later)
    )
    if count:
        answer.before, answer.after = (
            [episode_view(other, projects) for other in store.get(keys).values()]
            for keys in (earlier[-count:], later[:count])
        )
    return answer


def sessions(context: Context, criteria: Criteria, limit: int = 50, offset: int = 0) -> SessionList:
    """List sessions, the most recently active first."""
    page = page_of(limit, offset)

    def answer_to(question: Question, where: Filter) -> SessionList:
        total, rows = (
            question.store.count_sessions(where),
            question.store.sessions(where, limit, offset),
        )
        views = [session_view(*row, question.projects) for row in rows]
        return SessionList(total, page.stop if page.stop < total else None, views)

    return ask_within(context, criteria, answer_to, SessionList)


def show(context: Context, session_id: str) -> Conversation:
    """Read a whole session."""

    def answer_to(question: Question) -> Conversation:
        store, projects = question.store, question.projects
        session, count = lookup.session_by_id(store, session_id)
        found = store.get([member.key for member in store.members(session.session_id)])
        episodes = {episode.key: episode for episode in found.values()}.values()
        views = [episode_view(episode, projects) for episode in episodes]
        return Conversation(session_view(session, count, projects), views)

    return ask(context, answer_to)


def audit(context: Context, limit: int) -> Audit:
    """Report on this machine's transcripts, whose parsers are this khipumaq's."""
    page = page_of(limit, 0)

    def answer_to(question: Question) -> Audit:
        stores, rules = question.stores, question.stores.visibility
        found = openings(stores.own.episodes())
        chains = (
            chain
            for chain in stores.local.chains()
            if not rules.hides_project(chain.origin)
            and not any(map(rules.hides_part_of, chain.session_ids))
        )
        unknown = unknown_records(stores.local, chains)
        for each in unknown:
            each.type = one_line(rules.redactor.text(each.type), _TYPE_LENGTH)
        return Audit(sum(each.count for each in found), found[page], unknown)

    return ask(context, answer_to)


def dump(context: Context, on_notice: Callable[[Notice], None]) -> Iterator[EpisodeView]:
    """Yield every episode. It is for a shell, from which claims withhold nothing.

    Once the fleet store has begun to answer, its failure is raised.
    """
    with open_stores(replace(context, fleet_seconds=math.inf)) as stores:
        gaps = stores.gap_notices(context.clock())
        for notice in stores.failure_notices + gaps + stores.privacy_notices:
            on_notice(notice)
        projects = Projects(stores.store.origins(), stores.settings.joins)
        for episode in stores.store.episodes():
            yield episode_view(episode, projects)
