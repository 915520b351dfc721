"""How many of the standing instructions that are shown are real, and how many real ones are shown.

    python -m tests.benchmarks.instructions DATA_FOLDER [--show]

The labels are model-labelled. They list each sentence of the two homes' prompts that an agent on
another task should still obey and can understand alone, by the start of its episode's key and of
its SHA-256. No other sentence is one. What a later prompt reverses still counts as shown.
"""

import argparse
import hashlib
import json
import tempfile
from pathlib import Path

from khipumaq.brief.instructions import told_in
from khipumaq.store.sqlite import open_store
from tests.support.client_homes import unpack
from tests.support.home import Home

LABELS = Path(__file__).with_name("standing_instructions.jsonl")
KEY_LENGTH = 13


def name(instruction):
    return instruction.key[:KEY_LENGTH], hashlib.sha256(instruction.text.encode()).hexdigest()[:12]


def measure(home, episodes, show):
    labels = map(json.loads, LABELS.read_text().splitlines())
    real = {(label["key"], label["digest"]) for label in labels if label["home"] == home}
    prompts = [e for e in episodes if e.opens_turn and not e.subagent and e.user_message]
    shown = {name(each): each.text for e in prompts for each in told_in([e]).instructions}
    right = len(real & shown.keys())
    print(f"{home}: {len(prompts)} prompts")
    print(f"  shown that are real: {right} of {len(shown)}")
    print(f"  real that are shown: {right} of {len(real)}")
    for each in sorted(real | shown.keys()) if show else ():
        verdict = "missed" if each not in shown else "right" if each in real else "wrong"
        print(" ", verdict, *each, repr(shown.get(each, "")))


if __name__ == "__main__":
    parser = argparse.ArgumentParser()
    parser.add_argument("data", type=Path)
    parser.add_argument("--show", action="store_true")
    given = parser.parse_args()
    for each in ("public-home", "second-home"):
        with tempfile.TemporaryDirectory() as scratch:
            unpack(given.data / f"{each}.tar.xz", Path(scratch, each))
            swept = Home(Path(scratch, each))
            swept.sweep()
            with open_store(swept.store) as store:
                measure(each, store.episodes(), given.show)
