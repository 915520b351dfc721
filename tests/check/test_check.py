"""Damage a store, expect a diagnosis, and then the store as it was."""

import json
import random
import shutil
from pathlib import Path

import pytest
from msgspec.structs import replace

from khipumaq.model import Episode
from khipumaq.store.arango import documents
from khipumaq.store.sqlite import open_store
from khipumaq.store.sqlite.bodies import Codec
from khipumaq.store.terms import Analyzer
from tests.support.client_homes import CLAUDE, CODEX, OTHERS
from tests.support.forgetting import PHRASE, leaking, notes, put_note
from tests.support.home import by_key, said
from tests.support.transcripts import Claude, Codex, fork_of


def fill(home):
    session = Claude().user("walrus").bash("ls", "tusks").reply("One")
    home.swept(session, Codex("/srv/api").turn("narwhal", "Two"), leak := leaking())
    put_note(home, "Prices are Decimal")
    home.run("forget", leak.id, "--yes")
    return by_key(home.swept(session.turn("Later", "Three")))


def delete_transcripts(home):
    for name in (".claude", ".codex"):
        shutil.rmtree(home.path / name)


def delete_backup(home):
    shutil.rmtree(home.store.with_name("backup"))


def problems(home):
    answer = json.loads(home.run("check", "--json", code=1).stdout)
    return " ".join(problem["detail"] for problem in answer["problems"])


def repaired(home, before):
    answer = home.json("check", "--repair")
    assert (answer["ok"], bool(answer["repaired"])) == (True, True)
    home.run("check")
    assert by_key(home.dump()) == before
    assert home.search("walrus")["total"] == 1
    return answer


def test_a_sound_store_passes_and_is_not_changed(home):
    assert home.json("check")["episodes"] == 0
    assert not home.store.parent.exists()
    fill(home)
    before = home.store.read_bytes()
    for words in ([], ["--repair"]):
        assert "sound: 3 episodes of 2 archived files" in home.run("check", *words).stdout
    assert home.store.read_bytes() == before


FIRST = "(SELECT min(seq) FROM episodes)"


@pytest.mark.slow
@pytest.mark.parametrize(
    ("statement", "told", "is_rebuilt"),
    [
        ("UPDATE bodies SET body = x'00'", "not as the archive", False),
        ("DELETE FROM bodies", "without their text", False),
        (f"UPDATE episodes SET ts = '2001' WHERE seq = {FIRST}", "not as the archive", False),
        (f"DELETE FROM episodes WHERE seq = {FIRST}", "but missing", False),
        ("DELETE FROM members", "lacks some of its episodes", False),
        ("DELETE FROM sessions", "is missing", False),
        (f"UPDATE episodes SET origin = 99 WHERE seq = {FIRST}", "not as the archive", False),
        ("DELETE FROM origins WHERE project = 'api'", "cards of no origin", True),
        ("INSERT INTO search (search) VALUES ('delete-all')", "the index lacks", False),
        (
            f"INSERT INTO search (search, rowid, content) VALUES ('delete', {FIRST}, 'walrus')",
            "index",
            False,
        ),
        ("UPDATE chunks SET data = x'00'", "damaged at chunk 0", True),
        ("DELETE FROM chunks WHERE rowid = (SELECT max(rowid) FROM chunks)", "chunk 1", True),
        ("UPDATE chains SET body = x'00'", "chain is damaged", True),
        ("UPDATE positions SET body = 'text'", "read positions", True),
        ("UPDATE meta SET value = '{' WHERE name = 'seq'", "counter", True),
        ("UPDATE meta SET value = '3' WHERE name = 'seq'", "counter", True),
        ("UPDATE tombstones SET body = ''", "tombstone", True),
        ("DROP TABLE problems", "lacks its `problems`", True),
    ],
)
def test_damage_is_named_and_repaired(home, statement, told, is_rebuilt):
    before = fill(home)
    home.sql(statement)
    assert told in problems(home)
    answer = repaired(home, before)
    assert ("was rebuilt" in " ".join(answer["notices"]), answer["set_aside"]) == (is_rebuilt, None)
    assert (notes(home), home.has_trace_of(PHRASE)) == (["Prices are Decimal"], False)


