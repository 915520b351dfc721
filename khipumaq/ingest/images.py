"""Inline images are most of some transcripts' bytes and nothing that can be searched."""

from typing import Any, NamedTuple

from khipumaq.model import Attachment
from khipumaq.patterns import regex
from khipumaq.sources.fields import Json, text

# Matches, in a raw line, every record that `without_images` would change.
TRIGGER = r'"base64"|;base64,|"mimeType"|"url": ?"data:'

IMAGE_MARK = "[image removed]"
_DATA_URL = regex(r"data:(?:image/[\w.+-]+|application/pdf);base64,[A-Za-z0-9+/=]{64,}")


class Detached(NamedTuple):
    record: Json
    attachments: tuple[Attachment, ...] = ()
    problem: str = ""


def detach(record: Json) -> Detached:
    """Take the images out of a record."""
    return Detached(without_images(record))


def without_images(value: Any) -> Any:
    """The same JSON value, with a mark in the place of each image's data."""
    if isinstance(value, str):
        return _DATA_URL.sub(IMAGE_MARK, value) if ";base64," in value else value
    if isinstance(value, list):
        return [without_images(item) for item in value]
    if isinstance(value, dict):
        data = _data_field(value)
        return {
            key: IMAGE_MARK if key == data and isinstance(item, str) else without_images(item)
            for key, item in value.items()
        }
    return value


def _is_data(block: Json) -> bool:
    # Gemini's `inlineData` has no type, and no other fields.
    return "type" in block or block.keys() <= {"mimeType", "data", "displayName"}


def _data_field(block: Json) -> str | None:
    kind = text(block.get("type"))
    if kind == "base64" or (kind in ("image", "") and "mimeType" in block and _is_data(block)):
        return "data"
    if kind == "file" and text(block.get("url")).startswith("data:"):
        # OpenCode's attachment. Encoded text would escape redaction; its plain copy stays.
        return "url"
    return "base64" if kind.startswith("image/") or "filePath" in block else None
