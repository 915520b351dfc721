"""How khipumaq's costs grow with a transcript and with the store.

    python -m tests.benchmarks.growth turn
    python -m tests.benchmarks.growth corpus [FOLDER]
    python -m tests.benchmarks.growth questions DATA_FOLDER

The first appends turns to a transcript of 300 MB and to a small one. The second sweeps and searches
500 MB and then 5 GB, for which it needs 17 GB of disk. FOLDER keeps the corpora for another run.
The third asks real questions of the public homes' episodes, copied until they stand for as much.
"""

import json
import random
import sys
import tempfile
from pathlib import Path
from statistics import median, quantiles

from msgspec.structs import replace

from khipumaq.model import Batch, derived_key
from khipumaq.store.protocol import EVERYTHING
from khipumaq.store.sqlite import open_store
from tests.benchmarks import programs
from tests.benchmarks.programs import timed
from tests.support.client_homes import unpack
from tests.support.home import append
from tests.support.mcp_client import Mcp
from tests.support.transcripts import Claude

TURNS = 15
COMMANDS = (
    ("sweep",),
    ("search", "error"),
    ("sessions",),
    ("describe",),
    ("about", "cache"),
    ("topology",),
    ("doctor",),
    ("check",),
)
HOMES_MEGABYTES = 77
# The one with the most episodes.
PROJECT = "git-sync"


def turns(session):
    """The lines of one turn after another, of about 20 KB each."""
    rng = random.Random(1)
    words = ["".join(rng.choices("bcdfgklmnprtvzaeiou", k=6)) for _ in range(20_000)]

    def text(length):
        return " ".join(rng.choices(words, k=length))

    while True:
        del session.records[:-1]
        written = len(session.records)
        session.user(text(20)).tool("Read", text(2400), file_path=f"/srv/shop/{text(1)}.py")
        session.bash("pytest", f"error: {text(8)}", failed=True).reply(text(60))
        yield b"".join(session.lines()[written:])


def one_turn(scratch):
    cases = {}
    for megabytes in (0.1, 300):
        ours, session = programs.khipumaq(scratch / str(megabytes)), Claude()
        path, lines = ours.home / session.name, turns(session)
        path.parent.mkdir(parents=True)
        with path.open("wb") as file:
            while file.tell() < megabytes * 1e6:
                file.write(next(lines))
        ours.cost("sweep")
        cases[megabytes] = ours, path, lines, []
    for _ in range(TURNS):
        for ours, path, lines, costs in cases.values():
            append(path, next(lines))
            costs.append(ours.cost("ingest", "claude-session", path))
    for megabytes, (*_, costs) in cases.items():
        seconds, cpu, memory = map(median, zip(*costs, strict=True))
        print(f"a turn after {megabytes} MB: {seconds:.2f} s, {cpu:.2f} s of CPU, {memory:.0f} MB")


def find_needles(server, manifest):
    for needle in manifest["needles"]:
        hits = server.call("search", query=needle["token"])["hits"]
        if needle["session"] not in [hit["session_id"] for hit in hits]:
            sys.exit(f"not found: {needle}")


def whole_corpus(scratch, folder):
    for megabytes in (500, 5000):
        corpus = folder / f"corpus-{megabytes}"
        manifest = programs.generate(corpus, megabytes)
        ours = programs.khipumaq(scratch / "ours", corpus)
        seconds, cpu, memory = ours.cost("sweep")
        print(f"{megabytes} MB: sweep {seconds:.0f} s, {cpu:.0f} s of CPU, {memory:.0f} MB")
        with Mcp(ours) as server:
            find_needles(server, manifest)
            by_kind = {
                kind: [1000 * timed(server.text, "search", query=text) for text in texts * 5]
                for kind, texts in manifest["queries"].items()
            }
            print(f"  serve: {programs.peak_megabytes(server.process):.0f} MB")
        print("  medians:", *(f"{kind} {median(ms):.0f} ms;" for kind, ms in by_kind.items()))
        every = [each for some in by_kind.values() for each in some]
        print(f"  95th percentile of all: {quantiles(every, n=20)[-1]:.0f} ms", flush=True)
        for command in COMMANDS:
            # `doctor` finds that no client is set up.
            seconds, _, memory = ours.cost(*command, exit_code=int(command == ("doctor",)))
            print(f"  {' '.join(command)}: {seconds:.1f} s, {memory:.0f} MB", flush=True)


def copy_of(original, rng):
    """The sessions under new ids. Each lacks some words and steps, so that few scores are equal."""
    salt = rng.random()

    def renamed(record, *fields):
        return replace(
            record, **{name: derived_key(salt, getattr(record, name)) for name in fields}
        )

    def thinned(episode):
        reply = " ".join(word for word in episode.response.split(" ") if rng.random() > 0.1)
        steps = tuple(step for step in episode.steps if rng.random() > 0.1)
        return replace(episode, response=reply, steps=steps, twin="", replaces=())

    ids = ("key", "session_id")
    return Batch(
        episodes=[renamed(thinned(each), *ids, "turn", "opener") for each in original.episodes],
        members=[renamed(each, *ids) for each in original.members],
        sessions=[renamed(each, "session_id") for each in original.sessions],
    )


def real_questions(scratch, data):
    for name in ("second-home", "public-home"):
        unpack(data / f"{name}.tar.xz", scratch / "corpus")
    ours, rng = programs.khipumaq(scratch / "ours", scratch / "corpus"), random.Random(1)
    ours.cost("sweep")
    ours.folder = ours.home / PROJECT
    (ours.folder / ".git").mkdir(parents=True)
    lines = (data / "coding-questions.jsonl").read_bytes().splitlines()
    questions = [json.loads(line)["question"] for line in lines]
    path, copies = ours.home / ".local/share/khipumaq/store.db", 1
    with open_store(path) as store:
        sessions = [session for session, _ in store.sessions(EVERYTHING, -1)]
        members = [member for each in sessions for member in store.members(each.session_id)]
        original = Batch(episodes=list(store.episodes()), members=members, sessions=sessions)
    caller = {"threadId": sessions[0].session_id}
    for megabytes in (HOMES_MEGABYTES, 500, 5000):
        with open_store(path, create=True) as store:
            while copies * HOMES_MEGABYTES < megabytes:
                store.put(copy_of(original, rng))
                copies += 1
        with Mcp(ours, "serve", "--text") as server:
            ms = [1000 * timed(server.text, "search", caller, query=text) for text in questions]
            print(
                f"{megabytes} MB, {copies * len(original.episodes)} episodes:"
                f" median {median(ms):.0f} ms, 95% under {quantiles(ms, n=20)[-1]:.0f} ms,"
                f" in a server of {programs.peak_megabytes(server.process):.0f} MB",
                flush=True,
            )


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        match sys.argv[1:]:
            case ["turn"]:
                one_turn(Path(scratch))
            case ["corpus", *folder]:
                whole_corpus(Path(scratch), Path(*folder or [scratch]).absolute())
            case ["questions", data]:
                real_questions(Path(scratch), Path(data))
            case _:
                sys.exit(__doc__)
