"""Fuzzes one parser: `python -m tests.fuzz TARGET CORPUS [-max_total_time=180] [libFuzzer flags]`.

It needs `pip install atheris`. An input that breaks a rule is saved beside the corpus folder and
its traceback is printed. The run goes on, so that one finding hides no other.
"""

import random
import sys
import tempfile
import traceback
from contextlib import suppress
from pathlib import Path

import atheris

from tests.support import isolation

with atheris.instrument_imports(include=["khipumaq"]):
    from tests.fuzz.mutating import mutated
    from tests.fuzz.targets import TARGETS
    from tests.support.home import Home


def mutate(data, max_size, seed):
    chance = random.Random(seed)
    with suppress(ValueError, RecursionError):
        if chance.random() < 0.8:
            return mutated(data, chance)[:max_size]
    return atheris.Mutate(data, max_size)


def main(name, folder, *flags):
    target, corpus, found = TARGETS[name], Path(folder), set()
    corpus.mkdir(parents=True, exist_ok=True)
    for number, seed in enumerate(target.seeds):
        (corpus / f"seed-{number}").write_bytes(seed)
    home = Home(tempfile.mkdtemp(prefix="khipumaq-fuzz-"))
    isolation.enforce(str(home.path))

    def run(data):
        try:
            target.check(home, data)
        except Exception as error:
            place = tuple((f.filename, f.lineno) for f in traceback.extract_tb(error.__traceback__))
            if place not in found:
                found.add(place)
                saved = corpus.with_name(f"{name}-finding-{len(found)}")
                saved.write_bytes(data)
                print(f"FINDING {saved}\n{traceback.format_exc(limit=-4)}", file=sys.stderr)

    usual = ["-max_total_time=180", "-max_len=16384", "-timeout=30", "-print_final_stats=1"]
    atheris.Setup([name, folder, *usual, *flags], run, custom_mutator=mutate)
    atheris.Fuzz()


if len(sys.argv) < 3 or sys.argv[1] not in TARGETS:
    sys.exit(f"{__doc__}\nTargets: {', '.join(TARGETS)}")
main(*sys.argv[1:])
