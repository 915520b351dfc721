"""Writes batches inside one transaction."""

import sqlite3
import zlib
from typing import NamedTuple

from msgspec.structs import replace

from khipumaq.model import Batch, Chain, Chunk, Episode, Member, Origin, Session, Tombstone
from khipumaq.store.document import COLUMNS, index_columns
from khipumaq.store.merge import merge_episodes, merge_sessions, remainder
from khipumaq.store.protocol import Written
from khipumaq.store.sqlite.codec import Codec
from khipumaq.store.terms import Analyzer

ORIGIN_COLUMNS = ("client", "person", "host", "machine_id", "project", "repository", "cwd")

_SEARCH_ROW = f"rowid, {', '.join(COLUMNS)}) VALUES ("
_INDEX = f"INSERT INTO search ({_SEARCH_ROW}?{', ?' * len(COLUMNS)})"
_UNINDEX = f"INSERT INTO search (search, {_SEARCH_ROW}'delete', ?{', ?' * len(COLUMNS)})"
_MAX_REPLACEMENTS = 8


class Prepared(NamedTuple):
    """An episode with the costly work done, which needs no lock."""

    episode: Episode
    body: bytes
    columns: list[str]
    terms_crc: int


def prepare(episode: Episode, codec: Codec, analyzer: Analyzer) -> Prepared:
    columns = index_columns(episode, analyzer)
    return Prepared(episode, codec.pack(episode), columns, zlib.crc32("\n".join(columns).encode()))


def current_key(db: sqlite3.Connection, key: str) -> str | None:
    """The key itself if it is stored, or else the key of what replaced it."""
    for _ in range(_MAX_REPLACEMENTS):
        if db.execute("SELECT 1 FROM episodes WHERE key = ?", [key]).fetchone():
            return key
        row = db.execute("SELECT new FROM replaced WHERE old = ?", [key]).fetchone()
        if not row:
            break
        key = row[0]
    return None


def stored_episode(db: sqlite3.Connection, codec: Codec, key: str | None) -> Episode | None:
    row = db.execute(
        "SELECT body FROM episodes JOIN bodies USING (seq) WHERE key = ?", [key]
    ).fetchone()
    return codec.unpack(row[0], Episode) if row else None


