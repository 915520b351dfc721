"""Reading records whose shape no client promises, and the tags that clients put in their text.

A field of the wrong type reads as empty, so one odd field does not cost a whole message.
"""

import json
import re
from collections.abc import Callable
from itertools import islice
from typing import Any

from msgspec import Struct

from khipumaq.model import Json
from khipumaq.text import encodable, regex

MAX_ID_LENGTH = 200
# Decoded, a value takes some 80 bytes, though `{}` is spelled in two.
MAX_VALUES = 1_000_000
# Well within what Python can follow, wherever in the program it has to.
MAX_DEPTH = 200
TOO_MANY_VALUES = f"over the limit of {MAX_VALUES:,} JSON values"

# Sums of such counts still fit in a database's integer.
_MAX_COUNT = 2**40

_VALUE = regex(r'"[^"]*"?|[\[{]|[^\s,:"\[\]{}]+')


class BadRecordError(Exception):
    """A record that cannot be understood. The message must not quote it."""


class State(Struct, omit_defaults=True, forbid_unknown_fields=True):
    """A parser, or a part of one, whose fields are saved with the read position.

    A saved state with a field that has since been renamed or removed does not load, and its file
    is read again from the start. To change what a field means, rename it.
    """


def text(value: object) -> str:
    return value if isinstance(value, str) else ""


def identifier(value: object) -> str:
    """Return the value if it is an id that can serve as a key."""
    usable = isinstance(value, str) and len(value) <= MAX_ID_LENGTH and value.isprintable()
    return text(value) if usable else ""


def number(value: object) -> int:
    """Return the value if it is a count, such as of tokens."""
    return value if type(value) is int and 0 <= value < _MAX_COUNT else 0


def mapping(value: object) -> Json:
    return value if isinstance(value, dict) else {}


def listed(value: object) -> list[Any]:
    return value if isinstance(value, list) else []


def blocks(content: object) -> list[Json]:
    """Return a message's content as a list of blocks; a bare string is one block of text."""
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


def require_text(parts: list[Json]) -> None:
    """Raise BadRecordError for a block whose text is no string.

    Call it after the rest of the message has been taken.
    """
    if any(
        ("text" in part or part.get("type") == "text") and not isinstance(part.get("text"), str)
        for part in parts
    ):
        raise BadRecordError("a part of this message has the wrong type; the rest was kept")


def has_too_many_values(spelled: bytes) -> bool:
    """Counts names too, and decodes nothing."""
    if len(spelled) <= MAX_VALUES:
        return False
    unescaped = spelled.replace(b"\\\\", b"").replace(b'\\"', b"").decode("latin-1")
    return any(islice(_VALUE.finditer(unescaped), MAX_VALUES, None))


def is_too_deep(record: Json) -> bool:
    level: list[Any] = [record]
    for _ in range(MAX_DEPTH):
        values = (v for each in level for v in (each.values() if isinstance(each, dict) else each))
        if not (level := [value for value in values if isinstance(value, dict | list)]):
            return False
    return True


def embedded_json(value: str) -> Json:
    """Return the object that this string spells, or an empty one."""
    if len(value) > MAX_VALUES and has_too_many_values(value.encode(errors="replace")):
        return {}
    try:
        return mapping(encodable_json(json.loads(value)))
    except (ValueError, RecursionError):
        return {}


def encodable_json(value: Any) -> Any:
    """Return a decoded JSON value without the lone surrogates that `json` lets through."""
    if isinstance(value, str):
        return encodable(value)
    if isinstance(value, list):
        return [encodable_json(item) for item in value]
    if isinstance(value, dict):
        return {encodable(key): encodable_json(item) for key, item in value.items()}
    return value


def between(text: str, tag: str) -> str:
    """Return what the first such tag holds."""
    return text.partition(f"<{tag}>")[2].partition(f"</{tag}>")[0].strip()


def tag_stripper(*tags: str) -> Callable[[str], str]:
    """Return a function that removes these tags, given as patterns, with what they hold.

    Clients put them at the start of a line or at the end of the text. A tag inside a sentence, or
    in a fenced code block, is the person writing about it.
    """
    opening = re.compile(rf"^ {{0,3}}```|<({'|'.join(tags)})(?: [^<>\n]*)?>", re.MULTILINE)

    def strip(text: str) -> str:
        text = text.strip()
        if "<" not in text:
            return text
        kept: list[str] = []
        never_closed: set[str] = set()
        kept_to = position = 0
        fenced = False
        while found := opening.search(text, position):
            position, tag = found.end(), found[1]
            if tag is None:
                fenced = not fenced
                continue
            close = -1 if tag in never_closed else text.find(f"</{tag}>", position)
            if close < 0:
                # The client's, cut short, unless a sentence goes on from it.
                if found.start() == 0 and not text.startswith(" ", position):
                    return ""
                never_closed.add(tag)
                continue
            end = close + len(tag) + 3
            before = text[max(kept_to, found.start() - 20) : found.start()].rstrip(" \t")
            starts_line = not before or before.endswith("\n")
            if (starts_line and not fenced) or end == len(text):
                kept.append(text[kept_to : found.start()])
                kept_to = end
            position = end
        return "".join([*kept, text[kept_to:]]).strip()

    return strip
