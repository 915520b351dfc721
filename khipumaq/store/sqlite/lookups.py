"""Single records, as both reading and writing need them."""

import sqlite3
from collections.abc import Iterator

from khipumaq.model import Attachment, Chain, Chunk, Episode, Place, Session
from khipumaq.store import left_out
from khipumaq.store.sqlite.bodies import BLOCK_OF_EPISODE, Bodies
from khipumaq.store.sqlite.codec import Codec, packed_key, unpacked_key

CHUNKS = "SELECT chain, number, digest, data FROM links CROSS JOIN chunks USING (digest)"


class Lookups:
    def __init__(self, db: sqlite3.Connection, codec: Codec) -> None:
        self._db, self._codec = db, codec
        self._bodies = Bodies(db, codec)

    def episode(self, key: str) -> Episode | None:
        sql = f"SELECT seq, {BLOCK_OF_EPISODE} FROM episodes WHERE key = ?"
        row = self._db.execute(sql, [key]).fetchone()
        return self._bodies.episode(*row) if row else None

    def has_episode(self, key: str) -> bool:
        return bool(self._db.execute("SELECT 1 FROM episodes WHERE key = ?", [key]).fetchone())

    def replacement(self, old: str) -> str | None:
        sql = "SELECT new FROM replaced WHERE old = ?"
        row = self._db.execute(sql, [packed_key(old)]).fetchone()
        return unpacked_key(row[0]) if row else None

    def session(self, session_id: str) -> Session | None:
        row = self._db.execute(
            "SELECT body FROM sessions WHERE session_id = ?", [session_id]
        ).fetchone()
        return self._codec.unpack(row[0], Session) if row else None

    def left_out(self, record_id: str) -> tuple[Place, ...]:
        """Return the places for which a record was left out, if it was."""
        sql = "SELECT places FROM left_out WHERE digest = ?"
        row = self._db.execute(sql, [left_out.digest(record_id)]).fetchone()
        return left_out.unsealed(record_id, row[0]) if row else ()

    def chain(self, chain_id: str) -> Chain | None:
        row = self._db.execute("SELECT body FROM chains WHERE id = ?", [chain_id]).fetchone()
        return self._codec.unpack(row[0], Chain) if row else None

    def chunk(self, chain_id: str, number: int) -> Chunk | None:
        row = self._db.execute(
            f"{CHUNKS} WHERE chain = ? AND number = ?", (chain_id, number)
        ).fetchone()
        return Chunk(*row) if row else None

    def chunks_after(self, seq: int) -> Iterator[Chunk]:
        """Those that were written after this sequence number, in that order."""
        rows = self._db.execute(f"{CHUNKS} WHERE seq > ? ORDER BY seq", [seq])
        return (Chunk(*row) for row in rows)

    def attachments(self, chain_id: str) -> Iterator[Attachment]:
        """The images and PDFs that a chain's lines name."""
        rows = self._db.execute(
            "SELECT digest, data, chain FROM attached CROSS JOIN attachments USING (digest)"
            " WHERE chain = ? ORDER BY seq",
            [chain_id],
        )
        return (Attachment(*row) for row in rows)

    def attachment(self, digest: str) -> bytes | None:
        row = self._db.execute("SELECT data FROM attachments WHERE digest = ?", [digest]).fetchone()
        return row[0] if row else None
