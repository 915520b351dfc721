"""Time a first sweep beside agentsview's first sync, on one synthetic home, in one run.

    python tests/benchmarks/first_sweep.py --agentsview PATH/TO/agentsview

The two take turns, each from an empty store and with a scratch HOME. Afterwards every token that
the corpus planted in a searchable place must be found, so a fast but incomplete sweep fails.
"""

import argparse
import json
import os
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

QUIET_AGENTSVIEW = {
    "AGENTSVIEW_NO_DAEMON": "1",
    "AGENTSVIEW_TELEMETRY_ENABLED": "0",
    "AGENTSVIEW_DISABLE_UPDATE_CHECK": "1",
}
# The text of a file that was read is archived but not indexed.
NOT_INDEXED = "read"


def fresh_home(home, corpus):
    shutil.rmtree(home, ignore_errors=True)
    home.mkdir()
    for client in (".claude", ".codex"):
        (home / client).symlink_to(corpus / client)
    return {"HOME": str(home), "PATH": "/usr/bin:/bin", "LANG": "C.UTF-8"}


def measure(command, env):
    start = time.perf_counter()
    process = subprocess.Popen(
        command, env=env, stdin=subprocess.DEVNULL, stdout=subprocess.DEVNULL
    )
    # ru_maxrss is that of the largest single process, children included.
    _, status, usage = os.wait4(process.pid, 0)
    wall = time.perf_counter() - start
    if status:
        sys.exit(f"{command[0]} failed")
    files = (Path(top, name) for top, _, names in os.walk(env["HOME"]) for name in names)
    return {
        "wall_s": wall,
        "cpu_s": usage.ru_utime + usage.ru_stime,
        "peak_mb": usage.ru_maxrss * 1024 / 1e6,
        "disk_mb": sum(file.stat().st_size for file in files) / 1e6,
    }


def missing_needles(khipumaq, env, corpus):
    needles = json.loads((corpus / "manifest.json").read_text())["needles"]
    needles = [needle for needle in needles if not needle["channel"].endswith(NOT_INDEXED)]
    missing = []
    for needle in needles:
        command = [*khipumaq, "search", needle["token"], "--json"]
        hits = json.loads(subprocess.run(command, env=env, capture_output=True, check=True).stdout)
        if needle["session"] not in [hit["session_id"] for hit in hits["hits"]]:
            missing.append(needle)
    return len(needles), missing


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--agentsview", required=True, type=os.path.abspath)
    parser.add_argument("--megabytes", type=float, default=500)
    parser.add_argument("--runs", type=int, default=3)
    args = parser.parse_args()
    khipumaq = [sys.executable, "-m", "khipumaq"]
    runs = {"agentsview": [], "khipumaq": []}
    with tempfile.TemporaryDirectory() as scratch:
        corpus, home = Path(scratch, "corpus"), Path(scratch, "home")
        # In a process of its own: a child's peak memory starts at that of its parent.
        generator = Path(__file__).with_name("gen_corpus.py")
        generate = [sys.executable, generator, corpus, str(args.megabytes), "1"]
        subprocess.run(generate, check=True, stdout=sys.stderr)
        for _ in range(args.runs):
            env = fresh_home(home, corpus) | QUIET_AGENTSVIEW
            runs["agentsview"].append(measure([args.agentsview, "sync"], env))
            env = fresh_home(home, corpus)
            runs["khipumaq"].append(measure([*khipumaq, "sweep"], env))
        planted, missing = missing_needles(khipumaq, env, corpus)
    result = {
        name: {key: round(statistics.median(run[key] for run in each), 1) for key in each[0]}
        for name, each in runs.items()
    }
    ratios = [peer["wall_s"] / ours["wall_s"] for peer, ours in zip(*runs.values(), strict=True)]
    result["times_as_fast"] = [round(ratio, 2) for ratio in ratios]
    result["needles"] = {"planted": planted, "missing": missing}
    print(json.dumps(result, indent=2))
    sys.exit(1 if missing else 0)


if __name__ == "__main__":
    main()
