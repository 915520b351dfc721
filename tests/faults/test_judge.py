"""The judge finds each kind of harm, also where `check` cannot."""

from unittest import mock

import pytest
from msgspec import structs

from khipumaq.model import Batch
from khipumaq.store.arango import documents
from khipumaq.store.sqlite import open_store
from tests.faults import judge
from tests.faults.lab import Lab


@pytest.fixture
def lab(tmp_path):
    with Lab(tmp_path, 1) as lab:
        yield lab


def settle(lab):
    lab.live_a_while()
    lab.machine.sweep()
    lab.take_reference()
    lab.judge()


def verdict_without_check(lab):
    with mock.patch.object(judge, "check"), pytest.raises(judge.HarmError) as harm:
        lab.judge()
    return str(harm.value)


@pytest.mark.parametrize(
    ("statement", "verdict"),
    [
        ("DELETE FROM episodes WHERE seq = (SELECT max(seq) FROM episodes)", "episodes: 1 lost"),
        ("DELETE FROM sessions", "sessions: 2 lost"),
        ("DELETE FROM members", "members: 4 lost"),
        ("DELETE FROM chains", "archive: 2 lost"),
        ("INSERT INTO search (search) VALUES ('delete-all')", "index: 3 lost"),
        ("DELETE FROM cards", "cards: "),
    ],
)
def test_a_loss_in_the_store_is_found(lab, statement, verdict):
    settle(lab)
    lab.machine.sql(statement)
    assert verdict in verdict_without_check(lab)


def test_what_is_stored_twice_is_found(lab):
    settle(lab)
    with open_store(lab.machine.store) as store:
        chain, episode = store.chains()[0], next(store.episodes())
        chunks = [structs.replace(chunk, chain="twin") for chunk in store.chunks(chain.id)]
        twins = [structs.replace(episode, key="twin")], [structs.replace(chain, id="twin")]
        store.put(Batch(episodes=twins[0], chains=twins[1], chunks=chunks))
    verdict = verdict_without_check(lab)
    assert "episodes: 1 doubled" in verdict
    assert "archive: 1 doubled" in verdict
    with pytest.raises(judge.HarmError, match="`check` failed"):
        lab.judge()


def test_a_sweep_that_was_never_finished_is_found_although_check_passes(lab):
    lab.live_a_while()
    lab.keep_start()
    lab.machine.sweep()
    lab.take_reference()
    lab.reset()
    with pytest.raises(judge.HarmError, match="episodes: 2 lost"):
        lab.recover()


def test_a_loss_in_the_fleets_copy_is_found(lab):
    lab.join_fleet()
    settle(lab)
    lab.fleet.remove(lab.fleet.documents(documents.EPISODE)[:1])
    assert "In the fleet:\nepisodes: 1 lost" in verdict_without_check(lab)
