"""Whether one search gives an agent the answer, in how many bytes.

    python -m tests.benchmarks.answers DATA_FOLDER [--fleet] [--only SET] [--command KHIPUMAQ]

Each question is put to the MCP tool `search` within its project. It is answered if the start of
the text holds one of its answer's spans, whatever the case, white space, backticks and asterisks.
The folder holds public-home.tar.xz, second-home.tar.xz and coding-questions.jsonl.
"""

import argparse
import hashlib
import json
import os
import re
import tempfile
from collections import Counter
from contextlib import ExitStack
from pathlib import Path

from tests.arangodb import Server
from tests.support import home as homes
from tests.support.client_homes import unpack
from tests.support.fleet import Fleet, made_up_password
from tests.support.mcp_client import Mcp

BUDGETS = (2000, 4000)
# The questions of this folder have each span as its length and digest, since it is others' text.
SETS = {
    "tuned": ("public-home", "coding-questions.jsonl"),
    "tuned-too": ("public-home", Path(__file__).with_name("public_questions.jsonl")),
    "held-out": ("second-home", Path(__file__).with_name("second_questions.jsonl")),
}


def plain(text):
    text = re.sub(r"\\u([0-9a-fA-F]{4})", lambda found: chr(int(found[1], 16)), text)
    return re.sub(r"\\[nrt]|[\s`*\\]", "", text).casefold()


def digest(text):
    return hashlib.sha256(text.encode(errors="replace")).hexdigest()[:12]


def sealed(span):
    return [len(plain(span)), digest(plain(span))] if isinstance(span, str) else span


def shows(reply, spans, budget):
    seen = plain(reply.encode()[:budget].decode(errors="ignore"))
    return any(
        digest(seen[at : at + length]) == wanted
        for length, wanted in map(sealed, spans)
        for at in range(len(seen) - length + 1)
    )


def report(asked):
    """`asked` has each question with its reply."""
    shares = (
        f"{100 * sum(shows(reply, q['answers'], budget) for q, reply in asked) / len(asked):.1f}%"
        f" in {budget:,} bytes"
        for budget in BUDGETS
    )
    missed = [(q, reply) for q, reply in asked if not shows(reply, q["answers"], BUDGETS[-1])]
    misled = sum(shows(reply, q["outdated"], BUDGETS[-1]) for q, reply in missed)
    kinds = ", ".join(
        f"{n} {kind}" for kind, n in Counter(q["kind"] for q, _ in missed).most_common()
    )
    return (
        f"{len(asked)} questions: {', '.join(shares)}; a superseded answer alone in {misled} of"
        f" {sum(bool(q['outdated']) for q, _ in asked)}; missed: {kinds}"
    )


def replies(home, questions):
    with home.start("sweep") as sweep:
        sweep.communicate()
    with home.start("sessions", "--limit", 10_000, "--json") as listing:
        projects = {s["session_id"]: s["project"] for s in json.load(listing.stdout)["sessions"]}
    with home.start("serve", "--help") as helping:
        flags = ["--text"] if b"--text" in helping.stdout.read() else []
    with Mcp(home, "serve", *flags) as server:
        for question in questions:
            scope = projects.get(question["session_id"], question["project"])
            reply = server.text("search", query=question["question"], scope=scope)
            assert "local store only" not in reply[:1000], reply[:1000]
            yield question, reply


def measure(data, name, in_fleet):
    archive, file = SETS[name]
    questions = list(map(json.loads, (data / file).read_bytes().splitlines()))
    with tempfile.TemporaryDirectory() as scratch, ExitStack() as stack:
        home = homes.Home(Path(scratch, "laptop"))
        unpack(data / f"{archive}.tar.xz", home.path)
        if in_fleet:
            server = stack.enter_context(Server(password := made_up_password()))
            fleet = Fleet(server.url, password, Path(scratch), server).init()
            fleet.join("laptop").sweep()
            # The laptop would read its own records from its own store.
            home = fleet.join("desk")
        print(f"{name}, {report(list(replies(home, questions)))}", flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser()
    parser.add_argument("data", type=Path)
    parser.add_argument("--fleet", action="store_true", help="ask the stand-in for ArangoDB")
    parser.add_argument("--only", choices=SETS)
    parser.add_argument("--command", help="another khipumaq to measure")
    given = parser.parse_args()
    os.environ.clear()
    if given.command:
        homes.COMMAND[:] = [given.command]
    for each in [given.only] if given.only else SETS:
        measure(given.data.resolve(), each, given.fleet)
