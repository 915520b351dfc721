"""The machines' heartbeats, the chores, the server's clock and its disk."""

from collections.abc import Callable, Iterator
from contextlib import suppress

from msgspec import structs

from khipumaq import times
from khipumaq.errors import FleetError
from khipumaq.store.arango import documents, queries
from khipumaq.store.arango.connection import Connection
from khipumaq.store.arango.documents import Kept, Kind
from khipumaq.store.arango.failures import ServerError
from khipumaq.store.arango.store import ArangoStore
from khipumaq.store.arango.table import Table
from khipumaq.store.heartbeat import Chore, Disk, Heartbeat, Token


def heartbeats(connection: Connection) -> list[Heartbeat]:
    return [beat for beat in readable(connection, documents.HEARTBEAT) if _is_time(beat.seen)]


def chores(connection: Connection) -> list[Chore]:
    return [chore for chore in readable(connection, documents.CHORE) if _is_time(chore.ts)]


def change_chore(store: ArangoStore, name: str, change: Callable[[Chore | None], Chore]) -> None:
    store.update(documents.CHORE, name, change)


def remove_chore(connection: Connection, name: str) -> bool:
    table = Table(connection, documents.CHORE)
    table.load([name])
    table.remove(name)
    table.send_removals()
    return bool(table.changed)


def change_heartbeat(
    store: ArangoStore, store_id: str, change: Callable[[Heartbeat | None], Heartbeat | None]
) -> bool:
    return store.update(documents.HEARTBEAT, store_id, change)


def put_back(store: ArangoStore, remembered: Heartbeat) -> Heartbeat:
    """Put back one that the database has lost. Without its token, that machine will compare."""
    voided = structs.replace(remembered, token=Token())
    change_heartbeat(store, voided.store_id, lambda stored: None if stored else voided)
    return voided


def now(connection: Connection) -> str:
    return times.read_time(connection.one(queries.NOW, float) / 1000)


def disk(connection: Connection) -> Disk | None:
    """None under a paid licence, and where the server tells only its administrators."""
    try:
        usage = connection.db.license().get("diskUsage")
    except ServerError:
        return None
    return connection.read(usage, Disk) if usage else None


def readable(connection: Connection, kind: Kind[Kept]) -> Iterator[Kept]:
    for record in connection.rows(queries.records(kind.collection), object):
        # What one machine wrote badly must not keep the others from searching.
        with suppress(FleetError):
            yield connection.read(record, kind.record)


def _is_time(text: str) -> bool:
    return bool(text) and times.read_time(text) == text
