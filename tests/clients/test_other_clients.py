"""What holds for every format of OpenCode, Gemini CLI, Cursor, Copilot CLI and Pi."""

import copy
import os
import tempfile

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from khipumaq.store.sqlite import open_store
from tests.clients.test_wrong_types import spoil
from tests.redaction.test_redaction import TOKEN
from tests.support.forgetting import PHRASE
from tests.support.histories import bury
from tests.support.home import Home, by_key, said
from tests.support.other_clients import (
    Copilot,
    Cursor,
    Gemini,
    GeminiDocument,
    Mirror,
    OpenCode,
    OpenCode2,
    OpenCodeTree,
    Pi,
    steps,
    unknown_kinds,
)

PLACED = [Gemini, GeminiDocument, OpenCode, OpenCode2, OpenCodeTree, Cursor, Copilot, Pi]
every = pytest.mark.parametrize("kind", [*PLACED, Mirror])
placed = pytest.mark.parametrize("kind", PLACED)


def fixing(session):
    session.user("why walrus").bash("make", "no rule", failed=True).reply("Repairing.")
    return session.bash("make all", "built").reply("Repaired.")


@every
def test_a_session_becomes_episodes(home, kind):
    episodes = home.swept(session := fixing(kind()))
    assert said(episodes) == [("why walrus", "Repairing."), ("why walrus", "Repaired.")]
    assert steps(episodes) == (
        [("make", "", False), ("make all", "", False)]
        if kind is Cursor
        else [("make", "no rule", True), ("make all", "built", False)]
    )
    assert {(e["session_id"], e["client"], e["project"]) for e in episodes} == {
        (session.id, kind.client, "unknown" if kind is Mirror else "shop")
    }
    assert home.search("walrus", "--client", kind.client)["total"]
    home.assert_sound()


@pytest.mark.parametrize("kind", [kind for kind in (*PLACED, Mirror) if kind is not Cursor])
def test_only_a_new_type_of_record_is_unknown(home, kind):
    home.swept(session := fixing(kind()))
    assert unknown_kinds(home) == set()
    if kind is OpenCode2:
        session.row("novel")
    elif isinstance(session, OpenCode):
        session.part(type="novel")
    else:
        session.add(type="novel", id="1")
    home.swept(session)
    assert [name.rpartition("/")[2] for name in unknown_kinds(home)] == ["novel"]


@pytest.mark.parametrize("kind", [OpenCode2, Copilot, Pi])
def test_a_fork_names_its_original_and_shares_its_history(home, kind):
    original = fixing(kind())
    fork = original.fork().turn("and seals", "Whiskers.")
    assert len(home.swept(fork)) == 3
    episodes = home.swept(original.turn("and carts", "Full."))
    assert [(e["session_id"], e["response"]) for e in episodes if e["response"] != "Full."] == [
        (original.id, "Repairing."),
        (original.id, "Repaired."),
        (fork.id, "Whiskers."),
    ]
    forks = {s["session_id"]: s["forked_from"] for s in home.json("sessions")["sessions"]}
    assert forks == {original.id: None, fork.id: original.id}
    home.assert_sound()


@every
def test_a_growing_session_has_one_chain_and_finishes_its_open_end(home, kind):
    session = kind().user("why walrus").bash("make")
    assert said(home.swept(session)) == [("why walrus", "")]
    episodes = home.swept(session.reply("Tusks.").turn("again", "Tusks."))
    assert said(episodes) == [("why walrus", "Tusks."), ("again", "Tusks.")]
    (chain,) = home.archived()
    assert chain.count(b"why walrus") == 1
    home.assert_sound()


@every
def test_a_sweep_with_nothing_new_reads_nothing(home, kind):
    home.swept(fixing(kind()))
    archived = home.archived()
    report = home.sweep()
    assert (report["files"], report["unchanged"]) == (0, 1)
    assert home.sweep("--all")["episodes"] == 0
    assert home.archived() == archived


