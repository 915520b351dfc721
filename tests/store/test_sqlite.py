import os
import sqlite3
import stat
from pathlib import Path

import pytest

from khipumaq.errors import StoreError
from khipumaq.model import Batch, Member, Tombstone
from khipumaq.store.contract import FINISHED, OPEN, archived, batch, clauses, episode, matched
from khipumaq.store.protocol import EVERYTHING, Match
from khipumaq.store.sqlite import open_store
from khipumaq.store.sqlite.migrations import MIGRATIONS
from tests.support.transcripts import Claude


@pytest.fixture
def store(home):
    with open_store(home.store, create=True) as store:
        yield store
    assert home.sql("PRAGMA integrity_check") == [("ok",)]
    home.sql("INSERT INTO search (search) VALUES ('integrity-check')")


def test_everything_is_private_whatever_the_umask(home):
    umask = os.umask(0)
    try:
        home.swept(Claude().turn("One", "Two"))
        with open_store(home.store) as store:
            store.keys("", 1)
            folders = [home.store.parent, home.path / ".local/state/llm-memory"]
            paths = [path for folder in folders for path in folder.rglob("*")]
            folders += filter(Path.is_dir, paths)
            modes = {p.name: stat.S_IMODE(p.stat().st_mode) for p in paths if p.is_file()}
    finally:
        os.umask(umask)
    assert {"store.db", "store.db-wal", "events.jsonl", "backup.json"} <= set(modes)
    assert set(modes.values()) == {0o600}
    assert {stat.S_IMODE(folder.stat().st_mode) for folder in folders} == {0o700}


def test_the_file_is_in_wal_mode_and_has_a_format_and_an_id_of_its_own(home, store, tmp_path):
    assert home.sql("PRAGMA journal_mode") == [("wal",)]
    assert home.sql("PRAGMA user_version") == [(len(MIGRATIONS),)]
    with open_store(tmp_path / "other.db", create=True) as other:
        assert other.value("store_id") != store.value("store_id")


@pytest.mark.parametrize("command", [["sweep"], ["search", "x"], ["reindex"]])
def test_a_newer_store_is_refused_and_left_alone(home, command):
    home.swept(Claude().turn("One", "Two"))
    home.sql("PRAGMA user_version = 99")
    before = home.store.read_bytes()
    assert "Upgrade khipumaq" in home.run(*command, code=1).stderr
    assert home.store.read_bytes() == before


def test_a_store_that_a_newer_release_migrated_meanwhile_is_not_written(home, store):
    home.sql("PRAGMA user_version = 99")
    with pytest.raises(StoreError, match="newer"):
        store.put(batch(episode("k")))


def test_a_migration_is_applied_whole_or_not_at_all(home, monkeypatch):
    before = home.swept(Claude().turn("One", "Two"))
    statements = ["CREATE TABLE later (x)", "not SQL"]

    def migration(db):
        for statement in statements:
            db.execute(statement)

    monkeypatch.setattr("khipumaq.store.sqlite.connection.MIGRATIONS", [*MIGRATIONS, migration])
    with pytest.raises(sqlite3.OperationalError):
        home.dump()
    assert home.sql("PRAGMA user_version") == [(len(MIGRATIONS),)]
    statements.pop()
    assert home.dump() == before
    assert home.sql("PRAGMA user_version") == [(len(MIGRATIONS) + 1,)]


def test_a_file_that_is_no_store_is_named_and_kept(home):
    home.write(home.store, "not a database " * 99)
    assert "is kept in" in str(home.sweep()["notices"])
    (kept,) = home.store.parent.glob("set-aside/*/store.db")
    assert kept.read_text() == "not a database " * 99
    home.store.unlink()
    home.sql("CREATE TABLE theirs (x)")
    assert "not a khipumaq store" in home.run("sweep", code=1).stderr


def test_a_store_that_lacks_a_table_is_called_damaged(home):
    home.sweep()
    home.sql("DROP TABLE problems")
    assert "repairs the store" in home.run("describe", code=1).stderr


def test_asking_does_not_create_a_store(home):
    assert home.json("describe")["episodes"] == 0
    assert not home.store.parent.exists()


def test_a_batch_that_fails_leaves_nothing(store):
    broken = batch(episode("k"))
    broken.members.append(Member("s", "k", None))
    with pytest.raises(sqlite3.IntegrityError):
        store.put(broken)
    assert store.keys("", 9) == []


def test_terms_that_another_release_made_do_not_corrupt_the_index(home, store):
    store.put(batch(OPEN))
    home.sql("UPDATE episodes SET terms_crc = 0")
    store.put(batch(FINISHED))
    assert matched(store, Match(clauses("walrus"))) == ["reply"]


@pytest.mark.parametrize("size", [1, 2500, 100_000])
def test_following_the_outbox_makes_an_equal_store(store, tmp_path, size):
    def contents(store):
        chunks = [list(store.chunks(chain.id)) for chain in store.chains()]
        return list(store.episodes()), store.members("s"), store.sessions(EVERYTHING, 9), chunks

    cursor = 0
    with open_store(tmp_path / "copy.db", create=True) as copy:
        for puts in (
            [batch(OPEN, episode("gone", session_id="t")), archived("c", "s", "d1")],
            [archived("c", "s", "d1", "d2"), batch(FINISHED), archived("c", "s", "d1", "d2", "d3")],
            [batch(episode("later")), batch(episode("later", version=2))],
            [Batch(tombstones=[Tombstone("t", OPEN.ts)])],
        ):
            for put in puts:
                store.put(put)
            while (last := store.outbox.end_of_batch(cursor, size)) > cursor:
                copy.put(store.outbox.between(cursor, last))
                cursor = last
            assert store.outbox.count(cursor) == 0
            assert contents(copy) == contents(store)


def test_a_forgotten_session_is_not_swept_in_again(home):
    session = Claude().turn("walrus", "Two").user("narwhal")
    home.swept(session)
    with open_store(home.store) as store:
        store.put(Batch(tombstones=[Tombstone(session.id, OPEN.ts)]))
    assert home.swept(session.reply("Four")) == []
    assert (home.archived(), home.sql("SELECT * FROM positions")) == ([], [])
    assert home.sweep()["unchanged"] == 1
