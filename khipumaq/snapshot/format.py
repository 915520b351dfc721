"""The snapshot format: JSON lines in a Zstandard frame, between two frames that `zstd` skips.

The first names the format. The last is the SHA-256 of every byte before it.
"""

import hashlib
import io
import os
import re
import struct
from collections.abc import Iterator
from typing import BinaryIO

import msgspec
import zstandard

from khipumaq.clients import images
from khipumaq.errors import SnapshotError
from khipumaq.model import Attachment, Card, Chain, Tombstone
from khipumaq.store.sqlite.bodies import MAX_CHUNK_BYTES, has_digest

FORMAT = 2
_BLOCK_BYTES = 2**20
_MAX_ENTRY_BYTES = 16 * 2**20
_LEVEL = 6


def _skippable(size: int) -> bytes:
    return struct.pack("<II", 0x184D2A50, size)


_NAME = b"khipumaq snapshot %04d\n"
_HEAD = _skippable(len(_NAME % 0))
_HEAD_BYTES = len(_HEAD + _NAME % 0)
_TAIL = _skippable(32)
_TAIL_BYTES = len(_TAIL) + 32


class _Entry(msgspec.Struct, frozen=True, tag_field="khipumaq"):
    """One line of ours. Its tag and its fields are the stored format."""


class TombstoneEntry(_Entry, frozen=True, tag="forgotten"):
    tombstone: Tombstone


class ChainEntry(_Entry, frozen=True, tag="transcript"):
    """A chain, whose chunks follow."""

    chain: Chain


class ChunkEntry(_Entry, frozen=True, tag="lines"):
    """Announces one chunk: `size` bytes of the transcript's own lines follow."""

    digest: str
    size: int


class NoteEntry(_Entry, frozen=True, tag="note"):
    card: Card
    # Any machine could have written it there, so it takes no note's place.
    from_fleet: bool = False


class AttachmentEntry(_Entry, frozen=True, tag="attachment"):
    """Announces an image or a PDF: a line of `size` bytes follows, a JSON string in base64.

    Each is there once, after all the chains. New in format 2.
    """

    digest: str
    size: int


AnyEntry = TombstoneEntry | ChainEntry | ChunkEntry | NoteEntry | AttachmentEntry


class SnapshotWriter:
    def __init__(self, file: BinaryIO) -> None:
        self._file, self._digest, self.size = file, hashlib.sha256(), 0
        self._compressor = zstandard.ZstdCompressor(level=_LEVEL).compressobj()
        self._write(_HEAD + _NAME % FORMAT)

    def add(self, entry: TombstoneEntry | ChainEntry | NoteEntry) -> None:
        self._write(self._compressor.compress(msgspec.json.encode(entry) + b"\n"))

    def add_lines(self, plain: bytes) -> None:
        entry = ChunkEntry(hashlib.sha256(plain).hexdigest(), len(plain))
        self._write(self._compressor.compress(msgspec.json.encode(entry) + b"\n" + plain))

    def add_attachment(self, attachment: Attachment) -> None:
        line = msgspec.json.encode(attachment.data) + b"\n"
        entry = AttachmentEntry(attachment.digest, len(line))
        self._write(self._compressor.compress(msgspec.json.encode(entry) + b"\n" + line))

    def finish(self) -> None:
        self._write(self._compressor.flush())
        self._write(_TAIL + self._digest.digest())
        self._file.flush()

    def _write(self, data: bytes) -> None:
        self._digest.update(data)
        self._file.write(data)
        self.size += len(data)


def _format_of(start: bytes) -> int | None:
    """Tell the format from a file's first bytes, or return None if it is no snapshot."""
    found = re.match(re.escape(_HEAD) + rb"khipumaq snapshot (\d{4})\n", start)
    return int(found[1]) if found else None


class SnapshotReader:
    """Reads a snapshot. Raises SnapshotError unless every byte of the file is as it was written."""

    def __init__(self, file: BinaryIO, name: str) -> None:
        self._file, self._name = file, name
        file.seek(0)
        if (found := _format_of(file.read(_HEAD_BYTES))) is None:
            raise SnapshotError(
                f"{name} is not a khipumaq snapshot, or its start is damaged. Give a file that"
                " `khipumaq snapshot export` wrote."
            )
        if found > FORMAT:
            raise SnapshotError(
                f"{name} has format {found}, which is newer than this khipumaq reads (up to"
                f" {FORMAT}). Upgrade khipumaq; nothing was imported."
            )
        left = file.seek(0, os.SEEK_END) - _TAIL_BYTES
        file.seek(0)
        digest = hashlib.sha256()
        while left > 0 and (block := file.read(min(left, _BLOCK_BYTES))):
            digest.update(block)
            left -= len(block)
        if file.read() != _TAIL + digest.digest():
            raise self.refusal("it is cut short or altered, as its checksum shows")

    def refusal(self, reason: str) -> SnapshotError:
        return SnapshotError(
            f"{self._name} cannot be imported: {reason}. Nothing was written. Copy or export it"
            " again."
        )

    def entries(self) -> Iterator[tuple[AnyEntry, bytes]]:
        """Yield the entries from the start, each with its chunk's lines or its attachment's data,
        if any.
        """
        self._file.seek(_HEAD_BYTES)
        frame = zstandard.ZstdDecompressor().stream_reader(self._file, closefd=False)
        plain = io.BufferedReader(frame, _BLOCK_BYTES)
        decode = msgspec.json.Decoder(AnyEntry).decode
        try:
            while line := plain.readline(_MAX_ENTRY_BYTES):
                entry = decode(line)
                if isinstance(entry, AttachmentEntry):
                    yield entry, self._attachment(plain, entry)
                else:
                    yield entry, self._lines(plain, entry) if isinstance(entry, ChunkEntry) else b""
        except (zstandard.ZstdError, msgspec.DecodeError, UnicodeDecodeError, RecursionError):
            raise self.refusal("it holds something that is no part of a snapshot") from None

    def _lines(self, plain: BinaryIO, entry: ChunkEntry) -> bytes:
        if not 0 < entry.size <= MAX_CHUNK_BYTES:
            raise self.refusal(f"a piece of it is empty or over {MAX_CHUNK_BYTES >> 20} MiB")
        lines = plain.read(entry.size)
        if hashlib.sha256(lines).hexdigest() != entry.digest or not lines.endswith(b"\n"):
            raise self.refusal("a transcript in it does not match its digest")
        return lines

    def _attachment(self, plain: BinaryIO, entry: AttachmentEntry) -> bytes:
        if not 0 < entry.size <= 2 * images.MAX_BYTES:
            raise self.refusal(f"an attachment in it is empty or over {images.MAX_BYTES >> 20} MiB")
        data = msgspec.json.decode(plain.read(entry.size), type=bytes)
        if not has_digest(data, entry.digest):
            raise self.refusal("an attachment in it does not match its digest")
        return data
