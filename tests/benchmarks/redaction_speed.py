"""The CPU time that redaction adds to reading real sessions, here and in another checkout.

    python -m tests.benchmarks.redaction_speed DATA_FOLDER OTHER_CHECKOUT

Each figure is the least of three new processes, so compiling the rules counts, less what the other
checkout takes with redaction turned off. A checkout that learns nothing is timed without learning.
"""

import inspect
import os
import random
import string
import subprocess
import sys
import tarfile
import tempfile
import time
from pathlib import Path

CASES = ("default", "300 learned values", "2 own patterns")
PATTERNS = {"badge": r"EMP-\d{6}", "host": r"[a-z0-9-]+\.corp\.example"}


def seconds(case, sessions):
    from khipumaq.config import Settings
    from khipumaq.redaction import Redactor

    try:
        from khipumaq.clients.lines import BLOCK_BYTES, Block
        from khipumaq.clients.scrub import Scrubber
        from khipumaq.system.paths import Dirs
    except ImportError:
        # Where 526db4c has them.
        from khipumaq.config.places import Places as Dirs
        from khipumaq.ingest.scrub import Scrubber
        from khipumaq.ingest.stream import BLOCK_BYTES, Block

    blocks = []
    for path in sorted(sessions.rglob("*.jsonl")):
        with path.open("rb") as file:
            while data := b"".join(file.readlines(BLOCK_BYTES)):
                blocks.append(Block(data, 1))
    options = {"learn": True} if "learn" in inspect.signature(Redactor).parameters else {}
    with tempfile.TemporaryDirectory() as home:
        patterns = PATTERNS if "patterns" in case else {}
        settings = Settings(Dirs({"HOME": home}), redact=case != "off", patterns=patterns)
        if "learned" in case:
            noise = random.Random(1).choices
            tokens = (
                "".join(noise(string.ascii_letters + string.digits, k=24)) for _ in range(300)
            )
            Redactor(settings, **options).text("".join(f"TOKEN={token}\n" for token in tokens))
        start = time.process_time()
        scrubber = Scrubber(Redactor(settings, **options))
        for block in blocks:
            for _ in scrubber.lines(block):
                pass
        return time.process_time() - start


def timed(checkout, case, sessions):
    command = [sys.executable, "-BP", __file__, "--time", case, sessions]
    environ = os.environ | {"PYTHONPATH": str(checkout)}
    return float(subprocess.run(command, env=environ, capture_output=True, check=True).stdout)


def main(data, other):
    checkouts = (Path(__file__).parents[2], other)
    with tempfile.TemporaryDirectory() as sessions:
        for name in ("public-home", "second-home"):
            with tarfile.open(data / f"{name}.tar.xz") as archive:
                archive.extractall(f"{sessions}/{name}", filter="data")
        least = {}
        for _ in range(3):
            for case in ("off", *CASES):
                for checkout in checkouts:
                    taken = timed(checkout, case, sessions)
                    least[checkout, case] = min(taken, least.get((checkout, case), taken))
    for case in CASES:
        ours, theirs = (least[each, case] - least[other, "off"] for each in checkouts)
        print(f"{case}: {ours:.2f} s here, {theirs:.2f} s there, {ours / theirs:.0%}")


if __name__ == "__main__":
    if sys.argv[1] == "--time":
        print(seconds(sys.argv[2], Path(sys.argv[3])))
    else:
        main(Path(sys.argv[1]), Path(sys.argv[2]).resolve())
