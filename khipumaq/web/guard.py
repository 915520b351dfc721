"""Lets in only the person who has the token, and only from the page itself.

The page sends the token in a header. A cookie would go to every other port of this machine too.
"""

import re
import secrets
from hmac import compare_digest

from starlette.datastructures import MutableHeaders
from starlette.requests import Request
from starlette.responses import PlainTextResponse, Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send

_POLICY = (
    "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self' blob:;"
    " connect-src 'self'; worker-src 'self'; base-uri 'none'; form-action 'none';"
    " frame-ancestors 'none'; require-trusted-types-for 'script'; trusted-types ticker"
)
_HEADERS = {
    "Content-Security-Policy": _POLICY,
    "Cross-Origin-Opener-Policy": "same-origin",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "no-referrer",
    "X-Content-Type-Options": "nosniff",
    # Transcripts must not stay behind in the browser's cache.
    "Cache-Control": "no-store",
}
# With any port, since `ssh -L` may bring the page to another.
_LOOPBACK = re.compile(r"(?:127\.0\.0\.1|localhost|\[::1\])(?::[0-9]{1,5})?", re.IGNORECASE)
_NO_TOKEN = (
    "This page needs its token. Open the whole address that khipumaq printed when it started;"
    " each start makes a new one."
)


class Tokens:
    def __init__(self) -> None:
        self.token = secrets.token_urlsafe(24)
        self._tickets: list[str] = []

    def ticket(self) -> str:
        """Return a token that works once, for a browser's command line, which any account
        can read.
        """
        self._tickets.append(secrets.token_urlsafe(24))
        return self._tickets[-1]

    def admits(self, given: str) -> bool:
        return _is_same(given, self.token)

    def redeems(self, given: str) -> bool:
        """Whether this is the token, or a ticket, which is then used up."""
        for ticket in self._tickets:
            if _is_same(given, ticket):
                self._tickets.remove(ticket)
                return True
        return self.admits(given)


class Guard:
    def __init__(self, app: ASGIApp, tokens: Tokens) -> None:
        self._app, self._tokens = app, tokens

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def send_with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                MutableHeaders(scope=message).update(_HEADERS)
            await send(message)

        request = Request(scope)
        await (_refusal(request) or self._answerer(request))(scope, receive, send_with_headers)

    def _answerer(self, request: Request) -> ASGIApp:
        path, tokens = request.scope["path"], self._tokens
        # The page's own files are the same for everyone, and hold nothing of the record.
        if not path.startswith("/api/"):
            return self._app
        given = request.headers.get("authorization", "").removeprefix("Bearer ")
        if path == "/api/token" and tokens.redeems(given):
            return PlainTextResponse(tokens.token)
        return self._app if tokens.admits(given) else PlainTextResponse(_NO_TOKEN, 403)


def _refusal(request: Request) -> Response | None:
    headers = request.headers
    # Another name that leads here is how a web site would pass for this page.
    if not _LOOPBACK.fullmatch(host := headers.get("host", "")):
        return PlainTextResponse("This page answers only as 127.0.0.1 or localhost.", 421)
    if request.method not in ("GET", "HEAD"):
        return PlainTextResponse("This page only reads.", 405, {"Allow": "GET, HEAD"})
    # A page on another port of this machine is of the same site, and foreign all the same.
    is_foreign = headers.get("sec-fetch-site", "none") not in ("none", "same-origin")
    is_foreign |= headers.get("origin", f"http://{host}") != f"http://{host}"
    is_visit = headers.get("sec-fetch-dest") == "document"
    if is_foreign and (not is_visit or request.scope["path"].startswith("/api/")):
        return PlainTextResponse("Other pages may not read this one.", 403)
    return None


def _is_same(given: str, secret: str) -> bool:
    return compare_digest(given.encode(errors="replace"), secret.encode())
