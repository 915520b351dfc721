"""`redact` on a machine that is alone."""

import json
import os
import pty
import shutil
import subprocess
import unicodedata
from pathlib import Path

import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from khipumaq.clients.steps import TEXT_LIMIT
from khipumaq.forget.matching import TextMatcher
from tests.support.checkout import Clone
from tests.support.client_homes import CLAUDE, CODEX, OTHERS
from tests.support.forgetting import PHRASE, cards, ids, leaking
from tests.support.histories import converse, history_for
from tests.support.home import Home, by_key, said
from tests.support.other_clients import (
    Copilot,
    Cursor,
    Gemini,
    OpenCode,
    OpenCode2,
    OpenCodeTree,
    Pi,
)
from tests.support.transcripts import Claude, Codex, fixing, fork_of

MARK = "[redacted:text]"
BADGE = "[redaction.patterns]\nbadge = zq[a-z]{9}gh\n"


def old_codex(**meta):
    return Codex(turn_ids=False, **meta)


def telling(session):
    session.turn("First", "One.").user(f"Use {PHRASE}").bash(f"login {PHRASE}", f"{PHRASE} is in")
    return session.reply(f"Tried {PHRASE}.").reply("It worked.").user(f"And {PHRASE} again")


def as_redacted(episodes, text=PHRASE, mark=MARK):
    return by_key(json.loads(json.dumps(episodes, ensure_ascii=False).replace(text, mark)))


def pending(home):
    """The commands that `doctor` advises for what is stored against today's settings."""
    checks = json.loads(home.run("doctor", "--json", code=1).stdout)["checks"]
    return [each["fix"].rpartition("khipumaq ")[2] for each in checks if each["name"] == "pending"]


def assert_gone(home, expected):
    assert not home.has_trace_of(PHRASE)
    assert by_key(home.dump()) == expected
    home.assert_sound()


@pytest.mark.slow
@pytest.mark.parametrize(
    "kind",
    [Claude, Codex, old_codex, OpenCode, OpenCode2, OpenCodeTree, Gemini, Cursor, Copilot, Pi],
)
def test_only_the_text_changes_and_it_stays_out(home, kind):
    session = telling(kind())
    expected = as_redacted(home.swept(session, Claude().turn("walrus", "Kept.")))
    answer = home.json("redact", "-", "--yes", input=f"{PHRASE}\n")
    assert (ids(answer), PHRASE in str(answer)) == ({session.id}, False)
    assert all(PHRASE.encode() in Path(file).read_bytes() for file in answer["files"])
    assert answer["files"]
    assert_gone(home, expected)
    assert home.search(PHRASE)["total"] == 0

    assert home.sweep("--all")["episodes"] == 0
    home.swept(session.reply(f"Again {PHRASE}."))
    assert not home.has_trace_of(PHRASE)
    assert said(home.dump()).count((f"And {MARK} again", f"Again {MARK}.")) == 1
    assert len(home.dump()) == len(expected)
    home.assert_sound()


@pytest.mark.parametrize("kind", [Codex, old_codex, Cursor])
def test_a_rewritten_file_doubles_nothing(home, kind):
    session = telling(kind())
    expected = as_redacted(home.swept(session))
    home.run("redact", PHRASE, "--yes")
    file = home.path / session.name
    file.write_bytes(b"".join(b" " + line for line in session.lines()))
    home.sweep()
    assert len(home.archived()) == 2
    assert_gone(home, expected)


@pytest.mark.slow
@pytest.mark.parametrize("kind", [Codex, old_codex])
@pytest.mark.parametrize("change", ["redact", "a new pattern", "both", "a pattern less"])
def test_a_fork_doubles_nothing_and_its_snapshot_agrees(home, tmp_path, kind, change):
    parent = telling(kind()).reply("Done.")
    home.configure(BADGE if change == "a pattern less" else "")
    keys = set(by_key(home.swept(parent)))
    home.configure(BADGE if change in ("a new pattern", "both") else "")
    if change in ("redact", "both"):
        home.run("redact", *[PHRASE] * (change == "redact"), "--yes")
    fork = kind(at=parent.now, forked_from_id=parent.id).replay(parent).turn("Next", "Fine.")
    episodes = home.swept(fork)
    assert said(e for e in episodes if e["key"] not in keys) == [("Next", "Fine.")]
    assert len(home.json("show", fork.id)["episodes"]) == len(keys) + 1
    home.assert_sound()

    home.run("snapshot", "export", tmp_path / "all")
    other = Home(tmp_path / "other")
    other.run("snapshot", "import", tmp_path / "all")
    assert set(by_key(other.dump())) == set(by_key(episodes))