@every
def test_a_rewritten_session_loses_and_doubles_nothing(home, kind):
    session = kind().turn("one", "First.")
    kept = len(session.records)
    home.swept(session.turn("two", "Abandoned."))
    del session.records[kept:]
    episodes = home.swept(session.turn("three", "Instead."))
    assert sorted(said(episodes)) == [
        ("one", "First."),
        ("three", "Instead."),
        ("two", "Abandoned."),
    ]
    home.assert_sound()


@every
def test_the_archive_alone_rebuilds_a_deleted_session(home, kind):
    episodes = home.swept(session := fixing(kind()))
    sessions = home.json("sessions")
    session.delete(home)
    assert home.swept() == episodes
    home.sql("DELETE FROM bodies")
    home.run("reindex")
    assert (by_key(home.dump()), home.json("sessions")) == (by_key(episodes), sessions)


@every
def test_a_secret_is_written_nowhere(home, tmp_path, kind):
    client = Home(tmp_path / "elsewhere")
    session = kind().user(f"use {TOKEN}").bash(f"echo {TOKEN}", TOKEN).reply(f"Used {TOKEN}.")
    session.title = f"About {TOKEN}"
    session.save(client)
    home.configure(
        f"[sources]\nclaude_code = {client.path}/.claude\ncursor = {client.path}/.cursor\n"
        f"gemini = {client.path}/.gemini\nopencode = {client.path}/.local/share/opencode\n"
        f"copilot = {client.path}/.copilot\npi = {client.path}/.pi/agent"
    )
    before = sorted(client.path.rglob("*"))
    assert home.sweep()["episodes"] == 1
    assert said(home.dump()) == [("use [redacted:github-token]", "Used [redacted:github-token].")]
    assert TOKEN.encode() not in home.everything_stored()
    assert sorted(client.path.rglob("*")) == before


@pytest.mark.slow
@placed
def test_an_excluded_project_stays_out_until_that_is_lifted(home, kind):
    home.configure("[sources]\nexclude = payroll")
    hidden, other = kind("/srv/payroll").turn("salaries", "High."), kind().turn("carts", "Full.")
    assert said(home.swept(hidden, other)) == [("carts", "Full.")]
    assert len(home.swept(hidden.turn("bonuses", "Low."))) == 1
    assert not any(b"salaries" in chain or b"bonuses" in chain for chain in home.archived())
    assert home.sweep()["files"] == 0
    home.configure("")
    assert len(home.swept()) == 3


@pytest.mark.slow
@every
def test_a_forgotten_session_leaves_alone_and_stays_out(home, kind):
    gone, other = kind().turn("walrus", "Tusks."), kind().turn("carts", "Full.")
    home.swept(gone, other)
    with open_store(home.store) as store:
        assert sorted(c.session_ids for c in store.chains()) == sorted([(gone.id,), (other.id,)])
    bury(home, gone.id)
    assert said(home.swept(gone.turn("more walrus", "Whiskers."))) == [("carts", "Full.")]
    assert home.sweep("--all")["problems"] == []
    assert [b"carts" in chain for chain in home.archived()] == [True]
    assert len(home.sql("SELECT 1 FROM positions")) == 1


@pytest.mark.parametrize("kind", [Gemini, OpenCode, OpenCode2, OpenCodeTree, Cursor, Pi])
def test_a_subagent_belongs_to_its_parent_and_goes_with_it(home, kind):
    parent = kind().turn("count them", "Two.")
    episodes = home.swept(parent, kind(parent=parent).turn("Count the files.", "There are 2."))
    assert sorted((e["session_id"], e["subagent"], e["response"]) for e in episodes) == [
        (parent.id, False, "Two."),
        (parent.id, True, "There are 2."),
    ]
    assert [session["title"] for session in home.json("sessions")["sessions"]] == ["count them"]
    bury(home, parent.id)
    assert (home.dump(), home.archived()) == ([], [])


@every
def test_restore_says_that_it_cannot(home, kind):
    home.swept(session := fixing(kind()))
    message = home.run("restore", session.id, "--yes", code=1).stderr
    assert f"it is of {kind.client}, and only Claude Code and Codex resume" in message
    assert "khipumaq show" in message


