"""Whatever happens to a file, nothing is lost and nothing is doubled."""

import os
import shutil
from pathlib import Path

import pytest
import zstandard

from khipumaq.store.sqlite import open_store
from tests.support.home import append, by_key, said
from tests.support.transcripts import Claude, Codex


@pytest.fixture(params=[Claude, Codex])
def transcript(request):
    return request.param().turn("One", "Two").user("Three").bash("make", "no", True).reply("Four")


def bytes_read():
    return int(Path("/proc/self/io").read_text().split()[1])


def test_an_unchanged_file_is_not_opened(home, transcript, monkeypatch):
    path = home.save(transcript)
    home.sweep()
    opened, real_open = [], os.open
    monkeypatch.setattr(
        os, "open", lambda name, *rest: opened.append(Path(name)) or real_open(name, *rest)
    )
    assert home.sweep() == {
        "fleet": None,
        "notices": [],
        "files": 0,
        "unchanged": 1,
        "excluded": 0,
        "episodes": 0,
        "problems": [],
    }
    assert path not in opened
    path.touch()
    assert home.sweep()["episodes"] == 0
    assert path in opened


@pytest.mark.slow
@pytest.mark.skipif(not os.path.exists("/proc/self/io"), reason="the kernel does not count reads")
def test_a_grown_file_costs_its_new_bytes(home, transcript):
    path = home.save(
        transcript.bash("cat", "filler " * 10**5)
        .reply("Big.")
        .add(filler="x" * 20_000_000)
        .turn("A", "B")
    )
    home.sweep()
    known = len(transcript.records)
    append(path, b"".join(transcript.turn("Five", "Six").lines()[known:]))
    before = bytes_read()
    assert home.sweep()["episodes"] == 1
    assert bytes_read() - before < path.stat().st_size / 10
    assert home.archived() == [bytes(transcript)]


def test_an_open_end_gives_way_to_its_episode_and_its_key_still_recalls(home, transcript):
    open_end = home.swept(transcript.user("walrus").bash("ls"))[-1]
    home.save(transcript.reply("Six"))
    assert home.sweep()["episodes"] == 1
    assert said(home.dump())[2:] == [("walrus", "Six")]
    assert home.json("recall", open_end["key"])["response"] == "Six"
    assert home.search("walrus")["total"] == 1
    home.assert_sound()


def test_a_deleted_file_takes_nothing_away(home, transcript):
    before = home.swept(transcript)
    (home.path / transcript.name).unlink()
    assert home.swept() == before
    home.assert_sound()


def test_a_file_copied_in_with_an_old_time_is_read(home, transcript):
    home.sweep()
    os.utime(home.save(transcript), (0, 0))
    assert home.sweep()["episodes"] == 2


def test_an_archived_rollout_goes_on_in_the_same_chain(home):
    rollout = Codex().turn("One", "Two")
    path = home.save(rollout)
    home.sweep()
    path.unlink()
    home.write(f".codex/archived_sessions/{path.name}", rollout.turn("Three", "Four"))
    assert said(home.swept()) == [("One", "Two"), ("Three", "Four")]
    assert home.archived() == [bytes(rollout)]


def test_a_rollout_is_compressed_and_then_resumed_beside_its_compressed_copy(home):
    rollout = Codex().turn("One", "Two")
    before = home.swept(rollout)
    home.write(f"{rollout.name}.zst", zstandard.compress(bytes(rollout)))
    (home.path / rollout.name).unlink()
    assert home.swept() == before
    assert said(home.swept(rollout.turn("Three", "Four"))) == [("One", "Two"), ("Three", "Four")]
    assert home.sweep("--all")["episodes"] == 0
    assert home.archived() == [bytes(rollout)]


def test_plain_and_compressed_copies_met_together_are_one_session(home):
    rollout = Codex().turn("One", "Two")
    home.write(f"{rollout.name}.zst", zstandard.compress(bytes(rollout)))
    assert len(home.swept(rollout.turn("Three", "Four"))) == 2
    assert (home.json("describe")["sessions"], home.archived()) == (1, [bytes(rollout)])


def test_a_renamed_file_adds_nothing(home, transcript):
    before = home.swept(transcript)
    path = home.path / transcript.name
    path.rename(path.with_name("rollout-renamed.jsonl"))
    assert home.swept() == before


def test_a_file_that_shrinks_and_then_grows_loses_nothing(home, transcript):
    before = home.swept(transcript)
    del transcript.records[-3:]
    assert home.swept(transcript) == before
    assert said(home.swept(transcript.turn("Five " * 999, "Six")))[:2] == said(before)
    assert len(home.dump()) == 3
    home.assert_sound()


def test_a_file_that_loses_its_start_changes_nothing(home):
    session = Claude().turn("One", "Two").user("Three").bash("make").reply("Four")
    before = home.swept(session)
    del session.records[:3]
    assert home.swept(session) == before


@pytest.mark.parametrize("turn_ids", [True, False])
def test_a_migration_that_drops_replies_takes_nothing_away(home, turn_ids):
    rollout = (
        Codex(turn_ids=turn_ids).user("One").bash("a").reply("Dropped").bash("b").reply("Kept")
    )
    before = home.swept(rollout.user("Two").bash("c").reply("Dropped too"))
    rollout.records = [record for record in rollout.records if "Dropped" not in str(record)]
    assert home.swept(rollout) == before
    home.assert_sound()


