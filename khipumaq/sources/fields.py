"""Reading records whose shape no client promises.

A field of the wrong type reads as empty, so one odd field does not cost a whole message.
"""

import hashlib
import json
from typing import Any

from khipumaq.text import encodable

Json = dict[str, Any]

MAX_ID_LENGTH = 200


class BadRecordError(Exception):
    """A record that cannot be understood. The message must not quote it."""


def text(value: object) -> str:
    return value if isinstance(value, str) else ""


def identifier(value: object) -> str:
    """An id that can serve as a key."""
    usable = isinstance(value, str) and len(value) <= MAX_ID_LENGTH and value.isprintable()
    return text(value) if usable else ""


def mapping(value: object) -> Json:
    return value if isinstance(value, dict) else {}


def listed(value: object) -> list[Any]:
    return value if isinstance(value, list) else []


def blocks(content: object) -> list[Json]:
    """A message's content as a list of blocks; a bare string is one block of text."""
    parts = content if isinstance(content, list) else [content]
    return [
        {"type": "text", "text": part} if isinstance(part, str) else part
        for part in parts
        if isinstance(part, str | dict)
    ]


def block_text(content: object) -> str:
    if isinstance(content, str):
        return content
    return "\n".join(filter(None, (text(block.get("text")) for block in blocks(content))))


def embedded_json(value: str) -> Json:
    """The object that this string spells, or an empty one."""
    try:
        return mapping(encodable_json(json.loads(value)))
    except (ValueError, RecursionError):
        return {}


def encodable_json(value: Any) -> Any:
    """A decoded JSON value without the lone surrogates that `json` lets through."""
    if isinstance(value, str):
        return encodable(value)
    if isinstance(value, list):
        return [encodable_json(item) for item in value]
    if isinstance(value, dict):
        return {encodable(key): encodable_json(item) for key, item in value.items()}
    return value


def derived_key(*parts: object) -> str:
    """A key for something that its client gave no lasting id. Stored keys depend on this."""
    digest = hashlib.sha256("\0".join(map(str, parts)).encode()).hexdigest()
    return f"{digest[:8]}-{digest[8:12]}-{digest[12:16]}-{digest[16:20]}-{digest[20:32]}"
