"""Ingestion is called stale when sweeps have stopped, and at no other time."""

import json
from datetime import timedelta

import pytest

from khipumaq import times
from khipumaq.app.context import Context
from khipumaq.app.status import greeting
from khipumaq.brief.prepared import at_start, read_index
from khipumaq.brief.shelf import Shelf
from khipumaq.system import upkeep
from khipumaq.system.paths import Dirs
from tests.support.transcripts import Claude

WEEKEND = timedelta(hours=63)
HOUR = 3600


@pytest.fixture
def machine(home, monkeypatch):
    """A machine with old episodes, whose own clock the test sets."""
    home.save(Claude().turn("walrus", "Done."))
    home.boot, home.awake = "first", 100 * HOUR
    monkeypatch.setattr(
        upkeep, "_read_clocks", lambda ts: upkeep._Reading(ts, home.boot, home.awake)
    )
    return home


def last_swept(home, ago):
    then = times.now() - ago
    home.sql("UPDATE meta SET value = ? WHERE name = 'last_sweep'", times.stamp(then))
    upkeep.note_sweep(Dirs(home.env), times.stamp(then))
    folder = Dirs(home.env).briefs
    Shelf(folder).finish(read_index(folder)._replace(ts=times.stamp(then + timedelta(seconds=1))))


def verdicts(home):
    """What everything that can call ingestion stale says. One value, if they agree."""
    said = [
        str(home.json("describe")["notices"]),
        str(home.search("walrus")["notices"]),
        greeting(Context(home.env)),
        at_start("/srv/shop", "new", is_new=True),
    ]
    checks = json.loads(home.run("doctor", "--json", code="looks stale" in said[0]).stdout)
    (sweep,) = (check for check in checks["checks"] if check["name"] == "last sweep")
    return {sweep["status"] != "ok", *("looks stale" in text for text in said)}


@pytest.mark.parametrize(
    ("ago", "boot", "hours_awake", "is_stale"),
    [
        pytest.param(timedelta(minutes=5), "first", 100.1, False, id="no work, but sweeps"),
        pytest.param(WEEKEND, "first", 100.4, False, id="asleep"),
        pytest.param(WEEKEND, "second", 0.1, False, id="switched off"),
        pytest.param(WEEKEND, "first", 101, True, id="awake for an hour"),
        pytest.param(WEEKEND, "second", 1, True, id="started an hour ago"),
        pytest.param(timedelta(days=8), "ninth", 0.1, True, id="never on for long"),
    ],
)
def test_a_timer_has_stopped_only_if_it_had_time_to_run(machine, ago, boot, hours_awake, is_stale):
    machine.with_systemd()
    machine.install()
    last_swept(machine, ago)
    machine.boot, machine.awake = boot, hours_awake * HOUR
    assert verdicts(machine) == {is_stale}


@pytest.mark.slow
def test_where_only_hooks_run_they_keep_it_fresh(machine):
    cron_line = machine.install()["cron"]
    for ago, is_stale in ((WEEKEND, False), (timedelta(days=30), True)):
        last_swept(machine, ago)
        machine.awake += ago.total_seconds()
        assert verdicts(machine) == {is_stale}
    machine.fire("Stop", machine.save(Claude().turn("Back", "Welcome.")))
    machine.settle()
    assert verdicts(machine) == {False}

    machine.with_crontab(f"{cron_line}\n")
    assert "the last sweep was 30 days ago" in machine.json("describe")["notices"][0]


def test_a_sweep_notes_the_machines_own_clock(machine):
    machine.sweep()
    monday, dirs = times.now() + WEEKEND, Dirs(machine.env)
    last_sweep = machine.json("describe")["last_sweep"]
    assert not upkeep.has_stopped(dirs, last_sweep, monday)
    machine.awake += HOUR
    assert upkeep.has_stopped(dirs, last_sweep, monday)


def test_other_machines_new_episodes_do_not_hide_that_this_one_has_stopped(fleet):
    laptop, server = fleet.join("laptop"), fleet.join("server")
    laptop.sweep()
    server.swept(Claude(at=times.now()).turn("walrus", "Done."))
    laptop.sql("UPDATE meta SET value = '2026-03-01T00:00:00.000Z' WHERE name = 'last_sweep'")
    assert "looks stale" in laptop.json("describe")["notices"][0]
    assert server.json("describe")["notices"] == []
