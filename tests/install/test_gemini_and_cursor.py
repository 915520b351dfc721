"""The hooks of Gemini CLI and Cursor: how they are wired, and what each event does."""

import json
from concurrent.futures import ThreadPoolExecutor

import pytest

from khipumaq.clients import hooks
from khipumaq.clients.wiring import jsonc
from khipumaq.system import spool
from tests.support.home import append, said
from tests.support.other_clients import Cursor, Gemini

GEMINI, CURSOR, CLAUDE = ".gemini/settings.json", ".cursor/hooks.json", ".claude/settings.json"
THEIRS = {"type": "command", "command": "say done"}
FILES = {
    GEMINI: ("gemini", "AfterAgent", {"hooks": [THEIRS]}),
    CURSOR: ("cursor", "stop", THEIRS),
}


@pytest.mark.parametrize("file", FILES)
def test_the_persons_hooks_and_comments_stay(home, file):
    client, event, theirs = FILES[file]
    before = (
        f'// Mine.\n{{\n  "hooks": {{\n    "{event}": [{json.dumps(theirs)},], // Loud.\n  }},\n}}'
    )
    path = home.write(file, before)
    assert "hooks" in home.install()["clients"][client]
    first, ours = jsonc.loads(wired := path.read_text())["hooks"][event]
    assert (first, f"khipumaq hook {client}" in str(ours)) == (theirs, True)
    assert "// Mine." in wired
    assert "// Loud." in wired
    assert not home.install()["changed"]
    assert client not in home.doctor()
    home.run("uninstall")
    assert path.read_text() == before


@pytest.mark.slow
@pytest.mark.parametrize("file", FILES)
def test_a_file_that_was_edited_since_is_repaired_and_loses_only_our_hooks(home, file):
    client, event, theirs = FILES[file]
    home.have(file.partition("/")[0])
    home.install()
    settings = home.read(file)
    (ours,) = settings["hooks"][event]
    older = json.loads(json.dumps(ours).replace(" -m ", " -X old -m "))
    settings["hooks"][event] = [older, theirs, ours]
    home.write(file, json.dumps(settings))
    assert "hooks" in home.doctor(code=1)[client]["detail"]
    home.install()
    assert home.read(file)["hooks"][event] == [ours, theirs]
    home.run("uninstall")
    assert home.read(file)["hooks"] == {event: [theirs]}


def test_each_gets_its_own_form_and_uninstall_leaves_no_file(home):
    home.have(".gemini", ".cursor")
    home.install()
    assert home.read(CURSOR)["version"] == 1
    assert home.read(CURSOR)["hooks"]["stop"][0]["timeout"] == 10
    assert home.read(GEMINI)["hooks"]["AfterAgent"][0]["hooks"][0]["timeout"] == 10_000
    home.run("uninstall")
    assert home.files() == {}


@pytest.mark.parametrize("config", [{"enabled": False}, {"disabled": ["khipumaq"]}])
def test_doctor_names_a_setting_that_turns_geminis_hooks_off(home, config):
    home.write(GEMINI, json.dumps({"hooksConfig": config}))
    home.install()
    assert f"hooksConfig.{next(iter(config))}" in home.doctor(code=1)["gemini"]["detail"]


def in_cursor(home, event, file=CURSOR, **fields):
    """Run a hook as Cursor does. It calls Claude Code's by its own names for the events."""
    given = {"conversation_id": "c1", "cursor_version": "3.1", "workspace_roots": ["/srv/shop"]}
    listed = event if file == CURSOR else event[0].upper() + event[1:]
    return home.fire(listed, file=file, hook_event_name=event, **given | fields)


@pytest.mark.parametrize("event", ["AfterAgent", "SessionEnd"])
def test_gemini_stores_its_session_with_its_subagents(home, event):
    home.have(".gemini")
    home.install()
    parent, other = Gemini().turn("One", "Uno."), Gemini().turn("Not", "Asked for.")
    for each in (
        other,
        Gemini(parent=other).turn("A", "B."),
        Gemini(parent=parent).turn("C", "D."),
    ):
        each.save(home)
    assert home.fire(event, parent.save(home), GEMINI) == b""
    home.settle()
    assert {reply for _, reply in said(home.dump())} == {"Uno.", "D."}


