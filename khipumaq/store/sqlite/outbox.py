"""The records that were written after a cursor, and the file that lists what was forgotten."""

import heapq
import sqlite3
from pathlib import Path
from typing import Any

import msgspec

from khipumaq.errors import DamagedError
from khipumaq.model import Batch, Card, Chain, Chunk, Member, Record, Retired, Session, Tombstone
from khipumaq.store.sqlite.bodies import Bodies, Codec, decoded
from khipumaq.system import files

_TABLES = ("episodes", "members", "sessions", "chains", "links", "tombstones", "cards", "retired")
# What a record with no text or archive lines counts for.
_SMALL_BYTES = 1024
# Its whole session is read in order to remove it.
_TOMBSTONE_BYTES = 200 * 1024


class Forgotten(Record, frozen=True):
    tombstones: tuple[Tombstone, ...] = ()
    note_ids: tuple[str, ...] = ()
    claim_ids: tuple[str, ...] = ()


def read(store: Path | None) -> Forgotten:
    return (files.read_record(_beside(store), Forgotten) if store else None) or Forgotten()


def add(store: Path | None, more: Forgotten) -> None:
    """Add to the outbox. Call it only while the store's write lock is held."""
    if store:
        old = read(store)
        by_session = {each.session_id: each for each in old.tombstones + more.tombstones}
        note_ids = tuple(dict.fromkeys(old.note_ids + more.note_ids))
        claim_ids = tuple(dict.fromkeys(old.claim_ids + more.claim_ids))
        files.write_record(
            _beside(store), Forgotten(tuple(by_session.values()), note_ids, claim_ids)
        )


def _beside(store: Path) -> Path:
    return store.with_name(f"{store.name}.forgotten")


class Outbox:
    def __init__(self, db: sqlite3.Connection, codec: Codec) -> None:
        self._db, self._codec = db, codec
        self._bodies = Bodies(db, codec)

    def count(self, after: int) -> int:
        counts = (f"(SELECT count(*) FROM {table} WHERE seq > :after)" for table in _TABLES)
        return int(self._db.execute(f"SELECT {' + '.join(counts)}", {"after": after}).fetchone()[0])

    def end_of_batch(self, after: int, size: int) -> int:
        """Return the cursor after about `size` bytes, or after one record that is larger."""

        def rows(measure: str, tables: str) -> list[tuple[int, Any]]:
            sql = f"SELECT seq, {measure} FROM {tables} WHERE seq > ? ORDER BY seq LIMIT ?"
            return self._db.execute(sql, (after, size // _SMALL_BYTES + 1)).fetchall()

        sizes = heapq.merge(
            ((seq, len(body)) for seq, body in self._bodies.between(after)),
            rows("length(data)", "links CROSS JOIN chunks USING (digest)"),
            rows("length(body)", "cards"),
            rows(str(_TOMBSTONE_BYTES), "tombstones"),
            *(rows("0", table) for table in ("members", "sessions", "chains", "retired")),
        )
        last = after
        for seq, length in sizes:
            size -= max(length, _SMALL_BYTES)
            if size < 0 and last > after:
                break
            last = seq
        return last

    def between(self, after: int, last: int) -> Batch:
        def rows(columns: str, tables: str, seq: str = "seq") -> list[tuple[Any, ...]]:
            sql = f"SELECT {columns} FROM {tables} WHERE {seq} > ? AND {seq} <= ? ORDER BY {seq}"
            return self._db.execute(sql, (after, last)).fetchall()

        unpack = self._codec.unpack
        chunks = rows("chain, number, digest, data", "links CROSS JOIN chunks USING (digest)")
        member = "members.session_id, key, place, members.agent_id"
        members = rows(member, "members")
        # A chunk is only taken with its chain, whose own number moves on as it grows.
        chains = rows("body", "chains") + rows(
            "DISTINCT (SELECT body FROM chains WHERE id = chain)", "links"
        )
        # Likewise a member with its episode.
        members += rows(member, "episodes CROSS JOIN members USING (key)", "episodes.seq")
        return Batch(
            episodes=[decoded(body) for _, body in self._bodies.between(after, last)],
            members=[Member(*row) for row in dict.fromkeys(members)],
            sessions=[unpack(body, Session) for (body,) in rows("body", "sessions")],
            chains=[unpack(body, Chain) for (body,) in dict.fromkeys(chains)],
            chunks=[Chunk(*row) for row in chunks],
            tombstones=[read_tombstone(body) for (body,) in rows("body", "tombstones")],
            cards=[unpack(body, Card) for (body,) in rows("body", "cards")],
        )

    def tombstones(self, after: int = 0) -> list[Tombstone]:
        rows = self._db.execute("SELECT body FROM tombstones WHERE seq > ? ORDER BY seq", [after])
        return [read_tombstone(body) for (body,) in rows]

    def retired(self, after: int) -> list[Retired]:
        rows = self._db.execute("SELECT key, successor FROM retired WHERE seq > ?", [after])
        return [Retired(*row) for row in rows]

    def tombstoned(self) -> set[str]:
        return {tombstone.session_id for tombstone in self.tombstones()}

    def waiting_sessions(self, after: int) -> set[str]:
        """Return the sessions that have anything past the cursor."""
        chains = self._db.execute(
            "SELECT body FROM chains WHERE seq > :after"
            " OR id IN (SELECT chain FROM links WHERE seq > :after)",
            {"after": after},
        )
        found = {each for (body,) in chains for each in self._codec.unpack(body, Chain).session_ids}
        for table in ("episodes", "members", "sessions", "tombstones"):
            rows = self._db.execute(f"SELECT session_id FROM {table} WHERE seq > ?", [after])
            found.update(session_id for (session_id,) in rows)
        return found


def read_tombstone(body: str) -> Tombstone:
    try:
        return msgspec.json.decode(body, type=Tombstone)
    except (msgspec.DecodeError, TypeError):
        raise DamagedError("A tombstone is damaged.") from None
