"""A transcript as lines and records, however it is compressed, encoded or damaged."""

import codecs
import json
import os
import re
import stat
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from itertools import islice
from pathlib import Path
from typing import BinaryIO, NamedTuple

import msgspec
import zstandard

from khipumaq.clients.fields import MAX_VALUES, TOO_MANY_VALUES, encodable_json, has_too_many_values
from khipumaq.clients.images import drop_excess
from khipumaq.clients.parser import DAMAGED_RECORD
from khipumaq.clients.source import Source
from khipumaq.model import Json
from khipumaq.store.local import Mark
from khipumaq.text import regex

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

MAX_LINE_BYTES = 40 * 2**20
BLOCK_BYTES = 2**20
_PEEK_BYTES = 16 * 2**10
EDGE_BYTES = 32 * 2**10
# Each byte of a compressed file may become this many, or one line, beyond a free start.
MAX_EXPANSION = 1000
FREE_EXPANSION_BYTES = 256 * 2**20

_ZSTD_MAGIC = b"\x28\xb5\x2f\xfd"
# Zstandard can expand 32,000-fold, so this bounds what one piece can become.
_ZSTD_PIECE_BYTES = 512


class Decoded(NamedTuple):
    """The records in a line.

    Text that is no record is wrapped in one of ours, so the archive keeps it.
    """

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
    """Return the objects that follow one another from `start`, and the text after them."""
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


class UnreadableError(Exception):
    """The rest of a file cannot be read. The message says why."""


class Block(NamedTuple):
    """Whole lines, or the unterminated end of the file, or one line that is too long to hold.

    A line that is too long only by its attachments comes alone, without some of them.
    """

    data: bytes
    first_line: int
    skipped_bytes: int = 0

    @property
    def skipped_reason(self) -> str:
        return (
            f"a line of {self.skipped_bytes:,} bytes is over the limit of"
            f" {MAX_LINE_BYTES >> 20} MiB and was skipped"
        )


def block_of(line: bytes, number: int) -> Block:
    """Hold one line to the limits, as a stream would."""
    if len(line) <= MAX_LINE_BYTES:
        return Block(line, number)
    pieces = (line[at : at + BLOCK_BYTES] for at in range(0, len(line), BLOCK_BYTES))
    if drop_excess(shortened := bytearray(), pieces, MAX_LINE_BYTES):
        return Block(bytes(shortened), number)
    return Block(b"", number, len(line))


@contextmanager
def open_stream(path: Path, source: Source, block_bytes: int = BLOCK_BYTES) -> Iterator["Stream"]:
    # Without O_NONBLOCK, opening a named pipe would wait for ever.
    with open(path, "rb", opener=lambda name, flags: os.open(name, flags | os.O_NONBLOCK)) as file:
        if not stat.S_ISREG(os.fstat(file.fileno()).st_mode):
            raise UnreadableError("not a regular file")
        yield Stream(file, source, path.suffix.lower() == ".json", block_bytes)


class Stream:
    def __init__(self, file: BinaryIO, source: Source, is_document: bool, block_bytes: int) -> None:
        self._file, self._block_bytes = file, block_bytes
        self._document_of = source if is_document else None
        start = os.pread(file.fileno(), 4, 0)
        self._compressed = start == _ZSTD_MAGIC or start[1:] == b"\x2a\x4d\x18"
        self._wide = start.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
        self._end = _footer_start(file, source.footer) if source.footer else None
        # The start of a last line that `blocks` did not take.
        self.left_over = b""
        self.rewind()

    @property
    def mark(self) -> Mark:
        """The position just after the last block that was taken."""
        edges = zlib.crc32(self._head + self._tail)
        return Mark(self._offset, self._lines, self._crc, edges)

    @property
    def bytes_read(self) -> int:
        """The bytes read from the file as it is on disk, compressed or not."""
        return self._file.tell()

    def rewind(self) -> None:
        self._file.seek(0)
        self._offset = self._lines = self._crc = 0
        self._head = self._tail = self._unread = b""
        self._pieces = self._plain_pieces()

    def jump_to(self, mark: Mark) -> bool:
        """Go to the mark without reading up to it, if the bytes at both ends are as they were."""
        if self._compressed or self._wide or self._document_of:
            return False
        size = min(mark.offset, EDGE_BYTES)
        head = os.pread(self._file.fileno(), size, 0)
        tail = os.pread(self._file.fileno(), size, mark.offset - size)
        if zlib.crc32(head + tail) != mark.edges:
            return False
        self.rewind()
        self._file.seek(mark.offset)
        self._offset, self._lines, self._crc = mark.offset, mark.lines, mark.whole
        self._head, self._tail = head, tail
        return True

    def read_to(self, mark: Mark) -> bool:
        """Read on to the mark, and say whether every byte before it is as it was."""
        while self._offset < mark.offset and (piece := self._next_piece()):
            wanted = mark.offset - self._offset
            self._take(piece[:wanted])
            self._unread = piece[wanted:]
        return self.mark == mark

    def blocks(self, is_whole: Callable[[bytes], bool]) -> Iterator[Block]:
        """Yield the rest of the file.

        An unterminated last line is taken only if it `is_whole`; see `left_over`.
        """
        partial = bytearray()
        while piece := self._next_piece():
            first_end = piece.find(b"\n")
            if len(partial) + (len(piece) if first_end < 0 else first_end) > MAX_LINE_BYTES:
                if not (block := self._long_line(partial, piece, is_whole)):
                    return
                yield block
                continue
            end = piece.rfind(b"\n") + 1
            if not end:
                partial += piece
                continue
            data = b"".join((partial, memoryview(piece)[:end]))
            partial = bytearray(piece[end:])
            yield self._block(data)
        if partial and is_whole(data := bytes(partial)):
            yield self._block(data)
        else:
            self.left_over = bytes(partial[:EDGE_BYTES])

    def _block(self, data: bytes) -> Block:
        first_line = self._lines + 1
        self._take(data)
        return Block(data, first_line)

    def _long_line(
        self, partial: bytearray, piece: bytes, is_whole: Callable[[bytes], bool]
    ) -> Block | None:
        """Take the line that starts with `partial`, unless it is still being written."""
        before = start, lines, *_ = self._offset, self._lines, self._crc, self._head, self._tail
        self._take(partial)
        rest = self._rest_of_line(piece)
        data = bytes(partial) if drop_excess(partial, rest, MAX_LINE_BYTES) else b""
        partial.clear()
        for _piece in rest:
            pass
        if not data:
            return Block(b"", lines + 1, self._offset - start)
        if data.endswith(b"\n") or is_whole(data):
            return Block(data, lines + 1)
        self._offset, self._lines, self._crc, self._head, self._tail = before
        self.left_over = data[:EDGE_BYTES]
        return None

    def _rest_of_line(self, piece: bytes) -> Iterator[bytes]:
        while piece:
            if end := piece.find(b"\n") + 1:
                piece, self._unread = piece[:end], piece[end:]
            self._take(piece)
            yield piece
            piece = b"" if end else self._next_piece()

    def _take(self, data: bytes | bytearray) -> None:
        self._offset += len(data)
        self._lines += data.count(b"\n")
        self._crc = zlib.crc32(data, self._crc)
        self._head += data[: EDGE_BYTES - len(self._head)]
        self._tail = (self._tail + data[-EDGE_BYTES:])[-EDGE_BYTES:]

    def _next_piece(self) -> bytes:
        piece, self._unread = self._unread, b""
        return piece or next(self._pieces, b"")

    def _plain_pieces(self) -> Iterator[bytes]:
        if self._compressed:
            pieces = _decompressed(self._file, self._block_bytes)
        else:
            pieces = _read(self._file, self._block_bytes, self._end)
        if self._wide:
            pieces = (text.encode() for text in codecs.iterdecode(pieces, "utf-16", "replace"))
        return _as_lines(pieces, self._document_of) if self._document_of else pieces