@pytest.mark.parametrize("kind", [Gemini, OpenCode, OpenCodeTree, Cursor, Mirror, Copilot, Pi])
@pytest.mark.parametrize("command", ["claude-session", "codex"])
def test_another_clients_parser_is_not_let_at_it(home, kind, command):
    path = fixing(kind()).save(home)
    assert "Run `khipumaq sweep`" in home.run("ingest", command, path, code=2).stderr
    assert len(home.swept()) == 2


@pytest.mark.parametrize(
    ("kind", "tool", "arguments"),
    [
        (Gemini, "mcp_khipumaq_search", {}),
        (OpenCode, "khipumaq_seen_error", {}),
        (OpenCode2, "execute", {"code": "return await tools.khipumaq.search({})"}),
        (Copilot, "khipumaq-seen_error", {}),
        (Pi, "codemode", {"code": "return await tools.mcp__khipumaq__search({})"}),
        (Pi, "mcp__khipumaq_search", {}),
        (Mirror, "khipumaq_search", {}),
        (Cursor, "CallMcpTool", {"server": "user-khipumaq", "toolName": "search"}),
    ],
)
def test_questions_to_khipumaq_are_not_indexed(home, kind, tool, arguments):
    session = kind().user("look back").tool(tool, "narwhal", **arguments)
    for command in ("seen-error", "predict", "topology", "about", "claims"):
        session.bash(f"khipumaq {command} narwhal", "narwhal", failed=True)
    home.swept(session.bash("cat beluga", "white").reply("Done."))
    assert (home.search("narwhal")["total"], home.search("beluga")["total"]) == (0, 1)
    with open_store(home.store) as store:
        (episode,) = store.episodes()
    assert [step.recalled for step in episode.steps] == [True] * 6 + [False]


@pytest.mark.parametrize(
    ("kind", "tool", "arguments"),
    [
        (Gemini, "replace", {"file_path": "a.py", "old_string": "x", "new_string": "y"}),
        (OpenCode, "edit", {"filePath": "a.py", "oldString": "x", "newString": "y"}),
        (OpenCode, "apply_patch", {"patchText": "*** Begin Patch\n*** Update File: a.py\n-x\n+y"}),
        (OpenCode2, "edit", {"path": "a.py", "oldString": "x", "newString": "y"}),
        (Copilot, "edit", {"path": "a.py", "old_str": "x", "new_str": "y"}),
        (Pi, "edit", {"path": "a.py", "edits": [{"oldText": "x", "newText": "y"}]}),
        (Cursor, "StrReplace", {"path": "a.py", "old_string": "x", "new_string": "y"}),
    ],
)
def test_an_edit_knows_its_path_and_its_lines(home, kind, tool, arguments):
    (episode,) = home.swept(kind().user("rename").tool(tool, **arguments).reply("Done."))
    (step,) = episode["steps"]
    assert step["paths"] == ["a.py"]
    assert step["edit"].endswith("-x\n+y")


@pytest.mark.parametrize(
    ("kind", "tool"), [(Gemini, "read_file"), (OpenCode, "read"), (Copilot, "view")]
)
def test_a_file_that_was_read_is_found_by_its_path_and_its_text(home, kind, tool):
    home.swept(kind().user("look").tool(tool, "narwhal", path="beluga.py"))
    found = [home.search(query)["hits"][0]["found_in"] for query in ("narwhal", "beluga.py")]
    assert found == ["file", "path"]


@every
def test_forget_leaves_no_byte_here_or_in_the_fleet(standin, kind):
    laptop, desktop = standin.join("laptop"), standin.join("desktop")
    session = kind().user(f"Use {PHRASE}").bash(f"login {PHRASE}", PHRASE, True).reply(PHRASE)
    laptop.swept(session.user(f"And {PHRASE}"), kind().turn("carts", "Full."))
    assert laptop.has_trace_of(PHRASE)
    assert {hit["client"] for hit in desktop.search(PHRASE)["hits"]} == {kind.client}
    laptop.run("forget", "--matching", PHRASE, "--yes")
    assert said(laptop.swept(session.reply(f"Still {PHRASE}."))) == [("carts", "Full.")]
    assert not laptop.has_trace_of(PHRASE)
    assert not standin.has_trace_of(PHRASE)
    assert desktop.search(PHRASE)["total"] == 0


