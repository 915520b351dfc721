"""`forget` on a machine that is alone."""

import json
import shutil
import sqlite3
from contextlib import closing
from itertools import permutations

import pytest
from hypothesis import given
from hypothesis import strategies as st

from khipumaq.clients.steps import TEXT_LIMIT
from khipumaq.forget.matching import TextMatcher
from khipumaq.model import Batch, Card
from khipumaq.store.contract import HERE, day
from khipumaq.store.sqlite import open_store
from khipumaq.store.sqlite.connection import StoreFile
from tests.support.checkout import Clone
from tests.support.client_homes import CLAUDE, CODEX, OTHERS
from tests.support.forgetting import PHRASE, cards, ids, leaking, notes, put_note
from tests.support.histories import converse, history_for
from tests.support.home import append, said
from tests.support.other_clients import Mirror, OpenCode
from tests.support.transcripts import Claude, Codex, fixing, fork_of


@pytest.fixture
def leak(home):
    leak = leaking()
    home.swept(leak, Claude().turn("walrus", "Kept."), Codex("/srv/api").turn("narwhal", "Too."))
    assert home.has_trace_of(PHRASE)
    return leak


def assert_only_the_leak_is_gone(home):
    assert not home.has_trace_of(PHRASE)
    assert sorted(said(home.dump())) == [("narwhal", "Too."), ("walrus", "Kept.")]
    assert home.search("walrus")["total"] == 1
    home.assert_sound()


def test_a_session_is_in_no_byte_and_no_sweep_brings_it_back(home, leak):
    assert ids(home.json("forget", leak.id[:8], "--yes")) == {leak.id}
    assert not home.has_trace_of(PHRASE)
    assert leak.id not in (home.path / ".local/state/llm-memory/events.jsonl").read_text()
    append(home.save(leak.reply(f"More {PHRASE}")), f"{PHRASE} is no JSON\n".encode())
    assert home.sweep("--all")["problems"] == []
    assert_only_the_leak_is_gone(home)
    assert "already" in home.json("forget", leak.id, "--yes")["notices"][0]


def test_bytes_go_that_sqlite_was_not_told_to_overwrite(home, leak):
    with closing(sqlite3.connect(home.store, isolation_level=None)) as db:
        db.execute("PRAGMA secure_delete = OFF")
        db.execute("CREATE TABLE once AS SELECT ?", [PHRASE * 50_000])
        db.execute("DROP TABLE once")
    # As if another stemmer had made the terms, which FTS5 can then not be told to delete.
    home.sql("UPDATE episodes SET terms_crc = 0")
    home.run("forget", leak.id, "--yes")
    assert_only_the_leak_is_gone(home)


@pytest.mark.parametrize(("answer", "told"), [("n\n", ""), ("\n", ""), ("", "--yes")])
def test_it_lists_and_asks_first(home, leak, answer, told):
    result = home.run("forget", leak.id, "--json", input=answer, code=1)
    assert result.stdout == ""
    for words in (leak.id[:8], "1 session (2 episodes)", "Nothing was forgotten", told):
        assert words in result.stderr
    # On a terminal, the Enter of an answer ends the question's line.
    assert answer or "[y/N] \n" in result.stderr
    assert len(home.dump()) == 4
    assert ids(home.json("forget", leak.id, input="y\n")) == {leak.id}
    assert_only_the_leak_is_gone(home)


def test_a_text_comes_from_standard_input_and_is_never_shown(home, leak):
    unswept = Codex().user("ask").bash("cat key", f"é {PHRASE}").reply("Read.")
    home.save(unswept)
    put_note(home, f"The key is {PHRASE}")
    put_note(home, "Prices are Decimal", "n2")
    result = home.run("forget", "--matching", "-", "--yes", input=f"{PHRASE}\n")
    assert "Forgot 2 sessions (3 episodes) and 1 note." in result.output
    assert PHRASE not in result.output
    assert notes(home) == ["Prices are Decimal"]
    assert_only_the_leak_is_gone(home)


