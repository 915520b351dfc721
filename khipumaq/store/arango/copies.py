"""Reads documents whole and without trusting them, for `check`."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import Any, Generic, NamedTuple

import msgspec

from khipumaq.slices import slices
from khipumaq.store.arango import queries, sending
from khipumaq.store.arango.connection import Connection
from khipumaq.store.arango.documents import Document, Kept, Kind
from khipumaq.store.arango.sources import Source
from khipumaq.store.arango.spaces import Space
from khipumaq.store.terms import Analyzer

_SESSIONS_PER_QUERY = 100
_REMOVED_AT_ONCE = 1000


class Copy(NamedTuple, Generic[Kept]):
    exists: bool
    # None if it is no such record, or the fields that queries use do not follow from it.
    record: Kept | None = None


class Copies:
    def __init__(self, connection: Connection, space: Space) -> None:
        self._connection, self._space, self._analyzer = connection, space, Analyzer()
        self._to_remove: set[str] = set()

    def of(self, kind: Kind[Kept], records: Sequence[Kept]) -> Iterator[tuple[Kept, Copy[Kept]]]:
        return zip(records, self.at(kind, list(map(kind.key_of, records))), strict=True)

    def at(self, kind: Kind[Kept], keys: Sequence[str]) -> list[Copy[Kept]]:
        found = {d["_key"]: d for d in sending.read(self._connection, self._space.collection, keys)}
        return [Copy(True, self._read(kind, found[k])) if k in found else Copy(False) for k in keys]

    def episode_keys(self, session_ids: Sequence[str]) -> Iterator[tuple[str, str]]:
        """Yield the `_key` and the key of each episode that says it is of one of these sessions."""
        for some in slices(session_ids, _SESSIONS_PER_QUERY):
            query = queries.episode_keys(Source(self._space), some)
            for document_key, key in self._connection.rows(query, tuple[str, Any]):
                yield document_key, str(key)

    def mark_for_removal(self, key: str) -> None:
        self._to_remove.add(key)

    def remove_marked(self) -> None:
        for keys in slices(sorted(self._to_remove), _REMOVED_AT_ONCE):
            sending.remove(self._connection, {self._space.collection: dict.fromkeys(keys)})
        self._to_remove = set()

    def _read(self, kind: Kind[Kept], document: Document) -> Kept | None:
        stored = {n: value for n, value in document.items() if n not in ("_id", "_rev", "edition")}
        # A time that is none raises ValueError.
        with suppress(msgspec.ValidationError, ValueError):
            record = msgspec.convert(stored.get("record"), kind.record, strict=False)
            made = kind.document(record, self._space.collection, self._analyzer)
            return record if msgspec.json.decode(msgspec.json.encode(made)) == stored else None
        return None
