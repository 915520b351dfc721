"""The machines' heartbeats, the server's clock and its disk."""

from collections.abc import Callable
from contextlib import suppress

from khipumaq import times
from khipumaq.errors import FleetError
from khipumaq.store.arango import documents, queries, schema
from khipumaq.store.arango.connection import Connection
from khipumaq.store.arango.failures import ServerError
from khipumaq.store.arango.store import ArangoStore
from khipumaq.store.heartbeat import Disk, Heartbeat


def heartbeats(connection: Connection) -> list[Heartbeat]:
    found = []
    for record in connection.rows(queries.records(schema.MACHINES), object):
        # One machine's damaged heartbeat must not keep the others from searching.
        with suppress(FleetError):
            heartbeat = connection.read(record, Heartbeat)
            if heartbeat.seen and times.read_time(heartbeat.seen) == heartbeat.seen:
                found.append(heartbeat)
    return found


def change_heartbeat(
    store: ArangoStore, store_id: str, change: Callable[[Heartbeat | None], Heartbeat | None]
) -> bool:
    return store.update(documents.HEARTBEAT, store_id, change)


def now(connection: Connection) -> str:
    return times.read_time(connection.one(queries.NOW, float) / 1000)


def disk(connection: Connection) -> Disk | None:
    """None under a paid licence, and where the server tells only its administrators."""
    try:
        usage = connection.db.license().get("diskUsage")
    except ServerError:
        return None
    return connection.read(usage, Disk) if usage else None
