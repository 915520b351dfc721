"""OpenCode's database and tree, and the plug-in's mirror of them."""

import base64
import copy
import shutil
from contextlib import closing
from datetime import timedelta

import pytest

from khipumaq import background
from tests.redaction.test_redaction import TOKEN
from tests.support.forgetting import PHRASE
from tests.support.histories import bury
from tests.support.home import by_key, said
from tests.support.other_clients import (
    DATABASE,
    Mirror,
    OpenCode,
    OpenCodeTree,
    connect,
    steps,
)
from tests.support.transcripts import START

both = pytest.mark.parametrize("kind", [OpenCode, OpenCodeTree])


def sql(home, script):
    with closing(connect(home)) as db:
        db.executescript(script)


def test_credentials_and_shared_addresses_are_not_taken_and_the_file_is_not_changed(home):
    path = OpenCode().turn("one", "First.").save(home)
    sql(home, "INSERT INTO credential VALUES (1, 'narwhal'); UPDATE session SET share_url='beluga'")
    before = path.read_bytes()
    assert len(home.swept()) == 1
    assert (path.read_bytes(), list(path.parent.iterdir())) == (before, [path])
    stored = home.everything_stored()
    assert (b"narwhal" in stored, b"beluga" in stored) == (False, False)


def test_not_even_a_view_leads_to_the_credentials(home):
    OpenCode().turn("one", "First.").save(home)
    sql(
        home,
        """INSERT INTO credential VALUES (1, '{"type":"text","text":"narwhal"}');
        ALTER TABLE session RENAME TO message_of_old;
        CREATE VIEW session AS SELECT id, value AS title, 0 AS time_created FROM credential""",
    )
    (problem,) = home.sweep()["problems"]
    assert "credential" in problem["reason"]
    assert home.archived() == []


def test_a_database_in_use_is_read_with_its_log_and_then_left_alone(home):
    session = OpenCode().turn("one", "First.")
    with closing(connect(home)) as db:
        session.write_to(db)
        assert len(home.swept()) == 1
        assert home.sweep()["files"] == 0
        session.turn("two", "Second.").write_to(db)
        db.execute("BEGIN IMMEDIATE")
        db.execute("DELETE FROM part")
        assert len(home.swept()) == 2


@pytest.mark.parametrize("size", [10, 5000])
def test_a_damaged_database_is_reported_until_it_is_repaired(home, size):
    path = OpenCode().turn("one", "First.").save(home)
    whole = path.read_bytes()
    path.write_bytes(whole[:size])
    for _ in range(2):
        (problem,) = home.sweep()["problems"]
        assert (problem["file"], "SQLite says" in problem["reason"]) == (str(path), True)
    path.write_bytes(whole)
    assert len(home.swept()) == 1


def test_an_empty_database_is_no_problem(home):
    home.write(DATABASE, b"")
    assert home.swept() == []


def test_a_database_can_be_named_as_a_root(home, tmp_path):
    moved = shutil.move(OpenCode().turn("one", "First.").save(home), tmp_path / "old #1?.sqlite")
    home.configure(f'[sources]\nopencode = "{moved}"')
    assert len(home.swept()) == 1


def test_a_tree_that_was_migrated_is_archived_once(home):
    session = OpenCodeTree().user("one").bash("ls", "a.py").reply("First.")
    home.swept(session)
    OpenCode.save(session.turn("two", "Second."), home)
    assert said(home.swept()) == [("one", "First."), ("two", "Second.")]
    (chain,) = home.archived()
    assert chain.count(b"First.") == 1
    home.assert_sound()


@both
def test_a_reply_is_taken_once_it_has_stopped_streaming(home, kind):
    session = kind().user("why").reply("Beca", ended=False)
    part = session.records[-1]["data"]
    end = part["time"].pop("end")
    assert said(home.swept(session)) == [("why", "")]
    part["text"], part["time"]["end"] = "Because.", end
    assert said(home.swept(session)) == [("why", "Because.")]


@both
def test_a_running_call_gets_its_result_and_is_not_archived_for_each_line_it_prints(home, kind):
    session = kind().user("build").call("bash", status="running", input={"command": "make"})
    state = session.records[-1]["data"]["state"]
    home.swept(session)
    state["metadata"] = {"output": "halfway"}
    assert steps(home.swept(session)) == [("make", "", False)]
    state |= {"status": "completed", "output": "no rule", "metadata": {"exit": 2}}
    assert steps(home.swept(session)) == [("make", "no rule", True)]
    assert b"halfway" not in home.archived()[0]
    home.assert_sound()


@both
@pytest.mark.parametrize("row", [0, 2], ids=["prompt", "reply"])
def test_a_damaged_message_is_reported_and_its_parts_keep_their_speaker(home, kind, row):
    session = kind().turn("one", "First.")
    session.records[row]["data"] = f'{{"note": "{TOKEN}", "ro'
    session.save(home)
    (problem,) = home.sweep()["problems"]
    assert problem["reason"] == f"{session.records[row]['id']} is not a JSON object"
    assert said(home.dump()) == [("one", "First.")]
    assert b"[redacted:github-token]" in home.archived()[0]