def test_an_episode_that_was_rewritten_is_named(home):
    before = fill(home)
    with open_store(home.store) as store:
        forged = replace(next(store.episodes()), response="Forged.")
    ((packed,),) = home.sql("SELECT body FROM bodies")
    block = Codec().unpack(packed, dict[int, Episode])
    forged_block = {seq: forged if each.key == forged.key else each for seq, each in block.items()}
    home.sql("UPDATE bodies SET body = ?", Codec().pack(forged_block))
    assert f"{forged.key} is not as the archive has it" in problems(home)
    repaired(home, before)


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(12))
def test_a_file_with_random_damage_is_rebuilt_from_the_transcripts(home, seed):
    before, chance = fill(home), random.Random(seed)
    delete_backup(home)
    data = bytearray(home.store.read_bytes())
    if seed % 4 == 0:
        del data[chance.randrange(100, len(data) // 2) :]
    for _ in range(8):
        at = chance.randrange(len(data) // 4096 + 1) * 4096
        data[at : at + 200] = chance.randbytes(len(data[at : at + 200]))
    home.store.write_bytes(data)
    problems(home)
    kept = repaired(home, before)["set_aside"]
    assert Path(kept).read_bytes() == data if kept else notes(home) == ["Prices are Decimal"]


def test_episodes_whose_lines_are_nowhere_stay_findable(home):
    before = fill(home)
    delete_transcripts(home)
    delete_backup(home)
    home.sql("UPDATE chunks SET data = x'00' WHERE rowid = 1")
    assert "in no store and no file" in " ".join(home.json("check", "--repair")["notices"])
    assert {key: e["response"] for key, e in by_key(home.dump()).items()} == {
        key: e["response"] for key, e in before.items()
    }
    assert home.search("tusks")["total"] == 1
    home.assert_sound()
    assert home.store.with_name("set-aside").exists()
    home.run("forget", "--matching", "walrus", "--yes")
    assert not home.has_trace_of("walrus")


@pytest.mark.parametrize("statement", ["PRAGMA user_version = 99", "PRAGMA application_id = 1"])
def test_a_file_that_is_newer_or_not_ours_is_not_taken_for_damaged(home, statement):
    fill(home)
    home.sql(statement)
    before = home.store.read_bytes()
    home.run("check", "--repair", code=1)
    assert home.store.read_bytes() == before


@pytest.mark.parametrize("is_destroyed", [True, False])
def test_a_store_is_rebuilt_from_the_fleet_where_the_files_are_gone(fleet, is_destroyed):
    laptop = fleet.join("laptop")
    fill(laptop)
    own, archived = laptop.holdings()["episodes"], sorted(laptop.archived())
    before = by_key(fleet.join("desktop").swept(Claude().turn("Theirs", "Four")))
    delete_transcripts(laptop)
    delete_backup(laptop)
    if is_destroyed:
        laptop.store.write_bytes(b"not a database " * 999)
    else:
        laptop.sql("UPDATE chunks SET data = x'00'")
    repaired(laptop, before)
    assert [e.said for e in laptop.holdings()["episodes"]] == [e.said for e in own]
    assert (sorted(laptop.archived()), notes(laptop)) == (archived, ["Prices are Decimal"])
    assert len(fleet.documents(documents.HEARTBEAT)) == 2 + is_destroyed


def test_a_store_is_not_rebuilt_without_a_fleet_that_is_away(standin):
    laptop = standin.join("laptop")
    before = fill(laptop)
    laptop.sql("UPDATE chunks SET data = x'00'")
    standin.server.stop()
    assert "Nothing was changed" in laptop.run("check", "--repair", code=1).stderr
    assert laptop.json("check", "--repair", "--local")["repaired"]
    assert "--local" in laptop.run("check", code=1).stderr
    assert by_key(laptop.dump()) == before


def in_record(**fields):
    return lambda document: document | {"record": document["record"] | fields}


def forged(**fields):
    """With its digest and its terms made to fit."""

    def change(document):
        episode = documents.msgspec.convert(document["record"], documents.Episode)
        return document | documents.EPISODE.document(
            replace(episode, **fields), document["space"], Analyzer()
        )

    return change


@pytest.mark.parametrize(
    ("kind", "change"),
    [
        *((name, None) for name in (documents.EPISODE, documents.MEMBER, documents.SESSION)),
        *(
            (name, None)
            for name in (documents.CHAIN, documents.CHUNK, documents.CARD, documents.ORIGIN)
        ),
        (documents.EPISODE, in_record(response="Forged.")),
        (documents.EPISODE, in_record(steps=7)),
        (documents.EPISODE, in_record(ts="never")),
        (documents.EPISODE, lambda document: document | {"content": "hidden"}),
        (documents.EPISODE, forged(response="Forged.")),
        (documents.EPISODE, forged(response="Forged.", version=99)),
        (documents.SESSION, in_record(title="Forged")),
        (documents.CHUNK, in_record(data="AAAA")),
        (documents.CARD, in_record(data="AAAA")),
    ],
)
def test_a_change_in_the_database_is_named_and_repaired(fleet, kind, change):
    laptop = fleet.join("laptop")
    before = fill(laptop)
    held, document = fleet.holdings(), fleet.documents(kind)[0]
    if change:
        fleet.write([change(document)])
    else:
        fleet.remove([document])
    told = problems(laptop)
    assert ("was changed in" if change else "is missing from") in told
    assert document.get("key", "") in told
    repaired(laptop, before)
    assert fleet.holdings() == held


def test_an_episode_that_was_added_in_this_machines_name_is_removed(fleet):
    laptop = fleet.join("laptop")
    before = fill(laptop)
    with fleet.as_machine(laptop) as store:
        added = replace(next(store.episodes()), key="added", replaces=())
        store.add(documents.EPISODE, [added])
    assert "added that this machine never had" in problems(laptop)
    repaired(laptop, before)


def test_a_repair_leaves_what_a_machine_with_another_stemmer_added(fleet):
    laptop, desktop = fleet.join("laptop"), fleet.join("desktop")
    laptop.swept(session := Claude().turn("One", "Two"))
    desktop.swept(session.turn("Resumed", "There"))
    (added,) = (d for d in fleet.documents(documents.EPISODE) if d["record"]["response"] == "There")
    fleet.write([added | {"content": "other stems"}])
    assert laptop.json("check", "--repair")["repaired"] == []
    assert ("Resumed", "There") in said(laptop.dump())


def test_a_repair_reaches_a_session_that_has_records_waiting(fleet):
    laptop = fleet.join("laptop")
    before = fill(laptop)
    fleet.write([forged(response="Forged.")(fleet.documents(documents.EPISODE)[0])])
    laptop.run("reindex")
    assert "Not compared" in laptop.json("check")["notices"][0]
    repaired(laptop, before)


def test_what_other_machines_add_or_local_only_keeps_back_is_no_damage(fleet):
    laptop, desktop = fleet.join("laptop"), fleet.join("desktop")
    laptop.add_settings("[khipumaq]\nlocal_only = diary")
    session = Claude().turn("One", "Two").user("Open").bash("ls")
    laptop.swept(session, Claude("/srv/diary").turn("Dear", "Diary"))
    desktop.swept(fork_of(session).bash("pwd"))
    for each in (laptop, desktop):
        each.run("check")
    desktop.swept(session.reply("Finished there."))
    for each in (laptop, desktop):
        assert each.json("check")["compared"] >= 2
    assert ("Open", "Finished there.") in said(laptop.dump())


def test_the_real_clients_sessions_pass_when_two_machines_have_them(fleet, client_homes):
    machines = [fleet.join("laptop"), fleet.join("desktop")]
    for machine in machines:
        for name in CLAUDE + CODEX + OTHERS:
            client_homes.copy(name, machine)
        machine.sweep()
    for machine in machines:
        answer = machine.json("check")
        assert answer["compared"] == answer["episodes"] > 50
