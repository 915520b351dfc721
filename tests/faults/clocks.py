"""A clock that jumps, between commands and inside them."""

import os
import random
import time
from datetime import UTC, datetime, timedelta
from functools import partial

from khipumaq import times
from tests.faults import judge
from tests.faults.lab import trial
from tests.faults.process import run

_YEAR = 365 * 86400
_JUMPS = (-20 * _YEAR, -86400, -3600, -1, 1, 3600, 86400, 20 * _YEAR)


def jumping(lab, count):
    """The transcripts' own times and their files' times jump too."""
    lab.join_fleet()
    machine, sessions = lab.machine, [lab.session(1) for _ in range(3)]
    lab.keep_start()
    versions = []
    for _ in range(count):
        session = lab.random.choice(sessions)
        session.now += timedelta(seconds=lab.random.choice(_JUMPS) / 20)
        lab.add_turn(session)
        versions.append({each.name: bytes(each) for each in sessions})
    machine.save(*sessions)
    lab.rehearse(["sweep"])
    lab.take_reference()
    lab.reset()
    for number, files in enumerate(versions):
        with trial(f"round {number}"):
            for name, content in files.items():
                moment = time.time() + lab.random.choice(_JUMPS)
                os.utime(machine.write(name, content), (moment, moment))
            for command in (["sweep"], ["search", judge.WORD], ["describe"]):
                outcome = run(machine, command, partial(_unsettle, lab.random.random()))
                assert outcome.code == 0, outcome
            judge.check(machine, "--local")
    lab.recover(["fleet", "push"])
    return f"{count} rounds of a new turn, a sweep, a push and questions"


def _unsettle(seed):
    """Each look at this process's wall clock finds it somewhere else."""
    choices, real = random.Random(seed), time.time
    time.time = lambda: real() + choices.choice(_JUMPS)
    time.time_ns = lambda: int(time.time() * 1e9)
    times.now = lambda: datetime.fromtimestamp(time.time(), UTC)
