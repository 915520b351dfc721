"""Carries forgetting and redaction between a machine and the fleet store, never sending the text.

A machine redacts the fleet's copy of its own records. The administrator redacts anybody's, and
leaves orders that point to the redacted copies. Whoever has the original compares the two.
"""

import hashlib
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial

import msgspec
from msgspec import structs

from khipumaq import times
from khipumaq.claims.ledger import SharedLedger
from khipumaq.config import Settings
from khipumaq.forget import purge
from khipumaq.forget.pending import unmask
from khipumaq.forget.purge import erase, erase_claims
from khipumaq.forget.replacing import Redaction, redact_local, redacted_records, stamped
from khipumaq.ingest import rewriting
from khipumaq.ingest.families import families
from khipumaq.model import (
    FORGOTTEN_NOTE,
    NOTE,
    Batch,
    Card,
    Chain,
    Order,
    Origin,
    Redacted,
    Tombstone,
    derived_key,
)
from khipumaq.notices import Notice
from khipumaq.progress import Progress
from khipumaq.redaction import Redactor, remember
from khipumaq.redaction.known import MAX_BYTES, MIN_BYTES
from khipumaq.store import archive
from khipumaq.store.arango import ArangoStore, Fleet, PersonsFleet
from khipumaq.store.arango.connection import Ask
from khipumaq.store.arango.documents import TOMBSTONE
from khipumaq.store.cards import notes_of
from khipumaq.store.protocol import EVERYTHING
from khipumaq.store.sqlite import SqliteStore
from khipumaq.system.paths import Dirs
from khipumaq.text import all_counted, counted

# The named value that lists the orders that this machine is done with.
_APPLIED = "obeyed_redactions"


def send_redactions(
    local: SqliteStore, stores: Sequence[ArangoStore], settings: Settings, after: int
) -> None:
    """Redact the fleet's copies of what has been redacted here since this sequence number."""
    if session_ids := set(local.redacted_sessions(after)):
        unmask(local, session_ids)
        for store in stores:
            _redact_own(local, store, settings, session_ids)


def _redact_own(
    local: SqliteStore, fleet: ArangoStore, settings: Settings, session_ids: set[str]
) -> None:
    redactor = Redactor(settings)

    def as_here(chain: Chain, number: int, plain: bytes) -> bytes:
        own = local.chunk(chain.id, number)
        return rewriting.with_marks_of(plain, archive.unpack(own) or b"") if own else plain

    redaction = Redaction(redactor, times.stamp(times.now()), as_here)
    # Only sessions that the fleet store has are named to it, since others may be local-only.
    own = [chain for chain in fleet.chains() if local.chain(chain.id)]
    headers = (*own, *filter(None, (local.chain(chain.id) for chain in own)))
    files = {chain.origin.fingerprint() for chain in headers}
    sent = session_ids.intersection(each for chain in own for each in chain.session_ids)

    def is_own(origin: Origin) -> bool:
        return origin.fingerprint() in files

    for family in families(fleet, sent):
        batch, _ = redacted_records(fleet, family, redaction, is_own)
        fleet.overwrite(batch, session_ids.intersection(family.session_ids), files)
    if "" in session_ids:
        _send_notes(local, fleet, redaction)
    fleet.remove_unused_origins()


def _send_notes(local: SqliteStore, fleet: ArangoStore, redaction: Redaction) -> None:
    """Send the redacted notes.

    The push replaces a note, unless another machine has superseded it.
    """
    from khipumaq.notes.notes import redacted_note

    there = fleet.card_versions(NOTE, EVERYTHING)
    ids = [note.id for note in local.cards(NOTE, list(there)) if note.redacted]
    notes = ((note, redacted_note(note, redaction.redactor)) for note in fleet.cards(NOTE, ids))
    fleet.overwrite(Batch(cards=[stamped(new, redaction.ts) for old, new in notes if new != old]))


def redact_everywhere(
    whole: Fleet,
    fleet: ArangoStore,
    session_ids: set[str],
    notes: Sequence[tuple[Card, Card]],
    redaction: Redaction,
    texts: Sequence[str],
) -> None:
    """Redact in one collection of the fleet store, as the administrator.

    `notes` are pairs of a stored and a redacted one.
    """

    def order(old: bytes, new: bytes, pointer: Redacted) -> Order:
        pairs = () if texts else rewriting.changed_lines(old, new)
        found = texts or [text for pair in pairs for text in rewriting.replacements(*pair)]
        sizes = tuple(sorted(set(map(len, found))))
        named = structs.replace(pointer, sizes=sizes, is_named=bool(texts))
        return Order(redaction.ts, redacted=named)

    for family in families(fleet, session_ids):
        batch, _ = redacted_records(fleet, family, redaction)
        orders = [
            order(
                archive.unpack(old) or b"",
                archive.unpack(new) or b"",
                Redacted(new.digest, (), new.chain, new.number),
            )
            for new, old in fleet.differing(batch.chunks)
        ]
        # First: once the copy is redacted, nothing shows any more whom to tell.
        whole.give_orders(orders)
        changed = {chain.id for chain in batch.chains}
        sources = {chain.origin.fingerprint() for chain in family.chains if chain.id in changed}
        fleet.overwrite(batch, family.session_ids, sources)
    orders = [
        order(_text(old), _text(new), Redacted(_digest(new), (), note_id=new.id))
        for old, new in notes
    ]
    whole.give_orders(orders)
    fleet.overwrite(Batch(cards=[stamped(new, redaction.ts) for _, new in notes]))
    fleet.remove_unused_origins()
    fleet.settle()


