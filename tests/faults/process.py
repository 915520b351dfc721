"""A command in a process of its own, to which a fault can be done.

The process is forked from one that has loaded the package, so that all of its time is work.
"""

import io
import multiprocessing.forkserver
import os
import signal
import socket
import sys
import time
import traceback
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from khipumaq.cli.main import main
from khipumaq.ingest import replay, workers
from khipumaq.sync import push

# A limit on a hang, far above what a loaded machine needs.
PATIENCE_SECONDS = 600
_SMALL_BYTES = 8192
_SIZES = (
    (workers, "COMMIT_BYTES"),
    (push, "BATCH_BYTES"),
    (replay, "_BYTES_PER_WRITE"),
)
_context = multiprocessing.get_context("forkserver")


class Outcome(NamedTuple):
    code: int
    output: str
    errors: str


def prepare():
    _context.set_forkserver_preload(["tests.faults.table", "tests.faults.warming"])
    multiprocessing.forkserver.ensure_running()


class Process:
    """`work` is a command's words or a function. Each of `setups` is called in the process first.

    It waits to be told to `go`.
    """

    def __init__(self, machine, work, *setups):
        self._pipe, theirs = _context.Pipe()
        self._process = _context.Process(target=_work, args=(machine, work, setups, theirs))
        self._process.start()
        theirs.close()
        self._pipe.recv()
        self._pid = self._process.pid
        # Known once it has ended: its exit code, and the processor time that its work took.
        self.code = self.seconds = None
        self._used, self._used_before = {}, _cpu_seconds(self._pid)

    def go(self):
        self._pipe.send(None)
        return self

    def kill_after(self, seconds, with_workers=True):
        """Send SIGKILL once it has computed for that long.

        Processor time tells how far the work has come, however busy the machine is.
        """
        self.go()
        deadline = time.monotonic() + PATIENCE_SECONDS
        while not self._pipe.poll() and time.monotonic() < deadline:
            if self._computed() >= seconds:
                with suppress(ProcessLookupError):
                    (os.killpg if with_workers else os.kill)(self._pid, signal.SIGKILL)
                break
            time.sleep(0.0005)

    def _computed(self):
        with suppress(OSError):
            children = Path(f"/proc/{self._pid}/task/{self._pid}/children").read_text().split()
            for pid in (self._pid, *map(int, children)):
                self._used[pid] = _cpu_seconds(pid)
        return sum(self._used.values()) - self._used_before

    def wait(self):
        """The outcome, which is None only if it died before its work was done."""
        outcome = None
        try:
            # Its workers hold the pipe too, so after a kill this waits for them to end.
            assert self._pipe.poll(PATIENCE_SECONDS), "it hangs, or has left a worker behind"
            with suppress(EOFError):
                outcome, self.seconds = self._pipe.recv()
        except BaseException:
            with suppress(ProcessLookupError):
                os.killpg(self._pid, signal.SIGKILL)
            raise
        finally:
            self._process.join()
            self._pipe.close()
        self.code = self._process.exitcode
        return outcome


def run(machine, work, *setups):
    """Whatever is done to it, a command succeeds, or fails with a message."""
    return ending_of(Process(machine, work, *setups).go())


def ending_of(process):
    outcome = process.wait()
    assert outcome, f"it died with {process.code}"
    assert "Traceback" not in outcome.errors, outcome.errors
    assert outcome.code == 0 or (outcome.code == 1 and outcome.errors + outcome.output), outcome
    return outcome


def _cpu_seconds(pid):
    # The clock that clock_getcpuclockid(3) names.
    return time.clock_gettime(~pid << 3 | 2)


def _work(machine, work, setups, pipe):
    os.setpgid(0, 0)
    os.environ.update(machine.variables)
    socket.gethostname = lambda: machine.host
    # So that a small corpus takes several processes, commits and batches.
    for module, name in _SIZES:
        assert getattr(module, name) > _SMALL_BYTES
        setattr(module, name, _SMALL_BYTES)
    # In memory, since the disk may be what fails.
    sys.stdout, sys.stderr = streams = [io.TextIOWrapper(io.BytesIO()) for _ in range(2)]
    for setup in setups:
        setup()
    pipe.send(None)
    pipe.recv()
    began, code = time.process_time(), 0
    try:
        work(machine) if callable(work) else main(list(map(str, work)), prog_name="khipumaq")
    except SystemExit as ending:
        code = ending.code
    except Exception:
        traceback.print_exc()
        code = 1
    used = os.times()
    seconds = time.process_time() - began + used.children_user + used.children_system
    for stream in streams:
        stream.seek(0)
    pipe.send((Outcome(code, *(stream.read() for stream in streams)), seconds))
