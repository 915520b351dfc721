"""The edges between sessions: each one's nearest neighbours, and a tree that joins them all.

The similarities come some rows at a time and are not kept, so memory does not grow by their square.
"""

from typing import NamedTuple

import numpy as np

from khipumaq.insight.space import Floats, Indices, Space

# Sessions that are less alike than this have little in common but the tools of the trade.
LEAST_SIMILARITY = 0.05

_LINK = np.dtype([("one", np.int32), ("other", np.int32), ("similarity", np.float32)])


class Edge(NamedTuple):
    one: int
    other: int
    similarity: float
    is_near: bool
    in_tree: bool


def edges_of(space: Space, neighbours: int) -> list[Edge]:
    """Return the edges, strongest first.

    A tree joins every session, if need be with a similarity of 0.
    """
    nearest, tree = np.zeros((space.size, neighbours), _LINK), np.zeros(0, _LINK)
    for first, block in space.similarities():
        turned = block.T.copy()
        candidates = _may_be_in_tree(turned, first)
        if len(tree):
            candidates = candidates[candidates["similarity"] > tree["similarity"].min()]
        tree = _strongest_tree(np.concatenate([tree, candidates]), space.size)
        _keep_nearest(nearest, block, first)
        _keep_nearest(nearest, turned, first)
    near, spanning = _by_pair(nearest[nearest["similarity"] >= LEAST_SIMILARITY]), _by_pair(tree)
    edges = [Edge(*p, each, p in near, p in spanning) for p, each in (spanning | near).items()]
    return sorted(edges, key=lambda edge: (-edge.similarity, edge.one, edge.other))


def _by_pair(links: np.ndarray) -> dict[tuple[int, int], float]:
    return {(min(one, other), max(one, other)): each for one, other, each in links.tolist()}


def _links(block: Floats, rows: Indices, columns: Indices, first: int) -> np.ndarray:
    links = np.empty(len(rows), _LINK)
    links["one"], links["other"] = rows + first, columns + first
    links["similarity"] = block[rows, columns]
    return links


def _keep_nearest(nearest: np.ndarray, block: Floats, first: int) -> None:
    """Put each row's strongest links in the place of weaker ones. This uses up the block."""
    kept, rows = nearest[first:], np.arange(len(block))
    # For so few, this is faster than partitioning.
    for _ in range(nearest.shape[1]):
        best = block[rows].argmax(axis=1)
        links, weakest = _links(block, rows, best, first), kept["similarity"][rows].argmin(axis=1)
        block[rows, best] = 0
        is_better = links["similarity"] > kept["similarity"][rows, weakest]
        rows = rows[is_better]
        kept[rows, weakest[is_better]] = links[is_better]


def _may_be_in_tree(block: Floats, first: int) -> np.ndarray:
    """Return each row's best link, and of the rows with one best column the best to each column.

    Any other link is the weakest of a ring of four, which the strongest tree never needs.
    """
    best, (height, width) = block.argmax(axis=1), block.shape
    alike = [np.flatnonzero(best == column) for column in np.unique(best)]
    rows = np.concatenate([np.arange(height), *(some[block[some].argmax(0)] for some in alike)])
    return _links(block, rows, np.append(best, np.tile(np.arange(width), len(alike))), first)


def _strongest_tree(links: np.ndarray, size: int) -> np.ndarray:
    """Return the spanning tree of the greatest similarity, by Borůvka's algorithm."""
    links = links[np.argsort(-links["similarity"], kind="stable")]
    part, every, taken = np.arange(size), np.arange(size), [links[:0]]
    while len(links := links[part[links["one"]] != part[links["other"]]]):
        one, other = part[links["one"]], part[links["other"]]
        best = np.full(size, len(links))
        for end in (one, other):
            np.minimum.at(best, end, np.arange(len(links)))
        parts = np.flatnonzero(best < len(links))
        taken.append(links[np.unique(best[parts])])
        # Each part follows its best link. Of two that follow each other, the first leads.
        leader = every.copy()
        leader[parts] = one[best[parts]] + other[best[parts]] - parts
        leader = np.where(leader[leader] == every, np.minimum(leader, every), leader)
        while (leader != leader[leader]).any():
            leader = leader[leader]
        part = leader[part]
    return np.concatenate(taken)
