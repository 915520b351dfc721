"""Many processes on one store, and many machines on one database."""

import json
import os
import shutil
import threading
import time
from concurrent.futures import ThreadPoolExecutor

from khipumaq.store.arango import documents
from khipumaq.system.files import locked
from khipumaq.system.spool import INGEST, UPLOAD
from tests.faults import judge
from tests.faults.process import PATIENCE_SECONDS, Process, ending_of
from tests.support.home import append
from tests.support.mcp_client import Mcp
from tests.support.transcripts import Codex

HOOKS, SWEEPS = 30, 2


def start_hook(machine, session):
    event = {"hook_event_name": "Stop", "transcript_path": str(machine.path / session.name)}
    reading, writing = os.pipe()
    with open(writing, "w") as pipe:
        json.dump(event, pipe)
    with open(reading) as pipe:
        client = "codex" if isinstance(session, Codex) else "claude-code"
        return machine.start("hook", client, stdin=pipe)


def on_one_store(lab, servers):
    """They begin without a store, and each hook follows a new turn."""
    lab.join_fleet()
    machine, sessions = lab.machine, lab.write_sessions(5)
    lab.keep_start()
    sweep_at = lab.random.sample(range(HOOKS // 3), SWEEPS)
    serving, done = threading.Barrier(servers + 1), threading.Event()
    with ThreadPoolExecutor(servers) as pool:
        askers = [pool.submit(_keep_asking, lab, serving, done) for _ in range(servers)]
        try:
            serving.wait(PATIENCE_SECONDS)
            processes = []
            for number in range(HOOKS):
                session = lab.random.choice(sessions)
                known = len(session.records)
                append(machine.path / session.name, b"".join(lab.add_turn(session).lines()[known:]))
                processes.append(start_hook(machine, session))
                processes += [machine.start("sweep", "--json")] if number in sweep_at else []
            endings = [(p.communicate(timeout=PATIENCE_SECONDS)[1], p.wait()) for p in processes]
            _wait_for_workers(machine)
        finally:
            done.set()
        answers = sum(asker.result() for asker in askers)
    assert set(endings) == {(b"", 0)}, endings
    failures = lab.local / "state/khipumaq/failures.log"
    assert not failures.exists(), failures.read_text()
    # No sweep follows, which would make up for a hook that was lost.
    machine.run("fleet", "push")
    judge.check(machine)
    local, shared = judge.local_contents(machine), judge.fleet_contents(lab.fleet)
    lab.reset()
    lab.rehearse(["sweep"])
    lab.take_reference()
    judge.compare("the store", local, judge.local_contents(machine))
    judge.compare("the fleet", shared, judge.fleet_contents(lab.fleet))
    return f"{HOOKS} hooks, {SWEEPS} sweeps and {servers} servers, which answered {answers} times"


def _keep_asking(lab, serving, done):
    try:
        server = Mcp(lab.machine)
    finally:
        serving.wait(PATIENCE_SECONDS)
    with server:
        answers = 0
        while not answers or not done.wait(1):
            found = server.call("search", query=judge.WORD)
            keys = [hit["key"] for hit in found["hits"]]
            assert len(set(keys)) == len(keys) <= found["total"] <= lab.replies, found
            answers += 1
    return answers


def _wait_for_workers(machine):
    state, deadline = machine.path / ".local/state/khipumaq", time.monotonic() + PATIENCE_SECONDS
    for queue in (INGEST, UPLOAD):
        # Not by its lock at first: a worker that finds that taken leaves the work to its holder.
        while list(state.glob(f"queue/{queue.name}/*")):
            assert time.monotonic() < deadline, f"nothing empties the queue {queue.name}"
            time.sleep(0.1)
    for queue in (INGEST, UPLOAD):
        with locked(state / f"{queue.name}-worker.lock"):
            pass


def on_one_database(lab, count):
    """Each has a session of its own, and some or all of one that they share."""
    fleet, shared = lab.start_fleet().init(), lab.session(1)
    machines = [fleet.join(f"host{number}") for number in range(count)]
    for number, machine in enumerate(machines):
        machine.save(lab.session(1), lab.add_turn(shared) if number == count // 2 else shared)
    empty = fleet.server.snapshot(fleet.name)
    for machine in machines:
        machine.sweep()
    own = [judge.local_contents(machine) for machine in machines]
    reference = judge.whoever_was_first(judge.fleet_contents(fleet))
    assert reference["index"].total() == lab.replies
    fleet.server.restore(fleet.name, empty)
    fleet.server.stop()
    for machine in machines:
        shutil.rmtree(machine.path / ".local")
        machine.sweep()
    fleet.server.start()
    lab.random.shuffle(order := machines.copy())
    pushes = [Process(machine, ["fleet", "push", "--json"]) for machine in order]
    outcomes = [ending_of(push) for push in [push.go() for push in pushes]]
    again = [(m, outcome) for m, outcome in zip(order, outcomes, strict=True) if outcome.code]
    for machine, outcome in again:
        # The stand-in answers one request at a time, which on a busy machine passes for silence.
        assert "answer" in json.loads(outcome.output)["failure"], outcome
        machine.run("fleet", "push")
    judge.compare("the fleet", judge.whoever_was_first(judge.fleet_contents(fleet)), reference)
    assert len(fleet.documents(documents.HEARTBEAT)) == count
    for machine, held in zip(machines, own, strict=True):
        judge.check(machine)
        judge.compare(machine.host, judge.local_contents(machine), held)
    return f"{count} machines, of which {len(again)} had to push again"
