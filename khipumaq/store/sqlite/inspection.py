"""What can be wrong with the file and between its tables. Each fault is a sentence."""

import hashlib
import sqlite3
from collections import Counter
from collections.abc import Callable, Iterator
from typing import TypeVar

import msgspec

from khipumaq.errors import DamagedError
from khipumaq.model import Card, Chain, Episode, Origin, Session
from khipumaq.store.local import PUSH_STATE, Position, PushState, SeenFile
from khipumaq.store.sqlite.bodies import Bodies, Codec, damaged, has_digest, plain_lines
from khipumaq.store.sqlite.connection import StoreFile
from khipumaq.store.sqlite.outbox import read_tombstone
from khipumaq.store.sqlite.residue import residue
from khipumaq.text import counted, one_line

_Kind = TypeVar("_Kind")
# For each kind of record, the query of all of them and what reads one.
_Readers = dict[str, tuple[str, Callable[..., object]]]

_FAULTS_LISTED = 5
_SCHEMA = "SELECT name, sql FROM sqlite_master"
_NOT_FORGOTTEN = " UNION ".join(
    f"SELECT session_id FROM tombstones JOIN {table} USING (session_id)"
    for table in ("episodes", "members", "sessions", "cards")
)
_SEQUENCE = " UNION ALL ".join(
    f"SELECT max(seq) AS seq FROM {table}"
    for table in (
        *("episodes", "members", "sessions", "tombstones", "chains", "links", "cards"),
        *("attached", "redactions", "retired"),
    )
)
# Each selects rows that there should be none of. These can be made again from the archive.
_DERIVED = {
    "episodes that the index lacks": "SELECT seq FROM episodes EXCEPT SELECT rowid FROM search",
    "index entries of no episode": "SELECT rowid FROM search EXCEPT SELECT seq FROM episodes",
    "episodes in no session": "SELECT key FROM episodes EXCEPT SELECT key FROM members",
    "episodes of no origin": "SELECT origin FROM episodes EXCEPT SELECT id FROM origins",
    "episodes of a missing session": (
        "SELECT session_id FROM members EXCEPT SELECT session_id FROM sessions"
    ),
    "places of no episode": "SELECT key FROM members EXCEPT SELECT key FROM episodes",
}
_KEPT = {
    "chunks of no chain": "SELECT chain FROM links EXCEPT SELECT id FROM chains",
    "chunks that no chain uses": "SELECT digest FROM chunks EXCEPT SELECT digest FROM links",
    "attachments that are missing": (
        "SELECT digest FROM attached EXCEPT SELECT digest FROM attachments"
    ),
    "read positions of no chain": "SELECT chain FROM positions EXCEPT SELECT id FROM chains",
    "cards of no origin": "SELECT origin FROM cards EXCEPT SELECT id FROM origins",
    "forgotten sessions that are still there": _NOT_FORGOTTEN,
}


