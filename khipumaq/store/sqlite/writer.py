"""The tables that `rules.py` works on, inside one transaction."""

import sqlite3
import zlib
from collections.abc import Collection, Iterable, Iterator
from typing import NamedTuple

import msgspec

from khipumaq.model import (
    NOTE,
    Attachment,
    Batch,
    Card,
    Chain,
    Chunk,
    Episode,
    Member,
    Origin,
    Place,
    Retired,
    Session,
    Tombstone,
)
from khipumaq.store import rules, visits
from khipumaq.store.protocol import Written
from khipumaq.store.sqlite import requests
from khipumaq.store.sqlite.bodies import Codec, encoded, packed_key
from khipumaq.store.sqlite.queries import ORPHANS
from khipumaq.store.sqlite.reader import Lookups
from khipumaq.store.sqlite.residue import Residue, note_residue
from khipumaq.store.terms import COLUMNS, Analyzer, index_columns

_SEARCH_ROW = f"rowid, {', '.join(COLUMNS)}) VALUES ("
INDEX = f"INSERT INTO search ({_SEARCH_ROW}?{', ?' * len(COLUMNS)})"
_UNINDEX = f"INSERT INTO search (search, {_SEARCH_ROW}'delete', ?{', ?' * len(COLUMNS)})"
_MEMBERS = "SELECT session_id, key, place, agent_id FROM members"


class Prepared(NamedTuple):
    """An episode with the costly work done, which needs no lock."""

    episode: Episode
    body: msgspec.Raw
    columns: list[str]
    terms_crc: int


def prepare(episode: Episode, analyzer: Analyzer) -> Prepared:
    return Prepared(episode, encoded(episode), *index_terms(episode, analyzer))


def index_terms(episode: Episode, analyzer: Analyzer) -> tuple[list[str], int]:
    """Return the terms of each column, with their checksum."""
    columns = index_columns(episode, analyzer)
    return columns, zlib.crc32("\n".join(columns).encode())


def empty_index(db: sqlite3.Connection) -> None:
    db.execute("INSERT INTO search (search) VALUES ('delete-all')")
    db.execute("DELETE FROM meta WHERE name = ?", [ORPHANS])


