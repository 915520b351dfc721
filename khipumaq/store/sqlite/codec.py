"""A record as a blob: MessagePack in a Zstandard frame."""

import hashlib
from typing import TypeVar
from uuid import UUID

import msgspec
import zstandard

from khipumaq.errors import DamagedError
from khipumaq.patterns import regex

Kind = TypeVar("Kind")

# Far over what a sweep writes. A damaged header can ask for any amount of memory.
MAX_CHUNK_BYTES = 512 * 2**20
_UUID = regex(r"[0-9a-f]{8}-[0-9a-f]{4}-[0-9a-f]{4}-[0-9a-f]{4}-[0-9a-f]{12}")


class Codec:
    """Not to be shared between threads."""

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
        "The next `khipumaq sweep` mends the store. So does `khipumaq reindex`, or"
        " `khipumaq check --repair` if that fails.",
    )


def packed_key(key: str) -> bytes | str:
    """Nearly every key is a UUID, whose bytes take under half the room."""
    return bytes.fromhex(key.replace("-", "")) if _UUID.fullmatch(key) else key


def unpacked_key(packed: bytes | str) -> str:
    return packed if isinstance(packed, str) else str(UUID(int=int.from_bytes(packed[:16])))
