import base64
import http.client
import json
import secrets
from contextlib import closing
from typing import NamedTuple

import pytest

from tests.arangodb import Server


class Answer(NamedTuple):
    status: int
    body: object
    headers: dict

    @property
    def error(self):
        return self.status, self.body.get("errorNum")


class Api:
    """Plain HTTP, so that these tests see what no driver has tidied."""

    def __init__(self, port, user, password, database="_system"):
        self.port, self.user, self.password, self.database = port, user, password, database

    def on(self, database):
        return Api(self.port, self.user, self.password, database)

    def send(self, method, path, body=None, headers=()):
        login = base64.b64encode(f"{self.user}:{self.password}".encode()).decode()
        headers = dict(headers) | ({"authorization": f"Basic {login}"} if self.user else {})
        data = body if body is None or isinstance(body, bytes) else json.dumps(body)
        url = path if path.startswith("/_db/") else f"/_db/{self.database}{path}"
        with closing(http.client.HTTPConnection("127.0.0.1", self.port, timeout=10)) as connection:
            connection.request(method, url, data, headers)
            response = connection.getresponse()
            answer = json.loads(response.read() or "null")
        return Answer(response.status, answer, dict(response.getheaders()))

    def ok(self, method, path, body=None):
        answer = self.send(method, path, body)
        assert answer.status < 300, answer
        return answer.body

    def collection(self, name, documents=(), **properties):
        self.ok("POST", "/_api/collection", {"name": name, **properties})
        self.ok("POST", f"/_api/document/{name}?isRestore=true", list(documents))

    def view(self, name, links, **properties):
        definition = {"name": name, "type": "arangosearch", "links": links, **properties}
        return self.ok("POST", "/_api/view", definition)

    def cursor(self, query, bind=None, **attributes):
        return self.send("POST", "/_api/cursor", {"query": query, "bindVars": bind, **attributes})

    def query(self, query, bind=None):
        answer = self.cursor(query, bind, options={"failOnWarning": True})
        assert answer.status == 201, answer
        return answer.body["result"]


@pytest.fixture
def password():
    return secrets.token_hex(8)


@pytest.fixture
def server(password):
    with Server(password, view_lag=0) as server:
        # These tests are of the language, on collections with no index.
        server.refuses_scans = False
        yield server


@pytest.fixture
def connect():
    return Api


@pytest.fixture
def root(server, password):
    return Api(server.port, "root", password)


@pytest.fixture
def shop(root):
    """Root, in a database of its own."""
    root.ok("POST", "/_api/database", {"name": "shop"})
    return root.on("shop")
