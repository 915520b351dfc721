"""Vectors as they are stored: a card for each stretch of a session, with a byte for each number."""

from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from khipumaq.model import Card, Episode
from khipumaq.semantic import kind_of
from khipumaq.store.cards import unpacked
from khipumaq.store.protocol import EVERYTHING, Readable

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
    """Zeros for one of another size, which another model of the same name made."""
    data = b"".join(vector if len(vector) == size else bytes(size) for vector in stored)
    return _unit(np.frombuffer(data, np.int8).reshape(len(stored), size).astype(np.float32))


def session_meanings(store: Readable, model: str, ids: Sequence[str]) -> NDArray[np.float32]:
    """For each session the mean of its vectors, less what all sessions share. Zeros for none."""
    kind, places = kind_of(model), {session_id: row for row, session_id in enumerate(ids)}
    wanted = [each for each in store.stamps(kind, EVERYTHING) if each.rsplit(" ", 2)[0] in places]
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
