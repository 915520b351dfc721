"""The records that were written after a cursor, in the order in which they were."""

import heapq
import sqlite3
from typing import Any

import zstandard

from khipumaq.model import Batch, Card, Chain, Chunk, Episode, Member, Session, Tombstone
from khipumaq.store.sqlite.codec import Codec

_TABLES = ("episodes", "members", "sessions", "chains", "links", "tombstones", "cards")
# What a record with no text or archive lines counts for.
_SMALL_BYTES = 1024
# Its whole session is read in order to remove it.
_TOMBSTONE_BYTES = 200 * 1024
_FRAME_HEADER_BYTES = 18


class Outbox:
    def __init__(self, db: sqlite3.Connection, codec: Codec) -> None:
        self._db, self._codec = db, codec

    def count(self, after: int) -> int:
        counts = (f"(SELECT count(*) FROM {table} WHERE seq > :after)" for table in _TABLES)
        return int(self._db.execute(f"SELECT {' + '.join(counts)}", {"after": after}).fetchone()[0])

    def end_of_batch(self, after: int, size: int) -> int:
        """The cursor after about `size` bytes, or after one record that is larger."""

        def rows(measure: str, tables: str) -> list[tuple[int, Any]]:
            sql = f"SELECT seq, {measure} FROM {tables} WHERE seq > ? ORDER BY seq LIMIT ?"
            return self._db.execute(sql, (after, size // _SMALL_BYTES + 1)).fetchall()

        headers = rows(f"substr(body, 1, {_FRAME_HEADER_BYTES})", "bodies")
        sizes = heapq.merge(
            [(seq, _plain_size(header)) for seq, header in headers],
            rows("length(data)", "links CROSS JOIN chunks USING (digest)"),
            rows("length(body)", "cards"),
            rows(str(_TOMBSTONE_BYTES), "tombstones"),
            *(rows("0", table) for table in ("members", "sessions", "chains")),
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
        # A chunk is only taken with its chain, whose own number moves on as it grows.
        chains = rows("body", "chains") + rows(
            "DISTINCT (SELECT body FROM chains WHERE id = chain)", "links"
        )
        # Likewise a member with its episode.
        member = "members.session_id, key, place, members.agent_id"
        members = rows(member, "members") + rows(
            member, "episodes CROSS JOIN members USING (key)", "episodes.seq"
        )
        return Batch(
            episodes=[unpack(body, Episode) for (body,) in rows("body", "bodies")],
            members=[Member(*row) for row in dict.fromkeys(members)],
            sessions=[unpack(body, Session) for (body,) in rows("body", "sessions")],
            chains=[unpack(body, Chain) for (body,) in dict.fromkeys(chains)],
            chunks=[Chunk(*row) for row in chunks],
            tombstones=[Tombstone(*row) for row in rows("session_id, ts", "tombstones")],
            cards=[unpack(body, Card) for (body,) in rows("body", "cards")],
        )

    def tombstones(self, after: int) -> list[Tombstone]:
        rows = self._db.execute("SELECT session_id, ts FROM tombstones WHERE seq > ?", [after])
        return [Tombstone(*row) for row in rows]


def _plain_size(header: bytes) -> int:
    try:
        return zstandard.frame_content_size(header)
    except zstandard.ZstdError:
        # The damage is reported when the record is read.
        return 0
