"""What a machine's `redact` reaches, what the administrator's does, and what is never sent."""

import base64
import re

import pytest

from khipumaq.clients.steps import TEXT_LIMIT
from khipumaq.model import Batch
from khipumaq.store import archive
from khipumaq.store.arango import documents
from tests.arangodb import Fault
from tests.forget.test_redact import BADGE, MARK, as_redacted, telling
from tests.support.checkout import Clone
from tests.support.fleet import at_request, is_write
from tests.support.forgetting import PHRASE, cards, ids, leaking, notes
from tests.support.home import _frames_in, by_key
from tests.support.transcripts import Claude, Codex, fixing


@pytest.fixture
def pair(standin):
    return standin.join("laptop"), standin.join("desktop")


def everywhere(fleet, *words, code=0):
    options = [*fleet.options, "--everywhere", "--yes"]
    return fleet.administrator.run("redact", *words, *options, code=code)


def assert_gone(fleet, machines, expected):
    for machine in machines:
        machine.sweep()
    assert not any(each.has_trace_of(PHRASE) for each in (fleet, *machines))
    for machine in machines:
        assert by_key(machine.dump()) == expected
        machine.run("check")


def leak_on(laptop, desktop):
    laptop.swept(telling(Codex()), leaking(f"/srv/{PHRASE}"))
    Clone.new(laptop).run("remember", f"Rotate {PHRASE} monthly")
    laptop.sweep()
    desktop.sweep()
    assert desktop.has_trace_of(PHRASE)
    return desktop.dump()


@pytest.mark.parametrize("is_ordered", [False, True])
def test_a_text_stays_gone_through_a_rollback(standin, pair, is_ordered):
    laptop, desktop = pair
    expected = as_redacted(leak_on(laptop, desktop))
    saved, chains = standin.server.snapshot(standin.name), len(standin.documents(documents.CHAIN))
    if is_ordered:
        everywhere(standin, PHRASE)
        assert not standin.has_trace_of(PHRASE)
        laptop.run("check")
        assert "has redacted 2 sessions and 1 note" in str(laptop.sweep()["notices"])
    else:
        laptop.run("redact", PHRASE, "--yes")
    assert_gone(standin, pair, expected)
    assert notes(laptop) == [f"Rotate {MARK} monthly"]
    assert any(kind == "failure" and is_pulled for kind, _, is_pulled in cards(desktop))

    standin.server.restore(standin.name, saved)
    assert_gone(standin, pair, expected)
    assert len(standin.documents(documents.CHAIN)) == chains
    assert PHRASE not in str(laptop.swept(Claude().turn(PHRASE, "Read anew.")))


def test_the_text_is_never_sent(standin, pair):
    leak_on(*pair)
    sent = []
    standin.server.fault = lambda request: sent.append(str(request))
    everywhere(standin, PHRASE)
    pair[0].sweep()
    assert any(MARK in request for request in sent)
    assert not any(PHRASE in request for request in sent)
    # Chunks and notes travel as base64.
    runs = (run for request in sent for run in re.findall(r"['\"]([\w+/]{16,}=*)['\"]", request))
    packed = [base64.b64decode(run + "==") for run in runs if len(run) % 4 == 0 and "_" not in run]
    plain = [each for data in packed for each in (data, *_frames_in(data))]
    assert any(MARK.encode() in each for each in plain)
    assert not any(PHRASE.encode() in each for each in plain)


def test_a_machine_that_is_gone_is_redacted_and_can_be_restored(standin, pair):
    laptop, desktop = pair
    session = telling(Codex()).reply("Done.")
    expected = as_redacted(laptop.swept(session))
    assert ids(desktop.json("redact", PHRASE, "--yes")) == set()
    assert standin.has_trace_of(PHRASE)
    everywhere(standin, PHRASE)
    desktop.run("restore", session.id, "--yes")
    assert_gone(standin, [desktop], expected)


def test_another_machines_copy_stays_and_is_named(standin, pair):
    laptop, desktop = pair
    session = telling(Codex())
    laptop.swept(session)
    expected = as_redacted(desktop.swept(session))
    assert "from desktop still hold" in str(laptop.json("redact", PHRASE, "--yes")["notices"])
    desktop.sweep()
    assert desktop.has_trace_of(PHRASE)
    everywhere(standin, PHRASE)
    assert_gone(standin, pair, expected)


def test_while_the_database_is_away_a_later_sweep_does_the_rest(standin, pair):
    expected = as_redacted(leak_on(*pair))
    standin.server.stop()
    assert "once a sweep reaches it" in str(pair[0].json("redact", PHRASE, "--yes")["notices"])
    assert not pair[0].has_trace_of(PHRASE)
    standin.server.start()
    assert_gone(standin, pair, expected)


