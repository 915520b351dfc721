"""Single records, as both reading and writing need them."""

import sqlite3

from khipumaq.model import Episode, Session
from khipumaq.store.sqlite.codec import Codec


class Lookups:
    def __init__(self, db: sqlite3.Connection, codec: Codec) -> None:
        self._db, self._codec = db, codec

    def episode(self, key: str) -> Episode | None:
        row = self._db.execute(
            "SELECT body FROM episodes JOIN bodies USING (seq) WHERE key = ?", [key]
        ).fetchone()
        return self._codec.unpack(row[0], Episode) if row else None

    def has_episode(self, key: str) -> bool:
        return bool(self._db.execute("SELECT 1 FROM episodes WHERE key = ?", [key]).fetchone())

    def replacement(self, old: str) -> str | None:
        row = self._db.execute("SELECT new FROM replaced WHERE old = ?", [old]).fetchone()
        return row[0] if row else None

    def session(self, session_id: str) -> Session | None:
        row = self._db.execute(
            "SELECT body FROM sessions WHERE session_id = ?", [session_id]
        ).fetchone()
        return self._codec.unpack(row[0], Session) if row else None
