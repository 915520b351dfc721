"""Whatever happens to a push, every record ends up in the fleet store exactly once."""

import shutil
import socket
import threading
from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta

import pytest
from arango.connection import BaseConnection

from khipumaq import times
from khipumaq.model import Batch, Tombstone
from khipumaq.store import archive, contract
from khipumaq.store.arango import documents
from khipumaq.store.sqlite import open_store
from tests.arangodb import Fault
from tests.support.fleet import Machine, at_request, is_write
from tests.support.home import said
from tests.support.transcripts import Claude, Codex


@pytest.fixture
def laptop(standin, monkeypatch):
    """Three sessions that take several batches."""
    monkeypatch.setattr("khipumaq.sync.push.BATCH_BYTES", 8192)
    laptop = standin.join("laptop")
    for session in (Claude(), Claude("/srv/api"), Codex()):
        for number in range(3):
            session.user(f"walrus {number}").bash("ls").reply(f"Reply {number}")
        laptop.save(session)
    return laptop


def assert_caught_up(fleet, machine, episodes):
    fleet.server.fault = lambda request: None
    assert machine.sweep()["fleet"] | {"sent": 0} == {
        "sent": 0,
        "backlog": 0,
        "refused": 0,
        "failure": None,
    }
    assert fleet.holdings() == machine.holdings()
    assert len(fleet.documents(documents.EPISODE)) == machine.search("walrus")["total"] == episodes
    assert len(fleet.documents(documents.HEARTBEAT)) == 1


def forget(machine, session):
    with open_store(machine.store) as store:
        store.put(Batch(tombstones=[Tombstone(session.id, contract.day(1))]))


def test_an_outage_loses_nothing_even_once_the_transcripts_are_gone(standin, laptop):
    standin.server.stop()
    report = laptop.sweep()
    assert (report["episodes"], report["fleet"]["sent"]) == (9, 0)
    assert "unreachable" in report["notices"][0]
    shutil.rmtree(laptop.path / ".claude")
    standin.server.start()
    assert "that the fleet store lacks" in " ".join(laptop.search("walrus")["notices"])
    assert_caught_up(standin, laptop, 9)


@pytest.mark.parametrize("number", [1, 2, 3, 5])
def test_a_server_that_stops_in_mid_push_gets_the_rest_later(standin, laptop, number):
    standin.server.fault = at_request(number, standin.server.stop, is_write)
    assert laptop.sweep()["fleet"]["backlog"] > 0
    standin.server.start()
    assert_caught_up(standin, laptop, 9)


@pytest.mark.parametrize(
    "fault", [Fault.DROP_REPLY, Fault.CUT_REPLY, Fault.DROP_REQUEST, Fault.UNAVAILABLE]
)
def test_a_fault_at_each_write_in_turn_doubles_and_loses_nothing(standin, fault, tmp_path):
    laptop, session, gone = standin.join("laptop"), Claude().user("walrus").bash("ls"), Claude()
    laptop.swept(session, gone.turn("narwhal", "To be forgotten."))
    saved = standin.server.snapshot(standin.name)
    laptop.save(session.reply("One").turn("walrus", "Two"))
    standin.server.stop()
    laptop.sweep()
    forget(laptop, gone)
    standin.server.start()
    shutil.copytree(laptop.store.parent, tmp_path / "before")
    for number in range(1, 100):
        standin.server.restore(standin.name, saved)
        shutil.copytree(tmp_path / "before", laptop.store.parent, dirs_exist_ok=True)
        standin.server.fault = at_request(number, lambda: fault, is_write)
        failure = laptop.sweep()["fleet"]["failure"]
        assert_caught_up(standin, laptop, 2)
        assert (
            len(standin.documents(documents.CHUNK)) == len(standin.documents(documents.MEMBER)) == 2
        )
        if not failure:
            break
    assert 5 < number < 99


@pytest.mark.parametrize("number", [1, 2, 3])
def test_a_push_that_is_killed_is_finished_by_the_next(standin, laptop, number):
    def kill():
        process.kill()
        process.wait()

    # As the process that is started has it.
    laptop.host = socket.gethostname()
    standin.server.fault = at_request(number, kill, is_write)
    process = laptop.start("sweep")
    process.communicate(timeout=120)
    assert process.returncode == -9
    assert_caught_up(standin, laptop, 9)


def test_a_restored_database_gets_again_only_what_it_lacks(standin, laptop):
    laptop.sweep()
    saved = standin.server.snapshot(standin.name)
    session = Claude().turn("walrus, since the backup", "Late.")
    laptop.swept(session)
    (laptop.path / session.name).unlink()
    standin.server.restore(standin.name, saved)
    assert "restored or replaced" in " ".join(laptop.search("walrus")["notices"])
    standin.server.requests.clear()
    assert "restored or replaced" in laptop.sweep()["notices"][0]
    sent = b"".join(request.body for request in standin.server.requests)
    assert (b"Late." in sent, b"Reply 1" in sent) == (True, False)
    assert_caught_up(standin, laptop, 10)


