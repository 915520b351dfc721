"""A first sweep in the background reads the newest week ahead, and ends as any other does."""

import os
import shutil
import time

import pytest

from khipumaq.app import first_sweep
from khipumaq.app.context import Context
from khipumaq.app.ingesting import after_ingest, read_everything
from khipumaq.ingest import newest
from khipumaq.ingest.sweep import discover
from khipumaq.system.files import locked
from khipumaq.system.spool import SWEEP
from tests.support.client_homes import CLAUDE
from tests.support.home import by_key
from tests.support.mcp_client import Mcp
from tests.support.transcripts import Claude, Codex

DAY = 24 * 3600


@pytest.fixture(autouse=True)
def _every_history_is_long(monkeypatch):
    monkeypatch.setattr(newest, "LONG_HISTORY_BYTES", 1)


def date(path, days_ago):
    os.utime(path, (time.time() - days_ago * DAY,) * 2)


def sweep(home, after_round=None):
    def read(*arguments, read=first_sweep.read_changed):
        report = read(*arguments)
        after_round()
        return report

    with pytest.MonkeyPatch.context() as patch:
        if after_round:
            patch.setattr(first_sweep, "read_changed", read)
        return read_everything(Context(home.env), newest_first=True)


def rounds(home):
    """The prompts that a search could find after each round."""
    seen = []
    sweep(home, after_round=lambda: seen.append({each["user_message"] for each in home.dump()}))
    return seen


def test_the_last_week_with_any_work_can_be_searched_before_the_rest_is_read(home):
    for days_ago, client in [(-400, Claude), (30, Claude), (36, Codex), (38, Claude), (99, Codex)]:
        date(home.save(client().turn(f"Day {days_ago}", "Done.")), days_ago)
    week = {"Day -400", "Day 30", "Day 36"}
    assert rounds(home) == [week, week | {"Day 38", "Day 99"}]


@pytest.mark.parametrize("setting", ["exclude", "local_only", "share"])
def test_with_private_projects_an_original_is_still_read_before_its_forks(home, setting):
    home.configure(f"[sources]\n{setting} = diary\n")
    date(home.save(Claude().turn("Old", "Done.")), 30)
    home.save(Claude().turn("New", "Done."))
    assert rounds(home) == [{"Old", "New"}]


def secret_of_an_older_session(home):
    secret = "".join(["q8Zr", "7LpX", "w2Nv", "9KdT", "m4Hs"])
    date(home.save(Claude().turn(f"Set API_TOKEN={secret} there", "Done.")), 30)
    home.save(Claude().turn(f"Try {secret} again", "Done."))
    return secret


@pytest.mark.parametrize("is_killed", [False, True])
def test_a_secret_that_only_an_older_session_gives_away_is_not_kept(home, is_killed):
    secret = secret_of_an_older_session(home)

    def kill():
        assert secret in home.archived()[0].decode()
        raise KeyboardInterrupt

    if is_killed:
        with pytest.raises(KeyboardInterrupt):
            sweep(home, after_round=kill)
        home.sweep()
    else:
        sweep(home)
    assert len(home.dump()) == 2
    assert not home.has_trace_of(secret)
    home.assert_sound()


def test_nor_does_it_stay_in_what_a_hook_backs_up_and_prepares_meanwhile(home):
    secret, was_kept = secret_of_an_older_session(home), []

    def as_a_hook_does():
        if not was_kept:
            after_ingest(Context(home.env))
            was_kept.append(home.has_trace_of(secret))

    sweep(home, after_round=as_a_hook_does)
    after_ingest(Context(home.env))
    assert was_kept == [True]
    assert not home.has_trace_of(secret)
    home.assert_sound()


def test_nor_does_a_hook_send_it_to_the_fleet_meanwhile(fleet):
    laptop = fleet.join("laptop")
    secret = secret_of_an_older_session(laptop)

    def as_a_hook_does():
        after_ingest(Context(laptop.env))
        assert fleet.has_trace_of("again")
        assert not fleet.has_trace_of(secret)

    sweep(laptop, after_round=as_a_hook_does)


@pytest.mark.slow
@pytest.mark.parametrize("name", [*CLAUDE, "codex-0.124.0", "codex-0.169.0"])
def test_forks_resumed_sessions_and_subagents_end_the_same_wherever_the_week_begins(
    client_homes, home, name
):
    def stored(newest_first):
        shutil.rmtree(home.path / ".local", ignore_errors=True)
        read_everything(Context(home.env), newest_first=newest_first)
        return by_key(home.dump()), home.json("sessions")["sessions"]

    client_homes.copy(name, home)
    found = discover(Context(home.env).settings).transcripts
    paths = [each.path for each in found if each.path.stat().st_size]
    for number, path in enumerate(paths):
        date(path, 90 - number / 100)
    in_order = stored(newest_first=False)
    for number, path in reversed([*enumerate(paths)][1:]):
        date(path, 1 - number / 100)
        # Claude Code 2.0 leaves many files of one line.
        if path.stat().st_size > 2000:
            assert stored(newest_first=True) == in_order, path


def test_no_answer_calls_the_store_empty_while_the_first_sweep_is_under_way(home):
    def said():
        commands = (["search", "walrus"], ["sessions"], ["describe"], ["recall", "abcd1234"])
        return [home.run(*command, code=None).output for command in commands]

    assert all("is empty" in text for text in said())
    # As `install` leaves it, before the sweep's process has done anything.
    SWEEP.add()
    worker = SWEEP.claim()
    assert all("still being read" in text and "empty" not in text for text in said())
    os.close(worker)
    assert all("is empty" in text for text in said())
    with locked(home.store.with_name("sweep.lock")):
        assert all("still being read" in text and "empty" not in text for text in said())
        with Mcp(home) as server:
            assert "is reading" in server.greeting["instructions"]
    home.swept(Claude().turn("walrus", "Done."))
    with locked(home.store.with_name("sweep.lock")):
        assert not any("still being read" in text for text in said())
