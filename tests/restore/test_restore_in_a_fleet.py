"""Restoring what another machine archived, from a fleet store that may lack or garble it."""

import copy
import json
from pathlib import Path

import pytest
from msgspec import structs

from khipumaq.model import Batch, Chain, Origin, Session, Tombstone
from khipumaq.store import archive
from khipumaq.store.sqlite import open_store
from tests.arangodb import Fault
from tests.support.forgetting import PHRASE
from tests.support.home import by_key
from tests.support.transcripts import Claude, Codex, spawned_by

WHEN = "2026-03-01T09:00:00.000Z"


@pytest.fixture
def laptop(standin):
    return standin.join("laptop")


@pytest.fixture
def desk(standin):
    return standin.join("desk")


def plant(fleet, session, *pieces, chunks=None, of_outlines=False, **origin):
    """Put a chain into the fleet store as any member could."""
    place = {"client": "claude-code", "source_file": f"/home/ada/{session.name}"} | origin
    found = Origin(person="the user", host="laptop", machine_id="1", **place)
    chain = Chain(found.source_file, found, WHEN, (session.id,), 0, of_outlines)
    packed = [archive.pack(structs.replace(chain, chunks=n), p) for n, p in enumerate(pieces)]
    chains = [structs.replace(chain, chunks=chunks or len(packed))]
    sessions = [Session(session.id, found, WHEN, WHEN)]
    with fleet.store() as store:
        store.put(Batch(sessions=sessions, chains=chains, chunks=packed))


def lines(session):
    return bytes(session).split(b"\n")[:-1]


def written(machine):
    return [path for name in (".claude", ".codex") for path in (machine.path / name).rglob("*")]


@pytest.mark.parametrize("client", [Claude, Codex])
def test_another_persons_session_keeps_its_origin_on_both_machines(laptop, desk, client):
    laptop.add_settings("[khipumaq]\nperson = Ada")
    session = client().user("walrus").bash("ls").reply("One.").user("Still open")
    helper = (
        Claude(session=session.id, agent="a1")
        if client is Claude
        else Codex(source=spawned_by(session))
    )
    before = by_key(laptop.swept(session, helper.turn("Count", "Three.")))
    listed = laptop.json("sessions")["sessions"]
    assert "--yes" in desk.run("restore", session.id, code=1).stderr
    assert written(desk) == []
    restored = desk.json("restore", session.id, "--yes", "--cwd", desk.path)
    assert (restored["person"], restored["host"], len(restored["written"])) == ("Ada", "laptop", 2)
    for machine in (desk, laptop):
        assert by_key(machine.swept()) == before
        assert machine.json("sessions")["sessions"] == listed
    # Of two equal copies she gets her own, and is not asked.
    (laptop.path / session.name).unlink()
    assert laptop.json("restore", session.id)["host"] == "laptop"


def test_of_two_that_went_their_own_ways_the_later_is_taken_unless_a_host_is_named(
    standin, laptop, desk
):
    here = Claude().turn("walrus", "One.")
    there = copy.deepcopy(here)
    laptop.swept(here.turn("Tusks?", "Two."))
    desk.swept(there.turn("Whiskers?", "Many.").turn("Fur?", "Little."))
    third = standin.join("third")
    restored = third.json("restore", here.id)
    assert Path(restored["file"]).read_bytes() == bytes(there)
    assert "from laptop, has turns that this one lacks" in restored["notices"][0]
    Path(restored["file"]).unlink()
    assert "one of: desk, laptop" in third.run("restore", here.id, "--host", "x", code=1).stderr
    assert Path(third.json("restore", here.id, "--host", "laptop")["file"]).read_bytes() == bytes(
        here
    )
    assert "lacks 4 of the prompts and replies" in laptop.run("restore", here.id, code=1).stderr


def test_an_incomplete_chain_is_taken_only_when_asked(standin, desk):
    session = Claude().turn("walrus", "One.")
    plant(standin, session, lines(session), chunks=2)
    assert "sweep --all` on laptop" in desk.run("restore", session.id, code=1).stderr
    assert not (desk.path / ".claude").exists()
    restored = desk.json("restore", session.id, "--partial")
    assert Path(restored["file"]).read_bytes() == bytes(session)
    assert any("Only the start" in notice for notice in restored["notices"])


def test_an_incomplete_subagent_is_left_out(standin, laptop, desk):
    session = Claude().turn("walrus", "One.")
    laptop.swept(session)
    helper = Claude(session=session.id, agent="a1").turn("Count", "Three.")
    plant(standin, helper, lines(helper), chunks=2)
    restored = desk.json("restore", session.id)
    assert restored["written"] == [restored["file"]]
    assert any("agent-a1.jsonl is incomplete" in notice for notice in restored["notices"])


