"""Makes episodes, sessions and the index again from the archive alone."""

import io
import uuid
from collections.abc import Iterable
from contextlib import suppress

import msgspec

from khipumaq.clients.fields import BadRecordError
from khipumaq.clients.lines import decode_line
from khipumaq.clients.parser import Parser
from khipumaq.clients.table import has_parser, new_parser
from khipumaq.model import Batch, Chain
from khipumaq.progress import Progress
from khipumaq.store import archive
from khipumaq.store.local import FOLDERS_NOTED
from khipumaq.store.protocol import EVERYTHING
from khipumaq.store.sqlite import SqliteStore, open_store
from khipumaq.system.files import locked
from khipumaq.system.paths import Dirs
from khipumaq.text import regex

_EPISODES_PER_WRITE = 2000
_BYTES_PER_WRITE = 32 * 2**20

_FOLDER = regex(
    rb"""(?:"cwd"|"project"|workdir\\?["']?|"dir_path"|directory") ?: ?\\?["'`]([^"'`]*)"""
    rb"""|<cwd>([^<]*)|(?:cd|pushd|-C) ([^ ]+)"""
)


def rebuild_episodes(dirs: Dirs, progress: Progress) -> tuple[int, int]:
    """Rebuild from the archive, all or nothing, and count the files and the episodes."""
    with locked(dirs.sweep_lock, progress.waiting), open_store(dirs.store) as store:
        derive_anew(store, progress)
        return len(store.chains()), sum(row.episodes for row in store.tally())


def derive_anew(store: SqliteStore, progress: Progress) -> None:
    """Do the work of `reindex`, while the sweep's lock is held."""
    with store.rebuilding():
        chains = store.chains()
        progress.start(sum(chain.chunks for chain in chains))
        replay = Replay(store, progress)
        for chain in chains:
            parser = replay.read(chain, archive.chunks_of(store, chain))
            store.replace_state(chain.id, msgspec.msgpack.encode(parser), uuid.uuid4().hex)
        replay.finish()


def feed(parser: Parser, plain: bytes) -> None:
    for record in (each for line in io.BytesIO(plain) for each in decode_line(line).records):
        # It was reported when its file was read.
        with suppress(BadRecordError):
            parser.read(record)


class Replay:
    """Writes to a store what chains of an archive yield, many episodes at a time."""

    def __init__(self, store: SqliteStore, progress: Progress) -> None:
        self._store, self._progress = store, progress
        self._batch, self._bytes = Batch(), 0

    def read(self, chain: Chain, chunks: Iterable[bytes], keep: bool = False) -> Parser:
        """Parse a chain's lines. With `keep`, the chain goes into the store's own archive too."""
        parser = new_parser(chain)
        for number, plain in enumerate(chunks, 1):
            feed(parser, plain)
            harvest = parser.harvest(chain.origin, open_end=number >= chain.chunks)
            self._batch.episodes += harvest.episodes
            self._batch.members += harvest.members
            self._batch.sessions += harvest.sessions
            self._batch.left_out |= harvest.left_out
            if keep:
                # `forget` finds the chain by its sessions, whatever its header claimed.
                named = tuple(dict.fromkeys([*chain.session_ids, *parser.spans]))
                kept = msgspec.structs.replace(chain, chunks=number, session_ids=named)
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


def note_folders(store: SqliteStore) -> None:
    """Parse again each chain that names a second folder, once for each store."""
    if store.value(FOLDERS_NOTED):
        return
    replay = Replay(store, Progress())
    for chain in store.chains():
        if has_parser(chain) and not chain.of_outlines and _may_have_moved(store, chain):
            replay.read(chain, archive.intact_chunks(store, chain))
    replay.finish()
    # Putting a fork again gives it the folders of the session that it was forked from.
    sessions = (session for session, _ in store.sessions(EVERYTHING, -1))
    store.put(Batch(sessions=[session for session in sessions if session.forked_from]))
    store.swap(FOLDERS_NOTED, None, "yes")


def _may_have_moved(store: SqliteStore, chain: Chain) -> bool:
    start = chain.origin.cwd.encode()
    return any(
        (found[1] or found[2] or found[3] or start).rstrip(b"\\") != start
        for plain in archive.intact_chunks(store, chain)
        for found in _FOLDER.finditer(plain)
    )
