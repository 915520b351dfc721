"""khipumaq beside agentsview on real sessions, in one run.

    python -m tests.benchmarks.speed DATA_FOLDER PATH/TO/agentsview

Both public homes are read as one, and the two programs take turns. After the first sweep every
probe of `public-home` must be found, so a fast but incomplete sweep fails.
"""

import argparse
import json
import os
import sys
import tempfile
import time
from contextlib import contextmanager
from pathlib import Path
from statistics import median, quantiles

from tests.benchmarks import programs
from tests.benchmarks.programs import timed
from tests.support.client_homes import unpack
from tests.support.mcp_client import Mcp

SHORT_RUNS = 15
DATA = ".local/share/khipumaq"
WORD = "checkpoint"


def report(name, unit, theirs, ours, scale=1):
    theirs, ours = median(theirs) * scale, median(ours) * scale
    ratios = f"{ours / theirs:.2f} of it, {theirs / ours:.2f} times as good"
    print(f"{name}: peer {theirs:.1f} {unit}, khipumaq {ours:.1f} {unit}; {ratios}", flush=True)


def in_turns(runs, *works):
    """The results of each."""
    return zip(*([work() for work in works] for _ in range(runs)), strict=True)


def first_sweep(peer, ours, runs):
    def anew(program, command):
        program.empty()
        return program.cost(command)

    theirs, own = in_turns(runs, lambda: anew(peer, "sync"), lambda: anew(ours, "sweep"))
    for field, unit in enumerate(("s", "s of CPU", "MB")):
        report("first sweep", unit, *([cost[field] for cost in each] for each in (theirs, own)))
    print(
        "  each pair:", *(f"{a.seconds / b.seconds:.2f}" for a, b in zip(theirs, own, strict=True))
    )
    store = ours.megabytes_on_disk(f"{DATA}/store.db*")
    report("the store", "MB", [peer.megabytes_on_disk(".agentsview/*.db*")], [store])
    print(f"  its backup: {ours.megabytes_on_disk(f'{DATA}/backup/**/*'):.1f} MB")


def json_lines(file):
    return list(map(json.loads, file.read_bytes().splitlines()))


def find_probes(ours, probes):
    probes = [probe for probe in probes if probe["kind"] != "not_user"]
    with Mcp(ours) as server:
        for probe in probes:
            if not server.call("search", query=f'"{probe["phrase"]}"')["total_all"]:
                sys.exit(f"not found: {probe}")
    print(f"found all {len(probes)} probes")


def whole_processes(name, peer, theirs, ours, own):
    seconds = in_turns(
        SHORT_RUNS, lambda: peer.cost(*theirs).seconds, lambda: ours.cost(*own).seconds
    )
    report(name, "ms", *seconds, scale=1000)


@contextmanager
def daemon(peer):
    del peer.env["AGENTSVIEW_NO_DAEMON"]
    peer.cost("daemon", "start")
    try:
        # Until it has looked at every file again. On these homes it then reports a failed pass.
        peer.start("sync").communicate()
        time.sleep(10)
        yield
    finally:
        peer.cost("daemon", "stop")


def questions_over_mcp(peer, ours, questions):
    with Mcp(peer, "mcp") as theirs, Mcp(ours, "serve", "--text") as own:
        pairs = [
            (
                timed(theirs.text, "search_sessions", query=text),
                timed(own.text, "search", query=text),
            )
            for text in questions
        ]
        report("a question over MCP", "ms", *zip(*pairs, strict=True), scale=1000)
        slow = quantiles([seconds for _, seconds in pairs], n=20)[-1]
        megabytes = programs.peak_megabytes(own.process)
        print(f"  khipumaq: 95% under {slow * 1000:.0f} ms, in a server of {megabytes:.0f} MB")


def first_answer(ours):
    def serving():
        began = time.perf_counter()
        with Mcp(ours):
            return time.perf_counter() - began

    code = "import mcp.server.mcpserver; print(flush=True)"
    python = programs.Program([sys.executable, "-c", code], ours.home.with_name("python"))

    def importing():
        began = time.perf_counter()
        with python.start() as process:
            process.stdout.readline()
            return time.perf_counter() - began

    sdk, greeting = map(median, in_turns(SHORT_RUNS, importing, serving))
    print(f"serve: importing the SDK {sdk * 1000:.0f} ms, first answer {greeting * 1000:.0f} ms")


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("data", type=Path)
    parser.add_argument("agentsview", type=os.path.abspath)
    parser.add_argument("--runs", type=int, default=5, help="of the first sweep")
    args = parser.parse_args()
    questions = [each["question"] for each in json_lines(args.data / "coding-questions.jsonl")]
    with tempfile.TemporaryDirectory() as scratch:
        corpus = Path(scratch, "corpus")
        for name in ("second-home", "public-home"):
            unpack(args.data / f"{name}.tar.xz", corpus)
        peer = programs.agentsview(args.agentsview, Path(scratch, "peer"), corpus)
        ours = programs.khipumaq(Path(scratch, "ours"), corpus)
        first_sweep(peer, ours, args.runs)
        find_probes(ours, json_lines(corpus / "probes.jsonl"))
        whole_processes("sweep with nothing new", peer, ["sync"], ours, ["sweep"])
        with daemon(peer):
            questions_over_mcp(peer, ours, questions)
            theirs = ["session", "search", WORD, "--fts", "--limit=10"]
            whole_processes("search, whole process", peer, theirs, ours, ["search", WORD])
        first_answer(ours)


if __name__ == "__main__":
    main()
