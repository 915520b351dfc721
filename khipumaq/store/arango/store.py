"""The Store protocol on one collection of ArangoDB.

No transaction spans a batch: one would hold its locks for a minute after its machine had gone.
A document is changed only if it is as it was read. A writer then reads again and applies the
rules once more, until they change nothing. So of two machines that each missed the other's
tombstone or finished episode, the later one sees it.
"""

import time
from collections.abc import Callable, Collection, Iterable, Sequence
from functools import partial
from typing import Any, NamedTuple

from msgspec import structs

from khipumaq.errors import FleetError
from khipumaq.model import Batch, Chunk, Origin, Session, Tombstone
from khipumaq.slices import slices
from khipumaq.store import rules
from khipumaq.store.arango import documents, failures, queries, sending
from khipumaq.store.arango.connection import Ask, Connection
from khipumaq.store.arango.copies import Copies
from khipumaq.store.arango.documents import EPISODE, Kept, Kind, Value, digest
from khipumaq.store.arango.failures import ServerError
from khipumaq.store.arango.reader import Reader
from khipumaq.store.arango.sources import Source
from khipumaq.store.arango.spaces import Space
from khipumaq.store.arango.table import Table
from khipumaq.store.arango.workspace import Removal, Workspace
from khipumaq.store.protocol import EVERYTHING, Written
from khipumaq.store.terms import Analyzer

# The view lags by a second, unless the server is set otherwise.
_SETTLE_SECONDS = 5
_FIRST_LOOK_SECONDS, _POLL_SECONDS = 0.1, 0.5
_WATCHED = 200
_REMOVED_AT_ONCE = 4000
_SESSIONS_AT_ONCE = 10


class RefusedError(FleetError):
    """The server would not take some documents of a batch. It has all the others."""

    def __init__(self, connection: Connection, reasons: list[str]) -> None:
        super().__init__(f"{failures.named(connection.database)} refused a record: {reasons[0]}.")
        self.reasons = reasons


class _Job(NamedTuple):
    store: "ArangoStore"
    space: Workspace
    # What is read ahead, and what is then done to the tables.
    batch: Batch
    apply: Callable[[], object]


