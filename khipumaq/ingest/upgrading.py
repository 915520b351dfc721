"""Makes a store's episodes again from its archive, for `reindex` and after the parsers change.

An episode that today's parsers no longer make is retired, and its key leads to the closest one.
"""

import uuid
import zlib
from collections.abc import Iterable, Iterator, Mapping
from datetime import datetime
from functools import lru_cache
from typing import NamedTuple

import msgspec

from khipumaq.errors import DamagedError
from khipumaq.ingest.replay import Replay, as_parsed
from khipumaq.model import REVISION, Batch, Episode, Retired
from khipumaq.progress import Progress
from khipumaq.store import archive
from khipumaq.store.local import PARSED_BY
from khipumaq.store.sqlite import SqliteStore, open_store
from khipumaq.system.files import locked
from khipumaq.system.paths import Dirs


class Sketch(NamedTuple):
    """Enough of an episode to find the closest to it."""

    key: str
    session_id: str
    source: str
    agent_id: str
    ts: str
    number: int
    words: int

    @classmethod
    def of(cls, episode: Episode) -> "Sketch":
        words = zlib.crc32((episode.response or episode.user_message).encode())
        whose = (episode.session_id, episode.origin.fingerprint(), episode.agent_id)
        return cls(episode.key, *whose, episode.ts, episode.number, words)

    def distance(self, other: "Sketch") -> tuple[bool, bool, bool, float, int]:
        """Prefer the same words, and then the same agent's next episode."""
        apart = (datetime.fromisoformat(other.ts) - datetime.fromisoformat(self.ts)).total_seconds()
        differs = (other.words != self.words, other.agent_id != self.agent_id)
        return *differs, apart < 0, abs(apart), abs(other.number - self.number)


def upgrade(store: SqliteStore, progress: Progress | None = None) -> None:
    """Parse the archive again if earlier parsers made its episodes, all or nothing."""
    if store.value(PARSED_BY) == str(REVISION):
        return
    with store.transaction():
        if any(chain.revision < REVISION for chain in store.chains()):
            derive_anew(store, progress or Progress())
        store.swap(PARSED_BY, store.value(PARSED_BY), str(REVISION))


def rebuild_episodes(dirs: Dirs, progress: Progress) -> tuple[int, int]:
    """Rebuild from the archive, all or nothing, and count the files and the episodes."""
    with locked(dirs.sweep_lock, progress.waiting), open_store(dirs.store) as store:
        derive_anew(store, progress)
        return len(store.chains()), sum(row.episodes for row in store.tally())


def derive_anew(store: SqliteStore, progress: Progress) -> None:
    with store.transaction():
        chains = store.chains()
        is_outdated = any(chain.revision < REVISION for chain in chains)
        before = list(map(Sketch.of, store.episodes())) if is_outdated else []
        replaced = store.replaced() if is_outdated else []
        if {each.source for each in before} - {chain.origin.fingerprint() for chain in chains}:
            raise DamagedError("The archive lacks the lines of some episodes.")
        with store.rebuilding():
            progress.start(sum(chain.chunks for chain in chains))
            replay, leads = Replay(store, progress), dict[str, list[str]]()
            for chain in chains:
                parser = replay.read(chain, archive.chunks_of(store, chain))
                if chain.revision < REVISION:
                    store.put(Batch(chains=[as_parsed(chain, parser)]))
                store.replace_state(chain.id, msgspec.msgpack.encode(parser), uuid.uuid4().hex)
                leads.setdefault(chain.origin.fingerprint(), []).extend(parser.related_sessions)
            replay.finish()
        gone = list(retirements(before, store, leads))
        gone += (Retired(*pair) for pair in replaced if not store.get(pair[:1]))
        sessions = dict.fromkeys(each.session_id for each in before)
        store.retire(gone, [each for each in sessions if not store.session(each)])


def retirements(
    before: Iterable[Sketch], store: SqliteStore, leads: Mapping[str, list[str]]
) -> Iterator[Retired]:
    """Yield the episodes that the store no longer has.

    `leads` has, for each source, the sessions in which to look for their successors: by id, or by
    the key of an episode.
    """

    @lru_cache(maxsize=16)
    def candidates(source: str) -> list[Sketch]:
        named = leads.get(source, [])
        sessions = [*named, *(episode.session_id for episode in store.get(named).values())]
        keys = [member.key for each in dict.fromkeys(sessions) for member in store.members(each)]
        return list(map(Sketch.of, store.get(keys).values()))

    for old in sorted(before, key=lambda each: each.source):
        if not store.has_episode(old.key):
            closest = min(candidates(old.source), key=old.distance, default=None)
            yield Retired(old.key, closest.key if closest else "")
