"""Handing over: a session in outline or as Markdown, and a stand-up for a period."""

import re
from datetime import UTC, datetime, timedelta
from pathlib import Path

import pytest

from khipumaq.app import queries
from khipumaq.marks import RECORD_NOTE
from khipumaq.search.filters import Criteria
from tests.claims.test_claims import Agent
from tests.support.checkout import Clone
from tests.support.local_only import OPTION
from tests.support.transcripts import Claude, Codex, fork_of

REFERENCE = Path(__file__).parents[2] / "docs/reference/json.md"

PROMPT = "Why does `rm -rf build/*/tmp/*` keep <b>this</b>?\n\n```sh\n# Commits\n```"
PATCH = (
    "*** Begin Patch\n*** Update File: /srv/shop/a.py\n@@\n one\n-two\n+2\n \n@@\n-six\n+6\n"
    "*** Add File: b.py\n+new\n+\n*** Delete File: c.py\n*** End Patch"
)


def edit(session, name, **change):
    return session.tool("Edit", file_path=f"/srv/shop/{name}", **(change or {"new_string": "b"}))


def commit(session, subject):
    return session.bash("git commit -m x", f"[main 1a2b3c4] {subject}")


def todos(session, **states):
    listed = [{"content": text, "status": status} for text, status in states.items()]
    return session.tool("TodoWrite", todos=listed)


def worked():
    session = Claude().user(PROMPT).think("Musing.").reply("Let me look.")
    session.bash("pytest", "1 failed: off by a cent", True).bash("ls", "chatter")
    edit(session, "tax.py", old_string="a\n\nb", new_string="a\n\nc\n\n- d")
    session.tool("Edit", "No such text", True, file_path="/srv/shop/no.py", new_string="unmade")
    return todos(commit(session, "Round once"), Tell="pending").reply("It rounds **once**.")


def test_an_outline_is_that_of_recall_by_any_key_of_the_session(pair):
    writer, reader = pair
    session = worked()
    episode, _ = writer.swept(session)
    for key in (session.id[:8], episode["key"], f"{episode['key']}#1"):
        assert reader.json("show", key, "--outline") == reader.json("recall", session.id)
    printed = reader.run("show", session.id, "--outline").stdout
    assert printed == f"{RECORD_NOTE}\n{reader.run('recall', session.id).stdout}"


def test_markdown_has_the_prompts_diffs_failures_and_what_the_work_came_to(pair):
    writer, reader = pair
    session = worked()
    helper = Claude(at=session.now, session=session.id, agent="a1").user("A brief")
    session.now = edit(helper, "help.py").reply("A report.").now
    writer.swept(session.user("And the docs").bash("make docs"), helper)
    text = reader.run("show", session.id[:8], "--markdown").stdout
    summary, first, second = re.split(r"\n## Turn \d, .*", text)
    for shown in ("> It rounds **once**.", "pending: Tell", "`1a2b3c4` Round once", "`tax.py`, 1"):
        assert shown in summary
    assert "ends in the middle of work" in summary
    assert f"````text\n{PROMPT}\n````" in first
    assert "`tax.py`:\n\n```diff\n a\n \n-b\n+c\n+\n+- d\n```" in first
    assert "- Ran `pytest`, which failed:\n  ```text\n  1 failed: off by a cent\n  ```" in first
    assert "A subagent changed `help.py`:\n\n```diff\n+b\n```" in second
    assert not re.search("Musing|chatter|unmade|A brief|A report", text)
    answer = reader.json("show", session.id, "--markdown")
    assert (answer["markdown"], answer["session_id"]) == (text, session.id)

    short = reader.run("show", session.id, "--markdown", "--outline").stdout
    assert short.startswith(summary)
    assert PROMPT in short
    assert not re.search("Let me look|```diff|pytest", short)


def test_a_patch_is_shown_file_by_file(home):
    session = Codex().user("Patch it").bash(f"apply_patch <<'EOF'\n{PATCH}\nEOF").reply("Done.")
    home.swept(session)
    assert (
        "changed `a.py`:\n\n```diff\n one\n-two\n+2\n \n@@\n-six\n+6\n```\n\n"
        "The assistant added `b.py`:\n\n```diff\n+new\n+\n```\n\n"
        "The assistant deleted `c.py`.\n\n> Done.\n"
    ) in home.run("show", session.id, "--markdown").stdout