class ArangoStore(Reader):
    keeps_what_it_reads = False

    def __init__(self, connection: Connection, space: Space) -> None:
        super().__init__(connection, [Source(space)])
        self.space, self._analyzer = space, Analyzer()
        # How many documents it has written or removed, and when it last did.
        self.changed, self._changed_at = 0, 0.0
        # The last episode of the latest batch that the collection has.
        self.last_kept = ""
        # Where the sessions of the latest batch are from, as the collection has it.
        self.last_origins: dict[str, Origin] = {}
        # Whether each of the latest episodes to change, by its digest, should be in the view.
        self._awaited: dict[str, bool] = {}
        self._single: dict[str, Table[Any]] = {}

    def put(self, batch: Batch) -> Written:
        return put_together([(self, batch)])[0]

    def asks(self, batch: Batch) -> list[Ask]:
        """Return what `put` and `differing` will first ask."""
        return self.workspace().asks(batch)

    def workspace(self) -> Workspace:
        return Workspace(self.connection, self.space)

    def retract(self, tombstones: Sequence[Tombstone]) -> None:
        """Apply a machine's tombstones.

        A session that another stored first loses only what this one added.
        """
        sessions = Table(self.connection, self.space, documents.SESSION)
        sessions.load(tombstone.session_id for tombstone in tombstones)
        whole = [each for each in tombstones if _covers(each, sessions.get(each.session_id))]
        if whole:
            self.put(Batch(tombstones=whole))
        for tombstone in (each for each in tombstones if each not in whole):
            self.withdraw([tombstone.session_id], tombstone.sources or ())

    def withdraw(self, session_ids: Sequence[str], sources: Collection[str] | None = None) -> None:
        """Remove sessions, or what came from the files with these fingerprints. They may come
        again.
        """

        def apply(some: Sequence[str], space: Workspace) -> None:
            space.load_sessions(some)
            for session_id in some:
                space.withdraw(session_id, sources)

        for some in slices(session_ids, _SESSIONS_AT_ONCE):
            self.change(partial(apply, some))

    def withdraw_records(self, batch: Batch) -> None:
        """Remove cards and chains that belong to no session."""
        self.change(lambda space: space.withdraw_records(batch), batch)

    def overwrite(
        self, batch: Batch, session_ids: Collection[str] = (), sources: Collection[str] = ()
    ) -> None:
        """Put redacted records in place, and drop these sessions' cards from these sources."""

        def apply(part: Batch, space: Workspace) -> None:
            for session_id in filter(None, session_ids):
                space.withdraw_cards(session_id, sources)
            rules.overwrite(part, space)

        # The cards go first and the archive last, so that a search for the text finds whatever
        # is left if this is cut off.
        for part in (Batch(), structs.replace(batch, chains=[], chunks=[]), batch):
            self.change(partial(apply, part), part)

    def change(self, apply: Callable[[Workspace], object], like: Batch | None = None) -> None:
        """Apply a change to the tables until it has nothing left to do."""
        space = self.workspace()
        _carry_out([_Job(self, space, like or Batch(), partial(apply, space))])

    def has_episode(self, key: str) -> bool:
        """Whether it has this episode, or what replaced it."""
        return bool(self.get([key]))

    def chunk(self, chain_id: str, number: int) -> Chunk | None:
        return Table(self.connection, self.space, documents.CHUNK).get(chain_id, number)

    def intact_chunk(self, chain_id: str, number: int) -> Chunk | None:
        """Return a chunk, or None if it is missing or its document cannot be read."""
        kind = documents.CHUNK
        return Copies(self.connection, self.space).at(kind, [kind.key(chain_id, number)])[0].record

    def differing(self, chunks: Sequence[Chunk]) -> list[tuple[Chunk, Chunk]]:
        """Return the chunks in whose place this store has a different one, each with that one."""
        table = Table(self.connection, self.space, documents.CHUNK)
        table.load(like=chunks)
        stored = ((chunk, table.get(chunk.chain, chunk.number)) for chunk in chunks)
        return [(chunk, other) for chunk, other in stored if other and other.digest != chunk.digest]

    def tombstoned(self) -> set[str]:
        """Return the ids of the forgotten sessions, without the empty id that notes have."""
        return {each.session_id for each in self.readable(documents.TOMBSTONE)} - {""}

    def mark_of(self, kind: Kind[Kept]) -> tuple[int, int]:
        """Return two numbers that change when the list of a kind does."""
        query = queries.mark_of_list(Source(self.space), kind.name)
        number, total = self.connection.one(query, tuple[int, int | None])
        return number, total or 0

    def forgotten_notes(self, version: int) -> set[str]:
        return set(self.connection.rows(queries.forgotten_notes(Source(self.space), version), str))

    def remove_unused_origins(self) -> None:
        """Remove the origins that no record uses, since they name a project and a folder."""
        query, row = queries.origins(Source(self.space), used=False), tuple[str, Origin]
        if not (unused := [origin for _, origin in self.connection.rows(query, row)]):
            return
        kind, collection = documents.ORIGIN, self.space.collection
        sending.remove(self.connection, {collection: dict.fromkeys(map(kind.key_of, unused))})
        # A machine may have written an origin's first episode meanwhile.
        used = queries.used_origins(Source(self.space), list(map(documents.origin_key, unused)))
        keys = self.connection.rows(used, str)
        again = (origin for origin in unused if documents.origin_key(origin) in keys)
        self.add(kind, again)

    def add(self, kind: Kind[Kept], records: Iterable[Kept]) -> None:
        """Store those of these records that the collection lacks, whatever the rules say."""
        collection = self.space.collection
        new = [kind.document(each, collection, self._analyzer) | {"edition": 1} for each in records]
        results = sending.write(self.connection, collection, new, is_ordered=False)
        if reasons := [result.refusal for result in results if result.refusal]:
            raise RefusedError(self.connection, reasons)

    def settle(self) -> None:
        deadline = time.monotonic() + _SETTLE_SECONDS
        self.await_view()
        while not self.is_settled() and time.monotonic() < deadline:
            time.sleep(_POLL_SECONDS)
            self.connection.refresh()
        self._awaited = {}

    def await_view(self) -> None:
        """Wait until it is worth asking `is_settled`."""
        if self._awaited:
            time.sleep(max(0.0, self._changed_at + _FIRST_LOOK_SECONDS - time.monotonic()))

    def is_settled(self) -> bool:
        present = [each for each, is_wanted in self._awaited.items() if is_wanted]
        absent = [each for each, is_wanted in self._awaited.items() if not is_wanted]
        checks = [
            (d, n) for d, n in ((present, len(present)), (absent, 0)) if d and self.space.view
        ]
        asks = [
            partial(self.connection.one, queries.count_indexed(Source(self.space), digests), int)
            for digests, _ in checks
        ]
        self.together(asks)
        return [ask() for ask in asks] == [expected for _, expected in checks]

    def swap(self, name: str, old: str | None, new: str) -> bool:
        def change(stored: Value | None) -> Value | None:
            return Value(name, new) if (stored.value if stored else None) == old else None

        return self.update(documents.VALUE, name, change)

    def value(self, name: str) -> str | None:
        found = Table(self.connection, self.space, documents.VALUE).get(name)
        return found.value if found else None

    def held(self, kind: Kind[Kept], name: str) -> Kept | None:
        """Return a record, and keep it for `update`, which then need not read it."""
        return self._table(kind).get(name)

    def update(
        self, kind: Kind[Kept], name: str, change: Callable[[Kept | None], Kept | None]
    ) -> bool:
        """Atomically store what `change` makes of a record, unless that is None.

        It travels in a query, so it is only for what the whole team may read.
        """
        table = self._table(kind)
        for _ in sending.attempts(self.connection):
            if record := change(table.get(name)):
                table.set(record)
            changed = table.to_write(self._analyzer)
            if changed and (rev := self._write_one(changed[0], table.rev(name))):
                table.note_written(changed[0], rev)
                return True
            table.start_over()
            self.connection.refresh()
            if not changed:
                break
        return record is not None

    def discard(self, kind: Kind[Kept], *names: str) -> bool:
        """Remove records, whatever the rules say. Returns whether any was there."""
        parts = (dict.fromkeys(map(kind.key, some)) for some in slices(names, _REMOVED_AT_ONCE))
        gone = [sending.remove(self.connection, {self.space.collection: keys}) for keys in parts]
        return any(keys for (keys,) in gone)

    def clear(self) -> None:
        """Remove every record. Only for a database that is thrown away."""
        self._awaited |= {digest(episode): False for episode in self.episodes()}
        self._awaited |= {digest(each): False for each, _ in self.sessions(EVERYTHING, _WATCHED)}
        self.connection.change([queries.remove_all(self.space.collection)], str)
        self._single, self._changed_at = {}, time.monotonic()
        self.forget_what_was_read()
        self.settle()

    def _table(self, kind: Kind[Kept]) -> Table[Kept]:
        return self._single.setdefault(kind.name, Table(self.connection, self.space, kind))

    def _write_one(self, document: documents.Document, rev: str | None) -> str:
        collection = self.space.collection
        query = (
            queries.replace(collection, document, rev)
            if rev
            else queries.insert(collection, document)
        )
        try:
            return "".join(self.connection.change([query], str)[0])
        except ServerError as error:
            if error.number in sending.OVERTAKEN:
                return ""
            if error.status == 400:
                raise RefusedError(self.connection, [error.reason]) from None
            raise

    def note_changes(self, space: Workspace) -> None:
        self.last_origins = {each.session_id: each.origin for each in space.sessions.at_hand()}
        if changed := space.count_changed():
            self.changed, self._changed_at = self.changed + changed, time.monotonic()
        for record, is_stored in space.history[-_WATCHED:]:
            self._awaited[digest(record)] = is_stored
        self._awaited = dict(list(self._awaited.items())[-_WATCHED:])
        self.forget_what_was_read()


