"""Groups the sessions that must be parsed together."""

from collections.abc import Collection, Iterator
from typing import NamedTuple

from khipumaq.model import Chain
from khipumaq.store.protocol import Store


class Family(NamedTuple):
    """Sessions that share episodes or transcripts."""

    session_ids: list[str]
    chains: list[Chain]


def families(store: Store, session_ids: Collection[str]) -> Iterator[Family]:
    """Yield the families that these sessions belong to."""
    if not session_ids:
        return
    chains = store.chains()
    related: dict[str, set[str]] = {}
    transcripts = [chain.session_ids for chain in chains]
    several = (each for ids in transcripts if ids[1:] for each in ids)
    for linked in (*store.shared({*session_ids, *several}), *transcripts):
        for session_id in linked:
            related.setdefault(session_id, set()).update(linked)
    done: set[str] = set()
    for first in sorted(session_ids):
        if first in done:
            continue
        family = {first}
        while more := {each for i in family for each in related.get(i, ())} - family:
            family |= more
        done |= family
        yield Family(sorted(family), [c for c in chains if family.intersection(c.session_ids)])
