"""The comment on a pull request that touches claimed work."""

import re
from collections.abc import Iterator, Mapping, Sequence
from datetime import datetime
from pathlib import Path
from typing import Literal, NamedTuple

import msgspec
from msgspec import field

from khipumaq.errors import KhipumaqError, UsageError
from khipumaq.knowledge import decisions, export
from khipumaq.knowledge.board import Claims
from khipumaq.knowledge.github import PullRequest
from khipumaq.knowledge.subjects import Subject
from khipumaq.notices import Notice
from khipumaq.patterns import regex
from khipumaq.results import Answer, Result
from khipumaq.text import counted, printable_line

MARK = "<!-- khipumaq claims -->"
_API = "https://api.github.com"
_REPOSITORY = regex(r"\w[\w.-]*/(?!\.\.?\Z)[\w.-]+", re.ASCII)
# With these, a comment stays under GitHub's 65,536 characters.
_MAX_CLAIMS, _MAX_FILES, _SUBJECT_SHOWN, _PATH_SHOWN = 20, 5, 500, 200


class Standing(NamedTuple):
    """A claim as strangers may see it."""

    id: str
    subject: str
    person: str
    since: str
    # Empty for one that is known only from the exported file.
    until: str = ""


class TouchedClaim(Result):
    id: str
    subject: str
    person: str
    since: str
    until: str | None
    files: list[str]


class Commented(Answer):
    comment: Literal["none", "created", "updated", "unchanged", "failed"] = "none"
    claims: list[TouchedClaim] = field(default_factory=list)
    body: str | None = None


class _Numbered(msgspec.Struct):
    number: int


class _Event(msgspec.Struct):
    pull_request: _Numbered | None = None


def pull_request(environ: Mapping[str, str], repository: str, number: int) -> PullRequest | None:
    """What the arguments leave out comes from a workflow's variables. None for another event."""
    repository = repository or environ.get("GITHUB_REPOSITORY", "")
    if not _REPOSITORY.fullmatch(repository):
        raise UsageError("Name the repository as OWNER/NAME, in --repository or GITHUB_REPOSITORY.")
    if not (token := environ.get("GITHUB_TOKEN", "").strip()):
        raise UsageError("Set GITHUB_TOKEN to a token that may comment on pull requests.")
    if not (number := number or _number_of_event(environ.get("GITHUB_EVENT_PATH", ""))):
        return None
    return PullRequest(environ.get("GITHUB_API_URL") or _API, token, repository, number)


def _number_of_event(path: str) -> int:
    try:
        event = msgspec.json.decode(Path(path).read_bytes(), type=_Event)
    except (OSError, msgspec.DecodeError):
        raise UsageError(
            "GITHUB_EVENT_PATH names no workflow's event. Give the pull request's NUMBER."
        ) from None
    return event.pull_request.number if event.pull_request else 0


def _standing(board: Claims, now: datetime) -> list[Standing]:
    """The store's claims, and the exported ones that it knows nothing of."""
    place = board.place
    items, _ = decisions.items_in(decisions.text_in(place.top))
    claims = [
        *(
            Standing(c.id, c.subject, c.holder.person, c.since[:10], c.until)
            for c in board.for_strangers()
        ),
        *(Standing(i.id, i.text, i.person, i.day) for i in export.others_claims(items, board, now)),
    ]
    return [
        c._replace(subject=export.public(c.subject, place), person=decisions.plain_name(c.person))
        for c in sorted(claims, key=lambda claim: (claim.since, claim.id))
    ]


def comment(pull: PullRequest | None, board: Claims, now: datetime, dry_run: bool) -> Commented:
    """Write or update the comment. It only advises, so a failure is a notice and no error."""
    if not pull:
        notice = Notice("pull-request", "This workflow was not started by a pull request.")
        return Commented(notices=[notice])
    claims: list[TouchedClaim] = []
    body = None
    try:
        claims = list(_touched(_standing(board, now), pull.paths(), board))
        old = pull.own_comment(MARK)
        if not (old or claims):
            return Commented()
        body = body_of(claims)
        if old and old.body == body:
            return Commented("unchanged", claims, body)
        if old and not dry_run:
            pull.edit(old, body)
        elif not dry_run:
            pull.add(body)
    except KhipumaqError as error:
        return Commented("failed", claims, body, notices=[Notice("pull-request", str(error))])
    return Commented("updated" if old else "created", claims, body)


def _touched(claims: list[Standing], paths: list[str], board: Claims) -> Iterator[TouchedClaim]:
    for claim in claims:
        if files := list(filter(Subject(claim.subject, board.analyzer).covers_file, paths)):
            until = claim.until or None
            yield TouchedClaim(claim.id, claim.subject, claim.person, claim.since, until, files)


def body_of(claims: Sequence[TouchedClaim]) -> str:
    if not claims:
        return f"{MARK}\nThis pull request no longer touches claimed work."
    blocks = [f"{MARK}\n**This pull request touches claimed work.** Ask before you merge it."]
    blocks += map(_block, claims[:_MAX_CLAIMS])
    if more := len(claims[_MAX_CLAIMS:]):
        blocks.append(f"And {counted(more, 'other claim')}.")
    return "\n\n".join(blocks)


def _block(claim: TouchedClaim) -> str:
    """In a fence nothing is a link, a mention or HTML, and no line here can close the fence."""
    until, files = claim.until, claim.files
    end = f"until {until[:10]} {until[11:16]} UTC" if until else "as last exported"
    lines = [
        f"claim: {printable_line(claim.subject, _SUBJECT_SHOWN)}",
        f"by:    {claim.person}, since {claim.since}, {end}",
        *(f"file:  {printable_line(path, _PATH_SHOWN)}" for path in files[:_MAX_FILES]),
    ]
    if more := len(files[_MAX_FILES:]):
        lines.append(f"and {counted(more, 'other file')}")
    longest = max(map(len, re.findall("`+", "".join(lines))), default=0)
    fence = "`" * max(3, longest + 1)
    return "\n".join([f"{fence}text", *lines, fence])
