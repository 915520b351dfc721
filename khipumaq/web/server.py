"""Serves the page on loopback: its files, and the questions that it may ask."""

import errno
import gc
import socket
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from urllib.parse import urlencode

import uvicorn
from starlette.applications import Starlette
from starlette.background import BackgroundTask
from starlette.datastructures import QueryParams
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route
from starlette.types import ASGIApp

from khipumaq.app import attachments, insight, projects, queries
from khipumaq.errors import KhipumaqError, NotFoundError, UsageError
from khipumaq.results import Result, as_json, encode
from khipumaq.search.filters import Criteria
from khipumaq.store.protocol import LENS_WEIGHTS
from khipumaq.system import memory
from khipumaq.web import finding, listing
from khipumaq.web.browser import Browser
from khipumaq.web.guard import Guard, Tokens
from khipumaq.web.markup import coloured, with_lines

STATIC = Path(__file__).with_name("static")
# Not `mimetypes`, which a machine's own tables can make call a script plain text.
_TYPES = {
    ".html": "text/html",
    ".css": "text/css",
    ".js": "text/javascript",
    ".svg": "image/svg+xml",
}
_STATUSES = {UsageError: 400, NotFoundError: 404}

# Tried first, so that bookmarks and the browser's permission to notify hold for the next start.
USUAL_PORT = 5447
_ADDRESS = "127.0.0.1"
_MAX_REQUEST_BYTES = 2**18


class Given:
    def __init__(self, params: QueryParams) -> None:
        self._params = params

    def text(self, name: str) -> str:
        return self._params.get(name, "")

    def all(self, name: str) -> list[str]:
        return self._params.getlist(name)

    def number(self, name: str, default: int) -> int:
        try:
            return int(self._params.get(name, default))
        except ValueError:
            raise UsageError(f"`{name}` must be a whole number. Correct the address.") from None

    @property
    def page(self) -> tuple[int, int]:
        return self.number("limit", 20), self.number("offset", 0)

    @property
    def criteria(self) -> Criteria:
        names = ("scope", "since", "until", "host", "client", "person")
        scope, since, until, host, client, person = map(self._params.get, names)
        # The folder in which the page was started says nothing of what its reader is at work on.
        return Criteria(scope or "all", since, until, host, client, person, self.text("without"))

    @property
    def lenses(self) -> dict[str, float]:
        try:
            return {lens: float(self.text(lens)) for lens in LENS_WEIGHTS if self.text(lens)}
        except ValueError:
            raise UsageError("A lens's weight must be a number. Correct the address.") from None


QUESTIONS: dict[str, Callable[[Browser, Given], Result]] = {
    "overview": lambda browser, given: browser.overview(),
    "search": lambda browser, given: browser.search(
        given.text("q"), given.criteria, *given.page, given.lenses
    ),
    "activity": lambda browser, given: browser.activity(given.criteria, given.text("zone")),
    "sessions": lambda browser, given: listing.listing(
        browser.context, given.criteria, *given.page, given.text("at")
    ),
    "audiences": lambda browser, given: listing.audiences(browser.context, given.all("id")),
    "session": lambda browser, given: browser.session(given.text("id")),
    "thread": lambda browser, given: browser.thread(
        given.text("id"), given.text("agent"), given.number("offset", 0)
    ),
    "episode": lambda browser, given: browser.episode(given.text("key")),
    "landing": lambda browser, given: finding.landing(
        browser.context,
        given.text("key"),
        given.text("in"),
        given.number("step", 0),
        slice(given.number("start", 0), given.number("end", 0)),
    ),
    "find": lambda browser, given: finding.find(browser.context, given.text("id"), given.text("q")),
    "markdown": lambda browser, given: queries.hand_over(browser.context, given.text("id")),
    "attachments": lambda browser, given: attachments.attachments(
        browser.context, given.text("id")
    ),
    "attachment": lambda browser, given: attachments.attachment(
        browser.context, given.text("id"), given.text("digest")
    ),
    "similar": lambda browser, given: browser.similar(
        given.all("like"), given.all("unlike"), given.criteria, *given.page, given.lenses
    ),
    "predict": lambda browser, given: insight.next_actions(
        browser.context, given.text("id"), given.criteria, at=given.text("at") or None
    ),
    "seen": lambda browser, given: insight.seen_error(
        browser.context, given.text("text"), given.criteria, given.number("limit", 10)
    ),
    "prose": lambda browser, given: browser.whole_text(given.text("key"), given.text("field")),
    "colours": lambda _, given: coloured(given.all("code"), given.text("language")),
    "galaxy": lambda browser, given: browser.galaxy(given.criteria),
    "alerts": lambda browser, given: browser.alerts(),
    "projects": lambda browser, given: projects.list_projects(browser.context, given.criteria),
    "brief": lambda browser, given: browser.brief(given.text("scope")),
    "work": lambda browser, given: queries.stand_up(browser.context, given.criteria, *given.page),
    "files": lambda browser, given: projects.changed_files(browser.context, given.criteria),
    "history": lambda browser, given: projects.file_history(
        browser.context, given.criteria.scope, given.text("path")
    ),
    "notes": lambda browser, given: projects.notes_in(browser.context, given.criteria.scope),
    "usage": lambda browser, given: browser.usage(given.criteria, given.text("zone")),
    "fleet": lambda browser, given: browser.fleet(),
}


