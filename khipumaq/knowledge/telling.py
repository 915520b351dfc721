"""Claims as JSON and as sentences."""

from typing import ClassVar

from msgspec import UNSET

from khipumaq.knowledge.ledger import Claim
from khipumaq.results import Answer, ClaimView, OverrideView
from khipumaq.text import printable_line

_SUBJECT_SHOWN = 200
_NAME_SHOWN = 100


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
    # Those that were overridden, and have since ended.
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
    """The subject is someone's own text, so it is short and in quotation marks."""
    subject = _short(claim.subject, _SUBJECT_SHOWN).replace("”", '"')
    branch = f", branch {_short(claim.branch)}," if claim.branch else ""
    return (
        f"“{subject}” in {_short(claim.project.name)} is claimed by {_short(claim.holder.name)} on"
        f" {_short(claim.holder.host)}{branch} until {claim.until[:10]} {claim.until[11:16]} UTC"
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
