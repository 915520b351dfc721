"""Writes the prepared briefs, which `prepared.py` reads."""

import json
from collections.abc import Callable
from pathlib import Path

from khipumaq.brief.layout import Item
from khipumaq.brief.prepared import INDEX, Index
from khipumaq.model import Card, derived_key
from khipumaq.system.files import read_record, replace_private, write_record

_NOTES = "notes.json"


class Shelf:
    """The folder of prepared briefs. Only one process at a time may write to it."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder

    def put(self, made_from: object, items: Callable[[], list[Item]]) -> str:
        """Write a project's items, unless they were made from the same. Returns the file's name."""
        path = self._folder / f"{derived_key(made_from)}.json"
        if not path.exists():
            replace_private(path, json.dumps(items()).encode())
        return path.name

    def finish(self, index: Index) -> None:
        """Write the index, and remove every brief that it does not name."""
        replace_private(self._folder / INDEX, json.dumps(index).encode())
        named = {name for e in index.entries for name in (e.team, e.personal, e.private)}
        kept = {INDEX, *named, *[_NOTES] * index.is_on}
        for path in self._folder.iterdir():
            if path.name not in kept:
                path.unlink(missing_ok=True)

    def kept_notes(self) -> list[Card]:
        """Return the person's notes as the fleet store last gave them, for when it is away."""
        return read_record(self._folder / _NOTES, list[Card]) or []

    def keep_notes(self, notes: list[Card]) -> None:
        write_record(self._folder / _NOTES, notes)
