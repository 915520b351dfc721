"""The prompt histories: what only they still have is kept, and nothing twice."""

import codecs
import shutil
from collections import Counter
from datetime import timedelta

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.support.histories import ClaudeHistory, CodexHistory, bury, converse, history_for
from tests.support.home import Home, append, by_key, said
from tests.support.local_only import including_local_only
from tests.support.transcripts import START, Claude, Codex, line

both = pytest.mark.parametrize("client", [Claude, Codex])
LATER = START + timedelta(hours=1)


def prompts(episodes):
    return [episode["user_message"] for episode in episodes]


@both
def test_the_prompts_of_a_deleted_session_are_kept(home, client):
    history = history_for(gone := client())
    converse(gone, history, "why walrus", "yes", "/review 12", "!ls", "yes", "/exit", "/clear")
    episodes = home.swept(history)
    assert said(episodes) == [(p, "") for p in ("why walrus", "yes", "/review 12", "!ls", "yes")]
    assert {(e["session_id"], e["client"], e["project"]) for e in episodes} == {
        (gone.id, "claude-code", "shop") if client is Claude else (gone.id, "codex", "unknown")
    }
    assert home.search("walrus")["total"] == 1
    assert home.json("show", gone.id)["title"] == "why walrus"
    home.assert_sound()


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "folder"),
    [("claude-2.1.358", ".claude/projects"), ("codex-0.169.0", ".codex/sessions")],
)
@pytest.mark.parametrize("has_pastes", [True, False])
def test_real_transcripts_that_turn_up_later_leave_nothing_of_their_history(
    client_homes, home, tmp_path, name, folder, has_pastes
):
    plain = Home(tmp_path / "plain")
    client_homes.copy(name, plain)
    next(plain.path.glob(".*/history.jsonl")).unlink()
    client_homes.copy(name, home)
    if not has_pastes:
        shutil.rmtree(home.path / ".claude/paste-cache", ignore_errors=True)
    (home.path / folder).rename(tmp_path / "away")
    early = [e for e in home.swept() if e["source_file"].endswith("history.jsonl")]
    assert "Why did the nightly import fail?" in prompts(early)
    is_whole = any("ERROR row 29" in prompt for prompt in prompts(early))
    assert is_whole == (has_pastes or "codex" in name)
    (tmp_path / "away").rename(home.path / folder)
    assert by_key(home.swept()).keys() == by_key(plain.swept()).keys()
    titles = [
        {(s["session_id"], s["title"], s["project"]) for s in each.json("sessions")["sessions"]}
        for each in (home, plain)
    ]
    assert titles[0] == titles[1]
    home.assert_sound()


@pytest.mark.slow
@settings(max_examples=20)
@given(
    client=st.sampled_from([Claude, Codex]),
    typed=st.lists(st.sampled_from(["yes", "go on", "?", "a\n b\nc", "合計"]), min_size=1),
    sweeps=st.lists(st.tuples(st.booleans(), st.floats(0, 1)), max_size=4),
)
def test_however_the_two_files_grow_each_prompt_is_stored_once(
    tmp_path_factory, client, typed, sweeps
):
    home, session = Home(tmp_path_factory.mktemp("home")), client()
    converse(session, history := history_for(session), *typed)
    for is_history, share in sorted(sweeps, key=lambda sweep: sweep[1]):
        file = history if is_history else session
        home.write(file.name, b"".join(file.lines()[: int(share * len(file.records))]))
        home.sweep()
    episodes = home.swept(session, history)
    assert Counter(prompts(episodes)) == Counter(typed)
    assert all(episode["response"] for episode in episodes)
    home.assert_sound()


@both
def test_a_history_of_sessions_that_are_stored_adds_nothing_to_the_archive(home, client):
    session = client()
    converse(session, history := history_for(session), "first", "second")
    session.tick()
    home.swept(session, history.typed(session, "/exit"))
    assert home.archived() == [bytes(session)]


@both
def test_prompts_after_the_last_sweep_of_a_deleted_transcript_are_kept(home, client):
    session = client()
    converse(session, history := history_for(session), "first")
    home.swept(session, history)
    converse(session, history, "never swept")
    (home.path / session.name).unlink()
    episodes = home.swept(history)
    assert [(e["user_message"], e["project"]) for e in episodes] == [
        ("first", "shop"),
        ("never swept", "shop"),
    ]


def test_a_prompt_that_never_left_the_queue_is_stored_once(home):
    session = Claude().turn("first", "Done.").queue("enqueue", content="and then")
    home.swept(ClaudeHistory().typed(session, "and then"))
    assert prompts(home.swept(session)) == ["first", "and then"]


@pytest.mark.parametrize("order", [1, -1])
def test_a_prompt_that_names_no_session_is_matched_by_folder_and_day(home, order):
    history, kept = ClaudeHistory(), Claude()
    converse(kept, history, "still here", named=False)
    converse(Claude(at=LATER), history, "long gone", named=False)
    for file in (kept, history)[::order]:
        episodes = home.swept(file)
    assert said(episodes) == [("still here", "Answer 1."), ("long gone", "")]
    assert prompts(home.json("show", episodes[1]["session_id"])["episodes"]) == ["long gone"]
    home.assert_sound()


def test_a_forgotten_prompt_does_not_come_back_for_want_of_a_session_id(home):
    history = ClaudeHistory()
    session = converse(Claude(), history, "the walrus plan", named=False)
    home.swept(session, history)
    bury(home, session.id)
    home.run("reindex")
    home.save(history.typed(Claude(at=LATER), "other", named=False))
    home.sweep("--all")
    assert prompts(home.dump()) == ["other"]
    assert b"walrus" not in b"".join(home.archived())


