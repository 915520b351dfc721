"""The hooks, run as a client runs them. Their speed is measured in tests/benchmarks."""

import json
import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest

from khipumaq.system import spool
from khipumaq.system.files import locked
from khipumaq.system.paths import Dirs
from khipumaq.system.spool import INGEST, UPLOAD, Queue, state_folder
from tests.support.home import append, said
from tests.support.transcripts import Claude, Codex, spawned_by
from tests.support.workstation import wait_for

CODEX_HOOKS = ".codex/hooks.json"


@pytest.fixture
def wired(home):
    home.have(".claude", ".codex")
    home.with_systemd()
    home.install()
    return home


def brief(home, file=".claude/settings.json"):
    output = json.loads(home.fire("SessionStart", file=file, cwd="/srv/shop"))["hookSpecificOutput"]
    assert output["hookEventName"] == "SessionStart"
    return output["additionalContext"]


@pytest.mark.slow
@pytest.mark.parametrize("event", ["Stop", "SubagentStop", "SessionEnd", "Interrupt"])
def test_each_event_stores_the_session_with_its_subagents(wired, event):
    parent = Claude().turn("One", "Uno.")
    agent = Claude(session=parent.id, agent="a1").turn("Brief", "Found.")
    root = Codex().turn("Two", "Dos.")
    child = Codex(source=spawned_by(root)).turn("Task", "Done.")
    wired.save(agent, Claude().turn("Another session", "Not asked for."))
    assert wired.fire(event, wired.save(parent)) == b""
    wired.fire(event, wired.save(root), CODEX_HOOKS, agent_transcript_path=wired.save(child))
    wired.settle()
    assert {reply for _, reply in said(wired.dump())} == {"Uno.", "Found.", "Dos.", "Done."}


def test_cursor_running_claude_codes_hooks_is_ignored(wired):
    wired.fire("Stop", wired.save(Claude().turn("One", "Uno.")), cursor_version="2.4")
    wired.settle()
    assert wired.dump() == []


def test_0_1s_codex_hook_still_works(home):
    given = {"transcript_path": str(home.save(Codex().turn("Two", "Dos.")))}
    hook = home.start("codex-hook", stdin=subprocess.PIPE)
    assert hook.communicate(json.dumps(given).encode()) == (b"", b"")
    home.settle()
    assert said(home.dump()) == [("Two", "Dos.")]


@pytest.mark.slow
def test_a_burst_against_a_busy_store_returns_and_starts_one_process(wired):
    sessions = [Claude().turn(f"Question {number}", "Answer.") for number in range(3)]
    paths = [wired.save(session) for session in sessions]
    with locked(wired.store.with_name("store.db.lock")):
        with ThreadPoolExecutor(4) as pool:
            list(pool.map(lambda path: wired.fire("Stop", path), paths * 6))
        assert len(wait_for(wired.workers)) == 1
        # Each may be both taken and waiting again.
        assert len(INGEST.entries()) <= 2 * len(paths)
        append(paths[0], sessions[0].turn("Later", "Still caught.").lines()[-1])
        wired.fire("Stop", paths[0])
    wired.settle()
    assert len(wired.dump()) == 4
    assert INGEST.entries() == []


def test_an_item_added_as_the_worker_leaves_is_not_left_behind(home, monkeypatch):
    done, close = [], os.close

    def add_then_close(descriptor):
        monkeypatch.setattr(os, "close", close)
        INGEST.add("late")
        close(descriptor)

    INGEST.add("early")
    lock = INGEST.claim()
    monkeypatch.setattr(os, "close", add_then_close)
    INGEST.drain(lock, done.extend)
    assert done == ["early", "late"]


@pytest.mark.slow
def test_a_slow_delivery_holds_up_no_ingest_and_gathers_no_processes(wired):
    delivering = UPLOAD.claim()
    for number in (1, 2):
        wired.fire("Stop", wired.save(Claude().turn("Question", "Answer.")))
        wired.settle()
        assert len(wired.dump()) == number
    assert len(UPLOAD.entries()) == 1
    os.close(delivering)


def test_the_next_session_is_told_of_the_last_one_in_its_project(wired):
    assert brief(wired) == "khipumaq knows no earlier session of this project."
    wired.fire("Stop", wired.save(Claude().turn("Round the tax per line", "It rounds now.")))
    wired.settle()
    assert "“Round the tax per line”\n  ended: “It rounds now.”" in brief(wired)
    assert brief(wired, CODEX_HOOKS) == brief(wired)


