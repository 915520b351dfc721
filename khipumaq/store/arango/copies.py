"""The fleet's copies of records, read whole and without trusting the digests beside them."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import Any, Generic, NamedTuple

import msgspec

from khipumaq.slices import slices
from khipumaq.store.arango import bulk, queries
from khipumaq.store.arango.connection import Connection
from khipumaq.store.arango.documents import Document, Kept, Kind, digest
from khipumaq.store.terms import Analyzer

_SESSIONS_PER_QUERY = 100


class Copy(NamedTuple, Generic[Kept]):
    exists: bool
    # None if it is no such record, or the fields that queries use do not follow from it.
    record: Kept | None = None


class Copies:
    def __init__(self, connection: Connection) -> None:
        self._connection, self._analyzer = connection, Analyzer()
        self._doomed: dict[str, set[str]] = {}

    def of(self, kind: Kind[Kept], records: Sequence[Kept]) -> Iterator[tuple[Kept, Copy[Kept]]]:
        copies = self.at(kind, [kind.key(record) for record in records])
        return zip(records, copies, strict=True)

    def at(self, kind: Kind[Kept], keys: Sequence[str]) -> list[Copy[Kept]]:
        found = {d["_key"]: d for d in bulk.read(self._connection, kind.collection, keys)}
        return [Copy(True, self._read(kind, found[k])) if k in found else Copy(False) for k in keys]

    def episode_keys(self, session_ids: Sequence[str]) -> Iterator[tuple[str, str]]:
        """The `_key` and the key of each episode that says it is of one of these sessions."""
        for some in slices(session_ids, _SESSIONS_PER_QUERY):
            query = queries.episode_keys(some)
            for document_key, key in self._connection.rows(query, tuple[str, Any]):
                yield document_key, str(key)

    def condemn(self, kind: Kind[Kept], *identity: object, key: str = "") -> None:
        """Mark a document, by its record's identity or its `_key`, for `remove_condemned`."""
        self._doomed.setdefault(kind.collection, set()).add(key or digest(identity))

    def remove_condemned(self) -> None:
        for collection, keys in self._doomed.items():
            bulk.remove(self._connection, collection, [{"_key": key} for key in sorted(keys)])
        self._doomed = {}

    def _read(self, kind: Kind[Kept], document: Document) -> Kept | None:
        stored = {name: value for name, value in document.items() if name not in ("_id", "_rev")}
        # A time that is none raises ValueError.
        with suppress(msgspec.ValidationError, ValueError):
            record = msgspec.convert(stored.get("record"), kind.record, strict=False)
            made = msgspec.json.encode(kind.document(record, self._analyzer))
            return record if msgspec.json.decode(made) == stored else None
        return None
