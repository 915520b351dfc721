"""How often an earlier failure that is offered for an error is the same error.

    python -m tests.benchmarks.seen_errors DATA_FOLDER [MODEL] [--cosine C] [--show]

The episodes of public-home go into a store in the order of their times. Before each does, its
failed commands are put to `seen-error` and to the hook, as if by a new session. The labels say
which failures are the same error; one that they do not list happened once.

Then errors are asked for in other words. Each description has a pattern that the right failure's
output holds, or none if it is of an error that only resembles a stored one. With a model's name or
folder, meanings are compared too, and `--cosine` tries another threshold.
"""

import argparse
import json
import os
import re
import tempfile
from collections import Counter, defaultdict
from pathlib import Path

from khipumaq.app.deriving import derive
from khipumaq.app.hints import find_hint
from khipumaq.clients.table import load_settings
from khipumaq.insight import reworded
from khipumaq.insight.fixes import Failure
from khipumaq.insight.tool_hook import Failed
from khipumaq.model import Batch
from khipumaq.semantic.embedding import embed
from khipumaq.store.cards import FAILURE, unpacked
from khipumaq.store.sqlite import open_store
from khipumaq.system.paths import Dirs
from khipumaq.text import ends
from tests.support.client_homes import unpack
from tests.support.home import Home
from tests.support.isolation import hub_variables

LABELS = Path(__file__).with_name("public_errors.jsonl")
DESCRIPTIONS = Path(__file__).with_name("public_descriptions.jsonl")


def labelled():
    """The errors of each step, by the start of its episode's key and its number."""
    errors = defaultdict(lambda: defaultdict(set))
    for label in map(json.loads, LABELS.read_text().splitlines()):
        for key, number in label["failures"]:
            errors[key][number].add(label["error"])
    return errors


def replay(source, target):
    """Each episode, while the target has all that are older."""
    with open_store(source.store) as old, open_store(target.store, create=True) as new:
        for episode in old.episodes():
            yield episode
            members = [m for m in old.members(episode.session_id) if m.key == episode.key]
            new.put(Batch([episode], members, [old.session(episode.session_id)]))
            if episode.steps:
                derive(Dirs(target.env))
                if (settings := load_settings(target.env)).semantic:
                    embed(settings)


def hinted(home, hint):
    with open_store(home.store) as store:
        ((_, failure),) = unpacked(store.cards(FAILURE, [hint.names[1]]), Failure)
    return {"key": failure.key, "command": failure.command}


def measure(source, target, show):
    errors, counts = labelled(), Counter()
    # For each error so far, the sessions that had it.
    met, by_command = defaultdict(set), defaultdict(set)
    for episode in replay(source, target):
        own = errors[episode.key[:13]]
        for number, step in enumerate(episode.steps):
            if not (step.failed and step.command):
                continue
            sessions = set().union(*(met[error] for error in own[number]))
            kinds = ["all"] + ["recurring"] * bool(sessions)
            kinds += ["recurring from another session"] * bool(sessions - {episode.session_id})
            matches = target.json("seen-error", input=step.output or "none")["matches"]
            hint = find_hint(
                os.environ, Failed("new", "", step.command, step.output, is_certain=True)
            )
            offered = {"seen-error": matches and matches[0], "hook": hint and hinted(target, hint)}
            offered["by meaning"] = next((m for m in matches if m["matched_by"] == "meaning"), None)
            counts.update((kind, "failures") for kind in kinds)
            for way, match in offered.items():
                is_right = match and own[number] & by_command[match["key"], match["command"]]
                counts.update((kind, f"{way} offered") for kind in kinds if match)
                counts.update((kind, f"{way} right") for kind in kinds if is_right)
                if show and match and (way == "hook" or not is_right):
                    told = hint.text if way == "hook" else match["error"]
                    print(way, bool(is_right), episode.key, repr(step.output[-200:]), repr(told))
        for number, step in enumerate(episode.steps):
            by_command[episode.key, ends(step.command, 500)] |= own[number]
            for error in own[number]:
                met[error].add(episode.session_id)
    for (kind, name), count in sorted(counts.items()):
        print(f"{kind}: {name} {count}")


def measure_descriptions(home, show):
    counts = Counter()
    for label in map(json.loads, DESCRIPTIONS.read_text().splitlines()):
        matches = home.json("seen-error", label["text"])["matches"]
        is_right = matches and label["error"] and re.search(label["error"], matches[0]["error"])
        kind = "described" if label["error"] else "described, never seen"
        counts.update({(kind, "asked"): 1, (kind, "offered"): int(bool(matches))})
        counts[kind, "right"] += bool(is_right)
        if show and matches and not is_right:
            print(kind, repr(label["text"]), repr(matches[0]["error"]))
    for (kind, name), count in sorted(counts.items()):
        print(f"{kind}: {name} {count}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser()
    parser.add_argument("data", type=Path)
    parser.add_argument("model", nargs="?")
    parser.add_argument("--cosine", type=float, default=reworded.LEAST_COSINE)
    parser.add_argument("--show", action="store_true")
    given = parser.parse_args()
    reworded.LEAST_COSINE = given.cosine
    for variable in os.environ.keys() - hub_variables(os.environ).keys():
        del os.environ[variable]
    with tempfile.TemporaryDirectory() as scratch:
        unpack(given.data / "public-home.tar.xz", Path(scratch, "public"))
        source, target = Home(Path(scratch, "public")), Home(Path(scratch, "replayed"))
        source.sweep()
        os.environ.update(target.variables)
        if given.model:
            target.configure(f"[khipumaq]\nsemantic = yes\nsemantic_model = {given.model}\n")
        measure(source, target, given.show)
        measure_descriptions(target, given.show)
