"""Turns a session's messages and parts, from the database or the tree, into archive records.

OpenCode changes them in place. So a record's mark holds only what makes it worth archiving again:
a call is taken while it runs and when it has ended, and not each time that it prints.
"""

from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import NamedTuple

import msgspec

from khipumaq.clients.fields import (
    MAX_DEPTH,
    TOO_MANY_VALUES,
    embedded_json,
    has_too_many_values,
    identifier,
    is_too_deep,
    listed,
    mapping,
    text,
)
from khipumaq.clients.parser import DAMAGED_RECORD
from khipumaq.clients.source import RawRecord, mark_of
from khipumaq.model import Json
from khipumaq.system.files import DOCUMENT_LIMIT
from khipumaq.text import decode_unicode

FAMILY = "opencode"
_MAX_NESTING = 32


class Row(NamedTuple):
    """A message or a part."""

    id: str
    # Empty if `raw` is no JSON object.
    data: Json
    raw: str = ""
    # Why it was not read at all.
    skipped: str = ""
    # Only for a message of OpenCode 2: its type, and the folder that the session was in.
    kind: str = ""
    cwd: str = ""


class Header(NamedTuple):
    """The parts of a session's row that are stored. Its public address, for example, is not."""

    id: str
    parent_id: str
    directory: str
    title: str
    version: str
    created: object
    # OpenCode 1 does not record it.
    forked_from: str = ""


def oversized_row(row_id: str) -> Row:
    return Row(row_id, {}, skipped=f"over the limit of {DOCUMENT_LIMIT >> 20} MiB")


def read_row(row_id: str, raw: bytes) -> Row:
    if has_too_many_values(raw):
        return Row(row_id, {}, skipped=TOO_MANY_VALUES)
    try:
        data = mapping(msgspec.json.decode(raw))
    except (ValueError, RecursionError):
        data = embedded_json(decode_unicode(raw))
    if raw.count(b"{") + raw.count(b"[") > MAX_DEPTH and is_too_deep(data):
        data = {}
    return Row(row_id, data, "" if data else raw.decode(errors="replace"))


def ancestry(header: Header, find: Callable[[str], Header | None]) -> tuple[str, str]:
    """Return the id and the folder of the session that this one works for, or its own."""
    for _ in range(_MAX_NESTING):
        if not header.parent_id:
            break
        header = find(header.parent_id) or header._replace(id=header.parent_id, parent_id="")
    return header.id, header.directory


def entries(
    header: Header, root: str, messages: Sequence[Row], parts_of: Callable[[str], Iterable[Row]]
) -> Iterator[RawRecord]:
    """Yield the session's records. The line of each is its number in the session."""
    records = _records(header, root, messages, parts_of)
    for line, (mark, record) in enumerate(records, 1):
        is_damaged = record["type"] == DAMAGED_RECORD
        yield RawRecord(mark, line, record, record["reason"] if is_damaged else "")


def _records(
    header: Header, root: str, messages: Sequence[Row], parts_of: Callable[[str], Iterable[Row]]
) -> Iterator[tuple[int, Json]]:
    about = {"type": "session", **header._asdict(), "session_id": root}
    yield mark_of(header.id, "", root), about | {"title": ""}
    replies = [row for row in messages if row.data.get("role") == "assistant"]
    spoken = [row for row in messages if row.kind in ("user", "assistant")]
    for row in messages:
        if row.kind:
            yield from _version_2(row, is_latest=bool(spoken) and row is spoken[-1])
            continue
        record = {"type": "message", "id": row.id, "data": row.data}
        if not row.data:
            yield _damaged(row)
        if _is_prompt(row, parts_of):
            parts = list(parts_of(row.id))
            yield from (_damaged(part) for part in parts if not part.data)
            words = [part.data.get("text") for part in parts if not part.data.get("synthetic")]
            if whole := [{"id": part.id, "data": part.data} for part in parts if part.data]:
                yield mark_of(row.id, words), record | {"parts": whole}
            continue
        yield mark_of(row.id, has_ended(row.data), bool(row.data)), record
        is_live = not has_ended(row.data) and row in replies[-1:]
        for part in parts_of(row.id):
            if is_live and _is_streaming(part.data):
                break
            yield _part(part, row.id) if part.data else _damaged(part)
    # The title goes last, since it may tell of turns that stay on this machine.
    yield mark_of(header.id, header.title, root), about


def has_ended(message: Json) -> bool:
    return bool(mapping(message.get("time")).get("completed") or message.get("error"))


def _version_2(row: Row, is_latest: bool) -> Iterator[tuple[int, Json]]:
    """Yield a message of OpenCode 2, and then each item of its content that is whole."""
    if not row.data:
        yield _damaged(row)
        return
    data, time = dict(row.data), mapping(row.data.get("time"))
    items = data.pop("content") if listed(data.get("content")) else []
    about = {"id": row.id, "cwd": row.cwd}
    mark = mark_of(row.id, row.kind, has_ended(data), data.get("status"), data.get("text"))
    yield mark, {"type": "session_message", "kind": row.kind, **about, "data": data}
    is_live = is_latest and not (has_ended(data) or time.get("streamed"))
    for number, item in enumerate(items):
        status = mapping(mapping(item).get("state")).get("status")
        if is_live and (status == "streaming" or (not status and number == len(items) - 1)):
            return
        place = {"created": time.get("created"), "number": number}
        mark = mark_of(row.id, number, status, mapping(item).get("text"))
        yield mark, {"type": "content", **about, **place, "data": item}


def _is_prompt(message: Row, parts_of: Callable[[str], Iterable[Row]]) -> bool:
    if (role := message.data.get("role")) in ("user", "assistant"):
        return bool(role == "user")
    # The role is lost. Only the model's messages have steps and times in their parts.
    parts = (part.data for part in parts_of(message.id))
    return not any(p.get("type") in ("step-start", "tool") or "time" in p for p in parts)


def _part(part: Row, message_id: str) -> tuple[int, Json]:
    status = mapping(part.data.get("state")).get("status")
    record = {"type": "part", "id": part.id, "message_id": message_id, "data": part.data}
    return mark_of(part.id, status, part.data.get("text")), record


def _is_streaming(part: Json) -> bool:
    if part.get("type") == "tool":
        return mapping(part.get("state")).get("status") == "pending"
    time = mapping(part.get("time"))
    return part.get("type") in ("text", "reasoning") and "start" in time and not time.get("end")


def _damaged(row: Row) -> tuple[int, Json]:
    record = {"type": DAMAGED_RECORD, "id": identifier(row.id), "text": text(row.raw)}
    fault = f"{row.skipped} and was skipped" if row.skipped else "not a JSON object"
    record["reason"] = f"{record['id']} is {fault}"
    return mark_of(row.id, row.raw), record