class Writer:
    """Made inside a transaction, and finished before it commits."""

    def __init__(self, db: sqlite3.Connection, codec: Codec, analyzer: Analyzer) -> None:
        self._db, self._codec, self._analyzer = db, codec, analyzer
        self._seq = int(db.execute("SELECT value FROM meta WHERE name = 'seq'").fetchone()[0])
        self._forgotten = {row[0] for row in db.execute("SELECT session_id FROM tombstones")}
        self._origins: dict[Origin, int] = {}
        # By sequence number. FTS5 starts a segment at each savepoint and whenever row ids do not
        # rise, so the index is written last and in order.
        self._to_index: dict[int, list[str]] = {}
        self._to_unindex: dict[int, list[str]] = {}
        # The sessions of replaced open ends, which their replacements join.
        self._to_move: list[Member] = []

    def is_forgotten(self, chain: Chain) -> bool:
        return not self._forgotten.isdisjoint(chain.session_ids)

    def put(self, batch: Batch, episodes: list[Prepared]) -> Written:
        written = Written([], [])
        for tombstone in batch.tombstones:
            self._put_tombstone(tombstone)
        for prepared in episodes:
            if prepared.episode.session_id not in self._forgotten:
                self._put_episode(prepared, written)
        self._put_members(batch.members, set(written.added).difference(written.removed))
        for session in batch.sessions:
            if session.session_id not in self._forgotten:
                self._put_session(session)
        refused = {chain.id for chain in batch.chains if not self._put_chain(chain)}
        for chunk in batch.chunks:
            if chunk.chain not in refused:
                self._put_chunk(chunk)
        return written

    def finish(self) -> None:
        for statement, rows in ((_UNINDEX, self._to_unindex), (_INDEX, self._to_index)):
            self._db.executemany(statement, ((seq, *rows[seq]) for seq in sorted(rows)))
        self._db.execute("UPDATE meta SET value = ? WHERE name = 'seq'", [str(self._seq)])

    def _next(self) -> int:
        self._seq += 1
        return self._seq

    def _origin(self, origin: Origin) -> int:
        if origin not in self._origins:
            values = [getattr(origin, column) for column in ORIGIN_COLUMNS]
            names, marks = ", ".join(ORIGIN_COLUMNS), ", ".join("?" * len(values))
            self._db.execute(f"INSERT OR IGNORE INTO origins ({names}) VALUES ({marks})", values)
            found = self._db.execute(f"SELECT id FROM origins WHERE ({names}) = ({marks})", values)
            self._origins[origin] = found.fetchone()[0]
        return self._origins[origin]

    def _stored(self, key: str) -> Episode | None:
        return stored_episode(self._db, self._codec, key)

    def _put_episode(self, prepared: Prepared, written: Written) -> None:
        episode = prepared.episode
        if not episode.response and (successor := self._successor(episode.key)):
            # An older or diverged view of what has been finished.
            self._replace(episode.replaces, successor, written)
            if not (left := self._remainder(episode, successor)):
                return
            episode = left
        if stored := self._stored(episode.key):
            episode = merge_episodes(stored, episode)
            if episode == stored:
                return
            self._remove(stored)
        else:
            written.added.append(episode.key)
        self._insert(episode, prepared)
        self._replace(episode.replaces, episode, written)

    def _insert(self, episode: Episode, prepared: Prepared | None = None) -> None:
        if prepared is None or episode != prepared.episode:
            prepared = prepare(episode, self._codec, self._analyzer)
        seq, origin = self._next(), self._origin(episode.origin)
        row = (seq, episode.key, episode.session_id, origin, episode.turn, episode.ts)
        self._db.execute(
            "INSERT INTO episodes VALUES (?, ?, ?, ?, ?, ?, ?)", (*row, prepared.terms_crc)
        )
        self._db.execute("INSERT INTO bodies VALUES (?, ?)", (seq, prepared.body))
        self._to_index[seq] = prepared.columns

    def _successor(self, key: str) -> Episode | None:
        row = self._db.execute("SELECT new FROM replaced WHERE old = ?", [key]).fetchone()
        current = current_key(self._db, row[0]) if row else None
        return self._stored(current) if current and current != key else None

    def _remainder(self, open_end: Episode, successor: Episode) -> Episode | None:
        if not (left := remainder(open_end, [successor])):
            return None
        # Rare enough to need no index.
        rows = self._db.execute(
            "SELECT body FROM episodes CROSS JOIN bodies USING (seq) WHERE turn = ? AND key != ?",
            (open_end.turn, open_end.key),
        )
        return remainder(left, [self._codec.unpack(body, Episode) for (body,) in rows])

    def _replace(self, old_keys: tuple[str, ...], successor: Episode, written: Written) -> None:
        for old in old_keys:
            if old == successor.key:
                continue
            self._db.execute("INSERT OR IGNORE INTO replaced VALUES (?, ?)", (old, successor.key))
            open_end = self._stored(old)
            if not open_end or open_end.response:
                continue
            left = self._remainder(open_end, successor)
            self._remove(open_end)
            if left:
                self._insert(left)
                continue
            written.removed.append(old)
            members = "SELECT session_id, key, place, agent_id FROM members WHERE key = ?"
            self._to_move += (Member(*row) for row in self._db.execute(members, [old]))
            self._db.execute("DELETE FROM members WHERE key = ?", [old])

    def _remove(self, episode: Episode) -> None:
        seq, terms_crc = self._db.execute(
            "SELECT seq, terms_crc FROM episodes WHERE key = ?", [episode.key]
        ).fetchone()
        self._db.execute("DELETE FROM episodes WHERE seq = ?", [seq])
        self._db.execute("DELETE FROM bodies WHERE seq = ?", [seq])
        if self._to_index.pop(seq, None) is None:
            # The index keeps no text, so it must be told exactly the terms it was given. If
            # another Python or stemmer made them, the entries stay: they lead to no episode.
            again = prepare(episode, self._codec, self._analyzer)
            if again.terms_crc == terms_crc:
                self._to_unindex[seq] = again.columns

    def _put_members(self, members: list[Member], just_added: set[str]) -> None:
        moved, self._to_move = self._to_move, []
        for member in members + moved:
            key = member.key if member.key in just_added else current_key(self._db, member.key)
            if key is None or member.session_id in self._forgotten:
                continue
            # The earliest place is the original's. An open end's place only stands in for none.
            self._db.execute(
                "INSERT INTO members VALUES (?, ?, ?, ?, ?) ON CONFLICT (key, session_id) DO UPDATE"
                " SET seq = excluded.seq, place = excluded.place, agent_id = excluded.agent_id"
                " WHERE ? AND excluded.place < place",
                (
                    self._next(),
                    member.session_id,
                    key,
                    member.place,
                    member.agent_id,
                    key == member.key,
                ),
            )

    def _put_session(self, session: Session) -> None:
        row = self._db.execute(
            "SELECT body FROM sessions WHERE session_id = ?", [session.session_id]
        ).fetchone()
        if row:
            stored = self._codec.unpack(row[0], Session)
            session = merge_sessions(stored, session)
            if session == stored:
                return
        origin, body = self._origin(session.origin), self._codec.pack(session)
        self._db.execute(
            "INSERT OR REPLACE INTO sessions VALUES (?, ?, ?, ?, ?, ?)",
            (self._next(), session.session_id, origin, session.started, session.ended, body),
        )

    def _put_chain(self, chain: Chain) -> bool:
        if self.is_forgotten(chain):
            self._remove_chain(chain.id)
            return False
        row = self._db.execute("SELECT body FROM chains WHERE id = ?", [chain.id]).fetchone()
        if not row or chain.chunks > self._codec.unpack(row[0], Chain).chunks:
            self._db.execute(
                "INSERT INTO chains VALUES (:id, :seq, :seq, :body)"
                " ON CONFLICT (id) DO UPDATE SET seq = :seq, body = :body",
                {"id": chain.id, "seq": self._next(), "body": self._codec.pack(chain)},
            )
        return True

    def _put_chunk(self, chunk: Chunk) -> None:
        linked = self._db.execute(
            "INSERT OR IGNORE INTO links SELECT ?, id, ?, ? FROM chains WHERE id = ?",
            (self._next(), chunk.number, chunk.digest, chunk.chain),
        )
        if linked.rowcount:
            self._db.execute(
                "INSERT OR IGNORE INTO chunks VALUES (?, ?)", (chunk.digest, chunk.data)
            )

    def _put_tombstone(self, tombstone: Tombstone) -> None:
        session_id = tombstone.session_id
        if session_id in self._forgotten:
            return
        self._forgotten.add(session_id)
        db = self._db
        db.execute(
            "INSERT INTO tombstones VALUES (?, ?, ?)", (self._next(), session_id, tombstone.ts)
        )
        db.execute("DELETE FROM members WHERE session_id = ?", [session_id])
        keys = db.execute("SELECT key FROM episodes WHERE session_id = ?", [session_id]).fetchall()
        for episode in filter(None, (self._stored(key) for (key,) in keys)):
            self._remove(episode)
            # A fork keeps its copy, as its archive does, until it has a tombstone of its own.
            if heir := db.execute(
                "SELECT body FROM members JOIN sessions USING (session_id) WHERE key = ?",
                [episode.key],
            ).fetchone():
                fork = self._codec.unpack(heir[0], Session)
                self._insert(replace(episode, session_id=fork.session_id, origin=fork.origin))
        db.execute("DELETE FROM sessions WHERE session_id = ?", [session_id])
        for chain_id, body in db.execute("SELECT id, body FROM chains").fetchall():
            if self.is_forgotten(self._codec.unpack(body, Chain)):
                self._remove_chain(chain_id)

    def _remove_chain(self, chain_id: str) -> None:
        self._db.execute("DELETE FROM positions WHERE chain = ?", [chain_id])
        if self._db.execute("DELETE FROM chains WHERE id = ?", [chain_id]).rowcount:
            self._db.execute("DELETE FROM links WHERE chain = ?", [chain_id])
            self._db.execute("DELETE FROM chunks WHERE digest NOT IN (SELECT digest FROM links)")
