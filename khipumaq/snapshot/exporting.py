"""`snapshot export`: the archive, attachments, notes and tombstones. The rest is derived."""

import math
from collections import Counter
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING, BinaryIO

from msgspec import structs

from khipumaq.clients import images
from khipumaq.errors import DamagedError, SnapshotError
from khipumaq.forget.choosing import Viewer, project_named, sessions_of
from khipumaq.model import Chain, Origin, Tombstone
from khipumaq.progress import Progress
from khipumaq.results import Result
from khipumaq.snapshot.format import (
    AttachmentEntry,
    ChainEntry,
    ChunkEntry,
    NoteEntry,
    SnapshotReader,
    SnapshotWriter,
    TombstoneEntry,
)
from khipumaq.store import archive
from khipumaq.store.cards import notes_of
from khipumaq.store.protocol import Archived
from khipumaq.store.sqlite import SqliteStore
from khipumaq.store.sqlite.bodies import has_digest
from khipumaq.system.files import AtomicFile

if TYPE_CHECKING:
    from khipumaq.store.arango import PersonsFleet

# A chain up to this size is read once; a longer one is counted first and then read again.
_HELD_BYTES = 64 * 2**20


@contextmanager
def _new_file(path: Path, covered: Mapping[str, float], gone: set[str]) -> Iterator[BinaryIO]:
    """Open a private file, which takes its place only once it is whole.

    It replaces only a snapshot whose every session, note and attachment is `covered` by then, since
    that may be their last copy.
    """
    path = path.resolve()
    if not path.parent.is_dir():
        raise SnapshotError(f"There is no folder {path.parent}. Make it, or give another path.")
    held = _contents(path, gone) if path.exists() else Counter()
    with AtomicFile(path) as new:
        yield new.file
        if lost := sum(covered.get(each, 0) < amount for each, amount in held.items()):
            raise SnapshotError(
                f"{path} has sessions, notes or attachments that the new snapshot lacks ({lost:,}),"
                " so it stays. Give another name, or run `khipumaq snapshot import` on it first."
            )
        new.commit()


def _contents(path: Path, gone: set[str]) -> Counter[str]:
    """Count by id a snapshot's chunks of each session, with 1 for each note and attachment.

    An attachment does not count if only sessions that are `gone` name it.
    """
    held: Counter[str] = Counter()
    named: set[str] = set()
    is_gone = False
    if path.is_file():
        with suppress(SnapshotError), path.open("rb") as file:
            for entry, plain in SnapshotReader(file, str(path)).entries() if file.read(1) else ():
                if isinstance(entry, ChainEntry):
                    held.update(dict.fromkeys(entry.chain.session_ids, entry.chain.chunks))
                    is_gone = not gone.isdisjoint(entry.chain.session_ids)
                elif isinstance(entry, ChunkEntry) and not is_gone:
                    named.update(images.named_digests(plain))
                elif isinstance(entry, AttachmentEntry) and entry.digest in named:
                    held[entry.digest] = 1
                elif isinstance(entry, NoteEntry) and not entry.card.is_forgotten_note:
                    held[entry.card.id] = 1
            return held
    raise SnapshotError(
        f"{path} exists and is not a snapshot that can be read, so it stays. Give another name."
    )


class SnapshotExported(Result):
    file: str
    sessions: int
    files: int
    attachments: int
    notes: int
    tombstones: int
    bytes: int
    # Sessions whose archive is damaged or partly uploaded.
    incomplete: list[str]


def export_snapshot(
    local: SqliteStore,
    fleet: "PersonsFleet | None",
    output: Path | BinaryIO,
    project: str | None,
    rules: Viewer,
    progress: Progress,
) -> SnapshotExported:
    """Write this machine's store, together with the fleet's if that is given."""
    tombstones = {each.session_id: each for each in local.all_tombstones()}
    # Not the machines' tombstones: an import would let those remove any session.
    for order in fleet.orders() if fleet else ():
        if order.session_id:
            tombstones[order.session_id] = Tombstone(order.session_id, order.ts)
    job = _Export(local, [local, fleet.reader()] if fleet else [local], tombstones)
    if project is not None:
        job.keep_to(project, rules)
    if not isinstance(output, Path):
        return job.write(SnapshotWriter(output), "-", progress)
    with _new_file(output, job.covered, job.gone) as file:
        return job.write(SnapshotWriter(file), str(output), progress)


