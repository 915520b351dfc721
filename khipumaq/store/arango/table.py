"""One kind of record in one collection: what has been read of it, and its unsent changes."""

from collections.abc import Iterable, Iterator
from typing import Any, Generic, NamedTuple

import msgspec

from khipumaq.store.arango import queries
from khipumaq.store.arango.connection import Connection
from khipumaq.store.arango.documents import Document, Kept, Kind, digest
from khipumaq.store.arango.sources import Source
from khipumaq.store.arango.spaces import Space
from khipumaq.store.terms import Analyzer


class _Row(msgspec.Struct):
    key: str
    rev: str
    edition: int | None
    digest: str
    record: Any


class _Stored(NamedTuple, Generic[Kept]):
    rev: str
    edition: int
    digest: str
    record: Kept


class Table(Generic[Kept]):
    def __init__(self, connection: Connection, space: Space, kind: Kind[Kept]) -> None:
        self._connection, self._source, self.kind = connection, Source(space), kind
        self.collection = space.collection
        # By `_key`. None stands for a document that is missing, or that is to be removed.
        self._stored: dict[str, _Stored[Kept] | None] = {}
        self._changes: dict[str, Kept | None] = {}
        # The keys of those that are to be written, and of those found by a field's value.
        self._set: set[str] = set()
        self._found: dict[tuple[str, str], list[str]] = {}
        # What was read or written before `start_over`, which need not be fetched again.
        self._known: dict[str, tuple[str, Kept]] = {}
        # Keys and revisions that are gone, though a read in the same request still found them.
        self._removed: set[tuple[str, str]] = set()
        # Why the server would not take a change, which is then not sent again.
        self.refused: dict[str, str] = {}
        # How many documents were written or removed, and each record that came (True) or went.
        self.changed = 0
        self.history: list[tuple[Kept, bool]] = []

    def load(self, ids: Iterable[object] = (), like: Iterable[Kept] = ()) -> None:
        """Read ahead, by id or by a record's own. A stored copy of that record is not fetched."""
        expected = {self.kind.key_of(record): record for record in like}
        keys = dict.fromkeys([*expected, *map(self.kind.key, ids)])
        self._fetch([key for key in keys if key not in self._stored], expected.values())

    def load_with(self, field: str, values: Iterable[str]) -> None:
        found: dict[str, list[str]] = {v: [] for v in values if (field, v) not in self._found}
        if not found:
            return
        known = dict(self._known.values())
        indexed = "tags" if field == "session_ids" else field
        query = queries.stored_with(self._source, self.kind.name, indexed, list(found), list(known))
        for row in self._present(self._connection.rows(query, _Row)):
            stored = self._stored[row.key] = self._stored.get(row.key) or self._read(row, known)
            for value in found.keys() & _values(stored.record, field):
                found[value].append(row.key)
        self._found |= {(field, value): keys for value, keys in found.items()}

    def get(self, *identity: object) -> Kept | None:
        if (key := self.kind.key(*identity)) not in self._stored:
            self._fetch([key], ())
        return self._current(key)

    def rev(self, *identity: object) -> str | None:
        stored = self._stored.get(self.kind.key(*identity))
        return stored.rev if stored else None

    def having(self, field: str, value: str) -> list[Kept]:
        self.load_with(field, [value])
        records = map(self._current, sorted(self._set.union(self._found[field, value])))
        return [record for record in records if record and value in _values(record, field)]

    def set(self, record: Kept) -> None:
        self.get(*self.kind.identity(record))
        key = self.kind.key_of(record)
        self._changes[key] = record
        self._set.add(key)

    def remove(self, *identity: object) -> None:
        """Remove a record, which need not have been read."""
        self._changes[self.kind.key(*identity)] = None

    def at_hand(self) -> Iterator[Kept]:
        """Yield the records that have been read or set, and not removed."""
        return filter(None, map(self._current, self._stored))

    def to_write(self, analyzer: Analyzer) -> list[Document]:
        """Return the documents that are new or changed, each as the next edition."""
        documents = []
        for key, record in self._changes.items():
            stored = self._stored.get(key)
            if record and record != (stored and stored.record) and key not in self.refused:
                edition = {"edition": stored.edition + 1 if stored else 1}
                documents.append(self.kind.document(record, self.collection, analyzer) | edition)
        return documents

    def to_remove(self) -> dict[str, str | None]:
        """Return the keys of those that are to go, with the revision of each that was read."""
        gone = (key for key, record in self._changes.items() if not record)
        return {
            key: stored.rev if (stored := self._stored.get(key)) else None
            for key in gone
            if self._stored.get(key, True) and key not in self.refused
        }

    def note_written(self, document: Document, rev: str = "") -> None:
        key, record = document["_key"], document["record"]
        self._note_gone(key)
        self.history.append((record, True))
        self._stored[key] = _Stored(rev, document["edition"], document["digest"], record)

    def note_removed(self, key: str, rev: str) -> None:
        self._note_gone(key)
        self._removed.add((key, rev))
        self._stored.pop(key, None)

    def start_over(self) -> None:
        """Drop the changes, and read everything anew."""
        self._known = {key: (s.digest, s.record) for key, s in self._stored.items() if s}
        self._stored, self._changes, self._set, self._found = {}, {}, set(), {}

    def _note_gone(self, key: str) -> None:
        self.changed += 1
        if stored := self._stored.get(key):
            self.history.append((stored.record, False))
        elif key in self._known and key not in self._stored:
            self.history.append((self._known[key][1], False))

    def _current(self, key: str) -> Kept | None:
        if key in self._changes:
            return self._changes[key]
        return stored.record if (stored := self._stored.get(key)) else None

    def _fetch(self, keys: list[str], expected: Iterable[Kept]) -> None:
        if not keys:
            return
        known = {digest(record): record for record in expected}
        known |= (self._known[key] for key in keys if key in self._known)
        rows = self._connection.rows(queries.stored(self._source, keys, list(known)), _Row)
        self._stored |= dict.fromkeys(keys)
        self._stored |= {row.key: self._read(row, known) for row in self._present(rows)}

    def _present(self, rows: list[_Row]) -> Iterator[_Row]:
        return (row for row in rows if (row.key, row.rev) not in self._removed)

    def _read(self, row: _Row, known: dict[str, Kept]) -> _Stored[Kept]:
        record = known.get(row.digest) or self._connection.read(row.record, self.kind.record)
        return _Stored(row.rev, row.edition or 0, row.digest, record)


def _values(record: object, field: str) -> tuple[str, ...]:
    value = getattr(record, field)
    return value if isinstance(value, tuple) else (value,)
