"""Brings the backup up to date. It only adds, unless a tombstone or a redaction says otherwise."""

import socket
import uuid
from contextlib import suppress

from msgspec import DecodeError, structs

from khipumaq import times
from khipumaq.backup import comparing, locating
from khipumaq.backup.copy import FORMAT, Copy, Header, name_of
from khipumaq.backup.locating import Known, Location
from khipumaq.config import Settings
from khipumaq.errors import BackupError, DamagedError, StoreError
from khipumaq.model import Card
from khipumaq.notices import Notice
from khipumaq.store.local import Token
from khipumaq.store.sqlite.bodies import has_digest, plain_lines
from khipumaq.store.sqlite.originals import Archived, Originals, open_originals
from khipumaq.system.files import locked, shares_disk
from khipumaq.text import encodable


def update(settings: Settings, thorough: bool = False) -> list[Notice]:
    """Copy what is new, and remove what was forgotten or redacted. Returns notices, never raises.

    With `thorough` it reads the whole backup, and repairs it. Call it outside any transaction.
    """
    dirs = settings.dirs
    if not dirs.store.exists():
        return []
    try:
        with locked(locating.lock_file(dirs)), open_originals(dirs.store) as store:
            location = locating.locate(settings, store.tokens())
            if location.is_away:
                return [Notice("backup", location.away_notice()), *location.notices()]
            try:
                return _Update(settings, store, location).run(thorough)
            except (OSError, BackupError) as error:
                return [Notice("backup", comparing.failure_notice(location.copy, error))]
    except (OSError, StoreError, DecodeError) as error:
        return [
            Notice("backup", f"The backup is not up to date; the next sweep tries again. {error}")
        ]


