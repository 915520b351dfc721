"""A disk that is full, and a home that cannot be written."""

import json
import os
import resource
import shutil
from functools import partial

from tests.faults import judge, mounts, works
from tests.faults.crowds import start_hook
from tests.faults.lab import Lab, trial
from tests.faults.process import PATIENCE_SECONDS, run
from tests.support.mcp_client import Mcp, ToolError

_WORKS = (works.sweep, works.snapshot_import, works.push)
# More than any of them needs.
_ROOM = 3 * 2**20


def full(lab, count):
    mounts.require()
    return _short_of_room(lab, count, _on_full_disk)


def size_limit(lab, count):
    return _short_of_room(lab, count, _under_limit)


def _short_of_room(outer, count, run_with_room):
    refused = 0
    for ready in _WORKS:
        with Lab(outer.folder / ready.__name__, outer.random.random()) as lab:
            command = ready(lab)
            lab.keep_start()
            lab.rehearse(command)
            lab.take_reference()
            if run_with_room is _on_full_disk:
                lab.enter_context(mounts.small_disk(lab.local))
            # Most are small, where something else gives out every few pages.
            for room in [0, *(int(each**3 * _ROOM) for each in lab.spread(count - 1))]:
                with trial(f"{ready.__name__} with room for {room} bytes"):
                    lab.reset()
                    outcome = run_with_room(lab, command, room)
                    assert outcome.code or room, "it claims to have written without room"
                    assert not outcome.code or "space" in outcome.errors, outcome
                    refused += outcome.code
                    # One that claims success gets no second chance.
                    lab.recover(*[command] * outcome.code)
    return f"{refused} of {count * len(_WORKS)} commands ran out of room, and said so"


def _on_full_disk(lab, command, room):
    filler = lab.local / "filler"
    with filler.open("wb") as file:
        os.posix_fallocate(file.fileno(), 0, shutil.disk_usage(lab.local).free - room)
    outcome = run(lab.machine, command)
    if not room:
        _ask(lab.machine, "space")
    filler.unlink()
    return outcome


def _under_limit(lab, command, room):
    return run(lab.machine, command, partial(_limit_files, room))


def _limit_files(size):
    resource.setrlimit(resource.RLIMIT_FSIZE, (size, resource.RLIM_INFINITY))


def read_only(lab, _):
    mounts.require()
    machine, file = lab.machine, lab.folder / "snapshot"
    lab.live_a_while()
    machine.run("snapshot", "export", file)
    (session,) = lab.write_sessions(1)
    lab.keep_start()
    lab.rehearse(["sweep"])
    lab.take_reference()
    lab.reset()
    with mounts.read_only(machine.path):
        for command in (["sweep"], ["snapshot", "import", file], ["reindex"]):
            outcome = run(machine, command)
            assert outcome.code == 1, outcome
            assert "write" in outcome.errors or "permissions" in outcome.errors, outcome
        hook = start_hook(machine, session)
        assert (*hook.communicate(timeout=PATIENCE_SECONDS), hook.returncode) == (b"", b"", 0)
        searched = _ask(machine, "write")
        with Mcp(machine) as server:
            try:
                assert server.call("search", query=judge.WORD)["total"]
            except ToolError as error:
                if "write" not in str(error):
                    raise
    lab.recover(["sweep"])
    return f"writers said why they could not, a hook was silent, and a search {searched}"


def _ask(machine, cause):
    outcome = run(machine, ["search", "--json", judge.WORD])
    if outcome.code:
        assert cause in outcome.errors, outcome
        return "said why it could not"
    assert json.loads(outcome.output)["total"], "the store was taken for empty"
    return "answered"
