"""An import, where the snapshot and the store have redacted the same session differently."""

import pytest

from tests.support.forgetting import PHRASE
from tests.support.home import Home, by_key, said
from tests.support.other_clients import Cursor, OpenCode
from tests.support.transcripts import Claude, Codex

PATTERN = f"[redaction.patterns]\nword = {PHRASE}\n"
# The keys of all but the first are made of their words.
clients = pytest.mark.parametrize("client", [Claude, Codex, OpenCode, Cursor])


@pytest.fixture
def other(tmp_path):
    return Home(tmp_path / "other")


def leaking(client):
    session = client().user(f"Use {PHRASE}").bash(f"echo {PHRASE}", "ok").reply(f"Tried {PHRASE}.")
    return session.user(f"And {PHRASE} again")


def exported(home, name):
    home.run("snapshot", "export", file := home.path.parent / f"{name}.snapshot")
    return file


def keys(home):
    return sorted(episode["key"] for episode in home.dump())


@pytest.mark.slow
@clients
def test_keys_stay_where_this_machine_redacts_more(home, other, client):
    other.configure(PATTERN)
    session, files = leaking(client), []
    for name in ("early", "late"):
        home.swept(session)
        files.append(exported(home, name))
        other.run("snapshot", "import", files[-1])
        assert keys(other) == keys(home)
        session.reply(f"Once more {PHRASE}.")
    for file in files:
        assert other.json("snapshot", "import", file)["files"] == 0
    assert len(other.archived()) == 1
    assert not other.has_trace_of(PHRASE)
    other.assert_sound()
    assert home.json("snapshot", "import", exported(other, "back"))["files"] == 0
    assert keys(home) == keys(other)


@pytest.mark.slow
@clients
@pytest.mark.parametrize("is_stricter", [True, False])
def test_a_session_that_both_have_read_by_their_own_rules_is_not_doubled(
    home, other, client, is_stricter
):
    (other if is_stricter else home).configure(PATTERN)
    session = leaking(client)
    before = other.swept(session)
    home.swept(session.reply("Done.").turn("Thanks", "Welcome."))
    other.run("snapshot", "import", exported(home, "theirs"))
    assert sorted(response for _, response in said(other.dump())) == sorted(
        [before[0]["response"], "Done.", "Welcome."]
    )
    assert before[0]["key"] in keys(other)
    other.assert_sound()


@pytest.mark.slow
@clients
def test_an_older_snapshot_brings_back_nothing_that_was_taken_out(home, client):
    home.swept(leaking(client))
    home.run("remember", f"Try {PHRASE}")
    file = exported(home, "older")
    home.run("redact", PHRASE, "--yes")
    before, archive = by_key(home.dump()), home.archived()
    answer = home.json("snapshot", "import", file)
    assert (answer["files"], answer["episodes"], answer["notes"]) == (0, 0, 0)
    assert (by_key(home.dump()), home.archived()) == (before, archive)
    assert not home.has_trace_of(PHRASE)


@pytest.mark.slow
@clients
def test_a_longer_snapshot_continues_the_redacted_copy(home, other, client):
    home.swept(session := leaking(client))
    other.run("snapshot", "import", exported(home, "early"))
    other.run("redact", PHRASE, "--yes")
    home.swept(session.reply(f"Still {PHRASE}."))
    other.run("snapshot", "import", exported(home, "late"))
    assert (keys(other), len(other.archived())) == (keys(home), 1)
    assert not other.has_trace_of(PHRASE)
    other.assert_sound()


@clients
def test_a_copy_that_was_redacted_later_doubles_nothing_and_is_named(home, other, client):
    before = home.swept(leaking(client))
    other.run("snapshot", "import", exported(home, "plain"))
    other.run("redact", PHRASE, "--yes")
    answer = home.json("snapshot", "import", exported(other, "redacted"))
    assert (answer["files"], home.dump(), len(home.archived())) == (0, before, 1)
    assert "khipumaq redact" in answer["notices"][0]


def test_what_another_machine_has_taken_out_of_the_fleet_stays_out(fleet):
    laptop, desk = fleet.join("laptop"), fleet.join("desk")
    before = laptop.swept(leaking(Codex))
    laptop.run("remember", f"Try {PHRASE}")
    file = exported(laptop, "older")
    laptop.run("redact", PHRASE, "--yes")
    desk.run("snapshot", "import", file)
    assert keys(desk) == sorted(by_key(before))
    assert len(fleet.holdings()["archive"]) == 1
    assert not desk.has_trace_of(PHRASE)
    assert not fleet.has_trace_of(PHRASE)
    desk.run("check")
