import json
from datetime import timedelta

import pytest

from khipumaq.clients.codex.tools import read_output
from tests.support.home import said
from tests.support.transcripts import START, Codex, line, new_id, spawned_by

LATER = START + timedelta(hours=1)
GENERATIONS = [{"turn_ids": False}, {}, {"paginated": True}]
generations = pytest.mark.parametrize("generation", GENERATIONS, ids=["0.47", "0.124", "0.169"])


def steps(episodes):
    return [(s["command"], s["output"], s["failed"]) for e in episodes for s in e["steps"]]


@generations
def test_each_message_is_read_once_and_true_repeats_are_kept(home, generation):
    rollout = Codex(**generation).turn("Again", "Done.").turn("Again", "Done.").reply("Done.")
    episodes = home.swept(rollout)
    assert said(episodes) == [("Again", "Done.")] * 3
    assert (episodes[0]["session_id"], episodes[0]["model"]) == (rollout.id, "gpt-test")


@generations
def test_two_sessions_that_say_the_same_are_both_kept(home, generation):
    rollouts = [Codex(**generation).turn("Hi", "Hello.") for _ in range(2)]
    assert len(home.swept(*rollouts)) == 2


def test_keys_are_the_ones_that_stores_already_hold(home):
    turn = "01a2acf3-874c-70f1-b74c-e7ee948b98b4"
    rollout = Codex(id="01a2acf3-81cc-7870-84a9-3bb0d4622b5c", turn_ids=False).turn("A", "B")
    rollout.event("task_started", turn_id=turn).turn("C", "D")
    assert [episode["key"] for episode in home.swept(rollout)] == [
        "f45b35ad-076c-c0cd-8e38-60bcf07895cf",
        "7d14426a-43b6-11e2-142f-4da195ddc8ec",
    ]


@generations
@pytest.mark.parametrize(
    "injected",
    [
        "# AGENTS.md instructions for /srv/shop\n\nBe kind",
        "<environment_context>\n<cwd>/srv/shop</cwd>\n</environment_context>",
        "<subagent_notification>{}</subagent_notification>",
        "<a_tag_of_a_later_release>x</a_tag_of_a_later_release>",
    ],
)
def test_injected_messages_are_no_prompts(home, generation, injected):
    rollout = Codex(**generation).message("developer", "Rules").message("user", injected)
    rollout.user("Mine").message("user", injected).reply("Done.")
    assert said(home.swept(rollout)) == [("Mine", "Done.")]


def test_editor_context_is_dropped_and_typed_markup_is_not(home):
    editor = (
        "# Context from my IDE setup:\n\n## Active file: a.py\n\n## My request for Codex:\nWhy?"
    )
    rollout = Codex().turn("<task>Do it</task>", "Done.").turn(editor, "Because.")
    assert said(home.swept(rollout)) == [("<task>Do it</task>", "Done."), ("Why?", "Because.")]


@generations
@pytest.mark.parametrize(
    "words",
    [
        "# AGENTS.md instructions are wrong",
        "# Files mentioned by the user",
        "<skill>a</skill>\nWhy?",
    ],
)
def test_typed_words_that_resemble_the_clients_are_kept(home, generation, words):
    assert said(home.swept(Codex(**generation).turn(words, "Done."))) == [(words, "Done.")]


def test_context_in_front_of_typed_words_is_dropped(home):
    rollout = Codex().turn("<environment_context>x</environment_context>\nMine", "Done.")
    assert said(home.swept(rollout)) == [("Mine", "Done.")]


def test_an_image_alone_starts_a_turn(home):
    rollout = Codex().turn("Delete it", "Deleted.").event("user_message", message="", images=["a"])
    assert said(home.swept(rollout.reply("A cat."))) == [("Delete it", "Deleted."), ("", "A cat.")]


def test_a_rollout_without_events_is_read_from_its_response_items(home):
    rollout = (
        Codex().message("user", "One").message("assistant", "Two").message("user", "<b>Three</b>")
    )
    assert said(home.swept(rollout)) == [("One", "Two"), ("<b>Three</b>", "")]


