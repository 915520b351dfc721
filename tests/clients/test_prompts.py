"""Only what the person said is a prompt, and it keeps its replies."""

import json

import pytest

from tests.support.home import said
from tests.support.transcripts import Claude, Codex

ASKED, ANSWER = "Why does the total drift?", "Each line is rounded."
TASK = {"task_id": "b1", "description": "Run the tests", "task_type": "local_bash"}
REFUSAL = "The user doesn't want to proceed with this tool use. The tool use was rejected."


@pytest.mark.parametrize(
    "words",
    [
        "Tool loaded.",
        "Continue from where you left off.",
        json.dumps(TASK, separators=(",", ":")),
        "<task-notification>\n<status>done</status>\n</task-notification>\nRead the output file.",
        'Another Claude session sent a message:\n<teammate-message teammate_id="a">\nMigrated.'
        "\n</teammate-message>\n\nThis came from another Claude session.",
        "<ide_opened_file>The user opened tax.py</ide_opened_file>",
    ],
)
def test_a_notice_of_claude_code_takes_no_replies(home, words):
    session = Claude().turn(ASKED, "Looking.").turn(words, ANSWER)
    assert said(home.swept(session)) == [(ASKED, "Looking."), (ASKED, ANSWER)]


@pytest.mark.parametrize("mark", [{"origin": {"kind": "peer"}}, {"promptSource": "system"}])
def test_a_mark_decides_whatever_the_words(home, mark):
    session = Claude().user(ASKED).user("Please round once.", **mark).reply(ANSWER)
    assert said(home.swept(session)) == [(ASKED, ANSWER)]


def test_a_queued_notice_of_a_task_is_no_prompt(home):
    note = json.dumps(TASK, separators=(",", ":"))
    session = Claude().user(ASKED).queue("enqueue", content=note).queue("remove").reply(ANSWER)
    assert said(home.swept(session)) == [(ASKED, ANSWER)]


@pytest.mark.parametrize(
    "typed", ["/clear", "/model opus", "/remote-control", "/a-new-one", "/goal clear"]
)
def test_a_command_that_the_client_answers_takes_no_replies(home, typed):
    session = Claude().turn(ASKED, "Looking.").command(typed, prints="Done").reply(ANSWER)
    assert said(home.swept(session)) == [(ASKED, "Looking."), (ASKED, ANSWER)]
    home.assert_sound()


def test_a_command_that_the_model_answers_is_a_prompt_also_across_sweeps(home):
    session = Claude().command("/review-plan plans/tax.md")
    home.swept(session)
    assert said(home.swept(session.reply(ANSWER))) == [("/review-plan plans/tax.md", ANSWER)]
    home.assert_sound()


def test_a_sentence_after_a_clients_own_command_is_kept(home):
    typed = "/compact keep what we said about tax"
    session = Claude().command(typed, prints="Compacted").turn(ASKED, ANSWER)
    assert said(home.swept(session)) == [(typed, ""), (ASKED, ANSWER)]


@pytest.mark.parametrize("typed", ["/goal fix tests", "/plan caching", "/goal 把测试修好"])
def test_a_command_that_prints_and_then_asks_takes_its_replies(home, typed):
    session = Claude().turn(ASKED, "Looking.").command(typed, prints="Set").reply(ANSWER)
    assert said(home.swept(session)) == [(ASKED, "Looking."), (typed, ANSWER)]


@pytest.mark.parametrize(
    "typed",
    ["/btw why redis?", "/compact 保留税务规则", "/a-new-one on", "/a-new-one of four words"],
)
def test_an_argument_in_mid_turn_is_kept_and_takes_no_replies(home, typed):
    session = Claude().turn(ASKED, "Looking.").command(typed, prints="Done").reply(ANSWER)
    assert said(home.swept(session)) == [(ASKED, "Looking."), (typed, ""), (ASKED, ANSWER)]
    home.assert_sound()


