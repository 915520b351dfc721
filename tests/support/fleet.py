"""A fleet's database, on the stand-in or on a real server, and machines that use it."""

import base64
import json
import secrets
from contextlib import contextmanager
from dataclasses import replace
from unittest import mock

import zstandard

from khipumaq.clients.table import load_settings
from khipumaq.config import Database
from khipumaq.config.database import read_address
from khipumaq.store.arango import ArangoStore, connect, schema, users
from khipumaq.store.arango.connection import Aql
from khipumaq.store.protocol import EVERYTHING
from khipumaq.store.sqlite import open_store
from khipumaq.store.timeouts import Timeouts
from tests.support.home import Home


def made_up_password():
    return f"P{secrets.token_hex(12)}"


class Machine(Home):
    """A home whose commands, run in this process, believe that they are on another host."""

    def __init__(self, path, host):
        super().__init__(path)
        self.host = host
        self.config = self.path / ".config/khipumaq/db-config.ini"

    def run(self, *args, **options):
        with mock.patch("socket.gethostname", return_value=self.host):
            return super().run(*args, **options)

    def add_settings(self, text):
        self.config.write_text(f"{self.config.read_text()}{text}\n")

    def change_setting(self, key, value):
        kept = [line for line in self.config.read_text().splitlines() if line.split(" =")[0] != key]
        kept.insert(kept.index("[database]") + 1, f"{key} = {value}")
        self.config.write_text("\n".join(kept) + "\n")

    def holdings(self):
        with open_store(self.store) as store:
            return holdings(store)


class Fleet:
    """`server` is the stand-in, or None for a real one."""

    def __init__(self, url, password, folder, server=None):
        self.url, self.password, self.server = url, password, server
        self.name = f"test_{secrets.token_hex(4)}"
        self.options = ["--url", url, "--database", self.name]
        self._folder = folder
        self.administrator = Machine(folder / "administrator", "admin")
        self.administrator.variables["ARANGO_ROOT_PASSWORD"] = password
        scheme, host, port = read_address(url)
        self.root = Database(host, port, self.name, "root", (password,), tls=scheme == "https")

    def administer(self, *args, **options):
        result = self.administrator.run("fleet", *args, *self.options, "--json", **options)
        return json.loads(result.stdout) if result.stdout else result.stderr

    def init(self):
        self.administer("init", "--no-config")
        return self

    def join(self, host, folder=None):
        machine = Machine(self._folder / (folder or host), host)
        machine.user = f"{folder or host}_{self.name}"
        self.administer("add-user", machine.user, "--output", machine.config)
        return machine

    @contextmanager
    def connected(self, name=None):
        with connect(replace(self.root, name=name or self.name), Timeouts(20, 60)) as connection:
            yield connection

    @contextmanager
    def store(self):
        with self.connected() as connection:
            yield ArangoStore(connection)

    def holdings(self):
        with self.store() as store:
            return holdings(store)

    def documents(self, collection):
        with self.connected() as connection:
            return connection.rows(Aql("FOR d IN @@c RETURN d", {"@c": collection}), dict)

    def has_trace_of(self, word):
        with self.connected() as connection:
            names = [each["name"] for each in connection.db.collections() if not each["system"]]
        documents = [document for name in names for document in self.documents(name)]
        packed = (base64.b64decode(d["record"]["data"]) for d in self.documents(schema.CHUNKS))
        cards = (
            base64.b64decode(d["record"].get("data", "")) for d in self.documents(schema.CARDS)
        )
        held = [json.dumps(documents).encode(), *map(zstandard.decompress, packed), *cards]
        return any(word.encode() in each for each in held)

    @contextmanager
    def as_machine(self, machine):
        """The store, with that machine's login."""
        with connect(load_settings(machine.env).database(), Timeouts(20, 60)) as connection:
            yield ArangoStore(connection)

    def drop(self):
        with self.connected("_system") as system:
            for user in users.agents(system, self.name):
                users.remove_agent(system, self.name, user)
            if system.db.has_database(self.name):
                system.db.delete_database(self.name)


def holdings(store):
    """All that a store holds. An episode that is there twice is listed twice."""
    sessions = sorted(store.sessions(EVERYTHING, 10_000), key=lambda row: row[0].session_id)
    chains = sorted(store.chains(), key=lambda chain: chain.id)
    return {
        "episodes": sorted(store.episodes(), key=lambda episode: episode.key),
        "sessions": sessions,
        "members": [store.members(session.session_id) for session, _ in sessions],
        "archive": [(chain, list(store.chunks(chain.id))) for chain in chains],
    }


def is_write(request, collection=""):
    return f"/_api/document/{collection}" in request.path


def at_request(number, fault, only=lambda request: True):
    """For `server.fault`: `fault` is called for the request of that number among `only`."""
    seen = []

    def decide(request):
        if only(request):
            seen.append(request)
            return fault() if len(seen) == number else None
        return None

    return decide