def test_a_fork_that_goes_another_way_keeps_its_own_words(home):
    parent = Codex().turn("First", "One.")
    fork = Codex(at=parent.now, forked_from_id=parent.id).replay(parent)
    home.configure(BADGE)
    home.swept(parent.turn(f"Use {PHRASE}", "Done."))
    assert len(home.swept(fork.turn(f"Drop {PHRASE}", "Done."))) == 3


def test_messages_that_become_equal_stay_two(home):
    session = Codex().user("Which?").reply(f"It is {PHRASE}").reply(f"It is {PHRASE.upper()}")
    keys = set(by_key(home.swept(session)))
    home.run("redact", PHRASE, "--yes")
    home.run("redact", "Which", "--yes")
    assert said(home.dump()) == [(f"{MARK}?", f"It is {MARK}")] * 2
    assert set(by_key(home.dump())) == keys
    home.assert_sound()


def test_forks_subagents_histories_and_what_is_derived_follow(home):
    leak = leaking()
    history = history_for(leak)
    converse(leak, history, f"Typed {PHRASE}")
    fork, agent = fork_of(leak).reply("Forked."), Claude(session=leak.id, agent="a1")
    expected = as_redacted(home.swept(leak, fork, agent.turn("Brief", PHRASE), history))
    derived = cards(home)
    home.run("redact", PHRASE, "--yes")
    assert cards(home) == derived
    assert [row["title"] for row in home.json("sessions")["sessions"]] == [f"Use {MARK}"] * 2
    assert_gone(home, expected)


def test_a_text_goes_where_an_episode_or_a_title_cuts_it(home):
    half = TEXT_LIMIT // 2
    cuts = [f"{'.' * (half - short)} {PHRASE} {'.' * (half + 99)}" for short in range(15, 0, -3)]
    session = Claude().user(f"{'t' * 88} {PHRASE}")
    for output in cuts:
        session.bash("cat", output)
    assert PHRASE[:8] + "\\n[" in json.dumps(home.swept(session.reply("Read.")))
    home.run("redact", PHRASE, "--yes")
    assert PHRASE[:4] not in str([home.dump(), home.json("sessions")])
    home.assert_sound()


@pytest.mark.parametrize("kind", [Claude, Codex])
def test_the_session_can_be_restored_and_is_not_doubled_by_that(home, kind):
    session = telling(kind()).reply("Done.")
    expected = as_redacted(home.swept(session))
    home.run("redact", PHRASE, "--yes")
    (home.path / session.name).unlink()
    restored = Path(home.json("restore", session.id)["file"]).read_text()
    assert (f"Tried {MARK}." in restored, PHRASE in restored) == (True, False)
    home.sweep()
    assert set(by_key(home.dump())) == set(expected)


@pytest.mark.parametrize(
    "spelling",
    [
        "José García",
        unicodedata.normalize("NFD", "José García"),
        "JOSE GARCIA",
        "jose_garcia",
        "JoseGarcia",
        "José\nGarcía",
        "Ｊｏｓｅ Ｇａｒｃｉａ",
        "Jo\x1b[1msé\x1b[0m García",
    ],
)
@pytest.mark.parametrize("command", [["redact"], ["forget", "--ignore-case", "--matching"]])
def test_what_a_search_finds_is_found(home, spelling, command):
    session = Claude().user("ask").bash("ls", f"open {spelling}.pdf").reply("Ok.")
    home.swept(session, Claude().turn("Jose and the walrus", "Kept."))
    assert home.search('"José García"')["total"] == 1
    assert ids(home.json(*command, "José García", "--yes")) == {session.id}
    assert home.search("garcia")["total"] == 0
    outputs = [step["output"] for episode in home.dump() for step in episode["steps"]]
    assert outputs == [f"open {MARK}.pdf"] * (command == ["redact"])


