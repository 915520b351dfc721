"""Rebuilds episodes, sessions and the index from the archive alone."""

import uuid
from contextlib import suppress

import msgspec

from khipumaq.config import Places
from khipumaq.ingest import archive
from khipumaq.ingest.job import Progress
from khipumaq.model import Batch, Chain
from khipumaq.private import locked
from khipumaq.sources import new_parser
from khipumaq.sources.fields import BadRecordError
from khipumaq.store.sqlite import SqliteStore, open_store

_EPISODES_PER_WRITE = 2000


def reindex(places: Places, progress: Progress) -> dict[str, int]:
    """All or nothing: until it has succeeded, searches are answered as before."""
    with locked(places.sweep_lock, progress.waiting), open_store(places.store) as store:
        with store.rebuilding():
            chains = store.chains()
            progress.start(sum(chain.chunks for chain in chains))
            batch = Batch()
            for chain in chains:
                batch = _replay(store, chain, batch, progress)
            store.put(batch)
        return {"files": len(chains), "episodes": sum(row.episodes for row in store.tally())}


def _replay(store: SqliteStore, chain: Chain, batch: Batch, progress: Progress) -> Batch:
    """Add the chain's records to the batch. Returns what has not been written yet."""
    parser = new_parser(chain)
    for number, plain in enumerate(archive.chunks_of(store, chain), 1):
        for record in archive.records(plain):
            # It was reported when its file was read.
            with suppress(BadRecordError):
                parser.read(record)
        harvest = parser.harvest(chain.origin, open_end=number >= chain.chunks)
        batch.episodes += harvest.episodes
        batch.members += harvest.members
        batch.sessions += harvest.sessions
        if len(batch.episodes) >= _EPISODES_PER_WRITE:
            store.put(batch)
            batch = Batch()
        progress.advance(1)
    store.replace_state(chain.id, msgspec.msgpack.encode(parser), uuid.uuid4().hex)
    return batch
