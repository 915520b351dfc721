"""The claims that one question can see, the changes that its caller may make, and their results."""

import os
from collections.abc import Callable, Sequence
from contextlib import suppress
from datetime import datetime, timedelta
from functools import cached_property
from typing import TYPE_CHECKING, ClassVar

from msgspec import UNSET
from msgspec.structs import replace

from khipumaq import times
from khipumaq.claims.ledger import (
    ENDED_KEPT,
    LEASE,
    Claim,
    Holder,
    Ledger,
    Override,
    OwnLedger,
    SharedLedger,
    account_id,
    is_gone,
    later,
    register,
)
from khipumaq.claims.subjects import Subject
from khipumaq.errors import KhipumaqError
from khipumaq.repo.checkout import Checkout
from khipumaq.repo.decisions import Item
from khipumaq.results import Answer, ClaimView, OverrideView
from khipumaq.search.projects import Project
from khipumaq.store.terms import Analyzer
from khipumaq.text import printable_line

if TYPE_CHECKING:
    from khipumaq.store.arango import Fleet

_SUBJECT_SHOWN = 200
_NAME_SHOWN = 100

MAX_CLAIMS = 500
MAX_OVERRIDES = 50
# A burst of calls renews a claim once.
_RENEWED_AFTER = timedelta(seconds=2)

# Given a ledger and the time by its own clock.
_Change = Callable[[Ledger, str], Ledger]


class Claimed(Answer):
    inline: ClassVar[str] = "claim"

    claim: ClaimView
    # What an agent that asks about the subject is now told.
    refusal: str


class Released(Answer):
    released: list[ClaimView]


class ClaimList(Answer):
    project: str
    claims: list[ClaimView]
    # Up to 100 overridden claims that ended in the last week.
    ended: list[ClaimView]


def claim_view(claim: Claim, with_overrides: bool = False) -> ClaimView:
    overrides = [OverrideView(o.by.name, o.by.host, o.reason, o.ts) for o in claim.overrides]
    return ClaimView(
        id=claim.id,
        subject=claim.subject,
        project=claim.project.name,
        holder=claim.holder.name,
        person=claim.holder.person,
        client=claim.holder.client,
        host=claim.holder.host,
        branch=claim.branch or None,
        since=claim.since,
        until=claim.until,
        shared=claim.shared,
        overrides=overrides if with_overrides else UNSET,
    )


def described(claim: Claim) -> str:
    """Describe the claim. Its subject is someone's own text, so it is shortened and quoted."""
    subject = _short(claim.subject, _SUBJECT_SHOWN).replace("”", '"')
    branch = f", branch {_short(claim.branch)}," if claim.branch else ""
    until = times.local_time(claim.until, with_zone=True)
    return (
        f"“{subject}” in {_short(claim.project.name)} is claimed by {_short(claim.holder.name)} on"
        f" {_short(claim.holder.host)}{branch} until {until}"
    )


def refusal(claim: Claim, is_all: bool = True) -> str:
    what = "The answer on this subject" if is_all else "A part of the answer"
    return (
        f"{what} is withheld: {described(claim)}. What is on record about it may be about to"
        " change. Work on something else, or ask again with override_reason, which is recorded"
        " under your name."
    )


def _short(text: str, limit: int = _NAME_SHOWN) -> str:
    return printable_line(text, limit)


class AlreadyClaimedError(KhipumaqError):
    def __init__(self, claim: Claim) -> None:
        self.claim = claim


