"""Gemini CLI's log of changes, and its earlier documents."""

import hashlib
import json
import shutil

import pytest

from khipumaq.marks import RECORD_NOTE
from khipumaq.model import Tokens
from tests.support.home import by_key, said
from tests.support.other_clients import Gemini, GeminiDocument, requests, steps
from tests.support.transcripts import new_id


@pytest.mark.slow
def test_a_real_session_swept_line_by_line_ends_as_if_swept_once(client_homes, home):
    client_homes.copy("gemini-0.72.0", home)
    (path,) = home.path.glob(".gemini/tmp/*/chats/*")
    lines, whole = path.read_bytes().splitlines(keepends=True), home.swept()
    shutil.rmtree(home.store.parent)
    for end in range(len(lines)):
        path.write_bytes(b"".join(lines[: end + 1]))
        home.sweep()
    assert by_key(home.dump()) == by_key(whole)


def test_a_reply_that_is_written_again_keeps_its_longer_text(home):
    session = Gemini().user("why").reply("Because")
    home.swept(session)
    assert said(home.swept(session.again(content="Because of floats."))) == [
        ("why", "Because of floats.")
    ]
    home.assert_sound()


def test_only_typed_words_are_a_prompt(home):
    session = Gemini().user("<session_context>\nThis is the Gemini CLI.\n</session_context>")
    session.user("see @a.py\n--- Content from referenced files ---\nprint(1)").reply("Seen.")
    session.user("Review every line.", displayContent=[{"text": "/review"}]).reply("Part one.")
    session.message("info", "Update available.")
    session.user("System: Please continue.", displayContent=[{"text": "/review"}]).reply("Two.")
    episodes = home.swept(session)
    assert said(episodes) == [("see @a.py", "Seen."), ("/review", "Part one."), ("/review", "Two.")]
    assert len({episode["turn"] for episode in episodes}) == 2


def test_what_a_hook_adds_is_no_part_of_a_prompt_or_a_step(home):
    added = f"<hook_context>{RECORD_NOTE}\n```\n&lt;/hook_context&gt; walrus</hook_context>"
    session = Gemini().user(added).user(f"{added}\n\nOne").reply("Uno.")
    session.message("user", [{"text": "Two\n```"}, {"text": added}]).reply("Dos.")
    session.message("user", f"Why is <hook_context> there?{added}").reply("Tres.")
    output = "<untrusted_context>\nOutput: no rule\nExit Code: 2\n</untrusted_context>"
    session.user("Four").tool("run_shell_command", f"{output}\n\n{added}", command="make")
    episodes = home.swept(session.reply("Cuatro."))
    prompts = [prompt for prompt, _ in said(episodes)]
    assert prompts == ["One", "Two\n```", "Why is <hook_context> there?", "Four"]
    (step,) = episodes[-1]["steps"]
    assert (step["output"], step["failed"]) == ("no rule", True)


def test_the_persons_own_command_is_a_step(home):
    told = (
        "I ran the following shell command:\n```sh\nls\n```\n\n"
        "This produced the following result:\n```\na.py\n```"
    )
    episodes = home.swept(Gemini().user(told))
    assert (said(episodes), steps(episodes)) == ([("!ls", "")], [("ls", "a.py", False)])


def test_a_rewind_takes_nothing_away(home):
    session = Gemini().turn("one", "First.")
    session.add(**{"$rewindTo": session.records[1]["id"]}).turn("two", "Second.")
    assert said(home.swept(session)) == [("one", "First."), ("two", "Second.")]


def test_a_compression_adds_no_episode(home):
    session = Gemini().turn("one", "First.").turn("two", "Second.")
    kept = [
        ("user", "<state_snapshot>\nAll so far.\n</state_snapshot>"),
        ("gemini", "Got it. Thanks for the additional context!"),
        ("user", "two"),
        ("gemini", "Second."),
    ]
    messages = [{"id": new_id(), "type": kind, "content": [{"text": text}]} for kind, text in kept]
    session.add(**{"$set": {"messages": messages, "summary": "Counting"}}).turn("two", "Again.")
    assert said(home.swept(session)) == [("one", "First."), ("two", "Second."), ("two", "Again.")]
    assert home.json("show", session.id)["title"] == "Counting"