def test_the_fleets_copy_stands_in_for_a_damaged_chunk_here(laptop):
    session = Claude().turn("walrus", "One.")
    laptop.swept(session)
    (laptop.path / session.name).unlink()
    laptop.sql("UPDATE chunks SET data = x'00'")
    assert Path(laptop.json("restore", session.id)["file"]).read_bytes() == bytes(session)


def test_with_the_fleet_store_away_this_machines_own_come_back(standin, laptop, desk):
    session = Claude().turn("walrus", "One.")
    laptop.swept(session)
    (laptop.path / session.name).unlink()
    standin.server.stop()
    assert "local store only" in laptop.json("restore", session.id)["notices"][0]
    assert (laptop.path / session.name).read_bytes() == bytes(session)
    assert "local store only" in desk.run("restore", session.id, code=1).stderr


def test_a_fleet_store_that_fails_halfway_leaves_nothing(standin, desk):
    session = Claude().turn("walrus", "One.")
    plant(standin, session, *([each] for each in lines(session)))

    def fail_once_writing_has_begun(request):
        return Fault.UNAVAILABLE if written(desk) else None

    standin.server.fault = fail_once_writing_has_begun
    assert "local store only" in desk.run("restore", session.id, code=1).stderr
    assert not (desk.path / ".claude").exists()


def test_a_local_only_session_is_not_named_to_the_fleet_or_sent_from_its_new_folder(
    standin, laptop
):
    laptop.add_settings("[sources]\nlocal_only = diary")
    session = Claude("/srv/diary").turn("walrus", "One.")
    laptop.swept(session)
    (laptop.path / session.name).unlink()
    laptop.run("restore", session.id, code=1)
    assert not (laptop.path / session.name).exists()
    requests = []
    standin.server.fault = requests.append
    restored = laptop.json("restore", session.id, "--cwd", laptop.path, "--include-local-only")
    file = Path(restored["file"])
    session.cwd = str(laptop.path)
    file.write_bytes(file.read_bytes() + b"".join(session.turn("More", "Two.").lines()[2:]))
    assert laptop.sweep()["episodes"] == 1
    assert requests
    assert not [request for request in requests if session.id.encode() in request.body]
    assert not any(standin.holdings().values())


def test_what_was_forgotten_here_does_not_come_back_from_another_machine(laptop, desk):
    session = Claude().turn("walrus", "One.")
    laptop.swept(session)
    with open_store(desk.store, create=True) as store:
        store.put(Batch(tombstones=[Tombstone(session.id, WHEN)]))
    desk.run("restore", session.id, code=1)
    assert written(desk) == []


@pytest.mark.parametrize(
    ("about", "reason"),
    [
        ({"of_outlines": True, "imported": True}, "khipumaq 0.1"),
        ({"client": "gemini"}, "it is of gemini"),
        ({"source_file": "/home/ada/.claude/history.jsonl"}, "only its prompts"),
    ],
)
def test_what_is_no_transcript_says_why(standin, desk, about, reason):
    session = Claude()
    plant(standin, session, lines(session.add(display="walrus", sessionId=session.id)), **about)
    assert reason in desk.run("restore", session.id, code=1).stderr


def test_no_path_in_a_chains_header_leads_out_of_the_clients_folder(standin, desk, tmp_path):
    session = Claude().turn("walrus", "One.")
    plant(
        standin, session, lines(session), source_file=f"/projects/../{session.id}.jsonl", cwd=".."
    )
    for path in ("subagents/../../agent-a.jsonl", "subagents/agent-\0.jsonl", "agent-b.sh"):
        plant(standin, session, lines(session), source_file=path)
    thread = Codex().turn("walrus", "One.")
    for path in (f"/sessions/../../{Path(thread.name).name}", "rollout-../../x.jsonl"):
        plant(standin, thread, lines(thread), client="codex", source_file=path)
    before = set(tmp_path.rglob("*"))
    for each in (session, thread):
        desk.run("restore", each.id)
    new = {p for p in set(tmp_path.rglob("*")) - before if p.is_file() and ".local" not in p.parts}
    assert new == {desk.path / f".claude/projects/--/{session.id}.jsonl", desk.path / thread.name}


def test_a_redacted_session_keeps_its_keys_where_it_is_restored_and_swept(fleet):
    laptop, desk = fleet.join("laptop"), fleet.join("desk")
    laptop.swept(session := Codex().turn(f"Use {PHRASE}", f"Tried {PHRASE}.").user(PHRASE))
    laptop.run("redact", PHRASE, "--yes")
    before = by_key(laptop.dump())
    file = Path(desk.json("restore", session.id)["file"])
    lines = [json.loads(line) for line in file.read_bytes().splitlines()]
    assert [line["type"] for line in lines] == [record["type"] for record in session.records]
    assert desk.json("restore", session.id)["kept"] == [str(file)]
    assert by_key(desk.swept()).keys() == before.keys()
    desk.assert_sound()