def test_a_rewrite_of_the_same_size_and_time_is_noticed(home):
    path = home.save(session := Claude().turn("One", "Two"))
    home.sweep()
    stat = path.stat()
    path.write_bytes(bytes(Claude(session=session.id).turn("Six", "Ten")))
    os.utime(path, ns=(stat.st_atime_ns, stat.st_mtime_ns))
    assert path.stat().st_size == stat.st_size
    assert sorted(said(home.swept())) == [("One", "Two"), ("Six", "Ten")]
    assert len(home.archived()) == 2


def test_sweep_all_finds_an_edit_deep_inside_a_file_that_also_grew(home):
    rollout = Codex().add(pad="x" * 99_000).turn("One", "Two").add(pad="x" * 99_000)
    home.swept(rollout)
    home.write(rollout.name, bytes(rollout.turn("A", "B")).replace(b"Two", b"Ten"))
    home.sweep()
    assert home.sweep("--all")["episodes"] == 1
    assert sorted(said(home.dump())) == [("A", "B"), ("One", "Ten"), ("One", "Two")]


def test_a_repaired_file_gives_a_reply_its_lost_prompt(home):
    session = Claude().turn("One", "Two")
    home.write(session.name, b"".join([b"{damaged\n", *session.lines()[1:]]))
    home.sweep()
    assert said(home.swept(session)) == [("One", "Two")]


def test_one_session_in_two_folders_that_diverged_keeps_both_ends(home):
    here = Claude().turn("One", "Two")
    there = Claude(session=here.id, at=here.now)
    there.records, there.name = list(here.records), here.name.replace("-srv-shop", "-srv-moved")
    home.swept(here, there)
    episodes = home.swept(here.turn("Left", "L"), there.turn("Right", "R"))
    assert sorted(said(episodes)) == [("Left", "L"), ("One", "Two"), ("Right", "R")]
    assert sorted(home.archived()) == sorted([bytes(here), bytes(there)])
    assert len(home.json("show", here.id)["episodes"]) == 3


def commands(home):
    return sorted(step["command"] for episode in home.dump() for step in episode["steps"])


@pytest.mark.parametrize("order", [1, -1])
def test_a_fork_in_mid_turn_takes_no_steps_from_the_original(home, order):
    original = Claude().user("walrus").bash("shared")
    fork = Claude(at=original.now)
    fork.records = [record | {"sessionId": fork.id} for record in original.records]
    for session in [original.bash("mine", failed=True), fork.reply("Forked.")][::order]:
        home.swept(session)
    home.swept(original.bash("later"))
    assert commands(home) == ["later", "mine", "shared"]
    assert home.search("walrus")["total"] == 1
    home.assert_sound()
    assert sorted(said(home.swept(original.reply("Done.")))) == [
        ("walrus", "Done."),
        ("walrus", "Forked."),
    ]


def test_a_rewrite_that_finishes_a_turn_without_its_steps_leaves_them(home):
    session = Claude().user("One").bash("make", failed=True)
    home.swept(session)
    del session.records[1:]
    home.swept(session.reply("Two"))
    assert commands(home) == ["make"]
    home.assert_sound()


def test_a_migration_that_drops_every_reply_doubles_no_step(home):
    rollout = Codex().user("One").bash("a").reply("Dropped").bash("b").reply("Dropped too")
    before = home.swept(rollout)
    rollout.records = [record for record in rollout.records if "Dropped" not in str(record)]
    assert home.swept(rollout) == before


@pytest.mark.parametrize("was_open", [True, False])
def test_a_migration_that_renames_calls_doubles_no_step(home, was_open):
    old = Codex(turn_ids=False).user("One").bash("make", "no", failed=True)
    home.swept(old if was_open else old.reply("Two"))
    new = Codex(id=old.id, turn_ids=False, paginated=True).user("One")
    new.completed("CommandExecution", id="item-2", command=["make"], exit_code=1)
    assert (said(home.swept(new.reply("Two"))), commands(home)) == ([("One", "Two")], ["make"])


def test_sibling_forks_that_say_the_same_keep_the_steps_of_both(home):
    parent = Codex(turn_ids=False).turn("One", "Two")
    for command in "ab":
        fork = Codex(turn_ids=False, forked_from_id=parent.id).replay(parent)
        home.swept(fork.user("continue").bash(command).reply("Done."))
    assert commands(home) == ["a", "b"]


def test_a_file_whose_saved_state_no_longer_fits_the_parser_is_read_anew(home, transcript):
    home.swept(transcript)
    with open_store(home.store) as store:
        store.replace_state(store.chains()[0].id, b"\x01", "token")
    assert len(home.swept(transcript.turn("Five", "Six"))) == 3


def test_a_project_folder_that_is_a_link_to_another_adds_nothing(home):
    folder = home.save(Claude().turn("One", "Two")).parent
    folder.with_name("alias").symlink_to(folder)
    assert (len(home.swept()), len(home.archived())) == (1, 1)


def test_a_sweep_goes_on_from_where_a_reindex_left_the_parser(home, transcript):
    home.swept(transcript.user("Five").bash("ls"))
    home.run("reindex")
    episode = home.swept(transcript.reply("Six"))[-1]
    assert (episode["user_message"], len(episode["steps"]), len(home.dump())) == ("Five", 1, 3)


def test_reindex_refuses_a_damaged_archive_and_changes_nothing(home, transcript):
    before = by_key(home.swept(transcript))
    shutil.rmtree((home.path / transcript.name).parent)
    home.sql("UPDATE chunks SET data = ?", zstandard.compress(b"{}\n"))
    assert "is damaged at chunk 0" in home.run("reindex", code=1).stderr
    assert by_key(home.dump()) == before
    assert home.search("Four")["total"] == 1
