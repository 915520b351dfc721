"""A database that fails at a random request. tests/fleet tries each write of a push in turn."""

import itertools
import json

from tests.arangodb import Fault
from tests.faults import judge, works
from tests.faults.lab import Lab, trial
from tests.faults.process import run

_SEARCH = ("search", "--json", judge.WORD)


def failing(fault, outer, count):
    struck = 0
    for ready in (works.push, works.old_import):
        with Lab(outer.folder / ready.__name__, outer.random.random()) as lab:
            command = ready(lab)
            lab.keep_start()
            requests = _requests_of(lab, command)
            lab.take_reference()
            of_search = _requests_of(lab, _SEARCH)
            for fraction in lab.spread(count):
                # One request that hangs while others are answered is waited for for a minute.
                lasts = fault is Fault.HANG or lab.random.random() < 0.5
                with trial(f"{ready.__name__}, at {fraction:.3f} of its requests, {lasts=}"):
                    lab.reset()
                    outcome = _during(lab, command, fault, int(fraction * requests), lasts)
                    struck += outcome is not None
                    lab.recover(command)
                    found = _during(lab, _SEARCH, fault, int(fraction * of_search), lasts)
                    if found:
                        assert found.code == 0, found
                        assert json.loads(found.output)["total"] == lab.replies, found
    assert struck, "no fault struck"
    return f"{struck} of {2 * count} pushes and imports were struck, and a search after each"


def _requests_of(lab, command):
    lab.fleet.server.requests.clear()
    lab.rehearse(command)
    return len(lab.fleet.server.requests)


def _during(lab, command, fault, first, lasts):
    """The outcome, or None if the command ended before that request."""
    server, numbers = lab.fleet.server, itertools.count()

    def decide(_):
        number = next(numbers)
        return fault if number == first or (lasts and number > first) else None

    server.fault = decide
    outcome = run(lab.machine, command)
    # This ends the requests that hang.
    server.stop()
    server.fault = lambda _: None
    server.start()
    return outcome if next(numbers) > first else None
