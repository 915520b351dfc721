"""The vectors of failures: a card with the id and version of each, and a vector for each line."""

from collections.abc import Iterator, Sequence

import msgspec
import numpy as np
from msgspec import structs
from numpy.typing import NDArray

from khipumaq.model import Card, Record
from khipumaq.semantic import vectors
from khipumaq.semantic.model import Model
from khipumaq.store.cards import FAILURE, unpacked
from khipumaq.store.protocol import EVERYTHING, Readable
from khipumaq.store.sqlite import SqliteStore


class _Lines(Record, frozen=True):
    """The part of a failure's card that is embedded."""

    lines: tuple[str, ...]


def unembedded(store: SqliteStore, kind: str) -> list[str]:
    """The ids of this machine's failures that are newer than their vectors, or have none."""
    embedded, borrowed = store.stamps(kind, EVERYTHING), store.borrowed(FAILURE)
    return sorted(
        card_id
        for card_id, version in store.stamps(FAILURE, EVERYTHING).items()
        if card_id not in borrowed and embedded.get(card_id, -1) < version
    )


def embedded(failure: Card, model: Model, kind: str) -> tuple[Card, int]:
    """With how many vectors it has. A failure with no line gets a card too, to count as done."""
    lines = [line for _, each in unpacked([failure], _Lines) for line in each.lines]
    data = msgspec.msgpack.encode([vectors.quantised(model.embed(line)) for line in lines])
    return structs.replace(failure, kind=kind, data=data, tags=()), len(lines)


def cosines(
    store: Readable, kind: str, ids: Sequence[str], asked: NDArray[np.float32]
) -> Iterator[tuple[str, NDArray[np.float32]]]:
    """For each failure's id, a row for each asked vector and a column for each of its lines."""
    for card, stored in unpacked(store.cards(kind, ids), list[bytes]):
        yield card.id, asked @ vectors.unit_vectors(stored, asked.shape[1]).T
