"""The comment on a GitHub pull request that touches claimed work."""

import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from datetime import datetime
from pathlib import Path
from typing import Literal, NamedTuple, TypeVar
from urllib.parse import urlsplit

import msgspec
import requests
from msgspec import Struct, field

from khipumaq import times
from khipumaq.claims.claims import Claims, others_claims
from khipumaq.claims.subjects import Subject
from khipumaq.errors import KhipumaqError, UsageError
from khipumaq.notices import Notice
from khipumaq.repo import decisions
from khipumaq.results import Answer, Result
from khipumaq.text import counted, printable_line, regex

_Kind = TypeVar("_Kind")
_SECONDS = 30
# GitHub lists no more than 3,000 files of a pull request.
_PER_PAGE, _MAX_PAGES = 100, 30
_LOOPBACK = ("127.0.0.1", "::1", "localhost")
_ADVICE = {
    401: "Check GITHUB_TOKEN.",
    403: "The token needs `pull-requests: write`, which a fork's workflow does not get.",
    404: "Check the repository, the number, and that the token may read them.",
}

MARK = "<!-- khipumaq claims -->"
_API = "https://api.github.com"
_REPOSITORY = regex(r"\w[\w.-]*/(?!\.\.?\Z)[\w.-]+", re.ASCII)
# With these, a comment stays under GitHub's 65,536 characters.
_MAX_CLAIMS, _MAX_FILES, _SUBJECT_SHOWN, _PATH_SHOWN = 20, 5, 500, 200


class GitHubError(KhipumaqError):
    def __init__(self, message: str, status: int = 0) -> None:
        super().__init__(message)
        self.status = status


class _User(Struct):
    login: str = ""
    type: str = ""


class Comment(Struct):
    id: int
    body: str = ""
    user: _User | None = None


class _File(Struct):
    filename: str
    previous_filename: str | None = None


class PullRequest:
    def __init__(self, api: str, token: str, repository: str, number: int) -> None:
        if not _is_safe(api):
            raise UsageError("GITHUB_API_URL must be an https:// address: the token goes to it.")
        if not (token.isascii() and token.isprintable()):
            raise UsageError("GITHUB_TOKEN has characters that no token has. Set it again.")
        self._api, self._token = api.rstrip("/"), token
        self._repository, self._number = f"repos/{repository}", number

    def paths(self) -> list[str]:
        """Return the paths that the pull request changes.

        A renamed file counts under both names.
        """
        files = self._listed(f"{self._repository}/pulls/{self._number}/files", list[_File])
        names = (name for file in files for name in (file.filename, file.previous_filename))
        return sorted(set(filter(None, names)))

    def own_comment(self, mark: str) -> Comment | None:
        """Find our earlier comment by its mark and its author, since anyone can write the mark."""
        comments = self._listed(self._comments, list[Comment])
        if not (marked := [comment for comment in comments if comment.body.startswith(mark)]):
            return None
        login = self._login()
        for comment in marked:
            if (user := comment.user) and (user.login == login if login else user.type == "Bot"):
                return comment
        return None

    def add(self, body: str) -> None:
        self._call("POST", self._comments, Comment, body)

    def edit(self, comment: Comment, body: str) -> None:
        self._call("PATCH", f"{self._repository}/issues/comments/{comment.id}", Comment, body)

    @property
    def _comments(self) -> str:
        return f"{self._repository}/issues/{self._number}/comments"

    def _login(self) -> str:
        """Return the token's login, or "" for a workflow's or an app's token, which may not ask."""
        try:
            return self._call("GET", "user", _User).login
        except GitHubError as error:
            if error.status not in (403, 404):
                raise
            return ""

    def _listed(self, path: str, kind: type[list[_Kind]]) -> Iterator[_Kind]:
        for page in range(1, _MAX_PAGES + 1):
            items = self._call("GET", f"{path}?per_page={_PER_PAGE}&page={page}", kind)
            yield from items
            if len(items) < _PER_PAGE:
                return

    def _call(self, method: str, path: str, kind: type[_Kind], body: str | None = None) -> _Kind:
        what = f"{method} /{path.partition('?')[0]}"
        try:
            response = requests.request(
                method,
                f"{self._api}/{path}",
                json=None if body is None else {"body": body},
                headers={"Accept": "application/vnd.github+json"},
                # As a plain header it would give way to a line in ~/.netrc.
                auth=self._signed,
                timeout=_SECONDS,
            )
        except requests.RequestException as error:
            raise GitHubError(
                f"GitHub did not answer {what} ({type(error).__name__}). Check GITHUB_API_URL, or"
                " run it again later."
            ) from None
        status = response.status_code
        if response.ok:
            with suppress(msgspec.DecodeError):
                return msgspec.json.decode(response.content, type=kind)
            raise GitHubError(f"The answer to {what} is not GitHub's. Check GITHUB_API_URL.")
        advice = _ADVICE.get(status, "Run it again later.")
        raise GitHubError(f"GitHub answered {what} with {status}. {advice}", status)

    def _signed(self, request: requests.PreparedRequest) -> requests.PreparedRequest:
        request.headers["Authorization"] = f"Bearer {self._token}"
        return request


