"""The graph of sessions: its labelled clusters, and the bridges and gaps between projects."""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence

import numpy as np
from msgspec import structs

from khipumaq.insight.clusters import clusters_of
from khipumaq.insight.graph import Edge, edges_of
from khipumaq.insight.results import Bridge, Cluster, EdgeView, Node, ProjectGap, Topology
from khipumaq.insight.space import LENSES, Floats, Space, Term
from khipumaq.search.overview import ProjectCount
from khipumaq.search.results import SessionView
from khipumaq.text import regex

# Sessions of two projects that are this alike did the same kind of work.
BRIDGE_SIMILARITY = 0.15
GAP_SIMILARITY = 0.1
_LABEL_WORDS, _WORDS, _TOOLS = 3, 8, 3
# So great a share of a cluster's sessions has each of its words and tools.
_MOST = 0.6
# An assistant says these of any work.
_PATTER = regex(
    r"understand|perfect|excellent|great|good|better|now|let|look|see|since|get|need|want|make"
    r"|implement|examine|approach|important|specifically|actually|already|currently|correctly"
)
_MAX_LISTED = 100
# Gaps are looked for among this many of the largest projects, by so many terms of each.
_MAX_PROJECTS, _PROJECT_TERMS = 200, 200


def topology_of(
    space: Space,
    sessions: Sequence[SessionView],
    neighbours: int,
    fit_to_show: Callable[[set[Term]], set[Term]],
) -> Topology:
    """Build the graph of the space's rows, which `sessions` describe.

    `fit_to_show` returns those of some terms that may stand in a label.
    """
    edges = edges_of(space, neighbours)
    clusters = clusters_of(space, edges)
    cluster_of = {row: number for number, rows in enumerate(clusters) for row in rows}
    strength: Counter[int] = Counter()
    for edge in edges:
        if cluster_of.get(edge.one) == cluster_of.get(edge.other):
            strength[edge.one] += round(edge.similarity * 1000)
            strength[edge.other] += round(edge.similarity * 1000)
    shape = _Shape(space, sessions)
    bridges = shape.bridges(edges)
    gaps = shape.gaps({tuple(bridge.projects) for bridge in bridges})
    groups = [
        shape.cluster(number, rows, max(rows, key=strength.__getitem__))
        for number, rows in enumerate(clusters)
    ]
    shape.fill_in_words(fit_to_show)
    ids = [session.session_id for session in sessions]
    return Topology(
        nodes=[
            Node(**structs.asdict(session), cluster=cluster_of.get(row))
            for row, session in enumerate(sessions)
        ],
        edges=[
            EdgeView(ids[e.one], ids[e.other], round(e.similarity, 3), e.is_near, e.in_tree)
            for e in edges
        ],
        clusters=groups,
        bridges=bridges[:_MAX_LISTED],
        gaps=gaps,
    )


