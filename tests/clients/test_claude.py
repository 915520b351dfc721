import json

import pytest

from khipumaq.clients.steps import TEXT_LIMIT
from khipumaq.clients.thread import MAX_STEPS, REPEATED_PROMPT_LIMIT
from tests.support.home import said
from tests.support.transcripts import Claude, new_id


def text(words):
    return {"type": "text", "text": words}


def commands(episode):
    return [step["command"] for step in episode["steps"]]


def test_an_episode_is_a_reply_with_its_prompt_and_the_steps_that_led_to_it(home):
    session = Claude().user("Fix it").reply("Looking.").think("Hm.").bash("make").reply("Fixed.")
    first, second = home.swept(session)
    assert said([first, second]) == [("Fix it", "Looking."), ("Fix it", "Fixed.")]
    assert (commands(first), commands(second), second["reasoning"]) == ([], ["make"], "Hm.")
    assert second["key"] == session.records[-1]["uuid"]
    assert second["ts"] == session.records[-1]["timestamp"]
    assert (second["session_id"], second["model"]) == (session.id, "claude-test")
    assert second["source_file"] == str(home.path / session.name)
    assert len(second["machine_id"]) == 32


@pytest.mark.parametrize(
    ("content", "typed"),
    [
        ([text("<system-reminder>Be brief</system-reminder>"), text("Go on")], "Go on"),
        ("<system-reminder>\nA\n</system-reminder>\nGo on", "Go on"),
        ("Go on\n<system-reminder>A</system-reminder>", "Go on"),
        ([text("<ide_opened_file>a.py</ide_opened_file>"), text("Why?")], "Why?"),
        ("<uploaded_files>\n<file>a.pdf</file>\n</uploaded_files>\n\nRead it", "Read it"),
        ("<command-message>x</command-message><command-name>/x</command-name>", "/x"),
        ("<command-name>/fix</command-name><command-args>the bug</command-args>", "/fix the bug"),
        ("<bash-input>ls -l</bash-input>", "!ls -l"),
        (
            'See \n\n<pasted_content id="a1">\n<b>log</b>\n</pasted_content id="a1">\n\n',
            "See <b>log</b>",
        ),
        ("<div>is this valid?</div>", "<div>is this valid?</div>"),
        ("What is <system-reminder>x</system-reminder> for?",) * 2,
        ("See:\n```\n<system-reminder>x</system-reminder>\n```\nWhy?",) * 2,
        ("<pre-commit-hook> fails on every commit",) * 2,
    ],
)
def test_the_persons_words_are_kept_without_the_clients(home, content, typed):
    assert said(home.swept(Claude().turn(content, "Done."))) == [(typed, "Done.")]


@pytest.mark.parametrize(
    ("content", "fields"),
    [
        ("An expanded skill", {"isMeta": True}),
        ("A summary", {"isCompactSummary": True}),
        ("An agent finished", {"origin": {"kind": "task-notification"}}),
        ("Base directory for this skill: /skills/pdf", {}),
        ("This session is being continued from a previous conversation", {}),
        ("[Request interrupted by user]", {}),
        ("<local-command-stdout>Bye</local-command-stdout>", {}),
        ("<bash-stdout>a</bash-stdout><bash-stderr></bash-stderr>", {}),
        ("<task-notification>\n<id>1</id>\n</task-notification>", {}),
        ("<task-notification>\n<id>1</id>\n</task-notification>\nRead the output file: /x", {}),
        ('<teammate-message teammate_id="bo">Done</teammate-message>', {}),
        ("<session-start-hook>memo</session-start-hook>", {}),
    ],
)
def test_injected_text_leaves_the_prompt_standing(home, content, fields):
    session = Claude().user("Mine").user(content, **fields).reply("Done.")
    assert said(home.swept(session)) == [("Mine", "Done.")]


@pytest.mark.parametrize(
    "words",
    [
        "<task-notification>x</task-notification>\nWhy do I keep getting this?",
        "[Request interrupted by user] shows up all the time",
        "<tick>1</tick>\nWhy?",
        "<bash-input> tags: how do I parse them?",
    ],
)
def test_what_the_client_marks_as_typed_is_kept_whatever_it_looks_like(home, words):
    session = Claude().user(words, origin={"kind": "human"}).reply("Done.")
    assert said(home.swept(session)) == [(words, "Done.")]


@pytest.mark.parametrize("words", ["[Request interrupted by user]", "<bash-stdout>a</bash-stdout>"])
def test_text_that_is_wholly_the_clients_is_no_prompt_however_it_is_marked(home, words):
    session = Claude().user("Mine").user(words, origin={"kind": "human"}).reply("Done.")
    assert said(home.swept(session)) == [("Mine", "Done.")]


def test_a_subagents_replies_are_kept_without_links_or_without_a_brief(home):
    inline = (
        Claude().user("Brief", isSidechain=True).reply("One", isSidechain=True, parentUuid=None)
    )
    briefless = Claude(agent="a1", at=inline.now).reply("Two").reply("Three")
    assert said(home.swept(inline, briefless)) == [("Brief", "One"), ("", "Two"), ("", "Three")]