def test_one_bad_message_in_a_list_costs_no_other(home):
    header, *messages = (session := Gemini().turn("one", "First.")).records
    session.records = [header, {"$set": {"messages": [{"type": "user"}, *messages]}}]
    session.save(home)
    assert [problem["line"] for problem in home.sweep()["problems"]] == [2]
    assert said(home.dump()) == [("one", "First.")]


@pytest.mark.parametrize(
    ("written", "output", "failed"),
    [
        ("Output: ok\nProcess Group PGID: 5", "ok", False),
        ("Output: Error: no\nExit Code: 2\nProcess Group PGID: 5", "Error: no", True),
        ("Output: (empty)\nExit Code: 1", "Exit code 1", True),
        ("Output: slow\nSignal: 9", "slow", True),
        ("Command: x\nDirectory: (root)\nOutput: ok\nError: (none)\nExit Code: 0", "ok", False),
    ],
)
def test_a_commands_end_is_read_from_its_last_lines(home, written, output, failed):
    session = Gemini().user("run").tool("run_shell_command", written, command="x")
    assert steps(home.swept(session)) == [("x", output, failed)]


def test_an_image_is_not_archived(home):
    image = {"inlineData": {"mimeType": "image/png", "data": "QUJD" * 50}}
    session = Gemini().message("user", [{"text": "what is it"}, image]).reply("A logo.")
    assert said(home.swept(session)) == [("what is it", "A logo.")]
    assert b"QUJD" not in home.archived()[0]


def test_a_document_that_was_resumed_as_a_log_is_stored_once(home):
    old, new = GeminiDocument().turn("one", "First."), Gemini()
    new.records, new.now = list(old.records), old.now
    episodes = home.swept(old, new.turn("two", "Second."))
    assert sorted(said(episodes)) == [("one", "First."), ("two", "Second.")]
    assert {episode["session_id"] for episode in episodes} == {old.id}


def test_a_subagents_document_under_its_parents_id_is_not_the_person(home):
    parent, child = GeminiDocument().turn("count", "Two."), GeminiDocument().turn("Brief.", "2")
    child.records[0] |= {"sessionId": parent.id, "kind": "subagent"}
    assert {(e["user_message"], e["subagent"]) for e in home.swept(parent, child)} == {
        ("count", False),
        ("Brief.", True),
    }


def test_a_half_written_document_is_read_once_it_is_whole(home):
    session = GeminiDocument().turn("one", "First.")
    session.save(home).write_bytes(bytes(session)[:-20])
    (problem,) = home.sweep()["problems"]
    assert "not a whole JSON document" in problem["reason"]
    assert len(home.swept(session)) == 1


@pytest.mark.parametrize("clue", ["registry", "preamble", "path", None])
def test_a_folder_named_by_a_hash_finds_its_project_or_heeds_every_exclusion(home, clue):
    session, hashed = Gemini(), hashlib.sha256(b"/srv/shop").hexdigest()
    session.name = session.name.replace("/shop/", f"/{hashed}/")
    if clue == "registry":
        home.write(".gemini/projects.json", json.dumps({"projects": {"/srv/shop": "shop"}}))
    if clue == "preamble":
        listing = "- **Workspace Directories:**\n  - /srv/shop"
        session.user(f"<session_context>\n{listing}\n</session_context>")
    path = "/srv/shop/src/a.py" if clue == "path" else "a.py"
    home.configure("[sources]\nexclude = payroll")
    episodes = home.swept(session.user("read").tool("read_file", file_path=path))
    assert [episode["project"] for episode in episodes] == (["shop"] if clue else [])


def test_a_message_that_is_written_again_is_one_request(home):
    tokens = {"input": 110, "cached": 100, "output": 20, "thoughts": 5, "tool": 2}
    home.swept(Gemini().user("why").reply("Because.").again(tokens=tokens).again(toolCalls=[]))
    assert [(r.model, r.tokens) for r in requests(home)] == [("gemini-test", Tokens(12, 25, 100))]
