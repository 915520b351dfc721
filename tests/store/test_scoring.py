"""Ruling matches out by a bound gives what scoring them all does."""

import random

import pytest

from khipumaq.model import Step
from khipumaq.store.contract import batch, episode
from khipumaq.store.protocol import EVERYTHING, LENS_WEIGHTS, Filter, Match, Phrase
from khipumaq.store.sqlite import open_store, queries, scoring

WORDS = [f"w{number}" for number in range(60)]
ZIPF = [1 / (rank + 1) for rank in range(len(WORDS))]
EPISODES = 600


def text(rng):
    return " ".join(rng.choices(WORDS, ZIPF, k=int(rng.lognormvariate(1.5, 1.2)) + 1))


@pytest.fixture
def store(home):
    rng = random.Random(1)
    episodes = [
        episode(
            f"k{number}",
            text(rng),
            session_id=f"s{number % 3 if number < 300 else 3}",
            user_message=text(rng),
            opener=f"k{number - number % 2}",
            steps=(Step("Bash", command=text(rng), output=text(rng), failed=number % 5 == 0),),
        )
        for number in range(EPISODES)
    ]
    with open_store(home.store, create=True) as store:
        store.put(batch(*episodes))
        yield store


def clauses(rng, least, most):
    def phrase():
        terms = tuple(rng.choices(WORDS, k=rng.choice([1, 1, 1, 2])))
        return Phrase(terms, prefix=rng.random() < 0.1)

    count = rng.randint(least, most)
    return tuple(tuple(phrase() for _ in range(rng.choice([1, 1, 2]))) for _ in range(count))


def question(rng):
    match = Match(
        wanted=clauses(rng, 1, 6) if rng.random() < 0.8 else (),
        required=clauses(rng, 1, 2) if rng.random() < 0.4 else (),
        excluded=clauses(rng, 0, 1),
        hints=clauses(rng, 0, 2),
        weights={lens: rng.choice([0, 0.5, 1, 100]) for lens in LENS_WEIGHTS},
        columns=rng.choice([(), (), ("content",), ("lead",)]),
    )
    where = rng.choice([EVERYTHING, Filter(without="s1"), Filter(session_id="s3")])
    return match, where, rng.choice([1, 5, 30])


def test_the_best_are_those_that_scoring_every_match_finds(store, monkeypatch):
    rng = random.Random(2)
    questions = [question(rng) for _ in range(400)]
    of_all = [store.match(*each) for each in questions]
    monkeypatch.setattr(scoring, "SCORED_FIRST", 10)
    assert sum(map(bool, of_all)) > 250
    assert [store.match(*each) for each in questions] == of_all


def test_matches_that_hold_only_a_common_word_are_not_scored(store, monkeypatch):
    scored, scores = [], queries.scores

    def noting(match, among, limit):
        scored.extend(among.values[0].split(","))
        return scores(match, among, limit)

    monkeypatch.setattr(scoring, "SCORED_FIRST", 10)
    monkeypatch.setattr(queries, "scores", noting)
    common, rare = ((Phrase((word,)),) for word in ("w0", "w50"))
    assert len(store.match(Match((common, rare)), EVERYTHING, 5)) == 5
    with_rare = store.count(Match((rare,), columns=queries.COLUMNS), EVERYTHING)
    assert len(scored) <= with_rare < store.count(Match((common,)), EVERYTHING) / 4


@pytest.mark.parametrize(("session_id", "count"), [("s1", 100), ("s3", 300), ("unknown", 0)])
def test_a_sessions_matches_are_found_wherever_they_lie(store, session_id, count):
    said = Match(((Phrase(("§",)),),))
    assert store.count(said, Filter(session_id=session_id)) == count


def test_a_count_in_a_later_snapshot_sees_what_was_written_since(store):
    match = Match(((Phrase(("walrus",)),),))
    for number in range(3):
        with store.snapshot():
            assert store.count(match, EVERYTHING) == number
        assert store.count(match, EVERYTHING) == number
        store.put(batch(episode(f"new{number}", "walrus")))
