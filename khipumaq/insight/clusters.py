"""Groups the sessions that are alike, and leaves out those that are not."""

from collections import defaultdict
from collections.abc import Iterator, Sequence

import numpy as np

from khipumaq.insight.graph import Edge
from khipumaq.insight.space import Space

# A session stays in a cluster only if it is this like the others, on average.
LEAST_BELONGING = 0.07
# Of a large group's misfits so great a share goes at once.
_SHED_AT_ONCE = 0.1
_MAX_ROUNDS, _MAX_PASSES = 20, 10

Weights = dict[int, dict[int, float]]


def clusters_of(space: Space, edges: Sequence[Edge]) -> list[list[int]]:
    """Return the clusters, the largest first. Each has two sessions or more.

    The graph's communities shed their misfits, which may then form clusters among themselves.
    """
    clusters: list[list[int]] = []
    left = [edge for edge in edges if edge.is_near and edge.similarity >= LEAST_BELONGING]
    for _ in range(_MAX_ROUNDS):
        cores = (_core(space, _in_one_piece(space, *each)) for each in _with_edges(left))
        if not (found := [core for core in cores if len(core) > 1]):
            break
        clusters += found
        placed = {row for core in found for row in core}
        left = [edge for edge in left if placed.isdisjoint(edge[:2])]
    return sorted(clusters, key=lambda rows: (-len(rows), rows))


def _with_edges(edges: Sequence[Edge]) -> Iterator[tuple[list[int], list[Edge]]]:
    """Yield each of the graph's communities with the edges inside it."""
    groups = _groups(edges)
    group_of = {row: number for number, rows in enumerate(groups) for row in rows}
    inside: list[list[Edge]] = [[] for _ in groups]
    for edge in edges:
        if group_of[edge.one] == group_of[edge.other]:
            inside[group_of[edge.one]].append(edge)
    yield from zip(groups, inside, strict=True)


def _in_one_piece(space: Space, group: list[int], edges: Sequence[Edge]) -> list[int]:
    """Drop the parts that are alike only within themselves, and not like the largest.

    In a large graph one slight edge is enough to make a community of two small ones.
    """
    largest, *others = sorted(_groups(edges), key=len, reverse=True) or [group]
    alike = (part for part in others if space.between(part, largest) >= LEAST_BELONGING)
    return largest + [row for part in alike for row in part]


def _core(space: Space, group: list[int]) -> list[int]:
    """Drop the session that is least like the others, until all that remain belong."""
    rows = np.array(sorted(group))
    while len(rows) > 1:
        # A few sessions may be a little alike by chance, so two must be twice as alike as many.
        belonging, least = space.belonging(rows), LEAST_BELONGING * len(rows) / (len(rows) - 1)
        if not (misfits := int((belonging < least).sum())):
            break
        worst = np.argsort(belonging, kind="stable")[: 1 + int(misfits * _SHED_AT_ONCE)]
        rows = np.delete(rows, worst)
    return list(rows.tolist())


def _groups(edges: Sequence[Edge]) -> list[list[int]]:
    """Return the communities of the graph, by the Louvain method."""
    weights: Weights = {row: {} for row in sorted({row for edge in edges for row in edge[:2]})}
    for edge in edges:
        # Squared, so that many slight similarities do not outweigh a true one.
        weights[edge.one][edge.other] = weights[edge.other][edge.one] = edge.similarity**2
    groups = {row: [row] for row in weights}
    while len(set((joined := _communities(weights)).values())) < len(groups):
        larger: dict[int, list[int]] = defaultdict(list)
        between: Weights = {community: defaultdict(float) for community in joined.values()}
        for node, community in joined.items():
            larger[community] += groups[node]
            for other, weight in weights[node].items():
                between[community][joined[other]] += weight
        groups, weights = larger, between
    return list(groups.values())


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
