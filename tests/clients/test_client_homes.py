"""What the real clients wrote, against what their script said."""

import shutil
from collections import Counter

import pytest

from tests.support.client_homes import CLAUDE, CODEX, OTHERS
from tests.support.home import by_key


@pytest.fixture(params=CLAUDE + CODEX + OTHERS)
def name(request):
    return request.param


@pytest.fixture
def expected(name, client_homes):
    return client_homes.expected(name)


@pytest.fixture
def episodes(name, client_homes, home):
    client_homes.copy(name, home)
    return home.swept()


def listed(expected, field):
    return [value for session in expected for value in session.get(field, [])]


def prompts(episodes, subagent):
    turns = {e["turn"]: e["user_message"] for e in episodes if e["subagent"] == subagent}
    return Counter(filter(None, turns.values()))


def test_every_reply_is_stored_once_under_the_session_and_file_it_was_written_in(
    episodes, expected, home
):
    wanted = Counter(
        (text, s.get("parent") or s["session_id"], s["file"].split("/", 2)[2], "parent" in s)
        for s in expected
        for text in s.get("assistant_texts", [])
    )
    stored = Counter(
        (
            e["response"],
            e["session_id"],
            e["source_file"].removeprefix(f"{home.path}/"),
            e["subagent"],
        )
        for e in episodes
        if e["response"]
    )
    assert stored == wanted


@pytest.mark.slow
def test_every_prompt_is_stored_once_and_nothing_else_passes_as_one(episodes, expected, name):
    wanted = Counter(listed(expected, "human_prompts"))
    wanted.update(f"!{command}" for command in listed(expected, "shell_commands"))
    # Codex does not write slash commands down.
    if name in CLAUDE:
        commands = listed(expected, "slash_commands")
        wanted.update(each for each in commands if each != "/compact" and "/rename" not in each)
    assert prompts(episodes, subagent=False) == wanted


@pytest.mark.slow
def test_a_subagent_has_its_brief_where_the_file_does(episodes, expected):
    written = [session for session in expected if "not_verbatim_in_file" not in session]
    assert prompts(episodes, subagent=True) == Counter(listed(written, "agent_prompts"))


@pytest.mark.slow
def test_every_call_and_failure_is_stored_once(episodes, expected):
    steps = [step for e in episodes for step in e["steps"] if step["tool"] != "user_shell"]
    assert Counter(step["failed"] for step in steps) == Counter(
        call["error"] for call in listed(expected, "tool_calls")
    )
    assert all(step["output"] for step in steps if step["failed"])


@pytest.mark.parametrize("name", OTHERS)
def test_calls_have_their_names_and_sessions_their_project(name, episodes, expected):
    assert [(step["tool"], step["failed"]) for e in episodes for step in e["steps"]] == [
        (call["name"], call["error"]) for call in listed(expected, "tool_calls")
    ]
    assert {(e["client"], e["project"]) for e in episodes} == {(name.partition("-")[0], "shop")}


@pytest.mark.slow
def test_reasoning_is_stored_once(episodes, expected):
    reasoning = "\n".join(episode["reasoning"] for episode in episodes)
    for thought, times in Counter(listed(expected, "thinking")).items():
        assert reasoning.count(thought) == times


@pytest.mark.slow
def test_the_archive_alone_rebuilds_everything(episodes, home, name):
    sessions = home.json("sessions")
    client = name.partition("-")[0]
    shutil.rmtree(home.path / (".local/share/opencode" if client == "opencode" else f".{client}"))
    home.sql("DELETE FROM bodies")
    assert home.json("reindex")["episodes"] == len(episodes)
    assert by_key(home.dump()) == by_key(episodes)
    assert home.json("sessions") == sessions
    home.assert_sound()


def test_steps_know_their_command_paths_and_edit(client_homes, home):
    client_homes.copy("claude-2.1.358", home)
    client_homes.copy("codex-0.169.0", home)
    fixes = [e for e in home.swept() if e["response"].startswith("Fixed.")]
    assert {episode["client"] for episode in fixes} == {"claude-code", "codex"}
    for episode in fixes:
        run, bad_edit, edit = episode["steps"][:3]
        assert (run["command"], run["failed"]) == ("python3 test_cart.py", True)
        assert "AssertionError" in run["output"]
        assert (bad_edit["failed"], edit["failed"]) == (True, False)
        assert edit["paths"] == ["/home/ada/src/shop/cart.py"]
        assert "+from decimal import Decimal" in edit["edit"]
        assert (episode["project"], episode["branch"]) == ("shop", "main")


def test_migrating_real_rollouts_in_place_changes_no_episode(client_homes, home):
    client_homes.copy("codex-0.47.0", home)
    client_homes.copy("codex-0.124.0", home)
    before = home.swept()
    shutil.rmtree(home.path / ".codex")
    client_homes.copy("codex-0.169.0-migrated", home)
    report = home.sweep()
    assert (report["files"], report["episodes"]) == (5, 0)
    assert by_key(home.dump()) == by_key(before)


@pytest.mark.parametrize(
    "name", ["claude-1.0.92", "claude-2.0.60", "claude-2.1.358", "codex-0.124.0"]
)
def test_an_original_takes_over_from_a_copy_that_was_swept_first(
    name, client_homes, home, expected
):
    client_homes.copy(name, home)
    original = next(session for session in expected if session["label"] == "main")
    path = home.path / original["file"].split("/", 2)[2]
    path.rename(home.path / "away")
    home.sweep()
    (home.path / "away").rename(path)
    (fix,) = [e for e in home.swept() if e["response"].startswith("Fixed.")]
    assert (fix["session_id"], fix["source_file"]) == (original["session_id"], str(path))
    assert sum(step["failed"] for step in fix["steps"]) == 2


def test_a_fork_shows_the_history_it_inherited(client_homes, home):
    client_homes.copy("claude-2.1.358", home)
    home.sweep()
    fork = home.json("show", "57373f92")
    assert fork["forked_from"].startswith("4613d2fc")
    assert fork["episodes"][0]["response"] == "I'll read the cart code and look for its callers."
    assert fork["episodes"][-1]["user_message"] == "What if we stored integer cents instead?"


def test_the_end_of_an_output_that_was_moved_to_a_file_is_kept(client_homes, home):
    client_homes.copy("claude-2.1.358", home)
    home.sweep()
    assert home.search('"order 002500 total"')["total"] == 1
    assert any(b"order 001234 total" in chain for chain in home.archived())


def test_sessions_have_the_titles_their_clients_gave_them(client_homes, home):
    client_homes.copy("claude-2.1.358", home)
    client_homes.copy("codex-0.169.0", home)
    home.sweep()
    assert home.json("show", "5605eadd")["title"] == "nightly-import"
    assert home.json("show", "01a2acf5")["title"] == "nightly-import"
    assert home.json("show", "55c13420")["title"] == "Name the new queue worker."
