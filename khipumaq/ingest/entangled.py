"""What else a tombstone must take, where its session shares a file or an episode with another."""

from collections.abc import Iterable

from msgspec import structs

from khipumaq.errors import DamagedError
from khipumaq.ingest import archive
from khipumaq.ingest.reindex import Replay
from khipumaq.model import Batch, Chain, Tombstone
from khipumaq.progress import Progress
from khipumaq.store.sqlite import SqliteStore, scratch_store


def left_without_lines(chains: Iterable[Chain], doomed: set[str]) -> dict[str, str]:
    """The sessions whose transcript goes with a doomed one, since it has lines of both.

    Each with that other session. A file's own session is the last that it names.
    """
    taken: dict[str, str] = {}
    safe: set[str] = set()
    own: set[str] = set()
    for chain in chains:
        if cause := next((each for each in chain.session_ids if each in doomed), None):
            taken |= {each: cause for each in chain.session_ids if each not in doomed}
            own.add(chain.session_ids[-1])
        else:
            safe.update(chain.session_ids)
    return {each: cause for each, cause in taken.items() if each in own or each not in safe}


def disentangled(local: SqliteStore, batch: Batch) -> Batch:
    """The batch, extended so that the sessions which stay are just what their own lines say."""
    tombstones = {each.session_id: structs.replace(each, spoiled=()) for each in batch.tombstones}
    chains = local.chains()
    while more := left_without_lines(chains, set(tombstones)):
        for session_id, cause in more.items():
            like = tombstones[cause]
            tombstones[session_id] = Tombstone(session_id, like.ts, like.sources)
    batch = Batch(tombstones=list(tombstones.values()), cards=batch.cards)
    pairs = (pair for pair in local.shared() if not tombstones.keys().isdisjoint(pair))
    if staying := {each for pair in pairs for each in pair} - tombstones.keys():
        kept = [c for c in chains if tombstones.keys().isdisjoint(c.session_ids)]
        _read_again(local, [c for c in kept if staying.intersection(c.session_ids)], staying, batch)
    return batch


def _read_again(local: SqliteStore, chains: list[Chain], staying: set[str], batch: Batch) -> None:
    """A fork's reply replaces its parent's open end, and its steps join a shared episode."""
    with scratch_store() as fresh:
        replay = Replay(fresh, Progress())
        try:
            for chain in chains:
                replay.read(chain, archive.chunks_of(local, chain))
        except DamagedError:
            # Their episodes may be all that is left of them.
            return
        replay.finish()

        def is_spoiled(key: str) -> bool:
            stored, own = local.episode(key), fresh.episode(key)
            return not (stored and own) or (stored.said, stored.ts) != (own.said, own.ts)

        shared = {member.key for each in staying for member in local.members(each)}
        for number, tombstone in enumerate(batch.tombstones):
            keys = (member.key for member in local.members(tombstone.session_id))
            spoiled = tuple(key for key in keys if key in shared and is_spoiled(key))
            batch.tombstones[number] = structs.replace(tombstone, spoiled=spoiled)
        if any(tombstone.spoiled for tombstone in batch.tombstones):
            batch.episodes = list(fresh.episodes())
            batch.members = [member for each in staying for member in fresh.members(each)]
