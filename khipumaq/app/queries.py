"""The queries that read the record."""

import math
from collections.abc import Callable, Iterator
from dataclasses import replace

from msgspec import structs

from khipumaq.app.about import KEY_KINDS, ProjectRecords
from khipumaq.app.asking import Question, ask, ask_within
from khipumaq.app.context import Context
from khipumaq.app.stores import open_stores
from khipumaq.errors import EmptyStoreError, NotFoundError
from khipumaq.events import EventLog
from khipumaq.model import Episode
from khipumaq.notices import Notice
from khipumaq.search import lookup
from khipumaq.search.audit import Audit, openings, unknown_records
from khipumaq.search.entry_hits import whole_item
from khipumaq.search.filters import (
    Criteria,
    page_of,
    require_range,
)
from khipumaq.search.overview import EMPTY
from khipumaq.search.projects import Projects
from khipumaq.search.results import (
    Conversation,
    EpisodeView,
    RecalledEntry,
    RecalledEpisode,
    Refused,
    SessionList,
    episode_view,
    session_view,
)
from khipumaq.store.protocol import Filter
from khipumaq.text import encodable, one_line

MAX_CONTEXT = 100
_TYPE_LENGTH = 100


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
