"""Makes a new store from what the old one, its backup and the fleet store still have."""

import os
import shutil
import uuid
from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from itertools import chain as chained
from itertools import zip_longest
from pathlib import Path
from typing import TYPE_CHECKING

import msgspec
from msgspec import structs

from khipumaq import backup, times
from khipumaq.backup import Copy
from khipumaq.check.lost_lines import keep_for_later, remove_with_folder
from khipumaq.clients.table import has_parser
from khipumaq.config import Database, Settings
from khipumaq.errors import StoreError
from khipumaq.forget import purge
from khipumaq.forget.replacing import redact_remembered
from khipumaq.ingest.replay import Replay
from khipumaq.model import NOTE, Attachment, Batch, Card, Chain, Episode, Origin, derived_key
from khipumaq.notices import Notice
from khipumaq.progress import Progress
from khipumaq.store import archive
from khipumaq.store.fleet import open_fleet
from khipumaq.store.local import STORE_ID, Position
from khipumaq.store.protocol import EVERYTHING
from khipumaq.store.sqlite import open_store, outbox
from khipumaq.store.sqlite.connection import finish_replacing, lock_file, replace_store
from khipumaq.store.sqlite.originals import Archived, Identity, Originals, open_originals
from khipumaq.store.sqlite.outbox import Forgotten
from khipumaq.store.sqlite.salvage import Salvage, salvaging
from khipumaq.system.files import locked
from khipumaq.system.paths import Dirs
from khipumaq.text import counted

if TYPE_CHECKING:
    from khipumaq.store.arango import ArangoStore


def merged(versions: Sequence[Archived]) -> list[Archived]:
    """Join the copies of one chain, except those that went on in different ways.

    The copy that was redacted last is right about all the chunks that it has.
    """
    latest = max(versions, key=lambda each: (each.chain.redacted, len(each.digests)))
    kept: list[Archived] = []
    for each in versions:
        if each.chain.redacted < latest.chain.redacted:
            more = each.digests[len(latest.digests) :]
            each = Archived(
                structs.replace(latest.chain, chunks=latest.chain.chunks + len(more)),
                latest.digests + more,
                each.attachments,
                None if more else latest.position,
            )
        same = next((n for n, other in enumerate(kept) if _agree(each, other)), None)
        if same is None:
            kept.append(each)
        else:
            kept[same] = _joined(kept[same], each)
    return kept


def _agree(one: Archived, other: Archived) -> bool:
    return all(a == b or not (a and b) for a, b in zip(one.digests, other.digests, strict=False))


def _joined(one: Archived, other: Archived) -> Archived:
    shorter, longer = sorted((one, other), key=lambda each: len(each.digests))
    positions = filter(None, (longer.position, shorter.position))
    return Archived(
        longer.chain,
        tuple(a or b for a, b in zip_longest(one.digests, other.digests, fillvalue="")),
        tuple(dict.fromkeys(one.attachments + other.attachments)),
        max(positions, key=lambda position: position.chain.chunks, default=None),
    )


def merged_note(versions: list[Card], is_forgotten: bool) -> Card:
    """Merge the copies of a note: the words that were redacted last, in the latest state."""
    best = max(versions, key=lambda note: (note.redacted, note.version, note.data))
    if is_forgotten or any(note.is_forgotten_note for note in versions):
        return best.emptied()
    return structs.replace(best, version=max(note.version for note in versions))


