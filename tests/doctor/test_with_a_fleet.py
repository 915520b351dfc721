"""Hooks and `doctor` on a machine that has a fleet store."""

import json
import threading

import pytest

from tests.support.fleet import is_write
from tests.support.transcripts import Claude
from tests.support.workstation import PATIENCE, wait_for


@pytest.fixture
def joined(home, standin):
    standin.administer("add-user", "ada", "--output", home.path / ".config/khipumaq/db-config.ini")
    home.have(".claude")
    home.with_systemd()
    home.install()
    return home


def test_another_machine_finds_a_turn_once_its_hook_has_fired(joined, standin):
    other = standin.join("server")
    joined.fire("Stop", joined.save(Claude().turn("walrus", "Noted.")))
    joined.settle()
    assert other.search("walrus")["total"] == 1
    assert joined.doctor() == {}


def test_a_database_that_hangs_keeps_no_turn_out_of_the_local_store(joined, standin):
    stuck, released = threading.Event(), threading.Event()

    def hang(request):
        if is_write(request):
            stuck.set()
            released.wait(PATIENCE)

    standin.server.fault = hang
    joined.fire("Stop", joined.save(Claude().turn("First", "Noted.")))
    assert stuck.wait(PATIENCE)
    for number in (2, 3):
        joined.fire("Stop", joined.save(Claude().turn("Later", "Noted.")))
        wait_for(lambda stored=number: joined.sql("SELECT count(*) FROM episodes") == [(stored,)])
    wait_for(lambda: len(joined.workers()) == 1)
    released.set()
    joined.settle()
    assert len(standin.holdings()["episodes"]) == 3


def test_doctor_and_the_next_session_learn_that_the_database_is_away(joined, standin):
    standin.server.stop()
    joined.fire("Stop", joined.save(Claude().turn("walrus", "Noted.")))
    joined.settle()
    found = joined.doctor(code=1)
    assert {name: check["status"] for name, check in found.items()} == {
        "database": "failed",
        "backlog": "warning",
    }
    told = json.loads(joined.fire("SessionStart"))["hookSpecificOutput"]["additionalContext"]
    assert "unreachable" in told


def test_a_password_that_others_can_read_is_a_fault(joined):
    config = joined.path / ".config/khipumaq/db-config.ini"
    config.chmod(0o644)
    assert joined.doctor(code=1)["config"]["fix"] == f"chmod 600 '{config}'"


def test_doctor_passes_on_what_else_is_amiss_in_the_fleet(joined, standin):
    with standin.connected() as connection:
        connection.db.create_collection("episodes").insert({"response": "From 0.1."})
    assert "import-0.1" in joined.doctor()["fleet"]["detail"]
