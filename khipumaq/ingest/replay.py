"""Parses chains of the archive again, into a store."""

import io
from collections.abc import Iterable
from contextlib import suppress

import msgspec

from khipumaq.clients.fields import BadRecordError
from khipumaq.clients.lines import decode_line
from khipumaq.clients.parser import Parser
from khipumaq.clients.projects import renamed
from khipumaq.clients.table import new_parser
from khipumaq.model import REVISION, Batch, Chain
from khipumaq.progress import Progress
from khipumaq.store import archive
from khipumaq.store.sqlite import SqliteStore
from khipumaq.system import memory

_EPISODES_PER_WRITE = 2000
_BYTES_PER_WRITE = 8 * 2**20


def feed(parser: Parser, plain: bytes) -> None:
    for record in (each for line in io.BytesIO(plain) for each in decode_line(line).records):
        # It was reported when its file was read.
        with suppress(BadRecordError):
            parser.read(record)


def with_todays_project(chain: Chain) -> Chain:
    if chain.revision >= REVISION:
        return chain
    return msgspec.structs.replace(chain, origin=renamed(chain.origin), revision=REVISION)


def as_parsed(chain: Chain, parser: Parser) -> Chain:
    """Return the header with every session that the parser found, by which `forget` finds it."""
    named = tuple(dict.fromkeys([*chain.session_ids, *parser.spans]))
    return msgspec.structs.replace(with_todays_project(chain), session_ids=named)


class Replay:
    """Writes to a store what chains of an archive yield, many episodes at a time."""

    def __init__(self, store: SqliteStore, progress: Progress) -> None:
        self._store, self._progress = store, progress
        self._batch, self._bytes = Batch(), 0

    def read(self, chain: Chain, chunks: Iterable[bytes], keep: bool = False) -> Parser:
        """Parse a chain's lines. With `keep`, the chain goes into the store's own archive too."""
        chain = with_todays_project(chain)
        parser = new_parser(chain)
        for number, plain in enumerate(chunks, 1):
            feed(parser, plain)
            harvest = parser.harvest(chain.origin, open_end=number >= chain.chunks)
            self._batch.episodes += harvest.episodes
            self._batch.members += harvest.members
            self._batch.sessions += harvest.sessions
            self._batch.requests += harvest.requests
            self._batch.left_out |= harvest.left_out
            if keep:
                kept = msgspec.structs.replace(as_parsed(chain, parser), chunks=number)
                self._batch.chains.append(kept)
                self._batch.chunks.append(archive.chunk_of(chain.id, number - 1, plain))
            self._bytes += len(plain)
            if len(self._batch.episodes) >= _EPISODES_PER_WRITE or self._bytes >= _BYTES_PER_WRITE:
                self.finish()
            self._progress.advance(1)
        return parser

    def finish(self) -> None:
        """Write what has not been written yet."""
        self._store.put(self._batch)
        self._batch, self._bytes = Batch(), 0
        memory.return_free_pages()