def test_what_cannot_be_handed_over_gets_a_clear_error(home):
    shop = Clone.new(home)
    home.swept(session := worked())
    shop.json("remember", "A walrus is sold alone")
    (hit,) = shop.json("search", "walrus")["hits"]
    for option in ("--outline", "--markdown"):
        assert "Leave out --outline" in shop.run("show", hit["key"], option, code=2).stderr
        assert "No session starts with" in shop.run("show", "nothing", option, code=1).stderr
    assert "Give one" in shop.run("sessions", "--long", "--like", session.id, code=2).stderr


def days_of(machine, *options):
    return {
        (day["day"], project["project"], work["session_id"]): work
        for day in machine.json("sessions", "--long", *options)["days"]
        for project in day["projects"]
        for work in project["sessions"]
    }


def summary(work):
    return (
        [turn["prompt"]["text"] for turn in work["main_turns"]],
        work["outcome"]["text"],
        [each["subject"] for each in work["commits"]],
        [each["path"] for each in work["files"]],
        [each["text"] for each in work["todos"]],
    )


def test_a_stand_up_tells_each_local_day_its_own_work(pair):
    writer, reader = pair
    reader.variables["TZ"] = "Asia/Tokyo"
    long = Claude(at=datetime(2026, 3, 1, 14, tzinfo=UTC)).user("Round")
    todos(commit(edit(long, "tax.py"), "Round once"), Test="pending").reply("One.")
    long.now += timedelta(hours=2)
    todos(edit(long.user("Test"), "test.py"), Test="completed", Tell="pending").reply("Two.")
    other = Codex("/srv/blog", at=long.now).turn("Post", "Posted.")
    long.now += timedelta(days=3)
    commit(long.turn("Why?", "Three.").user("Commit"), "Test it")
    writer.swept(long, other)

    days = days_of(reader)
    assert [(*where, *summary(work)) for where, work in days.items()] == [
        ("2026-03-05", "shop", long.id, ["Why?", "Commit"], "Three.", ["Test it"], [], []),
        ("2026-03-02", "shop", long.id, ["Test"], "Two.", [], ["test.py"], ["Tell"]),
        ("2026-03-02", "blog", other.id, ["Post"], "Posted.", [], [], []),
        ("2026-03-01", "shop", long.id, ["Round"], "One.", ["Round once"], ["tax.py"], ["Test"]),
    ]
    assert [work["unfinished"] for work in days.values()] == [True, False, False, False]
    period = ("--since", "2026-03-02", "--until", "2026-03-04")
    assert days_of(reader, *period) == {k: v for k, v in days.items() if k[0] == "2026-03-02"}
    printed = reader.run("sessions", "--long", *period, "--scope", "shop").stdout
    assert re.search(r"Monday 2026-03-02\n  shop\n.*\n +01:00 · 1 turn", printed)
    assert re.search(r"asked +Test\n +outcome +Two.\n +changed +test.py\n +to do +Tell", printed)
    assert not re.search("One|Three|Round once|Posted", printed)
    idle = reader.run("sessions", "--long", "--since", "2026-03-03", "--until", "2026-03-04")
    assert "No work passes these filters." in idle.stdout
    cut = reader.run("sessions", "--long", "--limit", 1).stdout
    assert "Not told: 1 older session. Next: --offset 1." in cut


def test_a_stand_up_tells_once_what_a_fork_copied(home):
    parent = commit(Claude().user("Round"), "Round once").reply("Rounded.")
    fork = fork_of(parent).turn("Test", "Tested.")
    home.swept(parent, fork)
    told = {work["session_id"]: summary(work)[:3] for work in days_of(home).values()}
    assert told == {
        parent.id: (["Round"], "Rounded.", ["Round once"]),
        fork.id: (["Test"], "Tested.", []),
    }


def test_of_many_turns_a_stand_up_keeps_the_first_the_last_and_those_that_changed_most(home):
    session = Claude()
    for number, edits in enumerate([0, 1, 3, 0, 2, 1, 0]):
        session.user(f"Turn {number}")
        for _ in range(edits):
            edit(session, "tax.py")
        session.reply("Done.")
    home.swept(session)
    (work,) = days_of(home).values()
    assert summary(work)[0] == ["Turn 0", "Turn 2", "Turn 4", "Turn 6"]
    assert "4 of 7 turns" in home.run("sessions", "--long").stdout
    fields = {*work, *home.json("sessions", "--long")}
    assert fields <= set(re.findall(r"\w+", REFERENCE.read_text()))


def commands_for(session):
    return [
        ("show", session.id, "--outline"),
        ("show", session.id, "--markdown"),
        ("sessions", "--long"),
    ]


