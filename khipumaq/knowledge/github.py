"""One pull request, through GitHub's REST API."""

from collections.abc import Iterator
from contextlib import suppress
from typing import TypeVar
from urllib.parse import urlsplit

import msgspec
import requests
from msgspec import Struct

from khipumaq.errors import KhipumaqError, UsageError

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
        """Those that it changes. A renamed file counts under both names."""
        files = self._listed(f"{self._repository}/pulls/{self._number}/files", list[_File])
        names = (name for file in files for name in (file.filename, file.previous_filename))
        return sorted(set(filter(None, names)))

    def own_comment(self, mark: str) -> Comment | None:
        """Anyone can write the mark, and the token may edit anyone's comment."""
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
        """Empty for a workflow's or an app's token, which may not ask who it is."""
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
