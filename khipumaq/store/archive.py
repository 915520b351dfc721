"""Packing archive lines into chunks, and getting their records back."""

import hashlib
from collections.abc import Iterator
from contextlib import suppress

import zstandard

from khipumaq.errors import DamagedError
from khipumaq.model import Chain, Chunk
from khipumaq.store.protocol import Archived
from khipumaq.store.sqlite.bodies import plain_lines

# Against level 2 it saves 7 to 10% of the archive for good, and costs a first sweep a sixth more.
_LEVEL = 6


def pack(chain: Chain, lines: list[bytes]) -> Chunk:
    """Compress lines as the chain's next chunk."""
    return chunk_of(chain.id, chain.chunks, b"\n".join([*lines, b""]))


def chunk_of(chain_id: str, number: int, plain: bytes) -> Chunk:
    data = zstandard.ZstdCompressor(level=_LEVEL).compress(plain)
    return Chunk(chain_id, number, hashlib.sha256(plain).hexdigest(), data)


def unpack(chunk: Chunk) -> bytes | None:
    """Return the chunk's plain lines, or None if they do not match its digest."""
    return plain_lines(chunk.data, chunk.digest)


def intact_chunks(store: Archived, chain: Chain) -> Iterator[bytes]:
    """Yield the plain lines of each chunk that is as it was written, passing over any other."""
    return (plain for chunk in store.chunks(chain.id) if (plain := unpack(chunk)) is not None)


def leading_chunks(store: Archived, chain: Chain) -> Iterator[bytes]:
    """Yield the plain lines of each chunk, up to the first that is missing or altered."""
    with suppress(DamagedError):
        yield from chunks_of(store, chain)


def chunks_of(store: Archived, chain: Chain) -> Iterator[bytes]:
    """Yield the plain lines of each chunk. Raises DamagedError if one is missing or altered."""
    number = 0
    for chunk in store.chunks(chain.id):
        if chunk.number != number or (plain := unpack(chunk)) is None:
            break
        number += 1
        yield plain
    if number < chain.chunks:
        raise DamagedError(
            f"The archive of the session {''.join(chain.session_ids[-1:])} is damaged at chunk"
            f" {number}."
        )