def test_a_restored_database_loses_again_what_was_forgotten(standin, laptop):
    session = Claude().turn("narwhal", "To be forgotten.")
    laptop.swept(session)
    saved = standin.server.snapshot(standin.name)
    forget(laptop, session)
    assert_caught_up(standin, laptop, 9)
    standin.server.restore(standin.name, saved)
    assert standin.join("server").search("narwhal")["total"] == 1
    assert_caught_up(standin, laptop, 9)
    assert session.id not in str(
        [standin.documents(name) for name in (documents.CHAIN, documents.MEMBER)]
    )


@pytest.mark.parametrize("number", [2, 3, 9, 12])
def test_a_restore_in_mid_push_is_noticed(standin, laptop, number):
    saved = standin.server.snapshot(standin.name)
    restore = lambda: standin.server.restore(standin.name, saved)  # noqa: E731
    standin.server.fault = at_request(number, restore, is_write)
    laptop.sweep()
    assert standin.holdings() == laptop.holdings()


def test_a_database_that_is_made_anew_is_filled_again(standin, laptop):
    laptop.sweep()
    with standin.connected("_system") as system:
        system.db.delete_database(standin.name)
    assert "has no database" in laptop.run("sweep", code=1).stderr
    standin.init()
    assert_caught_up(standin, laptop, 9)


def test_a_loss_that_spares_the_token_is_noticed_too(standin, laptop):
    laptop.sweep()
    standin.remove(standin.documents(documents.EPISODE))
    assert "has lost records" in laptop.sweep()["notices"][0]
    assert_caught_up(standin, laptop, 9)


def test_sweep_all_finds_a_single_missing_record(standin, laptop):
    laptop.sweep()
    standin.remove(standin.documents(documents.CHUNK)[:1])
    assert laptop.sweep("--all")["fleet"]["sent"] == 1
    assert_caught_up(standin, laptop, 9)


def test_a_refused_document_holds_back_nothing_and_is_offered_again(standin, laptop):
    session = Claude().user("walrus, unfinished")
    laptop.swept(session)
    standin.server.refuse = lambda _, document: (1620, "no") if "Bad" in str(document) else None
    laptop.save(session.reply("Bad").turn("walrus", "Good"))
    for _ in range(2):
        report = laptop.sweep()
        assert (report["fleet"]["refused"], report["fleet"]["backlog"]) == (1, 0)
        assert "refused 1 record" in report["notices"][0]
    assert {("walrus, unfinished", ""), ("walrus", "Good")} <= set(
        said(standin.join("other").dump())
    )
    assert laptop.json("fleet", "status")["machines"][0]["refused"] == 1
    laptop.run("fleet", "push", code=1)
    standin.server.refuse = lambda *_: None
    assert_caught_up(standin, laptop, 11)


@pytest.mark.parametrize("hangs_up", [False, True])
def test_a_document_too_large_for_a_proxy_holds_back_nothing(standin, hangs_up):
    laptop, limit = standin.join("laptop"), 600_000
    laptop.save(Claude().turn("walrus", "a").turn("walrus", "long " * 99_999).turn("walrus", "b"))
    if hangs_up:
        standin.server.fault = lambda r: Fault.DROP_REQUEST if len(r.body) > limit else None
    else:
        standin.server.max_body_bytes = limit
    assert laptop.sweep()["fleet"]["refused"] == 1
    assert [reply for _, reply in said(standin.join("other").dump())] == ["a", "b"]
    standin.server.max_body_bytes = 2**30
    assert_caught_up(standin, laptop, 3)


def test_requests_and_batches_are_bounded_by_bytes(standin, monkeypatch):
    monkeypatch.setattr("khipumaq.store.arango.sending.REQUEST_BYTES", 100_000)
    laptop, session = standin.join("laptop"), Claude()
    for number in range(12):
        session.turn("walrus", f"{number} " + "long " * 4000)
    laptop.swept(session)
    sizes = [len(r.body) for r in standin.server.requests if is_write(r, documents.EPISODE)]
    assert len(sizes) >= 5
    assert max(sizes) <= 100_000
    with open_store(laptop.store) as store:
        assert len(store.outbox.between(0, store.outbox.end_of_batch(0, 65_000)).episodes) == 3


def test_text_that_json_can_hardly_hold_arrives(fleet):
    laptop, session = fleet.join("laptop"), Claude().turn("walrus CUT", "NUL \0 and \u2028 too")
    laptop.write(session.name, bytes(session).replace(b"CUT", b"\\ud83d"))
    assert laptop.sweep()["fleet"]["refused"] == 0
    assert said(laptop.dump()) == [("walrus \ufffd", "NUL \0 and \u2028 too")]


