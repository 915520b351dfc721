"""Runs a query, so that it reads only what the caller may see and withholds what is claimed."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cached_property
from typing import TypeVar

from khipumaq.app.claim_filter import ClaimFilter
from khipumaq.app.context import Context
from khipumaq.app.stores import AskFirst, Stores, with_stores
from khipumaq.app.visibility import Visible
from khipumaq.claims.claims import Claims
from khipumaq.claims.ledger import Claim
from khipumaq.model import Origin
from khipumaq.notes.notes import Notes
from khipumaq.repo.checkout import Checkout
from khipumaq.results import QueryAnswer
from khipumaq.search import lookup
from khipumaq.search.filters import HERE, Criteria, UnknownNameError, read_filter, read_period
from khipumaq.search.overview import EMPTY
from khipumaq.search.projects import Projects
from khipumaq.store.protocol import Filter
from khipumaq.system.machine import this_machine
from khipumaq.text import encodable

_Answer = TypeVar("_Answer", bound=QueryAnswer)


class Request:
    """One query or command while it runs: the stores, and the caller's project."""

    def __init__(self, context: Context, stores: Stores) -> None:
        self.context, self.stores, self.now = context, stores, context.clock()

    @property
    def store(self) -> Visible:
        return self.stores.store

    @cached_property
    def origins(self) -> list[Origin]:
        return self.store.origins()

    @cached_property
    def projects(self) -> Projects:
        return self.stores.projects(self.origins)

    @cached_property
    def checkout(self) -> Checkout:
        context, rules = self.context, self.stores.visibility
        try:
            machine = context.machine
        except OSError:
            machine = this_machine(context.dirs, machine_id="unknown")
        private = rules.callers_private_places
        settings = self.stores.settings
        return Checkout(context.caller, machine, settings, rules.privacy, rules.redactor, private)

    @cached_property
    def notes(self) -> Notes:
        stores = self.stores
        own = stores.fleet.own if stores.fleet else None
        return Notes(self.checkout, stores.local, stores.remote, own, stores.visibility.cards)

    def read_claims(self, renew: bool = True) -> Claims:
        """Read the claims that stand, and with `renew` prolong the caller's own."""
        return Claims(self.checkout, self.stores.fleet, self.now, self._hides_claim).read(renew)

    def filter_for(self, criteria: Criteria) -> Filter:
        """Turn the criteria into a filter for the store.

        Raises UnknownNameError if the criteria name something that the store lacks.
        """
        first, *others = map(self.scope_named, criteria.scopes)
        criteria = replace(criteria, scope=first, other_scopes=tuple(others))
        return read_filter(criteria, read_period(criteria, self.now), self.origins, self.projects)

    def scope_named(self, scope: str) -> str:
        """Return the scope, or for `.` the name of the caller's project."""
        if scope.strip() != HERE:
            return scope
        return f"project:{self.projects.label_of(self.checkout.project)}"

    def _hides_claim(self, claim: Claim, claims: Claims) -> bool:
        if not self.stores.has_settings:
            return claim.private
        rules, checkout, holder = self.stores.visibility, self.checkout, claim.holder
        if not rules.hides_any or holder.account != claims.me.account:
            return False
        # Nothing of an excluded project is stored, but those who work in it may claim there.
        is_here = checkout.is_excluded and checkout.is_of(claim.project)
        if is_here or (holder.connection and claims.is_mine(claim)):
            return False
        # With no client, since one that leaves out its folder may be of any project.
        origin = Origin("", holder.person, holder.host, "", "", *claim.project, cwd=claim.folder)
        return (claim.private and rules.withholds_local_only) or rules.hides_claim_from(origin)


class Question(Request):
    """A query while it is answered. It may use the claims early; `ask` applies them anyway."""

    def __init__(self, context: Context, stores: Stores, subject: str, scope: str | None) -> None:
        super().__init__(context, stores)
        self.claims = self.read_claims()
        reason = context.caller.override_reason
        self.claim_filter = ClaimFilter(
            self.claims, encodable(subject), None if scope == HERE else scope, reason
        )
        if stores.remote:
            stores.remote.reads_sequels_whole = bool(self.claim_filter)


def looking_up(start: str, of_episodes: bool = True) -> list[AskFirst]:
    """Return what a question asks first to find a session, or an episode, by its id's start."""
    return [lambda stores: stores.store.together(lookup.asks(stores.store, start, of_episodes))]


def ask(
    context: Context,
    answer_to: Callable[[Question], _Answer],
    subject: str = "",
    scope: str | None = None,
    first: Sequence[AskFirst] = (),
) -> _Answer:
    """Answer a query, and take the items that another agent has claimed out of its lists.

    `subject` is the caller's own words, if the query has any, and `scope` the project asked about.
    A query that returns one record, as `recall` does, must ask `claim_filter` itself.
    """

    def work(stores: Stores) -> _Answer:
        question = Question(context, stores, subject, scope)
        answer = answer_to(question)
        question.claim_filter.apply(answer, stores.store)
        return answer

    return with_stores(context, work, first=first)


def ask_within(
    context: Context,
    criteria: Criteria,
    answer_to: Callable[[Question, Filter], _Answer],
    nothing: Callable[[], _Answer],
    subject: str = "",
    first: Sequence[AskFirst] = (),
) -> _Answer:
    """Answer a query that has filters.

    `nothing` makes the answer where the store is empty, or a filter names nothing in it. A query
    that looks sessions up `first` runs on an empty store too, to say which one is missing.
    """
    read_period(criteria, context.clock())

    def filtered(question: Question) -> _Answer:
        answer = nothing()
        try:
            where = question.filter_for(criteria)
            if question.origins or first:
                answer = answer_to(question, where)
        except UnknownNameError as error:
            answer.notices = [error.notice]
        notices = answer.notices if question.origins else [EMPTY]
        answer.notices = notices + question.stores.gap_notices(question.now)
        return answer

    return ask(context, filtered, subject, criteria.scope, first)
