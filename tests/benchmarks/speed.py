"""khipumaq beside agentsview on one synthetic corpus, in one run.

    python -m tests.benchmarks.speed --agentsview PATH/TO/agentsview

The two take turns. After the first sweep every token that the corpus planted in a searchable place
must be found, so a fast but incomplete sweep fails.
"""

import argparse
import os
import sys
import tempfile
import time
from contextlib import contextmanager
from pathlib import Path
from statistics import median

from tests.benchmarks import programs
from tests.benchmarks.programs import timed
from tests.support.mcp_client import Mcp

SHORT_RUNS = 15
# The text of a file that was read is archived but not indexed.
NOT_INDEXED = "read"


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
    report("on disk", "MB", [peer.megabytes_on_disk()], [ours.megabytes_on_disk()])


def find_needles(ours, manifest):
    needles = [each for each in manifest["needles"] if not each["channel"].endswith(NOT_INDEXED)]
    with Mcp(ours) as server:
        for needle in needles:
            hits = server.call("search", query=needle["token"])["hits"]
            if needle["session"] not in [hit["session_id"] for hit in hits]:
                sys.exit(f"not found: {needle}")
    print(f"found all {len(needles)} planted tokens")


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
        # Until it has looked at every file again.
        peer.cost("sync")
        time.sleep(10)
        yield
    finally:
        peer.cost("daemon", "stop")


def search_over_mcp(peer, ours, queries):
    with Mcp(peer, "mcp") as theirs, Mcp(ours) as own:
        for kind, texts in queries.items():
            pairs = [
                (
                    timed(theirs.text, "search_sessions", query=text),
                    timed(own.text, "search", query=text),
                )
                for text in texts * 5
            ]
            report(f"search over MCP, {kind}", "ms", *zip(*pairs, strict=True), scale=1000)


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
    parser.add_argument("--agentsview", required=True, type=os.path.abspath)
    parser.add_argument("--megabytes", type=float, default=500)
    parser.add_argument("--runs", type=int, default=3, help="of the first sweep")
    parser.add_argument("--corpus", type=Path, help="a folder to keep the corpus in")
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        corpus = (args.corpus or Path(scratch, "corpus")).absolute()
        manifest = programs.generate(corpus, args.megabytes)
        peer = programs.agentsview(args.agentsview, Path(scratch, "peer"), corpus)
        ours = programs.khipumaq(Path(scratch, "ours"), corpus)
        first_sweep(peer, ours, args.runs)
        find_needles(ours, manifest)
        whole_processes("sweep with nothing new", peer, ["sync"], ours, ["sweep"])
        word = manifest["queries"]["medium"][0]
        with daemon(peer):
            search_over_mcp(peer, ours, manifest["queries"])
            theirs = ["session", "search", word, "--fts", "--limit=10"]
            whole_processes("search, whole process", peer, theirs, ours, ["search", word])
        first_answer(ours)


if __name__ == "__main__":
    main()