@pytest.mark.parametrize(
    ("kind", "variable", "folder"),
    [
        (Gemini, "GEMINI_CLI_HOME", ""),
        (OpenCode, "XDG_DATA_HOME", ".local/share"),
        (OpenCode, "OPENCODE_DB", OpenCode.name),
        (Cursor, "CURSOR_DATA_DIR", ".cursor"),
        (Copilot, "COPILOT_HOME", ".copilot"),
        (Pi, "PI_CODING_AGENT_DIR", ".pi/agent"),
        (Pi, "PI_CODING_AGENT_SESSION_DIR", ".pi/agent/sessions/--srv-shop--"),
        (Mirror, "CLAUDE_CONFIG_DIR", ".claude"),
    ],
)
def test_a_folder_that_its_variable_moved_is_read(home, tmp_path, kind, variable, folder):
    fixing(kind()).save(elsewhere := Home(tmp_path / "elsewhere"))
    home.variables[variable] = str(elsewhere.path / folder)
    assert len(home.swept()) == 2


WORDS = st.sampled_from(["yes", "Größe \u2028 合計", "ls", "a\nb"])
DEEDS = st.lists(st.tuples(st.sampled_from(["user", "reply", "bash"]), WORDS, st.booleans()))


@pytest.mark.slow
@every
@settings(max_examples=12)
@given(deeds=DEEDS)
def test_sweeping_as_it_grows_gives_what_one_sweep_does(tmp_path, kind, deeds):
    often, once = (Home(tempfile.mkdtemp(dir=tmp_path)) for _ in range(2))
    session = kind().user("start")
    for deed, words, sweeps in deeds:
        getattr(session, deed)(words)
        if sweeps:
            often.swept(session)

    def content(home):
        return {e["key"]: (*said([e]), steps([e])) for e in home.swept(session)}

    whole = content(once)
    assert content(often) == whole
    assert sorted(reply for (_, reply), _ in whole.values() if reply) == sorted(
        words for deed, words, _ in deeds if deed == "reply"
    )
    assert sum(len(done) for _, done in whole.values()) == [d[0] for d in deeds].count("bash")
    often.assert_sound()


@pytest.mark.slow
@every
@settings(max_examples=25)
@given(data=st.data())
def test_no_shape_of_record_breaks_a_sweep(tmp_path, kind, data):
    home, session = Home(tempfile.mkdtemp(dir=tmp_path)), fixing(fixing(kind()))
    session.records = copy.deepcopy(session.records)
    for _ in range(8):
        record = session.records[data.draw(st.integers(0, len(session.records) - 1))]
        spoil(record["data"] if isinstance(session, OpenCode) else record, data.draw)
    session.turn("at last", "Whole.").save(home)
    reasons = [problem["reason"] for problem in home.sweep()["problems"]]
    assert not any("khipumaq failed" in reason for reason in reasons)
    assert ("at last", "Whole.") in said(home.dump())
    home.assert_sound()


@placed
def test_a_prompt_of_the_wrong_type_is_reported(home, kind):
    session = kind().user("one")
    record = session.records[-1]
    (part,) = [record["data"]] if "data" in record else record.get("message", record)["content"]
    part["content" if kind is Copilot else "text"] = 5
    session.reply("First.").save(home)
    (problem,) = home.sweep()["problems"]
    assert "has the wrong type" in problem["reason"]
    assert said(home.dump()) == [("", "First.")]


@every
def test_a_pipe_in_a_transcripts_place_is_reported_and_not_waited_for(home, kind):
    path = fixing(kind()).save(home)
    path.unlink()
    os.mkfifo(path)
    (problem,) = home.sweep()["problems"]
    assert "not a regular file" in problem["reason"]
