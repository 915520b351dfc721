"""What a question costs over MCP when each round trip to the fleet store takes 50 ms longer.

    python -m tests.benchmarks.round_trips ../shared/data

Ada shares `public-home`. Bob has `second-home`, and asks. The stand-in is a Python program, so the
time that it works is taken out. The peer is the same question on Ada's store with no fleet.
"""

import argparse
import json
import os
import tempfile
import time
from collections import defaultdict
from pathlib import Path
from statistics import median, quantiles

from tests.arangodb import Server
from tests.support.client_homes import unpack
from tests.support.fleet import Fleet, is_probe, made_up_password
from tests.support.mcp_client import Mcp
from tests.support.team import share

DELAY = 0.05


class SlowServer(Server):
    delay = working = 0.0

    def execute(self, request, password, headers):
        time.sleep(self.delay)
        began = time.monotonic()
        answer = super().execute(request, password, headers)
        self.working += (time.monotonic() - began) * (not is_probe(request))
        return answer


def questions(data, mcp, count):
    lines = (data / "coding-questions.jsonl").read_bytes().splitlines()
    for line in lines[:: len(lines) // count]:
        text = json.loads(line)["question"]
        yield "search", {"query": text}
        hit = next(h for h in mcp.call("search", query=text)["hits"] if h["kind"] == "episode")
        yield "recall", {"key": hit["key"]}
        yield "sessions", {"scope": hit["project"]}
        yield "about", {"subject": text.split()[-1].strip("?"), "scope": hit["project"]}
        yield "predict", {"session": hit["session_id"]}
        yield "seen_error", {"text": "error: no such file or directory"}


def timed(server, mcp, asked):
    """Return the milliseconds and the requests of each question, by its tool."""
    rows = defaultdict(list)
    for tool, arguments in asked:
        server.requests.clear()
        server.working, began = 0.0, time.monotonic()
        assert "local store only" not in mcp.text(tool, **arguments), (tool, arguments)
        requests = sum(not is_probe(each) for each in server.requests)
        rows[tool].append((1000 * (time.monotonic() - began - server.working), requests))
    return rows


def measure(data, count):
    password = made_up_password()
    with tempfile.TemporaryDirectory() as scratch, SlowServer(password) as server:
        fleet = Fleet(server.url, password, Path(scratch), server).init()
        ada, bob = fleet.join("laptop", person="Ada"), fleet.join("desk", person="Bob")
        unpack(data / "public-home.tar.xz", ada.path)
        unpack(data / "second-home.tar.xz", bob.path)
        share(ada, "*")
        bob.sweep()
        ada.config.unlink()
        with Mcp(ada) as mcp:
            asked = list(questions(data, mcp, count))
            alone = timed(server, mcp, asked)
        server.delay = DELAY
        with Mcp(bob) as mcp:
            mcp.text("search", query="the first question loads the driver")
            far = timed(server, mcp, asked)
    print("tool        requests  most  median ms  90% ms  no fleet ms  ratio")
    for tool, rows in far.items():
        times, requests = zip(*rows, strict=True)
        peer, usual = median(each for each, _ in alone[tool]), median(times)
        print(
            f"{tool:<11} {median(requests):>8} {max(requests):>5} {usual:>10.0f}"
            f" {quantiles(times, n=10)[-1]:>7.0f} {peer:>12.0f} {usual / peer:>6.1f}"
        )


if __name__ == "__main__":
    parser = argparse.ArgumentParser()
    parser.add_argument("data", type=Path)
    parser.add_argument("--questions", type=int, default=22)
    given = parser.parse_args()
    os.environ.clear()
    measure(given.data.resolve(), given.questions)