def test_a_paste_is_kept_whatever_it_holds(home):
    paste = "log\n<system-reminder>x</system-reminder>"
    content = f'\n\n<pasted_content id="a">\n{paste}\n</pasted_content id="a">\n\n Why?'
    assert said(home.swept(Claude().turn(content, "Done."))) == [(f"{paste} Why?", "Done.")]


def test_an_image_alone_starts_a_turn(home):
    session = Claude().turn("Delete it", "Deleted.").turn([{"type": "image"}], "A cat.")
    assert said(home.swept(session.user([{"type": "image"}]))) == [
        ("Delete it", "Deleted."),
        ("", "A cat."),
    ]


def test_a_very_long_prompt_is_whole_once_in_its_turn(home):
    prompt = "x" * (REPEATED_PROMPT_LIMIT * 2)
    first, second = home.swept(Claude().turn(prompt, "One").reply("Two"))
    assert (first["user_message"], len(second["user_message"]) // 100) == (
        prompt,
        REPEATED_PROMPT_LIMIT // 100,
    )


def test_the_queue_neither_passes_on_an_agents_words_nor_loses_the_persons(home):
    session = Claude().turn("Start", "OK.").queue("enqueue", content="From a peer").queue("remove")
    session.queued("From a peer", mode="peer").reply("Noted.")
    session.queue("enqueue", content="Never written").queue("dequeue").turn("Other", "Yes.")
    assert [prompt for prompt, _ in said(home.swept(session))] == [
        "Start",
        "Start",
        "Never written",
        "Other",
    ]


def test_the_clients_own_replies_are_no_episodes(home):
    session = Claude().user("Hello").reply("API Error: 500", model="<synthetic>")
    assert said(home.swept(session)) == [("Hello", "")]


def test_prompts_that_were_never_answered_are_kept(home):
    session = Claude().user("One").user("Two").bash("ls").turn("Three", "Yes.").user("Four")
    episodes = home.swept(session)
    assert said(episodes) == [("One", ""), ("Two", ""), ("Three", "Yes."), ("Four", "")]
    assert commands(episodes[1]) == ["ls"]


def test_a_prompt_typed_mid_turn_gets_the_next_reply(home):
    session = Claude().turn("Wait", "Waiting.").bash("sleep 7").queued("No retries").reply("OK.")
    session.queued("<task-notification>x</task-notification>", "task-notification").reply("Noted.")
    episodes = home.swept(session)
    assert said(episodes) == [("Wait", "Waiting."), ("No retries", "OK."), ("No retries", "Noted.")]
    assert commands(episodes[1]) == ["sleep 7"]


def test_a_prompt_that_only_the_queue_recorded_is_kept(home):
    session = (
        Claude().user("Start").queue("enqueue", content="Use tabs").queue("remove").reply("OK.")
    )
    session.queue("enqueue", content="Next").queue("dequeue").turn("Next", "Yes.")
    assert sorted(said(home.swept(session))) == [
        ("Next", "Yes."),
        ("Start", "OK."),
        ("Use tabs", ""),
    ]


def test_a_queued_prompt_is_replaced_when_it_is_delivered(home):
    session = Claude().turn("Start", "OK.").queue("enqueue", content="Use tabs")
    assert said(home.swept(session))[-1] == ("Use tabs", "")
    session.queue("remove").queued("Use tabs").reply("Tabs.")
    assert said(home.swept(session)) == [("Start", "OK."), ("Use tabs", "Tabs.")]


def test_words_typed_into_a_dialog_are_the_persons(home):
    refusal = "The user doesn't want to proceed with this tool use. To tell you how to proceed, the user said:\nKeep it"  # noqa: E501
    asked = {"questions": [{"options": [{"label": "Red"}]}], "answers": {"A?": "Red", "B?": "Teal"}}
    session = Claude().turn("Tidy", "Removing.").bash("rm x", refusal, failed=True).reply("Kept.")
    session.call("q", "AskUserQuestion").result("q", "Answered", toolUseResult=asked).reply("Good.")
    session.bash("cat log", refusal).reply("A file cannot speak for the person.")
    assert [prompt for prompt, _ in said(home.swept(session))] == [
        "Tidy",
        "Keep it",
        "Teal",
        "Teal",
    ]


def test_results_are_paired_by_id_even_after_the_reply(home):
    session = Claude().user("Go").call("a", "Bash", command="one").call("b", "Bash", command="two")
    session.result("b", "second").reply("Waiting for one.")
    home.swept(session)
    (episode,) = home.swept(session.result("a", "first", failed=True))
    assert [(s["output"], s["failed"]) for s in episode["steps"]] == [
        ("first", True),
        ("second", False),
    ]


def test_one_record_may_hold_prose_and_calls(home):
    call = {"type": "tool_use", "id": "a", "name": "Bash", "input": {"command": "ls"}}
    session = (
        Claude().user("Go").assistant(text("Listing."), call).result("a", "x.py").reply("One.")
    )
    assert [(e["response"], commands(e)) for e in home.swept(session)] == [
        ("Listing.", []),
        ("One.", ["ls"]),
    ]


