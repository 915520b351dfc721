"""The sessions that are like some and unlike others."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from khipumaq.insight.space import LENSES, Floats, Space


class Neighbour(NamedTuple):
    row: int
    score: float
    # What each lens adds to the score, or takes from it.
    lenses: dict[str, float]


def neighbours(space: Space, like: Sequence[int], unlike: Sequence[int]) -> list[Neighbour]:
    """Best first. A score is the mean likeness to the first less the greatest to the second."""
    nothing: Floats = np.zeros((space.size, len(LENSES)))
    near = np.mean([space.by_lens(row) for row in like], axis=0) if like else nothing
    far = nothing
    for parts in map(space.by_lens, unlike):
        far = np.where((parts.sum(axis=1) > far.sum(axis=1))[:, None], parts, far)
    lenses = near - far
    scores = lenses.sum(axis=1)
    is_listed = near.sum(axis=1) > 0 if like else np.ones(space.size, bool)
    is_listed[[*like, *unlike]] = False
    return [
        Neighbour(row, float(scores[row]), dict(zip(LENSES, lenses[row].tolist(), strict=True)))
        for row in np.argsort(-scores, kind="stable").tolist()
        if is_listed[row]
    ]