def put_together(batches: Sequence[tuple[ArangoStore, Batch]]) -> list[Written]:
    """Put a batch into each of several stores of one connection, sharing the requests."""

    def apply(space: Workspace, batch: Batch, written: Written) -> None:
        taken = [e for e in batch.episodes if EPISODE.key(e.key) not in space.episodes.refused]
        rest = structs.replace(batch, episodes=taken, tombstones=space.tombstones_for(batch))
        space.load_sessions([tombstone.session_id for tombstone in rest.tombstones])
        outcome = rules.apply(rest, space)
        written.added[:] = dict.fromkeys(written.added + outcome.added)
        written.removed[:] = dict.fromkeys(written.removed + outcome.removed)

    outcomes = [Written([], []) for _ in batches]
    jobs = []
    for (store, batch), written in zip(batches, outcomes, strict=True):
        space = store.workspace()
        jobs.append(_Job(store, space, batch, partial(apply, space, batch, written)))
    _carry_out(jobs)
    return outcomes


def _carry_out(jobs: Sequence[_Job]) -> None:
    """Apply the jobs until none has a change to send. Raises RefusedError after all the rest."""
    connection, analyzer = jobs[0].store.connection, Analyzer()
    asks = [ask for job in jobs for ask in job.space.asks(job.batch)]
    for _ in sending.attempts(connection):
        connection.together(asks)
        for ask in asks:
            ask()
        for job in jobs:
            job.apply()
        sent = [job.space.write(analyzer) for job in jobs]
        removals = [removal for _, some in sent for removal in some]
        if not (removals or any(has_written for has_written, _ in sent)):
            break
        for job in jobs:
            job.space.start_over()
        connection.refresh()
        _remove(connection, removals, asks)
    for job in jobs:
        kept = (
            each.key for each in reversed(job.batch.episodes) if job.space.has_episode(each.key)
        )
        job.store.last_kept = next(kept, "")
        job.store.note_changes(job.space)
    connection.refresh()
    if reasons := [reason for job in jobs for reason in job.space.refusals()]:
        raise RefusedError(connection, reasons)


def _remove(connection: Connection, removals: Sequence[Removal], asks: Sequence[Ask]) -> None:
    """Remove documents. The last request takes along what is read next."""
    for start in range(0, len(removals), _REMOVED_AT_ONCE):
        some = removals[start : start + _REMOVED_AT_ONCE]
        tables = {(table.collection, key): table for table, key, _ in some}
        revs: dict[str, dict[str, str | None]] = {}
        for table, key, rev in some:
            revs.setdefault(table.collection, {})[key] = rev
        connection.soon(asks if start + _REMOVED_AT_ONCE >= len(removals) else ())
        try:
            gone = sending.remove(connection, revs)
        except ServerError as error:
            if error.number in sending.OVERTAKEN:
                return
            if error.status != 400:
                raise
            for table, key, _ in removals[start:]:
                table.refused[key] = error.reason
            return
        for collection, keys in zip(revs, gone, strict=True):
            for key, rev in keys:
                tables[collection, key].note_removed(key, rev)


def _covers(tombstone: Tombstone, session: Session | None) -> bool:
    if tombstone.sources is None:
        return True
    return session.origin.fingerprint() in tombstone.sources if session else bool(tombstone.sources)
