"""Time `about` and `search` in a repository of 100,000 files and as many commits.

    python -m tests.benchmarks.large_repository

A cold question finds no cache. The later ones are asked once the reading in the background is over.
"""

import argparse
import json
import os
import random
import shutil
import statistics
import tempfile
import time
from pathlib import Path

from khipumaq.system.files import is_locked
from tests.support import isolation
from tests.support.checkout import Clone
from tests.support.home import Home

VERBS = ("Fix", "Cache", "Validate", "Retry", "Log", "Remove", "Batch", "Document")
NOUNS = ("invoice", "refund", "token", "session", "upload", "export", "price", "webhook", "queue")
RECORDS = 200
QUERIES = {
    "topic": "refund invoice",
    "long question": "why do we retry the upload of an invoice when the session token expires?",
    "oldest commit": "walrus",
}


def source(number):
    return f"src/area{number % 47}/part{number // 47 % 53}/file{number}.py"


def history(count):
    """For `git fast-import`. Each commit adds one file."""
    chance = random.Random(7)
    for number in range(count):
        words = " ".join(chance.choices(NOUNS, k=12))
        message = f"{chance.choice(VERBS)} the {chance.choice(NOUNS)} of case {number}\n\n{words}\n"
        path, text = source(number), "pass\n"
        if number == 0:
            message, path, text = "Feed the walrus\n", "CLAUDE.md", "A refund needs an invoice.\n"
        elif number <= RECORDS:
            path, text = f"docs/adr/{number:04}.md", f"# Record {number}\n\n" + f"{words}\n\n" * 10
        yield (
            f"commit refs/heads/main\ncommitter Ada <ada@example.invalid> {1_600_000_000 + number}"
            f" +0000\ndata {len(message)}\n{message}M 100644 inline {path}\n"
            f"data {len(text)}\n{text}\n"
        )


def build(home, count):
    checkout = Clone.new(home)
    checkout.git("fast-import", "--quiet", input="".join(history(count)).encode())
    checkout.git("reset", "--quiet", "--hard")
    return checkout


def timed(ask, subject):
    start = time.perf_counter()
    answer = ask(subject)
    return (time.perf_counter() - start) * 1000, answer


def measure(checkout, count, runs):
    caches = checkout.home.path / ".local/state/khipumaq/repositories"
    subjects = {"topic": "refund invoice", "file": source(count // 2), "oldest commit": "walrus"}
    times = {}

    def command(subject):
        return json.loads(checkout.start("about", subject, "--json").communicate()[0])

    def settle():
        # The process in the background may not have its lock yet.
        time.sleep(3)
        while any(map(is_locked, caches.glob("*/lock"))):
            time.sleep(0.2)

    for _ in range(runs):
        shutil.rmtree(caches, ignore_errors=True)
        took, answer = timed(command, subjects["topic"])
        assert answer["rules"], answer
        assert answer["commits"], answer
        times.setdefault("command, cold", []).append(took)
        times.setdefault("reading in the background", []).append(timed(lambda _: settle(), "")[0])
    with checkout.serve() as server:
        ways = {"command": command, "tool": lambda subject: server.call("about", subject=subject)}
        for _ in range(runs * 3):
            for way, ask in ways.items():
                for name, subject in subjects.items():
                    took, answer = timed(ask, subject)
                    assert answer["commits"], answer
                    assert not answer["notices"], answer
                    times.setdefault(f"{way}, {name}", []).append(took)
            for name, query in QUERIES.items():
                took, answer = timed(lambda query: server.call("search", query=query), query)
                assert answer["hits"], answer
                times.setdefault(f"search tool, {name}", []).append(took)
            start_up = timed(lambda flag: checkout.start(flag).communicate(), "--version")
            times.setdefault("khipumaq --version", []).append(start_up[0])
    settle()
    return times


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--count", type=int, default=100_000)
    parser.add_argument("--runs", type=int, default=3)
    parser.add_argument("--keep", type=Path, help="a home in which the repository is built once")
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        home = Home(args.keep or scratch)
        isolation.enforce(str(home.path))
        built = home.path / "code/shop"
        checkout = Clone(home, built) if built.exists() else build(home, args.count)
        times = measure(checkout, args.count, args.runs)
    print(f"load average: {os.getloadavg()[0]:.1f}")
    for case, each in times.items():
        print(
            f"{case}: median {statistics.median(each):.0f} ms, {min(each):.0f} to {max(each):.0f}"
        )


if __name__ == "__main__":
    main()