def _is_safe(api: str) -> bool:
    with suppress(ValueError):
        parts = urlsplit(api)
        return parts.scheme == "https" or (parts.scheme == "http" and parts.hostname in _LOOPBACK)
    return False


class PublicClaim(NamedTuple):
    """A claim as strangers may see it."""

    id: str
    subject: str
    person: str
    # Of one that is known only from the exported file, `since` is a day and `until` is empty.
    since: str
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
    """Return the pull request that the arguments or a workflow's variables name, if any."""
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


def _public_claims(claims: Claims, now: datetime) -> list[PublicClaim]:
    """Return the store's claims, and the exported ones that it knows nothing of."""
    checkout = claims.checkout
    items, _ = decisions.items_in(decisions.text_in(checkout.top))
    listed = [
        *(
            PublicClaim(c.id, c.subject, c.holder.person, c.since, c.until)
            for c in claims.public_claims()
        ),
        *(PublicClaim(i.id, i.text, i.person, i.day) for i in others_claims(items, claims, now)),
    ]
    return [
        c._replace(
            subject=decisions.public(c.subject, checkout), person=decisions.plain_name(c.person)
        )
        for c in sorted(listed, key=lambda claim: (claim.since, claim.id))
    ]


def comment(pull: PullRequest | None, claims: Claims, now: datetime, dry_run: bool) -> Commented:
    """Write or update the comment. It only advises, so a failure is a notice and no error."""
    if not pull:
        notice = Notice("pull-request", "This workflow was not started by a pull request.")
        return Commented(notices=[notice])
    listed: list[TouchedClaim] = []
    body = None
    try:
        touched = list(_touched(_public_claims(claims, now), pull.paths(), claims))
        listed = [msgspec.structs.replace(claim, since=claim.since[:10]) for claim in touched]
        old = pull.own_comment(MARK)
        if not (old or listed):
            return Commented()
        body = body_of(touched)
        if old and old.body == body:
            return Commented("unchanged", listed, body)
        if old and not dry_run:
            pull.edit(old, body)
        elif not dry_run:
            pull.add(body)
    except KhipumaqError as error:
        return Commented("failed", listed, body, notices=[Notice("pull-request", str(error))])
    return Commented("updated" if old else "created", listed, body)


def _touched(listed: list[PublicClaim], paths: list[str], claims: Claims) -> Iterator[TouchedClaim]:
    for claim in listed:
        if files := list(filter(Subject(claim.subject, claims.analyzer).covers_file, paths)):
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
    """Put the claim in a code fence, where nothing is a link, a mention or HTML. No line of it can
    close the fence.
    """
    until, files = claim.until, claim.files
    end = f"until {times.local_time(until, with_zone=True)}" if until else "as last exported"
    lines = [
        f"claim: {printable_line(claim.subject, _SUBJECT_SHOWN)}",
        f"by:    {claim.person}, since {times.local_day(claim.since)}, {end}",
        *(f"file:  {printable_line(path, _PATH_SHOWN)}" for path in files[:_MAX_FILES]),
    ]
    if more := len(files[_MAX_FILES:]):
        lines.append(f"and {counted(more, 'other file')}")
    longest = max(map(len, re.findall("`+", "".join(lines))), default=0)
    fence = "`" * max(3, longest + 1)
    return "\n".join([f"{fence}text", *lines, fence])
