"""Searches the episodes and the project's other records."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import cached_property, partial
from itertools import islice

from msgspec import structs

from khipumaq import times
from khipumaq.app.about import InScope, ProjectRecords, scope_test
from khipumaq.app.asking import Question, ask
from khipumaq.app.context import Context
from khipumaq.app.stores import Stores
from khipumaq.app.visibility import Visible
from khipumaq.claims.subjects import from_top
from khipumaq.errors import UsageError
from khipumaq.events import EventLog
from khipumaq.model import REVISION
from khipumaq.notices import Notice, without
from khipumaq.search import lookup, weights
from khipumaq.search.entries import EntryQuery, RankedEntry
from khipumaq.search.entry_hits import MAX_ENTRIES, entry_hit, passes, ranked_passages
from khipumaq.search.filters import ALL, Criteria, UnknownNameError, page_of, read_period
from khipumaq.search.find import ORDERS, SPEAKERS, Request, Search, fetch_together, lens_weights
from khipumaq.search.hits import Hit, Hits
from khipumaq.search.overview import EMPTY
from khipumaq.search.passages import Ranked
from khipumaq.search.projects import Project, without_project
from khipumaq.search.staleness import stale_notices
from khipumaq.store.local import PARSED_BY
from khipumaq.store.protocol import EVERYTHING, NOTHING, Filter
from khipumaq.store.sqlite import SqliteStore
from khipumaq.text import encodable, one_line

_OLD_INDEX = Notice(
    "incomplete",
    "An earlier khipumaq made the index, which cannot tell who said what. Run `khipumaq sweep`.",
)


def search(
    context: Context,
    text: str,
    criteria: Criteria,
    limit: int = 10,
    offset: int = 0,
    lenses: Mapping[str, float] | None = None,
    highlights: bool = False,
    session: str | None = None,
    said_by: str | None = None,
    order: str | None = None,
) -> Hits:
    """Find episodes, and among them the project's notes, rules, decisions, commits and claims.

    Where the criteria have no scope, the caller's project is favoured.
    """
    text, now = encodable(text).strip(), context.clock()
    # With nothing else to list by, an empty query is one that has no word.
    text = text or ("" if session or said_by or order else "?")
    request = Request(
        text,
        EVERYTHING,
        times.today(now),
        page_of(limit, offset),
        lens_weights(lenses or {}),
        _one_of("said_by", said_by, list(SPEAKERS)),
        _one_of("order", order, ORDERS),
        with_highlights=highlights,
    )
    period = read_period(criteria, now)
    searches: list[_Search] = []
    session = encodable(session or "").strip()

    def answer_to(question: Question) -> Hits:
        searches.append(_Search(question, request, criteria, session))
        return searches[-1].hits()

    def look_up(stores: Stores) -> None:
        if session:
            lookup.sessions_starting(_store_with(session, stores), session)

    answer = ask(context, answer_to, text, criteria.scope, [look_up])
    keys, scope = [hit.key for hit in answer.hits], searches[-1].scope_to_log
    EventLog(context.dirs.event_log).searched(text, scope, *period, answer.total, keys)
    return answer


def _store_with(session: str, stores: Stores) -> Visible:
    """Try this machine's store first: the fleet store must not hear of a local-only session."""
    return stores.own if lookup.sessions_starting(stores.own, session) else stores.store


def _one_of(name: str, value: str | None, choices: Sequence[str]) -> str:
    if (chosen := (value or "").strip().lower()) and chosen not in choices:
        raise UsageError(
            f"`{name}` cannot be {one_line(chosen, 30)!r}. Use {' or '.join(choices)}."
        )
    return chosen


def _is_outdated(local: SqliteStore) -> bool:
    is_upgraded = local.value(PARSED_BY) == str(REVISION)
    return not is_upgraded and any(chain.revision < REVISION for chain in local.chains())


class _Records:
    """The notes, claims, rules, decisions and commits that match."""

    def __init__(self, question: Question, request: Request, criteria: Criteria) -> None:
        self._records, checkout, text = ProjectRecords(question), question.checkout, request.text
        self._criteria, self._lenses = criteria, request.lenses
        self._period = read_period(criteria, question.now)
        tests = [scope_test(scope, question) for scope in criteria.scopes]
        self._in_scope: InScope = lambda project: any(test(project) for test in tests)
        is_path = "/" in text and "\n" not in text
        words = from_top(text, checkout.folder, checkout.top) if is_path else text
        self._query = EntryQuery(words, question.claims.analyzer)
        self.wanted = self._query.wanted
        if self._in_scope(checkout.project):
            self._records.read_repository(self._query.paths)
        self.notices = self._records.notices(is_about_files=False)

    def asks(self) -> list[Callable[[], object]]:
        return self._records.asks(self._query, self._in_scope)

    def count(self) -> tuple[int, int]:
        return len(self._found), sum(each.share == 1 for each in self._found.values())

    def ranked(self) -> Iterator[Ranked]:
        return ranked_passages(list(self._found.values()), self._query, self._lenses)

    def hit(self, passages: Sequence[Ranked], best: float) -> Hit:
        return entry_hit(self._found[passages[0].source.key].entry, passages, best, self._query)

    @cached_property
    def _found(self) -> dict[str, RankedEntry]:
        passing = (
            each
            for each in self._records.gather(self._query, self._in_scope, self._period)
            if passes(each.entry, self._criteria, self._period)
            and self._records.is_shown(each.entry)
        )
        return {each.entry.key: each for each in islice(passing, MAX_ENTRIES)}


