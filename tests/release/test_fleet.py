"""The release's fleet database survives its upgrade, and its machines go on where they were."""

import shutil
from pathlib import Path

import pytest

from tests.release.comparing import assert_same_episodes, assert_same_notes


@pytest.fixture
def fleet(release):
    with release.fleet() as fleet:
        fleet.upgrade()
        yield fleet


def newcomer(release, fleet, name="newcomer"):
    """A machine that has nothing but a login, so that all its answers are the database's."""
    machine = release.machine(name)
    fleet.administer("fleet", "add-user", name, "--output", machine.config)
    return machine


def test_the_database_answers_without_the_machines_that_wrote_it(release, fleet):
    expected, machine = release.expected["fleet"], newcomer(release, fleet)
    assert_same_episodes(machine.dump(), expected["episodes"])
    assert_same_notes(machine.notes(), expected["notes"])
    hits = machine.json("search", "orca")["hits"]
    assert [hit["session_id"] for hit in hits] == [release.ids["on_laptop"]]
    restored = machine.json("restore", release.ids["on_desk"], "--yes")
    assert "Call the dolphin with [redacted:" in Path(restored["file"]).read_text()
    assert [chore["name"] for chore in machine.json("describe")["fleet"]["chores"]] == ["cleaning"]
    machine.run("snapshot", "export", snapshot := release.folder / "fleet.snapshot")
    alone = release.machine("alone")
    alone.run("snapshot", "import", snapshot)
    assert_same_episodes(alone.dump(), expected["episodes"])
    assert_same_notes(alone.notes(), expected["notes"])


def test_its_machines_send_what_waited_and_obey_the_order(release, fleet):
    expected = release.expected["fleet"]
    laptop, desk = release.machine("laptop"), release.machine("desk")
    # The forgotten sessions' files are still on both.
    for machine in (laptop, desk):
        assert machine.json("sweep", "--all")["fleet"]["backlog"] == 0
        assert machine.json("check")["ok"]
    shared = expected["episodes"] + expected["unsent"]
    assert_same_episodes(newcomer(release, fleet).dump(), shared)
    assert_same_notes(laptop.notes(), expected["notes"])
    listed = laptop.json("describe")["fleet"]["machines"]
    assert {m["id"] for m in listed} == {m["id"] for m in expected["machines"]}
    # Without the fleet and the settings, it shows what its own store has.
    desk.config.unlink()
    own = [each for each in expected["episodes"] if each["host"] == "desk"]
    assert_same_episodes(desk.dump(), own + expected["private"])


def test_the_databases_tombstones_keep_sessions_out(release, fleet):
    machine = newcomer(release, fleet)
    ordered = next(release.machine("desk").path.rglob(f"{release.ids['ordered']}.jsonl"))
    dropped = next(release.machine("laptop").path.rglob(f"{release.ids['dropped']}.jsonl"))
    (folder := machine.path / ".claude/projects/-srv-shop").mkdir(parents=True)
    for file in (ordered, dropped):
        shutil.copy(file, folder)
    machine.run("sweep")
    machine = newcomer(release, fleet, "witness")
    assert_same_episodes(machine.dump(), release.expected["fleet"]["episodes"])
