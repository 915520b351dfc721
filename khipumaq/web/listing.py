"""Lists of sessions: where one stands in them, its part in a period, and who can read it."""

from collections.abc import Sequence
from datetime import datetime, timedelta
from functools import partial

from msgspec import UNSET, UnsetType, field, structs

from khipumaq import times
from khipumaq.app.asking import Question, ask, ask_within
from khipumaq.app.context import Context
from khipumaq.app.queries import active_sessions
from khipumaq.model import Session
from khipumaq.results import QueryAnswer
from khipumaq.search.filters import Criteria, page_of
from khipumaq.search.results import SessionView, session_view
from khipumaq.store.protocol import Filter, Readable

_INSTANT = timedelta(milliseconds=1)


class ListedSession(SessionView, kw_only=True):
    # When it was last active within the period asked for.
    active: str
    # Its first episode within the period, if it began earlier.
    first_key: str | UnsetType = UNSET


class Listing(QueryAnswer):
    total: int = 0
    offset: int = 0
    next_offset: int | None = None
    sessions: list[ListedSession] = field(default_factory=list)

    @property
    def found_nothing(self) -> bool:
        return not self.total


class Audiences(QueryAnswer):
    """Who can read each session. None where there is no fleet."""

    # By its id: `colleague`, `shared`, `partly shared`, `private` or `local`.
    sessions: dict[str, str] | None


def listing(context: Context, criteria: Criteria, limit: int, offset: int, at: str) -> Listing:
    """List a page of sessions, the last active first. With `at`, the page that has that one."""
    page_of(limit, offset)

    def answer_to(question: Question, where: Filter) -> Listing:
        store = question.store
        # The store's order is by their ends, which is wrong for any that went on after the period.
        if where.until and store.count_sessions(structs.replace(where, since=where.until)):
            total, views = _page(question, where, store.count_sessions(where), 0)
            views.sort(key=lambda view: view.active, reverse=True)
            place = next((n for n, view in enumerate(views) if view.session_id == at), 0)
            start = place // limit * limit if at else offset
            views = views[start : start + limit]
        else:
            start = _place_of(store, where, at) // limit * limit if at else offset
            total, views = _page(question, where, limit, start)
        return Listing(total, start, start + limit if start + limit < total else None, views)

    return ask_within(context, criteria, answer_to, Listing)


def _page(
    question: Question, where: Filter, limit: int, offset: int
) -> tuple[int, list[ListedSession]]:
    store = question.store
    total, rows = active_sessions(store, where, limit, offset)
    beyond = [session.session_id for session, _ in rows if _reaches_beyond(session, where)]
    store.together([partial(store.members, each) for each in beyond])
    return total, [_listed(question, *row, where) for row in rows]


def _place_of(store: Readable, where: Filter, session_id: str) -> int:
    """Return how many sessions the list has before this one, or 0 if it is not in the list."""
    found = store.sessions(structs.replace(where, session_id=session_id), 1)
    if not found:
        return 0
    ended = found[0][0].ended
    as_late = store.count_sessions(structs.replace(where, since=ended))
    after = times.stamp(datetime.fromisoformat(ended) + _INSTANT)
    first = store.count_sessions(structs.replace(where, since=after))
    _, rows = active_sessions(store, where, max(1, as_late - first), first)
    ids = [session.session_id for session, _ in rows]
    return first + ids.index(session_id) if session_id in ids else 0


def _reaches_beyond(session: Session, period: Filter) -> bool:
    return not (period.covers(session.started) and period.covers(session.ended))


def _listed(question: Question, session: Session, count: int, period: Filter) -> ListedSession:
    view = structs.asdict(session_view(session, count, question.projects))
    listed = ListedSession(**view, active=session.ended)
    if _reaches_beyond(session, period):
        within = [m for m in question.store.members(session.session_id) if period.covers(m.ts)]
        if not period.covers(session.ended):
            listed.active = within[-1].ts if within else session.started
        if within and session.started < period.since:
            listed.first_key = within[0].key
    return listed


def audiences(context: Context, session_ids: Sequence[str]) -> Audiences:
    """Tell who can read these sessions, as far as that is known while the fleet store is away."""

    def answer_to(question: Question) -> Audiences:
        stores, privacy = question.stores, question.stores.visibility.privacy
        if not stores.database:
            return Audiences(None)
        wanted = Filter(sessions=tuple(session_ids))
        # This machine's store comes first: the fleet store must not hear of a local-only session.
        here = (stores.local.session(s.session_id) for s, _ in _rows(stores.own, wanted))
        kept = [s for s in here if s and privacy.is_local_only(s.origin)]
        found = {s.session_id: "local" for s in kept}
        unsent = {s.session_id for s in kept if privacy.is_local_only(s.origin.without_places())}
        if not stores.fleet:
            return Audiences(dict.fromkeys(unsent, "local"))
        wanted = Filter(sessions=tuple(each for each in session_ids if each not in unsent))
        shared = {s.session_id: count for s, count in _rows(stores.fleet.shared, wanted)}
        for session, _ in _rows(question.store, wanted):
            name = session.session_id
            if question.projects.colleague(session.origin):
                found[name] = "colleague"
            elif name in shared:
                count = len(stores.local.members(name))
                found[name] = "partly shared" if shared[name] < count else "shared"
            else:
                found[name] = "private"
        return Audiences(found)

    return ask(context, answer_to)


def _rows(store: Readable, where: Filter) -> list[tuple[Session, int]]:
    return store.sessions(where, len(where.sessions)) if where.sessions else []
