"""What khipumaq 0.2.0 misread is put right from the archive, without the clients' files."""

import json
import os
import tarfile

import pytest

from tests.release.machines import DATA, Release
from tests.support import misread
from tests.support.home import said
from tests.support.transcripts import START

pytestmark = pytest.mark.slow

DRIFT = "Why does the total drift?"
RIGHT = [
    *((DRIFT, reply) for reply in ("Looking.", "It rounds twice.", "Fixed.")),
    ("q", "Yes?"),
    ("Round the tax once", "Rounded."),
    ("Why Decimal?", "Floats lose cents."),
    ("Fix the cart", "Carted."),
    ("Mend the feed", "Done."),
]
TITLES = {
    1: DRIFT,
    2: "Round the tax once",
    4: "Why Decimal?",
    6: "Fix the cart",
    7: "Mend the feed",
}


class Misread(Release):
    def __init__(self, folder):
        self.folder = folder
        with tarfile.open(DATA / "misread-0.2.0.tar.xz") as archive:
            archive.extractall(folder, filter="data")
        self.expected = json.loads((folder / "expected.json").read_bytes())


@pytest.fixture
def old(tmp_path):
    return Misread(tmp_path / "old")


def assert_right(machine):
    assert said(machine.dump()) == RIGHT
    sessions = machine.json("sessions")["sessions"]
    assert {int(each["session_id"][-12:]): each["title"] for each in sessions} == TITLES
    assert {each["project"] for each in sessions if each["client"] != "cursor"} == {"shop"}
    assert machine.json("describe")["usage"]["output_tokens"] == 7


def assert_keys_resolve(machine, before):
    assert len(before) > len(RIGHT)
    for episode in (each for each in before if each["response"] != "Watched."):
        found = machine.json("recall", episode["key"])
        assert found["response"] == episode["response"] or episode["response"][:1] in "<"


def test_a_sweep_puts_a_store_right(old):
    solo = old.machine("solo")
    solo.run("sweep")
    assert_right(solo)
    assert_keys_resolve(solo, old.expected["solo"])
    solo.run("check")
    solo.run("reindex")
    assert_right(solo)
    assert_keys_resolve(solo, old.expected["solo"])


def test_files_that_are_still_there_double_nothing(old):
    solo = old.machine("solo")
    solo.write(*misread.cursor_file(7, "Mend the feed"))
    solo.run("sweep")
    assert_right(solo)


def test_an_old_snapshot_is_put_right_as_it_is_imported(old):
    new = old.machine("new")
    new.run("snapshot", "import", old.folder / "solo.snapshot")
    assert_right(new)
    new.run("snapshot", "import", old.folder / "solo.snapshot")
    assert_right(new)


def test_a_tombstone_holds_though_the_session_has_a_new_id(old):
    forgetful = old.machine("forgetful")
    file = forgetful.write(*misread.cursor_file(7, "Mend the feed"))
    os.utime(file, (START.timestamp(),) * 2)
    forgetful.run("sweep")
    assert said(forgetful.dump()) == RIGHT[:-1]


def upgrade_for_one_person(fleet):
    fleet.administer("fleet", "init", "--no-config", "--assign", "*=the user", "--yes")


def member(old, fleet):
    desk = old.machine("desk")
    fleet.administer("fleet", "add-user", "desk", "--output", desk.config)
    return desk


def test_a_machines_push_puts_the_fleet_right(old):
    with old.fleet() as fleet:
        upgrade_for_one_person(fleet)
        old.machine("laptop").run("sweep")
        assert_right(desk := member(old, fleet))
        assert_keys_resolve(desk, old.expected["laptop"])
        old.machine("laptop").run("check")


def test_the_administrator_puts_right_what_a_retired_machine_left(old):
    with old.fleet() as fleet:
        upgrade_for_one_person(fleet)
        desk = member(old, fleet)
        desk.run("fleet", "retire", "laptop")
        fleet.upgrade()
        assert_right(desk)
        assert_keys_resolve(desk, old.expected["laptop"])
        assert not fleet.upgrade()["changed"]