def test_a_compaction_repeats_nothing(home):
    rollout = Codex().turn("One", "Two").message("assistant", "The summary")
    rollout.entry(
        "compacted",
        message="The summary",
        replacement_history=[r["payload"] for r in rollout.records],
    )
    assert said(home.swept(rollout.turn("Three", "Four"))) == [("One", "Two"), ("Three", "Four")]


def test_repeated_ordinals_lose_nothing(home):
    rollout = Codex(paginated=True).turn("One", "Two").turn("Three", "Four")
    for record in rollout.records:
        record["ordinal"] = 7
    assert len(home.swept(rollout)) == 2


@pytest.mark.parametrize("turn_ids", [True, False])
def test_a_fork_is_its_own_session_and_its_history_is_stored_once(home, turn_ids):
    parent = Codex(turn_ids=turn_ids).user("One").bash("make", "no", failed=True).reply("Two")
    fork = Codex(at=LATER, turn_ids=turn_ids, forked_from_id=parent.id).replay(parent)
    episodes = home.swept(fork.turn("Three", "Four"), parent)
    assert [(e["response"], e["session_id"]) for e in episodes] == [
        ("Two", parent.id),
        ("Four", fork.id),
    ]
    assert steps(episodes) == [("make", "no", True)]
    shown = home.json("show", fork.id)
    assert (said(shown["episodes"]), shown["forked_from"]) == (said(episodes), parent.id)


@pytest.mark.parametrize("turn_ids", [True, False])
@pytest.mark.parametrize("keep_times", [True, False])
def test_a_subagent_that_replays_its_parent_adds_only_its_own_work(home, turn_ids, keep_times):
    parent = Codex(turn_ids=turn_ids).turn("Audit it", "Delegating.")
    child = Codex(at=LATER, turn_ids=turn_ids, source=spawned_by(parent)).replay(parent, keep_times)
    home.swept(child.turn("The brief", "Clean."))
    episodes = home.swept(parent)
    assert said(episodes) == [("Audit it", "Delegating."), ("The brief", "Clean.")]
    assert [(e["subagent"], e["agent_id"]) for e in episodes] == [(False, None), (True, child.id)]
    assert [s["session_id"] for s in home.json("sessions")["sessions"]] == [parent.id]


def test_replayed_history_is_kept_where_the_parents_file_is_gone(home):
    parent = Codex().turn("Audit it", "Delegating.").call("spawn", "spawn_agent")
    child = Codex(at=LATER, source=spawned_by(parent)).replay(parent).turn("The brief", "Clean.")
    episodes = home.swept(child)
    assert [(e["user_message"], e["subagent"]) for e in episodes] == [
        ("Audit it", False),
        ("The brief", True),
    ]


def test_an_encrypted_brief_is_not_stored_as_words(home):
    child = Codex(paginated=True, source=spawned_by(Codex(at=START - timedelta(days=1))))
    content = [{"text": "Sender: /root\nPayload:\n"}, {"encrypted_content": "gAAAAABo" * 9}]
    child.item("agent_message", author="/root", recipient="/root/audit", content=content)
    assert said(home.swept(child.reply("Clean."))) == [("", "Clean.")]


def test_documents_of_the_typescript_client_overlap_and_are_stored_once(home):
    items = [
        {"type": "message", "role": "user", "content": [{"text": "One"}]},
        {"type": "message", "role": "assistant", "id": "msg_1", "content": [{"text": "Two"}]},
        {"type": "message", "role": "user", "content": [{"text": "Three"}]},
        {"type": "function_call", "name": "shell", "call_id": "c", "arguments": "{}"},
        {"type": "message", "role": "assistant", "id": "msg_2", "content": [{"text": "Four"}]},
    ]
    for save in range(len(items)):
        header = {"id": new_id(), "timestamp": f"2025-04-20T10:0{save}:00Z", "instructions": ""}
        document = json.dumps({"session": header, "items": items[: save + 1]}, indent=2)
        home.write(f".codex/sessions/rollout-2025-04-20-{header['id']}.json", document)
    episodes = home.swept()
    assert said(episodes) == [("One", "Two"), ("Three", "Four")]
    assert episodes[0]["ts"] == "2025-04-20T10:01:00.000Z"
    home.assert_sound()