@pytest.mark.parametrize("number", [1, 3, 5, 8, 11])
def test_an_administrator_who_is_cut_off_can_run_it_again(standin, pair, number):
    expected = as_redacted(leak_on(*pair))
    standin.server.fault = at_request(number, lambda: Fault.DROP_REPLY, is_write)
    everywhere(standin, PHRASE, code=1)
    everywhere(standin, PHRASE)
    assert_gone(standin, pair, expected)


def test_the_administrators_rules_reach_every_machine(standin, pair):
    laptop, _ = pair
    episodes = laptop.swept(telling(Codex()), fixing(Claude().user("Fix"), PHRASE))
    standin.administrator.configure(BADGE)
    everywhere(standin)
    expected = as_redacted(episodes, mark="[redacted:badge]")
    saved = standin.server.snapshot(standin.name)
    assert_gone(standin, pair, expected)
    standin.server.restore(standin.name, saved)
    assert_gone(standin, pair, expected)


def test_an_order_does_not_vouch_for_what_a_member_did_to_the_copy(standin, pair):
    laptop, desktop = pair
    laptop.swept(Claude().turn(f"Use {PHRASE}", "The only copy of this reply."))
    with standin.as_machine(desktop) as store:
        (chain,) = store.chains()
        (plain,) = archive.chunks_of(store, chain)
        forged = plain.replace(b"The only copy of this reply.", MARK.encode())
        store.overwrite(Batch(chunks=[archive.chunk_of(chain.id, 0, forged)]))
    everywhere(standin, PHRASE)
    laptop.sweep()
    assert not laptop.has_trace_of(PHRASE)
    assert laptop.has_trace_of("The only copy of this reply.")
    laptop.run("check", "--repair")
    assert [episode["response"] for episode in desktop.dump()] == ["The only copy of this reply."]


def test_what_is_stored_and_unsent_goes_out_masked_by_a_new_pattern(standin, pair):
    laptop, desktop = pair
    standin.server.stop()
    session = telling(Codex()).reply("Done.")
    episodes = laptop.swept(session, fixing(Claude().user("Fix"), PHRASE))
    Clone.new(laptop).run("remember", f"Rotate {PHRASE} monthly")
    laptop.add_settings(BADGE)
    standin.server.start()
    laptop.sweep()
    expected = as_redacted(episodes, mark="[redacted:badge]")
    assert (standin.has_trace_of(PHRASE), laptop.has_trace_of(PHRASE)) == (False, True)
    assert by_key(desktop.dump()) == expected
    laptop.sweep("--all")
    laptop.run("check")
    desktop.run("restore", session.id, "--yes")
    assert by_key(desktop.swept()) == expected

    laptop.run("redact", "--yes")
    assert_gone(standin, pair, expected)
    assert standin.documents(documents.CARD)


def test_a_new_pattern_makes_what_was_sent_no_problem_and_no_second_chain(standin, pair):
    laptop, _ = pair
    laptop.swept(telling(Codex()))
    laptop.add_settings(BADGE)
    laptop.sweep("--all")
    laptop.run("check")
    assert len(standin.documents(documents.CHAIN)) == 1


def test_a_secret_that_was_stored_cut_short_goes_out_masked(standin, pair):
    laptop, _ = pair
    standin.server.stop()
    output = f"{'a' * (TEXT_LIMIT // 2 - 11)} {PHRASE} {'b' * TEXT_LIMIT}"
    session = Claude().user(f"{'t' * 88} {PHRASE}").bash("cat", output).reply("Read.")
    assert f"{PHRASE[:10]}\n[" in laptop.swept(session)[0]["steps"][0]["output"]
    laptop.add_settings(BADGE)
    standin.server.start()
    laptop.sweep()
    assert not standin.has_trace_of(PHRASE[:5])
    laptop.run("check")


def test_a_repair_does_not_send_again_a_note_that_its_writer_has_redacted(standin, pair):
    laptop, desktop = pair
    note = Clone.new(laptop).json("remember", f"Rotate {PHRASE} monthly")["id"]
    Clone.new(desktop).run("remember", "Use the vault", "--supersedes", note)
    desktop.sweep()
    laptop.run("redact", PHRASE, "--yes")
    assert desktop.json("check", "--repair")["repaired"] == []
    assert not standin.has_trace_of(PHRASE)


def test_a_borrowed_card_that_is_only_replaced_leaves_nothing_behind(standin, pair):
    laptop, desktop = pair
    desktop.add_settings("[khipumaq]\nbrief = no\n")
    laptop.swept(fixing(Claude(f"/srv/{PHRASE}").user("Fix it"), "yaml"))
    desktop.sweep()
    assert desktop.has_trace_of(PHRASE)
    laptop.run("redact", PHRASE, "--yes")
    desktop.sweep()
    assert cards(desktop)
    assert not desktop.has_trace_of(PHRASE)
