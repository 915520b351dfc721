"""Many documents at once: bounded requests, a collection's unsent changes, and untrusted copies."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from typing import Any, Generic, NamedTuple

import msgspec

from khipumaq.errors import UnreachableError
from khipumaq.slices import slices
from khipumaq.store.arango import failures, queries
from khipumaq.store.arango.connection import Connection
from khipumaq.store.arango.documents import Document, Kept, Kind, digest
from khipumaq.store.arango.failures import DroppedError, ServerError
from khipumaq.store.terms import Analyzer

REQUEST_BYTES = 4 * 2**20
_REQUEST_DOCUMENTS = 1000
_READ_DOCUMENTS = 200
# A proxy that finds a request too large may hang up without a word.
_MAY_BE_TOO_LARGE = 2**19
_OVERTAKEN = (failures.CONFLICT, failures.DUPLICATE_KEY, failures.NO_DOCUMENT)

_KEYS_PER_QUERY = 1000

_SESSIONS_PER_QUERY = 100


class Result(NamedTuple):
    """The outcome for one document: its new revision, or else why it was not written."""

    rev: str = ""
    number: int = 0
    reason: str = ""

    @property
    def overtaken(self) -> bool:
        """Whether another writer changed the document since it was read."""
        return self.number in _OVERTAKEN


def read(connection: Connection, collection: str, keys: Sequence[str]) -> Iterator[Document]:
    """Yield the documents that exist, whole and in the order of the keys."""
    for some in slices(keys, _READ_DOCUMENTS):
        rows = connection.rows(queries.whole_documents(collection, some), Document)
        found = {document["_key"]: document for document in rows}
        yield from (found[key] for key in some if key in found)


def insert(connection: Connection, collection: str, documents: Sequence[Document]) -> list[Result]:
    return _send(connection, connection.db.collection(collection).insert_many, documents)


def replace(connection: Connection, collection: str, documents: Sequence[Document]) -> list[Result]:
    """Replace each document, if it still has the `_rev` that it is given with."""
    return _send(connection, connection.db.collection(collection).replace_many, documents)


def remove(connection: Connection, collection: str, documents: Sequence[Document]) -> list[Result]:
    """Remove each document, if it still has the `_rev` that it may be given with."""
    return _send(connection, connection.db.collection(collection).delete_many, documents)


def _send(
    connection: Connection, call: Callable[..., Any], documents: Sequence[Document]
) -> list[Result]:
    return [result for part in _parts(documents) for result in _request(connection, call, part)]


def _parts(documents: Sequence[Document]) -> Iterator[list[Document]]:
    part: list[Document] = []
    room = REQUEST_BYTES
    for document in documents:
        size = _size(document) + 2
        if part and (size > room or len(part) == _REQUEST_DOCUMENTS):
            yield part
            part, room = [], REQUEST_BYTES
        part.append(document)
        room -= size
    if part:
        yield part


def _request(
    connection: Connection, call: Callable[..., Any], documents: list[Document]
) -> list[Result]:
    try:
        # Without `sync`, the server acknowledges what a power cut can still lose.
        answers = call(documents, sync=True)
    except ServerError as error:
        if error.status not in (400, 413):
            raise
        refusal = Result(number=error.number, reason=error.reason)
    except KeyError:
        # For a shard that does not answer, a cluster gives an error that the driver cannot read.
        raise UnreachableError(
            f"{failures.named(connection.database)} is unreachable in part: a server of its cluster"
            " does not answer. Check the cluster if that goes on."
        ) from None
    except DroppedError:
        if _size(documents) < _MAY_BE_TOO_LARGE:
            raise
        connection.one(queries.NOW, float)
        refusal = Result(reason="the connection is dropped when this much is sent")
    else:
        # The status is a success even if every document failed.
        return [_result(answer) for answer, _ in zip(answers, documents, strict=True)]
    if len(documents) == 1:
        return [refusal]
    # One document can sink a whole request.
    half = len(documents) // 2
    return _request(connection, call, documents[:half]) + _request(
        connection, call, documents[half:]
    )


def _result(answer: Any) -> Result:
    if isinstance(answer, dict):
        return Result(answer["_rev"])
    reason = failures.reason_of(answer.error_code, answer.error_message)
    return Result(number=answer.error_code, reason=reason)


def _size(value: object) -> int:
    return len(msgspec.json.encode(value))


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
        """Remove a record, which need not have been read."""
        self._changes[digest(identity)] = None

    def at_hand(self) -> Iterator[Kept]:
        """Yield the records that have been read or set, and not removed."""
        return filter(None, map(self._current, self._stored))

    def _pending(self) -> Iterator[Kept]:
        """Yield the records that are new or changed."""
        for key, record in self._changes.items():
            if record and record != self._stored_record(key) and key not in self.refused:
                yield record

    def send_writes(self, analyzer: Analyzer) -> bool:
        """Send the changes.

        Returns False if another writer changed one of the documents, which must be read again.
        """
        new: list[Document] = []
        changed: list[Document] = []
        for record in self._pending():
            document = self._kind.document(record, analyzer)
            if stored := self._stored[document["_key"]]:
                changed.append(document | {"_rev": stored.rev})
            else:
                new.append(document)
        results = insert(self._connection, self._kind.collection, new)
        results += replace(self._connection, self._kind.collection, changed)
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
        results = remove(self._connection, self._kind.collection, documents)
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

    def _note_failure(self, key: str, result: Result) -> None:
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


class Copy(NamedTuple, Generic[Kept]):
    exists: bool
    # None if it is no such record, or the fields that queries use do not follow from it.
    record: Kept | None = None


class Copies:
    def __init__(self, connection: Connection) -> None:
        self._connection, self._analyzer = connection, Analyzer()
        self._to_remove: dict[str, set[str]] = {}

    def of(self, kind: Kind[Kept], records: Sequence[Kept]) -> Iterator[tuple[Kept, Copy[Kept]]]:
        copies = self.at(kind, [kind.key(record) for record in records])
        return zip(records, copies, strict=True)

    def at(self, kind: Kind[Kept], keys: Sequence[str]) -> list[Copy[Kept]]:
        found = {d["_key"]: d for d in read(self._connection, kind.collection, keys)}
        return [Copy(True, self._read(kind, found[k])) if k in found else Copy(False) for k in keys]

    def episode_keys(self, session_ids: Sequence[str]) -> Iterator[tuple[str, str]]:
        """Yield the `_key` and the key of each episode that says it is of one of these sessions."""
        for some in slices(session_ids, _SESSIONS_PER_QUERY):
            query = queries.episode_keys(some)
            for document_key, key in self._connection.rows(query, tuple[str, Any]):
                yield document_key, str(key)

    def mark_for_removal(self, kind: Kind[Kept], *identity: object, key: str = "") -> None:
        """Mark a document, by its record's identity or its `_key`, for `remove_condemned`."""
        self._to_remove.setdefault(kind.collection, set()).add(key or digest(identity))

    def remove_marked(self) -> None:
        for collection, keys in self._to_remove.items():
            remove(self._connection, collection, [{"_key": key} for key in sorted(keys)])
        self._to_remove = {}

    def _read(self, kind: Kind[Kept], document: Document) -> Kept | None:
        stored = {name: value for name, value in document.items() if name not in ("_id", "_rev")}
        # A time that is none raises ValueError.
        with suppress(msgspec.ValidationError, ValueError):
            record = msgspec.convert(stored.get("record"), kind.record, strict=False)
            made = msgspec.json.encode(kind.document(record, self._analyzer))
            return record if msgspec.json.decode(made) == stored else None
        return None
