"""Turns a file's raw lines into archive lines: whole, and without images, secrets or briefs."""

import json
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

import msgspec

from khipumaq.clients import images
from khipumaq.clients.lines import Block, decode_line
from khipumaq.clients.parser import DAMAGED_RECORD
from khipumaq.marks import BRIEF_END, BRIEF_LEGEND, RECORD_NOTE
from khipumaq.model import Attachment, Json
from khipumaq.redaction import Redactor
from khipumaq.text import encodable, regex, with_texts

BLANK = b" \t\r\xef\xbb\xbf"
TOO_DEEP = "a record nested too deeply to read"

_TRIGGER = f"{images.TRIGGER}|{BRIEF_LEGEND}"
# A brief quotes other sessions, which must stay possible to forget. Clients wrap it in many ways,
# and also keep it as the JSON that the hook printed.
_BRIEF_START = rf"{re.escape(RECORD_NOTE)}(?:\n|\\n)Project "
_BRIEF = regex(
    # The line that `brief --json` prints; a whole brief; one that is cut off, as by `head`.
    rf'\{{"note":"{re.escape(RECORD_NOTE)}","project":"[^"\n]*","text":"{_BRIEF_START}.*'
    rf"|(?s:{_BRIEF_START}(?:(?!{_BRIEF_START}).){{,10000}}?{re.escape(BRIEF_END)})"
    rf"|{_BRIEF_START}.*{re.escape(BRIEF_LEGEND)}(?:\n[A-Z][a-z ]+:(?:\n(?:- |  ).*)+)*"
)
_BRIEF_LEFT_OUT = f"{RECORD_NOTE} [brief left out]"


class Line(NamedTuple):
    """One record, as the parser gets it and as the archive does."""

    number: int
    record: Json
    data: bytes
    problem: str = ""
    attachments: tuple[Attachment, ...] = ()


class Scrubber:
    def __init__(self, redactor: Redactor) -> None:
        self.redactor = redactor

    def lines(self, block: Block) -> Iterator[Line]:
        if block.skipped_bytes:
            yield self._damaged(block.first_line, block.skipped_reason)
            return
        lines = block.data.split(b"\n")
        # Few lines need a closer look, and searching the block at once is the cheap way to know.
        suspects = self.redactor.study(block.data, lambda n: _records_on(lines[n]), _TRIGGER)
        for index, data in enumerate(lines):
            if data.startswith(b"{") or data.strip(BLANK):
                yield from self._line(block.first_line + index, data, index in suspects)

    def added(self, number: int, record: Json) -> Line:
        """Redact a record that we add, and that was not a line of the file."""
        record, attachments, problem = images.detach(record)
        record = self.redactor.record(record)
        if BRIEF_LEGEND.encode() in (data := msgspec.json.encode(record)):
            record = with_texts(record, lambda text: _BRIEF.sub(_BRIEF_LEFT_OUT, text))
            data = msgspec.json.encode(record)
        return Line(number, record, data, problem, attachments)

    def file_name(self, path: Path) -> str:
        return self.redactor.text(encodable(str(path)))

    def _line(self, number: int, data: bytes, suspect: bool) -> list[Line]:
        records, problem, verbatim = decode_line(data)
        try:
            if verbatim:
                if suspect:
                    line = self.added(number, records[0])
                    if line.record != records[0] or _repeats_a_key(data):
                        return [line]
                return [Line(number, records[0], data)]
            lines = [self.added(number, record) for record in records]
        except RecursionError:
            return [self._damaged(number, TOO_DEEP, data)]
        if not lines:
            return [self._damaged(number, problem or "not a JSON record")]
        problem = "; ".join(filter(None, [problem, lines[0].problem]))
        return [lines[0]._replace(problem=problem), *lines[1:]]

    def _damaged(self, number: int, reason: str, data: bytes = b"") -> Line:
        record = {"type": DAMAGED_RECORD, "reason": reason, "text": data.decode(errors="replace")}
        return self.added(number, record)._replace(problem=reason)


def _records_on(data: bytes) -> list[Json]:
    return [images.without_images(record) for record in decode_line(data).records]


def _repeats_a_key(data: bytes) -> bool:
    """Whether the line has a value that decoding drops, and that so was never examined."""
    repeats = []

    def count(pairs: list[tuple[str, Any]]) -> None:
        repeats.append(len(dict(pairs)) < len(pairs))

    try:
        json.loads(data, object_pairs_hook=count, strict=False, parse_int=str)
    except ValueError:
        return True
    return any(repeats)