def test_pastes_are_filled_in_and_redacted(home):
    secret = "ghp_" + "aB3dE6gH9jK2mN5pQ8sT1vW4yZ7bC0eF3hJ6"
    home.write(
        ".claude/paste-cache/abc.txt", f"token {secret}\n<system-reminder>x</system-reminder>"
    )
    home.write(".claude/outside.txt", "not a paste")
    pastes = {
        "1": {"type": "text", "contentHash": "abc"},
        "2": {"type": "text", "content": "inline"},
        "3": {"type": "text", "contentHash": "../outside"},
        "4": {"type": "image", "content": "iVBORw0KGgo"},
    }
    words = "[Pasted text #1 +1 lines] and [Pasted text #2] and [Pasted text #3] [Image #4]"
    (episode,) = home.swept(ClaudeHistory().typed(Claude(), words, pastes))
    assert episode["user_message"].startswith("token [redacted:")
    assert episode["user_message"].endswith(
        "</system-reminder> and inline and [Pasted text #3] [Image #4]"
    )
    assert not any(each in home.everything_stored() for each in (secret.encode(), b"iVBOR"))
    shutil.rmtree(home.path / ".claude")
    home.assert_sound()


@both
def test_a_growing_and_trimmed_history_archives_each_line_once(home, client):
    session = client()
    history = history_for(session)
    for number in range(4):
        converse(session, history, f"prompt {number}")
        home.write(history.name, b"".join(history.lines()[-2:]))
        assert home.sweep()["episodes"] == 1
    assert home.archived() == [bytes(history)]
    assert (home.sweep()["unchanged"], home.sweep("--all")["episodes"]) == (1, 0)
    assert home.archived() == [bytes(history)]


@both
def test_forgetting_one_session_removes_its_lines_only_and_for_good(home, client):
    to_forget, other = client(), client(at=LATER)
    history = history_for(to_forget)
    converse(to_forget, history, "walrus one")
    converse(other, history, "otter one")
    home.swept(history)
    bury(home, to_forget.id)
    converse(to_forget, history, "walrus two")
    converse(other, history, "otter two")
    home.swept(history)
    home.sweep("--all")
    assert prompts(home.dump()) == ["otter one", "otter two"]
    assert home.archived() == [b"".join(history.lines()[1::2])]


def test_exclusions_hold_for_each_session_until_they_are_lifted(home):
    claude, codex = ClaudeHistory(), CodexHistory()
    converse(Claude("/srv/diary"), claude, "walrus of claude")
    converse(Claude("/srv/shop"), claude, "public")
    # Its history does not say where it ran.
    converse(Codex("/srv/diary"), codex, "walrus of codex")
    home.configure("[sources]\nexclude = diary\n")
    home.save(claude, codex)
    assert home.sweep()["excluded"] == 2
    assert prompts(home.swept(claude.typed(Claude(at=LATER), "more"))) == ["public", "more"]
    assert b"walrus" not in home.everything_stored()
    home.configure("")
    assert home.sweep()["episodes"] == 2


def test_local_only_holds_for_each_session(fleet):
    laptop, claude, codex = (
        including_local_only(fleet.join("laptop")),
        ClaudeHistory(),
        CodexHistory(),
    )
    laptop.add_settings("[sources]\nlocal_only = diary")
    converse(Claude("/srv/diary"), claude, "walrus")
    converse(Claude("/srv/shop"), claude, "public")
    converse(Codex("/srv/diary"), codex, "walrus")
    assert len(laptop.swept(claude, codex)) == 3
    held = fleet.holdings()
    assert [episode.user_message for episode in held["episodes"]] == ["public"]
    assert (len(held["sessions"]), len(held["archive"])) == (1, 1)


@both
@pytest.mark.parametrize("order", [1, -1])
def test_the_fleet_has_a_prompt_once_whichever_machine_comes_first(fleet, client, order):
    session = client()
    converse(session, history := history_for(session), "yes", "why", "yes")
    for host, file in (("laptop", session), ("server", history))[::order]:
        fleet.join(host).swept(file)
    held = fleet.holdings()
    assert sorted((e.user_message, bool(e.response)) for e in held["episodes"]) == [
        ("why", True),
        ("yes", True),
        ("yes", True),
    ]
    ((stored, count),) = held["sessions"]
    assert (stored.origin.host, count) == ("laptop", 3)


def test_bad_lines_are_reported_once_and_stay_on_record(home):
    session, history = Claude(), ClaudeHistory()
    first, second, third = (
        history.typed(session, words).lines()[-1] for words in ("one", "two", "three")
    )
    path = home.write(history.name, first + b"{cut\n" + line({"display": 7}) + second + third[:9])
    assert [problem["line"] for problem in home.sweep()["problems"]] == [2, 3, 5]
    append(path, third[9:])
    assert prompts(home.swept()) == ["one", "two", "three"]
    assert [problem["line"] for problem in home.sweep("--all")["problems"]] == [2, 3]


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_history_saved_on_windows_is_read_and_adds_nothing_twice(home, encoding):
    history = ClaudeHistory().typed(Claude(), "Größe").typed(Claude(at=LATER), "合計")
    saved = codecs.encode(bytes(history).decode().replace("\n", "\r\n"), encoding)
    home.write(history.name, saved)
    assert prompts(home.swept()) == ["Größe", "合計"]
    assert prompts(home.swept(history)) == ["Größe", "合計"]


def test_ingest_does_not_take_a_history_for_a_transcript(home):
    path = home.save(ClaudeHistory().typed(Claude(), "one"))
    assert "prompt history" in home.run("ingest", "claude-session", path, code=2).stderr
