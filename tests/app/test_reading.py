"""Reading by any key: outlines, steps, and how a session went on."""

from datetime import timedelta

import pytest

from khipumaq.search.gist import gist
from tests.support.checkout import Clone
from tests.support.transcripts import Claude, Codex


def last_key(session):
    return session.records[-1]["uuid"]


def texts(said):
    return [each and each["text"] for each in said]


def test_an_outline_has_each_prompt_with_its_last_reply_and_what_the_work_came_to(pair):
    writer, reader = pair
    session = Claude().turn("Round the tax", "Let me look.")
    asked = last_key(session)
    for path, failed in (("tax.py", False), ("no.py", True), ("tax.py", False)):
        session.tool("Edit", "", failed, file_path=f"/srv/shop/{path}", new_string="b")
    session.tool("Read", file_path="/srv/shop/read.py")
    session.bash("git commit -m x && git push", "[main 1a2b3c4] Round once\nrejected", True)
    session.bash("git commit -qm 'Test it'").bash("git commit -m No | tail", "nothing to commit")
    session.bash("grep 'git commit -m \"Quoted\"' log", "[main 9999999] Quoted")
    todos = [{"content": "Round", "status": "pending"}, {"content": "Tell", "status": "pending"}]
    session.tool("TodoWrite", todos=todos)
    session.tool("TodoWrite", todos=[todos[0] | {"status": "completed"}, todos[1]])
    ended = last_key(session.reply("## Done\n\nIt rounds **once**."))
    helper = Claude(at=session.now, session=session.id, agent="a1").user("A brief")
    helper.tool("Write", file_path="/srv/shop/help.py", content="c")
    helper.tool("TodoWrite", todos=[{"content": "The helper's", "status": "pending"}]).reply("Ok.")
    session.now = helper.now
    writer.swept(session.user("Thanks"), helper)

    outline = reader.json("recall", session.id[:8])
    assert (outline["session_id"], outline["project"]) == (session.id, "shop")
    first, second = outline["turns"]
    assert texts(first.values()) == ["Round the tax", "Done\nIt rounds once."]
    assert (first["prompt"]["key"], first["reply"]["key"]) == (asked, ended)
    assert texts(second.values()) == ["Thanks", None]
    assert [(f["path"], f["edits"]) for f in outline["files"]] == [("tax.py", 2), ("help.py", 1)]
    commits = [(each["hash"], each["subject"], each["step"]) for each in outline["commits"]]
    assert commits == [("1a2b3c4", "Round once", 5), (None, "Test it", 6)]
    assert texts(outline["todos"]) == ["Tell"]
    printed = reader.run("recall", session.id).stdout
    for shown in (f"{ended[:8]}  assistant: Done; It rounds once.", f"{ended[:8]}#5", "Tell"):
        assert shown in printed


def tasks(session):
    for number, subject in enumerate(("Done", "Open", "Dropped"), 1):
        session.tool("TaskCreate", f"Task #{number} created successfully", subject=subject)
    for number, status in enumerate(("completed", "in_progress", "deleted"), 1):
        session.tool("TaskUpdate", taskId=str(number), status=status)
    return session.tool("TaskUpdate", "No such task", True, taskId="2", status="completed")


def merged(session):
    todos = [{"id": name, "content": name, "status": "pending"} for name in ("Done", "Open")]
    session.tool("TodoWrite", todos=todos)
    return session.tool("TodoWrite", merge=True, todos=[{"id": "Done", "status": "completed"}])


PLAN = [{"step": "Done", "status": "completed"}, {"step": "Open", "status": "pending"}]


@pytest.mark.parametrize(
    "session",
    [
        tasks(Claude().user("Go")),
        merged(Claude().user("Go")),
        Codex().user("Go").call("c", "update_plan", explanation="So", plan=PLAN).result("c", "Ok"),
        Claude().user("Go").tool("write_todos", todos=[{"description": "Open"}]),
        Claude().user("Go").tool("update_todo", todos="- [x] Done\n- [ ] Open"),
    ],
)
def test_each_kind_of_to_do_list_is_read(home, session):
    home.swept(session)
    assert texts(home.json("recall", session.id)["todos"]) == ["Open"]


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("Short.", "Short."),
        ("It rounds once. The test expects 10.01 now.", "It rounds once. …"),
        (
            "Done. It rounds once, e.g. in total(). More.",
            "Done. It rounds once, e.g. in total(). …",
        ),
        ("```sh\nls **/*.py\n```\n---\n- [a.py](/srv/a.py)", "ls **/*.py\na.py"),
        ("word " * 99, "word word word word word…"),
    ],
)
def test_a_gist_is_whole_sentences(text, expected):
    assert gist(text, 30) == expected == gist(gist(text, 100), 30)


