"""The graph's edges, who is in a cluster, and what it is called."""

import random
import tracemalloc

import numpy as np
import pytest

from khipumaq.insight.clusters import clusters_of
from khipumaq.insight.graph import LEAST_SIMILARITY, Edge, edges_of
from khipumaq.insight.space import Space
from khipumaq.store.protocol import LENS_WEIGHTS
from tests.support.transcripts import Claude


def space_of(texts):
    return Space([{"content": dict.fromkeys(text, 1)} for text in texts], LENS_WEIGHTS)


def own_words(name, count):
    return [f"{name}x{number}" for number in range(count)]


def random_space(seed, size):
    rng = random.Random(seed)
    subjects = [own_words(name, 30) for name in "abcde"]
    common = own_words("common", 200)
    return space_of(
        rng.sample(rng.choice(subjects), rng.randrange(9)) + rng.sample(common, rng.randrange(6))
        for _ in range(size)
    )


def strongest_tree_weight(matrix):
    inside, total = [0], 0
    while len(inside) < len(matrix):
        reach = matrix[inside].max(axis=0)
        reach[inside] = -1
        total += reach.max()
        inside.append(reach.argmax())
    return total


@pytest.mark.parametrize(("seed", "rows_at_once"), [(1, 1), (2, 7), (3, 16), (4, 100)])
def test_the_edges_are_those_that_the_whole_matrix_gives(seed, rows_at_once, monkeypatch):
    monkeypatch.setattr("khipumaq.insight.space._ROWS_AT_ONCE", rows_at_once)
    monkeypatch.setattr("khipumaq.insight.space._DENSE_TERMS", 20)
    space = random_space(seed, 80)
    matrix = np.array([space.by_lens(row).sum(axis=1) for row in range(80)]) * (1 - np.eye(80))
    edges = edges_of(space, 3)
    assert [e.similarity for e in edges] == pytest.approx([matrix[e[:2]] for e in edges], abs=1e-5)
    tree = [edge.similarity for edge in edges if edge.in_tree]
    assert (len(tree), sum(tree)) == (79, pytest.approx(strongest_tree_weight(matrix), abs=1e-4))
    for row in range(80):
        best = [each for each in sorted(matrix[row])[::-1][:3] if each >= LEAST_SIMILARITY]
        near = [edge.similarity for edge in edges if edge.is_near and row in edge[:2]]
        assert near[: len(best)] == pytest.approx(best, abs=1e-5)


def test_memory_does_not_grow_by_the_square_of_the_sessions():
    def peak(size):
        space = random_space(0, size)
        tracemalloc.start()
        try:
            edges_of(space, 1)
            return tracemalloc.get_traced_memory()[1]
        finally:
            tracemalloc.stop()

    assert peak(4000) < 2 * 4000**2


def test_a_session_with_one_slight_tie_is_left_out():
    kafka = own_words("kafka", 10)
    members = [kafka + own_words(f"own{n}", 3) for n in range(6)]
    members[0] += ["tie", "knot"]
    stray = ["tie", "knot", *own_words("stray", 10)]
    space = space_of([*members, stray, *(own_words(f"other{n}", 5) for n in range(20))])
    edges = edges_of(space, 5)
    assert any(edge[:2] == (0, 6) and edge.is_near and edge.similarity > 0.1 for edge in edges)
    assert clusters_of(space, edges) == [[0, 1, 2, 3, 4, 5]]


def test_two_small_groups_with_one_edge_between_them_stay_two_in_a_large_graph():
    space = space_of(own_words(f"pair{row // 2}", 5) for row in range(400))
    edges = [Edge(row, row + 1, 1.0, True, True) for row in range(0, 400, 2)]
    clusters = clusters_of(space, [*edges, Edge(1, 2, 0.3, True, True)])
    assert clusters == [[row, row + 1] for row in range(0, 400, 2)]


def test_a_label_is_true_of_most_of_its_sessions(home):
    def session(number):
        is_odd_one = number == 0
        words = "kafka consumer rebalance" + " walrus" * is_odd_one
        made = Claude().user(words).bash("kcat")
        if is_odd_one:
            made.bash("pytest")
        return made.reply(f"Perfect, I understand. {words}.")

    others = (Claude().turn(f"other{letter} thing{letter}", "Yes.") for letter in "abcdefgh")
    home.swept(*map(session, range(6)), *others)
    cluster = home.json("topology")["clusters"][0]
    assert (cluster["size"], cluster["tools"]) == (6, ["kcat"])
    assert set(cluster["words"]) == {"kafka", "consumer", "rebalance"}
