"""A repository with a little of everything, for the tests of `about`, notes and claims."""

import pytest

from tests.support.checkout import Clone
from tests.support.transcripts import Claude

RULES = """\
# Shop

## Money

- Prices are Decimal, never float.
- Refunds go back to the card
  that paid, within 14 days.

## Tests

Run `make check` before each commit.
"""
RECORD = """\
# 7. Retry payments with backoff

## Status

Accepted

## Context

The gateway drops one call in fifty.

## Decision

Try three times, doubling the wait.
"""


def furnish(shop):
    """A little of every kind, on two subjects: payment retries and refunds."""
    shop.commit("Start", {"CLAUDE.md": RULES, "docs/adr/0007-retries.md": RECORD})
    shop.commit("Cap the wait", {"src/pay/retry.py": "def next_delay():\n    return 8\n"})
    shop.commit("Retry a payment only after a timeout")
    shop.commit("Send refunds in one batch", {"src/refunds.py": "pass\n"})
    edit = {"file_path": f"{shop.path}/src/pay/retry.py", "old_string": "4", "new_string": "8"}
    shop.home.swept(
        Claude(str(shop.path))
        .turn("Why do payment retries stall?", "The gateway holds the idempotency key.")
        .turn("And refunds?", "Refunds are sent at midnight.")
        .user("Wait longer")
        .tool("Edit", **edit)
        .reply("The ceiling is now eight seconds.")
    )
    shop.json("remember", "Payment retries must reuse the idempotency key.")
    return shop


@pytest.fixture
def bare(home):
    return Clone.new(home)


@pytest.fixture
def shop(bare):
    return furnish(bare)


@pytest.fixture
def clones(fleet):
    """Two clones of one repository, in two homes with one fleet store."""
    return _clones(fleet)


@pytest.fixture
def standin_clones(standin):
    return _clones(standin)


def _clones(fleet):
    homes = [fleet.join(host) for host in ("laptop", "desktop")]
    for machine, person in zip(homes, ("Ada", "Bob"), strict=True):
        machine.add_settings(f"[khipumaq]\nperson = {person}")
    return furnish(Clone.new(homes[0])), Clone.new(homes[1], "another-name")
