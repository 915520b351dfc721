"""Vectors as they are stored, with a byte for each number: those of episodes and of failures."""

from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

import msgspec
import numpy as np
from msgspec import structs
from numpy.typing import NDArray

from khipumaq.model import Card, Episode, Record
from khipumaq.semantic import kind_of
from khipumaq.semantic.model import Model
from khipumaq.store.cards import FAILURE, unpacked
from khipumaq.store.protocol import EVERYTHING, Readable
from khipumaq.store.sqlite import SqliteStore

# A new turn rewrites its card, so that must stay small.
_EPISODES_PER_CARD = 32


class Embedded(NamedTuple):
    key: str
    turn: str
    ts: str
    agent_id: str
    number: int
    # Of the text that was embedded, so that the same text is not embedded again.
    checksum: int
    vector: bytes


def card_id(episode: Episode) -> str:
    return f"{episode.session_id} {episode.agent_id} {episode.number // _EPISODES_PER_CARD}"


def quantised(vector: NDArray[np.float32]) -> bytes:
    return bytes(np.round(vector * (127 / np.abs(vector).max())).astype(np.int8))


def read(cards: Iterable[Card]) -> Iterator[tuple[Card, list[Embedded]]]:
    return unpacked(cards, list[Embedded])


def unit_vectors(stored: Sequence[bytes], size: int) -> NDArray[np.float32]:
    """Decode the vectors.

    One of another size, from another model of the same name, becomes zeros.
    """
    data = b"".join(vector if len(vector) == size else bytes(size) for vector in stored)
    return _unit(np.frombuffer(data, np.int8).reshape(len(stored), size).astype(np.float32))


def session_meanings(store: Readable, model: str, ids: Sequence[str]) -> NDArray[np.float32]:
    """Return for each session the mean of its vectors, less what all sessions share, or zeros if it
    has none.
    """
    kind, places = kind_of(model), {session_id: row for row, session_id in enumerate(ids)}
    wanted = [
        each for each in store.card_versions(kind, EVERYTHING) if each.rsplit(" ", 2)[0] in places
    ]
    sums = np.zeros((len(ids), 0), np.float32)
    for card, rows in read(store.cards(kind, wanted)):
        if rows and card.session_id in places:
            if not sums.size:
                sums = np.zeros((len(ids), len(rows[0].vector)), np.float32)
            units = unit_vectors([row.vector for row in rows], sums.shape[1])
            sums[places[card.session_id]] += units.sum(axis=0)
    means, has_one = _unit(sums), sums.any(axis=1)
    # The mean of only a few would make them each other's opposites.
    means[has_one] -= means.sum(axis=0) / (has_one.sum() + 5)
    return _unit(means)


def _unit(matrix: NDArray[np.float32]) -> NDArray[np.float32]:
    matrix /= np.maximum(np.sqrt(np.einsum("ij,ij->i", matrix, matrix)), 1e-9)[:, None]
    return matrix


class _Lines(Record, frozen=True):
    """The part of a failure's card that is embedded."""

    lines: tuple[str, ...]


def unembedded(store: SqliteStore, kind: str) -> list[str]:
    """Return the ids of this machine's failures that are newer than their vectors, or have none."""
    embedded, pulled = store.card_versions(kind, EVERYTHING), store.pulled(FAILURE)
    return sorted(
        card_id
        for card_id, version in store.card_versions(FAILURE, EVERYTHING).items()
        if card_id not in pulled and embedded.get(card_id, -1) < version
    )


def embedded(failure: Card, model: Model, kind: str) -> tuple[Card, int]:
    """Return a failure's vectors as a card, and their number.

    One with no line gets a card too, to count as done.
    """
    lines = [line for _, each in unpacked([failure], _Lines) for line in each.lines]
    data = msgspec.msgpack.encode([quantised(model.embed(line)) for line in lines])
    return structs.replace(failure, kind=kind, data=data, tags=()), len(lines)


def failure_cosines(
    store: Readable, kind: str, ids: Sequence[str], asked: NDArray[np.float32]
) -> Iterator[tuple[str, NDArray[np.float32]]]:
    """Yield for each failure's id a matrix: a row for each asked vector and a column for each of
    its lines.
    """
    for card, stored in unpacked(store.cards(kind, ids), list[bytes]):
        yield card.id, asked @ unit_vectors(stored, asked.shape[1]).T
