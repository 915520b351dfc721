"""Sets a damaged store aside, and makes a new one from what it, the fleet and the files have."""

import os
import shutil
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, suppress
from itertools import groupby
from pathlib import Path
from typing import TYPE_CHECKING

import msgspec
from msgspec import structs

from khipumaq import times
from khipumaq.config import Database, Settings
from khipumaq.custody.stores import notes_of, open_fleet
from khipumaq.ingest import archive, erasing
from khipumaq.ingest.job import Job, Progress
from khipumaq.ingest.machine import Machine
from khipumaq.ingest.reindex import Replay
from khipumaq.ingest.sweep import sweep
from khipumaq.model import Batch, Chain, Chunk, Episode, Origin
from khipumaq.private import locked
from khipumaq.slices import slices
from khipumaq.sources.fields import derived_key
from khipumaq.sources.table import has_parser
from khipumaq.store.local import FORGOTTEN_ELSEWHERE, PUSH_STATE, STORE_ID, PushState
from khipumaq.store.sqlite import SqliteStore, open_store
from khipumaq.store.sqlite.connection import lock_file
from khipumaq.store.sqlite.salvage import Salvage, salvaging
from khipumaq.text import counted

if TYPE_CHECKING:
    from khipumaq.store.arango import ArangoStore


def rebuild(
    settings: Settings, database: Database | None, machine: Machine, progress: Progress
) -> tuple[Path, list[str]]:
    """Returns where the old file is, and notices. Until the new one is whole, the old stays."""
    places, folder = settings.places, erasing.set_aside(settings.places)
    draft = folder / "unfinished" / places.store.name
    with ExitStack() as stack:
        fleet = stack.enter_context(open_fleet(database)) if database else None
        for lock in (places.sweep_lock, places.push_lock, lock_file(places.store)):
            stack.enter_context(locked(lock, progress.waiting))
        folder.mkdir(mode=0o700, exist_ok=True)
        shutil.rmtree(draft.parent, ignore_errors=True)
        stack.callback(shutil.rmtree, draft.parent, ignore_errors=True)
        with salvaging(places.store) as old, open_store(draft, create=True) as new:
            job = _Rebuild(old, new, fleet, settings, machine)
            job.run(progress)
        kept = _swap(places.store, draft, folder / times.stamp(times.now()).replace(":", ""))
    sweep(Job(settings, machine), Progress())
    with salvaging(kept) as old, open_store(places.store, create=True) as new:
        job.notices += _keep_outlines(old, new, job.whole)
    return kept, job.notices


def _swap(store: Path, draft: Path, folder: Path) -> Path:
    folder.mkdir(mode=0o700)
    kept = folder / store.name
    # There is never a moment without a store, in which a hook would make an empty one.
    try:
        os.link(store, kept)
    except OSError:
        shutil.copy2(store, kept)
    for suffix in ("-wal", "-shm"):
        with suppress(FileNotFoundError):
            store.with_name(store.name + suffix).replace(folder / f"{store.name}{suffix}")
    draft.replace(store)
    return kept