@given(
    words=st.lists(st.text("abcéüñøßÉABC日本", min_size=2, max_size=6), min_size=2, max_size=3),
    form=st.sampled_from(["NFC", "NFD"]),
    gap=st.sampled_from([" ", "-", "\n", '" "', "\\", " \x1b[1m", "\N{NO-BREAK SPACE}"]),
    layers=st.lists(st.booleans(), max_size=2),
)
@example(words=["AA", "ÉA"], form="NFC", gap="\\", layers=[True])
@example(words=["AA", "ÉA"], form="NFC", gap="\\", layers=[True, True])
@example(words=["AA", "ÉA"], form="NFC", gap="\\", layers=[False, True])
def test_a_spelling_is_exactly_the_piece_that_holds_the_words(words, form, gap, layers):
    spelled = unicodedata.normalize(form, gap.join(words))
    for only_ascii in layers:
        spelled = json.dumps(spelled, ensure_ascii=only_ascii)[1:-1]
    matcher = TextMatcher(" ".join(words), ignore_case=True)
    line = json.dumps({"k": [f"({spelled})"]}).encode()
    for found in (matcher.spellings(f"ÿÿ → ({spelled}) ÿ"), matcher.spellings_in_lines(line)):
        assert found == {spelled}


def test_forget_tells_of_other_cases(home):
    home.swept(Claude().turn(PHRASE, "One."), Claude().turn(PHRASE.upper(), "Two."))
    answer = home.json("forget", "--matching", PHRASE, "--yes")
    assert "1 more session" in answer["notices"][0]
    assert "--ignore-case" in answer["notices"][0]


def test_another_case_inside_a_word_is_left(home):
    home.swept(Claude().turn("Ask Anna", "The savanna annals, said ANNA."))
    home.run("redact", "Anna", "--yes")
    assert said(home.dump()) == [(f"Ask {MARK}", f"The savanna annals, said {MARK}.")]


def test_a_folder_that_a_session_moved_to_loses_it(home):
    session = Claude().turn("One", "Two")
    session.cwd = f"/srv/{PHRASE}"
    home.swept(session.turn("Three", "Four"))
    home.run("redact", PHRASE, "--yes")
    home.swept(session.turn("Five", "Six"))
    assert not home.has_trace_of(PHRASE)
    assert len(home.dump()) == 3
    home.assert_sound()


def test_notes_claims_logs_and_paths_lose_it(home):
    shop = Clone.new(home)
    shop.commit("Start", {"CLAUDE.md": f"# Keys\n\nThe key is {PHRASE}.\n"})
    note = shop.json("remember", f"Rotate {PHRASE} monthly")["id"]
    claim = shop.json("claim", f"rotating {PHRASE}")["id"]
    shop.about("key")
    session = Claude(f"/srv/{PHRASE}").turn("One", "Two")
    home.write(session.name, bytes(session) + b"no JSON\n")
    answer = home.json("redact", PHRASE, "--yes")
    assert (answer["notes"], answer["claims"]) == ([note], [claim])
    assert not home.has_trace_of(PHRASE)
    assert [hit["snippet"] for hit in shop.json("search", "monthly")["hits"]] == [
        f"Rotate {MARK} monthly"
    ]
    assert [(e["project"], e["response"]) for e in home.dump()] == [(MARK, "Two")]
    home.swept(session.turn("Three", "Four"))
    assert not home.has_trace_of(PHRASE)
    home.assert_sound()


@pytest.mark.parametrize(("answer", "told"), [("n\n", ""), ("", "--yes")])
def test_it_shows_where_and_asks_first(home, answer, told):
    session = Claude().turn("Log in", f"Used {PHRASE} for it.")
    before = home.swept(session)
    result = home.run("redact", PHRASE, input=answer, code=1)
    for words in (session.id[:8], f"Used {MARK} for it.", "1 place in 1 session?", told):
        assert words in result.stderr
    assert PHRASE not in result.output
    assert home.dump() == before
    assert PHRASE in str(home.swept(Claude().turn(PHRASE, "Still read.")))


def test_a_text_that_is_not_stored_yet_is_kept_out(home):
    assert "kept out of whatever" in home.run("redact", PHRASE, input="y\n").stdout
    home.configure("[redaction]\nenabled = no\n")
    assert said(home.swept(Claude().turn(PHRASE, "Read."))) == [(MARK, "Read.")]


