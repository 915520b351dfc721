"""What a machine does about the forgetting that the fleet store tells of."""

from collections.abc import Callable, Sequence

from khipumaq.config import Places
from khipumaq.ingest import erasing, fleet_redacting
from khipumaq.model import FORGOTTEN_NOTE, NOTE, Batch, Order, Tombstone
from khipumaq.notices import Notice
from khipumaq.store.arango import ArangoStore
from khipumaq.store.protocol import EVERYTHING
from khipumaq.store.sqlite import SqliteStore
from khipumaq.text import all_counted, counted


def hear(local: SqliteStore, places: Places, fleet: ArangoStore) -> list[Notice]:
    """Only orders remove this machine's records. Any machine could have written the rest."""
    orders = fleet.orders()
    notices = obey(local, places, orders)
    notices += fleet_redacting.obey(local, fleet, places, orders)
    notes = fleet.stamps(NOTE, EVERYTHING)
    note_ids = {note_id for note_id, version in notes.items() if version >= FORGOTTEN_NOTE}
    local.note_forgotten_elsewhere(fleet.tombstoned(), note_ids)
    withdraw_claims(local, fleet)
    return notices


def obey(
    local: SqliteStore,
    places: Places,
    orders: Sequence[Order],
    holds: Callable[[str], bool] | None = None,
) -> list[Notice]:
    """Carry out those that are new here. Returns notices."""
    if not orders:
        return []
    done = {each.session_id for each in local.outbox.tombstones() if each.ordered}
    batch = Batch(
        tombstones=[
            Tombstone(order.session_id, order.ts, ordered=True)
            for order in orders
            if order.session_id and order.session_id not in done
        ],
        cards=[
            note.emptied()
            for note in local.cards(NOTE, [order.note_id for order in orders if order.note_id])
            if not note.is_forgotten_note
        ],
    )
    erasing.erase_claims(local, places, {order.claim_id for order in orders} - {""})
    if not (batch.tombstones or batch.cards):
        return []
    held = sum(local.session(each.session_id) is not None for each in batch.tombstones)
    counts = all_counted({"session": held, "note": len(batch.cards)})
    told = Notice("forget", f"On the administrator's order, this machine has forgotten {counts}.")
    return [told] * bool(counts) + erasing.erase(local, places, batch, holds)


def withdraw_claims(local: SqliteStore, fleet: ArangoStore) -> None:
    """Claims have no tombstones there, so a restore brings back those that were forgotten."""
    if claim_ids := set(local.forgotten().claim_ids):
        from khipumaq.knowledge.ledger import SharedLedger

        SharedLedger(fleet).change(lambda ledger: ledger.dropping(claim_ids))


def unordered(local: SqliteStore, fleet: ArangoStore) -> list[str]:
    """The sessions forgotten here on orders that the fleet store no longer has."""
    standing = {order.session_id for order in fleet.orders()}
    obeyed = (each.session_id for each in local.outbox.tombstones() if each.ordered)
    return [session_id for session_id in obeyed if session_id not in standing]


def lost_orders(local: SqliteStore, fleet: ArangoStore) -> list[Notice]:
    if not (lost := unordered(local, fleet)):
        return []
    return [
        Notice(
            "forget",
            f"The fleet store has lost the order to forget {counted(len(lost), 'session')}, so a"
            " machine that had not yet obeyed keeps its own copy. Have the administrator run"
            " `khipumaq forget --renew --everywhere` on this machine.",
        )
    ]
