"""Time and memory of `topology`, `sessions --like` and the page's galaxy on 10,000 sessions.

    python -m tests.benchmarks.topology

The sessions are made up: each mixes the words and files of one of 60 subjects with common ones.
"""

import json
import os
import random
import tempfile
import time
from collections import Counter
from itertools import accumulate
from pathlib import Path

from tests.support.browsing import serving
from tests.support.home import Home
from tests.support.transcripts import Claude

SESSIONS, SUBJECTS, PROJECTS = 10_000, 60, 40
COMMANDS = ("pytest", "git status", "npm test", "go build", "make", "cargo check", "ruff check")


def write_sessions(home, rng):
    words = ["".join(rng.choices("bcdfgklmnprtvzaeiou", k=7)) for _ in range(50_000)]
    zipf = list(accumulate(1 / rank for rank in range(1, len(words) + 1)))
    subjects = [rng.sample(words[500:], 300) for _ in range(SUBJECTS)]
    subject_of = {}
    for _ in range(SESSIONS):
        number = rng.randrange(SUBJECTS)
        own = subjects[number]

        def text(length, own=own):
            common = rng.choices(words, cum_weights=zipf, k=length)
            return " ".join(common + rng.choices(own, cum_weights=zipf[:300], k=length // 4))

        session = Claude(f"/srv/project{(number + rng.randrange(3)) % PROJECTS}")
        for _ in range(3):
            session.user(text(20))
            path = f"{session.cwd}/src/{rng.choice(own[:40])}.py"
            session.tool("Edit", file_path=path, old_string=text(8), new_string=text(20))
            has_failed = rng.random() < 0.2
            session.bash(rng.choice(COMMANDS), f"error: {text(8)}", has_failed).reply(text(80))
        home.save(session)
        subject_of[session.id] = number
    return subject_of


def timed(home, *command):
    began = time.monotonic()
    with home.start(*command, "--json") as process:
        output = process.stdout.read()
        _, status, usage = os.wait4(process.pid, 0)
    assert status == 0
    seconds, cpu = time.monotonic() - began, usage.ru_utime + usage.ru_stime
    print(f"{command[0]}: {seconds:.1f} s, {cpu:.1f} s of CPU, {usage.ru_maxrss // 1024} MB")
    return json.loads(output)


def galaxies(home):
    """A second galaxy is drawn in whatever the first has left behind."""
    with serving(home) as site:
        for criteria in ({}, {"client": "claude-code"}):
            site.ask("galaxy", **criteria)
            status = Path(f"/proc/{site.process.pid}/status").read_text()
            print(f"web: {int(status.partition('VmHWM:')[2].split()[0]) // 1024} MB at most so far")


if __name__ == "__main__":
    os.environ.clear()
    with tempfile.TemporaryDirectory() as scratch:
        home = Home(scratch)
        subject_of = write_sessions(home, random.Random(1))
        timed(home, "sweep")
        timed(home, "sessions", "--like", next(iter(subject_of)))
        shape = timed(home, "topology")
        galaxies(home)
        placed = (node for node in shape["nodes"] if node["cluster"] is not None)
        pairs = Counter((node["cluster"], subject_of[node["session_id"]]) for node in placed)
        largest = {cluster: count for (cluster, _), count in reversed(pairs.most_common())}
        print(
            f"{len(shape['clusters'])} clusters for {SUBJECTS} subjects;"
            f" {sum(largest.values()) / SESSIONS:.1%} of sessions have their cluster's main subject"
        )
