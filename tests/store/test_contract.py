"""One contract on both stores, and the same contents from the same writes."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from msgspec.structs import replace

from khipumaq.model import Step
from khipumaq.store import contract as s
from khipumaq.store.contract import POINTS, UnmetError
from khipumaq.store.protocol import Written
from khipumaq.store.sqlite import SqliteStore, open_store
from tests.support.fleet import holdings


@pytest.fixture(params=["sqlite", "arangodb"])
def store(request, home):
    if request.param == "arangodb":
        with request.getfixturevalue("fleet").store() as store:
            yield store
        return
    with open_store(home.store, create=True) as store:
        yield store
    assert home.sql("PRAGMA integrity_check") == [("ok",)]
    home.sql("INSERT INTO search (search) VALUES ('integrity-check')")


@pytest.mark.parametrize("name", POINTS)
def test_the_contract(store, name):
    POINTS[name](store)


@pytest.mark.parametrize("name", POINTS)
def test_a_store_that_keeps_nothing_fails_every_point(tmp_path, monkeypatch, name):
    monkeypatch.setattr(SqliteStore, "put", lambda self, batch: Written([], []))
    monkeypatch.setattr(SqliteStore, "swap", lambda *arguments: True)
    with open_store(tmp_path / "none") as store, pytest.raises(UnmetError):
        POINTS[name](store)


STEPS = st.lists(st.sampled_from([Step("Bash", c, id=c) for c in "xyz"]), unique=True).map(tuple)
SESSIONS = st.sampled_from(["s", "t", "u"])
EPISODES = st.builds(
    replace,
    st.sampled_from(
        [
            s.OPEN,
            s.FINISHED,
            replace(s.FINISHED, key="other reply", twin="twin"),
            s.episode("outline", origin=s.OLD, version=0, twin="twin"),
            s.episode("k", origin=s.THERE, copied=True),
            s.episode("k", "Later.", version=3),
        ]
    ),
    steps=STEPS,
    session_id=SESSIONS,
    ts=st.sampled_from([s.day(1), s.day(2)]),
).map(lambda episode: replace(episode, steps=()) if episode.is_outline else episode)
BATCHES = st.one_of(
    EPISODES.map(s.batch),
    EPISODES.map(s.batch),
    st.lists(EPISODES, max_size=4, unique_by=lambda e: e.key).map(lambda some: s.batch(*some)),
    SESSIONS.map(s.forgetting),
    st.builds(lambda name, n: s.archived(name, name, *"abc"[:n]), SESSIONS, st.integers(1, 3)),
)


@settings(max_examples=40)
@given(batches=st.lists(BATCHES, min_size=2, max_size=7))
def test_any_writes_leave_both_stores_with_the_same_records(fleet, tmp_path, batches):
    with fleet.store() as arango, open_store(tmp_path / "in memory") as sqlite:
        arango.clear()
        for batch in batches:
            arango.put(batch)
            sqlite.put(batch)
        assert holdings(arango) == holdings(sqlite)
