"""What a purge leaves in the file, and what it writes."""

import random
import sqlite3
from contextlib import closing

import pytest

from khipumaq.model import Batch, Tombstone
from khipumaq.store.contract import batch, day, episode
from khipumaq.store.sqlite import open_store, purge, wiping


def word(chance):
    return "".join(chance.choices("bcdfghjkqvwxz", k=16))


def forget(home, session_id):
    with open_store(home.store) as store:
        store.put(Batch(tombstones=[Tombstone(session_id, day(1))]))
        assert store.purge()


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(6))
def test_no_term_is_left_however_the_index_has_grown(home, seed):
    chance, words = random.Random(seed), {}
    for number in range(40):
        said = words[f"s{number}"] = [word(chance) for _ in range(chance.choice([1, 9, 400]))]
        with open_store(home.store, create=True) as store:
            store.put(batch(episode(f"k{number}", " ".join(said), session_id=f"s{number}")))
        if chance.random() < 0.4:
            forget(home, gone := chance.choice(list(words)))
            data = home.store.read_bytes()
            assert [each for each in words.pop(gone) if each[5:].encode() in data] == []
    with open_store(home.store) as store:
        assert store.inspection.is_index_whole()
        kept = [each for said in words.values() for each in said]
        assert len(store.vocabulary(kept)) == len(kept)
    assert home.sql("PRAGMA integrity_check") == [("ok",)]


def test_a_large_index_is_merged_and_not_made_anew_and_other_pages_stay(home, monkeypatch):
    chance = random.Random(1)
    with open_store(home.store, create=True) as store:
        for number in range(30):
            text = " ".join(word(chance) for _ in range(500))
            store.put(batch(episode(f"k{number}", text, session_id=f"s{number}")))
    forget(home, "s28")
    kept = home.sql("SELECT body FROM bodies LIMIT 1")[0][0][-100:]
    place = home.store.read_bytes().index(kept)
    monkeypatch.delattr(purge, "_index_anew")
    forget(home, "s29")
    assert home.store.read_bytes().index(kept) == place


@pytest.mark.slow
@pytest.mark.parametrize("secure", ["ON", "OFF"])
@pytest.mark.parametrize("seed", range(2))
def test_wiping_takes_every_dead_row_and_no_live_one(tmp_path, seed, secure):
    chance, path, live, dead = random.Random(seed), tmp_path / "file.db", {}, []
    with closing(sqlite3.connect(path)) as db, db:
        db.execute(f"PRAGMA secure_delete = {secure}")
        db.execute("CREATE TABLE meta (name, value)")
        db.execute("CREATE TABLE rows (id INTEGER PRIMARY KEY, name TEXT UNIQUE, body TEXT)")
        for _ in range(3000):
            number = chance.randrange(800)
            dead += [live.pop(number)[0]] if number in live else []
            db.execute("DELETE FROM rows WHERE id = ?", [number])
            if chance.random() < 0.6:
                name = word(chance)
                live[number] = name, name * chance.choice([1, 5, 40, 600])
                db.execute("INSERT INTO rows VALUES (?, ?, ?)", (number, *live[number]))
    data = path.read_bytes()
    assert any(name.encode() in data for name in dead)
    assert wiping.main(str(path)) == 0
    data = path.read_bytes()
    assert [name for name in dead if name.encode() in data] == []
    with closing(sqlite3.connect(path)) as db:
        assert db.execute("PRAGMA integrity_check").fetchall() == [("ok",)]
        assert {row[0]: row[1:] for row in db.execute("SELECT * FROM rows")} == live
