"""Searches the episodes and the project's other records."""

from collections.abc import Callable, Mapping
from itertools import islice

from msgspec import UNSET, structs

from khipumaq import times
from khipumaq.app.about import ProjectRecords, scope_test
from khipumaq.app.asking import Question, ask
from khipumaq.app.context import Context
from khipumaq.claims.subjects import from_top
from khipumaq.events import EventLog
from khipumaq.model import Origin
from khipumaq.notices import without
from khipumaq.search.entries import EntryQuery
from khipumaq.search.entry_hits import MAX_ENTRIES, merged, passes
from khipumaq.search.filters import (
    ALL,
    Criteria,
    UnknownNameError,
    page_of,
    read_period,
)
from khipumaq.search.find import find, lens_weights
from khipumaq.search.hits import Hits
from khipumaq.search.overview import EMPTY
from khipumaq.search.projects import Project
from khipumaq.search.staleness import stale_notices
from khipumaq.text import encodable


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
