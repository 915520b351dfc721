"""The routes: the page's files, and its questions."""

from pathlib import Path

from starlette.applications import Starlette
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route
from starlette.types import ASGIApp

from khipumaq.browsing.browser import Browser
from khipumaq.errors import KhipumaqError, NotFoundError, UsageError
from khipumaq.results import encode
from khipumaq.web.guard import Guard, Tokens
from khipumaq.web.questions import QUESTIONS, Given

STATIC = Path(__file__).with_name("static")
# Not `mimetypes`, which a machine's own tables can make call a script plain text.
_TYPES = {
    ".html": "text/html",
    ".css": "text/css",
    ".js": "text/javascript",
    ".svg": "image/svg+xml",
}
_STATUSES = {UsageError: 400, NotFoundError: 404}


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
            return _json(question(browser, Given(request.query_params)))
        except KhipumaqError as error:
            return _json({"error": str(error)}, _STATUSES.get(type(error), 503))
        except OSError as error:
            return _json({"error": f"{error}. Check permissions and free space."}, 503)

    async def file(request: Request) -> Response:
        if not (found := files.get(request.path_params.get("name", "index.html"))):
            return Response("There is no such file.", 404, media_type="text/plain")
        return Response(found[0], media_type=found[1])

    routes = [
        Route("/api/{name:path}", answer),
        Route("/static/{name:path}", file),
        # The page itself tells its views apart.
        Route("/{view:path}", file),
    ]
    return Guard(Starlette(routes=routes), tokens)


def _json(value: object, status: int = 200) -> Response:
    return Response(encode(value), status, media_type="application/json")
