"""A fleet's database, on the stand-in or on a real server, and machines that use it."""

import base64
import json
import re
import secrets
from contextlib import contextmanager
from dataclasses import replace
from unittest import mock

import zstandard

from khipumaq.clients.table import load_settings
from khipumaq.config import DEFAULT_PERSON, Database
from khipumaq.config.database import read_address
from khipumaq.store.arango import ArangoStore, connect, opening, schema, sending, users
from khipumaq.store.arango.aql import Aql
from khipumaq.store.fleet import open_fleet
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
        self.root = Database(
            host, port, self.name, "root", (password,), tls=scheme == "https", person=DEFAULT_PERSON
        )

    def administer(self, *args, **options):
        result = self.administrator.run("fleet", *args, *self.options, "--json", **options)
        return json.loads(result.stdout) if result.stdout else result.stderr

    def init(self):
        self.administer("init", "--no-config")
        return self

    def join(self, host, folder=None, person=None):
        machine = Machine(self._folder / (folder or host), host)
        machine.user = f"{folder or host}_{self.name}"
        whose = ["--person", person] if person else []
        self.administer("add-user", machine.user, "--output", machine.config, *whose)
        return machine

    @contextmanager
    def connected(self, name=None):
        with connect(replace(self.root, name=name or self.name), Timeouts(20, 60)) as connection:
            yield connection

    @contextmanager
    def whole(self):
        with self.connected() as connection:
            yield opening.whole_fleet(connection)

    def person(self, name=None):
        """The person of that name, or the first. A fleet with none is given one."""
        with self.connected() as connection:
            if not schema.read_directory(connection).people:
                opening.set_up_alone(connection, schema.Layout())
            directory = schema.read_directory(connection)
        return directory.named(name) if name else directory.people[0]

    @contextmanager
    def store(self, person=None, shared=False):
        """One person's collection, with the administrator's login."""
        person = self.person(person)
        with self.connected() as connection:
            yield ArangoStore(connection, person.shared if shared else person.own)

    def holdings(self, person=None, shared=False):
        with self.store(person, shared) as store:
            return holdings(store)

    def documents(self, kind=None, collection=None):
        """Those of one kind, or all, from every collection or from one."""
        with self.connected() as connection:
            names = [each["name"] for each in connection.db.collections() if not each["system"]]
            names = [collection] if collection else names
            queries = (Aql("FOR d IN @@c RETURN d", {"@c": name}) for name in names)
            found = [document for query in queries for document in connection.rows(query, dict)]
        return [document for document in found if not kind or document.get("type") == kind.name]

    def write(self, documents):
        """Put documents into the collections that they name, whatever is there."""
        with self.connected() as connection:
            for document in documents:
                collection = connection.db.collection(document["space"])
                collection.insert(_without_id(document), overwrite=True)

    def remove(self, documents):
        with self.connected() as connection:
            for document in documents:
                sending.remove(connection, {document["space"]: {document["_key"]: None}})

    def has_trace_of(self, word):
        return holds(self.documents(), word)

    @contextmanager
    def as_machine(self, machine):
        """The person's own collection, with that machine's login."""
        with open_fleet(load_settings(machine.env).database(), Timeouts(20, 60)) as fleet:
            yield fleet.own

    def drop(self):
        with self.connected("_system") as system:
            for agent in users.agents(system, self.name):
                users.remove_agent(system, self.name, agent.user)
            if system.db.has_database(self.name):
                system.db.delete_database(self.name)


def _without_id(document):
    return {name: value for name, value in document.items() if name not in ("_id", "_rev")}


def holds(documents, word):
    """Whether a word is in these documents, also inside an archive's chunk or a card."""
    records = [each["record"] for each in documents if "data" in (each.get("record") or ())]
    data = [(base64.b64decode(record["data"]), "chain" in record) for record in records]
    plain = (zstandard.decompress(each) if is_chunk else each for each, is_chunk in data)
    return any(word.encode() in each for each in (json.dumps(documents).encode(), *plain))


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


def is_write(request, kind=None):
    """Whether it writes or removes documents, perhaps of one kind."""
    is_change = "/_api/document/" in request.path or re.search(
        rb"INSERT|REPLACE|REMOVE", request.body
    )
    return bool(is_change) and (not kind or f'"{kind.name}-'.encode() in request.body)


def at_request(number, fault, only=lambda request: True):
    """For `server.fault`: `fault` is called for the request of that number among `only`."""
    seen = []

    def decide(request):
        if only(request):
            seen.append(request)
            return fault() if len(seen) == number else None
        return None

    return decide


def is_probe(request):
    """Whether it asks, beside a slow request, if the server is alive."""
    return b"FOR d IN kq_schema FILTER" in request.body
