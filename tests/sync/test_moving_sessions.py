"""Sessions that begin in a shared folder and move into a local-only or an excluded one."""

import copy
import json
import os
from contextlib import contextmanager
from datetime import datetime
from unittest import mock

import pytest
from msgspec import structs

from khipumaq.clients.claude.parser import ClaudeParser
from khipumaq.clients.parser import Parser
from khipumaq.clients.trail import LEFT_OUT
from khipumaq.store.local import PARSED_BY
from khipumaq.store.sqlite import open_store
from khipumaq.store.sqlite.bodies import Codec
from tests.support.histories import ClaudeHistory
from tests.support.home import said
from tests.support.local_only import including_local_only
from tests.support.other_clients import Copilot, Cursor, Gemini, OpenCode, OpenCode2, Pi
from tests.support.transcripts import Claude, Codex, new_id, note_import

SHOP, DIARY = "/srv/shop", "/srv/diary"
FIRST, LAST = ("Hello", "Public."), ("Back to work", "Afterwards.")
# Words of the turn in the diary, and of all that follows it.
IN_DIARY = ("Summarise", "Looking", "narwhal")
LATER = (*IN_DIARY, "diary", "Afterwards")
CLIENTS = pytest.mark.parametrize("client", [Claude, Codex, OpenCode])


def wander(session):
    """Only Claude Code changes its folder in the middle of a turn."""
    session.turn(*FIRST).cd(SHOP if isinstance(session, Claude) else DIARY)
    session.turn("Summarise May", "Looking.").cd(DIARY).bash("cat may.md", "narwhal")
    return session.reply("A narwhal.").cd(SHOP).turn(*LAST)


def joined(standin, settings):
    laptop = including_local_only(standin.join("laptop"))
    laptop.add_settings(f"[sources]\n{settings}")
    return laptop


def change(machine, old, new):
    machine.config.write_text(machine.config.read_text().replace(old, new))


@contextmanager
def away(machine):
    """Without its fleet, so that what is read waits in the outbox."""
    settings = machine.config.read_text()
    machine.config.write_text("[sources]" + settings.partition("[sources]")[2])
    yield
    machine.config.write_text(settings)


def sweep_line_by_line(home, session):
    records = session.records
    for end in range(len(records)):
        session.records = records[: end + 1]
        session.save(home)
        home.sweep()


def leaked(standin, words=LATER):
    sent = b"".join(request.body for request in standin.server.requests)
    return [word for word in words if word.encode() in sent or standin.has_trace_of(word)]


def in_fleet(standin):
    episodes = sorted(standin.holdings()["episodes"], key=lambda episode: episode.ts)
    return [(episode.user_message, episode.response) for episode in episodes]


@CLIENTS
@pytest.mark.parametrize("key", ["local_only", "exclude"])
def test_the_fleet_gets_the_turns_before_and_the_rest_once_the_entry_is_lifted(
    standin, client, key
):
    laptop, session = joined(standin, f"{key} = diary"), wander(client(SHOP))
    episodes = laptop.swept(session)
    assert {episode["project"] for episode in episodes} == {"shop"}
    assert (leaked(standin), in_fleet(standin)) == ([], [FIRST])
    if key == "exclude":
        assert said(episodes) == [FIRST, (LEFT_OUT, ""), LAST]
        assert not any(word.encode() in laptop.everything_stored() for word in IN_DIARY)
    laptop.run("check")
    laptop.assert_sound()
    laptop.sweep("--all")
    assert leaked(standin) == []
    change(laptop, "diary", "walrus")
    whole = [FIRST, ("Summarise May", "Looking."), ("Summarise May", "A narwhal."), LAST]
    assert said(laptop.swept()) == in_fleet(standin) == whole
    laptop.run("check")


