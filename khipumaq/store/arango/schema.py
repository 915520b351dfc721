"""The collections, their indexes and the views, and making whatever of them is missing."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any, NamedTuple

import msgspec

from khipumaq.errors import FleetError
from khipumaq.store.arango import failures
from khipumaq.store.arango.aql import Aql
from khipumaq.store.arango.connection import Connection
from khipumaq.store.arango.failures import ServerError
from khipumaq.store.arango.sources import Source
from khipumaq.store.arango.spaces import (
    CHORES,
    ORDERS,
    SCHEMA,
    TEAM,
    VALUES,
    Directory,
    Person,
    Space,
)
from khipumaq.store.terms import COLUMNS

VERSION = 2
# It cannot be changed once made, so a new form needs a new name.
ANALYZER = "kq_terms_1"

_FILTERED = ["project", "host", "client", "person", "origin", "session_id"]
_LISTS = (["listed", "time"], ["origin"])
# The fields of each index, and those that it stores so that a query need not read the documents.
# The server keeps an index that differs only in the latter, so a change there needs a migration.
_INDEXES: Sequence[tuple[list[str], list[str]]] = (
    (["session_id", "type", "opens", "time"], ["key", "turn", "agent_id", "number"]),
    (["turn", "number"], []),
    (["key", "type"], ["session_id"]),
    (["order"], []),
    (["ended"], [*_FILTERED, "started"]),
    (["origin", "type"], []),
    (["kind", "version"], [*_FILTERED, "time", "id", "machine"]),
    (["tags[*]"], []),
    _LISTS,
)
_LINKED = (
    *("_key", "space", "type", "listed", "digest", "key", "order", "turn", "agent_id", "number"),
    *("opens", "time", "started", "ended", "kind", "version", "tags", "machine", *_FILTERED),
)
_LINK = {
    "fields": {
        **{column: {"analyzers": [ANALYZER]} for column in COLUMNS},
        **{field: {"analyzers": ["identity"]} for field in _LINKED},
    }
}
# A view's cannot be changed once it is made.
_STORED_VALUES = [
    {"fields": ["_id", "space", "key", "turn", "ts", "time", "session_id", "agent_id", "number"]},
    {"fields": ["_id", "space", "origin", "ts"]},
    {"fields": ["_id", "space", "type", "ended", "session_id", "order", "id", "version"]},
]

DIRECTORY = Aql('FOR d IN @@schema FILTER d._key == "version" RETURN d', {"@schema": SCHEMA})


class NotSetUpError(FleetError):
    def __init__(self, connection: Connection) -> None:
        super().__init__(
            f"{failures.named(connection.database)} has not been set up for this khipumaq, or lacks"
            f" a part. {failures.INIT}"
        )


class Layout(NamedTuple):
    """How new collections are spread over a cluster. None leaves it to the server."""

    shards: int | None = None
    replication: int | None = None


def read_directory(connection: Connection) -> Directory:
    """Return the directory, of version 0 if there is none. Raises FleetError if it is too new."""
    try:
        (found,) = connection.rows(DIRECTORY, dict[str, Any]) or [{}]
    except ServerError as error:
        if error.number != failures.NO_COLLECTION:
            raise
        return Directory()
    if (version := connection.read(found.get("version", 0), int)) > VERSION:
        raise FleetError(
            f"{failures.named(connection.database)} has schema {version}, which is newer than this"
            f" khipumaq knows (up to {VERSION}). Upgrade khipumaq on this machine; until"
            " then its records wait in its outbox."
        )
    return connection.read(found, Directory)


def write_directory(connection: Connection, directory: Directory) -> None:
    document = {"_key": "version", **msgspec.to_builtins(directory)}
    connection.db.collection(SCHEMA).insert(document, overwrite_mode="replace", sync=True)
    connection.refresh()


def unlinked_query(space: Space) -> Aql:
    """Build the query for whether there are episodes and the view has none, as when it has lost
    its link.
    """
    source = Source(space)
    stored = source.each("d", 'd.order > ""')
    found = source.counted("d", 'd.type == "episode"')
    text = f"RETURN LENGTH({stored} LIMIT 1 RETURN 1) > LENGTH({found} LIMIT 1 RETURN 1)"
    return source.query(text, {})


def is_linked(connection: Connection, space: Space) -> bool:
    """Whether the view links every searched field.

    A search on any other finds nothing, with no error.
    """
    return _has_link(connection.db.view(space.view), space)


def _has_link(view: dict[str, Any], space: Space) -> bool:
    link = view.get("links", {}).get(space.collection, {})
    fields = link.get("fields", {})
    # The server leaves out of a field what it inherits from the link.
    inherited = link.get("analyzers", ["identity"])
    return all(
        name in fields
        and [full.rpartition("::")[2] for full in fields[name].get("analyzers", inherited)]
        == wanted["analyzers"]
        for name, wanted in _LINK["fields"].items()
    )


class Builder:
    """Makes whatever is missing. It can be killed and repeated."""

    def __init__(self, connection: Connection, layout: Layout) -> None:
        self._connection, self._db, self._layout = connection, connection.db, layout
        self.collections = {each["name"] for each in self._db.collections()}
        self._views = {each["name"] for each in self._db.views()}
        self.changed = False

    def common(self) -> None:
        for name, indexes in ((VALUES, ()), (CHORES, [_LISTS]), (ORDERS, [_LISTS]), (SCHEMA, ())):
            self._collection(name, indexes, shards=1)
        # The terms are made by `terms.py`, so the server only has to part them.
        features = ["frequency", "norm", "position"]
        self._db.create_analyzer(ANALYZER, "delimiter", {"delimiter": " "}, features)
        self._view(TEAM)

    def person(self, person: Person) -> None:
        own, shared = person.own.collection, person.shared.collection
        self.space(person.shared)
        if own not in self.collections:
            # If it was dropped, what it held must be sent again.
            self._connection.change([void_tokens(shared)], str)
        self.space(person.own)

    def space(self, space: Space) -> None:
        self._collection(space.collection, _INDEXES, self._layout.shards)
        if not space.view:
            return
        self._view(space.view)
        if is_linked(self._connection, space):
            return
        link = _LINK | {"inBackground": True}
        self._db.update_arangosearch_view(space.view, {"links": {space.collection: link}})
        if not is_linked(self._connection, space):
            raise FleetError(
                f"{failures.named(self._connection.database)} did not link the view {space.view},"
                " so nothing could be searched. See the server's log, then run `khipumaq fleet"
                " init` again."
            )
        self.changed = True

    def _collection(
        self, name: str, indexes: Sequence[tuple[list[str], list[str]]], shards: int | None
    ) -> None:
        if name not in self.collections:
            with unless_another_was_first():
                copies = self._layout.replication
                self._db.create_collection(name, shard_count=shards, replication_factor=copies)
            self.collections.add(name)
            self.changed = True
        collection = self._db.collection(name)
        there = [index["fields"] for index in collection.indexes()] if indexes else []
        for fields, stored in indexes:
            if fields not in there:
                index = {"type": "persistent", "fields": fields, "inBackground": True}
                collection.add_index(index | ({"storedValues": stored} if stored else {}))
                self.changed = True

    def _view(self, name: str) -> None:
        if name not in self._views:
            with unless_another_was_first():
                self._db.create_arangosearch_view(name, {"storedValues": _STORED_VALUES})
            self._views.add(name)
            self.changed = True


def void_tokens(collection: str) -> Aql:
    """Build the query that has each machine of one person compare at its next push."""
    return Aql(
        'FOR d IN @@collection FILTER d.listed == "heartbeat" UPDATE d._key'
        ' WITH {digest: "", record: {token: {generation: 0, nonce: ""}}} IN @@collection',
        {"@collection": collection},
    )


@contextmanager
def unless_another_was_first() -> Iterator[None]:
    try:
        yield
    except ServerError as error:
        if error.number != failures.DUPLICATE_NAME:
            raise