def test_stored_text_cannot_control_the_terminal(home):
    odd = "a\x1b[2Jb\x07c\u202ed"
    session = commit(edit(Claude().user(odd), odd, new_string=odd), odd).reply(odd)
    home.swept(session)
    for command in commands_for(session):
        printed = home.run(*command, color=True).stdout
        assert "ab" in printed
        assert not re.search("\x1b\\[2J|\x07|\u202e", printed)


def test_what_is_handed_over_is_not_indexed_again(home):
    first = Claude().turn("A walrus", "Done.")
    home.swept(first)
    second = Claude().user("Catch up")
    for command in commands_for(first):
        for options in ((), ("--json",)):
            printed = home.run(*command, *options).stdout
            second.bash(f"khipumaq {' '.join(command)} | tail", printed.partition(RECORD_NOTE)[2])
            second.tool("Read", printed, file_path="/srv/shop/handover.md")
    home.swept(second.bash("ls", "quokka").reply("Read."))
    assert {hit["session_id"] for hit in home.search("walrus")["hits"]} == {first.id}
    assert home.search("quokka")["total"] == 1


def test_local_only_work_is_handed_over_only_when_asked_for(standin):
    laptop = standin.join("laptop")
    laptop.add_settings("[sources]\nlocal_only = diary")
    private = Claude("/srv/diary").turn("A walrus", "Unspeakable.")
    laptop.swept(private, worked())
    for command in commands_for(private):
        assert "Unspeakable" not in laptop.run(*command, code=int("show" in command)).output
        assert "Unspeakable" in laptop.run(*command, OPTION).stdout


def test_an_agent_is_not_handed_what_another_has_claimed(home):
    shop = Clone.new(home)
    session = commit(Claude(str(shop.path)).user("Fix the refunds"), "Secretly").reply("Secretly.")
    home.swept(session.turn("Round the tax", "Rounded."))
    shop.json("claim", "refunds")
    days = Agent(shop).call(queries.stand_up, Criteria())["days"]
    for told in (str(days), Agent(shop).call(queries.hand_over, session.id)["markdown"]):
        assert "Rounded." in told
        assert not re.search("refunds|Secretly", told)
    printed = shop.run("show", session.id, "--markdown")
    assert "Secretly" in printed.stdout
    assert ("no answer" in printed.stderr, "no answer" in printed.stdout) == (True, False)


def test_an_amended_commit_is_listed_once(home):
    session = commit(commit(Claude().user("Round the tax"), "Add tax"), "Round")
    session.bash("git commit --amend -m x", "[main 5d6e7f8] Round once")
    home.swept(session.bash('git commit -m "Explain --amend"', "[main 9a8b7c6] Explain"))
    listed = home.json("show", session.id, "--outline")["commits"]
    assert [each["subject"] for each in listed] == ["Add tax", "Round once", "Explain"]


def test_amending_replaces_only_a_commit_of_the_same_branch(home):
    session = Claude().user("Round the tax")
    session.bash("git commit -m x", "[main (root-commit) 1a2b3c4] Round")
    session.bash("git -C ../docs commit -m x", "[pages 2b3c4d5] Explain")
    session.bash("git -C ../site commit --amend -m x", "[live 3c4d5e6] Announce")
    home.swept(session.bash("git commit --amend -m x", "[main 5d6e7f8] Round once"))
    listed = home.json("show", session.id, "--outline")["commits"]
    assert [each["subject"] for each in listed] == ["Explain", "Announce", "Round once"]


def test_a_commit_whose_end_is_not_on_record_is_not_made(home):
    session = Claude().user("Commit it").call("c", "Bash", command='git commit -m "Round"')
    home.swept(session)
    assert home.json("show", session.id, "--outline")["commits"] == []
    (episode,) = home.json("show", session.id)["episodes"]
    assert episode["steps"][0]["unfinished"]
    shown = home.run("recall", f"{episode['key']}#1").stdout
    assert ("✓" in shown, "not on record" in shown) == (False, True)


@pytest.mark.parametrize(("then", "subjects"), [("", []), (" && git push", ["Try"])])
def test_a_commit_in_a_temporary_folder_counts_only_if_it_is_pushed(home, then, subjects):
    script = 'T=$(mktemp -d)\ngit worktree add --detach "$T"\ncd "$T"\ngit commit -qm "Try"'
    home.swept(session := Claude().user("Try it").bash(script + then).reply("Tried."))
    listed = home.json("show", session.id, "--outline")["commits"]
    assert [each["subject"] for each in listed] == subjects
