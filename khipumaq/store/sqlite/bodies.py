"""Records as compressed blobs. Episodes are packed in blocks, which halves their room.

A block maps sequence numbers to episodes. Its row is numbered as the last that it was given, so an
episode is in the first row whose number is not below its own.
"""

import hashlib
import sqlite3
from collections import deque
from collections.abc import Collection, Iterator, Mapping
from contextlib import suppress
from typing import TypeVar
from uuid import UUID

import msgspec
import zstandard

from khipumaq.errors import DamagedError
from khipumaq.model import Episode
from khipumaq.text import regex

Kind = TypeVar("Kind")

# Far over what a sweep writes. A damaged header can ask for any amount of memory.
MAX_CHUNK_BYTES = 512 * 2**20
_UUID = regex(r"[0-9a-f]{8}-[0-9a-f]{4}-[0-9a-f]{4}-[0-9a-f]{4}-[0-9a-f]{12}")

Block = dict[int, msgspec.Raw]

# Of plain bytes. All of a block is unpacked to read one episode.
BLOCK_BYTES = 192 * 1024
_BLOCKS_KEPT = 48
_FIRST_FROM = "FROM bodies WHERE bodies.seq >= {} ORDER BY bodies.seq LIMIT 1"
# For a query of `episodes`.
BLOCK_OF_EPISODE = f"(SELECT bodies.body {_FIRST_FROM.format('episodes.seq')})"


class Codec:
    """Compresses and decompresses records. Do not share one between threads."""

    def __init__(self) -> None:
        self._compressor = zstandard.ZstdCompressor(level=6, write_checksum=True)
        self._decompressor = zstandard.ZstdDecompressor()

    def pack(self, record: object) -> bytes:
        return self._compressor.compress(msgspec.msgpack.encode(record))

    def unpack(self, blob: bytes, kind: type[Kind], noun: str = "") -> Kind:
        try:
            return msgspec.msgpack.decode(self._decompressor.decompress(blob), type=kind)
        except (zstandard.ZstdError, msgspec.DecodeError, MemoryError, TypeError):
            raise damaged(noun or kind.__name__.lower()) from None


def plain_lines(data: bytes, digest: str) -> bytes | None:
    """Unpack a chunk of the archive, or return None if its lines are not those of its digest."""
    try:
        if zstandard.frame_content_size(data) > MAX_CHUNK_BYTES:
            return None
        plain = zstandard.decompress(data)
    except (zstandard.ZstdError, TypeError):
        return None
    return plain if has_digest(plain, digest) else None


def has_digest(data: bytes | None, digest: str) -> bool:
    return isinstance(data, bytes) and hashlib.sha256(data).hexdigest() == digest


def damaged(noun: str) -> DamagedError:
    return DamagedError(
        f"A stored {noun} is damaged.",
        "The next `khipumaq sweep` repairs the store. So does `khipumaq reindex`, or"
        " `khipumaq check --repair` if that fails.",
    )


def packed_key(key: str) -> bytes | str:
    """Pack a key. Nearly every one is a UUID, whose bytes take under half the room."""
    return bytes.fromhex(key.replace("-", "")) if _UUID.fullmatch(key) else key


def unpacked_key(packed: bytes | str) -> str:
    return packed if isinstance(packed, str) else str(UUID(int=int.from_bytes(packed[:16])))


def encoded(episode: Episode) -> msgspec.Raw:
    return msgspec.Raw(msgspec.msgpack.encode(episode))


def decoded(body: msgspec.Raw) -> Episode:
    try:
        return msgspec.msgpack.decode(body, type=Episode)
    except msgspec.DecodeError:
        raise damaged("episode") from None


class Bodies:
    def __init__(self, db: sqlite3.Connection, codec: Codec) -> None:
        self._db, self._codec = db, codec
        # A session's episodes lie together, and are mostly read together.
        self._recent: deque[tuple[bytes, Block]] = deque(maxlen=_BLOCKS_KEPT)

    def unpacked(self, packed: bytes) -> Block:
        for known, block in self._recent:
            if known == packed:
                return block
        block = self._codec.unpack(packed, Block, "episode")
        # An episode that fills a block alone may be of any size.
        if len(block) > 1:
            self._recent.appendleft((packed, block))
        return block

    def episode(self, seq: int, packed: bytes | None) -> Episode:
        """Return one episode from its block, as `BLOCK_OF_EPISODE` selects that."""
        if packed is None or (body := self.unpacked(packed).get(seq)) is None:
            raise damaged("episode")
        return decoded(body)

    def at(self, seq: int) -> Episode | None:
        row = self._row_from(seq)
        body = self.unpacked(row[1]).get(seq) if row else None
        return None if body is None else decoded(body)

    def between(self, after: int, last: int = 2**62) -> Iterator[tuple[int, msgspec.Raw]]:
        while after < last and (row := self._row_from(after + 1)):
            yield from (each for each in self.unpacked(row[1]).items() if after < each[0] <= last)
            after = row[0]

    def intact(self) -> Iterator[tuple[int, msgspec.Raw]]:
        """Yield every episode's body, skipping any damaged block."""
        for (packed,) in self._db.execute("SELECT body FROM bodies ORDER BY seq"):
            with suppress(DamagedError):
                yield from self.unpacked(packed).items()

    def add(self, bodies: Mapping[int, msgspec.Raw]) -> None:
        """Append bodies, whose numbers must rise from the highest so far."""
        if not bodies:
            return
        block = self._take_last()
        size = _size(block)
        for seq, body in bodies.items():
            if block and size + len(body) > BLOCK_BYTES:
                self._write(max(block), block)
                block, size = {}, 0
            block[seq] = body
            size += len(body)
        self._write(max(block), block)

    def remove(self, seqs: Collection[int]) -> None:
        done = 0
        for seq in sorted(seqs):
            if seq > done and (row := self._row_from(seq)):
                done, packed = row
                self._db.execute("DELETE FROM bodies WHERE seq = ?", [done])
                if left := {n: body for n, body in self.unpacked(packed).items() if n not in seqs}:
                    self._write(done, left)

    def _take_last(self) -> Block:
        """Reopen the last block if it has room, since a turn adds only a few episodes."""
        last = self._db.execute("SELECT seq, body FROM bodies ORDER BY seq DESC LIMIT 1").fetchone()
        # Damage to it must not keep new episodes out.
        with suppress(DamagedError):
            if last and _size(block := self.unpacked(last[1])) < BLOCK_BYTES:
                self._db.execute("DELETE FROM bodies WHERE seq = ?", [last[0]])
                return dict(block)
        return {}

    def _row_from(self, seq: int) -> tuple[int, bytes] | None:
        sql = f"SELECT seq, body {_FIRST_FROM.format('?')}"
        row: tuple[int, bytes] | None = self._db.execute(sql, [seq]).fetchone()
        # SQLite trusts the order of a damaged table, and a walk through it would never end.
        if row and row[0] < seq:
            raise damaged("episode")
        return row

    def _write(self, seq: int, block: Block) -> None:
        self._db.execute("INSERT INTO bodies VALUES (?, ?)", (seq, self._codec.pack(block)))


def _size(block: Block) -> int:
    return sum(map(len, block.values()))
