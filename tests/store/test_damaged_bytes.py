"""Damage that SQLite or Python reports in words of its own is explained like any other."""

import sqlite3
from contextlib import closing

import pytest

from khipumaq.store.contract import batch, episode
from khipumaq.store.sqlite import open_store
from tests.support.home import by_key
from tests.support.transcripts import Claude

SCHEMA = "UPDATE sqlite_master SET sql = 'CREATE ' || CAST(x'ff' AS TEXT) WHERE name = 'tags'"
DAMAGE = {
    "schema": SCHEMA,
    "index format": "UPDATE search_config SET v = 0 WHERE k = 'version'",
    "text": "UPDATE episodes SET session_id = 'private' || CAST(x'ff' AS TEXT)",
}


@pytest.mark.parametrize("kind", DAMAGE)
def test_it_is_explained_and_repaired(home, kind):
    before = by_key(home.swept(Claude().turn("walrus", "One")))
    with closing(sqlite3.connect(home.store)) as db:
        db.executescript(f"PRAGMA writable_schema = ON; {DAMAGE[kind]}")
    said = home.run("search", "walrus", code=1).stderr
    assert "check --repair" in said
    assert "Traceback" not in said
    assert "'private" not in said
    home.run("check", "--repair")
    assert by_key(home.dump()) == before


def test_a_damaged_key_that_stops_a_purge_does_not_keep_new_episodes_out(home):
    home.swept(Claude().turn("walrus", "One"))
    home.sql("UPDATE episodes SET key = CAST(x'ff' AS TEXT)")
    home.sql("INSERT INTO replaced VALUES ('old', 'new')")
    home.sql("INSERT OR REPLACE INTO meta VALUES ('residue', '2')")
    with open_store(home.store, create=True) as store:
        assert store.put(batch(episode("later"))).added == ["later"]