class _Rebuild:
    def __init__(
        self,
        old: Salvage,
        new: SqliteStore,
        fleet: "ArangoStore | None",
        settings: Settings,
        machine: Machine,
    ) -> None:
        self._old, self._new, self._fleet = old, new, fleet
        self._own = (machine.host, machine.machine_id, settings.person)
        # The fingerprints of the files whose every chain came through whole.
        self.whole: set[str] = set()
        self.notices: list[str] = []

    def run(self, progress: Progress) -> None:
        tombstones = [structs.replace(each, spoiled=()) for each in self._old.tombstones()]
        self._new.put(Batch(tombstones=tombstones))
        self._take_chains({each.session_id for each in tombstones}, progress)
        self._new.put(Batch(cards=list(self._old.notes())))
        if self._fleet:
            self._take_notes(self._fleet)
        for position in self._old.positions():
            if self._new.chain(position.chain.id) == position.chain:
                self._new.adopt(position)
        self._take_identity()

    def _take_chains(self, forgotten: set[str], progress: Progress) -> None:
        chains = {chain.id: chain for chain in self._old.chains()}
        for chain in self._fleet_chains():
            if chain.id not in chains and (
                self._is_own(chain.origin) or self._old.chunk(chain.id, 0)
            ):
                chains[chain.id] = chain
        progress.start(sum(chain.chunks for chain in chains.values()))
        replay, broken = Replay(self._new, progress), set()
        for chain in chains.values():
            if forgotten.isdisjoint(chain.session_ids):
                # The lines after a gap are kept too, in a chain of their own.
                kept, count = chain, sum(1 for _ in self._chunks(chain))
                if count < chain.chunks:
                    broken.add(chain.origin.fingerprint())
                    kept = structs.replace(chain, id=derived_key("rest", chain.id), chunks=count)
                replay.read(kept, self._chunks(chain), keep=True)
        replay.finish()
        self.whole = {chain.origin.fingerprint() for chain in chains.values()} - broken
        if broken:
            self.notices.append(
                f"Lines of {counted(len(broken), 'transcript')} were lost from the archive. Those"
                " that their client still has were read again."
            )

    def _fleet_chains(self) -> list[Chain]:
        if not self._fleet:
            return []
        from khipumaq.store.arango import documents, health

        chains = health.readable(self._fleet.connection, documents.CHAIN)
        return sorted(filter(has_parser, chains), key=lambda chain: (chain.modified, chain.id))

    def _chunks(self, chain: Chain) -> Iterator[bytes]:
        """Each that is intact in one of the two stores."""
        for number in range(chain.chunks):
            own = self._old.chunk(chain.id, number)
            plain = archive.unpack(own) if own else None
            if plain is None and (other := self._fleet_chunk(chain, number)):
                plain = archive.unpack(other) if not own or own.digest == other.digest else None
            if plain is not None:
                yield plain

    def _fleet_chunk(self, chain: Chain, number: int) -> Chunk | None:
        if not self._fleet:
            return None
        from khipumaq.store.arango import copies, documents

        key = documents.digest((chain.id, number))
        return copies.Copies(self._fleet.connection).at(documents.CHUNK, [key])[0].record

    def _take_notes(self, fleet: "ArangoStore") -> None:
        """Only those that the old file no longer has, since any machine can write there."""
        here = {note.id for note in notes_of(self._new)}
        notes = (n for n in notes_of(fleet) if n.id not in here and self._is_own(n.origin))
        self._new.put(Batch(cards=list(notes)))

    def _take_identity(self) -> None:
        if elsewhere := self._old.value(FORGOTTEN_ELSEWHERE, list[str]):
            self._new.note_forgotten_elsewhere(set(elsewhere), set())
        store_id, state = self._old.text(STORE_ID), self._old.value(PUSH_STATE, PushState)
        if store_id and state:
            self._new.swap(STORE_ID, self._new.value(STORE_ID), store_id)
            self._new.set_push_state(structs.replace(state, cursor=0, refusals=(), last_sent=""))
        elif self._fleet:
            self.notices.append(
                "This machine is now listed under a new id. `khipumaq fleet status` shows the old"
                " one, and `khipumaq fleet retire` stops expecting it."
            )

    def _is_own(self, origin: Origin) -> bool:
        return (origin.host, origin.machine_id, origin.person) == self._own


def _keep_outlines(old: Salvage, new: SqliteStore, whole: set[str]) -> list[str]:
    """Episodes whose lines are lost everywhere are archived as they are, so they stay findable."""
    forgotten = new.outbox.tombstoned()
    lost = [
        episode
        for episode in old.episodes()
        if episode.origin.fingerprint() not in whole
        and episode.session_id not in forgotten
        and not new.get([episode.key])
    ]
    replay = Replay(new, Progress())
    lost.sort(key=lambda episode: (episode.session_id, episode.ts))
    for session_id, group in groupby(lost, key=lambda episode: episode.session_id):
        episodes = list(group)
        origin = structs.replace(episodes[0].origin, imported=True)
        chunks = list(_as_chunks(episodes))
        chain_id = derived_key("outlines", *(episode.key for episode in episodes))
        chain = Chain(
            chain_id, origin, episodes[0].ts, (session_id,), len(chunks), of_outlines=True
        )
        replay.read(chain, chunks, keep=True)
    replay.finish()
    notice = (
        f"The lines of {counted(len(lost), 'episode')} are in no store and no file. Their words can"
        " still be searched and recalled, with their steps as plain text."
    )
    return [notice] if lost else []


def _as_chunks(episodes: list[Episode], size: int = 200) -> Iterable[bytes]:
    for some in slices(episodes, size):
        yield msgspec.json.Encoder().encode_lines(map(_outline, some))


def _outline(episode: Episode) -> dict[str, str]:
    """As `sources/outlines.py` reads it."""
    steps = (f"{step.tool} {step.input}\n{step.output}" for step in episode.steps)
    return {
        "id": episode.key,
        "session_id": episode.session_id,
        "ts": episode.ts,
        "user_message": episode.user_message,
        "response": episode.response,
        "state_text": "\n\n".join(filter(None, [episode.reasoning, *steps])),
        "model": episode.model,
        "agent_id": episode.agent_id,
    }