class Writer(Lookups):
    """Writes records to the tables.

    Make it inside a transaction, and finish it before the commit.
    """

    def __init__(self, db: sqlite3.Connection, codec: Codec, analyzer: Analyzer) -> None:
        super().__init__(db, codec)
        self._analyzer = analyzer
        self._seq = int(db.execute("SELECT value FROM meta WHERE name = 'seq'").fetchone()[0])
        self._forgotten = {row[0] for row in db.execute("SELECT session_id FROM tombstones")}
        self._origins: dict[Origin, int] = {}
        self._prepared: dict[str, Prepared] = {}
        # By sequence number. FTS5 starts a segment at each savepoint and whenever row ids do not
        # rise, so the index is written last and in order, as the blocks of episodes are.
        self._added: dict[int, Prepared] = {}
        self._removed: set[int] = set()
        self._to_unindex: dict[int, list[str]] = {}
        # Each chain's id by its sessions, once a tombstone has asked.
        self._chain_ids: dict[str, list[str]] | None = None
        self._has_loose_chunks = False

    def put(self, batch: Batch, episodes: list[Prepared]) -> Written:
        self._prepared = {prepared.episode.key: prepared for prepared in episodes}
        self._chain_ids = None
        forgotten = [tombstone.session_id for tombstone in batch.tombstones]
        to_count = [other for each in forgotten for other in requests.sharing(self._db, each)]
        written = visits.apply(batch, self)
        for session_id in forgotten:
            requests.remove(self._db, session_id)
        if made := [each for each in batch.requests if not self.is_forgotten(each.session_id)]:
            requests.add(self._db, made, self._next())
        for session_id in dict.fromkeys(each.session_id for each in made):
            to_count += requests.sharing(self._db, session_id)
        self._count_usage([*to_count, *(session.session_id for session in batch.sessions)])
        for attachment in batch.attachments:
            self._add_attachment(attachment)
        return written

    def _count_usage(self, session_ids: list[str]) -> None:
        for session in filter(None, map(self.session, dict.fromkeys(session_ids))):
            if (usage := requests.usage(self._db, session.session_id)) != (session.usage or ()):
                self.set_session(msgspec.structs.replace(session, usage=usage))

    def retire(self, retired: Iterable[Retired]) -> None:
        rows = [(self._next(), each.key, each.successor) for each in retired]
        self._db.executemany("INSERT OR REPLACE INTO retired VALUES (?, ?, ?)", rows)

    def overwrite(self, batch: Batch, session_ids: Collection[str]) -> None:
        # First, so that a push has done the same in the fleet store before it sends the rest.
        self._note_redacted(session_ids)
        if batch != Batch():
            note_residue(self._db, Residue.INDEX if batch.episodes else Residue.PAGES)
        for session_id in filter(None, session_ids):
            self.remove_cards(session_id)
        for session in batch.sessions:
            stored = self.session(session.session_id)
            for old, new in zip((stored and stored.usage) or (), session.usage or (), strict=False):
                requests.rename_model(self._db, session.session_id, old.model, new.model)
        rules.overwrite(batch, self)
        for chain in batch.chains:
            # The fleet store and the backup take a chain's chunks in order.
            self._send_again(chain.id, chain.id)

    def _note_redacted(self, session_ids: Iterable[str]) -> None:
        rows = [(self._next(), session_id) for session_id in session_ids]
        self._db.executemany("INSERT OR REPLACE INTO redactions VALUES (?, ?)", rows)

    def finish(self) -> None:
        self._bodies.remove(self._removed)
        self._bodies.add({seq: each.body for seq, each in self._added.items()})
        to_index = {seq: each.columns for seq, each in self._added.items()}
        for statement, rows in ((_UNINDEX, self._to_unindex), (INDEX, to_index)):
            self._db.executemany(statement, ((seq, *rows[seq]) for seq in sorted(rows)))
        if self._has_loose_chunks:
            self._db.execute("DELETE FROM chunks WHERE digest NOT IN (SELECT digest FROM links)")
            self._db.execute(
                "DELETE FROM attachments WHERE digest NOT IN (SELECT digest FROM attached)"
            )
        self._db.execute("UPDATE meta SET value = ? WHERE name = 'seq'", [str(self._seq)])

    def is_forgotten(self, session_id: str) -> bool:
        return session_id in self._forgotten

    def add_tombstone(self, tombstone: Tombstone) -> None:
        session_id = tombstone.session_id
        if self.members_of_session(session_id) or self.session(session_id):
            note_residue(self._db, Residue.INDEX)
        elif self.chains_of_session(session_id) or self._has_cards(session_id):
            note_residue(self._db, Residue.PAGES)
        self._forgotten.add(session_id)
        # An order goes further than this machine's own tombstone, and so takes its place.
        self._db.execute(
            "INSERT INTO tombstones VALUES (?, ?, ?) ON CONFLICT (session_id) DO UPDATE"
            " SET seq = excluded.seq, body = excluded.body"
            " WHERE ? AND json_extract(body, '$.ordered') IS NULL",
            (self._next(), session_id, msgspec.json.encode(tombstone).decode(), tombstone.ordered),
        )

    def episode(self, key: str) -> Episode | None:
        """Return an episode, also one that is not in its block yet."""
        row = self._db.execute("SELECT seq FROM episodes WHERE key = ?", [key]).fetchone()
        if not row:
            return None
        return self._added[row[0]].episode if row[0] in self._added else super().episode(key)

    def episodes_of_turn(self, turn: str) -> Iterator[Episode]:
        return self._episodes_with("turn", turn)

    def episodes_of_session(self, session_id: str) -> Iterator[Episode]:
        return self._episodes_with("session_id", session_id)

    def _episodes_with(self, column: str, value: str) -> Iterator[Episode]:
        keys = self._db.execute(f"SELECT key FROM episodes WHERE {column} = ?", [value]).fetchall()
        return filter(None, (self.episode(key) for (key,) in keys))

    def add_episode(self, episode: Episode) -> None:
        prepared = self._prepared.get(episode.key)
        if prepared is None or (episode is not prepared.episode and episode != prepared.episode):
            prepared = prepare(episode, self._analyzer)
        seq, origin = self._next(), self._origin(episode.origin)
        row = (seq, episode.key, episode.session_id, origin, episode.turn, episode.ts)
        self._db.execute(
            "INSERT INTO episodes VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?)",
            (*row, episode.agent_id, episode.number, prepared.terms_crc),
        )
        self._added[seq] = prepared

    def remove_episode(self, episode: Episode) -> None:
        seq, terms_crc = self._db.execute(
            "SELECT seq, terms_crc FROM episodes WHERE key = ?", [episode.key]
        ).fetchone()
        self._db.execute("DELETE FROM episodes WHERE seq = ?", [seq])
        if self._added.pop(seq, None) is None:
            self._removed.add(seq)
            # The index keeps no text, so it must be told exactly the terms it was given. If
            # another Python or stemmer made them, the entries stay: they lead to no episode.
            columns, crc = index_terms(episode, self._analyzer)
            if crc == terms_crc:
                self._to_unindex[seq] = columns
            else:
                self._db.execute("INSERT OR IGNORE INTO meta VALUES (?, 'yes')", [ORPHANS])

    def add_replacement(self, old: str, new: str) -> None:
        row = (packed_key(old), packed_key(new))
        self._db.execute("INSERT OR IGNORE INTO replaced VALUES (?, ?)", row)

    def members_of_episode(self, key: str) -> list[Member]:
        return [Member(*row) for row in self._db.execute(f"{_MEMBERS} WHERE key = ?", [key])]

    def members_of_session(self, session_id: str) -> list[Member]:
        rows = self._db.execute(f"{_MEMBERS} WHERE session_id = ?", [session_id])
        return [Member(*row) for row in rows]

    def remove_member(self, member: Member) -> None:
        self._db.execute(
            "DELETE FROM members WHERE key = ? AND session_id = ?", (member.key, member.session_id)
        )

    def add_member(self, member: Member, may_move: bool) -> None:
        self._db.execute(
            "INSERT INTO members VALUES (?, ?, ?, ?, ?) ON CONFLICT (key, session_id) DO UPDATE"
            " SET seq = excluded.seq, place = excluded.place, agent_id = excluded.agent_id"
            " WHERE ? AND excluded.place < place",
            (self._next(), member.session_id, member.key, member.place, member.agent_id, may_move),
        )

    def set_session(self, session: Session) -> None:
        origin, body = self._origin(session.origin), self._codec.pack(session)
        self._db.execute(
            "INSERT OR REPLACE INTO sessions VALUES (?, ?, ?, ?, ?, ?)",
            (self._next(), session.session_id, origin, session.started, session.ended, body),
        )

    def remove_session(self, session_id: str) -> None:
        for table in ("sessions", "forks"):
            self._db.execute(f"DELETE FROM {table} WHERE session_id = ?", [session_id])

    def add_fork(self, parent_id: str, session_id: str) -> None:
        self._db.execute("INSERT OR IGNORE INTO forks VALUES (?, ?)", (parent_id, session_id))

    def add_left_out(self, record_id: str, places: tuple[Place, ...]) -> None:
        row = (visits.digest(record_id), visits.sealed(record_id, places))
        self._db.execute("INSERT OR REPLACE INTO left_out VALUES (?, ?)", row)

    def has_left_out(self) -> bool:
        return bool(self._db.execute("SELECT 1 FROM left_out LIMIT 1").fetchone())

    def forks_of(self, parent_id: str) -> list[str]:
        rows = self._db.execute("SELECT session_id FROM forks WHERE parent = ?", [parent_id])
        return [session_id for (session_id,) in rows]

    def chains_of_session(self, session_id: str) -> list[Chain]:
        if self._chain_ids is None:
            self._chain_ids = {}
            for (body,) in self._db.execute("SELECT body FROM chains"):
                chain = self._codec.unpack(body, Chain)
                for each in chain.session_ids:
                    self._chain_ids.setdefault(each, []).append(chain.id)
        return list(filter(None, map(self.chain, self._chain_ids.get(session_id, ()))))

    def set_chain(self, chain: Chain) -> None:
        stored = self.chain(chain.id)
        if chain.redacted and not stored:
            # It comes from a backup or a snapshot, and the fleet store may not have heard yet.
            self._note_redacted(chain.session_ids)
        if stored and stored.origin != chain.origin:
            # Its chunks may have been held back for want of a project.
            self._send_again(chain.id, chain.id)
        self._db.execute(
            "INSERT INTO chains VALUES (:id, :seq, :seq, :body)"
            " ON CONFLICT (id) DO UPDATE SET seq = :seq, body = :body",
            {"id": chain.id, "seq": self._next(), "body": self._codec.pack(chain)},
        )

    def remove_chain(self, chain_id: str) -> None:
        self._db.execute("DELETE FROM positions WHERE chain = ?", [chain_id])
        if self._db.execute("DELETE FROM chains WHERE id = ?", [chain_id]).rowcount:
            self._db.execute("INSERT OR IGNORE INTO departed VALUES (?)", [chain_id])
            for table in ("links", "attached", "problems"):
                self._db.execute(f"DELETE FROM {table} WHERE chain = ?", [chain_id])
            self._has_loose_chunks = True

    def rename_chain(self, chain: Chain, new_id: str) -> None:
        for table, column in (("chains", "id"), ("positions", "chain"), ("problems", "chain")):
            self._db.execute(
                f"UPDATE {table} SET {column} = ? WHERE {column} = ?", (new_id, chain.id)
            )
        self.set_chain(msgspec.structs.replace(chain, id=new_id))
        self._send_again(chain.id, new_id)
        for attachment in list(self.attachments(chain.id)):
            self._add_attachment(msgspec.structs.replace(attachment, chain=new_id))
        self._db.execute("DELETE FROM attached WHERE chain = ?", [chain.id])
        self._db.execute("INSERT OR IGNORE INTO departed VALUES (?)", [chain.id])

    def _send_again(self, chain_id: str, new_id: str) -> None:
        """Move a chain's chunks to the end of the outbox."""
        links = self._db.execute(
            "SELECT seq FROM links WHERE chain = ? ORDER BY number", [chain_id]
        )
        self._db.executemany(
            "UPDATE links SET seq = ?, chain = ? WHERE seq = ?",
            [(self._next(), new_id, seq) for (seq,) in links.fetchall()],
        )

    def add_chunk(self, chunk: Chunk) -> None:
        linked = self._db.execute(
            "INSERT OR IGNORE INTO links SELECT ?, id, ?, ? FROM chains WHERE id = ?",
            (self._next(), chunk.number, chunk.digest, chunk.chain),
        )
        if linked.rowcount:
            self._db.execute(
                "INSERT OR IGNORE INTO chunks VALUES (?, ?)", (chunk.digest, chunk.data)
            )

    def replace_chunk(self, chunk: Chunk) -> None:
        linked = self._db.execute(
            "UPDATE links SET seq = ?, digest = ? WHERE chain = ? AND number = ?",
            (self._next(), chunk.digest, chunk.chain, chunk.number),
        )
        if linked.rowcount:
            self._db.execute(
                "INSERT OR IGNORE INTO chunks VALUES (?, ?)", (chunk.digest, chunk.data)
            )
            self._has_loose_chunks = True

    def _add_attachment(self, attachment: Attachment) -> None:
        """Keep it, unless its chain is missing."""
        attached = self._db.execute(
            "INSERT OR IGNORE INTO attached SELECT ?, id, ? FROM chains WHERE id = ?",
            (self._next(), attachment.digest, attachment.chain),
        )
        if attached.rowcount:
            row = (attachment.digest, attachment.data)
            self._db.execute("INSERT OR IGNORE INTO attachments VALUES (?, ?)", row)

    def card(self, kind: str, card_id: str) -> Card | None:
        """Return a card, unless it was pulled from the fleet store: those never block this
        machine's own.
        """
        row = self._db.execute(
            "SELECT body FROM cards WHERE kind = ? AND id = ? AND seq IS NOT NULL", (kind, card_id)
        ).fetchone()
        return self._codec.unpack(row[0], Card) if row else None

    def set_card(self, card: Card, is_pulled: bool = False) -> None:
        if card.is_forgotten_note and self.card(card.kind, card.id):
            note_residue(self._db, Residue.PAGES)
        if card.kind == NOTE and card.redacted:
            self._note_redacted([""])
        self.remove_card(card.kind, card.id)
        seq, origin = None if is_pulled else self._next(), self._origin(card.origin)
        row = self._db.execute(
            "INSERT INTO cards VALUES (NULL, ?, ?, ?, ?, ?, ?, ?, ?)",
            (
                *(seq, card.kind, card.id, card.version, card.session_id, origin, card.ts),
                self._codec.pack(card),
            ),
        ).lastrowid
        self._db.executemany("INSERT INTO tags VALUES (?, ?)", ((t, row) for t in set(card.tags)))

    def remove_card(self, kind: str, card_id: str) -> None:
        self._remove_cards("kind = ? AND id = ?", kind, card_id)

    def _has_cards(self, session_id: str) -> bool:
        rows = self._db.execute("SELECT 1 FROM cards WHERE session_id = ? LIMIT 1", [session_id])
        return bool(rows.fetchone())

    def remove_cards(self, session_id: str) -> None:
        self._remove_cards("session_id = ?", session_id)

    def remove_pulled_cards(self) -> None:
        if self._remove_cards("seq IS NULL"):
            note_residue(self._db, Residue.PAGES)

    def _remove_cards(self, test: str, *values: str) -> int:
        self._db.execute(
            f"DELETE FROM tags WHERE card IN (SELECT row FROM cards WHERE {test})", values
        )
        return self._db.execute(f"DELETE FROM cards WHERE {test}", values).rowcount

    def _next(self) -> int:
        self._seq += 1
        return self._seq

    def _origin(self, origin: Origin) -> int:
        if origin not in self._origins:
            body = msgspec.json.encode(origin.without_file()).decode()
            self._db.execute(
                "INSERT OR IGNORE INTO origins VALUES (NULL, ?, ?, ?, ?, ?, ?)",
                (
                    origin.client,
                    origin.person,
                    origin.host,
                    origin.project,
                    origin.repository,
                    body,
                ),
            )
            found = self._db.execute("SELECT id FROM origins WHERE body = ?", [body])
            self._origins[origin] = found.fetchone()[0]
        return self._origins[origin]