def rebuild(
    settings: Settings,
    why: str,
    database: Database | None,
    progress: Progress,
    restored: Copy | None = None,
) -> Path | None:
    """Replace the store, while the sweep's lock is held. Until the new one is whole, the old stays.

    `restored` is another store's backup to take in. The next sweep tells what was done, beginning
    with `why`. Returns where the old file is, if it is kept since it may hold more than was read.
    """
    dirs = settings.dirs
    draft = purge.set_aside(dirs) / "unfinished" / dirs.store.name
    finish_replacing(dirs.store)
    with ExitStack() as stack:
        fleet = stack.enter_context(open_fleet(database)).own if database else None
        stack.enter_context(locked(dirs.push_lock, progress.waiting))
        copies = backup.survey(settings).copies
        for lock in (backup.lock_file(dirs), lock_file(dirs.store)):
            stack.enter_context(locked(lock, progress.waiting))
        remove_with_folder(draft)
        stack.callback(remove_with_folder, draft)
        draft.parent.parent.mkdir(mode=0o700, exist_ok=True)
        with open_store(draft, create=True):
            pass
        with salvaging(dirs.store) as old, open_originals(draft) as new:
            job = _Rebuild(settings, old, copies, restored, fleet, new)
            job.run(progress)
            new.purge()
        kept = _set_aside(dirs) if job.may_have_lost and not job.is_old_stale else None
        notices = [Notice("store-repaired", f"{why} {job.summary}".strip()), *job.notices]
        notices += (
            [Notice("store-repaired", f"The damaged store is kept in {kept}.")] if kept else []
        )
        backup.tell_next_sweep(dirs, notices)
        replace_store(dirs.store, draft)
    return kept


def _set_aside(dirs: Dirs) -> Path | None:
    """Keep the old file under a second name, so that there is never a moment without a store."""
    if not dirs.store.exists():
        return None
    folder = purge.set_aside(dirs) / times.stamp(times.now()).replace(":", "")
    folder.mkdir(mode=0o700)
    for file in filter(Path.exists, (dirs.store, Path(f"{dirs.store}-wal"))):
        try:
            os.link(file, folder / file.name)
        except OSError:
            shutil.copy2(file, folder)
    return folder / dirs.store.name


