"""A machine's own store: the Store protocol, plus read positions and the outbox."""

import hashlib
import os
import uuid
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, closing, contextmanager, suppress
from pathlib import Path

import msgspec

from khipumaq.errors import StoreError
from khipumaq.model import NOTE, Batch, Card, Problem, Retired, Tombstone
from khipumaq.store.local import (
    FORGOTTEN_ELSEWHERE,
    HEARD,
    PUSH_STATE,
    Heard,
    Position,
    PushState,
    Reading,
    SeenFile,
)
from khipumaq.store.protocol import Written
from khipumaq.store.sqlite import outbox
from khipumaq.store.sqlite.bodies import Codec, packed_key, unpacked_key
from khipumaq.store.sqlite.connection import StoreFile, explained
from khipumaq.store.sqlite.inspection import Inspection
from khipumaq.store.sqlite.outbox import Forgotten, Outbox
from khipumaq.store.sqlite.purge import purge
from khipumaq.store.sqlite.reader import Reader
from khipumaq.store.sqlite.residue import Residue, note_residue
from khipumaq.store.sqlite.writer import Prepared, Writer, empty_index, prepare
from khipumaq.store.terms import Analyzer

_READER_SECONDS = 2
_DERIVED_TABLES = ("episodes", "bodies", "replaced", "members", "sessions", "requests")


@contextmanager
def open_store(path: Path, create: bool = False) -> Iterator["SqliteStore"]:
    """Open the local store.

    Without `create`, a store that does not exist reads as empty, and is not made.

    With it, whatever a `forget` left undone is done first.
    """
    with explained(path):
        try:
            database = StoreFile(path if create or path.exists() else None)
        except OSError as error:
            raise StoreError(
                f"Cannot open the store {path}: {error.strerror}. Check that you may write to"
                " its folder, or set XDG_DATA_HOME to another."
            ) from None
        with closing(database.db):
            store = SqliteStore(database)
            if create:
                store.honour_forgotten_file()
                # A disk that is too full for this may have room for a sweep.
                with suppress(StoreError), explained(path):
                    store.purge()
            yield store


@contextmanager
def scratch_store() -> Iterator["SqliteStore"]:
    """Open an empty store, of which nothing is left even if the process is killed."""
    with explained(Path("in the temporary folder")):
        database = StoreFile(None, is_large=True)
    with closing(database.db):
        yield SqliteStore(database)


