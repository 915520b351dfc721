"""Reads what can still be read of a damaged store, and never writes to it."""

import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from pathlib import Path
from typing import Any, TypeVar

import msgspec
from msgspec import structs

from khipumaq.errors import DamagedError
from khipumaq.model import NOTE, Card, Chain, Episode, Tombstone
from khipumaq.store.local import FORGOTTEN_ELSEWHERE, PUSH_STATE, STORE_ID, Position, PushState
from khipumaq.store.sqlite import outbox
from khipumaq.store.sqlite.bodies import Block, Codec, decoded, has_digest, plain_lines
from khipumaq.store.sqlite.originals import MET, Archived, Identity
from khipumaq.store.sqlite.outbox import read_tombstone

_Kind = TypeVar("_Kind")
_LONGEST_JUMP = 2**40
_SHORT_JUMPS = 2000
_ORIGINAL_TABLES = ("chains", "links", "chunks", "attached", "attachments", "cards")


@contextmanager
def salvaging(path: Path) -> Iterator["Salvage"]:
    name = f"{path.absolute().as_uri()}?mode=ro" if path.exists() else ":memory:"
    with closing(sqlite3.connect(name, uri=True)) as db:
        db.text_factory = lambda data: data.decode(errors="replace")
        with suppress(sqlite3.DatabaseError, UnicodeDecodeError):
            # Without it, SQLite reads nothing of a file that is cut short.
            db.execute("PRAGMA writable_schema = ON")
        yield Salvage(path, db)


class Salvage:
    """Reads what is left of a damaged store.

    It goes by row ids only, since any index may be damaged.
    """

    def __init__(self, path: Path, db: sqlite3.Connection) -> None:
        self._path, self._db, self._codec = path, db, Codec()
        # Whether anything that cannot be derived again has been found unreadable.
        self.has_gaps = False
        self._links: dict[str, dict[int, str]] = {}
        for _, chain, number, digest in self._rows("links", "chain, number, digest"):
            self._links.setdefault(chain, {})[number] = digest
        self._chunk_rows = {digest: row for row, digest in self._rows("chunks", "digest")}
        self._attachment_rows = {digest: row for row, digest in self._rows("attachments", "digest")}
        self._attached: dict[str, list[str]] = {}
        for _, chain, digest in self._rows("attached", "chain, digest"):
            self._attached.setdefault(chain, []).append(digest)
        self._positions = {
            each.chain.id: structs.replace(each, state=b"")
            for each in self._records("positions", Position)
        }

    def tombstones(self) -> list[Tombstone]:
        found = list(outbox.read(self._path).tombstones)
        for _, body in self._rows("tombstones", "body"):
            with suppress(DamagedError):
                found.append(read_tombstone(body))
        return found

    def chains(self) -> list[Archived]:
        chains = {chain.id: chain for chain in self._records("chains", Chain)}
        # A read position has a copy of its chain's header.
        spare = (each.chain for each in self._positions.values() if each.chain.id not in chains)
        return list(map(self.archived, [*chains.values(), *spare]))

    def archived(self, chain: Chain) -> Archived:
        """Return what is left of the chain with this header."""
        links = self._links.get(chain.id, {})
        digests = (links.get(number, "") for number in range(chain.chunks))
        return Archived(
            chain,
            tuple(digest if digest in self._chunk_rows else "" for digest in digests),
            tuple(self._attached.get(chain.id, ())),
            self._positions.get(chain.id),
        )

    def lines(self, chain_id: str, number: int, digest: str) -> bytes | None:
        data = self._one("SELECT data FROM chunks WHERE rowid = ?", self._chunk_rows.get(digest))
        return plain_lines(data, digest)

    def attachment(self, digest: str) -> bytes | None:
        row = self._attachment_rows.get(digest)
        data = self._one("SELECT data FROM attachments WHERE rowid = ?", row)
        return data if has_digest(data, digest) else None

    def marks(self) -> set[bytes]:
        with suppress(sqlite3.DatabaseError, MemoryError, UnicodeDecodeError):
            rows = self._db.execute("SELECT path_digest FROM files WHERE body = ?", [MET])
            return {digest for (digest,) in rows}
        return set()

    def identity(self) -> Identity:
        forgotten, push = outbox.read(self._path), self._value(PUSH_STATE, PushState)
        return Identity(
            self._text(STORE_ID),
            push or PushState(),
            self._value(FORGOTTEN_ELSEWHERE, tuple[str, ...]) or (),
            forgotten.note_ids,
            forgotten.claim_ids,
        )

    def episodes(self) -> Iterator[Episode]:
        for block in self._records("bodies", Block):
            with suppress(DamagedError):
                yield from map(decoded, block.values())

    def notes(self) -> Iterator[Card]:
        for _, body in self._rows(
            "cards", f"CASE WHEN seq NOTNULL AND kind = '{NOTE}' THEN body END"
        ):
            try:
                yield from [self._codec.unpack(body, Card)] if body is not None else ()
            except DamagedError:
                self.has_gaps = True

    def _value(self, name: str, kind: type[_Kind]) -> _Kind | None:
        """Return a named value that is JSON."""
        with suppress(msgspec.DecodeError):
            return msgspec.json.decode(self._text(name), type=kind)
        return None

    def _text(self, name: str) -> str:
        return str(self._one("SELECT value FROM meta WHERE name = ?", name) or "")

    def _one(self, sql: str, value: object) -> Any:
        with suppress(sqlite3.DatabaseError, MemoryError, UnicodeDecodeError):
            return (self._db.execute(sql, [value]).fetchone() or [None])[0]
        return None

    def _records(self, table: str, kind: type[_Kind]) -> Iterator[_Kind]:
        for _, blob in self._rows(table, "body"):
            try:
                yield self._codec.unpack(blob, kind)
            except DamagedError:
                self.has_gaps |= table in _ORIGINAL_TABLES

    def _rows(self, table: str, columns: str) -> Iterator[tuple[Any, ...]]:
        """Yield a table's readable rows.

        Past a bad page it tries the next row ids, and then ever longer jumps.
        """
        # One at a time, since Python drops the row before the one that fails.
        sql = f"SELECT rowid, {columns} FROM {table} WHERE rowid >= ? ORDER BY rowid LIMIT 1"
        start, failures, jump = 0, 0, 1
        while jump < _LONGEST_JUMP and start < 2**62:
            try:
                row = self._db.execute(sql, [start]).fetchone()
            except (sqlite3.DatabaseError, MemoryError, UnicodeDecodeError):
                row = ()
            if row is None:
                return
            if row and row[0] >= start:
                yield row
                start, failures, jump = row[0] + 1, 0, 1
            else:
                failures += 1
                self.has_gaps |= table in _ORIGINAL_TABLES
                jump = jump * 2 if failures > _SHORT_JUMPS else 1
                start += jump
