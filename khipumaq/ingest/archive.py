"""Packing archive lines into chunks, and getting their records back."""

import hashlib
from collections.abc import Iterator

import zstandard

from khipumaq.errors import StoreError
from khipumaq.ingest.decode import decode_line
from khipumaq.model import Chain, Chunk
from khipumaq.sources.fields import Json
from khipumaq.store.protocol import Store

# Level 3 saves another 4% of the space and takes 60% longer.
_LEVEL = 2


def pack(chain: Chain, lines: list[bytes]) -> Chunk:
    """The chain's next chunk."""
    plain = b"\n".join([*lines, b""])
    data = zstandard.ZstdCompressor(level=_LEVEL).compress(plain)
    return Chunk(chain.id, chain.chunks, hashlib.sha256(plain).hexdigest(), data)


def chunks_of(store: Store, chain: Chain) -> Iterator[bytes]:
    """The plain lines of each chunk. Raises StoreError if one is missing or altered."""
    number = 0
    for chunk in store.chunks(chain.id):
        try:
            plain = zstandard.decompress(chunk.data)
        except (zstandard.ZstdError, MemoryError):
            break
        if chunk.number != number or hashlib.sha256(plain).hexdigest() != chunk.digest:
            break
        number += 1
        yield plain
    if number < chain.chunks:
        raise StoreError(
            f"The archive of {chain.origin.source_file} is damaged at chunk {number}. Nothing was"
            " changed, and its episodes can still be searched. Restore the store from a backup."
        )


def records(plain: bytes) -> Iterator[Json]:
    for line in plain.split(b"\n")[:-1]:
        yield from decode_line(line).records
