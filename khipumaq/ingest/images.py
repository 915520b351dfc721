"""Inline images are most of some transcripts' bytes and nothing that can be searched."""

import re
from typing import Any

from khipumaq.sources.fields import Json, text

# Matches, in a raw line, every record that `without_images` would change.
TRIGGER = r'"base64"|;base64,|"mimeType"'

_NOTE = "[image removed]"
_DATA_URL = re.compile(r"data:(?:image/[\w.+-]+|application/pdf);base64,[A-Za-z0-9+/=]{64,}")


def without_images(value: Any) -> Any:
    """The same JSON value, with a note in the place of each image's data."""
    if isinstance(value, str):
        return _DATA_URL.sub(_NOTE, value) if ";base64," in value else value
    if isinstance(value, list):
        return [without_images(item) for item in value]
    if isinstance(value, dict):
        data = _data_field(value)
        return {
            key: _NOTE if key == data and isinstance(item, str) else without_images(item)
            for key, item in value.items()
        }
    return value


def _data_field(block: Json) -> str | None:
    kind = text(block.get("type"))
    if kind == "base64" or (kind == "image" and "mimeType" in block):
        return "data"
    return "base64" if kind.startswith("image/") or "filePath" in block else None