class _Export:
    def __init__(
        self,
        local: SqliteStore,
        stores: list[Archived],
        tombstones: dict[str, Tombstone],
    ) -> None:
        self._local, self._tombstones = local, tombstones
        self.gone = {*tombstones, *local.forgotten().note_ids, *local.forgotten_elsewhere()}
        # By id, the chunks written of a session. No end to it if that is whole or forgotten.
        self.covered: dict[str, float] = dict.fromkeys(self.gone, math.inf)
        self._copies: dict[str, list[tuple[Archived, Chain]]] = {}
        self._notes: dict[str, NoteEntry] = {}
        self._origins: dict[str, Origin] = {}
        for store in stores:
            for chain in store.chains():
                if tombstones.keys().isdisjoint(chain.session_ids):
                    self._copies.setdefault(chain.id, []).append((store, chain))
            for note in notes_of(store):
                self._notes.setdefault(note.id, NoteEntry(note, from_fleet=store is not local))
            self._origins |= {i: session.origin for i, (session, _) in sessions_of(store).items()}
        self._origins = {i: origin for i, origin in self._origins.items() if i not in tombstones}

    def keep_to(self, project: str, rules: Viewer) -> None:
        chains = [copies[0][1] for copies in self._copies.values()]
        known = [*self._origins.values(), *(chain.origin for chain in chains)]
        known += (note.card.origin for note in self._notes.values())
        pairs = project_named(project, known, rules)

        def is_in(origin: Origin) -> bool:
            return (origin.project, origin.repository) in pairs

        for chain in chains:
            # A subagent that ran in another folder goes with its session.
            own = self._origins.get(chain.session_ids[-1]) if chain.session_ids else None
            if not is_in(own or chain.origin):
                del self._copies[chain.id]
        self._notes = {i: note for i, note in self._notes.items() if is_in(note.card.origin)}
        self._origins = {i: origin for i, origin in self._origins.items() if is_in(origin)}
        # They say nothing of their project.
        self._tombstones = {}

    def write(self, writer: SnapshotWriter, name: str, progress: Progress) -> SnapshotExported:
        for tombstone in self._tombstones.values():
            writer.add(TombstoneEntry(structs.replace(tombstone, ordered=False, spoiled=())))
        progress.start(len(self._copies))
        archived: set[str] = set()
        incomplete: set[str] = set()
        files = 0
        for copies in sorted(self._copies.values(), key=lambda copies: self._is_copy(copies[0][1])):
            written, chain = _write_best(writer, copies)
            (archived if written == chain.chunks else incomplete).update(chain.session_ids)
            self.covered.update({i: self.covered.get(i, 0) + written for i in chain.session_ids})
            files += bool(written)
            progress.advance(1)
        attached, damaged = self._write_attachments(writer)
        incomplete |= damaged
        for note in self._notes.values():
            writer.add(note)
        writer.finish()
        whole = [*archived - incomplete, *self._notes, *attached]
        self.covered.update(dict.fromkeys(whole, math.inf))
        return SnapshotExported(
            file=name,
            sessions=len(self._origins),
            files=files,
            attachments=len(attached),
            notes=sum(not note.card.is_forgotten_note for note in self._notes.values()),
            tombstones=len(self._tombstones),
            bytes=writer.size,
            incomplete=sorted(incomplete | (self._origins.keys() - archived)),
        )

    def _write_attachments(self, writer: SnapshotWriter) -> tuple[set[str], set[str]]:
        """Write the attachments.

        Returns their digests, and the sessions that have a damaged one.
        """
        written: set[str] = set()
        damaged: set[str] = set()
        for chain_id, ((_, chain), *_) in self._copies.items():
            for attachment in self._local.attachments(chain_id):
                if attachment.digest in written:
                    continue
                if has_digest(attachment.data, attachment.digest):
                    writer.add_attachment(attachment)
                    written.add(attachment.digest)
                else:
                    damaged.update(chain.session_ids)
        return written, damaged

    def _is_copy(self, chain: Chain) -> bool:
        """Whether another machine stored the session first.

        Its chains are written first, so it stays first.
        """
        origins = filter(None, map(self._origins.get, chain.session_ids))
        return any(origin.host != chain.origin.host for origin in origins)


def _write_best(writer: SnapshotWriter, copies: list[tuple[Archived, Chain]]) -> tuple[int, Chain]:
    """Write the longest whole copy, or else the most that one has. Returns the number of chunks."""
    copies = sorted(copies, key=lambda copy: -copy[1].chunks)
    best: tuple[int, list[bytes], Archived, Chain] = (0, [], *copies[0])
    for store, chain in copies:
        if best[0] < chain.chunks:
            best = max(best, (*_readable(store, chain), store, chain), key=lambda each: each[0])
    count, held, store, chain = best
    if count:
        writer.add(ChainEntry(structs.replace(chain, chunks=count)))
        for plain in held if len(held) == count else islice(archive.chunks_of(store, chain), count):
            writer.add_lines(plain)
    return count, copies[0][1]


def _readable(store: Archived, chain: Chain) -> tuple[int, list[bytes]]:
    """Return how many chunks are intact from the start, and the first of them."""
    count, size, held = 0, 0, []
    with suppress(DamagedError):
        for plain in islice(archive.chunks_of(store, chain), chain.chunks):
            count, size = count + 1, size + len(plain)
            if size <= _HELD_BYTES:
                held.append(plain)
    return count, held
