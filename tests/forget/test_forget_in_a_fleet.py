"""What a machine's `forget` reaches, what the administrator's does, and what undoes neither."""

import pytest

from khipumaq.model import Batch, Tombstone
from khipumaq.store.arango import documents
from khipumaq.store.arango.spaces import ORDERS
from khipumaq.store.contract import day
from tests.arangodb import Fault
from tests.support.checkout import Clone
from tests.support.fleet import at_request, is_write
from tests.support.forgetting import PHRASE, cards, ids, leaking, notes, put_note
from tests.support.histories import ClaudeHistory
from tests.support.home import said
from tests.support.team import Member
from tests.support.transcripts import Claude, fixing, fork_of


@pytest.fixture
def pair(standin):
    laptop, desktop = standin.join("laptop"), standin.join("desktop")
    laptop.swept(Claude().turn("walrus", "Kept."))
    desktop.swept(Claude().turn("narwhal", "Too."))
    return laptop, desktop


def everywhere(fleet, *words, machine=None):
    machine = machine or fleet.administrator
    options = [*fleet.options, "--admin-password-file", "-", "--everywhere", "--yes"]
    return machine.json("forget", *words, *options, input=fleet.password)


def assert_gone(fleet, *machines):
    assert [each.has_trace_of(PHRASE) for each in (fleet, *machines)] == [False] * (
        len(machines) + 1
    )
    for machine in machines:
        assert sorted(said(machine.dump())) == [("narwhal", "Too."), ("walrus", "Kept.")]
        machine.run("check")


@pytest.mark.parametrize("is_ordered", [False, True])
def test_a_phrase_stays_gone_through_sweeps_an_import_and_a_rollback(
    standin, pair, tmp_path, is_ordered
):
    (laptop, desktop), leak = pair, leaking(f"/srv/{PHRASE}")
    laptop.swept(ClaudeHistory().typed(leak, f"And {PHRASE} again"))
    laptop.swept(leak)
    shop = Clone.new(laptop)
    note = shop.json("remember", f"Use {PHRASE}")["id"]
    shop.run("claim", f"rotating {PHRASE}")
    desktop.sweep()
    assert ("failure", leak.id, True) in cards(desktop)
    if is_ordered:
        desktop.swept(leak)
        Clone.new(desktop).run("remember", "Use the vault", "--supersedes", note)
    desktop.run("snapshot", "export", tmp_path / "old")
    saved = standin.server.snapshot(standin.name)
    assert standin.has_trace_of(PHRASE)

    if is_ordered:
        assert ids(everywhere(standin, "--matching", PHRASE)) == {leak.id}
    else:
        assert ids(laptop.json("forget", "--matching", PHRASE, "--yes")) == {leak.id}
    assert not standin.has_trace_of(PHRASE)
    for machine in pair:
        machine.sweep()
    assert_gone(standin, *pair)

    standin.server.restore(standin.name, saved)
    assert standin.has_trace_of(PHRASE)
    for machine in (desktop, laptop):
        assert machine.json("snapshot", "import", tmp_path / "old")["forgotten"] == 1
        assert PHRASE not in str(notes(machine))
        assert leak.id not in str(cards(machine))
    for machine in pair:
        machine.sweep()
    assert_gone(standin, *pair)


def test_a_machine_cannot_name_anothers_session(standin, pair):
    laptop, desktop = pair
    desktop.swept(leak := leaking("/srv/api"))
    assert "--everywhere" in laptop.run("forget", leak.id, "--yes", code=1).stderr
    answer = laptop.json("forget", "--matching", PHRASE, "--yes")
    assert (answer["sessions"], "--everywhere" in answer["notices"][0]) == ([], True)
    assert laptop.search(PHRASE)["total"] == 2


def test_a_machines_login_cannot_make_another_delete_anything(standin, pair, tmp_path):
    laptop, desktop = pair
    desktop.swept(leak := leaking())
    put_note(desktop, "Mine")
    desktop.sweep()
    before = desktop.holdings()

    password = laptop.config.read_text().split("user_password = ")[1].split()[0]
    own_login = ["--admin-user", laptop.user, "--admin-password-file", "-"]
    laptop.run("forget", leak.id, "--everywhere", "--yes", *own_login, input=password, code=1)
    assert ORDERS not in Member(standin, laptop).writable()
    with standin.as_machine(laptop) as store:
        emptied = [note.emptied() for note in store.cards("note", ["n1"])]
        store.put(Batch(tombstones=[Tombstone(leak.id, day(1), ordered=True)], cards=emptied))
    assert standin.documents(documents.ORDER) == []

    desktop.sweep("--all")
    laptop.run("snapshot", "export", tmp_path / "fleet", "--project", "shop")
    standin.join("third").run("snapshot", "export", tmp_path / "whole")
    for name in ("fleet", "whole"):
        assert desktop.json("snapshot", "import", tmp_path / name)["removed"] == []
    assert all(episode in desktop.holdings()["episodes"] for episode in before["episodes"])
    assert notes(desktop) == ["Mine"]

    # Whether to share it again is not for a repair to decide.
    assert leak.id in desktop.run("check", "--repair", code=1).stdout
    desktop.run("check", "--repair", "--reclaim")
    assert laptop.search(PHRASE)["total"] == 2