class Inspection:
    def __init__(self, database: StoreFile, codec: Codec) -> None:
        self._database, self._db, self._codec = database, database.db, codec
        self._bodies = Bodies(self._db, codec)

    def file_faults(self, sound: "Inspection") -> list[str]:
        """Return the faults that only a new file can repair.

        `sound` is from a store that has just been made.
        """
        rows = self._db.execute(f"PRAGMA integrity_check({_FAULTS_LISTED})").fetchall()
        if rows != [("ok",)]:
            return [f"SQLite finds the file damaged: {one_line(row[0], 200)}" for row in rows]
        if lacking := set(sound._db.execute(_SCHEMA)) - set(self._db.execute(_SCHEMA)):
            return [f"The file lacks its `{name}`, or has another." for name, _ in sorted(lacking)]
        counter = self._db.execute("SELECT value FROM meta WHERE name = 'seq'").fetchone() or [""]
        highest = self._db.execute(f"SELECT max(seq) FROM ({_SEQUENCE})").fetchone()[0] or 0
        if not str(counter[0]).isdecimal() or int(counter[0]) < highest:
            return ["The counter that numbers the records is damaged."]
        push_state = f"SELECT value FROM meta WHERE name = '{PUSH_STATE}'"
        readers: _Readers = {
            "card": ("SELECT body FROM cards", self._as(Card)),
            "read position": ("SELECT body FROM positions", self._as(Position)),
            "file's mark": ("SELECT body FROM files", msgspec.msgpack.Decoder(SeenFile).decode),
            "origin": ("SELECT body FROM origins", msgspec.json.Decoder(Origin).decode),
            "tombstone": ("SELECT body FROM tombstones", read_tombstone),
            "outbox cursor": (push_state, msgspec.json.Decoder(PushState).decode),
            "attachment": ("SELECT data, digest FROM attachments", _require_digest),
        }
        return [*self._strays(_KEPT), *self._unreadable(readers)]

    def derived_faults(self) -> list[str]:
        textless = {seq for (seq,) in self._db.execute("SELECT seq FROM episodes")}
        stray = 0
        for seq, _ in self._bodies.intact():
            stray += seq not in textless
            textless.discard(seq)
        odd = {"episodes without their text": len(textless), "texts of no episode": stray}
        faults = [f"The store has {name}: {count:,}." for name, count in odd.items() if count]
        sessions = self._unreadable({"session": ("SELECT body FROM sessions", self._as(Session))})
        return [*faults, *self._strays(_DERIVED), *sessions]

    def archive_faults(self) -> list[str]:
        """Test each chunk against its digest, which is far quicker than reading its records."""
        chunks = self._db.execute("SELECT digest, data FROM chunks")
        intact = {digest for digest, data in chunks if plain_lines(data, digest) is not None}
        links = self._db.execute("SELECT chain, digest FROM links")
        counts = Counter(chain for chain, digest in links if digest in intact)
        chains = map(
            self._as(Chain), (row[0] for row in self._db.execute("SELECT body FROM chains"))
        )
        broken = sum(counts[chain.id] < chain.chunks for chain in chains)
        return [f"The archive of {counted(broken, 'transcript')} is damaged."] if broken else []

    def is_index_whole(self) -> bool:
        """Run FTS5's own check, which counts as a write."""
        try:
            with self._database.transaction():
                self._db.execute("INSERT INTO search (search) VALUES ('integrity-check')")
        except sqlite3.DatabaseError as error:
            if not error.sqlite_errorname.startswith("SQLITE_CORRUPT"):
                raise
            return False
        return True

    def index_digest(self) -> str:
        """Return a digest of every term with its counts, equal for two stores with the same
        episodes.
        """
        digest = hashlib.sha256()
        for row in self._db.execute("SELECT CAST(term AS BLOB), doc, cnt FROM vocabulary"):
            digest.update(b"%s %d %d\n" % row)
        return digest.hexdigest()

    def every_key(self) -> Iterator[str]:
        return (key for (key,) in self._db.execute("SELECT key FROM episodes ORDER BY key"))

    def episodes(self) -> Iterator[tuple[str, Episode | None]]:
        """Yield the episodes by key, with None for one that is unreadable or differs from
        its row.
        """
        rows = self._db.execute(
            "SELECT seq, key, session_id, ts, body FROM episodes"
            " LEFT JOIN origins ON origin = id ORDER BY seq"
        )
        for seq, key, *listed in rows:
            try:
                if not (episode := self._bodies.at(seq)):
                    continue
            except DamagedError:
                yield key, None
                continue
            origin = msgspec.json.encode(episode.origin.without_file()).decode()
            agrees = [episode.key, episode.session_id, episode.ts, origin] == [key, *listed]
            yield key, episode if agrees else None

    def has_residue(self) -> bool:
        return bool(residue(self._db))

    def _strays(self, queries: dict[str, str]) -> Iterator[str]:
        for name, sql in queries.items():
            if count := self._db.execute(f"SELECT count(*) FROM ({sql})").fetchone()[0]:
                yield f"The store has {name}: {count:,}."

    def _as(self, kind: type[_Kind]) -> Callable[[bytes], _Kind]:
        return lambda body: self._codec.unpack(body, kind)

    def _unreadable(self, readers: _Readers) -> Iterator[str]:
        for noun, (sql, read) in readers.items():
            bad = 0
            for row in self._db.execute(sql):
                try:
                    read(*row)
                except (DamagedError, msgspec.DecodeError, TypeError, UnicodeDecodeError):
                    bad += 1
            if bad:
                yield f"The store has {counted(bad, noun)} that cannot be read."


def _require_digest(data: bytes, digest: str) -> None:
    if not has_digest(data, digest):
        raise damaged("attachment")