def test_an_episode_comes_with_its_turns_conclusion_and_the_next_three_prompts(pair):
    writer, reader = pair
    session = Claude().turn("Why is it slow?", "Set gc.auto to 0.")
    key = last_key(session)
    for number in range(40):
        session.reply(f"Still at it, {number}.")
    end = last_key(session.reply("It is set."))
    refusal = last_key(session.turn("No, revert that", "Reverted."))
    writer.swept(session.turn("Second", "Yes.").user("Third").turn("Fourth", "Yes."))
    answer = reader.json("recall", key)
    assert (answer["conclusion"]["key"], answer["conclusion"]["text"]) == (end, "It is set.")
    assert texts(answer["next_prompts"]) == ["No, revert that", "Second", "Third"]
    assert answer["next_prompts"][0]["key"] == refusal
    assert reader.json("recall", end)["conclusion"] is None
    assert reader.json("recall", last_key(session))["next_prompts"] == []
    printed = reader.run("recall", key).stdout
    assert ("It is set." in printed, "No, revert that" in printed) == (True, True)


@pytest.mark.parametrize("seconds", [0, 60])
def test_after_a_subagent_come_the_persons_next_prompts_though_it_ran_in_the_background(
    home, seconds
):
    session = Claude().turn("Earlier", "Yes.").user("Look into it")
    session.call("t", "Agent", prompt="Find the cent")
    helper = Claude(at=session.now + timedelta(seconds=seconds), session=session.id, agent="a1")
    helper.turn("Find the cent", "Found.")
    session.now += timedelta(seconds=5)
    session.result("t", "Started.").reply("It is on it.").turn("Stop that", "Stopped.")
    home.swept(session.turn("Thanks", "Welcome."), helper)
    assert texts(home.json("recall", last_key(helper))["next_prompts"]) == ["Stop that", "Thanks"]


def test_a_long_step_is_shortened_until_it_is_asked_for(pair):
    writer, reader = pair
    output = f"{'a ' * 9000}walrus{' b' * 9000}"
    session = Claude().user("Read").bash("ls", "first").bash("cat log", output).reply("Read.")
    key = last_key(session)[:8]
    writer.swept(session)
    brief = reader.run("recall", key).stdout
    assert ("walrus" in brief, f"khipumaq recall {key}#2" in brief) == (False, True)
    assert output in reader.run("recall", key, "--full").stdout
    assert output in reader.run("recall", f"{key}#2").stdout
    assert [step["output"] for step in reader.json("recall", f"{key}#2")["steps"]] == [output]
    dumped = [reader.run("dump", *options).stdout for options in ((), ("--full",))]
    assert ["walrus" in each for each in dumped] == [False, True]
    for number in (0, 3):
        assert "has 2 steps" in reader.run("recall", f"{key}#{number}", code=1).stderr


def test_the_command_gives_an_outline_whole_or_a_part_from_either_end(home):
    session = Claude()
    for number in range(200):
        session.turn(f"Question {number}", "Yes.")
    home.swept(session)
    assert len(home.json("recall", session.id)["turns"]) == 200
    end = home.run("recall", session.id, "--part", -1).stdout
    assert ("Question 199" in end, "Question 1\n" in end, "--part=-2" in end) == (True, False, True)
    assert "must be from 1 to 2" in home.run("recall", session.id, "--part", 3, code=2).stderr


def test_a_start_of_both_a_key_and_a_sessions_id_is_ambiguous(home):
    named = Claude(session="abcdef01-0000-4000-8000-000000000000").turn("One", "Yes.")
    other = Claude().user("Two").reply("No.", uuid="abcdef01-1111-4000-8000-000000000000")
    home.swept(named, other)
    for command in ("recall", "show", "restore"):
        error = home.run(command, "abcdef01", code=1).stderr
        assert f"ambiguous: it starts session {named.id}, episode {last_key(other)}" in error
    assert home.json("recall", "abcdef01-0")["session_id"] == named.id
    assert home.json("recall", "abcdef01-1")["response"] == "No."


def test_show_and_restore_take_the_key_of_an_episode_or_a_step(pair):
    writer, reader = pair
    session = Claude().user("Go").bash("ls").reply("Done.")
    writer.swept(session)
    for key in (last_key(session), last_key(session)[:8], f"{last_key(session)[:8]}#1"):
        assert reader.json("show", key)["session_id"] == session.id
        restored = reader.json("restore", key, "--yes", "--cwd", reader.path)
        assert restored["session_id"] == session.id


def test_show_prints_what_belongs_to_no_session_and_restore_says_so(home):
    shop = Clone.new(home)
    shop.commit("Price each walrus", {"CLAUDE.md": "Never round a walrus."})
    shop.json("remember", "A walrus is sold alone")
    shop.json("claim", "walrus prices")
    keys = [hit["key"] for hit in shop.json("search", "walrus")["hits"]]
    assert {key.partition(":")[0] for key in keys} == {"note", "commit", "file", "claim"}
    for key in keys:
        assert shop.run("show", key).stdout == shop.run("recall", key).stdout
        assert "belongs to no session" in shop.run("restore", key, code=1).stderr