class _Rebuild:
    def __init__(
        self,
        settings: Settings,
        old: Salvage,
        copies: list[Copy],
        restored: Copy | None,
        fleet: "ArangoStore | None",
        new: Originals,
    ) -> None:
        self._dirs, self._old, self._new, self._fleet = settings.dirs, old, new, fleet
        self._copies, self._restored = copies, restored
        self._sources: list[Copy | Salvage] = [*copies, old, *filter(None, [restored])]
        self._own = (*settings.machine, settings.person)
        self._fleet_chains = {chain.id: chain for chain in self._read_fleet_chains()}
        # The fingerprints of the files that have chains, and of those that have lost lines.
        self._archived: set[str] = set()
        self._broken: set[str] = set()
        self.may_have_lost = False
        # Whether the old file holds what has been forgotten or redacted since.
        self.is_old_stale = False
        self.summary = ""
        self.notices: list[Notice] = []

    def run(self, progress: Progress) -> None:
        new, sources = self._new, self._sources
        identity = self._identity()
        tombstones = chained.from_iterable(source.tombstones() for source in sources)
        new.put(Batch(tombstones=[structs.replace(each, spoiled=()) for each in tombstones]))
        self._take_chains(progress)
        self._take_notes(identity.forgotten_notes)
        new.add_marks(chained.from_iterable(source.marks() for source in sources))
        self._take_identity(identity)
        # A copy may have been out of reach when they were redacted.
        self.is_old_stale |= redact_remembered(new, self._dirs)
        self._keep_lost_episodes()
        self.may_have_lost |= bool(self._broken) or (self._old.has_gaps and not self._copies)
        if self._broken:
            self.notices.append(
                Notice(
                    "store-repaired",
                    f"Lines of {counted(len(self._broken), 'transcript')} were lost from the"
                    " archive. Those that their client still has are read again.",
                )
            )
        notes = sum(not note.is_forgotten_note for note in new.notes())
        named = ["the backup"] * bool(self._copies or self._restored)
        named += ["the fleet store"] * bool(self._fleet)
        self.summary = (
            f"The store was rebuilt from {' and '.join(named) or 'what was left of it'}, and has"
            f" {counted(len(new.chain_ids()), 'transcript')} and {counted(notes, 'note')}."
        )

    def _take_chains(self, progress: Progress) -> None:
        new, forgotten = self._new, self._new.outbox.tombstoned()
        wanted = [each for each in self._chains() if forgotten.isdisjoint(each.chain.session_ids)]
        progress.start(sum(len(each.digests) for each in wanted))
        replay, positions = Replay(new, progress), []
        attachments: list[tuple[str, str]] = []
        ids: set[str] = set()
        for each in wanted:
            chain, position = require_parser(each.chain), each.position
            self._archived.add(chain.origin.fingerprint())
            count = sum(1 for _ in self._lines(each))
            if chain.id in ids:
                chain = structs.replace(chain, id=derived_key("diverged", chain.id, *each.digests))
            ids.add(chain.id)
            if count < chain.chunks:
                # The lines after a gap are kept too, in a chain of their own.
                self._broken.add(chain.origin.fingerprint())
                chain = structs.replace(chain, id=backup.rest_id(chain.id), chunks=count)
            parser = replay.read(chain, self._lines(each), keep=True)
            attachments += ((chain.id, digest) for digest in each.attachments)
            if position and position.chain.chunks == count == each.chain.chunks:
                state = msgspec.msgpack.encode(parser)
                positions.append(structs.replace(position, chain=chain, state=state))
        replay.finish()
        self._take_attachments(attachments)
        with new.transaction():
            for position in sorted(positions, key=lambda position: position.number):
                self._take_position(position)
        for chain in (each.chain for each in self._old.chains()):
            now = new.chain(chain.id) or new.chain(backup.rest_id(chain.id)) or chain
            is_forgotten = not forgotten.isdisjoint(chain.session_ids)
            self.is_old_stale |= is_forgotten or now.redacted > chain.redacted

    def _chains(self) -> list[Archived]:
        versions: dict[str, list[Archived]] = {}
        for each in chained.from_iterable(source.chains() for source in self._sources):
            versions.setdefault(each.chain.id, []).append(each)
        for chain in self._fleet_chains.values():
            left = self._old.archived(chain)
            if chain.id not in versions and (self._is_own(chain.origin) or any(left.digests)):
                versions[chain.id] = [left]
        for chain_id in list(versions):
            if chain_id in versions and backup.rest_id(chain_id) in versions:
                self._drop_lesser(versions, chain_id, backup.rest_id(chain_id))
        return [each for same_id in versions.values() for each in merged(same_id)]

    def _drop_lesser(
        self, versions: dict[str, list[Archived]], chain_id: str, rest_id: str
    ) -> None:
        """Choose between a chain and what an earlier rebuild could find of it."""
        whole, rest = merged(versions[chain_id])[0], merged(versions[rest_id])[0]
        count = sum(1 for _ in self._lines(whole))
        if count > rest.chain.chunks:
            self._new.add_departed(rest_id)
            del versions[rest_id]
        elif count < whole.chain.chunks:
            del versions[chain_id]

    def _lines(self, archived: Archived) -> Iterator[bytes]:
        """Yield the lines of each chunk that is intact in any copy."""
        chain = archived.chain
        for number, digest in enumerate(archived.digests):
            found = (source.lines(chain.id, number, digest) for source in self._sources if digest)
            if plain := next(filter(None, found), None) or self._fleet_lines(chain, number, digest):
                yield plain

    def _take_attachments(self, attachments: list[tuple[str, str]]) -> None:
        lost = 0
        for chain_id, digest in attachments:
            if data := next(filter(None, (each.attachment(digest) for each in self._sources)), b""):
                self._new.put(Batch(attachments=[Attachment(digest, data, chain_id)]))
            lost += not data
        if lost:
            self.may_have_lost = True
            self.notices.append(
                Notice(
                    "store-repaired", f"No intact copy was left of {counted(lost, 'attachment')}."
                )
            )

    def _take_position(self, position: Position) -> None:
        if chain := self._new.chain(position.chain.id):
            # A store that was begun meanwhile has numbered the chains of that file anew.
            taken = [each.number + 1 for each in self._new.positions(position.name)]
            number, token = max([position.number, *taken]), uuid.uuid4().hex
            self._new.adopt(structs.replace(position, chain=chain, number=number, token=token))

    def _take_notes(self, forgotten: Sequence[str]) -> None:
        versions: dict[str, list[Card]] = {}
        for note in chained.from_iterable(source.notes() for source in self._sources):
            versions.setdefault(note.id, []).append(note)
        if self._fleet:
            # Only those that are nowhere else, since the person's other machines write there too.
            ids = self._fleet.card_versions(NOTE, EVERYTHING).keys() - versions.keys()
            own = (note for note in self._fleet.cards(NOTE, list(ids)) if self._is_own(note.origin))
            versions |= {note.id: [note] for note in own}
        notes = {i: merged_note(each, i in forgotten) for i, each in versions.items()}
        self._new.put(Batch(cards=list(notes.values())))
        self.is_old_stale |= any(
            (now.is_forgotten_note, now.redacted) != (note.is_forgotten_note, note.redacted)
            for note in self._old.notes()
            if (now := notes[note.id])
        )

    def _identity(self) -> Identity:
        """Return the identity of the copy that has pushed most, never that of another machine's
        backup.
        """
        own = [*filter(None, (copy.identity() for copy in self._copies)), self._old.identity()]
        best = max(own, key=lambda each: (bool(each.store_id), each.push.token.generation))
        for each in filter(None, (source.identity() for source in self._sources)):
            best = best.joined(each)
        return best

    def _take_identity(self, identity: Identity) -> None:
        new = self._new
        forgotten = Forgotten((), identity.forgotten_notes, identity.forgotten_claims)
        tombstones = tuple(new.outbox.tombstones())
        if tombstones or forgotten != Forgotten():
            outbox.add(self._dirs.store, structs.replace(forgotten, tombstones=tombstones))
        new.note_forgotten_elsewhere(set(identity.forgotten_elsewhere), set())
        if identity.store_id:
            new.swap(STORE_ID, new.value(STORE_ID), identity.store_id)
            new.set_push_state(identity.push.rewound(refusals=(), last_sent=""))
        if self._fleet and not identity.push.machine:
            self.notices.append(
                Notice(
                    "store-repaired",
                    "This machine is now listed under a new id. `khipumaq fleet status` shows the"
                    " old one, and `khipumaq fleet retire` stops expecting it.",
                )
            )

    def _keep_lost_episodes(self) -> None:
        """Keep the episodes whose lines are lost, until the clients' files have been read."""
        whole, forgotten = self._archived - self._broken, self._new.outbox.tombstoned()
        lost = [
            episode
            for episode in self._old.episodes()
            if episode.origin.fingerprint() not in whole
            and episode.session_id not in forgotten
            and not self._new.get([episode.key])
            and not self._is_redacted_since(episode)
        ]
        if lost:
            self.may_have_lost = True
            keep_for_later(self._dirs, lost)

    def _is_redacted_since(self, episode: Episode) -> bool:
        return self.is_old_stale and episode.session_id in self._new.redacted_sessions()

    def _read_fleet_chains(self) -> list[Chain]:
        if not self._fleet:
            return []
        chains = self._fleet.chains()
        return sorted(filter(has_parser, chains), key=lambda chain: (chain.modified, chain.id))

    def _fleet_lines(self, chain: Chain, number: int, digest: str) -> bytes | None:
        if not self._fleet or not (theirs := self._fleet_chains.get(chain.id)):
            return None
        chunk = self._fleet.intact_chunk(chain.id, number)
        if chunk and (chunk.digest == digest if digest else theirs.redacted >= chain.redacted):
            return archive.unpack(chunk)
        return None

    def _is_own(self, origin: Origin) -> bool:
        return (origin.host, origin.machine_id, origin.person) == self._own


def require_parser(chain: Chain) -> Chain:
    if not has_parser(chain):
        raise StoreError(
            f"The store has sessions of `{chain.origin.client}`, which this khipumaq cannot read."
            " Upgrade khipumaq, then run the command again."
        )
    return chain
