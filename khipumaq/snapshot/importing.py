"""`snapshot import`: all of the file is checked first, then its transcripts are read like any."""

from collections.abc import Callable, Iterator
from contextlib import ExitStack
from dataclasses import dataclass, field
from itertools import islice

import msgspec
from msgspec import structs

from khipumaq import times
from khipumaq.clients import images
from khipumaq.clients.scrub import Scrubber
from khipumaq.clients.table import has_parser
from khipumaq.config import Settings
from khipumaq.errors import ConfigError, FleetError
from khipumaq.forget import purge
from khipumaq.forget.choosing import Choice, Chooser, ListedSession, Viewer
from khipumaq.forget.purge import left_without_lines
from khipumaq.ingest.replay import Replay
from khipumaq.model import FORGOTTEN_NOTE, NOTE, Attachment, Batch, Card, Chain, Tombstone
from khipumaq.notices import Notice
from khipumaq.privacy import Privacy
from khipumaq.progress import Progress
from khipumaq.redaction import Redactor
from khipumaq.redaction.masking import masked_note
from khipumaq.results import Answer, Result, Upload
from khipumaq.snapshot.format import (
    AttachmentEntry,
    ChainEntry,
    ChunkEntry,
    NoteEntry,
    SnapshotReader,
    TombstoneEntry,
)
from khipumaq.snapshot.merging import Merger, Plan
from khipumaq.store.fleet import open_fleet
from khipumaq.store.protocol import EVERYTHING, Store
from khipumaq.store.sqlite import SqliteStore
from khipumaq.system.files import locked
from khipumaq.text import all_counted, counted, one_line


class Removals(Result):
    """The sessions and notes that a snapshot has as forgotten."""

    sessions: list[ListedSession] = msgspec.field(default_factory=list)
    notes: list[str] = msgspec.field(default_factory=list)


class SnapshotImported(Answer):
    episodes: int = 0
    sessions: int = 0
    files: int = 0
    # Sessions left out because they are forgotten here.
    forgotten: int = 0
    excluded: int = 0
    attachments: int = 0
    notes: int = 0
    # Ids that were forgotten here because the snapshot says so.
    removed: list[str] = msgspec.field(default_factory=list)
    # What stayed although the snapshot says so.
    kept: Removals = msgspec.field(default_factory=Removals)
    fleet: Upload | None = None


@dataclass
class _Listed:
    chain: Chain
    digests: list[str] = field(default_factory=list)
    # The digests of the attachments that its lines name.
    attached: set[str] = field(default_factory=set)
    # None for one that is left out.
    plan: Plan | None = None


def _counts(local: SqliteStore) -> tuple[int, int]:
    return sum(row.episodes for row in local.tally()), local.count_sessions(EVERYTHING)