def test_a_new_pattern_rewrites_nothing_until_redact_has_shown_it(home):
    episodes = home.swept(session := telling(Codex()))

    assert pending(home) == []
    home.configure(BADGE)
    home.sweep("--all")
    expected = as_redacted(episodes, mark="[redacted:badge]")
    assert (by_key(home.dump()), home.has_trace_of(PHRASE)) == (expected, True)
    assert pending(home) == ["redact"]
    asked = home.run("redact", input="n\n", code=1).stderr
    assert ("Use [redacted:badge]" in asked, PHRASE in asked) == (True, False)
    home.configure("")
    assert home.dump() == episodes

    home.configure(BADGE)
    answer = home.json("redact", "--yes")
    assert answer["files"] == [str(home.path / session.name)]
    assert pending(home) == []
    assert "nothing to redact" in home.run("redact").stdout
    home.configure("")
    assert_gone(home, expected)


def test_a_new_exclusion_removes_nothing_until_redact_has_shown_it(home):
    visitor = Claude().turn("One", "Two")
    visitor.cwd = "/srv/web1"
    near, leak = Claude("/srv/web2").turn("walrus", "Kept."), leaking("/srv/web1")
    home.swept(leak, near, visitor.turn("Three", "Four"))
    home.configure("[sources]\nexclude = web1\n")
    assert pending(home) == ["redact", f"forget {visitor.id}"]
    asked = home.run("redact", input="n\n", code=1).stderr
    assert (leak.id[:8] in asked, "Forget 1 session?" in asked) == (True, True)
    assert home.has_trace_of(PHRASE)
    assert [row["session_id"] for row in home.json("redact", "--yes")["excluded"]] == [leak.id]
    assert not home.has_trace_of(PHRASE)
    assert pending(home) == [f"forget {visitor.id}"]


@pytest.mark.parametrize("start", ["Tr0ub" + "4dor", "walrus"])
def test_what_a_rule_or_an_earlier_redact_left_of_a_text_goes(home, start):
    home.swept(Claude().turn(f"{'DB_PASSWORD=' * (start != 'walrus')}{start} {PHRASE} x", "Read."))
    if start == "walrus":
        home.run("redact", start, "--yes")
    assert (home.has_trace_of(start), home.has_trace_of(PHRASE)) == (False, True)
    home.run("redact", f"{start} {PHRASE}", "--yes")
    assert not home.has_trace_of(PHRASE)
    assert home.dump()[0]["user_message"].endswith(f"{MARK} x")


def test_several_lines_are_found_behind_line_numbers_and_in_a_patch(home):
    lines = ["apple walrus mango", f"tiger {PHRASE} cloud"]
    read = Claude().user("Read").tool("Read", f"     1\t{lines[0]}\n     2\t{lines[1]}\n")
    patch = {"structuredPatch": [{"lines": [f"+{line}" for line in lines]}]}
    edit = Claude().user("Edit").call("1", "Edit").result("1", "Ok", toolUseResult=patch)
    home.swept(read, edit)
    assert ids(home.json("redact", "-", "--yes", input="\n".join(lines))) == {read.id, edit.id}
    assert not home.has_trace_of(PHRASE)


def test_a_long_word_goes_in_any_case_wherever_it_stands(home):
    home.swept(Claude().turn("One", f"my%20{PHRASE.upper()} and db{PHRASE.title()}2"))
    home.run("redact", PHRASE, "--yes")
    assert said(home.dump()) == [("One", f"my%20{MARK} and db{MARK}2")]


def test_digits_inside_an_id_are_no_text_that_is_left(home):
    home.swept(Claude(session="a4821b").turn("The PIN is 4821", "Noted."))
    assert home.json("redact", "4821", "--yes")["notices"] == []


@pytest.mark.parametrize("harm", ["lost", "damaged"])
def test_a_backup_that_was_away_brings_back_all_but_the_text(home, harm):
    disk = home.path / "disk"
    home.configure(f"[backup]\nfolder = {disk}\n")
    home.swept(session := Claude().turn("walrus", "Kept."))
    expected = as_redacted(home.swept(session.turn(f"Use {PHRASE}", "Used.")))
    (home.path / session.name).unlink()
    disk.rename(home.path / "away")
    if harm == "damaged":
        home.sql("UPDATE chunks SET data = x'00' WHERE rowid = (SELECT min(rowid) FROM chunks)")
    assert "Could not reach the backup" in str(home.json("redact", PHRASE, "--yes")["notices"])
    if harm == "lost":
        home.store.unlink()
    (home.path / "away").rename(disk)
    home.sweep()
    # Into the folder that is searched for traces.
    shutil.copytree(disk, home.store.with_name("looked-into"))
    assert any(b'"content":"walrus"' in lines for lines in home.archived())
    assert_gone(home, expected)


