"""The Store protocol on ArangoDB.

No transaction spans a batch: one would hold its locks for a minute after its machine had gone.
A document is changed only if it is as it was read, and a writer that loses a race reads again.
"""

import random
import time
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import suppress

from msgspec import structs

from khipumaq import times
from khipumaq.errors import FleetError, UnreachableError
from khipumaq.model import Batch, Chain, Chunk, Order, Session, Tombstone
from khipumaq.store import rules
from khipumaq.store.arango import documents, failures, legacy, queries, schema
from khipumaq.store.arango.connection import Connection
from khipumaq.store.arango.documents import Kept, Kind, Value, digest
from khipumaq.store.arango.failures import ServerError
from khipumaq.store.arango.reader import Reader
from khipumaq.store.arango.table import Copies, Table, remove
from khipumaq.store.arango.workspace import Workspace
from khipumaq.store.local import Chore, Disk, Heartbeat, Token
from khipumaq.store.protocol import EVERYTHING, Written
from khipumaq.store.terms import Analyzer

_ATTEMPTS = 20
_BACK_OFF_SECONDS = 0.02
# The view lags by a second, unless the server is set otherwise.
_SETTLE_SECONDS = 5
_POLL_SECONDS = 0.05
_WATCHED = 200


class RefusedError(FleetError):
    """The server would not take some documents of a batch. It has all the others."""

    def __init__(self, connection: Connection, reasons: list[str]) -> None:
        super().__init__(f"{failures.named(connection.database)} refused a record: {reasons[0]}.")
        self.reasons = reasons


