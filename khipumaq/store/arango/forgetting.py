"""The administrator's orders, the machines' tombstones, and the origins that they leave unused."""

from collections.abc import Sequence

from khipumaq.model import Order
from khipumaq.store.arango import bulk, documents, queries, schema
from khipumaq.store.arango.connection import Connection
from khipumaq.store.arango.failures import ServerError
from khipumaq.store.arango.health import readable
from khipumaq.store.arango.store import RefusedError
from khipumaq.store.arango.table import Table
from khipumaq.store.terms import Analyzer


def orders(connection: Connection) -> list[Order]:
    return list(readable(connection, documents.ORDER))


def give_orders(administrator: Connection, given: Sequence[Order]) -> None:
    table = Table(administrator, documents.ORDER)
    table.load(like=given)
    for order in given:
        table.set(order)
    # A writer that was first has given the same order.
    table.send_writes(Analyzer())
    if table.refused:
        raise RefusedError(administrator, list(table.refused.values()))


def may_give_orders(connection: Connection) -> bool:
    """Found out by removing an order that cannot exist, since keys are digests."""
    try:
        bulk.remove(connection, schema.ORDERS, [{"_key": "none"}])
    except ServerError as error:
        if error.status != 403:
            raise
        return False
    return True


def tombstoned(connection: Connection) -> set[str]:
    """Never the empty id, which notes have."""
    return {each.session_id for each in readable(connection, documents.TOMBSTONE)} - {""}


def remove_unused_origins(connection: Connection) -> None:
    """An origin names a project and a folder, which may be what was to be forgotten."""
    used = set(connection.rows(queries.USED_ORIGINS, documents.ORIGIN.record))
    if not (unused := set(readable(connection, documents.ORIGIN)) - used):
        return
    table = Table(connection, documents.ORIGIN)
    for origin in unused:
        table.remove(origin)
    table.send_removals()
    # A machine may have been between writing an origin and writing its first episode.
    table.start_over()
    keys = {row[0] for row in connection.rows(queries.TALLY, tuple[str, int, str, str])}
    for origin in unused:
        if documents.origin_key(origin) in keys:
            table.set(origin)
    table.send_writes(Analyzer())