@pytest.mark.parametrize("agent", [{}, {"CLAUDECODE": "1"}])
def test_only_a_persons_terminal_is_shown_what_a_rule_would_replace(home, agent):
    home.variables |= agent
    home.swept(Claude().turn("Log in", f"Used {PHRASE}."))
    home.configure(BADGE)
    ours, theirs = pty.openpty()
    assert home.start("redact", stdin=subprocess.DEVNULL, stderr=theirs).wait() == 1
    os.close(theirs)
    shown = b""
    while b"Nothing was redacted" not in shown:
        shown += os.read(ours, 2**16)
    os.close(ours)
    assert (PHRASE.encode() in shown) == (not agent)


def test_a_value_that_is_learned_later_leaves_the_sessions_before(home):
    value = "Vq7" + "mZk2RwT9xLp4"
    home.swept(Claude().turn("Connect", f"Connected as app / {value}."))
    home.swept(Claude().user("Show").bash("cat .env", f"DB_PASSWORD={value}").reply("Shown."))
    assert (value in str(home.dump()), home.has_trace_of(value)) == (False, True)
    assert len(home.json("redact", "--yes")["sessions"]) == 1
    assert not home.has_trace_of(value)
    assert not home.has_trace_of(value.lower())


def test_an_old_snapshot_or_copy_of_the_store_brings_nothing_back(home, tmp_path):
    expected = as_redacted(home.swept(telling(Codex()), fixing(Claude().user("Fix"), PHRASE)))
    home.run("snapshot", "export", tmp_path / "old")
    shutil.copy(home.store, tmp_path / "old.db")
    home.run("redact", PHRASE, "--yes")
    home.run("snapshot", "import", tmp_path / "old")
    assert len(home.archived()) == 2
    assert_gone(home, expected)
    shutil.copy(tmp_path / "old.db", home.store)
    assert by_key(home.dump()) == expected
    home.sweep()
    assert_gone(home, expected)
    shutil.rmtree(home.store.parent)
    home.sweep()
    assert not home.has_trace_of(PHRASE)


def test_other_sessions_are_not_written_again(home):
    home.swept(leak := leaking(), *(Claude().turn("walrus", str(n)) for n in range(3)))
    others = "SELECT seq, key FROM episodes WHERE session_id != ?"
    before = home.sql(others, leak.id)
    home.run("redact", PHRASE, "--yes")
    assert home.sql(others, leak.id) == before


@pytest.mark.slow
@pytest.mark.parametrize("name", CLAUDE + CODEX + OTHERS)
def test_the_real_clients_sessions_keep_their_keys(home, client_homes, name):
    client_homes.copy(name, home)
    home.sweep()
    before = home.dump()
    text = max((episode["response"] for episode in before), key=len)[:20].strip()
    home.run("redact", text, input="y\n")
    assert text not in str(home.dump())
    assert [(e["key"], e["turn"]) for e in home.dump()] == [(e["key"], e["turn"]) for e in before]
    assert home.sweep("--all")["episodes"] == 0
    home.assert_sound()


def test_a_text_that_is_an_id_stays_and_is_told_of(home):
    home.swept(session := Claude().turn("One", "Two"))
    result = home.run("redact", session.records[0]["uuid"], "--yes")
    assert "still stands in 1 session" in result.stdout
    home.assert_sound()


@pytest.mark.slow
@pytest.mark.parametrize(
    ("words", "code", "told"),
    [
        (["abc"], 2, "under 4 bytes"),
        ([""], 2, "under 4 bytes"),
        (["x" * 70_000], 2, "over 64 KiB"),
        ([PHRASE, "--url", "http://127.0.0.1:1"], 2, "--everywhere"),
        (["message"], 1, "in most sessions"),
        (["walrus"], 1, "in most sessions"),
    ],
)
def test_bad_input_changes_nothing(home, words, code, told):
    before = home.swept(*(Codex().turn("walrus", str(n)) for n in range(11)))
    assert told in home.run("redact", *words, "--yes", code=code).stderr
    assert home.dump() == before
    assert len(home.swept(Codex().turn("walrus message", "Read."))) == 12


def test_a_text_by_which_a_transcript_is_read_is_refused(home):
    before = home.swept(OpenCode().turn("walrus", "Done."))
    assert "a part of the format" in home.run("redact", "text", "--yes", code=1).stderr
    assert home.dump() == before
    assert len(home.swept(OpenCode().turn("narwhal", "Read."))) == 2