def test_a_machine_that_loses_a_race_merges_with_the_winner(standin):
    one, other = (contract.episode("k", version=v, session_id=f"s{v}") for v in (2, 1))

    def overtake():
        with standin.store() as rival:
            rival.put(contract.batch(other))

    standin.server.fault = at_request(1, overtake, lambda r: is_write(r, documents.EPISODE))
    with standin.store() as store:
        store.put(contract.batch(one))
        assert contract.got(store, "k") == [contract.episode("k", version=2, session_id="s1")]


@pytest.mark.parametrize(
    ("rivals", "left"),
    [(contract.batch(contract.FINISHED), ["reply"]), (contract.forgetting("s"), [])],
)
def test_a_write_that_crosses_what_makes_it_obsolete_is_undone(standin, rivals, left):
    def cross():
        with standin.store() as rival:
            rival.put(rivals)

    standin.server.fault = at_request(1, cross, lambda r: is_write(r, documents.EPISODE))
    with standin.store() as store:
        store.put(contract.batch(contract.OPEN))
        assert [episode.key for episode in store.episodes()] == left


def test_machines_that_push_the_same_sessions_at_once_store_them_once(fleet):
    machines = [fleet.join(f"host{number}") for number in range(4)]
    session, start = Claude(), threading.Barrier(len(machines))
    for machine in machines:
        machine.save(session.turn("walrus", "Done."))

    def sweep(machine):
        start.wait()
        process = machine.start("sweep")
        return process.communicate(timeout=120)[1], process.returncode

    with ThreadPoolExecutor(len(machines)) as pool:
        assert set(pool.map(sweep, machines)) == {(b"", 0)}
    assert len(fleet.documents(documents.EPISODE)) == len(fleet.documents(documents.MEMBER)) == 4


def test_a_cloned_machine_becomes_one_of_its_own(fleet, tmp_path):
    original = fleet.join("laptop")
    original.swept(Claude().turn("walrus", "Before the clone."))
    shutil.copytree(original.path, tmp_path / "clone")
    clone = Machine(tmp_path / "clone", "laptop")
    for number in range(3):
        for machine in (original, clone):
            machine.save(Claude().turn("walrus", f"Reply {number}"))
            notices = machine.sweep()["notices"]
        assert ("is a copy" in "".join(notices)) == (number == 0)
    machines = clone.json("fleet", "status")["machines"]
    assert [machine["name"][:7] for machine in machines] == ["laptop/"] * 2
    assert len({m["id"] for m in machines}) == 2 * len({m["machine_id"] for m in machines}) == 2
    assert len(original.dump()) == 7


def test_a_store_that_was_restored_does_not_mix_its_archive_with_its_later_self(fleet, tmp_path):
    laptop, session = fleet.join("laptop"), Claude().turn("walrus", "One")
    laptop.swept(session)
    shutil.copytree(laptop.store.parent, tmp_path / "backup")
    laptop.swept(session.turn("walrus", "Two"))
    earlier = bytes(session)
    shutil.copytree(tmp_path / "backup", laptop.store.parent, dirs_exist_ok=True)
    for reply in ("Three", "Four"):
        laptop.swept(session.turn("walrus", reply))
    with fleet.store() as store:
        chains = [b"".join(archive.chunks_of(store, chain)) for chain in store.chains()]
    assert sorted(chains) == [earlier, bytes(session)]
    assert (laptop.archived(), len(laptop.dump())) == ([bytes(session)], 4)
    laptop.assert_sound()


def test_a_push_during_a_slow_restore_is_made_good_an_hour_later(standin, laptop, monkeypatch):
    session = Claude().turn("narwhal", "To be forgotten.")
    laptop.swept(session)
    saved, late = standin.server.snapshot(standin.name), standin.documents(documents.EPISODE)
    forget(laptop, session)
    laptop.sweep()
    standin.server.restore(standin.name, saved)
    laptop.sweep()
    standin.write(late)
    assert laptop.sweep()["fleet"]["sent"] == 0
    later = times.now() + timedelta(hours=1)
    monkeypatch.setattr(times, "now", lambda: later)
    assert_caught_up(standin, laptop, 9)


def test_a_shard_that_does_not_answer_is_an_outage(standin, laptop, monkeypatch):
    def without_message(connection, parent, body):
        return original(connection, parent, {"error": True, "errorNum": body["errorNum"]})

    original = BaseConnection.prep_bulk_err_response
    monkeypatch.setattr(BaseConnection, "prep_bulk_err_response", without_message)
    standin.server.refuse = lambda _, new: (1478, "") if new.get("type") == "member" else None
    assert "cluster does not answer" in laptop.sweep()["notices"][0]
    standin.server.refuse = lambda *_: None
    assert_caught_up(standin, laptop, 9)


@pytest.mark.parametrize("name", ["own", "shared"])
def test_a_collection_that_was_dropped_is_filled_again(standin, laptop, name):
    laptop.sweep()
    with standin.connected() as connection:
        connection.db.delete_collection(getattr(standin.person(), name).collection)
    standin.init()
    assert_caught_up(standin, laptop, 9)