class SnapshotImport:
    def __init__(self, settings: Settings, reader: SnapshotReader) -> None:
        self._settings, self._reader = settings, reader
        self._scrubber = Scrubber(Redactor(settings, learn=True))
        self._excluded = Privacy(settings).exclude
        self._listed: list[_Listed] = []
        self._tombstones: list[Tombstone] = []
        self._notes: list[NoteEntry] = []
        self._has_attachments = False
        self._fleet: Store | None = None
        self._fleet_versions: dict[str, int] = {}
        # Over the fleet store too, if that answered, since the tombstones are pushed to it.
        self._chooser: Chooser | None = None
        self._is_fleet_away = False
        self._result = SnapshotImported()

    @property
    def has_tombstones(self) -> bool:
        return bool(self._tombstones)

    def survey(self) -> None:
        """Read the snapshot once without storing.

        Raises SnapshotError for whatever could not be stored.
        """
        for entry, plain in self._reader.entries():
            if isinstance(entry, ChainEntry):
                self._listed.append(_Listed(entry.chain))
            elif isinstance(entry, TombstoneEntry):
                self._tombstones.append(structs.replace(entry.tombstone, ordered=False))
            elif isinstance(entry, NoteEntry):
                self._notes.append(entry)
            elif isinstance(entry, AttachmentEntry):
                self._has_attachments = True
            elif self._listed:
                self._listed[-1].digests.append(entry.digest)
                self._listed[-1].attached.update(images.named_digests(plain))
            else:
                raise self._reader.refusal("it has lines of no transcript")
        self._refuse_if_unusable()

    def run(
        self,
        local: SqliteStore,
        rules: Viewer,
        may_remove: Callable[[Removals], bool],
        reclaim: bool,
        progress: Progress,
    ) -> SnapshotImported:
        """Store what `survey` has checked.

        `may_remove` is shown what the file has as forgotten, and says whether that may go here too.
        With `reclaim`, even the sessions that other machines have forgotten are taken.
        """
        result = self._result
        with ExitStack() as stack:
            self._hear_from_fleet(local, stack)
            result.removed = self._forget(local, rules, may_remove)
            with locked(self._settings.dirs.sweep_lock, progress.waiting):
                before = _counts(local)
                result.files, result.forgotten, result.excluded = self._take_chains(
                    local, reclaim, progress
                )
                result.attachments = self._take_attachments(local)
                result.notes = self._take_notes(local, reclaim)
                result.episodes, result.sessions = (
                    max(0, now - then) for now, then in zip(_counts(local), before, strict=True)
                )
        return result

    def _refuse_if_unusable(self) -> None:
        cards, chains = [note.card for note in self._notes], [each.chain for each in self._listed]
        timestamps = [*(c.modified for c in chains), *(each.ts for each in self._tombstones)]
        if any(not ts or times.read_time(ts) != ts for ts in timestamps + [c.ts for c in cards]):
            raise self._reader.refusal("a record in it has no valid time")
        if not all(each.session_id for each in self._tombstones):
            raise self._reader.refusal("a tombstone in it names no session")
        if any(card.kind != NOTE or not 0 <= card.version <= FORGOTTEN_NOTE for card in cards):
            raise self._reader.refusal("a note in it is malformed")
        if any(not each.digests or len(each.digests) != each.chain.chunks for each in self._listed):
            raise self._reader.refusal("a transcript in it is incomplete")
        if unknown := {c.origin.client for c in chains if not has_parser(c)}:
            client = one_line(min(unknown), 40)
            raise self._reader.refusal(
                f"it has sessions of `{client}`, which takes a newer khipumaq"
            )

    def _hear_from_fleet(self, local: SqliteStore, stack: ExitStack) -> None:
        """Learn what was forgotten or redacted there, since that must not come in here."""
        try:
            if database := self._settings.database():
                from khipumaq.forget import orders

                fleet = stack.enter_context(open_fleet(database))
                self._result.notices += orders.receive_orders(local, self._settings.dirs, fleet)[0]
                self._fleet_versions = fleet.own.card_versions(NOTE, EVERYTHING)
                self._chooser = Chooser([local, fleet.own]) if self._tombstones else None
                self._fleet = fleet.own
        except (ConfigError, FleetError):
            self._is_fleet_away = True
            self._result.notices.append(
                Notice(
                    "import",
                    "What other machines have forgotten or redacted since this one last reached the"
                    " fleet store could not be left out.",
                )
            )

    def _forget(
        self, local: SqliteStore, rules: Viewer, may_remove: Callable[[Removals], bool]
    ) -> list[str]:
        """Apply the snapshot's tombstones.

        Returns the ids of the sessions and notes that were removed.
        """
        known = local.outbox.tombstoned()
        new = [each for each in self._tombstones if each.session_id not in known]
        notes = self._notes_to_forget(local)
        if not (new or notes):
            return []
        chooser = self._chooser or Chooser([local])
        held = {each.session_id: "" for each in new if chooser.is_held(each.session_id)}
        if self._is_fleet_away:
            # Nobody can be asked about what these would take from it.
            new = [t if t.session_id in held else structs.replace(t, sources=()) for t in new]
        to_forget = held | left_without_lines(local.chains(), {each.session_id for each in new})
        removed = [*to_forget, *notes]
        listing = Removals(list(chooser.described(Choice(to_forget), rules)), notes)
        if removed and not may_remove(listing):
            new = [each for each in new if each.session_id not in to_forget]
            self._notes = [note for note in self._notes if note.card.id not in notes]
            kept = all_counted({"session": len(to_forget), "note": len(notes)})
            self._result.notices.append(
                Notice(
                    "import",
                    f"Kept {kept} that the snapshot has as forgotten. To forget the same here,"
                    " import it again with --yes.",
                )
            )
            self._result.kept, removed = listing, []
        notices = purge.erase(local, self._settings.dirs, Batch(tombstones=new))
        self._result.notices += notices if removed else []
        return removed

    def _notes_to_forget(self, local: SqliteStore) -> list[str]:
        """Return the notes that `take_notes` would empty, here or with the next push."""
        here = local.card_versions(NOTE, EVERYTHING)
        versions = self._fleet_versions | here
        return [
            note.card.id
            for note in self._notes
            if note.card.is_forgotten_note
            and not (note.from_fleet and note.card.id in here)
            and versions.get(note.card.id, FORGOTTEN_NOTE) < FORGOTTEN_NOTE
        ]

    def _take_chains(
        self, local: SqliteStore, reclaim: bool, progress: Progress
    ) -> tuple[int, int, int]:
        """Store the transcripts. Count them, and the sessions left out as forgotten or excluded."""
        own = local.outbox.tombstoned()
        others = set() if reclaim else local.forgotten_elsewhere() - own
        forgotten: set[str] = set()
        excluded: set[str] = set()
        merger = Merger(local, None if reclaim else self._fleet, self._scrubber)
        progress.start(2 * sum(each.chain.chunks for each in self._listed))
        for listed, chunks in self._chains(progress):
            named = listed.chain.session_ids
            if not (own.isdisjoint(named) and others.isdisjoint(named)):
                forgotten.update(named[-1:])
            elif self._excluded.covers(listed.chain.origin):
                excluded.update(named[-1:])
            else:
                listed.plan = merger.plan(listed.chain, listed.digests, chunks)
        files, replay = 0, Replay(local, Progress())
        for listed, chunks in self._chains(progress):
            if (plan := listed.plan) and plan.is_new:
                replay.read(plan.chain, merger.chunks(plan, chunks), keep=True)
                files += 1
        replay.finish()
        plans = (listed.plan for listed in self._listed if listed.plan)
        if behind := {
            p.given.session_ids[-1:] for p in plans if p.given.redacted > p.chain.redacted
        }:
            self._result.notices.append(
                Notice(
                    "import",
                    f"The snapshot has {counted(len(behind), 'session')} with text taken out that"
                    " this store may still hold. `khipumaq redact TEXT` takes it out here too.",
                )
            )
        if left_out := forgotten & others:
            self._result.notices.append(
                Notice(
                    "import",
                    f"Left out {counted(len(left_out), 'session')} that another machine has"
                    " forgotten. If that was wrong, import again with --reclaim.",
                )
            )
        return files, len(forgotten), len(excluded)

    def _chains(self, progress: Progress) -> Iterator[tuple[_Listed, Iterator[bytes]]]:
        """Read the file again, and give each chain with its chunks, which need not be taken."""
        entries = self._reader.entries()
        pieces = (plain for entry, plain in entries if isinstance(entry, ChunkEntry))
        for listed in self._listed:
            yield listed, (chunks := islice(pieces, listed.chain.chunks))
            for _ in chunks:
                pass
            progress.advance(listed.chain.chunks)

    def _take_attachments(self, local: SqliteStore) -> int:
        """Store the attachments, also for chains that were here already and may lack theirs."""
        named: dict[str, list[str]] = {}
        for listed in self._listed:
            if listed.plan:
                for digest in listed.attached:
                    named.setdefault(digest, []).append(listed.plan.chain.id)
        count = 0
        for entry, data in self._reader.entries() if self._has_attachments else ():
            if isinstance(entry, AttachmentEntry) and entry.digest in named:
                count += local.attachment(entry.digest) is None
                attachments = [Attachment(entry.digest, data, id_) for id_ in named[entry.digest]]
                local.put(Batch(attachments=attachments))
        return count

    def _take_notes(self, local: SqliteStore, reclaim: bool) -> int:
        here = local.card_versions(NOTE, EVERYTHING)
        here |= dict.fromkeys(local.forgotten().note_ids, FORGOTTEN_NOTE)
        others = set() if reclaim else local.forgotten_elsewhere()
        cards = [
            note.card
            for note in self._notes
            if not (note.from_fleet and note.card.id in here)
            and (note.card.is_forgotten_note or note.card.id not in others)
            and note.card.version > here.get(note.card.id, -1)
            and note.card.version >= self._fleet_versions.get(note.card.id, 0)
            and not self._excluded.covers(note.card.origin)
        ]
        cards = cards if reclaim else self._as_redacted(cards)
        local.put(Batch(cards=[masked_note(card, self._scrubber.redactor) for card in cards]))
        local.purge()
        return sum(not card.is_forgotten_note for card in cards)

    def _as_redacted(self, cards: list[Card]) -> list[Card]:
        """Return the notes, each as the fleet store has it if that copy was redacted later."""
        shared = self._fleet.cards(NOTE, [card.id for card in cards]) if self._fleet else ()
        copies = {(card.id, card.version): card for card in shared}
        return [
            max(card, copies.get((card.id, card.version), card), key=lambda each: each.redacted)
            for card in cards
        ]