@pytest.mark.slow
@pytest.mark.parametrize("path", [None, "", "/no/such/session.jsonl"])
def test_a_session_without_a_file_is_no_failure(wired, path):
    wired.fire("SessionEnd", path)
    wired.settle()
    assert spool.since("") == []


@pytest.mark.slow
@pytest.mark.parametrize("given", [b"", b"\xff{", b"[]", b"{}", b'{"transcript_path": "\\u0000"}'])
def test_bad_input_is_recorded_and_the_client_is_not_told(wired, given):
    done = wired.shell(wired.commands(CODEX_HOOKS, "Stop")[0], given)
    assert (done.returncode, done.stdout, done.stderr) == (0, b"", b"")
    assert "the codex hook failed" in wired.doctor()["hooks"]["detail"]


@pytest.mark.slow
def test_a_failure_is_shown_by_doctor_until_a_sweep_makes_up_for_it(wired):
    config = wired.configure("[sources]\nexclud = x\n")
    path = wired.save(Claude().turn("One", "Uno."))
    wired.fire("SessionEnd", path)
    wired.settle()
    config.unlink()
    (check,) = wired.doctor().values()
    assert f"reading {path} failed" in check["detail"]
    assert "no setting `exclud`" in check["detail"]
    wired.run(*check["fix"].split()[1:])
    assert wired.doctor() == {}
    assert said(wired.dump()) == [("One", "Uno.")]


def test_a_hook_that_can_write_nowhere_still_succeeds(home):
    home.variables["XDG_STATE_HOME"] = str(home.write("a file", ""))
    hook = home.start("hook", "claude-code", stdin=subprocess.PIPE)
    assert hook.communicate(b'{"transcript_path": "/x"}') == (b"", b"")
    assert hook.returncode == 0


def test_the_log_of_failures_stays_small_and_quotes_no_transcript(home):
    for _ in range(400):
        spool.record("a test", "x" * 900)
    with spool.recorded("a test"):
        int("words of a transcript")
    assert sum(file.stat().st_size for file in home.state.iterdir()) < 140_000
    assert "ValueError at " in spool.since("")[-1]
    assert "words" not in spool.since("")[-1]


@pytest.mark.slow
def test_the_projects_own_modules_cannot_take_over_a_hook(wired):
    project = wired.write("project/json.py", "raise SystemExit(2)").parent
    wired.write("project/khipumaq/__init__.py", "raise SystemExit(2)")
    given = {"transcript_path": str(wired.save(Claude().turn("One", "Uno.")))}
    line = f"PYTHONPATH=. {wired.commands('.claude/settings.json', 'Stop')[0]}"
    assert wired.shell(line, json.dumps(given).encode(), cwd=project).returncode == 0
    wired.settle()
    assert len(wired.dump()) == 1


@pytest.mark.parametrize("event", ["SessionStart", "Stop"])
def test_a_hook_loads_nothing_that_is_slow_or_could_reach_a_network(home, event):
    home.swept(Claude().turn("Round the tax per line", "It rounds now."))
    code = (
        "import sys; before = set(sys.modules); from khipumaq.__main__ import main; main();"
        " print(*set(sys.modules) - before, file=sys.stderr)"
    )
    given = json.dumps({"hook_event_name": event, "transcript_path": "/x", "cwd": "/srv/shop"})
    command = [sys.executable, "-c", code, "hook", "codex"]
    done = subprocess.run(command, input=given, capture_output=True, text=True)
    loaded = done.stderr.split()
    assert "khipumaq.hook" in loaded
    assert ("It rounds now." in done.stdout) == (event == "SessionStart")
    packages = {name.partition(".")[0] for name in loaded}
    assert packages - sys.stdlib_module_names == {"khipumaq"}
    assert not packages & {"socket", "sqlite3", "dataclasses", "configparser"}
    # Telling a folder's project takes these two.
    assert event == "SessionStart" or not packages & {"typing", "pathlib"}


@pytest.mark.parametrize("value", ["", "relative", "/some/where"])
def test_hooks_and_commands_agree_on_the_state_folder(monkeypatch, value):
    monkeypatch.setenv("XDG_STATE_HOME", value)
    assert state_folder() == str(Dirs(os.environ).state)


def test_what_a_killed_worker_had_taken_is_tried_once_more(home):
    def die(items):
        taken.append(sorted(items))
        raise KeyboardInterrupt

    queue, taken = Queue("test"), []
    for item in "abc":
        queue.add(item)
        with pytest.raises(KeyboardInterrupt):
            queue.drain(queue.claim(), die)
    assert taken == [["a"], ["a", "b"], ["b", "c"]]
