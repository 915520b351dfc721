"""What was dated by a clock that ran ahead must not hold anything up once it is set right."""

import os
import time
from datetime import timedelta
from unittest import mock

from khipumaq import times
from khipumaq.brief.prepared import at_start
from khipumaq.store.arango import documents
from khipumaq.system import spool
from khipumaq.system.files import locked
from khipumaq.system.spool import UPLOAD
from tests.support.transcripts import Claude

YEAR = timedelta(days=365)


def ahead(span):
    return mock.patch.object(times, "now", return_value=times.now() + span)


def test_the_second_comparison_comes_an_hour_after_the_clock_is_set_back(standin):
    laptop, empty = standin.join("laptop"), standin.server.snapshot(standin.name)
    laptop.swept(Claude().turn("walrus", "Done."))
    standin.server.restore(standin.name, empty)
    with ahead(YEAR):
        laptop.sweep()
    standin.remove(standin.documents(documents.CHUNK))
    assert laptop.sweep()["fleet"]["sent"] == 0
    with ahead(timedelta(hours=1)):
        laptop.sweep()
    assert standin.holdings() == laptop.holdings()


def test_faults_are_still_looked_for(home):
    home.swept(Claude(at=times.now() - YEAR).turn("walrus", "Done."))
    home.sql("UPDATE meta SET value = ? WHERE name = 'last_sweep'", times.stamp(times.now() - YEAR))
    then = time.time() + YEAR.total_seconds()
    os.utime(home.write(".local/state/khipumaq/describing-is-slow", ""), (then, then))
    UPLOAD.add()
    UPLOAD.start_worker()
    with locked(home.path / ".local/state/khipumaq/deliver-worker.lock"):
        assert "looks stale" in at_start("/srv/shop", "new", is_new=True)


def test_a_sweep_that_is_dated_ahead_does_not_pass_for_a_fresh_one(home):
    home.save(Claude(at=times.now() - YEAR).turn("walrus", "Done."))
    with ahead(YEAR):
        home.sweep()
    assert "Run `khipumaq sweep`" in " ".join(home.search("walrus")["notices"])
    assert "clock" in checks(home)["last sweep"]["detail"]
    home.sweep()
    assert home.search("walrus")["notices"] == []
    assert checks(home)["last sweep"]["status"] == "ok"


def test_a_failure_that_is_dated_ahead_is_not_news_after_every_sweep(home):
    with mock.patch("time.time", return_value=time.time() + YEAR.total_seconds()):
        spool.record("a hook", "It was long ago.")
    home.swept(Claude().turn("walrus", "Done."))
    assert checks(home)["hooks"]["status"] == "ok"


def checks(home):
    # Nothing is installed, which fails other checks. No program of the machine is to be asked.
    home.variables["PATH"] = str(home.path)
    return {check["name"]: check for check in home.json("doctor", code=1)["checks"]}
