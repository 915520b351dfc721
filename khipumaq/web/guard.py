"""Lets in only the person who has the token, and only from the page itself."""

import re
import secrets
from hmac import compare_digest

from starlette.datastructures import MutableHeaders
from starlette.requests import Request
from starlette.responses import PlainTextResponse, Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send

_POLICY = (
    "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self';"
    " worker-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none';"
    " require-trusted-types-for 'script'; trusted-types ticker"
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
    def __init__(self, port: int) -> None:
        self.token = secrets.token_urlsafe(24)
        # Browsers keep one set of cookies for all ports.
        self.cookie_name = f"khipumaq-{port}"
        self._tickets: list[str] = []

    def ticket(self) -> str:
        """Return a token that works once, for a browser's command line, which any account
        can read.
        """
        self._tickets.append(secrets.token_urlsafe(24))
        return self._tickets[-1]

    def admits(self, given: str) -> bool:
        for ticket in self._tickets:
            if _is_same(given, ticket):
                self._tickets.remove(ticket)
                return True
        return _is_same(given, self.token)


class Guard:
    def __init__(self, app: ASGIApp, tokens: Tokens) -> None:
        self._app, self._tokens = app, tokens

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        request, tokens = Request(scope), self._tokens
        refusal = _refusal(request)
        has_cookie = _is_same(request.cookies.get(tokens.cookie_name, ""), tokens.token)
        has_token = not refusal and tokens.admits(request.query_params.get("token", ""))
        if not (refusal or has_cookie or has_token):
            refusal = PlainTextResponse(_NO_TOKEN, 403)

        async def send_with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                headers = MutableHeaders(scope=message)
                headers.update(_HEADERS)
                if has_token:
                    cookie = (
                        f"{tokens.cookie_name}={tokens.token}; Path=/; HttpOnly; SameSite=Strict"
                    )
                    headers.append("Set-Cookie", cookie)
            await send(message)

        await (refusal or self._app)(scope, receive, send_with_headers)


def _refusal(request: Request) -> Response | None:
    headers = request.headers
    # Another name that leads here is how a web site would pass for this page.
    if not _LOOPBACK.fullmatch(host := headers.get("host", "")):
        return PlainTextResponse("This page answers only as 127.0.0.1 or localhost.", 421)
    if request.method not in ("GET", "HEAD"):
        return PlainTextResponse("This page only reads.", 405, {"Allow": "GET, HEAD"})
    # A page on another port of this machine is of the same site, so it gets the cookie sent.
    is_foreign = headers.get("sec-fetch-site", "none") not in ("none", "same-origin")
    is_foreign |= headers.get("origin", f"http://{host}") != f"http://{host}"
    is_visit = headers.get("sec-fetch-dest") == "document"
    if is_foreign and (not is_visit or request.scope["path"].startswith("/api/")):
        return PlainTextResponse("Other pages may not read this one.", 403)
    return None


def _is_same(given: str, secret: str) -> bool:
    return compare_digest(given.encode(errors="replace"), secret.encode())