def test_an_unknown_command_takes_the_work_that_follows_a_finished_turn(home):
    session = Claude().turn(ASKED, "Looking.")
    session.records[-1]["message"]["stop_reason"] = "end_turn"
    session.command("/a-new-one tax", prints="Started").reply(ANSWER)
    assert said(home.swept(session)) == [(ASKED, "Looking."), ("/a-new-one tax", ANSWER)]


@pytest.mark.parametrize(
    "written",
    [
        "<task-notification>\n<status>failed</status>\n</task-notification>\n{}",
        "<task-notification>a</task-notification>\nFull transcript available at: /tmp/a\n{}",
        "[Request interrupted by user]{}",
        "[Image: source: /tmp/a [2].png] {}",
        '<scheduled-task name="tax" file="/a.md">\nThis is an automated run of a scheduled task.'
        " Nobody is there.\n\n{}\n</scheduled-task>",
    ],
)
def test_the_persons_words_after_the_clients_in_one_block_are_kept(home, written):
    assert said(home.swept(Claude().turn(written.format(ASKED), ANSWER))) == [(ASKED, ANSWER)]


def test_an_accepted_plan_is_stored_without_the_clients_words(home):
    plan = "# Round tax once\n\nSum first."
    words = f"Implement the following plan:\n\n{plan}\n\nIf you need specific details from before"
    session = Claude().user(f"{words} exiting plan mode, read old.jsonl", planContent=plan)
    assert said(home.swept(session.reply("Done."))) == [(plan, "Done.")]


@pytest.mark.parametrize(
    ("after", "prompt"),
    [
        ("", ASKED),
        (" To tell you how to proceed, the user said:\nuse make", "use make"),
        (
            " the user said:\nuse make\n\nNote: The user's next message may contain a correction.",
            "use make",
        ),
        (" the user said:\nThe user wants to clarify these questions.\nAsk them.", ASKED),
    ],
)
def test_of_a_refusal_only_the_persons_reason_is_kept(home, after, prompt):
    session = Claude().user(ASKED).bash("rm -r build", REFUSAL + after, failed=True).reply(ANSWER)
    assert said(home.swept(session))[-1] == (prompt, ANSWER)


def test_a_note_beside_a_choice_in_a_dialog_is_kept(home):
    details = {
        "questions": [{"question": "Where?", "options": [{"label": "Per line"}]}],
        "answers": {"Where?": "Per line"},
        "annotations": {"Where?": {"notes": "the auditors ask for it"}},
    }
    session = Claude().user(ASKED).call("a", "AskUserQuestion")
    session.result("a", "User has answered.", toolUseResult=details).reply(ANSWER)
    assert said(home.swept(session))[-1] == ("the auditors ask for it", ANSWER)


def test_a_prompt_that_is_sent_again_from_the_same_place_is_stored_once(home):
    session = Claude().turn("Hello there", "Hello.")
    place = session.records[-1]["uuid"]
    home.swept(session.user(ASKED))
    session.user(ASKED, parentUuid=place).reply(ANSWER)
    assert said(home.swept(session))[1:] == [(ASKED, ANSWER)]
    home.assert_sound()


def test_a_prompt_that_is_really_repeated_is_stored_each_time(home):
    assert len(home.swept(Claude().turn("again", "Once.").turn("again", "Twice."))) == 2


def test_a_queued_prompt_that_is_taken_back_and_sent_is_stored_once(home):
    session = Claude().user(ASKED).queue("enqueue", content="and VAT").queue("popAll")
    session.queue("enqueue", content="and VAT").reply(ANSWER).queue("dequeue")
    assert said(home.swept(session.turn("and VAT", "Too."))) == [
        (ASKED, ANSWER),
        ("and VAT", "Too."),
    ]