def test_the_fleets_copy_tells_nothing_of_the_rest_and_can_be_restored(standin):
    laptop, session = joined(standin, "local_only = diary"), wander(Claude(SHOP))
    session.user("More", gitBranch="narwhal").add(type="ai-title", aiTitle="Of a narwhal")
    os.utime(laptop.save(session), (session.now.timestamp(),) * 2)
    laptop.sweep()
    ((shared, _),) = standin.holdings()["sessions"]
    assert (shared.title, shared.branch) == ("Hello", "main")
    assert shared.ended == session.records[1]["timestamp"]
    assert leaked(standin, (*LATER, session.records[-2]["timestamp"])) == []
    server = standin.join("server")
    server.run("restore", session.id)
    assert (server.path / session.name).read_bytes() == b"".join(session.lines()[:2])


@CLIENTS
@pytest.mark.parametrize("key", ["local_only", "exclude"])
def test_it_holds_when_the_file_is_read_line_by_line(standin, client, key):
    laptop = joined(standin, f"{key} = diary")
    with away(laptop):
        sweep_line_by_line(laptop, wander(client(SHOP)))
    episodes = said(laptop.swept())
    assert (leaked(standin), in_fleet(standin)) == ([], [FIRST])
    assert episodes[-1] == LAST
    if key == "exclude":
        assert episodes.count((LEFT_OUT, "")) == 1
        assert b"narwhal" not in laptop.everything_stored()
    laptop.run("check")


def test_what_was_sent_before_the_move_leaves_check_sound(standin):
    laptop, session = joined(standin, "local_only = diary"), Claude(SHOP).turn(*FIRST)
    laptop.swept(session.add(type="ai-title", aiTitle="Greetings").user("Go on"))
    laptop.swept(session.cd(DIARY).reply("A narwhal."))
    assert leaked(standin) == []
    laptop.run("check")


@pytest.mark.parametrize("key", ["local_only", "exclude"])
def test_a_later_entry_covers_what_is_stored_but_unsent(standin, key):
    laptop = joined(standin, "")
    with away(laptop):
        laptop.swept(wander(Claude(SHOP)), Claude(DIARY).turn("Dear", "narwhal"))
    laptop.add_settings(f"{key} = diary")
    episodes = said(laptop.swept())
    assert (leaked(standin), in_fleet(standin)) == ([], [FIRST])
    assert (episodes == [FIRST, LAST]) == (key == "exclude")


def test_an_archive_from_before_folders_were_noted_is_gone_through(standin):
    laptop, session = joined(standin, "local_only = diary"), wander(Claude(SHOP))
    with away(laptop), mock.patch.object(ClaudeParser, "folders", staticmethod(Parser.folders)):
        laptop.swept(session)
    with open_store(laptop.store) as store:
        for chain in store.chains():
            body = Codec().pack(structs.replace(chain, revision=0))
            laptop.sql("UPDATE chains SET body = ? WHERE id = ?", body, chain.id)
    laptop.sql("DELETE FROM meta WHERE name = ?", PARSED_BY)
    laptop.run("check", "--local")
    laptop.swept(session.turn("And", "A narwhal again."))
    assert (leaked(standin), in_fleet(standin)) == ([], [FIRST])
    laptop.run("check")


@pytest.mark.parametrize("order", [1, -1])
def test_subagents_forks_and_history_follow_in_either_order(standin, order):
    laptop, session = joined(standin, "local_only = diary"), Claude(SHOP).turn(*FIRST)
    early = Claude(SHOP, session.now, session.id, "a1").turn("Early", "Public too.")
    session.now = early.now
    wander(session)
    late = Claude(SHOP, session.now, session.id, "a2").turn("Late", "A narwhal, I heard.")
    # A fork's copies name the folder that it was made in.
    fork = Claude(SHOP, late.now)
    fork.records = [
        record | {"sessionId": fork.id, "cwd": SHOP} for record in copy.deepcopy(session.records)
    ]
    history = ClaudeHistory().typed(fork.turn("Forked", "A narwhal, you said."), "narwhal?")
    history.records[0] |= {"sessionId": session.id}
    with away(laptop):
        for each in (session, early, late, fork, history)[::order]:
            laptop.swept(each)
    laptop.sweep()
    assert leaked(standin) == []
    assert ("Early", "Public too.") in in_fleet(standin)
    laptop.run("check")