def _footer_start(file: BinaryIO, footer: re.Pattern[bytes]) -> int | None:
    start = max(0, os.fstat(file.fileno()).st_size - EDGE_BYTES)
    found = footer.search(os.pread(file.fileno(), EDGE_BYTES, start))
    return start + found.start() if found else None


def _read(file: BinaryIO, size: int, end: int | None = None) -> Iterator[bytes]:
    while piece := file.read(size if end is None else max(0, min(size, end - file.tell()))):
        yield piece


def _decompressed(file: BinaryIO, size: int) -> Iterator[bytes]:
    # The library's stream reader takes a file that is cut short for a complete one.
    decompressor = zstandard.ZstdDecompressor()
    frame = decompressor.decompressobj()
    plain, cost = bytearray(), 0
    damage = "it ends too early"
    try:
        for piece in _read(file, _ZSTD_PIECE_BYTES):
            while piece:
                if frame.eof:
                    frame = decompressor.decompressobj()
                plain += frame.decompress(piece)
                piece = frame.unused_data if frame.eof else b""
            while len(plain) >= size:
                yield bytes(plain[:size])
                cost += size + plain.count(b"\n", 0, size) * MAX_EXPANSION
                if cost > FREE_EXPANSION_BYTES + file.tell() * MAX_EXPANSION:
                    raise UnreadableError(
                        "it expands more than any transcript does; to have it read, decompress it"
                    )
                del plain[:size]
    except zstandard.ZstdError as error:
        damage = str(error)
    if plain:
        yield bytes(plain)
    if not frame.eof:
        raise UnreadableError(f"the compressed file is damaged ({damage})")


def _as_lines(pieces: Iterator[bytes], source: Source) -> Iterator[bytes]:
    """Yield a transcript that is one JSON document, as JSON lines."""
    data = bytearray()
    for piece in pieces:
        data += piece
        if len(data) > MAX_LINE_BYTES and not drop_excess(data, pieces, MAX_LINE_BYTES):
            raise UnreadableError(f"a JSON document over the limit of {MAX_LINE_BYTES >> 20} MiB")
    if not data.strip():
        return
    if has_too_many_values(bytes(data)):
        raise UnreadableError(f"a JSON document {TOO_MANY_VALUES}")
    try:
        document = json.loads(data.decode("utf-8-sig", "replace"))
        records = source.document_records(document) if isinstance(document, dict) else [document]
        lines = [json.dumps(record, separators=(",", ":")) + "\n" for record in records]
    except (ValueError, RecursionError) as error:
        where = f" at line {error.lineno}" if isinstance(error, json.JSONDecodeError) else ""
        raise UnreadableError(f"not a whole JSON document{where}") from None
    yield "".join(lines).encode()


def peek_records(path: Path, source: Source) -> Iterator[Json]:
    # Whatever is wrong with the file is reported when it is read in earnest.
    with suppress(OSError, UnreadableError), open_stream(path, source, _PEEK_BYTES) as stream:
        for block in stream.blocks(is_whole):
            for line in block.data.split(b"\n"):
                yield from decode_line(line).records
