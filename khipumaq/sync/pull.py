"""Keeps a copy of the few cards of other machines that are needed without asking the fleet."""

from khipumaq.slices import slices
from khipumaq.store.protocol import EVERYTHING, Filter, Readable
from khipumaq.store.sqlite import SqliteStore

_CARDS_PER_WRITE = 500


def mirror(
    local: SqliteStore, fleet: Readable, kind: str, where: Filter, tags: tuple[str, ...] = ()
) -> None:
    """What the fleet store no longer has, because it was forgotten, is given back."""
    there, here = fleet.stamps(kind, where, tags), local.stamps(kind, EVERYTHING)
    borrowed = local.borrowed(kind)
    if gone := sorted(borrowed - there.keys()):
        local.borrow(kind, [], gone)
    wanted = [i for i in there if i not in here or (i in borrowed and here[i] != there[i])]
    for some in slices(wanted, _CARDS_PER_WRITE):
        local.borrow(kind, list(fleet.cards(kind, some)))