@pytest.mark.parametrize(("event", "file"), [("stop", CURSOR), ("sessionEnd", CLAUDE)])
def test_cursor_stores_its_session_with_its_subagents(home, event, file):
    home.have(file.partition("/")[0])
    home.install()
    parent = Cursor().turn("One", "Uno.")
    Cursor(parent=parent).turn("Task", "Done.").save(home)
    Cursor().turn("Not", "Asked for.").save(home)
    text_file = home.write(f"{parent.folder}/agent-transcripts/old.txt", "user:\nHello\n")
    for path in (parent.save(home), text_file, None):
        assert in_cursor(home, event, file, transcript_path=path) == b""
    home.settle()
    stored = {(each["client"], each["response"]) for each in home.dump()}
    assert stored == {("cursor", "Uno."), ("cursor", "Done.")}
    assert spool.since("") == []


@pytest.mark.parametrize("files", [[CURSOR], [CLAUDE], [CURSOR, CLAUDE]])
def test_cursor_gets_the_brief_once_whichever_hooks_it_runs(home, files):
    home.have(*(file.partition("/")[0] for file in files))
    Gemini().turn("Weigh the walrus", "It weighs a ton.").save(home)
    home.install()
    for session in ("c1", "c2"):
        with ThreadPoolExecutor() as pool:
            runs = [
                pool.submit(in_cursor, home, "sessionStart", file, conversation_id=session)
                for file in files
            ]
        (output,) = filter(None, (run.result() for run in runs))
        assert "Weigh the walrus" in json.loads(output)["additional_context"]


def test_cursor_gets_its_prompts_back_with_the_first_tool_after_a_compaction(home):
    home.have(".cursor")
    home.install()
    session = Cursor().turn("Weigh the walrus", "A ton.").user("Never wake it")
    given = {"conversation_id": session.id, "transcript_path": session.save(home)}
    assert in_cursor(home, "postToolUse", **given) == b""
    assert in_cursor(home, "preCompact", **given) == b""
    assert in_cursor(home, "postToolUse", **given | {"conversation_id": "another"}) == b""
    text = json.loads(in_cursor(home, "postToolUse", **given))["additional_context"]
    assert "Weigh the walrus" in text
    assert "Never wake it" in text
    assert in_cursor(home, "postToolUse", **given) == b""


def request(client, event, **fields):
    return hooks.read_call(client, {"hook_event_name": event, "session_id": "s"} | fields).request()


@pytest.mark.parametrize("client", ["claude-code", "codex"])
def test_the_source_of_a_start_says_which_text_is_due(client):
    sources = ("startup", "clear", None, "resume", "fork", "compact")
    due = [request(client, "SessionStart", source=source) for source in sources]
    assert due == [*[hooks.NEW] * 3, *[hooks.RESUMED] * 2, hooks.COMPACTED]
    assert request(client, "SessionStart", source="compact", agent_id="a1") == hooks.NOTHING


def test_gemini_is_briefed_with_the_first_prompt_after_each_start():
    def start(source, **fields):
        assert request("gemini", "SessionStart", source=source, **fields) == hooks.NOTHING
        events = ("AfterTool", "BeforeAgent", "BeforeAgent")
        before, first, second = (request("gemini", event, **fields) for event in events)
        assert before == second == hooks.NOTHING
        return first

    assert start("startup") == hooks.NEW
    assert start("resume") == hooks.RESUMED
    assert start("clear", session_id="next") == hooks.NEW


def test_each_of_geminis_compactions_is_answered_once_and_only_to_the_agent(home):
    def write(**record):
        append(path, json.dumps(record, separators=(",", ":")).encode() + b"\n")

    def due(event, **fields):
        return request("gemini", event, transcript_path=str(path), **fields) == hooks.COMPACTED

    path, thanks = home.write("session.jsonl", ""), "Got it. Thanks for the additional context!"
    assert not due("BeforeAgent")
    write(type="user", content=[{"text": f'"type":"gemini","content":[{{"text":"{thanks}"'}])
    assert not due("BeforeAgent")
    write(type="gemini", content=[{"text": thanks}])
    assert [due("BeforeAgent"), due("BeforeAgent")] == [True, False]
    write(type="gemini", toolCalls=[{"name": "glob"}])
    write(type="gemini", content=[{"text": thanks}])
    write(type="gemini", toolCalls=[{"name": "invoke_agent"}])
    assert not due("AfterTool", tool_name="glob")
    assert not due("AfterTool", tool_name="invoke_agent", tool_response={"error": {"type": "x"}})
    assert [due("AfterTool", tool_name="invoke_agent"), due("BeforeAgent")] == [True, False]