class _Shape:
    def __init__(self, space: Space, sessions: Sequence[SessionView]) -> None:
        self._space, self._sessions = space, sessions
        # Each list of words that is still empty, with the terms that it is to have.
        self._unfilled: list[tuple[list[str], list[Term]]] = []
        # Each cluster, with the paths that label it if it has no words.
        self._unlabelled: list[tuple[Cluster, list[str]]] = []

    def fill_in_words(self, fit_to_show: Callable[[set[Term]], set[Term]]) -> None:
        """Give every result its words and label. All terms are checked at once, which is faster."""
        wanted = {term for _, terms in self._unfilled for term in terms}
        allowed = fit_to_show(
            {t for t in wanted if t[0] != "content" or not _PATTER.fullmatch(t[1])}
        )
        for words, terms in self._unfilled:
            words += list(dict.fromkeys(term[1] for term in terms if term in allowed))[:_WORDS]
        for cluster, paths in self._unlabelled:
            named = " ".join(cluster.words[:_LABEL_WORDS] or paths)
            cluster.label = " · ".join(filter(None, [named, *cluster.tools[:1]]))

    def _words_later(self, terms: list[Term]) -> list[str]:
        self._unfilled.append(([], terms))
        return self._unfilled[-1][0]

    def cluster(self, number: int, rows: list[int], centre: int) -> Cluster:
        sums, holders = self._space.totals(rows)
        # A label is what most of its sessions have, and others lack.
        worth = sums * (holders - 0.9) * holders / np.maximum(self._space.holders, 1)
        worth[holders < _MOST * len(rows)] = 0
        projects = Counter(self._sessions[row].project for row in rows)
        cluster = Cluster(
            id=number,
            label="",
            size=len(rows),
            words=self._best(worth, "content", _WORDS),
            tools=self._best(worth, "tool", _TOOLS),
            projects=[ProjectCount(*each) for each in projects.most_common()],
            centre=self._sessions[centre].session_id,
        )
        self._unlabelled.append((cluster, self._best(worth, "path", 1)))
        return cluster

    def bridges(self, edges: list[Edge]) -> list[Bridge]:
        """Return for each two projects the closest of the edges between them."""
        between: dict[tuple[str, ...], list[Edge]] = {}
        for edge in edges:
            pair = sorted(self._sessions[row].project for row in (edge.one, edge.other))
            if edge.similarity >= BRIDGE_SIMILARITY and pair[0] != pair[1]:
                between.setdefault(tuple(pair), []).append(edge)
        bridges = []
        for number, (projects, (closest, *others)) in enumerate(between.items()):
            rows = sorted(closest[:2], key=lambda row: self._sessions[row].project)
            is_listed = number < _MAX_LISTED
            bridges.append(
                Bridge(
                    projects=list(projects),
                    sessions=[self._sessions[row].session_id for row in rows],
                    similarity=round(closest.similarity, 3),
                    edges=1 + len(others),
                    words=self._common(*(self._centre([r]) for r in rows)) if is_listed else [],
                )
            )
        return bridges

    def gaps(self, bridged: set[tuple[str, ...]]) -> list[ProjectGap]:
        """Return the projects that are alike as wholes, and that no bridge joins."""
        rows: dict[str, list[int]] = {}
        for row, session in enumerate(self._sessions):
            rows.setdefault(session.project, []).append(row)
        names = sorted(sorted(rows, key=lambda name: -len(rows[name]))[:_MAX_PROJECTS])
        found = sorted(self._alike(names, rows), reverse=True)
        apart = [(similarity, pair) for similarity, pair in found if pair not in bridged]
        return [
            ProjectGap(
                projects=list(pair),
                similarity=round(similarity, 3),
                words=self._common(*(self._centre(rows[name]) for name in pair)),
            )
            for similarity, pair in apart[:_MAX_LISTED]
        ]

    def _alike(
        self, names: list[str], rows: dict[str, list[int]]
    ) -> Iterator[tuple[float, tuple[str, str]]]:
        strongest = []
        for name in names:
            centre = self._centre(rows[name])
            terms = _greatest(centre, _PROJECT_TERMS)
            strongest.append((terms, centre[terms]))
        used = np.unique([term for terms, _ in strongest for term in terms])
        matrix = np.zeros((len(names), len(used)), np.float32)
        for row, (terms, values) in enumerate(strongest):
            matrix[row, np.searchsorted(used, terms)] = values / (np.linalg.norm(values) or 1)
        products = np.triu(matrix @ matrix.T, 1)
        for one, other in np.argwhere(products >= GAP_SIMILARITY).tolist():
            yield float(products[one, other]), (names[one], names[other])

    def _centre(self, rows: list[int]) -> Floats:
        return self._space.totals(rows)[0]

    def _common(self, one: Floats, other: Floats) -> list[str]:
        terms = _greatest(one * other, 2 * _WORDS)
        return self._words_later(list(map(self._space.term, terms)))

    def _best(self, worth: Floats, lens: str, number: int) -> list[str]:
        terms = _greatest(worth * (self._space.lens_of_term == LENSES.index(lens)), number)
        return self._words_later(list(map(self._space.term, terms)))


def _greatest(values: Floats, number: int) -> list[int]:
    """Return the places of the greatest values above 0, in order."""
    places = np.flatnonzero(values > 0)
    return list(places[np.argsort(-values[places], kind="stable")[:number]].tolist())
