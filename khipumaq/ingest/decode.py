"""Reads the records on one line, however damaged it is."""

import codecs
import json
from itertools import islice
from typing import NamedTuple

import msgspec

from khipumaq.patterns import regex
from khipumaq.sources.fields import (
    MAX_VALUES,
    TOO_MANY_VALUES,
    Json,
    encodable_json,
    has_too_many_values,
)
from khipumaq.sources.parser import DAMAGED_RECORD

_decode = msgspec.json.Decoder().decode
# Unlike msgspec, it takes lone surrogates, NaN and raw control characters.
_lenient = json.JSONDecoder(strict=False, parse_constant=lambda _: None)

_PADDING = "\0\ufeff \t\r\n"
_NULS = regex("\0+")
_GAP = regex(f"[{_PADDING}]*")
_RECORD_START = regex(r'\{\s*"')
_RECORD_FIELDS = ("uuid", "sessionId", "payload", "timestamp", "call_id", "role")
# Each try may read the rest of the line.
_MAX_TRIES = 500
_MAX_CHARACTERS_TRIED = 2**28


class Decoded(NamedTuple):
    """Text that is no record comes back inside one of our own, so that the archive keeps it."""

    records: list[Json]
    # Empty if nothing was wrong.
    reason: str = ""
    # The line is the one record, and can be archived as it is.
    verbatim: bool = False


def decode_line(line: bytes) -> Decoded:
    if len(line) > MAX_VALUES and has_too_many_values(line):
        return Decoded([], f"a line is {TOO_MANY_VALUES} and was skipped")
    try:
        record = _decode(line)
    except (ValueError, RecursionError):
        return _repair(line)
    if isinstance(record, dict):
        return Decoded([record], verbatim=True)
    return Decoded([_damaged(line.decode())], "JSON, but not an object")


def is_whole(line: bytes) -> bool:
    """Whether an unterminated line is all records, and so not still being written."""
    if not line.rstrip(_PADDING.encode()).endswith(b"}"):
        return False
    if has_too_many_values(line):
        # Taken, so that it is reported for what it is.
        return True
    records, rest = _leading_records(line.decode(errors="replace"), 0)
    return bool(records) and not rest


def _repair(line: bytes) -> Decoded:
    reasons = []
    try:
        text = line.decode()
    except UnicodeDecodeError:
        text = line.decode(errors="replace")
        reasons.append("bytes that are not UTF-8 were replaced")
    if "\0" in text:
        reasons.append("NUL bytes were dropped")
    records, rest = _leading_records(text, 0)
    # Some programs end their lines with a carriage return alone.
    if len(records) > 1 + text.count("}\r{"):
        reasons.append(f"{len(records)} records on one line; all were kept")
    if rest:
        whole = len(records)
        records += _salvaged(rest)
        found = any(record["type"] != DAMAGED_RECORD for record in records[whole:])
        glued = "a record is cut short; the one glued to it was kept"
        reasons.append(glued if found else "not a JSON record")
    verbatim = len(records) == 1 and not reasons and not line.startswith(codecs.BOM_UTF8)
    return Decoded(records, "; ".join(reasons), verbatim)


def _leading_records(text: str, start: int) -> tuple[list[Json], str]:
    """The objects that follow one another from `start`, and the text after them."""
    records: list[Json] = []
    while (start := _after_gap(text, start)) < len(text) and text[start] == "{":
        try:
            record, end = _lenient.raw_decode(text, start)
            records.append(encodable_json(record))
        except (ValueError, RecursionError):
            break
        start = end
    return records, text[start:]


def _after_gap(text: str, start: int) -> int:
    gap = _GAP.match(text, start)
    return gap.end() if gap else start


def _salvaged(text: str) -> list[Json]:
    """Split what crashes left of some records from the whole ones written after them."""
    found: list[Json] = []
    done, tries = 0, min(_MAX_TRIES, _MAX_CHARACTERS_TRIED // len(text))
    for start in (s.start() for s in islice(_RECORD_START.finditer(text, 1), tries)):
        records, rest = _leading_records(text, start) if start > done else ([], "")
        # An object inside the broken record follows a colon, comma or bracket, and so is taken
        # only if it ends the line.
        is_inside = text[start - 1] in ":,[ " and rest
        if records and not is_inside and all(map(_could_be_a_line, records)):
            found += [_damaged(text[done:start]), *records]
            done = len(text) - len(rest)
    return [*found, _damaged(text[done:])] if text[done:] else found


def _could_be_a_line(record: Json) -> bool:
    if record.get("type") == "message" and "model" in record:
        # The API's message, which Claude Code nests inside its own record.
        return False
    return "type" in record and any(name in record for name in _RECORD_FIELDS)


def _damaged(text: str) -> Json:
    return {"type": DAMAGED_RECORD, "text": _NULS.sub(" ", text).strip()}
