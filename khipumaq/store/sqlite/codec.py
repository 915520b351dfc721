"""A record as a blob: MessagePack in a Zstandard frame."""

from typing import TypeVar

import msgspec
import zstandard

from khipumaq.errors import StoreError

Kind = TypeVar("Kind")


class Codec:
    """Not to be shared between threads."""

    def __init__(self) -> None:
        self._compressor = zstandard.ZstdCompressor(level=1, write_checksum=True)
        self._decompressor = zstandard.ZstdDecompressor()

    def pack(self, record: object) -> bytes:
        return self._compressor.compress(msgspec.msgpack.encode(record))

    def unpack(self, blob: bytes, kind: type[Kind]) -> Kind:
        try:
            return msgspec.msgpack.decode(self._decompressor.decompress(blob), type=kind)
        except (zstandard.ZstdError, msgspec.DecodeError):
            raise StoreError(
                f"A stored {kind.__name__.lower()} is damaged. Run `khipumaq reindex` to rebuild"
                " the store from its archive, or restore the store from a backup."
            ) from None
