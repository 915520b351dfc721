"""One collection's records as they were read, and the changes to them that are yet to be sent."""

from collections.abc import Iterable, Iterator
from typing import Any, Generic, NamedTuple

import msgspec

from khipumaq.slices import slices
from khipumaq.store.arango import bulk, failures, queries
from khipumaq.store.arango.connection import Connection
from khipumaq.store.arango.documents import Document, Kept, Kind, digest
from khipumaq.store.terms import Analyzer

_KEYS_PER_QUERY = 1000


class _Row(msgspec.Struct):
    key: str
    rev: str
    digest: str
    record: Any


class _Stored(NamedTuple, Generic[Kept]):
    rev: str
    record: Kept


class Table(Generic[Kept]):
    def __init__(self, connection: Connection, kind: Kind[Kept]) -> None:
        self._connection, self._kind = connection, kind
        # By `_key`. None stands for a document that is missing, or that is to be removed.
        self._stored: dict[str, _Stored[Kept] | None] = {}
        self._changes: dict[str, Kept | None] = {}
        # The keys of those that are to be written, and of those found by a field's value.
        self._set: set[str] = set()
        self._found: dict[tuple[str, str], list[str]] = {}
        # Why the server would not take a document, which is then not sent again.
        self.refused: dict[str, str] = {}
        # How many documents were written or removed, and each record that came (True) or went.
        self.changed = 0
        self.history: list[tuple[Kept, bool]] = []

    def load(self, ids: Iterable[object] = (), like: Iterable[Kept] = ()) -> None:
        """Read ahead, by id or by a record's own. A stored copy of that record is not fetched."""
        expected = {self._kind.key(record): record for record in like}
        keys = dict.fromkeys([*expected, *(digest((each,)) for each in ids)])
        self._fetch([key for key in keys if key not in self._stored], expected)

    def load_identities(self, identities: Iterable[tuple[object, ...]]) -> None:
        keys = dict.fromkeys(map(digest, identities))
        self._fetch([key for key in keys if key not in self._stored], {})

    def load_with(self, field: str, values: Iterable[str], is_list: bool = False) -> None:
        found: dict[str, list[str]] = {v: [] for v in values if (field, v) not in self._found}
        query = queries.by_field(self._kind.collection, field, list(found), is_list)
        for row in self._connection.rows(query, _Row) if found else ():
            stored = self._stored.get(row.key) or _Stored(row.rev, self._read(row))
            self._stored[row.key] = stored
            for value in found.keys() & _values(stored.record, field):
                found[value].append(row.key)
        self._found |= {(field, value): keys for value, keys in found.items()}

    def get(self, *identity: object) -> Kept | None:
        key = digest(identity)
        if key not in self._stored:
            self._fetch([key], {})
        return self._current(key)

    def having(self, field: str, value: str, is_list: bool = False) -> list[Kept]:
        self.load_with(field, [value], is_list)
        records = map(self._current, sorted(self._set.union(self._found[field, value])))
        return [record for record in records if record and value in _values(record, field)]

    def set(self, record: Kept) -> None:
        self.get(*self._kind.identity(record))
        key = self._kind.key(record)
        self._changes[key] = record
        self._set.add(key)

    def remove(self, *identity: object) -> None:
        """It need not have been read."""
        self._changes[digest(identity)] = None

    def at_hand(self) -> Iterator[Kept]:
        """The records that have been read or set, and not removed."""
        return filter(None, map(self._current, self._stored))

    def _pending(self) -> Iterator[Kept]:
        """The records that are new or changed."""
        for key, record in self._changes.items():
            if record and record != self._stored_record(key) and key not in self.refused:
                yield record

    def send_writes(self, analyzer: Analyzer) -> bool:
        """False if another writer had changed one of the documents, which must be read again."""
        new: list[Document] = []
        changed: list[Document] = []
        for record in self._pending():
            document = self._kind.document(record, analyzer)
            if stored := self._stored[document["_key"]]:
                changed.append(document | {"_rev": stored.rev})
            else:
                new.append(document)
        results = bulk.insert(self._connection, self._kind.collection, new)
        results += bulk.replace(self._connection, self._kind.collection, changed)
        for document, result in zip(new + changed, results, strict=True):
            if result.rev:
                self._note_change(document["_key"], _Stored(result.rev, document["record"]))
            else:
                self._note_failure(document["_key"], result)
        return not any(result.overtaken for result in results)

    def send_removals(self) -> bool:
        documents = []
        for key in [key for key, record in self._changes.items() if not record]:
            if key not in self._stored:
                documents.append({"_key": key})
            elif stored := self._stored[key]:
                documents.append({"_key": key, "_rev": stored.rev})
        results = bulk.remove(self._connection, self._kind.collection, documents)
        is_done = True
        for document, result in zip(documents, results, strict=True):
            key = document["_key"]
            if result.rev:
                self._note_change(key, None)
            elif result.number == failures.NO_DOCUMENT:
                self._stored[key] = None
            else:
                self._note_failure(key, result)
                is_done &= not result.overtaken
        return is_done

    def start_over(self) -> None:
        """Drop the changes, and look again for whatever was missing."""
        self._changes, self._set, self._found = {}, set(), {}
        self._stored = {key: stored for key, stored in self._stored.items() if stored}

    def read_again(self) -> None:
        self._stored = {}

    def _note_change(self, key: str, stored: _Stored[Kept] | None) -> None:
        if before := self._stored_record(key):
            self.history.append((before, False))
        if stored:
            self.history.append((stored.record, True))
        self._stored[key] = stored
        self.changed += 1

    def _note_failure(self, key: str, result: bulk.Result) -> None:
        if result.overtaken:
            self._stored[key] = None
        else:
            self.refused[key] = result.reason

    def _current(self, key: str) -> Kept | None:
        return self._changes[key] if key in self._changes else self._stored_record(key)

    def _stored_record(self, key: str) -> Kept | None:
        stored = self._stored.get(key)
        return stored.record if stored else None

    def _fetch(self, keys: list[str], expected: dict[str, Kept]) -> None:
        for some in slices(keys, _KEYS_PER_QUERY):
            known = {digest(expected[key]): expected[key] for key in some if key in expected}
            query = queries.by_key(self._kind.collection, some, list(known))
            rows = self._connection.rows(query, _Row)
            self._stored |= dict.fromkeys(some)
            for row in rows:
                self._stored[row.key] = _Stored(row.rev, known.get(row.digest) or self._read(row))

    def _read(self, row: _Row) -> Kept:
        return self._connection.read(row.record, self._kind.record)


def _values(record: object, field: str) -> tuple[str, ...]:
    value = getattr(record, field)
    return value if isinstance(value, tuple) else (value,)