def make_app(browser: Browser, tokens: Tokens) -> ASGIApp:
    # Read once, so that an upgrade under a running server cannot mix two versions.
    files = {
        path.relative_to(STATIC).as_posix(): (path.read_bytes(), _TYPES[path.suffix])
        for path in STATIC.rglob("*")
        if path.suffix in _TYPES
    }

    def answer(request: Request) -> Response:
        try:
            if not (question := QUESTIONS.get(request.path_params["name"])):
                raise NotFoundError("The server has no such question. Reload the page.")
            result = question(browser, Given(request.query_params))
            if isinstance(result, attachments.AttachmentData):
                return Response(result.data, media_type=result.media_type)
            return _json(with_lines(as_json(result)))
        except KhipumaqError as error:
            return _json({"error": str(error)}, _STATUSES.get(type(error), 503))
        except OSError as error:
            return _json({"error": f"{error}. Check permissions and free space."}, 503)

    async def file(request: Request) -> Response:
        if not (found := files.get(request.path_params.get("name", "index.html"))):
            return Response("There is no such file.", 404, media_type="text/plain")
        return Response(found[0], media_type=found[1])

    routes = [
        # Whatever reads the record must be under /api/, which is where the guard wants the token.
        Route("/api/{name:path}", answer),
        Route("/static/{name:path}", file),
        # The page itself tells its views apart.
        Route("/{view:path}", file),
    ]
    return Guard(Starlette(routes=routes), tokens)


def _json(value: object, status: int = 200) -> Response:
    tidy = BackgroundTask(memory.release)
    return Response(encode(value), status, media_type="application/json", background=tidy)


class Site:
    def __init__(self, listener: socket.socket) -> None:
        self._listener = listener
        self._port = listener.getsockname()[1]
        self._tokens = Tokens()

    def url(self, query: str = "", once: bool = False) -> str:
        token = self._tokens.ticket() if once else self._tokens.token
        params = ({"q": query} if query else {}) | {"token": token}
        return f"http://{_ADDRESS}:{self._port}/?{urlencode(params)}"

    def serve(self, browser: Browser) -> None:
        config = uvicorn.Config(
            make_app(browser, self._tokens),
            http="h11",
            ws="none",
            lifespan="off",
            log_level="error",
            # It would show the token, and what was searched for.
            access_log=False,
            proxy_headers=False,
            server_header=False,
            h11_max_incomplete_event_size=_MAX_REQUEST_BYTES,
        )
        gc.freeze()
        uvicorn.Server(config).run([self._listener])


@contextmanager
def listening(port: int | None) -> Iterator[Site]:
    """Listen on the port. Without one, use the usual port or else any that is free."""
    try:
        listener = socket.create_server((_ADDRESS, USUAL_PORT if port is None else port))
    except OSError as error:
        if port is not None:
            why = "it is in use" if error.errno == errno.EADDRINUSE else error.strerror
            raise KhipumaqError(
                f"Cannot listen on port {port}: {why}. Give another --port, or none."
            ) from None
        listener = socket.create_server((_ADDRESS, 0))
    with listener:
        yield Site(listener)