class ArangoStore(Reader):
    def __init__(self, connection: Connection) -> None:
        super().__init__(connection)
        self._analyzer = Analyzer()
        # How many documents its puts have written or removed.
        self.changed = 0
        # Whether each of the latest episodes to change, by its digest, should be in the view.
        self._awaited: dict[str, bool] = {}

    def put(self, batch: Batch) -> Written:
        space = Workspace(self.connection)
        outcomes = self._send_until_accepted(batch, space)
        if space.count_changed():
            # Of two machines that each missed the other's tombstone or finished episode, the
            # later sees it when it looks once more.
            outcomes += self._send_until_accepted(batch, space)
        self._finish(space)
        added = dict.fromkeys(key for outcome in outcomes for key in outcome.added)
        removed = dict.fromkeys(key for outcome in outcomes for key in outcome.removed)
        return Written(list(added), list(removed))

    def _send_until_accepted(self, batch: Batch, space: Workspace) -> list[Written]:
        outcomes = []
        for _ in self._attempts():
            space.start_over()
            taken = [e for e in batch.episodes if digest((e.key,)) not in space.episodes.refused]
            rest = structs.replace(batch, episodes=taken, tombstones=space.tombstones_for(batch))
            space.load(rest)
            outcomes.append(rules.apply(rest, space))
            if space.send(self._analyzer):
                break
        return outcomes

    def retract(self, tombstones: Sequence[Tombstone]) -> None:
        """Apply a machine's tombstones.

        A session that another stored first loses only what this one added.
        """
        sessions = Table(self.connection, documents.SESSION)
        sessions.load(tombstone.session_id for tombstone in tombstones)
        whole = [each for each in tombstones if _covers(each, sessions.get(each.session_id))]
        if whole:
            self.put(Batch(tombstones=whole))
        space = Workspace(self.connection)
        for _ in self._attempts():
            space.start_over()
            for tombstone in tombstones:
                if tombstone not in whole:
                    space.withdraw(tombstone)
            if space.send(self._analyzer):
                break
        self._finish(space)

    def overwrite(
        self, batch: Batch, session_ids: Collection[str] = (), sources: Collection[str] = ()
    ) -> None:
        """Put redacted records in place, and drop these sessions' cards from these sources."""
        space = Workspace(self.connection)
        # The cards go first and the archive last, so that a search for the text finds whatever
        # is left if this is cut off.
        for part in (Batch(), structs.replace(batch, chains=[], chunks=[]), batch):
            for _ in self._attempts():
                space.start_over()
                space.load(part)
                for session_id in filter(None, session_ids):
                    space.withdraw_cards(session_id, sources)
                rules.overwrite(part, space)
                if space.send(self._analyzer):
                    break
        self._finish(space)

    def chunk(self, chain_id: str, number: int) -> Chunk | None:
        return Table(self.connection, documents.CHUNK).get(chain_id, number)

    def differing(self, chunks: Sequence[Chunk]) -> list[tuple[Chunk, Chunk]]:
        """Return the chunks in whose place this store has a different one, each with that one."""
        table = Table(self.connection, documents.CHUNK)
        table.load(like=chunks)
        stored = ((chunk, table.get(chunk.chain, chunk.number)) for chunk in chunks)
        return [(chunk, other) for chunk, other in stored if other and other.digest != chunk.digest]

    def settle(self) -> None:
        deadline = time.monotonic() + _SETTLE_SECONDS
        present = [each for each, is_wanted in self._awaited.items() if is_wanted]
        absent = [each for each, is_wanted in self._awaited.items() if not is_wanted]
        for digests, expected in ((present, len(present)), (absent, 0)):
            while digests and time.monotonic() < deadline:
                if self.connection.one(queries.count_indexed(digests), int) == expected:
                    break
                time.sleep(_POLL_SECONDS)
        self._awaited = {}

    def swap(self, name: str, old: str | None, new: str) -> bool:
        def change(stored: Value | None) -> Value | None:
            return Value(name, new) if (stored.value if stored else None) == old else None

        return self.update(documents.VALUE, name, change)

    def update(
        self, kind: Kind[Kept], name: str, change: Callable[[Kept | None], Kept | None]
    ) -> bool:
        """Atomically store what `change` makes of a record, unless that is None."""
        table = Table(self.connection, kind)
        for _ in self._attempts():
            if not (record := change(table.get(name))):
                return False
            table.set(record)
            if table.send_writes(self._analyzer):
                break
            table.start_over()
        if table.refused:
            raise RefusedError(self.connection, list(table.refused.values()))
        return True

    def readable(self, kind: Kind[Kept]) -> Iterator[Kept]:
        """Yield the records of one kind, passing over any that cannot be read."""
        for record in self.connection.rows(queries.records(kind.collection), object):
            # What one machine wrote badly must not keep the others from searching.
            with suppress(FleetError):
                yield self.connection.read(record, kind.record)

    def heartbeats(self) -> list[Heartbeat]:
        return [beat for beat in self.readable(documents.HEARTBEAT) if _is_time(beat.seen)]

    def chores(self) -> list[Chore]:
        return [chore for chore in self.readable(documents.CHORE) if _is_time(chore.ts)]

    def remove_chore(self, name: str) -> bool:
        table = Table(self.connection, documents.CHORE)
        table.load([name])
        table.remove(name)
        table.send_removals()
        return bool(table.changed)

    def now(self) -> str:
        """Return the time by the database's clock."""
        return times.read_time(self.connection.one(queries.NOW, float) / 1000)

    def disk(self) -> Disk | None:
        """Return the disk use. None under a paid licence, or if only administrators are told."""
        try:
            usage = self.connection.db.license().get("diskUsage")
        except ServerError:
            return None
        return self.connection.read(usage, Disk) if usage else None

    def orders(self) -> list[Order]:
        return list(self.readable(documents.ORDER))

    def give_orders(self, given: Sequence[Order]) -> None:
        """Store orders, which takes the administrator's login."""
        table = Table(self.connection, documents.ORDER)
        table.load(like=given)
        for order in given:
            table.set(order)
        # A writer that was first has given the same order.
        table.send_writes(Analyzer())
        if table.refused:
            raise RefusedError(self.connection, list(table.refused.values()))

    def may_give_orders(self) -> bool:
        """Whether this login can write orders. It tries to remove one that cannot exist."""
        try:
            remove(self.connection, schema.ORDERS, [{"_key": "none"}])
        except ServerError as error:
            if error.status != 403:
                raise
            return False
        return True

    def tombstoned(self) -> set[str]:
        """Return the ids of the forgotten sessions, without the empty id that notes have."""
        return {each.session_id for each in self.readable(documents.TOMBSTONE)} - {""}

    def remove_unused_origins(self) -> None:
        """Remove the origins that no record uses, since they name a project and a folder."""
        used = set(self.connection.rows(queries.USED_ORIGINS, documents.ORIGIN.record))
        if not (unused := set(self.readable(documents.ORIGIN)) - used):
            return
        table = Table(self.connection, documents.ORIGIN)
        for origin in unused:
            table.remove(origin)
        table.send_removals()
        # A machine may have been between writing an origin and writing its first episode.
        table.start_over()
        rows = self.connection.rows(queries.tally(EVERYTHING), tuple[str, int, str, str])
        keys = {row[0] for row in rows}
        for origin in unused:
            if documents.origin_key(origin) in keys:
                table.set(origin)
        table.send_writes(Analyzer())

    def chains_of_session(self, session_id: str) -> list[Chain]:
        """Return one session's chains, without listing everyone's."""
        chains = Table(self.connection, documents.CHAIN).having(
            "session_ids", session_id, is_list=True
        )
        return sorted(chains, key=lambda chain: (chain.modified, chain.id))

    def change_chore(self, name: str, change: Callable[[Chore | None], Chore]) -> None:
        self.update(documents.CHORE, name, change)

    def change_heartbeat(
        self, store_id: str, change: Callable[[Heartbeat | None], Heartbeat | None]
    ) -> bool:
        return self.update(documents.HEARTBEAT, store_id, change)

    def restore_heartbeat(self, remembered: Heartbeat) -> Heartbeat:
        """Put back a heartbeat that the database lost. It has no token, so its machine compares."""
        voided = structs.replace(remembered, token=Token())
        self.change_heartbeat(voided.store_id, lambda stored: None if stored else voided)
        return voided

    def readable_chains(self) -> list[Chain]:
        return list(self.readable(documents.CHAIN))

    def intact_chunk(self, chain_id: str, number: int) -> Chunk | None:
        """Return a chunk, or None if it is missing or its document cannot be read."""
        key = documents.digest((chain_id, number))
        return Copies(self.connection).at(documents.CHUNK, [key])[0].record

    def count_old_episodes(self) -> int:
        """Count the episodes in khipumaq 0.1's collections."""
        return legacy.count(self.connection, legacy.EPISODES)

    def count_unimported(self) -> int:
        """Count those of them that `fleet import-0.1` has yet to bring over."""
        if not (old := self.count_old_episodes()):
            return 0
        imported = self.value(legacy.imported_mark(self.connection.database.name)) or ""
        return max(0, old - (int(imported) if imported.isdecimal() else 0))

    def clear(self) -> None:
        """Remove every record. Only for a database that is thrown away."""
        self._awaited |= {digest(episode): False for episode in self.episodes()}
        for collection in schema.INDEXES:
            self.connection.rows(queries.remove_all(collection), str)
        self.settle()

    def _attempts(self) -> Iterator[None]:
        for attempt in range(_ATTEMPTS):
            time.sleep(random.uniform(0, _BACK_OFF_SECONDS * max(0, attempt - 1)))
            yield
        raise UnreachableError(
            f"{failures.named(self.connection.database)} is busy: other machines kept changing the"
            " same records. The next sweep tries again."
        )

    def _finish(self, space: Workspace) -> None:
        """Note what has changed. Raises RefusedError for what the server would not take."""
        self.changed += space.count_changed()
        for episode, is_stored in space.episodes.history[-_WATCHED:]:
            self._awaited[digest(episode)] = is_stored
        self._awaited = dict(list(self._awaited.items())[-_WATCHED:])
        if reasons := space.refusals():
            raise RefusedError(self.connection, reasons)


def _covers(tombstone: Tombstone, session: Session | None) -> bool:
    if tombstone.sources is None:
        return True
    return session.origin.fingerprint() in tombstone.sources if session else bool(tombstone.sources)


def _is_time(text: str) -> bool:
    return bool(text) and times.read_time(text) == text
