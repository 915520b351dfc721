"""What is particular to Copilot CLI."""

from pathlib import PurePath

import pytest

from khipumaq.model import Tokens
from tests.support.home import said
from tests.support.other_clients import Copilot, requests, steps


def title(home, session, workspace):
    home.write(PurePath(session.name).with_name("workspace.yaml"), f"id: 1\n{workspace}\ncwd: /\n")
    home.swept()
    return home.json("sessions")["sessions"][0]["title"]


def usage(prompt, output, cached=0):
    return {"inputTokens": prompt, "outputTokens": output, "cacheReadTokens": cached}


def end(session, count, *tokens):
    metrics = {"m1": {"requests": {"count": count}, "usage": usage(*tokens)}}
    return session.event("session.shutdown", modelMetrics=metrics)


def test_what_the_client_injects_is_no_prompt_and_takes_no_reply(home):
    session = Copilot().user("why", transformedContent="<current_datetime>1</current_datetime> why")
    for source in ("skill-pdf", "system", "agent-1", "schedule-1"):
        session.user("Do as follows.", source=source)
    session.user("Go on.", isAutopilotContinuation=True)
    session.user("<system_notification>\nA shell has ended.\n</system_notification>")
    session.event("system.notification", content="Ended.").event("skill.invoked", content="Skill")
    session.event("session.compaction_complete", summaryContent="So far: nothing.")
    session.reply("Because.", reasoningText="Hm.").event("session.task_complete", summary="Done.")
    episodes = home.swept(session)
    assert said(episodes) == [("why", "Because."), ("why", "Done.")]
    assert episodes[0]["reasoning"] == "Hm."


def test_subagents_in_the_same_file_have_threads_of_their_own(home):
    session = Copilot().user("count").start("task", {"prompt": "Count."})
    task = session.call_id
    session.by("a1").user("Count files.", source="agent-0")
    home.swept(session.by("a2").user("Count lines.", source="agent-0").bash("wc", "9"))
    session.by("a1").reply("2 files.").by("a2").reply("9 lines.").by(None)
    session.event("tool.execution_complete", toolCallId=task, result={"content": "Counted."})
    episodes = home.swept(session.reply("2 and 9."))
    assert sorted((e["subagent"], *said([e]), steps([e])) for e in episodes) == [
        (False, ("count", "2 and 9."), [("prompt: Count.", "Counted.", False)]),
        (True, ("Count files.", "2 files."), []),
        (True, ("Count lines.", "9 lines."), [("wc", "9", False)]),
    ]
    home.assert_sound()


def test_a_refusal_an_answer_and_a_command_are_the_persons(home):
    session = Copilot().user("clean").start("bash", {"command": "rm a"})
    session.event("permission.completed", result={"feedback": "use trash"})
    session.end(success=False, error={"message": "Rejected."}).reply("Fine.")
    session.tool("ask_user", "User selected: red").reply("Red.")
    session.tool("ask_user", "User responded: purple").reply("Purple.")
    session.start("local_shell", {"command": "make"}, "tool.user_requested")
    episodes = home.swept(session.end(shellExecution={"exitCode": 2}, result={"content": "no"}))
    assert [pair for pair in said(episodes) if pair[1]] == [
        ("use trash", "Fine."),
        ("use trash", "Red."),
        ("purple", "Purple."),
    ]
    assert said(episodes)[-1] == ("!make", "")
    assert [s for s in steps(episodes) if s[2]] == [
        ("rm a", "Rejected.", True),
        ("make", "no", True),
    ]


def test_a_patch_and_a_new_file_are_edits(home):
    session = Copilot().user("write").tool("create", path="a.py", file_text="x")
    (episode,) = home.swept(session.start("apply_patch", "*** Begin Patch\n*** Add File: b.py\n+y"))
    assert [(s["paths"], s["edit"][-2:]) for s in episode["steps"]] == [
        (["a.py"], "+x"),
        (["b.py"], "+y"),
    ]


def test_the_remote_names_the_project_and_the_branch_follows_the_work(home):
    session = Copilot(repository="acme/webshop", branch="main").turn("one", "First.")
    episodes = home.swept(session.cd("/srv/shop", branch="fix").turn("two", "Second."))
    assert [(e["project"], e["branch"]) for e in episodes] == [
        ("webshop", "main"),
        ("webshop", "fix"),
    ]
    assert home.json("sessions")["sessions"][0]["branch"] == "fix"


@pytest.mark.parametrize(
    ("workspace", "expected"),
    [
        ("summary: Walrus facts", "Walrus facts"),
        ("name: 'Ada''s: \"facts\"'", 'Ada\'s: "facts"'),
        ('name: "Caf\\u00e9"', "Café"),
        ("name: |-\n  Two\n\n  lines", "Two lines"),
        ("name: null", "why is a walrus"),
        ("name: why is a...\nuser_named: false", "why is a walrus"),
        ("name: why is\nuser_named: true", "why is"),
    ],
)
def test_a_name_is_read_also_when_only_it_has_changed(home, workspace, expected):
    home.swept(session := Copilot().turn("why is a walrus", "Tusks."))
    assert title(home, session, workspace) == expected


def test_a_file_of_an_early_release_is_stored_once_after_it_has_moved(home):
    session = Copilot().turn("one", "First.")
    flat = home.write(f".copilot/session-state/{session.id}.jsonl", session)
    assert len(home.swept()) == 1
    flat.unlink()
    assert (len(home.swept(session.turn("two", "Second."))), len(home.archived())) == (2, 1)


def test_a_hooks_copy_of_an_excluded_prompt_is_left_out_with_it(home):
    home.configure("[sources]\nexclude = payroll")
    session = Copilot().turn("carts", "Full.")
    session.event("hook.start", hookType="userPromptSubmitted", input={"prompt": "salaries"})
    session.event("hook.end").user("salaries").bash("cd /srv/payroll").reply("High.")
    assert said(home.swept(session))[0] == ("carts", "Full.")
    assert b"salaries" not in home.everything_stored()


def test_requests_are_counted_once_though_the_totals_repeat_them(home):
    session = Copilot().user("one").event("session.usage_record", usage=usage(110, 5, 100))
    end(session.reply("First.", outputTokens=5), 1, 110, 5, 100)
    home.swept(session, session.fork())
    original, copy = sorted(requests(home), key=lambda request: request.copied)
    assert (original.tokens, original.copied) == (Tokens(10, 5, 100), False)
    assert (copy.id, copy.copied) == (original.id, True)


@pytest.mark.parametrize("totals", [(2, 410, 12, 300), (1, 300, 7, 200)], ids=["sum", "anew"])
def test_totals_add_only_what_was_not_counted_across_a_resume(home, totals):
    session = Copilot().user("one").reply("First", outputTokens=5, apiCallId="a")
    end(session.reply("of two.", outputTokens=5, apiCallId="a"), 1, 110, 5, 100)
    session.event("session.resume").user("two").reply("Second.", outputTokens=7, apiCallId="b")
    home.swept(end(session, *totals))
    assert [request.tokens for request in requests(home)] == [
        *(Tokens(output=5), Tokens(10, 0, 100)),
        *(Tokens(output=7), Tokens(100, 0, 200)),
    ]
