"""The stored failures that are close to an error."""

from collections.abc import Iterator
from typing import NamedTuple

from khipumaq.insight.fixes import Failure
from khipumaq.insight.signature import Signature, shared
from khipumaq.model import Card
from khipumaq.store.cards import FAILURE, unpacked
from khipumaq.store.protocol import Filter, Readable

# Of the failures that share a part of a line with an error, the latest so many are compared.
_CANDIDATES = 2000


class Seen(NamedTuple):
    card: Card
    failure: Failure
    # The share of the asked error's lines that the stored one has, and the other way round.
    covered: float
    covering: float
    # No line matched only a part of another.
    is_exact: bool

    @property
    def closeness(self) -> float:
        return (2 * self.covered + self.covering + self.is_exact) / 4


def candidates(store: Readable, asked: Signature, where: Filter) -> list[str]:
    stamps = store.stamps(FAILURE, where, tags) if (tags := asked.tags()) else {}
    return sorted(stamps, key=lambda card_id: (-stamps[card_id], card_id))[:_CANDIDATES]


def compared(store: Readable, asked: Signature, ids: list[str]) -> Iterator[Seen]:
    """Those that have a line in common with the error."""
    for card, failure in unpacked(store.cards(FAILURE, ids), Failure):
        if lines := len(shared(asked, failure.signature, in_part=True)):
            theirs = len(failure.lines if asked.lines else failure.labels)
            is_exact = lines == len(shared(asked, failure.signature))
            yield Seen(card, failure, lines / len(asked.telling), min(1, lines / theirs), is_exact)


def seen_before(store: Readable, asked: Signature, where: Filter) -> list[Seen]:
    """Those with a fix come first, then the closest, then the latest."""
    found = compared(store, asked, candidates(store, asked, where))
    # One line may have been pasted of many, or a whole log around one.
    close = (seen for seen in found if max(seen.covered, seen.covering) > 0.5)
    return sorted(
        close,
        key=lambda seen: (
            bool(seen.failure.fix),
            round(seen.closeness, 1),
            seen.failure.ts,
            seen.card.id,
        ),
        reverse=True,
    )
