"""The HTTP server, and the controls that tests have over it."""

import base64
import copy
import re
import traceback
import zlib
from dataclasses import dataclass
from enum import Enum, auto
from http.server import BaseHTTPRequestHandler

from tests.arangodb import routes, values
from tests.arangodb.database import Database
from tests.arangodb.errors import ArangoError
from tests.arangodb.instance import Instance
from tests.arangodb.listener import Listener
from tests.arangodb.routes.call import Reply

_MAX_URL_BYTES = 16384


@dataclass(frozen=True)
class Request:
    """`path` includes any `/_db/name` and leaves out `query`. `body` is decompressed."""

    method: str
    path: str
    body: bytes
    user: str | None
    query: str = ""


_WRITES = re.compile(rb"(?i)\b(?:INSERT|REPLACE|REMOVE|UPDATE|UPSERT)\b")


class Fault(Enum):
    HANG = auto()  # Not executed, never answered.
    DROP_REQUEST = auto()  # Not executed, connection closed.
    DROP_REPLY = auto()  # Executed, connection closed.
    CUT_REPLY = auto()  # Executed, half of the body sent.
    UNAVAILABLE = auto()  # Not executed, 503.


class Server(Instance):
    def __init__(self, root_password, keyfile=None, view_lag=0.05, port=0):
        super().__init__(root_password, view_lag)
        self.port = port
        self.requests = []
        self.fault = lambda request: None
        self.max_body_bytes = 2**30
        self._keyfile = keyfile
        self._listener = None

    @property
    def url(self):
        return f"{'https' if self._keyfile else 'http'}://127.0.0.1:{self.port}"

    def start(self):
        if self._listener is None:
            self._listener = Listener(("127.0.0.1", self.port), self._keyfile, self.serve)
            self.port = self._listener.port
        return self

    def stop(self):
        """Cuts every connection. The data stays, and `start` listens on the same port again."""
        listener, self._listener = self._listener, None
        if listener:
            listener.close()
        with self.lock:
            self.cursors.clear()
            self.lock.notify_all()

    def __enter__(self):
        return self.start()

    def __exit__(self, *exception):
        self.stop()

    def snapshot(self, database):
        with self.lock:
            return self.databases[database].dump()

    def restore(self, database, saved):
        """Makes the database what it was, creating it if need be. Users and grants stay."""
        with self.lock:
            self.databases[database] = Database.load(database, saved)

    def documents(self, database, collection):
        with self.lock:
            stored = self.databases[database].collection(collection).documents
            return copy.deepcopy(list(stored.values()))

    def serve(self, connection, closed):
        _Handler(connection, self, closed)

    def execute(self, request, password, headers):
        with self.lock:
            if not request.path.endswith("/cursor") or _WRITES.search(request.body):
                self.lock.wait_for(lambda: not self.readers)
            return routes.answer(self, request, password, headers)


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"

    def __init__(self, connection, server, closed):
        self._closed = closed
        super().__init__(connection, ("", 0), server)

    def log_message(self, *arguments):
        pass

    def _respond(self):
        length = int(self.headers.get("content-length", 0))
        body = self.rfile.read(length)
        if len(body) < length:
            self.close_connection = True
            return
        if self.headers.get("content-encoding") in ("gzip", "deflate"):
            body = zlib.decompress(body, wbits=zlib.MAX_WBITS | 32)
        user, password = _credentials(self.headers.get("authorization", ""))
        path, _, query = self.path.partition("?")
        request = Request(self.command, path, body, user, query)
        self.server.requests.append(request)
        fault = self.server.fault(request)
        if fault not in (None, Fault.UNAVAILABLE):
            self.close_connection = True
        if fault is Fault.HANG:
            self._closed.wait()
        elif fault is Fault.UNAVAILABLE:
            self._send(_failure(503, "service unavailable"))
        elif fault is not Fault.DROP_REQUEST:
            reply = self._reply(request, password)
            if fault is not Fault.DROP_REPLY:
                self._send(reply, cut=fault is Fault.CUT_REPLY)

    do_DELETE = do_GET = do_HEAD = do_PATCH = do_POST = do_PUT = _respond

    def _reply(self, request, password):
        if "transfer-encoding" in self.headers:
            self.close_connection = True
            return _failure(501, "chunked requests are not supported")
        if len(self.path) > _MAX_URL_BYTES:
            return _failure(414, "URL too long")
        if len(request.body) > self.server.max_body_bytes:
            self.close_connection = True
            return Reply(413)
        try:
            return self.server.execute(request, password, self.headers)
        except Exception as error:
            # A closed connection would pass for an outage, which clients are built to ride out.
            traceback.print_exc()
            return _failure(501, f"the stand-in failed: {error!r}")

    def _send(self, reply, cut=False):
        body = b"" if reply.body is None else values.to_json(reply.body).encode()
        self.send_response_only(reply.status)
        headers = {
            "server": "ArangoDB",
            "content-type": "application/json; charset=utf-8" if body else "text/plain",
            "content-length": len(body),
            **reply.headers,
        }
        if reply.status == 401:
            headers["www-authenticate"] = 'Basic, realm="ArangoDB"'
        if self.close_connection:
            headers["connection"] = "close"
        for name, value in headers.items():
            self.send_header(name, str(value))
        self.end_headers()
        if self.command != "HEAD":
            self.wfile.write(body[: len(body) // 2] if cut else body)


def _failure(status, message):
    return Reply(status, ArangoError(status, message, status).as_body())


def _credentials(header):
    """The server compares bytes, so a password sent as Latin-1 does not match its UTF-8 form."""
    scheme, _, encoded = header.partition(" ")
    if scheme.lower() != "basic":
        return None, None
    try:
        user, _, password = base64.b64decode(encoded).decode(errors="replace").partition(":")
    except ValueError:
        return None, None
    return user, password
