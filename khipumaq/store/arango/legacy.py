"""Reads the collections of khipumaq 0.1, and never writes to them."""

import hashlib
from collections.abc import Iterator
from typing import Any, NamedTuple

from khipumaq.store.arango import failures, sending
from khipumaq.store.arango.aql import Aql
from khipumaq.store.arango.connection import Connection
from khipumaq.store.arango.documents import Document
from khipumaq.store.arango.failures import ServerError

EPISODES = "episodes"
RAW = "raw"


LIST_EPISODES = Aql(
    "FOR d IN @@episodes RETURN [d._key, d.session_id, d.host, d.source_file, d.ts,"
    " d.experiment_label]",
    {"@episodes": EPISODES},
)
LIST_FILES = Aql(
    "FOR d IN @@raw COLLECT host = d.host, file = d.source_file, kind = d.kind"
    " AGGREGATE machine = MAX(d.machine_id), final = MAX(d.line)"
    " RETURN [host, file, kind, machine, final]",
    {"@raw": RAW},
)


class Listed(NamedTuple):
    """The fields of an episode in khipumaq 0.1's store.

    Older documents lack some, and nothing checked their types.
    """

    key: str
    session_id: Any
    host: Any
    source_file: Any
    ts: Any
    label: Any


class RawFile(NamedTuple):
    host: str
    source_file: str
    kind: str
    machine_id: str | None
    last_line: int


def imported_mark(database: str) -> str:
    """Return the named value that holds how many episodes of that database have been imported."""
    return f"imported-0.1/{database}"


def count(connection: Connection, collection: str) -> int:
    try:
        return int(connection.db.collection(collection).count())
    except ServerError as error:
        if error.number not in (failures.NO_COLLECTION, failures.FORBIDDEN):
            raise
        return 0


def list_episodes(connection: Connection) -> list[Listed]:
    return connection.rows(LIST_EPISODES, Listed) if count(connection, EPISODES) else []


def list_files(connection: Connection) -> list[RawFile]:
    """Return the transcripts whose lines were kept, which began with 0.1.5."""
    return connection.rows(LIST_FILES, RawFile) if count(connection, RAW) else []


def raw_lines(connection: Connection, file: RawFile) -> Iterator[Document]:
    names = (f"{file.host}\0{file.source_file}\0{line}" for line in range(file.last_line + 1))
    keys = [hashlib.sha256(name.encode()).hexdigest()[:32] for name in names]
    return sending.read(connection, RAW, keys)
