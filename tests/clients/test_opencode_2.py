"""What is particular to OpenCode 2's tables."""

from contextlib import closing

import pytest

from khipumaq.model import Tokens
from khipumaq.store.sqlite import open_store
from tests.support.home import by_key, said
from tests.support.other_clients import OpenCode, OpenCode2, connect, requests, steps

TOKENS = {"input": 7, "output": 20, "reasoning": 5, "cache": {"read": 100, "write": 30}}


def migrated(old):
    """The session as OpenCode 2 copies it, with its messages' ids and times."""
    new = OpenCode2(old.cwd, at=old.now)
    new.id, new.created = old.id, old.created
    for message, part in zip(old.records[::2], old.records[1::2], strict=True):
        is_prompt = message["data"]["role"] == "user"
        row = (new.user if is_prompt else new.reply)(part["data"]["text"]).records[-1]
        row["id"], row["data"]["time"] = message["id"], message["data"]["time"]
    return new


def test_a_migrated_session_keeps_its_keys_goes_on_and_forks(home):
    old = OpenCode().turn("one", "First.")
    early = migrated(old).fork()
    before = by_key(home.swept(old.turn("two", "Second.")))
    new = migrated(old)
    assert by_key(home.swept(new)) == before
    new.title, early.now = "Counting", new.now
    early.created = early.clock()
    episodes = home.swept(new.turn("three", "Third."), early.turn("instead", "Other."))
    assert before.keys() < by_key(episodes).keys()
    assert sorted(e["response"] for e in episodes) == ["First.", "Other.", "Second.", "Third."]
    assert sorted((c.count(b"First."), c.count(b"Second.")) for c in home.archived()) == [
        (1, 0),
        (1, 1),
    ]
    assert "Counting" in [session["title"] for session in home.json("sessions")["sessions"]]
    home.assert_sound()


def test_nothing_is_doubled_once_the_earlier_tables_are_dropped(home):
    home.swept(old := OpenCode().turn("one", "First."))
    with closing(connect(home)) as db:
        db.executescript("DROP TABLE session; DROP TABLE message; DROP TABLE part")
    episodes = home.swept(migrated(old).turn("two", "Second."))
    assert said(episodes) == [("one", "First."), ("two", "Second.")]


def test_the_clients_own_rows_are_no_prompts_and_take_no_reply(home):
    session = OpenCode2().user('why\n\n<file name="a.py">\nx = 1\n</file>')
    for kind in ("synthetic", "system", "skill"):
        session.row(kind, text="Be careful.")
    session.row("compaction", status="completed", summary="So far: nothing.").row("idle")
    assert said(home.swept(session.reply("Because."))) == [("why", "Because.")]


def test_a_goal_is_a_prompt_and_its_reminders_are_not(home):
    goal = {"text": "Go.\n<untrusted_objective>\na &lt; b\n</untrusted_objective>"}
    goal["metadata"] = {"source": "goal"}
    session = OpenCode2().row("synthetic", **goal, description="Goal: a < b").reply("Trying.")
    episodes = home.swept(session.row("synthetic", **goal).reply("Done."))
    assert said(episodes) == [("/goal a < b", "Trying."), ("/goal a < b", "Done.")]
    with open_store(home.store) as store:
        assert len({episode.turn for episode in store.episodes()}) == 1


def test_a_command_of_the_persons_gets_its_result_when_it_ends(home):
    session = OpenCode2().row("shell", command="make", status="running")
    assert steps(home.swept(session)) == [("make", "", False)]
    session.records[-1]["data"] |= {"status": "exited", "exit": 2, "output": {"output": "no rule"}}
    episodes = home.swept(session)
    assert (said(episodes), steps(episodes)) == ([("!make", "")], [("make", "no rule", True)])


def test_a_reply_is_taken_once_it_has_stopped_streaming(home):
    session = OpenCode2().user("why").reply("Beca", ended=False)
    assert said(home.swept(session)) == [("why", "")]
    message = session.records[-1]["data"]
    call = {"type": "tool", "id": "1", "name": "shell"}
    message["content"][0]["text"] = "Because."
    message["content"].append(call | {"state": {"status": "streaming", "input": '{"comm'}})
    assert said(home.swept(session)) == [("why", "Because.")]
    message["content"][1]["state"] = {"status": "running", "input": {"command": "ls"}}
    assert steps(home.swept(session)) == [("ls", "", False)]


@pytest.mark.parametrize(
    ("message", "prompt"), [("use trash", "use trash"), ("Permission denied: shell", "clean")]
)
def test_the_reason_for_a_refusal_is_a_prompt_unless_a_rule_refused(home, message, prompt):
    error = {"type": "permission.rejected", "message": message}
    session = OpenCode2().user("clean").call("bash", status="error", error=error).reply("Fine.")
    episodes = home.swept(session)
    assert (said(episodes)[-1], steps(episodes)) == ((prompt, "Fine."), [("", message, True)])


@pytest.mark.parametrize(("answer", "prompt"), [("purple", "purple"), ("red", "paint")])
def test_an_answer_is_a_prompt_unless_it_was_offered(home, answer, prompt):
    asked = {"questions": [{"options": [{"label": "red"}]}]}
    session = OpenCode2().user("paint")
    session.call("question", input=asked, metadata={"answers": [[answer]]}).reply("Fine.")
    assert said(home.swept(session))[-1] == (prompt, "Fine.")


def test_a_session_that_was_moved_out_of_an_excluded_folder_stays_out(home):
    home.configure("[sources]\nexclude = payroll")
    session = OpenCode2("/srv/payroll").turn("salaries", "High.")
    fork = session.fork()
    fork.now_in, fork.now = "/srv/shop", session.cd("/srv/shop").now
    fork.created = fork.clock()
    episodes = home.swept(session.turn("bonuses", "Low."), fork.turn("carts", "Full."))
    assert [e["response"] for e in episodes if e["response"]] == ["Full."]
    assert b"salaries" not in b"".join(home.archived())


def test_attached_text_is_not_archived_in_its_encoding(home):
    file = {"data": "c2VjcmV0IG5vdGVz", "mime": "text/plain", "source": {"type": "inline"}}
    home.swept(OpenCode2().user("read this", files=[file]))
    assert file["data"].encode() not in home.everything_stored()


@pytest.mark.parametrize("kind", [OpenCode, OpenCode2])
@pytest.mark.parametrize(("total", "output"), [(None, 25), (162, 25), (157, 20)])
def test_tokens_have_the_reasoning_once(home, kind, total, output):
    home.swept(kind().user("why").reply("Because.", tokens=TOKENS | {"total": total}))
    assert [(r.model, r.tokens) for r in requests(home)] == [("m1", Tokens(7, output, 100, 30))]


def test_a_forks_copy_of_a_request_has_its_id(home):
    session = OpenCode2().user("why").reply("Because.", tokens=TOKENS)
    home.swept(session, session.fork().user("and").reply("So.", tokens=TOKENS))
    found = requests(home)
    assert sorted(r.copied for r in found) == [False, False, True]
    assert {r.id for r in found} == {r.id for r in found if not r.copied}
    assert len({r.id for r in found}) == 2