def test_a_subagent_that_went_there_takes_the_rest_of_its_session_with_it(standin):
    laptop, session = joined(standin, "local_only = diary"), Claude(SHOP).turn(*FIRST)
    session.turn("Summarise May", "Looking.")
    agent = Claude(SHOP, session.now, session.id, "a1").user("Go").cd(DIARY).reply("narwhal")
    session.now = agent.now
    laptop.swept(session.tool("Task", "narwhal").reply("A narwhal."), agent)
    assert (leaked(standin), in_fleet(standin)) == ([], [FIRST])


@pytest.mark.parametrize("order", [1, -1])
def test_a_codex_fork_that_copies_nothing_stays_here_too(standin, order):
    laptop, session = joined(standin, "local_only = diary"), wander(Codex(SHOP))
    fork = Codex(SHOP, session.now, forked_from_id=session.id).turn("And?", "A narwhal.")
    with away(laptop):
        for each in (session, fork)[::order]:
            laptop.swept(each)
    laptop.sweep()
    assert (leaked(standin), in_fleet(standin)) == ([], [FIRST])


def test_a_command_that_codex_runs_there_counts_and_so_does_a_repository(standin, tmp_path):
    laptop = joined(standin, "local_only = git@example.org:ada/journal.git")
    laptop.write(
        tmp_path / "j/.git/config", '[remote "origin"]\nurl = https://example.org/ada/journal'
    )
    session, call = Codex(str(tmp_path / "shop")).turn(*FIRST).user("Summarise May"), new_id()
    session.call(call, "exec_command", cmd="cat may.md", workdir="../j").result(call, "narwhal")
    laptop.swept(session.reply("Done.").turn(*LAST))
    assert (leaked(standin), in_fleet(standin)) == ([], [FIRST])


@pytest.mark.parametrize("is_named", [True, False])
def test_an_excluded_turn_comes_in_neither_by_the_history_nor_as_an_image(home, is_named):
    home.configure("[sources]\nexclude = diary")
    source = {"type": "base64", "media_type": "image/png", "data": "iVBORw0KGgo" + "A" * 1001}
    session = Claude(SHOP).user(
        [{"type": "text", "text": "narwhal"}, {"type": "image", "source": source}]
    )
    history = ClaudeHistory().typed(session, "narwhal", named=is_named)
    assert said(home.swept(session.cd(DIARY).reply("Seen."), history)) == [(LEFT_OUT, "")]
    assert b"narwhal" not in home.everything_stored()
    assert home.sql("SELECT count(*) FROM attachments") == [(0,)]


def test_a_session_with_a_turn_left_out_is_restored_as_one_thread(home):
    home.configure("[sources]\nexclude = diary")
    home.swept(session := wander(Claude(SHOP)))
    assert LEFT_OUT in home.run("show", session.id).stdout
    file = home.path / session.name
    assert home.json("restore", session.id)["kept"] == [str(file)]
    file.unlink()
    home.run("restore", session.id)
    assert home.json("restore", session.id)["kept"] == [str(file)]
    assert "narwhal" not in file.read_text()
    records = [json.loads(line) for line in file.read_text().splitlines()]
    assert {record["type"] for record in records} == {"user", "assistant"}
    assert [r["parentUuid"] for r in records] == [None, *(r["uuid"] for r in records[:-1])]
    assert (len(records), records[2]["message"]["content"]) == (5, LEFT_OUT)
    assert said(home.swept()) == [FIRST, (LEFT_OUT, ""), LAST]
    home.configure("")
    assert said(home.swept()) == [FIRST, (LEFT_OUT, ""), LAST]


def test_a_turn_is_left_out_whole_though_it_spans_several_chunks(home):
    home.configure("[sources]\nexclude = diary")
    session = Claude(SHOP).turn("Long", "word " * 500_000).user("Summarise May")
    session.bash("cat big", "narwhal " * 400_000).cd(DIARY).reply("Done.")
    assert said(home.swept(session))[1:] == [(LEFT_OUT, "")]
    assert b"Summarise" not in b"".join(home.archived())


