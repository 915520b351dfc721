"""The queries that read the record."""

import math
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING

from msgspec import structs

from khipumaq.app.about import KEY_KINDS, ProjectRecords
from khipumaq.app.asking import Question, ask, ask_within, looking_up
from khipumaq.app.context import Context
from khipumaq.app.stores import AskFirst, open_stores
from khipumaq.errors import EmptyStoreError, NotFoundError, UsageError
from khipumaq.events import EventLog
from khipumaq.model import Episode, Session
from khipumaq.notices import Notice
from khipumaq.search import lookup
from khipumaq.search.audit import Audit, openings, unknown_records
from khipumaq.search.entry_hits import whole_item
from khipumaq.search.filters import (
    Criteria,
    page_of,
    require_range,
)
from khipumaq.search.outline import Outline, outline_of
from khipumaq.search.overview import EMPTY
from khipumaq.search.projects import Project
from khipumaq.search.results import (
    Conversation,
    EpisodeView,
    RecalledEntry,
    RecalledEpisode,
    Refused,
    Said,
    SessionList,
    SessionView,
    episode_view,
    said,
    session_view,
)
from khipumaq.search.sequel import members_read_ahead, sequel_of
from khipumaq.search.standup import DaysWork, StandUp, by_day, work_of
from khipumaq.store.protocol import NO_LIMIT, Filter, Readable
from khipumaq.text import counted, encodable, one_line

if TYPE_CHECKING:
    from khipumaq.search.handover import Handover

MAX_CONTEXT = 100
_TYPE_LENGTH = 100
_SEQUEL_LENGTH = 400

Recalled = RecalledEpisode | Outline | RecalledEntry | Refused


def recall(context: Context, key: str, neighbours: int = 0) -> Recalled:
    """Read what a key names: an episode, its step `KEY#N`, a session in outline, or an entry.

    An episode comes with so many `neighbours` on each side.
    """
    require_range("context", neighbours, 0, MAX_CONTEXT)
    key, events = encodable(key).strip(), EventLog(context.dirs.event_log)

    def answer_to(question: Question) -> Recalled:
        if key.startswith(KEY_KINDS):
            return _entry(question, key)
        _, step = lookup.split_step(key)
        find = lookup.episode_or_session if step is None else lookup.episode_by_key
        try:
            found = find(question.store, key)
        except NotFoundError:
            events.recalled(key)
            if question.origins:
                raise
            raise EmptyStoreError(EMPTY.text) from None
        if not isinstance(found, Episode):
            return outline(question, *found)
        if question.claim_filter.hides_episode(found):
            return Refused(found.key)
        answer = _with_sequel(question, found, neighbours)
        return answer if step is None else _only_step(answer, step)

    answer = ask(context, answer_to, first=_first(key))
    if isinstance(answer, Outline):
        found = answer.session.session_id
    else:
        found = answer.episode.key if isinstance(answer, RecalledEpisode) else answer.key
    # The key of a passage names its file, which is not for the log.
    events.recalled(found, found=not found.startswith("file:"))
    return answer


def _first(key: str) -> list[AskFirst]:
    return [] if key.strip().startswith(KEY_KINDS) else looking_up(key)


def outline(question: Question, session: Session, count: int) -> Outline:
    """Outline a session, without what the caller may not see or another agent has claimed."""
    view, episodes = unclaimed_view(question, session, count), _episodes_of(question, session)
    return outline_of(view, episodes, question.claim_filter.hides_episode)


def unclaimed_view(question: Question, session: Session, count: int) -> SessionView:
    """Describe a session, without its title if another agent has claimed that subject."""
    view = session_view(session, count, question.projects)
    if question.claim_filter.hides(Project.of(session.origin), session.title):
        view.title = ""
    return view


def _episodes_of(question: Question, session: Session) -> list[Episode]:
    store = question.store
    found = store.get([member.key for member in store.members(session.session_id)])
    return list({episode.key: episode for episode in found.values()}.values())


def _entry(question: Question, key: str) -> RecalledEntry | Refused:
    records = ProjectRecords(question)
    entry, notices = records.entry(key)
    if not records.is_shown(entry):
        return Refused(entry.key)
    return structs.replace(whole_item(entry), notices=notices)


def _with_sequel(question: Question, episode: Episode, count: int) -> RecalledEpisode:
    store, projects = question.store, question.projects
    members = members_read_ahead(store, episode, count)
    end, next_turns = sequel_of(store, episode, members)

    def shown(other: Episode, text: str) -> Said | None:
        is_hidden = question.claim_filter.hides_episode(other)
        return None if is_hidden else said(other, text, _SEQUEL_LENGTH)

    answer = RecalledEpisode(
        episode_view(episode, projects),
        turn_end=end.key,
        conclusion=None if end is episode else shown(end, end.response),
        next_prompts=[words for each in next_turns if (words := shown(each, each.user_message))],
    )
    if count:
        earlier, later = lookup.neighbours(members, episode)
        answer.before, answer.after = (
            [episode_view(other, projects) for other in store.get(keys).values()]
            for keys in (earlier[-count:], later[:count])
        )
    return answer


def _only_step(answer: RecalledEpisode, number: int) -> RecalledEpisode:
    steps, key = answer.episode.steps, lookup.short_key(answer.episode.key)
    if not 1 <= number <= len(steps):
        raise NotFoundError(
            f"There is no step {number}: {key} has {counted(len(steps), 'step')}, counted from 1."
        )
    answer.episode.steps, answer.step = [steps[number - 1]], number
    return answer


