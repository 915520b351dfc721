"""Time the installed hooks beside a bare start of the interpreter, in one run.

    python -m tests.benchmarks.hook_latency [--sessions N]

Each is run through a shell, as a client does, and timed until its output closes. The cases take
turns. The store is locked during each Stop, and the worker is left to finish afterwards.
"""

import argparse
import fcntl
import json
import shlex
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from tests.support.failures import fixed, missing
from tests.support.transcripts import Claude


def milliseconds(line, env, given):
    start = time.perf_counter()
    subprocess.run(line, shell=True, env=env, input=given, capture_output=True, check=True)
    return (time.perf_counter() - start) * 1000


def wait_for_workers(home):
    for name in ("sweep", "ingest", "deliver"):
        with (home / f".local/state/khipumaq/{name}-worker.lock").open("a") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
        time.sleep(0.05)


def long_session(turns):
    session = Claude()
    for number in range(turns):
        session.user(f"Tidy module {number}. Never push to branch release-{number}.")
        session.bash("pytest", "a line of output\n" * 300 + "12 passed").reply("It is tidy.")
    return session


def measure(home, runs, sessions):
    env = {"HOME": str(home), "PATH": str(home / "nothing")}
    transcript = home / ".claude/projects/-srv-shop/session.jsonl"
    transcript.parent.mkdir(parents=True)
    subprocess.run([sys.executable, "-m", "khipumaq", "install"], env=env, stdout=sys.stderr)
    hooks = json.loads((home / ".claude/settings.json").read_text())["hooks"]
    hook = hooks["Stop"][0]["hooks"][0]["command"]
    common = {"transcript_path": str(transcript), "cwd": "/srv/shop"}
    start, stop = (
        json.dumps(common | {"hook_event_name": event}).encode()
        for event in ("SessionStart", "Stop")
    )
    long = long_session(300)
    for session in (long, *(long_session(1) for _ in range(sessions))):
        (home / session.name).write_bytes(bytes(session))
    compacted = {"hook_event_name": "SessionStart", "source": "compact", "session_id": long.id}
    compacted = json.dumps(common | compacted | {"transcript_path": str(home / long.name)}).encode()
    times = {
        "bare interpreter": [],
        "SessionStart": [],
        "after a compaction": [],
        "Stop, starting a worker": [],
        "Stop, worker already busy": [],
        "a failure that gets a hint": [],
    }
    earlier = fixed()
    transcript.with_name(f"{earlier.id}.jsonl").write_bytes(bytes(earlier))
    subprocess.run([sys.executable, "-m", "khipumaq", "sweep"], env=env, stdout=sys.stderr)
    failure = {"hook_event_name": "PostToolUseFailure", "transcript_path": None, "error": missing()}
    for number in range(runs):
        turn = {"type": "user", "uuid": f"u{number}", "message": {"content": "A question"}}
        with transcript.open("a") as file:
            print(json.dumps(turn), file=file)
        wait_for_workers(home)
        times["bare interpreter"] += [
            milliseconds(f"{shlex.quote(sys.executable)} -c ''", env, b"")
        ]
        times["SessionStart"] += [milliseconds(hook, env, start)]
        (home / long.name).write_bytes(bytes(long.user("Go on")))
        times["after a compaction"] += [milliseconds(hook, env, compacted)]
        wait_for_workers(home)
        failed = failure | {"session_id": f"s{number}", "tool_input": {"command": "python a.py"}}
        times["a failure that gets a hint"] += [
            milliseconds(hook, env, json.dumps(failed).encode())
        ]
        with (home / ".local/share/khipumaq/store.db.lock").open() as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            times["Stop, starting a worker"] += [milliseconds(hook, env, stop)]
            times["Stop, worker already busy"] += [milliseconds(hook, env, stop)]
    wait_for_workers(home)
    hints = len(list((home / ".local/state/khipumaq/hinted").glob("*"))) // 2
    print(f"{hints} of {runs} hints came in time", file=sys.stderr)
    return times


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--runs", type=int, default=40)
    parser.add_argument("--sessions", type=int, default=5000, help="in the project")
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        times = measure(Path(scratch), args.runs, args.sessions)
    bare = statistics.median(times["bare interpreter"])
    result = {
        case: {
            "median_ms": round(statistics.median(each), 1),
            "slowest_ms": round(max(each), 1),
            "times_bare": round(statistics.median(each) / bare, 2),
        }
        for case, each in times.items()
    }
    print(json.dumps(result, indent=2))


if __name__ == "__main__":
    main()
