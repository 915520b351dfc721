"""The fuzzers' rules hold on their seeds, and on a few changes of them."""

import random
from contextlib import suppress

import pytest

from tests.fuzz.mutating import mutated
from tests.fuzz.targets import TARGETS


@pytest.mark.parametrize("name", TARGETS)
def test_a_target_accepts_its_seeds_and_survives_changes(home, name):
    check, seeds = TARGETS[name]
    for number, seed in enumerate(seeds):
        assert check(home, seed)
        changed = [seed[: len(seed) // 2]]
        with suppress(ValueError):
            changed += (mutated(seed, random.Random(number * 10 + each)) for each in range(5))
        for data in changed:
            check(home, data)