def pending_redactions(local: SqliteStore, orders: Iterable[Order]) -> list[Redacted]:
    applied = _applied(local)
    return [o.redacted for o in orders if o.redacted and _name(o.redacted) not in applied]


def apply_redactions(
    local: SqliteStore, fleet: ArangoStore, dirs: Dirs, orders: Sequence[Order]
) -> list[Notice]:
    """Redact what the administrator has redacted in the fleet's copy. Returns notices."""
    if not (new := pending_redactions(local, orders)):
        return []
    job = _OrderedRedactions(local, fleet)
    by_place: dict[tuple[str, int, str], list[Redacted]] = {}
    for each in new:
        by_place.setdefault((each.chain, each.number, each.note_id), []).append(each)
    done = {_name(each) for group in by_place.values() if job.compare(group) for each in group}
    if not done:
        return []
    remember(dirs, job.texts)
    redactor = Redactor(Settings(dirs), only_remembered=True)
    redaction = Redaction(redactor, times.stamp(times.now()), job.as_ordered)
    found = rewriting.changes(local, local.chains() if job.texts else [], redactor)
    session_ids = job.session_ids | {change.session_id for change in found}
    notes = job.notes(redaction)
    redact_local(local, session_ids, redaction, Progress())
    local.overwrite(Batch(cards=notes), ())
    # Those of other machines may quote the text. A push pulls them again.
    local.drop_pulled()
    notices = purge.erase_traces(local, dirs, redactor) if session_ids else []
    local.purge(purge.READER_SECONDS)
    value = msgspec.json.encode(sorted(_applied(local) | done)).decode()
    local.swap(_APPLIED, local.value(_APPLIED), value)
    if counts := all_counted({"session": len(session_ids), "note": len(notes)}):
        notices.insert(
            0,
            Notice(
                "redacted", f"On the administrator's order, this machine has redacted {counts}."
            ),
        )
    return notices


class _OrderedRedactions:
    """Takes redacted copies from the fleet store, only as far as an order vouches for them: any
    of the person's machines can write there.
    """

    def __init__(self, local: SqliteStore, fleet: ArangoStore) -> None:
        self._local, self._fleet = local, fleet
        self._chunks: dict[tuple[str, int], tuple[bytes, set[int]]] = {}
        self._notes: dict[str, Card] = {}
        self.session_ids: set[str] = set()
        self.texts: set[str] = set()

    def compare(self, orders: list[Redacted]) -> bool:
        """Take in the orders for one chunk or note. False if its copy is not as they say, yet."""
        first, sizes = orders[0], {size for each in orders for size in each.sizes}
        own, copy, digest = self._note(first) if first.note_id else self._chunk(first)
        if own and digest not in {each.digest for each in orders}:
            return False
        clean = rewriting.with_marks_of(own, copy, sizes)
        named = {size for each in orders if each.is_named for size in each.sizes}
        for pair in rewriting.changed_lines(own, clean):
            found = (text for text in rewriting.replacements(*pair, sizes) if len(text) in named)
            self.texts.update(t for t in found if MIN_BYTES <= len(t.encode()) <= MAX_BYTES)
        if clean != own and first.note_id:
            self._take_note(first.note_id, msgspec.json.decode(clean)["text"])
        elif clean != own and (chain := self._local.chain(first.chain)):
            self._chunks[first.chain, first.number] = copy, sizes
            self.session_ids.update(chain.session_ids[-1:])
        return True

    def as_ordered(self, chain: Chain, number: int, plain: bytes) -> bytes:
        ordered = self._chunks.get((chain.id, number))
        return rewriting.with_marks_of(plain, *ordered) if ordered else plain

    def notes(self, redaction: Redaction) -> list[Card]:
        return [stamped(note, redaction.ts) for note in self._changed_notes(redaction.redactor)]

    def _changed_notes(self, redactor: Redactor) -> Iterator[Card]:
        from khipumaq.notes.notes import redacted_note

        for note in notes_of(self._local):
            if (new := redacted_note(self._notes.get(note.id, note), redactor)) != note:
                yield new

    def _take_note(self, note_id: str, text: str) -> None:
        (own,), (copy,) = (store.cards(NOTE, [note_id]) for store in (self._local, self._fleet))
        data = msgspec.json.encode(msgspec.json.decode(own.data) | {"text": text})
        self._notes[note_id] = structs.replace(own, data=data, tags=copy.tags)

    def _chunk(self, order: Redacted) -> tuple[bytes, bytes, str]:
        own = self._local.chunk(order.chain, order.number)
        copy = self._fleet.chunk(order.chain, order.number) if own else None
        if not (own and copy):
            return b"", b"", ""
        return archive.unpack(own) or b"", archive.unpack(copy) or b"", copy.digest

    def _note(self, order: Redacted) -> tuple[bytes, bytes, str]:
        own = next(self._local.cards(NOTE, [order.note_id]), None)
        copy = next(self._fleet.cards(NOTE, [order.note_id]), None) if own else None
        if not (own and own.data and copy and copy.data):
            return b"", b"", ""
        return _text(own), _text(copy), _digest(copy)


