"""Takes the records of schema 1, where everyone's were in the same collections, out of those."""

from collections.abc import Iterator
from typing import Any, NamedTuple

from khipumaq.errors import FleetError
from khipumaq.store.arango import documents, queries, sending
from khipumaq.store.arango.aql import Aql
from khipumaq.store.arango.connection import Connection
from khipumaq.store.arango.documents import Document, Kind
from khipumaq.store.arango.spaces import CHORES, ORDERS, UNASSIGNED, VALUES, Space
from khipumaq.store.arango.store import ArangoStore

_VIEW = "kq_search_1"
_MACHINES, _SESSIONS = "kq_machines", "kq_sessions"
_WITH_ORIGINS = (_SESSIONS, "kq_episodes", "kq_chains", "kq_cards")
_MOVED: dict[str, Kind[Any]] = {
    "kq_origins": documents.ORIGIN,
    "kq_episodes": documents.EPISODE,
    "kq_replaced": documents.REPLACEMENT,
    "kq_members": documents.MEMBER,
    _SESSIONS: documents.SESSION,
    "kq_chains": documents.CHAIN,
    "kq_chunks": documents.CHUNK,
    "kq_tombstones": documents.TOMBSTONE,
    "kq_cards": documents.CARD,
    _MACHINES: documents.HEARTBEAT,
}
# These collections stay, and their documents get the new form.
_KEPT: dict[str, Kind[Any]] = {
    CHORES: documents.CHORE,
    ORDERS: documents.ORDER,
    VALUES: documents.VALUE,
}
_PER_PAGE, _CHUNKS_PER_PAGE = 500, 20


class Trace(NamedTuple):
    """Where some records that are nobody's yet say that they are from."""

    host: str
    machine_id: str
    person: str
    source_file: str
    # Given only for a record that is from no file.
    cwd: str
    session_id: str
    is_session: bool


def collections_left(connection: Connection) -> set[str]:
    return _MOVED.keys() & {each["name"] for each in connection.db.collections()}


def traces(connection: Connection) -> Iterator[Trace]:
    """Yield the traces of the old collections and the unassigned one. It reads all of them."""
    existing = {each["name"] for each in connection.db.collections()}
    for name in (
        each for each in (*_WITH_ORIGINS, _MACHINES, UNASSIGNED.collection) if each in existing
    ):
        query = Aql(
            "FOR d IN @@collection LET o = d.record.origin OR (d.record.store_id AND d.record)"
            " COLLECT host = o.host, machine = o.machine_id, person = o.person,"
            ' file = o.source_file OR "", cwd = (o.source_file ? "" : o.cwd) OR "",'
            ' session = d.session_id OR "", is_session = @all OR d.type == "session"'
            " RETURN [host, machine, person, file, cwd, session, is_session]",
            {"@collection": name, "all": name == _SESSIONS},
        )
        for row in connection.rows(query, list[Any]):
            if all(isinstance(each, str) for each in row[:-1]):
                yield Trace(*row)


def convert(connection: Connection) -> None:
    """Move every record into the unassigned collection, and drop the old ones.

    A page is removed once it has arrived, so it needs no room to speak of, and can be repeated.
    """
    if _VIEW in {view["name"] for view in connection.db.views()}:
        connection.db.delete_view(_VIEW)
    for name, kind in _KEPT.items():
        _move(connection, name, kind, Space(name))
    for name in sorted(collections_left(connection)):
        _move(connection, name, _MOVED[name], UNASSIGNED)
        connection.db.delete_collection(name)


def pages(
    connection: Connection, collection: str, after: str, size: int
) -> Iterator[list[Document]]:
    """Yield the documents whose keys come after this one."""
    while page := connection.rows(queries.documents_after(collection, after, size), Document):
        yield page
        after = page[-1]["_key"]


def _move(connection: Connection, name: str, kind: Kind[Any], target: Space) -> None:
    size = _CHUNKS_PER_PAGE if kind is documents.CHUNK else _PER_PAGE
    for page in pages(connection, name, "", size):
        old = [document for document in page if document.get("type") != kind.name]
        records, damaged = [], []
        for document in old:
            try:
                records.append(
                    documents.timed(connection.read(document.get("record"), kind.record))
                )
            except (FleetError, ValueError):
                # Any member could write there. What cannot be read is kept as it is.
                key = f"damaged-{documents.digest((name, document['_key']))}"
                damaged.append({"_key": key, "edition": 1, "from": name, "document": document})
        ArangoStore(connection, target).add(kind, records)
        results = sending.write(connection, UNASSIGNED.collection, damaged, is_ordered=False)
        if refusal := next((result.refusal for result in results if result.refusal), ""):
            raise FleetError(f"A damaged record of {name} could not be kept: {refusal}.")
        if old:
            sending.remove(connection, {name: dict.fromkeys(each["_key"] for each in old)})