class SqliteStore(Reader):
    def __init__(self, database: StoreFile) -> None:
        super().__init__(database.db, Codec())
        self.outbox = Outbox(self._db, self._codec)
        self.inspection = Inspection(database, self._codec)
        self._database, self._transaction = database, database.transaction
        self._analyzer = Analyzer()
        self._db.create_function("packed_key", 1, packed_key, deterministic=True)

    def put(self, batch: Batch) -> Written:
        episodes = self._prepare(batch)
        with self._writing() as writer:
            written = writer.put(batch, episodes)
            note_ids = tuple(card.id for card in batch.cards if card.is_forgotten_note)
            if batch.tombstones or note_ids:
                outbox.add(
                    self._database.path, Forgotten(tuple(self.outbox.tombstones()), note_ids)
                )
            return written

    def overwrite(self, batch: Batch, session_ids: Collection[str]) -> None:
        """Put redacted records in place, and drop these sessions' derived cards. Then `purge`."""
        with self._writing() as writer:
            writer.overwrite(batch, session_ids)

    def retire(self, retired: Iterable[Retired], emptied: Iterable[str]) -> None:
        """Record where these keys lead, and drop the cards of the sessions that are `emptied`."""
        with self._writing() as writer:
            writer.retire(retired)
            for session_id in filter(None, emptied):
                writer.remove_cards(session_id)

    def replaced(self) -> list[tuple[str, str]]:
        """Return each key that an episode has replaced, with that episode's."""
        rows = self._db.execute("SELECT old, new FROM replaced")
        return [(unpacked_key(old), unpacked_key(new)) for old, new in rows]

    def is_redacted(self, session_id: str) -> bool:
        rows = self._db.execute("SELECT 1 FROM redactions WHERE session_id = ?", [session_id])
        return bool(rows.fetchone())

    def redacted_sessions(self, after: int = 0) -> list[str]:
        """Return the sessions that were overwritten since this sequence number.

        An empty id stands for notes.
        """
        rows = self._db.execute("SELECT session_id FROM redactions WHERE seq > ?", [after])
        return [session_id for (session_id,) in rows]

    def rename_problems(self, renamed: Callable[[str], str]) -> None:
        """Change the names of the files that have problems on record."""
        with self._transaction():
            for file in {problem.file for problem in self.problems()}:
                if (new := renamed(file)) != file:
                    sql = "UPDATE OR REPLACE problems SET file = ? WHERE file = ?"
                    self._db.execute(sql, (new, file))
                    note_residue(self._db, Residue.PAGES)

    def drop_pulled(self) -> None:
        """Remove the cards of other machines. A push pulls them again."""
        with self._writing() as writer:
            writer.remove_pulled_cards()

    def transaction(self) -> AbstractContextManager[None]:
        """Keep other writers out, and commit what is written inside all at once."""
        return self._transaction()

    def forgotten(self) -> Forgotten:
        return outbox.read(self._database.path)

    def all_tombstones(self) -> list[Tombstone]:
        """Return the tombstones, with those that only the file beside the store has so far."""
        both = (*self.forgotten().tombstones, *self.outbox.tombstones())
        return list({each.session_id: each for each in both}.values())

    def honour_forgotten_file(self) -> None:
        """Forget again what this file does not know to be forgotten, being an older copy."""
        kept, known = self.forgotten(), self.outbox.tombstones()
        notes = [n.emptied() for n in self.cards(NOTE, kept.note_ids) if not n.is_forgotten_note]
        if notes or set(kept.tombstones) != set(known):
            ids = {each.session_id for each in known}
            lacking = [each for each in kept.tombstones if each.session_id not in ids]
            with self._transaction():
                self.put(Batch(tombstones=lacking, cards=notes))
                outbox.add(self._database.path, Forgotten(tuple(self.outbox.tombstones())))

    def note_forgotten_claims(self, claim_ids: set[str]) -> None:
        if new := claim_ids.difference(self.forgotten().claim_ids):
            with self._transaction():
                outbox.add(self._database.path, Forgotten(claim_ids=tuple(new)))

    def forgotten_elsewhere(self) -> set[str]:
        """Return the ids of the sessions and notes that the fleet store has ever had as
        forgotten.
        """
        return msgspec.json.decode(self.value(FORGOTTEN_ELSEWHERE) or "[]", type=set[str])

    def note_forgotten_elsewhere(self, session_ids: set[str], note_ids: set[str]) -> None:
        """Record what the fleet store has forgotten, so that no snapshot or rollback brings it
        here.
        """
        if session_ids | note_ids <= self.forgotten_elsewhere():
            return
        with self._writing() as writer:
            known = self.forgotten_elsewhere()
            value = msgspec.json.encode(sorted(known | session_ids | note_ids)).decode()
            self.swap(FORGOTTEN_ELSEWHERE, self.value(FORGOTTEN_ELSEWHERE), value)
            if session_ids - known:
                # All of them, since a parent's cards may quote its fork. A push pulls them again.
                writer.remove_pulled_cards()
        self.purge(_READER_SECONDS)

    def purge(self, seconds: float = 0) -> bool:
        """Take the bytes of what was forgotten out of the files, if any may be left.

        False if a reader held on to them for longer than `seconds`.
        """
        return purge(self._database, self._codec, self._analyzer, seconds)

    def settle(self) -> None:
        """Do nothing, since the index is written with the records."""

    def swap(self, name: str, old: str | None, new: str) -> bool:
        with self._transaction():
            if self.value(name) != old:
                return False
            self._db.execute("INSERT OR REPLACE INTO meta VALUES (?, ?)", (name, new))
            return True

    @contextmanager
    def snapshot(self) -> Iterator[None]:
        """Make every read inside see the same moment, whatever is being written."""
        self._db.execute("BEGIN")
        try:
            with self._scorer.remembering():
                yield
        finally:
            self._db.rollback()

    def commit(self, readings: Sequence[Reading]) -> list[Written | None]:
        """Write each reading with its position, or answer None where another reader was first."""
        prepared = [self._prepare(reading.batch) for reading in readings]
        results: list[Written | None] = []
        with self._writing() as writer:
            for reading, episodes in zip(readings, prepared, strict=True):
                if reading.position and not self._advance(
                    reading.position, reading.follows, writer
                ):
                    results.append(None)
                    continue
                named = reading.position.chain.session_ids if reading.position else ()
                if any(map(writer.is_forgotten, named)):
                    # Its chain cannot be kept, and no episode is kept without its lines.
                    reading.is_forgotten, reading.problems = True, []
                    reading.batch = Batch(chains=reading.batch.chains)
                results.append(writer.put(reading.batch, episodes))
                self._note_file(reading)
        return results

    def keep_pulled(self, kind: str, cards: Sequence[Card], given_back: Sequence[str] = ()) -> None:
        """Keep other machines' cards at hand. They are never sent, nor replace this machine's."""
        with self._writing() as writer:
            sessions = {card.session_id for card in self.cards(kind, given_back)}
            for card_id in given_back:
                if not writer.card(kind, card_id):
                    writer.remove_card(kind, card_id)
            stamps = {card.id: card.redacted for card in cards if card.redacted}
            is_redacted = any(c.redacted != stamps[c.id] for c in self.cards(kind, list(stamps)))
            elsewhere = self.forgotten_elsewhere()
            for card in cards:
                is_forgotten = card.session_id in elsewhere or writer.is_forgotten(card.session_id)
                if not is_forgotten and not writer.card(kind, card.id):
                    writer.set_card(card, is_pulled=True)
            # Single cards come and go as a session grows. When its last goes, it was forgotten.
            still_pulled = "SELECT 1 FROM cards WHERE session_id = ? AND seq IS NULL LIMIT 1"
            is_gone = any(not self._db.execute(still_pulled, [s]).fetchone() for s in sessions)
            if is_gone or is_redacted:
                note_residue(self._db, Residue.PAGES)
        if is_gone or is_redacted:
            self.purge(_READER_SECONDS)

    def pulled(self, kind: str) -> dict[str, int]:
        """Return the versions of the other machines' cards that are kept here."""
        sql = "SELECT id, version FROM cards WHERE kind = ? AND seq IS NULL"
        return dict(self._db.execute(sql, [kind]))

    def changes(self, after: int, limit: int) -> list[tuple[int, str, str]]:
        """Return the episodes written since a sequence number: each one's own, its session
        and key.
        """
        return self._db.execute(
            "SELECT episodes.seq, members.session_id, key FROM (SELECT seq, key FROM episodes"
            " WHERE seq > ? ORDER BY seq LIMIT ?) AS episodes CROSS JOIN members USING (key)",
            (after, limit),
        ).fetchall()

    def push_state(self) -> PushState:
        return msgspec.json.decode(self.value(PUSH_STATE) or "{}", type=PushState)

    def heard(self) -> Heard:
        return msgspec.json.decode(self.value(HEARD) or "{}", type=Heard)

    def set_heard(self, heard: Heard) -> None:
        if heard != self.heard():
            self.swap(HEARD, self.value(HEARD), msgspec.json.encode(heard).decode())

    def set_push_state(self, state: PushState) -> None:
        row = (PUSH_STATE, msgspec.json.encode(state).decode())
        with self._transaction(durable=True):
            self._db.execute("INSERT OR REPLACE INTO meta VALUES (?, ?)", row)

    def checkpoint(self) -> None:
        """Move what has been committed from the log into the file, without holding up writers."""
        self._db.execute("PRAGMA wal_checkpoint(PASSIVE)")

    def seen(self, path: str) -> SeenFile | None:
        row = self._db.execute(
            "SELECT body FROM files WHERE path_digest = ?", [_digest(path)]
        ).fetchone()
        return msgspec.msgpack.decode(row[0], type=SeenFile) if row else None

    def positions(self, name: str) -> list[Position]:
        rows = self._db.execute("SELECT body FROM positions WHERE name = ? ORDER BY number", [name])
        return [self._codec.unpack(body, Position) for (body,) in rows]

    def problems(self) -> list[Problem]:
        return [
            Problem(*row) for row in self._db.execute("SELECT file, line, reason FROM problems")
        ]

    def count_problems(self) -> int:
        """Count the lines and files of which something was lost."""
        return sum(problem.is_loss for problem in self.problems())

    @contextmanager
    def rebuilding(self) -> Iterator[None]:
        """Empty what is derived from the archive. Readers see the old store until this ends."""
        with self._transaction():
            for table in _DERIVED_TABLES:
                self._db.execute(f"DELETE FROM {table}")
            self._db.execute("DELETE FROM origins WHERE id NOT IN (SELECT origin FROM cards)")
            empty_index(self._db)
            yield

    def replace_state(self, chain_id: str, state: bytes, token: str) -> None:
        """Give a chain's position, if it has one, the state of a parser that has read it again."""
        with self._transaction():
            if old := self.position(chain_id):
                chain = self.chain(chain_id) or old.chain
                new = msgspec.structs.replace(old, chain=chain, state=state, token=token)
                self._move(new, old.token)

    def rename_chain(self, chain_id: str) -> None:
        """Make it a new chain, for when a copy of this store has taken it another way."""
        new_id = uuid.uuid4().hex
        with self._writing() as writer:
            if chain := writer.chain(chain_id):
                writer.rename_chain(chain, new_id)
            if old := self.position(new_id):
                renamed = msgspec.structs.replace(old.chain, id=new_id)
                self._move(msgspec.structs.replace(old, chain=renamed, token=new_id), old.token)

    def adopt(self, position: Position) -> None:
        """Go on reading a file where another store left off, whose chain this one has whole."""
        with self._writing() as writer:
            self._advance(position, "", writer)

    def position(self, chain_id: str) -> Position | None:
        row = self._db.execute("SELECT body FROM positions WHERE chain = ?", [chain_id]).fetchone()
        return self._codec.unpack(row[0], Position) if row else None

    def _prepare(self, batch: Batch) -> list[Prepared]:
        return [prepare(episode, self._analyzer) for episode in batch.episodes]

    @contextmanager
    def _writing(self) -> Iterator[Writer]:
        with self._transaction():
            writer = Writer(self._db, self._codec, self._analyzer)
            yield writer
            writer.finish()

    def _advance(self, position: Position, follows: str, writer: Writer) -> bool:
        if any(map(writer.is_forgotten, position.chain.session_ids)):
            # A position holds words of its session, so a forgotten one gets none.
            return True
        if follows:
            return self._move(position, follows)
        row = (position.name, position.number, position.chain.id, position.token)
        inserted = self._db.execute(
            "INSERT OR IGNORE INTO positions VALUES (?, ?, ?, ?, ?)",
            (*row, self._codec.pack(position)),
        )
        return inserted.rowcount == 1

    def _move(self, position: Position, follows: str) -> bool:
        updated = self._db.execute(
            "UPDATE positions SET token = ?, body = ? WHERE chain = ? AND token = ?",
            (position.token, self._codec.pack(position), position.chain.id, follows),
        )
        return updated.rowcount == 1

    def _note_file(self, reading: Reading) -> None:
        # By chain too: a line that was unfinished may have been finished after the file moved.
        chain = reading.position.chain.id if reading.position else None
        self._db.execute(
            "DELETE FROM problems WHERE (file = ? OR chain = ?) AND (line = 0 OR line >= ?)",
            (reading.file, chain, reading.first_line),
        )
        self._db.executemany(
            "INSERT OR IGNORE INTO problems VALUES (?, ?, ?, ?)",
            ((p.file, p.line, p.reason, chain) for p in reading.problems),
        )
        if reading.seen:
            row = (_digest(reading.path), msgspec.msgpack.encode(reading.seen))
            self._db.execute("INSERT OR REPLACE INTO files VALUES (?, ?)", row)


def _digest(path: str) -> bytes:
    # A path cannot be redacted and still be looked up, so it is not kept.
    return hashlib.sha256(os.fsencode(path)).digest()[:16]