def _name(order: Redacted) -> str:
    return derived_key(*structs.astuple(order))


def _applied(local: SqliteStore) -> set[str]:
    return msgspec.json.decode(local.value(_APPLIED) or "[]", type=set[str])


def _text(note: Card) -> bytes:
    """Return a note's text as a line of JSON, without what superseding it changes."""
    from khipumaq.notes.notes import body

    return msgspec.json.encode({"text": body(note).text}) + b"\n"


def _digest(note: Card) -> str:
    return hashlib.sha256(note.id.encode() + _text(note)).hexdigest()


def asks(fleet: PersonsFleet) -> list[Ask]:
    """Return what `receive_orders` asks when there is nothing new."""
    return [
        fleet.mark_of_orders,
        partial(fleet.own.mark_of, TOMBSTONE),
        partial(fleet.own.forgotten_notes, FORGOTTEN_NOTE),
        SharedLedger(fleet.values).read,
    ]


def receive_orders(
    local: SqliteStore, dirs: Dirs, fleet: PersonsFleet, known: tuple[int, ...] = ()
) -> tuple[list[Notice], tuple[int, ...]]:
    """Carry out the administrator's orders. Nothing else there removes this machine's records.

    Returns notices, and a mark. While that is `known`, no order or tombstone is fetched.
    """
    mark: tuple[int, ...] = (*fleet.mark_of_orders(), *fleet.own.mark_of(TOMBSTONE))
    note_ids, notices = fleet.own.forgotten_notes(FORGOTTEN_NOTE), []
    tombstoned: set[str] = set()
    if mark != known:
        fleet.connection.together([fleet.orders, fleet.own.tombstoned])
        orders, tombstoned = fleet.orders(), fleet.own.tombstoned()
        notices = apply_orders(local, dirs, orders)
        notices += apply_redactions(local, fleet.own, dirs, orders)
        note_ids |= {order.note_id for order in orders} - {""}
        # The administrator may not have redacted the copy that such an order points to yet.
        mark = () if pending_redactions(local, orders) else mark
    local.note_forgotten_elsewhere(tombstoned, note_ids)
    withdraw_claims(local, fleet)
    return notices, mark


def apply_orders(
    local: SqliteStore,
    dirs: Dirs,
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
    erase_claims(local, dirs, {order.claim_id for order in orders} - {""})
    if not (batch.tombstones or batch.cards):
        return []
    held = sum(local.session(each.session_id) is not None for each in batch.tombstones)
    counts = all_counted({"session": held, "note": len(batch.cards)})
    told = Notice("forget", f"On the administrator's order, this machine has forgotten {counts}.")
    return [told] * bool(counts) + erase(local, dirs, batch, holds)


def withdraw_claims(local: SqliteStore, fleet: Fleet) -> None:
    """Remove forgotten claims from the fleet store.

    They have no tombstones, so a restore brings them back.
    """
    if claim_ids := set(local.forgotten().claim_ids):
        SharedLedger(fleet.values).change(lambda ledger: ledger.dropping(claim_ids))


def sessions_without_orders(local: SqliteStore, fleet: Fleet) -> list[str]:
    """Return the sessions forgotten here on orders that the fleet store no longer has."""
    standing = {order.session_id for order in fleet.orders()}
    applied = (each.session_id for each in local.outbox.tombstones() if each.ordered)
    return [session_id for session_id in applied if session_id not in standing]


def lost_orders(local: SqliteStore, fleet: Fleet) -> list[Notice]:
    if not (lost := sessions_without_orders(local, fleet)):
        return []
    return [
        Notice(
            "forget",
            f"The fleet store has lost the order to forget {counted(len(lost), 'session')}, so a"
            " machine that had not yet applied it keeps its own copy. Have the administrator run"
            " `khipumaq forget --renew --everywhere` on this machine.",
        )
    ]