@pytest.mark.parametrize(
    "context",
    [
        "# Context from my IDE setup:\n\n## Active file: tax.py\n\n## My request for Codex:\n",
        "# Context from my IDE setup:\n\n## Active file: tax.py\n\n## My request:\n",
        "\n# Files mentioned by the user:\n\n## a.png: /tmp/a.png\n\n## My request:\n",
        "<in-app-browser-context>\n- Current URL: /\n</in-app-browser-context>\n\n## My request:\n",
    ],
)
@pytest.mark.parametrize("paginated", [False, True])
def test_codexs_editor_context_is_left_out(home, context, paginated):
    assert said(home.swept(Codex(paginated=paginated).turn(context + ASKED, ANSWER))) == [
        (ASKED, ANSWER)
    ]


@pytest.mark.parametrize("start", ["The background.", "# Bug report:\nA cent.", "<log>a</log>"])
@pytest.mark.parametrize("context", ["", "# Selected text:\n\ntax\n\n## My request:\n"])
def test_a_heading_that_the_person_wrote_is_not_taken_for_codexs(home, context, start):
    words = f"{start}\n\n## My request:\nRound once."
    assert said(home.swept(Codex().turn(context + words, ANSWER))) == [(words, ANSWER)]


def test_comments_on_a_diff_are_kept_with_their_places(home):
    comment = "## Comment {}\nFile: tax.py\nSide: R\nLines: {}\nComment:\n{}\n\n"
    comments = comment.format(1, 12, "never per line") + comment.format(2, 30, "why?")
    session = Codex().turn(f"# Diff comments:\n\n{comments}## My request:\nFix these", ANSWER)
    prompt = "Fix these\n\ntax.py:12: never per line\n\ntax.py:30: why?"
    assert said(home.swept(session)) == [(prompt, ANSWER)]


def test_a_note_in_codexs_dialog_is_kept(home):
    answers = {"answers": {"where": {"answers": ["Per line", "user_note: for the auditors"]}}}
    session = Codex().user(ASKED).call("a", "request_user_input").result("a", json.dumps(answers))
    assert said(home.swept(session.reply(ANSWER)))[-1] == ("for the auditors", ANSWER)


def test_a_message_in_both_of_codexs_forms_is_stored_once(home):
    session = Codex().user(ASKED).completed("UserMessage", content=ASKED)
    session.reply(ANSWER).completed("AgentMessage", content=ANSWER)
    assert said(home.swept(session)) == [(ASKED, ANSWER)]


@pytest.mark.parametrize(
    "watcher",
    [
        lambda of: Codex(source={"subagent": {"other": "guardian"}}, parent_thread_id=of.id).user(
            "The history"
        ),
        lambda of: Claude("/home/ada/.claude-mem/observer-sessions").user("The history"),
        lambda of: Claude().user(
            "<observed_from_primary_session>a</observed_from_primary_session>"
        ),
    ],
)
def test_reviewers_and_observers_are_archived_and_in_no_answer(home, watcher):
    real = Codex().turn(ASKED, ANSWER)
    assert said(home.swept(real, watcher(real).reply("A walrus."))) == [(ASKED, ANSWER)]
    assert home.search("walrus")["hits"] == []
    assert [each["session_id"] for each in home.json("sessions")["sessions"]] == [real.id]
    assert any(b"A walrus." in lines for lines in home.archived())
    home.assert_sound()


def test_audit_lists_common_openings_and_unknown_records(home):
    session = Claude().turn(ASKED, ANSWER).entry("hologram").entry("hologram")
    for number in range(3):
        session.turn(f"Build {number} has finished in {number} s", "Noted.")
    home.swept(session, Codex().turn(ASKED, ANSWER).event("teleport"))
    report = home.json("audit", "--limit", "1")
    (first,) = report["openings"]
    assert (report["prompts"], first["opening"], first["count"]) == (5, "build has finished", 3)
    assert home.json("recall", first["key"])["user_message"] == first["example"]
    unknown = [(each["type"], each["count"]) for each in report["unknown_records"]]
    assert unknown == [("hologram", 2), ("event_msg/teleport", 1)]
    assert "hologram" in home.run("audit").stdout
