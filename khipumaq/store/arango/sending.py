"""Writing and removing many documents, in requests of a bounded size."""

import random
import time
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import msgspec

from khipumaq.errors import UnreachableError
from khipumaq.slices import slices
from khipumaq.store.arango import failures, queries
from khipumaq.store.arango.connection import Connection
from khipumaq.store.arango.documents import Document
from khipumaq.store.arango.failures import DroppedError, ServerError

REQUEST_BYTES = 4 * 2**20
_REQUEST_DOCUMENTS = 4000
_READ_DOCUMENTS = 200
# A proxy that finds a request too large may hang up without a word.
_MAY_BE_TOO_LARGE = 2**19
_ATTEMPTS = 20
_BACK_OFF_SECONDS = 0.02
OVERTAKEN = (failures.CONFLICT, failures.DUPLICATE_KEY, failures.NO_DOCUMENT)


class Result(NamedTuple):
    """The outcome for one document. If it was neither written nor refused, another was first."""

    is_written: bool = False
    refusal: str = ""


def attempts(connection: Connection) -> Iterator[None]:
    """Yield for each try of a change that other machines may get in the way of."""
    for attempt in range(_ATTEMPTS):
        time.sleep(random.uniform(0, _BACK_OFF_SECONDS * max(0, attempt - 1)))
        yield
    raise UnreachableError(
        f"{failures.named(connection.database)} is busy: other machines kept changing the same"
        " records. The next sweep tries again."
    )


def read(connection: Connection, collection: str, keys: Sequence[str]) -> Iterator[Document]:
    """Yield the documents that exist, whole and in the order of the keys."""
    for some in slices(keys, _READ_DOCUMENTS):
        rows = connection.rows(queries.whole_documents(collection, some), Document)
        found = {document["_key"]: document for document in rows}
        yield from (found[key] for key in some if key in found)


def write(
    connection: Connection, collection: str, documents: Sequence[Document], is_ordered: bool = True
) -> list[Result]:
    """Store each document, unless one of the same or a later edition is there.

    If they are ordered, the later rest on the earlier, so it stops where another writer was first.
    """
    connection.refresh()
    results: list[Result] = []
    for part in _parts(documents):
        is_whole = not is_ordered or all(each.is_written or each.refusal for each in results)
        results += _request(connection, collection, part) if is_whole else [Result()] * len(part)
    return results


def remove(
    connection: Connection, revs: Mapping[str, Mapping[str, str | None]]
) -> list[list[tuple[str, str]]]:
    """Remove documents, given by collection and key, if they have the revisions that are given.

    Returns the keys and revisions of those that went, for each collection.
    """
    removals = [queries.remove(collection, some) for collection, some in revs.items()]
    return connection.change(removals, tuple[str, str])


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


def _request(connection: Connection, collection: str, documents: list[Document]) -> list[Result]:
    try:
        # Without `sync`, the server acknowledges what a power cut can still lose.
        answers = connection.db.collection(collection).insert_many(
            documents, sync=True, overwrite_mode="replace", version_attribute="edition"
        )
    except ServerError as error:
        if error.status not in (400, 413):
            raise
        refusal = Result(refusal=error.reason)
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
        refusal = Result(refusal="the connection is dropped when this much is sent")
    else:
        # The status is a success even if every document failed.
        return [_result(answer) for answer, _ in zip(answers, documents, strict=True)]
    if len(documents) == 1:
        return [refusal]
    # One document can sink a whole request.
    halves = documents[: len(documents) // 2], documents[len(documents) // 2 :]
    return [result for half in halves for result in _request(connection, collection, half)]


def _result(answer: Any) -> Result:
    if isinstance(answer, dict):
        return Result(answer["_rev"] != answer.get("_old_rev"))
    if answer.error_code in OVERTAKEN:
        return Result()
    return Result(refusal=failures.reason_of(answer.error_code, answer.error_message))


def _size(value: object) -> int:
    return len(msgspec.json.encode(value))