def test_a_tombstone_of_no_session_neither_takes_notes_nor_hides_their_loss(standin, pair):
    laptop, desktop = pair
    put_note(desktop, "Mine")
    desktop.sweep()
    with standin.as_machine(laptop) as store:
        store.put(Batch(tombstones=[Tombstone("", day(1))]))
    standin.remove(d for d in standin.documents(documents.CARD) if d["kind"] == "note")
    assert "note n1 is missing" in desktop.run("check", code=1).stdout


def test_a_login_that_could_give_orders_is_warned_of_until_it_is_added_again(fleet):
    laptop = fleet.join("laptop")
    laptop.sweep()
    assert laptop.json("check")["notices"] == []
    with fleet.connected("_system") as system:
        system.db.update_permission(laptop.user, "rw", fleet.name)
    assert "may order every machine" in laptop.json("check")["notices"][0]
    assert [fleet.administer("add-user", laptop.user)["changed"] for _ in "12"] == [True, False]
    assert laptop.json("check")["notices"] == []
    assert ORDERS not in Member(fleet, laptop).writable()


def test_a_session_that_another_machine_stored_first_loses_only_what_this_one_added(standin, pair):
    (laptop, desktop), session = pair, Claude().turn("Shared", "By both.")
    desktop.swept(session)
    before = standin.holdings()
    laptop.swept(session.turn("Resumed", PHRASE))
    answer = laptop.json("forget", session.id, "--yes")
    assert f"forget {session.id} --everywhere" in answer["notices"][0]
    assert not standin.has_trace_of(PHRASE)
    after = standin.holdings()
    assert (after["episodes"], after["archive"]) == (before["episodes"], before["archive"])
    laptop.run("check")
    desktop.run("check", "--repair")


def test_a_copy_on_another_machine_is_named_and_takes_an_order(standin, pair):
    (laptop, desktop), leak = pair, leaking()
    laptop.swept(leak)
    desktop.swept(leak)
    assert "desktop has its own copy" in laptop.json("forget", leak.id, "--yes")["notices"][0]
    desktop.sweep("--all")
    assert (standin.has_trace_of(PHRASE), desktop.has_trace_of(PHRASE)) == (False, True)
    everywhere(standin, leak.id[:8], machine=laptop)
    assert "has forgotten 1 session" in desktop.sweep()["notices"][0]
    assert_gone(standin, *pair)


def test_an_order_covers_forks_and_notes_of_other_machines(standin, pair):
    (laptop, desktop), leak = pair, leaking()
    laptop.swept(leak)
    put_note(desktop, PHRASE)
    desktop.swept(fork := fork_of(leak).reply("Forked."))
    answer = everywhere(standin, "--matching", PHRASE)
    assert (ids(answer), answer["notes"]) == ({leak.id, fork.id}, ["n1"])
    for machine in pair:
        machine.sweep()
    assert_gone(standin, *pair)


def test_a_forks_words_leave_its_parent_in_the_fleet_too(standin):
    laptop, desktop = standin.join("laptop"), standin.join("desktop")
    parent = fixing(Claude().user("One"), "yaml").reply("Two").user("Open")
    before = laptop.swept(parent)
    laptop.swept(fork := fixing(fork_of(parent), PHRASE))
    desktop.sweep()
    assert desktop.has_trace_of(PHRASE)
    laptop.run("forget", fork.id, "--yes")
    desktop.sweep()
    assert (standin.has_trace_of(PHRASE), laptop.dump()) == (False, before)
    assert not desktop.has_trace_of(PHRASE)
    assert cards(desktop) == {("failure", parent.id, True), ("handover", parent.id, True)}
    laptop.sweep("--all")
    assert standin.holdings() == laptop.holdings()


def test_orders_that_a_rollback_lost_are_given_again(standin, pair):
    (laptop, asleep), leak = pair, leaking()
    asleep.swept(leak)
    saved = standin.server.snapshot(standin.name)
    everywhere(standin, leak.id)
    laptop.sweep()
    standin.server.restore(standin.name, saved)
    assert "--renew" in " ".join(laptop.sweep()["notices"])
    assert not standin.has_trace_of(PHRASE)
    assert ids(everywhere(standin, "--renew", machine=laptop)) == {leak.id}
    asleep.sweep()
    assert_gone(standin, *pair)


def test_a_forget_during_an_outage_reaches_the_fleet_later(standin, pair):
    pair[0].swept(leak := leaking())
    standin.server.stop()
    result = pair[0].run("forget", leak.id, "--yes")
    assert "keeps its copy until" in " ".join(result.stdout.split())
    assert "and in the fleet" not in result.stdout
    standin.server.start()
    pair[0].sweep()
    assert_gone(standin, *pair)


@pytest.mark.parametrize("number", [1, 2, 3])
def test_an_order_that_is_cut_off_is_finished_by_a_sweep(standin, pair, number):
    pair[0].swept(leak := leaking())
    standin.server.fault = at_request(number, lambda: Fault.DROP_REPLY, is_write)
    words = ["forget", leak.id, *standin.options, "--everywhere", "--yes"]
    standin.administrator.run(*words, code=1)
    for machine in pair:
        machine.sweep()
    assert_gone(standin, *pair)
