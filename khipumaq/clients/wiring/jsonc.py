"""Changes one value in JSON, with or without comments, and leaves every other character."""

import json
import re
from collections.abc import Sequence
from typing import Any, NamedTuple

from khipumaq.text import regex

Keys = Sequence[str | int]

_STRING = r'"[^"\\]*(?:\\.[^"\\]*)*"'
_COMMENT = regex(rf"{_STRING}|(//[^\r\n]*|/\*.*?\*/)", re.DOTALL)
_TRAILING_COMMA = regex(rf"{_STRING}|[\[{{]\s*,|(,)(?=\s*[\]}}])", re.DOTALL)
_SEPARATORS = regex(r"[\s,:]*")
_INDENT = regex(r"[ \t]*")
_DECODER = json.JSONDecoder()


class _Member(NamedTuple):
    key: str | int
    start: int
    value_start: int
    end: int


class _Container(NamedTuple):
    """An object or an array: where its brackets are, and what is between them."""

    opening: int
    closing: int
    members: list[_Member]

    def member(self, key: str | int) -> _Member | None:
        # Of two with one name, a reader takes the last.
        return next((member for member in reversed(self.members) if member.key == key), None)


def loads(text: str) -> Any:
    """Parse JSON that may have comments and trailing commas. Raises json.JSONDecodeError."""
    return json.loads(_plain(text))


def is_blank(text: str) -> bool:
    return not text.lstrip().startswith("{") and not _blanked(_COMMENT, text).strip()


def put(text: str, keys: Keys, value: object) -> str:
    """Replace a value, or add it at the end of its container, which must exist."""
    plain = _plain(text)
    container = _container_at(plain, keys[:-1])
    step = found[1] if (found := re.search(r"\n([ \t]+)\S", plain)) else "  "
    if member := container.member(keys[-1]):
        spread = "\n" in text[member.start : member.end] or _starts_line(text, member.start)
        written = _written(value, step if spread else None, _indent_at(text, member.start))
        return text[: member.value_start] + written + text[member.end :]
    name = f"{_written(keys[-1])}: " if isinstance(keys[-1], str) else ""
    inside = text[container.opening + 1 : container.closing]
    # After any comment, which so stays beside what it is about.
    at = container.opening + 1 + len(inside.rstrip())
    outer = _indent_at(text, container.opening)
    if not container.members:
        if "\n" not in text.strip() and len(keys) > 1:
            return text[:at] + name + _written(value) + text[at:]
        added = f"\n{outer}{step}{name}{_written(value, step, outer + step)}"
        return text[:at] + added + ("" if "\n" in inside else f"\n{outer}") + text[at:]
    last = container.members[-1]
    if _starts_line(text, last.start) or "//" in text[last.end : at]:
        indent = _indent_at(text, last.start)
        added = f"\n{indent}{name}{_written(value, step, indent)}"
    else:
        added = f" {name}{_written(value)}"
    if _comma_after(text, last.end, container.closing) is not None:
        return f"{text[:at]}{added},{text[at:]}"
    return f"{text[: last.end]},{text[last.end : at]}{added}{text[at:]}"


def remove(text: str, keys: Keys) -> str:
    """Take out a value that exists, with its comma. This undoes `put`."""
    container = _container_at(_plain(text), keys[:-1])
    member = container.member(keys[-1])
    assert member
    others = [other for other in container.members if other != member]
    following = min([o.start for o in others if o.start > member.start], default=container.closing)
    before, after = text[: member.start], text[member.end :]
    if (comma := _comma_after(text, member.end, following)) is not None:
        after = text[member.end : comma] + text[comma + 1 :]
    elif others:
        comma = _comma_after(text, others[-1].end, member.start)
        assert comma is not None
        before = text[:comma] + text[comma + 1 : member.start]
    if len(before.rstrip()) == container.opening + 1 and after.lstrip()[0] in "]}":
        return before.rstrip() + after.lstrip()
    if not _starts_line(text, member.start) or re.match(r"[ \t]*\r?\n", after):
        return before.rstrip() + after
    return before + after.lstrip(" \t")


def _blanked(pattern: re.Pattern[str], text: str) -> str:
    def blank(found: re.Match[str]) -> str:
        return re.sub(r"[^\n]", " ", found[0]) if found[1] else found[0]

    return pattern.sub(blank, text)


def _plain(text: str) -> str:
    """Return the text as strict JSON, with everything at the same offset."""
    try:
        json.loads(text)
    except ValueError:
        return _blanked(_TRAILING_COMMA, _blanked(_COMMENT, text))
    return text


def _container_at(plain: str, keys: Keys) -> _Container:
    container = _scan(plain, _skip(plain, 0))
    for key in keys:
        member = container.member(key)
        assert member
        container = _scan(plain, member.value_start)
    return container


def _scan(plain: str, opening: int) -> _Container:
    members: list[_Member] = []
    at = _skip(plain, opening + 1)
    while plain[at] not in "]}":
        start, key = at, len(members)
        if plain[opening] == "{":
            key, at = _DECODER.raw_decode(plain, at)
            at = _skip(plain, at)
        _, end = _DECODER.raw_decode(plain, at)
        members.append(_Member(key, start, at, end))
        at = _skip(plain, end)
    return _Container(opening, at, members)


def _skip(plain: str, at: int) -> int:
    found = _SEPARATORS.match(plain, at)
    return found.end() if found else at


def _comma_after(text: str, start: int, end: int) -> int | None:
    at = _blanked(_COMMENT, text[start:end]).find(",")
    return None if at < 0 else start + at


def _indent_at(text: str, at: int) -> str:
    found = _INDENT.match(text, text.rfind("\n", 0, at) + 1)
    return found[0] if found else ""


def _starts_line(text: str, at: int) -> bool:
    return not text[text.rfind("\n", 0, at) + 1 : at].strip()


def _written(value: object, step: str | None = None, indent: str = "") -> str:
    return json.dumps(value, indent=step, ensure_ascii=False).replace("\n", f"\n{indent}")
