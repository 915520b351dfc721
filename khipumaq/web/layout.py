"""Places a topology's sessions in space: each cluster a ball, and related clusters side by side."""

import numpy as np
from msgspec import UnsetType, structs
from numpy.typing import NDArray

from khipumaq.insight.results import Bridge, Cluster, ProjectGap, Topology
from khipumaq.results import Answer, Result

Points = NDArray[np.float64]
Numbers = NDArray[np.int64]

# Placing clusters takes time by the square of their number. The smaller ones go to the rim.
_MAX_PLACED = 200
_PLACING_ROUNDS, _SMOOTHING_ROUNDS = 250, 3
_GAP = 1.5
# A disc hides less of itself than a ball does.
_FLAT = np.array([1.0, 0.4, 1.0])


class PlacedNode(Result):
    """Only what the page shows of a session, since a galaxy of thousands is kept."""

    session_id: str
    project: str
    title: str
    person: str
    host: str
    colleague: str | UnsetType
    ended: str
    episodes: int
    cluster: int | None
    at: list[float]


_SHOWN = [name for name in PlacedNode.__struct_fields__ if name != "at"]


class PlacedCluster(Cluster):
    at: list[float]
    radius: float


class Galaxy(Answer):
    """A topology whose nodes and clusters have places within 1 of the origin."""

    nodes: list[PlacedNode]
    # The rows of two nodes, and their similarity.
    edges: list[tuple[int, int, float]]
    clusters: list[PlacedCluster]
    bridges: list[Bridge]
    gaps: list[ProjectGap]


def galaxy_of(topology: Topology) -> Galaxy:
    """Place the sessions. The same topology always gives the same places."""
    nodes, clusters = topology.nodes, topology.clusters
    row_of = {node.session_id: row for row, node in enumerate(nodes)}
    edges = [(row_of[e.source], row_of[e.target], e.similarity) for e in topology.edges]
    galaxy = Galaxy([], edges, [], topology.bridges, topology.gaps, notices=topology.notices)
    if not nodes:
        return galaxy
    # A session outside every cluster is a group of its own.
    lone = iter(range(len(clusters), len(clusters) + len(nodes)))
    group = np.array([next(lone) if n.cluster is None else n.cluster for n in nodes])
    table = np.array(edges, float).reshape(-1, 3)
    ends, similarity = table[:, :2].astype(np.int64), table[:, 2]
    rng = np.random.default_rng(0)
    radii = np.cbrt(np.bincount(group))
    centres = _centres(radii, min(len(clusters), _MAX_PLACED), group[ends], similarity, rng)
    points = centres[group] + _within(group, ends, similarity, rng) * radii[group, None]
    middle = (points.min(axis=0) + points.max(axis=0)) / 2
    points, centres = points - middle, centres - middle
    scale = np.linalg.norm(points, axis=1).max() or 1
    galaxy.nodes = [
        PlacedNode(**{name: getattr(node, name) for name in _SHOWN}, at=at)
        for node, at in zip(nodes, (points / scale).round(4).tolist(), strict=True)
    ]
    galaxy.clusters = [
        PlacedCluster(
            **structs.asdict(cluster),
            at=(centres[n] / scale).round(4).tolist(),
            radius=round(float(radii[n] / scale), 4),
        )
        for n, cluster in enumerate(clusters)
    ]
    return galaxy


def _centres(
    radii: Points, placed: int, ends: Numbers, similarity: Points, rng: np.random.Generator
) -> Points:
    """Place the groups.

    The first `placed` pull together by their edges, and push apart where they touch.
    """
    pull = np.zeros((placed, placed))
    between = (ends < placed).all(axis=1) & (ends[:, 0] != ends[:, 1])
    np.add.at(pull, tuple(ends[between].T), similarity[between])
    pull = np.sqrt(pull + pull.T)
    pull /= pull.sum(axis=1, keepdims=True) + 1e-9
    room = (radii[:placed, None] + radii[:placed]) * _GAP * (1 - np.eye(placed))
    inner = rng.normal(size=(placed, 3)) * np.cbrt((radii**3).sum()) * _FLAT
    for heat in np.linspace(1, 0, _PLACING_ROUNDS):
        inner += heat * (0.2 * (pull @ inner - pull.sum(axis=1)[:, None] * inner))
        inner -= heat * 0.02 * inner
        inner[:, 1] *= 0.7
        apart = inner[:, None] - inner
        distance = np.linalg.norm(apart, axis=2) + 1e-9
        inner += 0.4 * (apart * (np.maximum(room - distance, 0) / distance)[..., None]).sum(axis=1)
    if placed > 1:
        # A screen is wide, so the longest way through the disc is laid across it.
        plane = inner[:, ::2] - inner[:, ::2].mean(axis=0)
        inner[:, ::2] = plane @ np.linalg.svd(plane, full_matrices=False).Vh.T
    inner -= inner.mean(axis=0) if placed else 0
    rim = (np.linalg.norm(inner, axis=1) + radii[:placed]).max(initial=1.0)
    others = len(radii) - placed
    # Each of the others lies on the side of the groups that it is most like.
    drawn = np.zeros((len(radii), 3))
    for one, other in (ends.T, ends.T[::-1]):
        inward = other < placed
        np.add.at(drawn, one[inward], inner[other[inward]] * similarity[inward, None] ** 2)
    outer = _directions(_directions(drawn[placed:]) + rng.normal(size=(others, 3)) * _FLAT**2 / 2)
    return np.vstack([inner, outer * rim * rng.uniform(1.0, 1.2, (others, 1))])


def _within(group: Numbers, ends: Numbers, similarity: Points, rng: np.random.Generator) -> Points:
    """Place each group's sessions in a unit ball, drawn towards those that they are like."""
    inside = group[ends[:, 0]] == group[ends[:, 1]]
    one, other = np.concatenate([ends[inside], ends[inside, ::-1]]).T
    weight = np.tile(similarity[inside], 2)[:, None]
    sizes = np.bincount(group)[group, None]
    points = rng.normal(size=(len(group), 3))
    for _ in range(_SMOOTHING_ROUNDS):
        sums = points.copy()
        np.add.at(sums, one, points[other] * weight)
        points = sums / (1 + np.bincount(one, weight[:, 0], len(group)))[:, None]
        points -= _group_sums(points, group) / sizes
        points /= np.sqrt(_group_sums(points**2, group) / sizes) + 1e-9
    # Sessions that are all alike have come to one spot, where only one could be seen.
    points += rng.normal(size=points.shape) * 0.45
    length = np.linalg.norm(points, axis=1, keepdims=True)
    return np.asarray(_directions(points) * np.tanh(length / 2) * (sizes > 1))


def _group_sums(points: Points, group: Numbers) -> Points:
    return np.stack([np.bincount(group, axis)[group] for axis in points.T], axis=1)


def _directions(points: Points) -> Points:
    return np.asarray(points / (np.linalg.norm(points, axis=1, keepdims=True) + 1e-9))
