"""How khipumaq's costs grow with a transcript and with the store.

    python -m tests.benchmarks.growth turn
    python -m tests.benchmarks.growth corpus [FOLDER]

The first appends turns to a transcript of 300 MB and to a small one. The second sweeps and searches
500 MB and then 5 GB, for which it needs 9 GB of disk. FOLDER keeps the corpora for another run.
"""

import random
import sys
import tempfile
from pathlib import Path
from statistics import median, quantiles

from tests.benchmarks import programs
from tests.benchmarks.programs import timed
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
            seconds, _, memory = ours.cost(*command)
            print(f"  {' '.join(command)}: {seconds:.1f} s, {memory:.0f} MB", flush=True)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        match sys.argv[1:]:
            case ["turn"]:
                one_turn(Path(scratch))
            case ["corpus", *folder]:
                whole_corpus(Path(scratch), Path(*folder or [scratch]).absolute())
            case _:
                sys.exit(__doc__)
