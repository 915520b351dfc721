import secrets
from datetime import timedelta

import msgspec
import pytest
from msgspec.structs import replace

from khipumaq.insight.fixes import Failure
from khipumaq.model import Batch
from khipumaq.store.cards import FAILURE, unpacked
from khipumaq.store.protocol import EVERYTHING
from khipumaq.store.sqlite import open_store
from tests.support.failures import FIX, fixed, missing
from tests.support.home import append
from tests.support.transcripts import Claude, Codex

LOAD = "python tools/load.py"


def matches(home, text=None, *options):
    return home.json("seen-error", *options, input=text or missing())["matches"]


def fix_of(home):
    (match,) = matches(home)
    return [step["command"] or step["tool"] for step in match["fix"]]


def failing(session=None):
    return (session or Claude()).user("Load the prices").bash(LOAD, missing(), failed=True)


@pytest.mark.parametrize("client", [Claude, Codex])
def test_an_error_is_found_with_the_steps_up_to_the_commands_success(pair, client):
    session = fixed(client())
    pair[0].swept(session, fixed(error=missing("numpy")))
    (match,) = matches(pair[1], missing(folder="/home/grace/other", line=90))
    assert match["session_id"] == session.id
    assert pair[1].json("recall", match["key"])["session_id"] == session.id
    assert "No module named 'yaml'" in match["error"]
    assert [step["command"] for step in match["fix"]] == ["cat requirements.txt", FIX]
    assert (match["fixed"], match["success"]) == (True, LOAD)
    assert matches(pair[1], "No module named 'yaml'") == [match | {"score": pytest.approx(0.75)}]
    assert matches(pair[1], missing("pandas")) == []


def test_one_that_was_fixed_comes_before_a_later_one_that_was_not(home):
    old, new = fixed(), failing(Claude("/srv/api"))
    new.now = new.now.replace(year=2027)
    home.swept(old, failing(new).reply("I give up."))
    assert [(m["session_id"], m["fixed"]) for m in matches(home)] == [
        (old.id, True),
        (new.id, False),
    ]
    assert [m["session_id"] for m in matches(home, None, "--scope", "api")] == [new.id]


def test_a_fix_that_comes_turns_and_sweeps_later_is_added(home):
    session = failing().reply("It needs a module.")
    path = home.save(session)
    home.sweep()
    assert fix_of(home) == []
    written = len(session.records)
    session.user("Add it").tool("Edit", file_path="/srv/shop/req.txt", new_string="pyyaml")
    session.reply("Added.").user("Try again").bash(f"cd /srv/shop && {LOAD} -v").reply("Works.")
    append(path, b"".join(session.lines()[written:]))
    home.sweep()
    assert fix_of(home) == ["Edit", f"cd /srv/shop && {LOAD} -v"]


def test_an_error_that_repeats_counts_from_its_last_time(home):
    session = failing().bash("pip install yaml").bash(LOAD, missing(line=4), failed=True)
    home.swept(session.bash(FIX).bash(LOAD, "ok").reply("Done."))
    assert fix_of(home) == [FIX]


@pytest.mark.parametrize(
    ("command", "output"), [("python tools/other.py", "ok"), (f"{LOAD} 2>&1 | tail", missing())]
)
def test_another_command_or_a_hidden_exit_code_is_no_success(home, command, output):
    home.swept(failing().bash(FIX).bash(command, output).reply("Done."))
    assert [(match["fixed"], match["fix"]) for match in matches(home)] == [(False, [])]


def test_another_agents_success_is_not_this_ones_fix(home):
    parent = failing().reply("Stuck.")
    home.swept(parent, Claude(session=parent.id, agent="a1").user("Go").bash(LOAD).reply("Fine."))
    assert not matches(home)[0]["fixed"]


def test_a_fork_does_not_double_a_failure(home):
    session, fork = fixed(), Claude()
    fork.records = [record | {"sessionId": fork.id} for record in session.records]
    fork.now = session.now
    home.swept(session)
    home.swept(fork.turn("Something else", "Done."))
    assert len(matches(home)) == 1


def test_a_generic_line_matches_nothing_and_says_why(home):
    home.swept(fixed(error="Exit code 1"))
    answer = home.json("seen-error", "Exit code 1")
    assert answer["matches"] == []
    assert "names no cause" in answer["notices"][0]