class Claims:
    def __init__(
        self,
        checkout: Checkout,
        fleet: "Fleet | None",
        now: datetime,
        is_hidden: Callable[[Claim, "Claims"], bool],
    ) -> None:
        """Take `is_hidden`, which says whether the caller may not know of a claim."""
        self.checkout, self.analyzer, self._is_hidden = checkout, Analyzer(), is_hidden
        self._fleet, self._dirs, self._now = fleet, checkout.settings.dirs, times.stamp(now)
        self._own = OwnLedger(self._dirs)
        self._shared = SharedLedger(fleet.values) if fleet else None
        self.live: list[Claim] = []
        self.ended: list[Claim] = []

    @cached_property
    def me(self) -> Holder:
        checkout, account = self.checkout, account_id(self._dirs)
        caller, host = checkout.caller, checkout.machine.host
        return Holder(checkout.settings.person, caller.client, host, account, caller.connection)

    def subject(self, claim: Claim) -> Subject:
        return Subject(claim.subject, self.analyzer, claim.names)

    def is_mine(self, claim: Claim) -> bool:
        """Whether the caller holds the claim: an agent by its connection, a person by shell and
        project.
        """
        if connection := self.checkout.caller.connection:
            return claim.holder.connection == connection
        is_here = self.checkout.is_of(claim.project)
        return is_here and not claim.holder.connection and claim.holder.account == self.me.account

    def read(self, renew: bool = True) -> "Claims":
        """Read the claims.

        It writes only to renew the caller's, or to end those whose holder is gone.
        """
        own, shared = self._own.read(), self._shared.read() if self._shared else Ledger()
        if not (own.claims or own.ended or shared.claims or shared.ended):
            return self
        released = own.released
        if self._shared:
            # A copy is written after the claim and read before it, so these have ended there.
            released |= {c.id for c in own.claims if c.shared} - {c.id for c in shared.claims}

        def kept_up(ledger: Ledger, now: str) -> Ledger:
            ledger = self._tidied(ledger, now, released)
            return self._renewed(ledger, now) if renew else ledger

        now = self._fleet_now if shared.claims or shared.ended else self._now
        new_own, new_shared = kept_up(own, self._now), kept_up(shared, now)
        if _is_news(own, new_own, self._now) or _is_news(shared, new_shared, now):
            # A full disk must not keep a question from its answer.
            with suppress(OSError):
                self._change(kept_up)
        for claims, from_own, from_fleet in (
            (self.live, new_own.claims, new_shared.claims),
            (self.ended, new_own.ended, new_shared.ended),
        ):
            every = [*from_fleet, *(c for c in from_own if not (c.shared and self._shared))]
            claims += filter(None, map(self.visible, every))
        return self

    def visible(self, claim: Claim) -> Claim | None:
        """Return the claim as it may be shown, or None if its project is hidden from the caller."""
        if self._is_hidden(claim, self):
            return None
        mask = self.checkout.redactor.text
        return replace(
            claim,
            project=Project(*map(mask, claim.project)),
            subject=mask(claim.subject),
            branch=mask(claim.branch),
            overrides=tuple(replace(each, reason=mask(each.reason)) for each in claim.overrides),
        )

    @property
    def ids(self) -> set[str]:
        return {claim.id for claim in (*self.live, *self.ended)}

    def of(self, project: Project) -> list[Claim]:
        joins = self.checkout.settings.joins
        return [claim for claim in self.live if claim.project.same_as(project, joins)]

    def public_claims(self) -> list[Claim]:
        """Return the claims in the caller's project that may be published outside the store."""
        claims = [] if self.checkout.is_private else self.of(self.checkout.project)
        return [claim for claim in claims if not claim.private]

    def claim(self, text: str, names: Sequence[str]) -> Claim:
        """Claim a subject, or renew one's own claim.

        Raises AlreadyClaimedError if it overlaps another's.
        """
        checkout, origin = self.checkout, self.checkout.origin
        shared = None if checkout.writes_privately else self._shared
        if checkout.caller.connection:
            register(self._dirs, checkout.caller.connection)
        made = Claim(
            os.urandom(6).hex(), Project.of(origin), text, self.me, "", "", checkout.branch
        )
        made = replace(
            made,
            names=tuple(names),
            shared=shared is not None,
            private=checkout.writes_privately,
            folder=origin.cwd,
        )
        entered: list[Claim] = []

        def enter(ledger: Ledger, now: str) -> Ledger:
            ledger = self._tidied(ledger, now, own.released)
            # With the fleet store there, a copy of one of its claims decides nothing.
            rivals = [c for c in ledger.claims if made.shared or not (c.shared and self._shared)]
            self._refuse_if_taken(made, rivals)
            old = next((c for c in rivals if self._repeats(made, c)), replace(made, since=now))
            entered[:] = [replace(old, until=later(now, LEASE))]
            return replace(ledger, claims=(*(c for c in ledger.claims if c != old), *entered))

        # Held throughout, so that a claim for this machine alone cannot pass one for the fleet.
        with self._own.turn():
            own = self._own.read()
            if not shared:
                self._refuse_if_taken(made, self.live)
                self._own.change(lambda ledger: enter(ledger, self._now))
                return entered[0]
            alone = [claim for claim in self._tidied(own, self._now).claims if not claim.shared]
            self._refuse_if_taken(made, alone)
            shared.change(lambda ledger: enter(ledger, self._fleet_now))
            copy = replace(entered[0], until=later(self._now, LEASE))
            others = tuple(c for c in own.claims if not self._repeats(copy, c) and c.id != copy.id)
            self._own.change(lambda ledger: replace(ledger, claims=(*others, copy)))
        return entered[0]

    def release(self, claims: Sequence[Claim]) -> None:
        ids = {claim.id for claim in claims}
        if ids:
            self._change(lambda ledger, now: ledger.without(lambda c: c.id in ids, now))

    def record_override(self, claims: Sequence[Claim], reason: str) -> None:
        ids = {claim.id for claim in claims}
        if self.checkout.writes_privately and not all(claim.private for claim in claims):
            reason = "(The reason was given in a local-only session.)"

        def recorded(claim: Claim, now: str) -> Claim:
            if claim.id not in ids or (self.me, reason) in [
                (o.by, o.reason) for o in claim.overrides
            ]:
                return claim
            overrides = (*claim.overrides, Override(self.me, reason, now))
            return replace(claim, overrides=overrides[-MAX_OVERRIDES:])

        self._change(lambda ledger, now: ledger.changing(lambda claim: recorded(claim, now)))

    @cached_property
    def _fleet_now(self) -> str:
        return self._fleet.now() if self._fleet else self._now

    def _change(self, change: _Change) -> None:
        with self._own.turn():
            self._own.change(lambda ledger: change(ledger, self._now))
        if self._shared:
            self._shared.change(lambda ledger: change(ledger, self._fleet_now))

    def _tidied(self, ledger: Ledger, now: str, released: set[str] | None = None) -> Ledger:
        """Bring the ledger up to date.

        `released` ended here while the fleet store was unreachable.
        """
        return ledger.without(
            lambda c: c.until <= now or c.id in (released or ()) or self._is_gone(c.holder), now
        )

    def _is_gone(self, holder: Holder) -> bool:
        is_here = holder.host == self.checkout.machine.host and holder.account == self.me.account
        return is_here and bool(holder.connection) and is_gone(self._dirs, holder.connection)

    def _renewed(self, ledger: Ledger, now: str) -> Ledger:
        due, until = later(now, LEASE - _RENEWED_AFTER), later(now, LEASE)
        claims = (
            replace(claim, until=until) if claim.until < due and self.is_mine(claim) else claim
            for claim in ledger.claims
        )
        return replace(ledger, claims=tuple(claims))

    def _repeats(self, made: Claim, other: Claim) -> bool:
        return self._is_same_agent(other) and other.subject == made.subject

    def _is_same_agent(self, other: Claim) -> bool:
        # Two commands in a shell may be two people's, or two agents'.
        return bool(self.me.connection) and other.holder.connection == self.me.connection

    def _refuse_if_taken(self, made: Claim, others: Sequence[Claim]) -> None:
        subject = self.subject(made)
        for other in others:
            is_rival = self.checkout.is_of(other.project) and not self._is_same_agent(other)
            if is_rival and subject.overlaps(self.subject(other)):
                raise AlreadyClaimedError(other)
        if len(others) >= MAX_CLAIMS:
            raise KhipumaqError(
                f"There are {MAX_CLAIMS} claims already, which is the limit. `khipumaq claims"
                " --all` lists them; release some with `khipumaq done`."
            )


def _is_news(old: Ledger, new: Ledger, now: str) -> bool:
    """Whether the change must be written. An expiry need not be, since every reader sees it."""
    return tuple(claim for claim in old.claims if claim.until > now) != new.claims


def others_claims(items: list[Item], claims: Claims, now: datetime) -> list[Item]:
    """Return the exported claims that the store knows nothing of, while they are recent."""
    oldest = times.stamp(now - ENDED_KEPT)[:10]
    return [i for i in items if i.kind == "claim" and i.id not in claims.ids and i.day > oldest]
