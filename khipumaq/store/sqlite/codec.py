"""A record as a blob: MessagePack in a Zstandard frame."""

from typing import TypeVar
from uuid import UUID

import msgspec
import zstandard

from khipumaq.errors import DamagedError
from khipumaq.patterns import regex

Kind = TypeVar("Kind")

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


def damaged(noun: str) -> DamagedError:
    return DamagedError(
        f"A stored {noun} is damaged.",
        "Run `khipumaq reindex` to rebuild the store from its archive, or"
        " `khipumaq check --repair` if that fails.",
    )


def packed_key(key: str) -> bytes | str:
    """Nearly every key is a UUID, whose bytes take under half the room."""
    return bytes.fromhex(key.replace("-", "")) if _UUID.fullmatch(key) else key


def unpacked_key(packed: bytes | str) -> str:
    return packed if isinstance(packed, str) else str(UUID(int=int.from_bytes(packed[:16])))