def test_an_error_with_a_secret_matches_its_redacted_copy(home):
    def refused():
        return f"remote: Invalid credentials ghp_{secrets.token_hex(18)} for the mirror"

    home.swept(fixed(error=refused()))
    (match,) = matches(home, refused())
    assert "ghp_" not in match["error"]


def test_several_processes_derive_what_one_does(home, monkeypatch):
    home.swept(*(fixed() for _ in range(30)))
    alone = matches(home, None, "--limit", 100), home.json("topology")
    monkeypatch.setattr("khipumaq.app.deriving._SHARED_FROM", 1)
    monkeypatch.setattr("khipumaq.app.deriving.usable_cores", lambda: 2)
    home.run("reindex")
    assert (matches(home, None, "--limit", 100), home.json("topology")) == alone
    assert len(alone[0]) == 30


def test_reindex_leaves_the_same_answer(home):
    home.swept(fixed())
    before = matches(home)
    home.run("reindex")
    assert matches(home) == before != []


def test_reindex_drops_what_the_episodes_no_longer_yield(pair):
    home = pair[0]
    home.swept(fixed())
    (before,) = matches(home)
    with open_store(home.store) as store:
        ids = list(store.card_versions(FAILURE, EVERYTHING))
        ((card, failure),) = unpacked(store.cards(FAILURE, ids), Failure)
        # As an older version might have read the same session.
        data = msgspec.msgpack.encode(replace(failure, ts="2099", error="Misread."))
        changed = replace(card, version=card.version + 1, data=data)
        store.put(Batch(cards=[changed, replace(changed, id=f"{card.id}0")]))
    home.sweep()
    assert [match["error"] for match in matches(pair[1])] == ["Misread."] * 2
    home.run("reindex")
    home.sweep()
    assert matches(pair[1]) == [before]


def test_a_period_goes_by_the_time_of_the_failure(pair):
    session = Claude().turn("Hello", "Hi.")
    session.now += timedelta(days=3)
    between = (session.now - timedelta(days=1)).date().isoformat()
    pair[0].swept(fixed(session))
    assert len(matches(pair[1], None, "--since", between)) == 1
    assert matches(pair[1], None, "--until", between) == []


def test_the_key_of_a_failure_follows_the_open_end_that_is_finished(home):
    session = failing().bash(FIX).bash(LOAD)
    path, known = home.save(session), len(session.lines())
    home.sweep()
    append(path, b"".join(session.reply("Loaded.").lines()[known:]))
    home.sweep()
    (episode,), (match,) = home.dump(), matches(home)
    assert match["key"] == match["success_key"] == episode["key"]


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_log_that_windows_saved_is_read(home, encoding):
    home.swept(fixed())
    assert matches(home, missing().replace("\n", "\r\n").encode(encoding))


def test_an_empty_store_and_an_empty_error(home):
    assert matches(home) == []
    assert "The error is empty" in home.run("seen-error", input=" ", code=2).stderr
    assert not home.store.exists()


def test_a_terminal_gets_the_fix_and_none_of_a_transcripts_escapes(home):
    home.swept(fixed(fix=f"{FIX} \x1b]0;title\x07"))
    shown = home.run("seen-error", "--", "No module named 'yaml'").stdout
    assert f"$ {FIX}" in shown
    assert "\x1b" not in shown


def test_the_terminal_shows_the_cause_and_not_the_advice_after_it(home):
    cause = "fatal: Unable to create '.git/index.lock': File exists."
    advice = "Another git process\nseems to be running.\nEnd it,\nor remove the file."
    home.swept(fixed(error=f"{cause}\n\n{advice}"))
    assert cause in home.run("seen-error", cause).stdout


def test_the_terminal_marks_the_steps_of_a_fix_that_failed(home):
    session = failing().bash("pip install yaml", "ERROR: No matching distribution", failed=True)
    home.swept(session.bash(FIX, "Installed").bash(LOAD, "12 prices").reply("Loaded."))
    shown = home.run("seen-error", input=missing()).stdout
    assert f"    (failed) $ pip install yaml\n  * $ {FIX}\n" in shown
