"""Many documents, in requests of bounded size, with the result of each write checked."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

import msgspec

from khipumaq.errors import AwayError
from khipumaq.slices import slices
from khipumaq.store.arango import failures, queries
from khipumaq.store.arango.connection import Connection
from khipumaq.store.arango.documents import Document
from khipumaq.store.arango.failures import DroppedError, ServerError

REQUEST_BYTES = 4 * 2**20
_REQUEST_DOCUMENTS = 1000
_READ_DOCUMENTS = 200
# A proxy that finds a request too large may hang up without a word.
_MAY_BE_TOO_LARGE = 2**19
_OVERTAKEN = (failures.CONFLICT, failures.DUPLICATE_KEY, failures.NO_DOCUMENT)


class Result(NamedTuple):
    """For one document: its new revision, or else why it was not written."""

    rev: str = ""
    number: int = 0
    reason: str = ""

    @property
    def overtaken(self) -> bool:
        """Another writer changed the document since it was read."""
        return self.number in _OVERTAKEN


def read(connection: Connection, collection: str, keys: Sequence[str]) -> Iterator[Document]:
    """Those that exist, whole and in the order of the keys."""
    for some in slices(keys, _READ_DOCUMENTS):
        rows = connection.rows(queries.whole_documents(collection, some), Document)
        found = {document["_key"]: document for document in rows}
        yield from (found[key] for key in some if key in found)


def insert(connection: Connection, collection: str, documents: Sequence[Document]) -> list[Result]:
    return _send(connection, connection.db.collection(collection).insert_many, documents)


def replace(connection: Connection, collection: str, documents: Sequence[Document]) -> list[Result]:
    """Each only if it still has the `_rev` that it is given with."""
    return _send(connection, connection.db.collection(collection).replace_many, documents)


def remove(connection: Connection, collection: str, documents: Sequence[Document]) -> list[Result]:
    """Likewise, where a `_rev` is given."""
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
        raise AwayError(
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