def test_a_folders_name_can_be_redacted_and_its_turns_still_stay_here(standin):
    laptop, session = joined(standin, "local_only = zanzibar"), Claude(SHOP).turn(*FIRST)
    laptop.swept(
        session.cd("/srv/zanzibar").turn("Summarise May", "A narwhal.").cd(SHOP).turn(*LAST)
    )
    laptop.run("redact", "zanzibar", "--yes")
    assert not laptop.has_trace_of("zanzibar")
    laptop.swept(session.turn("And", "A narwhal again."))
    laptop.run("reindex")
    laptop.sweep("--all")
    assert (leaked(standin), in_fleet(standin)) == ([], [FIRST])


def forked(session, folder):
    """As Claude Code does it: every copied record names the folder that the fork is made in."""
    fork = Claude(folder, session.now).queue("enqueue", content="Forked").queue("dequeue")
    fork.records += [r | {"sessionId": fork.id, "cwd": folder} for r in session.records]
    return fork.turn("Forked", "Afterwards.")


@pytest.mark.parametrize("order", [1, -1, 0])
@pytest.mark.parametrize("start", [SHOP, DIARY])
def test_a_fork_does_not_bring_back_what_was_left_out(standin, start, order):
    laptop, session = joined(standin, "exclude = diary"), wander(Claude(start))
    fork = forked(session, SHOP)
    os.utime(laptop.save(session), (1e9, 1e9))
    with away(laptop):
        if order:
            (laptop.path / session.name).unlink()
        for each in (session, fork)[::order] if order else [fork]:
            laptop.swept(each)
    for command in ("sweep", "check", "reindex", "sweep"):
        laptop.run(command)
        assert "narwhal" not in str(laptop.dump())
    assert (leaked(standin), in_fleet(standin)) == ([], [FIRST] * (start == SHOP))
    assert order < 0 or not laptop.has_trace_of("narwhal")
    change(laptop, "diary", "walrus")
    assert ("Summarise May", "A narwhal.") in said(laptop.swept())
    assert LEFT_OUT not in str(laptop.dump())
    laptop.run("check")


def test_a_fork_that_is_made_in_an_excluded_folder_hides_nothing_of_its_original(home):
    home.configure("[sources]\nexclude = diary")
    home.swept(session := Claude(SHOP).turn(*FIRST))
    assert said(home.swept(forked(session, DIARY))) == [FIRST]
    assert not home.has_trace_of(DIARY)


@pytest.mark.parametrize("copies", [True, False])
@pytest.mark.parametrize("order", [1, -1])
def test_a_codex_fork_of_an_excluded_session_stays_here(standin, order, copies):
    laptop, session = joined(standin, "exclude = diary"), Codex(DIARY).turn("Dear", "narwhal")
    fork = Codex(SHOP, session.now, forked_from_id=session.id)
    (fork.replay(session) if copies else fork).turn(*LAST)
    with away(laptop):
        for each in (session, fork)[::order]:
            laptop.swept(each)
    assert LAST in said(laptop.swept())
    assert (leaked(standin), laptop.has_trace_of("narwhal")) == ([], False)
    laptop.run("check")


@pytest.mark.parametrize("key", ["local_only", "exclude"])
def test_a_queued_prompt_goes_with_the_turn_that_it_opens(standin, key):
    laptop, session = joined(standin, f"{key} = diary"), Claude(SHOP).user("Hello")
    session.queue("enqueue", content="Go on").queue("enqueue", content="Add a narwhal")
    session.reply("Public.").queue("dequeue").turn("Go on", "Public too.").queue("dequeue")
    laptop.swept(session.user("Add a narwhal").cd(DIARY).reply("Added."))
    assert (leaked(standin), in_fleet(standin)) == ([], [FIRST, ("Go on", "Public too.")])
    assert laptop.has_trace_of("narwhal") == (key == "local_only")
    laptop.run("check")