def test_only_typed_words_are_a_prompt_and_a_summary_is_no_reply(home):
    session = OpenCode().user("see @a.py").part(type="text", text="print(1)", synthetic=True)
    session.reply("Seen.").message("user").part(type="compaction").reply("So far.", summary=True)
    session.message("user").part(type="text", text="Continue.", synthetic=True).reply("More.")
    assert said(home.swept(session)) == [("see @a.py", "Seen."), ("see @a.py", "More.")]


def test_the_persons_command_and_reason_for_a_refusal_are_prompts(home):
    note = "The following tool was executed by the user"
    refusal = (
        "The user rejected permission to use this specific tool call with the following"
        " feedback: not there"
    )
    session = OpenCode().message("user").part(type="text", text=note, synthetic=True).bash("ls")
    session.user("tidy").call("bash", status="error", input={"command": "rm a"}, error=refusal)
    assert said(home.swept(session.reply("Left."))) == [
        ("!ls", ""),
        ("tidy", ""),
        ("not there", "Left."),
    ]


def test_an_encoded_attachment_does_not_slip_past_redaction(home):
    encoded = base64.b64encode(TOKEN.encode())
    url = f"data:text/plain;base64,{encoded.decode()}"
    home.swept(OpenCode().user("see").part(type="file", mime="text/plain", url=url))
    assert encoded not in home.archived()[0]


def test_a_new_title_is_taken(home):
    home.swept(session := OpenCode().turn("one", "First."))
    session.title = "Counting"
    home.swept(session)
    assert home.json("show", session.id)["title"] == "Counting"


def test_a_fork_shares_what_it_copied(home):
    original, fork = OpenCode().turn("one", "First."), OpenCode(at=START + timedelta(hours=1))
    for row in copy.deepcopy(original.records):
        fork.add(**row | {name: f"{row[name]}f" for name in ("id", "message") if name in row})
    episodes = home.swept(original, fork.turn("two", "Second."))
    assert [(e["session_id"], e["response"]) for e in episodes] == [
        (original.id, "First."),
        (fork.id, "Second."),
    ]
    assert len(home.json("show", fork.id)["episodes"]) == 2


def mirrored(**options):
    session = OpenCode(**options)
    session.user("walrus").bash("make", "no rule", True).reply("Hm.").bash("ls").reply("Repaired.")
    mirror = Mirror(session).user("walrus").bash("make", "no rule", True).bash("ls")
    return session.turn("walrus", "Again."), mirror.user("walrus")


def test_a_mirror_is_not_read_where_its_session_is_even_after_that_is_deleted(home):
    session, mirror = mirrored()
    episodes = home.swept(session, mirror)
    session.delete(home)
    assert home.swept(mirror.user("more")) == episodes
    assert (len(episodes), len(home.archived())) == (3, 1)


def test_a_session_that_turns_up_later_replaces_its_mirror(home):
    session, mirror = mirrored()
    assert said(home.swept(mirror)) == [("walrus", "")] * 2
    episodes = home.swept(session)
    assert [episode["response"] for episode in episodes] == ["Hm.", "Repaired.", "Again."]
    assert home.json("show", session.id)["project"] == "shop"
    home.run("reindex")
    assert by_key(home.dump()) == by_key(episodes)
    bury(home, session.id)
    assert home.archived() == []


def test_no_mirror_brings_back_a_forgotten_session_or_its_subagent(home):
    session, mirror = mirrored()
    child, childs_mirror = mirrored(parent=session)
    home.swept(session, child)
    bury(home, session.id)
    (home.path / DATABASE).unlink()
    assert (home.swept(mirror, childs_mirror), home.archived()) == ([], [])


def test_a_subagents_mirror_that_was_read_first_is_forgotten_with_the_parent(home):
    child = OpenCode(parent=(parent := OpenCode().turn("count", "Two.")))
    home.swept(Mirror(child).user(PHRASE).bash("ls"))
    home.swept(parent, child.user(PHRASE).bash("ls").reply("2"))
    home.run("forget", parent.id, "--yes")
    assert not home.has_trace_of(PHRASE)


def test_a_mirror_names_no_project_and_so_heeds_every_exclusion(home):
    home.configure("[sources]\nexclude = payroll")
    assert home.swept(Mirror().user("salaries")) == []
    assert home.archived() == []


def test_a_mirrors_results_find_their_calls_without_ids(home):
    mirror = Mirror().user("go").bash("a", "A").bash("b", "B", True).tool("Bash", "Error: C")
    mirror.records[1:5] = [mirror.records[number] for number in (1, 3, 2, 4)]
    assert steps(home.swept(mirror)) == [
        ("a", "A", False),
        ("b", "B", True),
        ("", "Error: C", True),
    ]


def test_the_plug_in_running_claude_codes_hook_is_no_failure_and_stores_nothing(home):
    path = Mirror().user("walrus").save(home)
    background._ingest([f"claude-code:{path}"])
    assert not list(home.path.rglob("failures.log"))
    assert [episode["client"] for episode in home.swept()] == ["opencode"]
