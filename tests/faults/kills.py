"""kill -9 at random moments."""

import shutil
import signal
import sqlite3
from contextlib import closing, suppress
from unittest import mock

from khipumaq.store.sqlite import connection, open_store
from khipumaq.store.sqlite.migrations import MIGRATIONS
from tests.faults.lab import trial
from tests.faults.process import Process
from tests.support.forgetting import PHRASE, notes
from tests.support.home import by_key

_TRIES = 30


def in_command(ready, lab, count):
    command = ready(lab)
    lab.keep_start()
    seconds = lab.rehearse(command)
    lab.take_reference()
    return _kill(lab, count, seconds, [command], lab.reset, lambda: lab.recover(command))


def in_rebuild(ready, lab, count):
    """Until the store is whole again, `check` is right to fail."""
    command = ready(lab)
    lab.keep_start()
    seconds = lab.rehearse(command)
    lab.take_reference()

    def recover():
        lab.machine.run(*command)
        lab.judge()
        assert sorted(notes(lab.machine)) == ["From after", "From before"]
        assert not lab.machine.store.with_name("set-aside").exists()
        _lose_store(lab)

    return _kill(lab, count, seconds, [command], lab.reset, recover)


def in_redact(ready, lab, count):
    command = ready(lab)
    keys = by_key(lab.machine.dump()).keys()
    lab.keep_start()
    seconds = lab.rehearse(command)
    lab.take_reference()

    def recover():
        assert sorted(episode["key"] for episode in lab.machine.dump()) == sorted(keys)
        lab.recover(command)
        assert not lab.machine.has_trace_of(PHRASE)
        _lose_store(lab)
        assert not lab.machine.has_trace_of(PHRASE)

    return _kill(lab, count, seconds, [command], lab.reset, recover)


def _lose_store(lab):
    """The backup alone must give the same."""
    for file in lab.machine.store.parent.glob("store.db*"):
        file.unlink()
    lab.machine.sweep()
    lab.judge()


def in_first_migration(lab, count):
    lab.write_sessions(2)
    return _in_migration(lab, count, [_open])


def in_second_migration(lab, count):
    lab.live_a_while()
    lab.machine.sweep()
    with mock.patch.object(connection, "MIGRATIONS", [*MIGRATIONS, m002_move_bodies]):
        return _in_migration(lab, count, [_open, _add_migration])


def in_fleet_init(lab, count):
    fleet, machine = lab.start_fleet(), lab.machine
    machine.variables["ARANGO_ROOT_PASSWORD"] = fleet.password
    command = ("fleet", "init", *fleet.options)
    lab.write_sessions(1)
    lab.keep_start()
    seconds = lab.rehearse(command)
    machine.sweep()
    lab.take_reference()

    def reset():
        lab.reset()
        fleet.drop()
        fleet.server.requests.clear()
        machine.config.unlink(missing_ok=True)

    def recover():
        lab.recover(command, ["sweep"])
        assert not machine.json(*command)["changed"], "the repeated set-up was not complete"

    return _kill(lab, count, seconds, [command], reset, recover)


def m002_move_bodies(db):
    """Left half done it loses episodes, and done twice it fails."""
    db.execute("ALTER TABLE bodies RENAME TO old_bodies")
    db.execute("CREATE TABLE bodies (seq INTEGER PRIMARY KEY, body BLOB NOT NULL, spare BLOB)")
    # More than the cache holds, so that pages reach the log before the commit.
    db.execute("PRAGMA cache_size = 4")
    for (seq,) in db.execute("SELECT seq FROM old_bodies").fetchall():
        move = "INSERT INTO bodies SELECT *, randomblob(300000) FROM old_bodies WHERE seq = ?"
        db.execute(move, [seq])
    db.execute("DROP TABLE old_bodies")
    db.execute("ALTER TABLE bodies DROP COLUMN spare")
    db.execute("CREATE TABLE migrated (once)")


def _add_migration():
    MIGRATIONS.append(m002_move_bodies)


def _open(machine):
    with open_store(machine.store, create=True):
        pass


def _in_migration(lab, count, work):
    lab.keep_start()
    seconds = lab.rehearse(*work)
    assert lab.machine.sql("PRAGMA user_version") == [(len(connection.MIGRATIONS),)]
    lab.machine.sweep()
    lab.take_reference()
    return _kill(lab, count, seconds, work, lab.reset, lambda: lab.recover(["sweep"]))


def _kill(lab, count, seconds, work, reset, recover):
    """A kill that comes after the work is done does not count, and is tried again earlier."""
    late, states = 0, set()
    for fraction in lab.spread(count):
        moment, with_workers = fraction * seconds, lab.random.random() < 0.5
        for _ in range(_TRIES):
            reset()
            process = Process(lab.machine, *work)
            process.kill_after(moment, with_workers)
            if not (outcome := process.wait()):
                break
            assert outcome.code == 0, outcome
            late, moment = late + 1, 0.9 * fraction * min(process.seconds, moment / fraction)
        else:
            raise AssertionError(f"none of {_TRIES} kills came before the end")
        assert process.code == -signal.SIGKILL, f"it died by itself, with {process.code}"
        states.add(_state(lab))
        with trial(f"killed after {moment:.4f} of {seconds:.4f} s"):
            recover()
    return f"{count} of {count + late} kills landed, and left {len(states)} different states"


def _state(lab):
    """How far the work had come. A copy is opened, to leave the recovery to the product."""
    copy, records = lab.folder / "copy", None
    shutil.rmtree(copy, ignore_errors=True)
    copy.mkdir()
    files = sorted(lab.machine.store.parent.glob("store.db*"))
    sizes = tuple(shutil.copyfile(file, copy / file.name).stat().st_size for file in files)
    with closing(sqlite3.connect(copy / "store.db")) as db, suppress(sqlite3.OperationalError):
        records = db.execute("SELECT value FROM meta WHERE name = 'seq'").fetchone()
    others = sum(1 for _ in lab.machine.store.parent.rglob("*"))
    return sizes, records, others, len(lab.fleet.server.requests) if lab.fleet else 0