@pytest.mark.parametrize(
    "client", [Claude, Codex, OpenCode, OpenCode2, Gemini, Cursor, Copilot, Pi]
)
@pytest.mark.parametrize("key", ["local_only", "exclude"])
@pytest.mark.parametrize("command", ["cd ~/diary && cat may.md", "git -C ~/diary show"])
def test_a_command_that_goes_there_by_itself_counts(standin, client, key, command):
    laptop = joined(standin, f"{key} = ~/diary")
    session = client(SHOP).turn(*FIRST).user("Summarise May").bash(command, "narwhal")
    episodes = said(laptop.swept(session.reply("A narwhal.").turn(*LAST)))
    assert leaked(standin) == []
    assert in_fleet(standin) == [FIRST]
    assert key != "exclude" or episodes == [FIRST, (LEFT_OUT, ""), LAST]
    assert key != "exclude" or not laptop.has_trace_of("narwhal")
    laptop.run("check")


def test_opencodes_title_stays_here_with_the_rest(standin):
    laptop, session = joined(standin, "local_only = diary"), wander(OpenCode(SHOP))
    session.title = "Of a narwhal"
    laptop.swept(session)
    assert (leaked(standin), in_fleet(standin)) == ([], [FIRST])
    assert "narwhal" in laptop.run("sessions").stdout


PRIVATE = ("Summarise May", "A narwhal.")


def moved():
    return Claude(SHOP).turn(*FIRST).cd(DIARY).turn(*PRIVATE)


@pytest.mark.parametrize("key", ["local_only", "exclude"])
@pytest.mark.parametrize("has_original", [True, False])
def test_a_command_in_an_imported_turn_counts(standin, key, has_original):
    laptop, command = joined(standin, f"{key} = diary"), f"cd {DIARY} && cat may.md"
    call = f"[external_agent_tool_call: Bash]\ncommand: {command}\n[/external_agent_tool_call]"
    original = Claude(SHOP).turn(*FIRST).user(PRIVATE[0]).bash(command).reply(PRIVATE[1])
    copy = Codex(SHOP).imported(FIRST, (PRIVATE[0], f"{call}\n{PRIVATE[1]}"))
    laptop.swept(*[original][:has_original], copy)
    laptop.swept(copy.turn(*LAST))
    assert (leaked(standin), in_fleet(standin)) == ([], [FIRST])
    assert (b"narwhal" in laptop.everything_stored()) == (key == "local_only")
    laptop.run("check")


@pytest.mark.parametrize("key", ["local_only", "exclude"])
@pytest.mark.parametrize("is_timed", [True, False])
def test_an_imported_turn_has_the_folders_of_the_file_that_codex_names(standin, key, is_timed):
    laptop, original = joined(standin, f"{key} = diary"), moved()
    copy = Codex(SHOP, at=original.now).imported(FIRST, PRIVATE)
    starts = [
        each["payload"] for each in copy.records if each["payload"].get("type") == "task_started"
    ]
    for start, prompt in zip(starts, original.records[::2] if is_timed else (), strict=False):
        start["started_at"] = int(datetime.fromisoformat(prompt["timestamp"]).timestamp())
    original.save(laptop)
    note_import(laptop, original, copy)
    laptop.run("ingest", "codex", laptop.save(copy))
    laptop.swept(copy.turn(*LAST))
    assert (leaked(standin), in_fleet(standin)) == ([], [FIRST])
    assert (b"narwhal" in laptop.everything_stored()) == (key == "local_only")
    laptop.run("check")
    change(laptop, "diary", "walrus")
    assert said(laptop.swept()) == in_fleet(standin) == [FIRST, PRIVATE, LAST]


@pytest.mark.parametrize("order", [1, -1])
@pytest.mark.parametrize("goes_on_at_once", [True, False])
def test_an_import_stays_here_as_its_stored_original_does(standin, order, goes_on_at_once):
    laptop, copy = joined(standin, "local_only = diary"), Codex(SHOP).imported(FIRST, PRIVATE)
    with away(laptop):
        for each in (moved(), copy.turn(*LAST) if goes_on_at_once else copy)[::order]:
            laptop.swept(each)
    laptop.sweep()
    laptop.swept(copy.turn(*LAST))
    assert (leaked(standin), in_fleet(standin)) == ([], [FIRST])
    laptop.run("check")
