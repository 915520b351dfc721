"""The graph of sessions: nearest neighbours, a spanning tree, and clusters."""

from collections import defaultdict
from typing import NamedTuple

import numpy as np

from khipumaq.insight.space import Indices, Space

# Sessions that are less alike than this have little in common but the tools of the trade.
LEAST_LIKENESS = 0.05
# Likeness is kept in two bytes, which for 10,000 sessions takes 200 MB.
_SCALE = 2**15 - 1
_MAX_PASSES = 10

Weights = dict[int, dict[int, float]]


class Edge(NamedTuple):
    one: int
    other: int
    likeness: float
    is_near: bool
    in_tree: bool


def edges_of(space: Space, neighbours: int) -> list[Edge]:
    """The strongest first. The tree joins every session, if need be by a likeness of 0."""
    matrix = np.zeros((space.size, space.size), np.int16)
    near: set[tuple[int, int]] = set()
    for first, later in space.likenesses():
        own, scaled = slice(first, first + len(later)), (later * _SCALE).astype(np.int16)
        matrix[own, first:] = scaled
        matrix[first:, own] += scaled.T
        # These rows are whole now, since the earlier blocks have filled in their start.
        block, rows = matrix[own].copy(), np.arange(len(later))
        # For so few, this is faster than partitioning.
        for _ in range(neighbours):
            best = block.argmax(axis=1)
            is_close = block[rows, best] >= LEAST_LIKENESS * _SCALE
            near.update(map(_pair, (rows + first)[is_close].tolist(), best[is_close].tolist()))
            block[rows, best] = 0
    tree = _spanning_tree(matrix)
    edges = (Edge(*p, int(matrix[p]) / _SCALE, p in near, p in tree) for p in sorted(near | tree))
    return sorted(edges, key=lambda edge: -edge.likeness)


def _pair(one: int, other: int) -> tuple[int, int]:
    return (one, other) if one < other else (other, one)


def _spanning_tree(matrix: Indices) -> set[tuple[int, int]]:
    """The one of the greatest likeness, by Prim's algorithm."""
    size = len(matrix)
    best, parent = np.full(size, -1, np.int16), np.zeros(size, int)
    is_outside = np.ones(size, bool)
    tree, row = set(), 0
    for _ in range(size - 1):
        is_outside[row], best[row] = False, -1
        is_better = is_outside & (matrix[row] > best)
        best[is_better], parent[is_better] = matrix[row][is_better], row
        row = int(best.argmax())
        tree.add(_pair(row, int(parent[row])))
    return tree


def clusters_of(size: int, edges: list[Edge]) -> list[list[int]]:
    """Of two sessions or more, the largest first, by the Louvain method on the nearest ones."""
    weights: Weights = {row: {} for row in range(size)}
    for edge in edges:
        if edge.is_near:
            # Squared, so that many slight likenesses do not outweigh a true one.
            weights[edge.one][edge.other] = weights[edge.other][edge.one] = edge.likeness**2
    groups = {row: [row] for row in range(size)}
    while len(set((joined := _communities(weights)).values())) < len(groups):
        larger: dict[int, list[int]] = defaultdict(list)
        between: Weights = {community: defaultdict(float) for community in joined.values()}
        for node, community in joined.items():
            larger[community] += groups[node]
            for other, weight in weights[node].items():
                between[community][joined[other]] += weight
        groups, weights = larger, between
    return sorted((sorted(g) for g in groups.values() if len(g) > 1), key=lambda g: (-len(g), g))


def _communities(weights: Weights) -> dict[int, int]:
    """Move each node to the community in which the modularity gains most."""
    degree = {node: sum(others.values()) for node, others in weights.items()}
    total = sum(degree.values()) or 1.0
    community, mass = {node: node for node in weights}, dict(degree)
    to_try = list(weights)
    for _ in range(_MAX_PASSES):
        disturbed: set[int] = set()
        for node in to_try:
            before = community[node]
            mass[before] -= degree[node]
            links = {before: 0.0}
            for other, weight in weights[node].items():
                if other != node:
                    links[community[other]] = links.get(community[other], 0.0) + weight
            share = degree[node] / total
            gains = {each: weight - mass[each] * share for each, weight in links.items()}
            community[node] = after = max(gains, key=gains.__getitem__)
            mass[after] += degree[node]
            if after != before:
                disturbed.update(weights[node])
        to_try = sorted(disturbed)
    return community
