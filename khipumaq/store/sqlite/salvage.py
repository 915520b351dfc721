"""Reads what can still be read of a damaged store, and never writes to it."""

import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from pathlib import Path
from typing import Any, TypeVar

import msgspec

from khipumaq.errors import DamagedError
from khipumaq.model import NOTE, Card, Chain, Chunk, Episode, Tombstone
from khipumaq.store.local import Position
from khipumaq.store.sqlite import forgotten_file
from khipumaq.store.sqlite.bodies import Block, decoded
from khipumaq.store.sqlite.codec import Codec
from khipumaq.store.sqlite.outbox import read_tombstone

_Kind = TypeVar("_Kind")
_LONGEST_JUMP = 2**40
_SHORT_JUMPS = 2000


@contextmanager
def salvaging(path: Path) -> Iterator["Salvage"]:
    with closing(sqlite3.connect(f"{path.absolute().as_uri()}?mode=ro", uri=True)) as db:
        db.text_factory = lambda data: data.decode(errors="replace")
        with suppress(sqlite3.DatabaseError):
            # Without it, SQLite reads nothing of a file that is cut short.
            db.execute("PRAGMA writable_schema = ON")
        yield Salvage(path, db)


class Salvage:
    """It goes by row ids only, since any index may be damaged."""

    def __init__(self, path: Path, db: sqlite3.Connection) -> None:
        self._path, self._db, self._codec = path, db, Codec()
        self._links: dict[str, dict[int, str]] = {}
        for _, chain, number, digest in self._rows("links", "chain, number, digest"):
            self._links.setdefault(chain, {})[number] = digest
        self._chunk_rows = {digest: row for row, digest in self._rows("chunks", "digest")}

    def tombstones(self) -> list[Tombstone]:
        found = list(forgotten_file.read(self._path).tombstones)
        for _, body in self._rows("tombstones", "body"):
            with suppress(DamagedError):
                found.append(read_tombstone(body))
        return found

    def chains(self) -> list[Chain]:
        return list(self._records("chains", Chain))

    def chunk(self, chain_id: str, number: int) -> Chunk | None:
        """Its data may be damaged, or empty where only its digest is known."""
        if not (digest := self._links.get(chain_id, {}).get(number)):
            return None
        data = self._one("SELECT data FROM chunks WHERE rowid = ?", self._chunk_rows.get(digest))
        return Chunk(chain_id, number, digest, data or b"")

    def positions(self) -> Iterator[Position]:
        return self._records("positions", Position)

    def episodes(self) -> Iterator[Episode]:
        for block in self._records("bodies", Block):
            with suppress(DamagedError):
                yield from map(decoded, block.values())

    def notes(self) -> Iterator[Card]:
        own = self._records("cards", Card, "CASE WHEN seq IS NOT NULL THEN body END")
        return (card for card in own if card.kind == NOTE)

    def value(self, name: str, kind: type[_Kind]) -> _Kind | None:
        """A named value that is JSON."""
        with suppress(msgspec.DecodeError):
            return msgspec.json.decode(self.text(name), type=kind)
        return None

    def text(self, name: str) -> str:
        return str(self._one("SELECT value FROM meta WHERE name = ?", name) or "")

    def _one(self, sql: str, value: object) -> Any:
        with suppress(sqlite3.DatabaseError, MemoryError):
            return (self._db.execute(sql, [value]).fetchone() or [None])[0]
        return None

    def _records(self, table: str, kind: type[_Kind], body: str = "body") -> Iterator[_Kind]:
        for _, blob in self._rows(table, body):
            with suppress(DamagedError):
                yield self._codec.unpack(blob, kind)

    def _rows(self, table: str, columns: str) -> Iterator[tuple[Any, ...]]:
        """Past a bad page it tries one row id after another, and then ever longer jumps."""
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
                jump = jump * 2 if failures > _SHORT_JUMPS else 1
                start += jump
