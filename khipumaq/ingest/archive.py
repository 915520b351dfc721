"""Packing archive lines into chunks, and getting their records back."""

import hashlib
import io
from collections.abc import Iterator

import zstandard

from khipumaq.errors import DamagedError
from khipumaq.ingest.decode import decode_line
from khipumaq.model import Chain, Chunk
from khipumaq.sources.fields import Json
from khipumaq.store.protocol import Store

# Against level 2 it saves 7 to 10% of the archive for good, and costs a first sweep a sixth more.
_LEVEL = 6
# Far over what a sweep writes. A damaged header can ask for any amount of memory.
MAX_CHUNK_BYTES = 512 * 2**20


def pack(chain: Chain, lines: list[bytes]) -> Chunk:
    """The chain's next chunk."""
    return chunk_of(chain.id, chain.chunks, b"\n".join([*lines, b""]))


def chunk_of(chain_id: str, number: int, plain: bytes) -> Chunk:
    data = zstandard.ZstdCompressor(level=_LEVEL).compress(plain)
    return Chunk(chain_id, number, hashlib.sha256(plain).hexdigest(), data)


def unpack(chunk: Chunk) -> bytes | None:
    """Its plain lines, or None if they are not those of its digest."""
    try:
        if zstandard.frame_content_size(chunk.data) > MAX_CHUNK_BYTES:
            return None
        plain = zstandard.decompress(chunk.data)
    except (zstandard.ZstdError, TypeError):
        return None
    return plain if hashlib.sha256(plain).hexdigest() == chunk.digest else None


def intact_chunks(store: Store, chain: Chain) -> Iterator[bytes]:
    """The plain lines of each chunk that is as it was written, passing over any other."""
    return (plain for chunk in store.chunks(chain.id) if (plain := unpack(chunk)) is not None)


def chunks_of(store: Store, chain: Chain) -> Iterator[bytes]:
    """The plain lines of each chunk. Raises DamagedError if one is missing or altered."""
    number = 0
    for chunk in store.chunks(chain.id):
        if chunk.number != number or (plain := unpack(chunk)) is None:
            break
        number += 1
        yield plain
    if number < chain.chunks:
        raise DamagedError(
            f"The archive of {chain.origin.source_file} is damaged at chunk {number}.",
            "Nothing was changed, and its episodes can still be searched. Restore the store from a"
            " backup, or run `khipumaq check --repair`.",
        )


def records(plain: bytes) -> Iterator[Json]:
    for line in io.BytesIO(plain):
        yield from decode_line(line).records
