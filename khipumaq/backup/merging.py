"""Chooses among the copies that a store and its backups have of one record."""

from collections.abc import Sequence
from itertools import zip_longest

from msgspec import structs

from khipumaq.model import Card
from khipumaq.store.sqlite.originals import Archived


def merged(versions: Sequence[Archived]) -> list[Archived]:
    """Join the copies of one chain, except those that went on in different ways.

    The copy that was redacted last is right about all the chunks that it has.
    """
    latest = max(versions, key=lambda each: (each.chain.redacted, len(each.digests)))
    kept: list[Archived] = []
    for each in versions:
        if each.chain.redacted < latest.chain.redacted:
            more = each.digests[len(latest.digests) :]
            each = Archived(
                structs.replace(latest.chain, chunks=latest.chain.chunks + len(more)),
                latest.digests + more,
                each.attachments,
                None if more else latest.position,
            )
        same = next((n for n, other in enumerate(kept) if _agree(each, other)), None)
        if same is None:
            kept.append(each)
        else:
            kept[same] = _joined(kept[same], each)
    return kept


def _agree(one: Archived, other: Archived) -> bool:
    return all(a == b or not (a and b) for a, b in zip(one.digests, other.digests, strict=False))


def _joined(one: Archived, other: Archived) -> Archived:
    shorter, longer = sorted((one, other), key=lambda each: len(each.digests))
    positions = filter(None, (longer.position, shorter.position))
    return Archived(
        longer.chain,
        tuple(a or b for a, b in zip_longest(one.digests, other.digests, fillvalue="")),
        tuple(dict.fromkeys(one.attachments + other.attachments)),
        max(positions, key=lambda position: position.chain.chunks, default=None),
    )


def merged_note(versions: list[Card], is_forgotten: bool) -> Card:
    """The words that were redacted last, in the latest state that any copy has."""
    best = max(versions, key=lambda note: (note.redacted, note.version, note.data))
    if is_forgotten or any(note.is_forgotten_note for note in versions):
        return best.emptied()
    return structs.replace(best, version=max(note.version for note in versions))
