"""What has been forgotten, in a file beside the store, for when that is restored or rebuilt."""

from pathlib import Path

from khipumaq import remembered
from khipumaq.model import Record, Tombstone


class Forgotten(Record, frozen=True):
    tombstones: tuple[Tombstone, ...] = ()
    note_ids: tuple[str, ...] = ()
    claim_ids: tuple[str, ...] = ()


def read(store: Path | None) -> Forgotten:
    return (remembered.read(_beside(store), Forgotten) if store else None) or Forgotten()


def add(store: Path | None, more: Forgotten) -> None:
    """Only while the store's write lock is held."""
    if store:
        old = read(store)
        by_session = {each.session_id: each for each in old.tombstones + more.tombstones}
        note_ids = tuple(dict.fromkeys(old.note_ids + more.note_ids))
        claim_ids = tuple(dict.fromkeys(old.claim_ids + more.claim_ids))
        remembered.write(_beside(store), Forgotten(tuple(by_session.values()), note_ids, claim_ids))


def _beside(store: Path) -> Path:
    return store.with_name(f"{store.name}.forgotten")
