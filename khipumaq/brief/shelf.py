"""Writes the prepared briefs, which `prepared.py` reads."""

import json
from collections.abc import Callable
from pathlib import Path

import msgspec

from khipumaq.brief.layout import Item
from khipumaq.brief.prepared import INDEX, Index
from khipumaq.model import NOTE, Card, derived_key
from khipumaq.store.protocol import EVERYTHING, Readable
from khipumaq.system.files import AtomicFile, read_record, replace_private

_NOTES = "notes.json"


class Shelf:
    """The folder of prepared briefs. Only one process at a time may write to it."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder

    def put(self, made_from: object, items: Callable[[], list[Item]]) -> str:
        """Write a project's items, unless they were made from the same. Returns the file's name."""
        path = self._folder / f"{derived_key(made_from)}.json"
        if not path.exists():
            self._folder.mkdir(mode=0o700, parents=True, exist_ok=True)
            with AtomicFile(path) as draft:
                draft.file.write(json.dumps(items()).encode())
                draft.commit()
        return path.name

    def finish(self, index: Index) -> None:
        """Write the index, and remove every brief that it does not name."""
        replace_private(self._folder / INDEX, json.dumps(index).encode())
        named = {name for entry in index.entries for name in (entry.shared, entry.private)}
        kept = {INDEX, *named, *[_NOTES] * index.is_on}
        for path in self._folder.iterdir():
            if path.name not in kept:
                path.unlink(missing_ok=True)

    def fleets_notes(self, fleet: Readable | None, keep: bool) -> list[Card]:
        """Return the fleet store's notes: as they were last kept, if it does not answer."""
        known = {card.id: card for card in read_record(self._folder / _NOTES, list[Card]) or ()}
        if not fleet:
            return list(known.values())
        versions = fleet.card_versions(NOTE, EVERYTHING)
        same = [card for card in known.values() if versions.get(card.id) == card.version]
        notes = [*same, *fleet.cards(NOTE, sorted(versions.keys() - {c.id for c in same}))]
        if keep and notes != list(known.values()):
            replace_private(self._folder / _NOTES, msgspec.json.encode(notes))
        return notes
