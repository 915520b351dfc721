"""Runs the page on loopback until it is interrupted."""

import errno
import socket
from collections.abc import Iterator
from contextlib import contextmanager
from urllib.parse import urlencode

import uvicorn

from khipumaq.browsing.browser import Browser
from khipumaq.errors import KhipumaqError
from khipumaq.web.app import make_app
from khipumaq.web.guard import Tokens

# Tried first, so that bookmarks and the browser's permission to notify hold for the next start.
USUAL_PORT = 5447
_ADDRESS = "127.0.0.1"
_MAX_REQUEST_BYTES = 2**18


class Site:
    def __init__(self, listener: socket.socket) -> None:
        self._listener = listener
        self._port = listener.getsockname()[1]
        self._tokens = Tokens(self._port)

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
        uvicorn.Server(config).run([self._listener])


@contextmanager
def listening(port: int | None) -> Iterator[Site]:
    """Without a port, on the usual one or else on any that is free."""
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