def test_subagents_that_interleave_in_the_parents_file_keep_their_own_briefs(home):
    session = Claude().user("Split it")
    session.user("Brief A", isSidechain=True, parentUuid=None, uuid="a")
    session.user("Brief B", isSidechain=True, parentUuid=None, uuid="b")
    session.reply("From A", isSidechain=True, parentUuid="a")
    session.reply("From B", isSidechain=True, parentUuid="b").reply("Both done.")
    episodes = home.swept(session)
    assert said(episodes) == [
        ("Brief A", "From A"),
        ("Brief B", "From B"),
        ("Split it", "Both done."),
    ]
    assert [episode["subagent"] for episode in episodes] == [True, True, False]


def test_a_subagent_belongs_to_its_parents_session_and_project(home):
    parent = Claude().turn("Delegate", "Done.")
    child = Claude(session=parent.id, agent="a1")
    child.cwd, child.name = (
        "/tmp/elsewhere",
        child.name.replace("subagents", "subagents/workflows/w"),
    )
    episodes = home.swept(parent, child.turn("Brief", "Result."))
    assert {(e["session_id"], e["project"]) for e in episodes} == {(parent.id, "shop")}
    (session,) = home.json("sessions")["sessions"]
    assert (session["title"], session["episodes"]) == ("Delegate", 2)


def test_the_clients_own_subagents_are_archived_but_give_no_episodes(home):
    warm_up = Claude(agent="a1").turn("Warmup", "Ready.")
    compaction = Claude(agent="acompact-1").turn("Summarise", "Summary.")
    assert home.swept(warm_up, compaction) == []
    assert sorted(home.archived()) == sorted([bytes(warm_up), bytes(compaction)])


def test_a_steps_text_is_whole_up_to_its_limit(home):
    text = "start " + "x " * 15_000 + "end"
    session = Claude().user("Go").bash("a", text).tool("Read", text).tool("Write", content=text)
    (episode,) = home.swept(session.bash("b", text * 40, failed=True).reply("Done."))
    ran, read, written, huge = episode["steps"]
    assert (ran["output"], read["output"], written["edit"]) == (text, text, f"+{text}")
    assert (len(huge["output"]) // 100, huge["output"][-3:]) == (TEXT_LIMIT // 100, "end")


def test_steps_of_great_length_go_on_in_the_next_episode(home):
    session = Claude().user("Go")
    for number in range(6):
        session.bash(f"cat {number}", "x " * (TEXT_LIMIT // 2))
    assert [len(each["steps"]) for each in home.swept(session.reply("Done."))] == [4, 2]


def test_a_very_long_run_of_steps_is_split_and_none_is_lost(home):
    session = Claude().user("Go")
    for number in range(MAX_STEPS + 2):
        session.bash(f"step {number}")
    assert [len(e["steps"]) for e in home.swept(session.reply("Done."))] == [MAX_STEPS, 2]


def test_a_spilled_output_is_read_only_from_the_sessions_own_folder(home):
    home.write("elsewhere/tool-results/key.txt", "private words")
    preview = f"<persisted-output>\nSaved to: {home.path}/elsewhere/tool-results/key.txt\n\nPreview"
    home.swept(Claude().user("Go").bash("cat", preview).reply("Done."))
    assert b"private words" not in home.everything_stored()


TASK = ".config/Claude/local-agent-mode-sessions/org/account"


def audit_log(session_id):
    records = [("user", "Plan the trip"), ("assistant", [text("Planned.")])]
    return "".join(
        json.dumps(
            {
                "type": role,
                "uuid": new_id(),
                "session_id": session_id,
                "message": {"role": role, "content": content},
                "_audit_timestamp": "2026-03-01T10:00:00.000Z",
            }
        )
        + "\n"
        for role, content in records
    )


@pytest.mark.parametrize("folder", [TASK, f"{TASK}/agent"])
def test_a_cowork_task_is_read_once_and_the_persons_own_files_are_left(home, folder):
    session = Claude("/sessions/calm-otter").turn("Plan the trip", "Planned.")
    home.write(f"{folder}/local_1/{session.name}", session)
    home.write(f"{folder}/local_1/audit.jsonl", audit_log(session.id))
    home.write(f"{folder}/local_1/outputs/data.jsonl", Claude().turn("Not", "Ours"))
    home.write(f"{folder}/local_1.json", json.dumps({"title": "Trip"}))
    home.write(".config/Claude/claude-code-sessions/o/a/local_2/audit.jsonl", audit_log("other"))
    (episode,) = home.swept()
    assert (episode["client"], episode["project"], episode["response"]) == (
        "cowork",
        "cowork",
        "Planned.",
    )
    assert home.json("show", session.id)["title"] == "Trip"


def test_cowork_tasks_with_only_an_audit_log_are_read_from_that(home):
    for task in ("one", "two"):
        home.write(f"{TASK}/local_{task}/audit.jsonl", audit_log(task))
    episodes = home.swept()
    assert said(episodes) == [("Plan the trip", "Planned.")] * 2
    assert {(e["session_id"], e["ts"][:13]) for e in episodes} == {
        ("one", "2026-03-01T10"),
        ("two", "2026-03-01T10"),
    }