def test_a_text_is_found_where_only_the_archive_has_it(home):
    filler = "." * (TEXT_LIMIT // 2)
    long = Claude().user("ask").bash("cat", f"{filler} {PHRASE} {filler}").reply("Ok")
    no_episode = Claude().add(type="summary", summary=PHRASE)
    assert PHRASE not in str(home.swept(long, no_episode))
    assert ids(home.json("forget", "--matching", PHRASE, "--yes")) == {long.id, no_episode.id}
    assert not home.has_trace_of(PHRASE)


def test_case_counts_unless_it_is_ignored(home, leak):
    assert "nothing to forget" in home.run("forget", "--matching", PHRASE.upper()).stdout
    home.run("forget", "--matching", PHRASE.upper(), "--ignore-case", "--yes")
    assert_only_the_leak_is_gone(home)


@given(
    text=st.text(st.characters(codec="utf-8"), min_size=4).filter(lambda t: len(t.strip()) >= 4),
    layers=st.lists(st.booleans(), min_size=1, max_size=3),
    is_go=st.booleans(),
)
def test_a_text_is_found_however_json_spells_it(text, layers, is_go):
    line = f"before {text} after"
    for only_ascii in layers:
        line = json.dumps({"k": line}, ensure_ascii=only_ascii)
    if is_go and "\\" not in line:
        line = line.replace("<", "\\u003c").replace("/", "\\/")
    assert TextMatcher(text).is_in_bytes(line.encode())
    assert not TextMatcher(text + PHRASE).is_in_bytes(line.encode())


def test_escapes_and_colours_do_not_hide_a_text():
    assert TextMatcher("a<b/😀c").is_in(r'"a\u003cb\/\ud83d\ude00c"')
    assert TextMatcher("walrus").is_in(r'"wal\u001b[1mrus"')
    assert TextMatcher("walrus-tusk").hidden_in("The key is walrus-t…") == "[holds the text]"


@pytest.mark.parametrize("kind", [Claude, Codex])
@pytest.mark.parametrize("has_transcript", [True, False])
def test_a_prompt_history_does_not_keep_a_session_or_bring_it_back(home, kind, has_transcript):
    leak, kept = kind(), kind()
    history = history_for(leak)
    converse(leak, history, f"Use {PHRASE}")
    converse(kept, history, "walrus")
    home.swept(history)
    if has_transcript:
        home.swept(leak)
    home.run("forget", leak.id, "--yes")
    converse(leak, history, f"Again {PHRASE}")
    home.save(history)
    home.sweep("--all")
    assert (home.has_trace_of(PHRASE), said(home.dump())) == (False, [("walrus", "")])
    home.assert_sound()


def test_prompts_that_name_no_session_go_with_the_session_that_replaced_them(home):
    history = history_for(leak := Claude())
    converse(leak, history, f"Use {PHRASE}", named=False)
    home.swept(history)
    home.swept(leak)
    home.run("forget", leak.id, "--yes")
    home.sweep("--all")
    assert not home.has_trace_of(PHRASE)
    home.assert_sound()


@pytest.mark.parametrize("is_mirror_first", [True, False])
def test_an_opencode_session_goes_with_its_mirror_and_its_subagents(home, is_mirror_first):
    leak = OpenCode().turn(f"Use {PHRASE}", "Done.")
    child = OpenCode(parent=leak).turn(f"Try {PHRASE}", "Tried.")
    mirrors = [Mirror(leak).user(f"Use {PHRASE}"), Mirror(child).user(f"Try {PHRASE}")]
    for files in (mirrors, [leak, child]) if is_mirror_first else ([leak, child], mirrors):
        home.swept(*files)
    home.run("forget", leak.id, "--yes")
    home.sweep("--all")
    assert not home.has_trace_of(PHRASE)
    home.assert_sound()


def test_a_text_leaves_notes_in_any_state_ended_claims_and_the_repositorys_cache(home):
    shop = Clone.new(home)
    shop.commit("Start", {"CLAUDE.md": f"# Keys\n\nThe key is {PHRASE}.\n"})
    first = shop.json("remember", f"Use {PHRASE}")["id"]
    shop.json("remember", "Use the vault", "--supersedes", first)
    ended = shop.json("claim", f"rotating {PHRASE}")["id"]
    shop.run("done")
    shop.run("claim", "refunds")
    assert PHRASE in str(shop.about("key"))
    answer = home.json("forget", "--matching", PHRASE, "--yes")
    assert (answer["notes"], answer["claims"]) == ([first], [ended])
    assert not home.has_trace_of(PHRASE)
    assert [note["text"] for note in shop.json("notes", "--all")["notes"]] == ["Use the vault"]
    assert [claim["subject"] for claim in shop.json("claims")["claims"]] == ["refunds"]


def test_a_note_that_is_forgotten_by_its_id_is_in_no_byte(home):
    shop = Clone.new(home)
    with open_store(home.store, create=True) as idle_reader:
        shop.run("remember", "--forget", shop.json("remember", f"Use {PHRASE}")["id"])
        assert idle_reader.keys("", 1) == []
        assert not home.has_trace_of(PHRASE)


def test_a_project_goes_with_its_name(home):
    sessions = [Claude(f"/srv/{PHRASE}").turn("One", "Two"), Codex(f"/srv/{PHRASE}").turn("3", "4")]
    home.swept(*sessions, Claude().turn("walrus", "Kept."))
    home.search("one", "--scope", PHRASE)
    assert ids(home.json("forget", "--project", PHRASE, "--yes")) == {s.id for s in sessions}
    assert not home.has_trace_of(PHRASE)
    assert said(home.dump()) == [("walrus", "Kept.")]


def test_a_name_that_two_projects_share_is_refused(home):
    for owner in ("ann", "bo"):
        git = {"repository_url": f"https://example.com/{owner}/api.git"}
        home.swept(Codex(f"/srv/{owner}/api", git=git).turn(owner, "Done."))
    assert "ann/api, bo/api" in home.run("forget", "--project", "api", "--yes", code=1).stderr
    home.run("forget", "--project", "ann/api", "--yes")
    assert said(home.dump()) == [("bo", "Done.")]


def test_forks_and_subagents_go_with_their_session(home, leak):
    fork = fork_of(leak).reply("Forked.")
    second = fork_of(fork).turn("On", "And on.")
    home.swept(fork, second, Claude(session=leak.id, agent="a1").turn("Brief", PHRASE))
    answer = home.json("forget", leak.id, "--yes")
    assert ids(answer) == {leak.id, fork.id, second.id}
    assert [bool(row["fork_of"]) for row in answer["sessions"]] == [False, True, True]
    assert_only_the_leak_is_gone(home)


@pytest.mark.slow
@pytest.mark.parametrize("order", list(permutations(range(4)))[::3])
def test_a_fork_takes_no_sibling_or_ancestor_whichever_was_read_first(home, order):
    root = Claude().turn("Root", "One")
    left, right = fork_of(root).turn("Left", "Two"), fork_of(root).turn("Right", "Three")
    family = [root, left, right, leaf := fork_of(left).turn("Leaf", "Four")]
    for number in order:
        home.swept(family[number])
    for asked, taken in ((root, family), (left, [left, leaf]), (right, [right]), (leaf, [leaf])):
        listed = home.run("forget", asked.id, input="n\n", code=1).stderr.splitlines()[:-1]
        assert {line[:18] for line in listed} == {each.id[:18] for each in taken}
    home.run("forget", left.id, "--yes")
    assert sorted(said(home.dump())) == [("Right", "Three"), ("Root", "One")]
    home.assert_sound()


def test_a_resumed_session_of_an_early_claude_code_does_not_take_the_one_before(home, client_homes):
    client_homes.copy("claude-1.0.92", home)
    files = {path: path.read_bytes() for path in home.path.glob(".claude/projects/*/*.jsonl")}
    first, second, third = (
        next(path for path in files if path.name.startswith(start))
        for start in ("e378778a", "0fd6ce65", "818716f8")
    )
    first.unlink()
    second.unlink()
    for path in (third, second, first):
        path.write_bytes(files[path])
        home.sweep()
    assert ids(home.json("forget", second.stem, "--yes")) == {second.stem, third.stem}


def test_a_word_of_the_format_does_not_empty_the_store_unasked(home):
    home.swept(*(Claude().turn("One", str(n)) for n in range(11)))
    refusal = home.run("forget", "--matching", "session", "--yes", code=1).stderr
    assert ("in most sessions (11)" in refusal, len(home.dump())) == (True, 11)
    home.run("forget", "--matching", "session", input="y\n")
    assert home.dump() == []


@pytest.mark.parametrize("ending", ["a reply", "steps"])
def test_a_fork_goes_alone_and_leaves_none_of_its_words_in_its_parent(home, ending):
    parent = fixing(Claude().user("One"), "yaml").reply("Two").user("Open")
    before, derived = home.swept(parent), cards(home)
    fork = fixing(fork_of(parent), PHRASE)
    home.swept(fork.reply(PHRASE) if ending == "a reply" else fork)
    assert ids(home.json("forget", fork.id, "--yes")) == {fork.id}
    assert not home.has_trace_of(PHRASE)
    assert (home.dump(), cards(home)) == (before, derived)
    home.assert_sound()


@pytest.mark.slow
@pytest.mark.parametrize("name", CLAUDE + CODEX + OTHERS)
def test_the_real_clients_sessions_go_one_by_one(home, client_homes, name):
    client_homes.copy(name, home)
    home.sweep()
    while sessions := home.json("sessions")["sessions"]:
        assert sessions[0]["session_id"] in ids(
            home.json("forget", sessions[0]["session_id"], "--yes")
        )
        home.run("check")
    assert (home.dump(), home.sweep("--all")["episodes"]) == ([], 0)


def test_a_restored_store_forgets_again(home, leak, tmp_path):
    put_note(home, PHRASE)
    home.run("snapshot", "export", tmp_path / "old")
    shutil.copy(home.store, tmp_path / "backup.db")
    home.run("forget", "--matching", PHRASE, "--yes")
    shutil.copy(tmp_path / "backup.db", home.store)
    assert "is there again" in home.run("check", code=1).stdout
    home.sweep()
    assert_only_the_leak_is_gone(home)
    home.store.unlink()
    home.sweep()
    home.run("snapshot", "import", tmp_path / "old")
    assert_only_the_leak_is_gone(home)


def has_residue(home):
    with open_store(home.store) as store:
        return store.inspection.has_residue()


@pytest.mark.parametrize("command", ["sweep", "check"])
def test_a_forget_that_is_cut_off_is_finished_later(home, leak, monkeypatch, command):
    def interrupt(database, seconds):
        raise KeyboardInterrupt

    with monkeypatch.context() as patch:
        patch.setattr(StoreFile, "empty_log", interrupt)
        home.run("forget", leak.id, "--yes", code=1)
    assert has_residue(home)
    home.run(command)
    assert not has_residue(home)
    assert PHRASE.encode() not in home.store.read_bytes()
    home.sweep()
    assert_only_the_leak_is_gone(home)


def test_a_reader_that_holds_the_bytes_is_reported(home, leak, monkeypatch):
    monkeypatch.setattr("khipumaq.forget.purge.READER_SECONDS", 0.05)
    with open_store(home.store) as reader:
        with reader.snapshot():
            reader.keys("", 1)
            assert "Another program" in home.json("forget", leak.id, "--yes")["notices"][0]
        assert PHRASE.encode() in home.store.read_bytes()
        home.sweep()
        assert not home.has_trace_of(PHRASE)


def test_cards_go_with_their_session_and_pulled_ones_when_given_back(home, leak):
    def card(name, session_id):
        return Card("fix", name, HERE, day(1), 1, PHRASE.encode(), session_id, (PHRASE,))

    with open_store(home.store, create=True) as store:
        store.put(Batch(cards=[card("own", leak.id)]))
        store.keep_pulled("fix", [card("theirs", "elsewhere")])
        home.run("forget", leak.id, "--yes")
        assert home.has_trace_of(PHRASE)
        store.keep_pulled("fix", [], ["theirs"])
        assert not home.has_trace_of(PHRASE)


@pytest.mark.parametrize(
    ("words", "code", "told"),
    [
        ([], 2, "one of"),
        (["abc", "--project", "shop"], 2, "one of"),
        ([""], 2, "empty"),
        (["--matching", " a  "], 2, "under 4 bytes"),
        (["--matching", "x" * 70_000], 2, "over 64 KiB"),
        (["--renew"], 2, "--everywhere"),
        (["abc", "--url", "http://127.0.0.1:1"], 2, "--everywhere"),
        (["nothing"], 1, "No session starts"),
        (["--project", "shpo"], 1, "Nearest: shop"),
        (["--project", "all"], 1, "no project"),
        (["--project", " "], 2, "empty"),
    ],
)
def test_bad_input_removes_nothing(home, leak, words, code, told):
    assert told in home.run("forget", *words, "--yes", code=code).stderr
    assert len(home.dump()) == 4


def test_an_ambiguous_id_is_refused(home):
    home.swept(*(Claude(session=f"same-{n}").turn("One", str(n)) for n in range(2)))
    assert "ambiguous" in home.run("forget", "same", "--yes", code=1).stderr