class _Search:
    def __init__(
        self, question: Question, request: Request, criteria: Criteria, session: str
    ) -> None:
        self._question, self._request, self._criteria = question, request, criteria
        self._session, self._filter = session, question.claim_filter
        self.scope_to_log, self._stays_here = criteria.scope or ALL, False

    def hits(self) -> Hits:
        question, request, stores = self._question, self._request, self._question.stores
        is_of_all = not (self._session or request.said_by or request.order == "newest")
        records = (
            _Records(question, request, self._criteria) if is_of_all and request.text else None
        )
        where, lacks = NOTHING, [EMPTY]
        try:
            if question.origins:
                where, lacks = self._where(), []
            else:
                self.scope_to_log = ALL
        except UnknownNameError as error:
            # Only names that the store knows go into the log; others could be anything.
            self.scope_to_log, lacks = "", [error.notice]
        words, notices = stores.fit_to_send(request.text)
        request = self._favouring(replace(request, text=words, where=where))
        answer = self._unclaimed(request, records)
        if lacks and not answer.hits:
            answer.notices = lacks
        answer.notices += notices + stores.gap_notices(question.now)
        if not lacks:
            answer.notices += stale_notices(stores.own, question.context.dirs, question.now)
        if (request.said_by or not request.text) and _is_outdated(stores.local):
            answer.notices.append(_OLD_INDEX)
        answer.notices += records.notices if records else ()
        return answer

    def _where(self) -> Filter:
        question, where = self._question, self._question.filter_for(self._criteria)
        if not self._session:
            return where
        stores = question.stores
        session, _ = lookup.session_by_id(_store_with(self._session, stores), self._session)
        own = stores.local.session(session.session_id)
        self._stays_here = bool(own and stores.stays_here(own.origin))
        return structs.replace(where, session_id=session.session_id, without="")

    def _favouring(self, request: Request) -> Request:
        """Favour the project that the question names, or else the caller's if it has no scope."""
        question, scope = self._question, request.where.projects
        rest, named = without_project(request.text, question.projects)
        if named and set(named).issuperset(scope):
            return replace(
                request,
                text=rest,
                favoured_projects=() if scope else named,
                favour=weights.NAMED_PROJECT,
            )
        if self._criteria.scope or question.checkout.is_outside_projects:
            return request
        return replace(request, favoured_projects=self._pairs(question.checkout.is_of))

    def _unclaimed(self, request: Request, records: _Records | None) -> Hits:
        """Search what is not claimed. For a claimed subject, other projects fill the page."""
        if self._filter.may_bypass or not self._filter.has_asked:
            return self._found(request, records)
        # This tells of the claims in whose projects something would have been found.
        claimed = replace(self._only(request, self._filter.is_asked), page=slice(0, 1))
        rest = self._only(request, lambda project: not self._filter.is_asked(project))
        both = [partial(self._search, claimed, None), partial(self._search, rest, records)]
        fetch_together(self._question.store, both, *(records.asks() if records else ()))
        self._found(claimed, None)
        answer = self._found(rest, records)
        # It would speak of the claimed project as one that the filters left out.
        answer.notices = without(answer.notices, "no-match")
        return answer

    def _only(self, request: Request, test: Callable[[Project], bool]) -> Request:
        pairs = self._pairs(test)
        left = tuple(pair for pair in pairs if pair in (request.where.projects or pairs))
        favoured = tuple(pair for pair in request.favoured_projects if pair in left)
        where = structs.replace(request.where, projects=left) if left else NOTHING
        return replace(request, where=where, favoured_projects=favoured)

    def _pairs(self, test: Callable[[Project], bool]) -> tuple[tuple[str, str], ...]:
        projects = {Project.of(origin) for origin in self._question.origins}
        return tuple(sorted((each.name, each.repository) for each in projects if test(each)))

    def _search(self, request: Request, records: _Records | None) -> Search:
        question, stores, where = self._question, self._question.stores, request.where
        store = stores.own if where == NOTHING or self._stays_here else stores.store_for(where)
        return Search(store, request, question.projects, self._filter, records)

    def _found(self, request: Request, records: _Records | None) -> Hits:
        settings = None if request.where == NOTHING else self._question.stores.settings
        return self._search(request, records).hits(settings)
