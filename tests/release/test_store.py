"""Every word, key, note and tombstone of the release's store and snapshots survives."""

import json
from pathlib import Path

from tests.release.comparing import assert_same_episodes, assert_same_notes, holds


def assert_whole(release, machine, episodes="episodes"):
    assert_same_episodes(machine.dump(), release.expected[episodes])
    assert_same_notes(machine.notes(), release.expected["notes"])


def assert_sessions_are_whole(release, machine):
    """A fork has the episodes that it copied, and a session has its subagent's, in their order."""
    for name, keys in release.expected["members"].items():
        shown = machine.json("show", release.ids[name])
        assert [episode["key"] for episode in shown["episodes"]] == keys


def assert_restorable(release, machine):
    """The archive has every record, also with the output that an episode has shortened."""
    for name, records in release.expected["restored"].items():
        file = Path(machine.json("restore", release.ids[name], "--yes")["file"])
        lines = [json.loads(line) for line in file.read_bytes().splitlines()]
        for now, then in zip(lines, records, strict=True):
            # `restore` moves a session to the current folder.
            moved = json.dumps(then).replace('"/srv/shop"', json.dumps(str(machine.path / "shop")))
            assert holds(now, then) or holds(now, json.loads(moved)), now


def test_the_store_opens_whole_without_the_clients_files(release):
    solo = release.machine("solo")
    solo.remove_transcripts()
    assert_whole(release, solo)
    assert_sessions_are_whole(release, solo)
    with solo.serve() as mcp:
        for episode in release.expected["episodes"]:
            assert mcp.call("recall", key=episode["key"])["key"] == episode["key"]
        for word, name in (("tusks", "deleted_codex"), ("puffin", "codex-history")):
            hits = mcp.call("search", query=word)["hits"]
            assert release.ids[name] in [hit["session_id"] for hit in hits]
        assert "note" in [hit["kind"] for hit in mcp.call("search", query="decimal")["hits"]]
        seen = mcp.call("seen_error", text="ModuleNotFoundError: No module named 'yaml'")
        assert "pip install yaml" in [step["command"] for step in seen["matches"][0]["fix"]]
    assert solo.json("check")["ok"]
    assert_restorable(release, solo)


def test_reindex_makes_it_all_again_from_the_archive(release):
    solo = release.machine("solo")
    solo.remove_transcripts()
    solo.run("reindex")
    assert_whole(release, solo)
    assert_sessions_are_whole(release, solo)
    assert solo.json("check")["ok"]


def test_a_sweep_goes_on_in_the_middle_of_each_clients_turn(release):
    solo = release.machine("solo")
    assert solo.json("sweep")["episodes"] == 0
    assert_whole(release, solo)
    release.finish_transcripts(solo)
    assert solo.json("sweep")["problems"] == []
    assert_whole(release, solo, "finished")
    assert solo.json("check")["ok"]
    assert solo.json("sweep", "--all")["episodes"] == 0
    solo.remove_transcripts()
    solo.run("reindex")
    assert_whole(release, solo, "finished")
    kept = {episode["key"] for episode in release.expected["finished"]}
    open_ends = [e for e in release.expected["episodes"] if e["key"] not in kept]
    assert len({episode["client"] for episode in open_ends}) == 6
    with solo.serve() as mcp:
        for open_end in open_ends:
            finished = mcp.call("recall", key=open_end["key"])
            assert finished["session_id"] == open_end["session_id"]
            assert finished["response"] == "It had three meals, and no lunch."


def test_an_earlier_snapshot_adds_nothing_and_brings_back_nothing_that_was_forgotten(release):
    solo = release.machine("solo")
    solo.run("snapshot", "import", release.folder / "earlier.snapshot")
    assert_whole(release, solo)
    assert solo.json("check")["ok"]


def test_what_was_forgotten_stays_out_of_a_store_that_is_made_anew(release):
    solo = release.machine("solo")
    solo.store.unlink()
    solo.run("snapshot", "import", release.folder / "earlier.snapshot")
    solo.run("sweep")
    assert_whole(release, solo)


def assert_moved_whole(release, snapshot):
    new = release.machine("new")
    new.run("snapshot", "import", snapshot)
    assert_whole(release, new)
    assert_sessions_are_whole(release, new)
    # Its tombstones have come along.
    new.run("snapshot", "import", release.folder / "earlier.snapshot")
    assert_whole(release, new)
    assert new.json("check")["ok"]
    assert_restorable(release, new)


def test_the_releases_snapshot_is_imported_whole(release):
    assert_moved_whole(release, release.folder / "latest.snapshot")


def test_an_export_of_the_releases_store_is_imported_whole(release):
    # It replaces a snapshot only if it has all that that one has.
    snapshot = release.folder / "latest.snapshot"
    before = snapshot.stat().st_ino
    assert release.machine("solo").json("snapshot", "export", snapshot)["incomplete"] == []
    assert snapshot.stat().st_ino != before
    assert_moved_whole(release, snapshot)


def test_the_snapshots_tombstones_remove_what_a_store_has(release):
    new = release.machine("new")
    new.run("snapshot", "import", release.folder / "earlier.snapshot")
    removed = new.json("snapshot", "import", release.folder / "latest.snapshot", "--yes")["removed"]
    assert sorted(removed) == sorted(release.ids[name] for name in ("forgotten", "forgotten_note"))
    assert_whole(release, new)
