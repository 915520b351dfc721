"""How often a failure that is called fixed was, and how many of the real fixes are found.

    python -m tests.benchmarks.verdicts DATA_FOLDER [--show]

The labels are of each failed step of second-home that has a signature, by the start of its
episode's key and its number. They are model-labelled, from the steps that followed: `fixed` if the
error was overcome, even by a corrected command or another tool, and `by` the steps that did it,
which are none where a retry was enough. A claim is real if the failure was fixed and one of those
steps is in the fix.
"""

import argparse
import json
import tempfile
from collections import Counter
from pathlib import Path

from msgspec.structs import replace

from khipumaq.insight.fixes import failures
from khipumaq.insight.signature import signature_of
from khipumaq.search.lookup import by_agent
from khipumaq.store.sqlite import open_store
from tests.support.client_homes import unpack
from tests.support.home import Home

LABELS = Path(__file__).with_name("second_fixes.jsonl")
KEY_LENGTH = 13


def verdict(store, episode, number):
    """What is derived for that step, as if its session began there."""
    thread = by_agent(store.members(episode.session_id))[episode.agent_id]
    keys = [member.key for member in thread]
    keys = keys[keys.index(episode.key) + 1 :]
    later = store.get(keys)
    first = replace(episode, steps=episode.steps[number:], user_message="")
    telling = signature_of(first.steps[0].output).telling
    found = failures([first, *(later[key] for key in keys)], episode.session_id)
    return next((each for each in found if each.signature.telling == telling), None)


def has_any(steps, wanted):
    # A card keeps only the ends of a long input.
    def name(step):
        return step.tool, step.input[:100], step.input[-100:]

    return not set(map(name, steps)).isdisjoint(map(name, wanted))


def measure(store, show):
    episodes = {episode.key[:KEY_LENGTH]: episode for episode in store.episodes()}
    counts = Counter()
    for label in map(json.loads, LABELS.read_text().splitlines()):
        key, number = label["failure"]
        failure = verdict(store, episodes[key], number)
        by = [episodes[each].steps[n] for each, n in label["by"]]
        is_claimed = bool(failure and failure.success)
        is_real = is_claimed and label["fixed"] and (not by or has_any(failure.fix, by))
        marked = [failure.fix[n] for n in failure.remedy] if is_claimed else []
        counts.update(failures=1, fixed=label["fixed"], claimed=is_claimed, real=is_real)
        counts.update(marked=bool(marked), right=has_any(marked, by))
        if show and is_real != (is_claimed or label["fixed"]):
            print("wrong" if is_claimed else "missed", key, number)
    print("{failures} failures, of which {fixed} were fixed".format_map(counts))
    for name, part, whole in (
        ("claimed fixes that are real", "real", "claimed"),
        ("real fixes that are found", "real", "fixed"),
        ("marks that include a step that mattered", "right", "marked"),
    ):
        share = counts[part] / max(1, counts[whole])
        print(f"{name}: {counts[part]:d} of {counts[whole]:d} ({share:.0%})")


if __name__ == "__main__":
    parser = argparse.ArgumentParser()
    parser.add_argument("data", type=Path)
    parser.add_argument("--show", action="store_true")
    given = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        unpack(given.data / "second-home.tar.xz", Path(scratch, "second"))
        home = Home(Path(scratch, "second"))
        home.sweep()
        with open_store(home.store) as opened:
            measure(opened, given.show)