class _Update:
    def __init__(self, settings: Settings, store: Originals, location: Location) -> None:
        self._settings, self._store = settings, store
        self._location, self._copy = location, location.copy
        self._is_thorough = False
        # Whether a chain that only the backup has may be obsolete.
        self._may_remove = False
        # What could not be copied, since the store's own is damaged.
        self._damaged = 0

    def run(self, thorough: bool) -> list[Notice]:
        store, copy, location = self._store, self._copy, self._location
        header, known = copy.header(), location.known
        if not (header or known or location.former or store.last_number()):
            return []
        follows = comparing.follows(header, store.tokens())
        is_finished = bool(header and known and header.token == known.token)
        # After a power cut, a chain's header may list files that never reached the disk.
        self._is_thorough = thorough or not (follows and is_finished)
        if not header:
            self._begin()
        copy.remove_draft()
        if not follows and (what := comparing.lacking(store, copy)):
            # What is new is safe all the same, and what is forgotten goes.
            self._copy_after(0, None)
            return [
                Notice(
                    "backup",
                    f"The store lacks {what} that its backup has. `khipumaq sweep` rebuilds it.",
                )
            ]
        if not is_finished or comparing.is_behind(store, header):
            self._advance(header)
        elif thorough:
            self._copy_after(0, header)
        self._copy_identity()
        return self._remove_former() + location.notices()

    def _begin(self) -> None:
        """Make the backup's folder. One that was asked for is named, with its disk."""
        path, dirs = self._copy.path, self._settings.dirs
        path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        path.mkdir(mode=0o700, exist_ok=True)
        # Not every file system has modes.
        with suppress(PermissionError):
            path.chmod(0o700)
        if not self._location.owner:
            return
        disk = "the same disk as" if shares_disk(path, dirs.store) else "another disk than"
        text = f"The backup is kept in {path}, on {disk} the store."
        if any(each.parent != path for each in path.parent.glob("*/backup.json")):
            text += (
                " Other stores have theirs beside it. If one is from before this machine was"
                " replaced or set up again, `khipumaq sweep --restore FOLDER` brings it back."
            )
        locating.tell_next_sweep(dirs, [Notice("backup", text)])

    def _advance(self, header: Header | None) -> None:
        """Leave a new token in the store, then in the state folder, and last in the backup."""
        store, location, places = self._store, self._location, self._settings.dirs
        before = header.token if header else Token()
        earlier = [before, *store.tokens(), *(k.token for k in locating.known_copies(places))]
        token = Token(max(each.generation for each in earlier) + 1, uuid.uuid4().hex)
        copy_id = header.id if header else uuid.uuid4().hex
        cursor, departed = store.add_token(token), store.count_departed()
        written = times.stamp(times.now())
        location.known = Known(self._copy.path, location.owner, copy_id, before, token, written)
        self._remember()
        self._copy_after(0 if self._is_thorough or not header else header.cursor, header)
        self._copy_identity()
        host, path = encodable(socket.gethostname()), encodable(str(places.store))
        self._copy.put_header(Header(FORMAT, copy_id, token, cursor, departed, written, host, path))

    def _remember(self) -> None:
        location = self._location
        known = [*filter(None, [location.known]), *location.former, *location.others]
        locating.remember(self._settings.dirs, known)

    def _copy_after(self, after: int, header: Header | None) -> None:
        store, copy = self._store, self._copy
        with store.snapshot():
            tombstones = store.outbox.tombstones(after) if after else store.all_tombstones()
            for tombstone in tombstones:
                kept = copy.tombstone(tombstone.session_id)
                if not kept or tombstone.ordered > kept.ordered:
                    copy.put_tombstone(tombstone)
            if tombstones:
                copy.put_marks(copy.marks() | store.marks())
            for note in store.notes(after):
                self._copy_note(note)
            for chain_id in store.changed_chains(after):
                self._copy_chain(chain_id, is_followed=header is not None)
            has_departures = not header or header.departed != store.count_departed()
            if self._is_thorough or self._may_remove or tombstones or has_departures:
                self._remove_obsolete()
        if self._damaged:
            raise DamagedError("The store's archive is damaged, and that part was not copied.")

    def _copy_note(self, note: Card) -> None:
        kept = self._copy.note(note.id)
        if not kept or comparing.note_covers(note, kept):
            self._copy.put_note(note)

    def _copy_chain(self, chain_id: str, is_followed: bool) -> None:
        ours, kept = self._store.archived(chain_id), self._copy.chain(chain_id)
        if ours and self._copy.is_forgotten(ours.chain.session_ids):
            return
        if not ours or (kept and not comparing.covers(ours, kept)):
            # Otherwise the store is known to lack something, and that is said.
            self._damaged += is_followed
            return
        trusted = kept if kept and not self._is_thorough else Archived(ours.chain, ())
        if len(ours.digests) != ours.chain.chunks or not self._copy_data(ours, trusted):
            self._damaged += 1
            return
        attachments = dict.fromkeys([*(kept.attachments if kept else ()), *ours.attachments])
        self._copy.put_chain(structs.replace(ours, attachments=tuple(attachments)))
        self._may_remove |= ours.chain.redacted != (kept.chain.redacted if kept else "")

    def _copy_data(self, ours: Archived, trusted: Archived) -> bool:
        """Copy each chunk and attachment that the backup lacks. False if one is damaged."""
        store, copy, chain_id = self._store, self._copy, ours.chain.id
        for number, digest in enumerate(ours.digests):
            is_there = trusted.digests[number : number + 1] == (digest,)
            if not is_there and copy.lines(chain_id, number, digest) is None:
                if plain_lines(data := store.chunk_data(digest), digest) is None:
                    return False
                copy.put_chunk(chain_id, number, digest, data)
        for digest in ours.attachments:
            if digest not in trusted.attachments and copy.attachment(digest) is None:
                if not has_digest(attached := store.attachment(digest) or b"", digest):
                    return False
                copy.put_attachment(digest, attached)
        return True

    def _remove_obsolete(self) -> None:
        """Remove the chains that the store no longer has. No other chain is opened."""
        store, copy = self._store, self._copy
        # A renamed chain stays until it has been copied under its new id.
        departed = set() if self._damaged else store.departed()
        names = set(copy.chain_names()).difference(map(name_of, store.chain_ids()))
        extra = {name: copy.chain_named(name) for name in names}
        obsolete = {
            name
            for name, kept in extra.items()
            if (
                comparing.is_obsolete(store, copy, kept, departed)
                if kept
                else self._is_obsolete_without_header(name, departed)
            )
        }
        for name in obsolete:
            copy.remove_chain(name)
        # A damaged store may have lost an attachment, so the backup's own headers decide.
        held = store.attachment_digests()
        if (obsolete or self._is_thorough) and (unused := copy.attachment_digests() - held):
            copy.remove_attachments(unused.difference(*(c.attachments for c in copy.chains())))

    def _is_obsolete_without_header(self, name: str, departed: set[str]) -> bool:
        forgotten = [each.session_id.encode() for each in self._store.all_tombstones()]
        return name in map(name_of, departed) or any(
            session_id in lines
            for lines in self._copy.loose_lines(name)
            for session_id in forgotten
        )

    def _copy_identity(self) -> None:
        ours, kept = self._store.identity(), self._copy.identity()
        self._copy.put_identity(ours.joined(kept) if kept else ours)

    def _remove_former(self) -> list[Notice]:
        """Finish a move: a former backup goes once the new one has all that it had."""
        notices = []
        for former in [each for each in self._location.former if each.path.is_dir()]:
            old = Copy(former.path)
            try:
                old.header()
                if what := comparing.lacking(self._store, old):
                    notices.append(
                        Notice(
                            "backup",
                            f"The store lacks {what} that its former backup {old.path} has."
                            " `khipumaq sweep` rebuilds it.",
                        )
                    )
                    continue
                old.remove()
            except (OSError, BackupError) as error:
                notices.append(Notice("backup", comparing.failure_notice(old, error)))
                continue
            self._location.former.remove(former)
            moved = f"The former backup {old.path} was deleted."
            locating.tell_next_sweep(self._settings.dirs, [Notice("backup", moved)])
        self._remember()
        return notices