def sessions(context: Context, criteria: Criteria, limit: int = 50, offset: int = 0) -> SessionList:
    """List sessions, the most recently active first."""
    page = page_of(limit, offset)

    def answer_to(question: Question, where: Filter) -> SessionList:
        total, rows = active_sessions(question.store, where, limit, offset)
        views = [session_view(*row, question.projects) for row in rows]
        return SessionList(total, page.stop if page.stop < total else None, views)

    return ask_within(context, criteria, answer_to, SessionList)


def active_sessions(
    store: Readable, where: Filter, limit: int, offset: int
) -> tuple[int, list[tuple[Session, int]]]:
    """Count the sessions that were active within the filter's period, and return a page of them."""
    idle = _idle_sessions(store, where)
    # They may stand anywhere before the page.
    skipped = 0 if idle else offset
    total = partial(store.count_sessions, where)
    rows = partial(store.sessions, where, offset + limit + len(idle) - skipped, skipped)
    store.together([total, rows])
    active = [row for row in rows() if row[0].session_id not in idle]
    return total() - len(idle), active[offset - skipped :][:limit]


def _idle_sessions(store: Readable, where: Filter) -> set[str]:
    """Return the sessions that began before the period and went on after it, but not within it."""
    if not (where.since and where.until):
        return set()
    around = structs.replace(where, since=where.until, until=where.since)
    ids = [session.session_id for session, _ in store.sessions(around, NO_LIMIT)]
    store.together([partial(store.members, each) for each in ids])
    return {each for each in ids if not any(where.covers(m.ts) for m in store.members(each))}


def stand_up(context: Context, criteria: Criteria, limit: int = 50, offset: int = 0) -> StandUp:
    """Tell what the sessions that `sessions` lists did within the period, by day and project."""
    page = page_of(limit, offset)

    def answer_to(question: Question, where: Filter) -> StandUp:
        store, hides = question.store, question.claim_filter.hides_episode
        total, rows = active_sessions(store, where, limit, offset)
        members = [partial(store.members, session.session_id) for session, _ in rows]
        store.together(members)
        if question.stores.fleet:
            store.read_ahead([member.key for each in members for member in each()])
        work: list[DaysWork] = []
        for session, count in rows:
            view = unclaimed_view(question, session, count)
            work += work_of(view, _episodes_of(question, session), where, hides)
        views = [session_view(*row, question.projects) for row in rows]
        return StandUp(total, page.stop if page.stop < total else None, views, by_day(work))

    return ask_within(context, criteria, answer_to, StandUp)


def show(context: Context, key: str) -> Conversation | RecalledEntry | Refused:
    """Read a whole session, by its id or by the key of one of its episodes, or else an entry."""
    key = encodable(key).strip()

    def answer_to(question: Question) -> Conversation | RecalledEntry | Refused:
        if key.startswith(KEY_KINDS):
            return _entry(question, key)
        session, count = lookup.session_of(question.store, key)
        views = [episode_view(each, question.projects) for each in _episodes_of(question, session)]
        return Conversation(session_view(session, count, question.projects), views)

    return ask(context, answer_to, first=_first(key))


def show_outline(context: Context, key: str) -> Outline:
    """Outline a session, by its id or by the key of one of its episodes."""
    return ask(context, lambda asked: outline(asked, *_session_of(asked, key)), first=_first(key))


def hand_over(context: Context, key: str, with_steps: bool = True) -> "Handover":
    """Write a session as Markdown, by its id or by the key of one of its episodes."""
    # The Markdown parser takes longer to load than most queries take to run.
    from khipumaq.search.handover import handover

    def answer_to(question: Question) -> "Handover":
        session, count = _session_of(question, key)
        episodes, hides = _episodes_of(question, session), question.claim_filter.hides_episode
        summary = outline_of(unclaimed_view(question, session, count), episodes, hides)
        return handover(summary, [each for each in episodes if not hides(each)], with_steps)

    return ask(context, answer_to, first=_first(key))


def _session_of(question: Question, key: str) -> tuple[Session, int]:
    if (key := encodable(key).strip()).startswith(KEY_KINDS):
        raise UsageError(
            f"{one_line(key, 80)!r} is not of a session. Leave out --outline and --markdown to"
            " read it."
        )
    return lookup.session_of(question.store, key)


def audit(context: Context, limit: int) -> Audit:
    """Report on this machine's transcripts, whose parsers are this khipumaq's."""
    page = page_of(limit, 0)

    def answer_to(question: Question) -> Audit:
        stores, rules = question.stores, question.stores.visibility
        prompts, found = openings(stores.own, page)
        chains = (
            chain
            for chain in stores.local.chains()
            if not rules.hides_project(chain.origin)
            and not any(map(rules.hides_part_of, chain.session_ids))
        )
        unknown = unknown_records(stores.local, chains)
        for each in unknown:
            each.type = one_line(rules.redactor.text(each.type), _TYPE_LENGTH)
        return Audit(prompts, found, unknown)

    return ask(context, answer_to)


def dump(context: Context, on_notice: Callable[[Notice], None]) -> Iterator[EpisodeView]:
    """Yield every episode. It is for a shell, from which claims withhold nothing.

    Once the fleet store has begun to answer, its failure is raised.
    """
    with open_stores(replace(context, fleet_seconds=math.inf)) as stores:
        gaps = stores.gap_notices(context.clock())
        for notice in stores.failure_notices + gaps + stores.privacy_notices:
            on_notice(notice)
        projects = stores.projects(stores.store.origins())
        for episode in stores.store.episodes():
            yield episode_view(episode, projects)