def test_a_bare_rollout_with_a_local_shell_call(home):
    records = [
        {"id": new_id(), "timestamp": "2025-07-01T10:00:00Z"},
        {"type": "message", "role": "user", "content": [{"text": "List"}]},
        {"type": "local_shell_call", "call_id": "c", "action": {"command": ["ls", "my dir"]}},
        {
            "type": "function_call_output",
            "call_id": "c",
            "output": {"content": "no", "success": False},
        },
    ]
    home.write(".codex/sessions/rollout-bare.jsonl", b"".join(map(line, records)))
    (episode,) = home.swept()
    assert (episode["project"], steps([episode])) == ("unknown", [("ls 'my dir'", "no", True)])


@pytest.mark.parametrize("end_event", [False, True])
def test_a_command_that_fails_while_it_is_polled_is_one_failed_step(home, end_event):
    rollout = Codex().user("Test").call("run", "exec_command", cmd="make test")
    rollout.result("run", "Process running with session ID 7\nOutput:\nbuilding\n").reply(
        "Running."
    )
    rollout.call("poll", "write_stdin", session_id=7, chars="")
    if end_event:
        rollout.event(
            "exec_command_end", call_id="run", exit_code=2, aggregated_output="building\nFAIL"
        )
    rollout.result("poll", "Process exited with code 2\nOutput:\nFAIL").reply("It failed.")
    assert steps(home.swept(rollout)) == [("make test", "building\nFAIL", True)]


def test_a_script_that_runs_several_commands_gives_a_step_for_each(home):
    rollout = Codex(paginated=True).user("Check")
    script = "for (const cmd of ['lint', 'test']) await tools.exec_command({cmd})"
    rollout.item("custom_tool_call", name="exec", call_id="s", input=script)
    for code, command in enumerate(["lint", "test"]):
        ran = {"command": ["/bin/bash", "-lc", command], "aggregated_output": f"{command} ran"}
        rollout.completed("CommandExecution", id=f"exec-{code}", exit_code=code, **ran)
    rollout.item("custom_tool_call_output", call_id="s", output="Script completed\nOutput:\n")
    assert steps(home.swept(rollout)) == [("lint", "lint ran", False), ("test", "test ran", True)]


@pytest.mark.parametrize(
    ("output", "text", "failed"),
    [
        ('{"output":"ok","metadata":{"exit_code":0}}', "ok", False),
        ('{"output":"no","metadata":{"exit_code":1}}', "no", True),
        ("Exit code: 127\nWall time: 0 seconds\nOutput:\nno", "no", True),
        ("Command: a\nb\nChunk ID: 1\nProcess exited with code 1\nOutput:\nno", "no", True),
        ("Process exited with code 0\nOutput:\nExit code: 1", "Exit code: 1", False),
        ("Process exited with code 0\nOutput:\nerror: in a log", "error: in a log", False),
        ("Exit code: 1\nno header follows", "Exit code: 1\nno header follows", True),
        ([{"text": "Script failed\nOutput:\n"}, {"text": "boom"}], "boom", True),
        (
            [{"text": "Script completed\nOutput:\n"}, {"text": '{"exit_code":1,"output":"no"}'}],
            "no",
            True,
        ),
        ("3 tests failed: see the log", "3 tests failed: see the log", False),
        ("Plan updated", "Plan updated", False),
        *(
            (words, words, True)
            for words in (
                "failed in sandbox: denied",
                "apply_patch verification failed: no such line",
                "exec_command failed for `x`: denied",
                "exec command rejected by user",
                "aborted by user after 3s",
            )
        ),
    ],
)
def test_failure_is_read_from_each_tools_own_words(output, text, failed):
    assert read_output(output)[:2] == (text, failed)
