"""The files of one store's backup, as docs/internals/formats.md describes them."""

import hashlib
import os
import re
import shutil
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import TypeVar

import msgspec
import zstandard
from msgspec import structs

from khipumaq.errors import BackupError
from khipumaq.model import Card, Record, Tombstone
from khipumaq.store.local import Token
from khipumaq.store.sqlite.bodies import has_digest, plain_lines
from khipumaq.store.sqlite.originals import Archived, Identity
from khipumaq.system.files import AtomicFile, sync_to_disk

FORMAT = 1
_CHAIN = "chain.json.zst"
_IDENTITY = "identity.json.zst"
_MARKS = "marks.json.zst"
_HEADER = "backup.json"
_DRAFT = "draft.tmp"

_Kind = TypeVar("_Kind")


class Header(msgspec.Struct, frozen=True):
    """Describes a backup. It is written last, so the backup has all that it says."""

    format: int
    # Stays the same for the life of the backup, wherever it is moved.
    id: str
    token: Token
    # The store's sequence number up to which everything was copied.
    cursor: int
    # How many chains had left the store by then.
    departed: int
    written: str
    # These two are for people.
    host: str
    store: str


class _Format(Record, frozen=True):
    format: int = FORMAT


def name_of(record_id: str) -> str:
    """Return a file name for an id, which may have come from a snapshot and so be any text."""
    return hashlib.sha256(record_id.encode()).hexdigest()[:32]


class Copy:
    """Reads and writes the files of one backup.

    A file that is missing or damaged reads as None. Any other failure raises OSError.
    """

    def __init__(self, path: Path) -> None:
        self.path = path
        self._unsynced: set[Path] = set()

    def header(self) -> Header | None:
        data = _read(self.path / _HEADER) or b""
        with suppress(msgspec.DecodeError, UnicodeDecodeError):
            if (found := msgspec.json.decode(data, type=_Format).format) > FORMAT:
                raise BackupError(
                    f"It has format {found}, which is newer than this khipumaq reads. Upgrade"
                    " khipumaq; the backup was not changed."
                )
            return msgspec.json.decode(data, type=Header)
        return None

    def has_records(self) -> bool:
        return any(_names(self.path / part) for part in ("archive", "notes", "tombstones"))

    def chain_names(self) -> list[str]:
        return _names(self.path / "archive")

    def chain_named(self, name: str) -> Archived | None:
        return _record(self.path / "archive" / name / _CHAIN, Archived)

    def chain(self, chain_id: str) -> Archived | None:
        return self.chain_named(name_of(chain_id))

    def chains(self) -> list[Archived]:
        found = filter(None, map(self.chain_named, self.chain_names()))
        return sorted(found, key=lambda each: each.order)

    def lines(self, chain_id: str, number: int, digest: str) -> bytes | None:
        return plain_lines(_read(self._chunk_file(chain_id, number, digest)) or b"", digest)

    def loose_lines(self, name: str) -> Iterator[bytes]:
        """Yield the lines that can still be unpacked from a chain whose header is lost."""
        for file in (self.path / "archive" / name).iterdir():
            with suppress(zstandard.ZstdError):
                yield zstandard.ZstdDecompressor().decompressobj().decompress(file.read_bytes())

    def attachment(self, digest: str) -> bytes | None:
        data = _read(self._attachment_file(digest))
        return data if has_digest(data, digest) else None

    def attachment_digests(self) -> set[str]:
        return {file.name for file in self.path.glob("attachments/*")}

    def note(self, note_id: str) -> Card | None:
        return _note(self._file("notes", note_id))

    def notes(self) -> list[Card]:
        return list(filter(None, map(_note, self._files("notes"))))

    def tombstone(self, session_id: str) -> Tombstone | None:
        return _record(self._file("tombstones", session_id), Tombstone)

    def is_forgotten(self, session_ids: Iterable[str]) -> bool:
        """Whether any has a tombstone here, even a damaged one."""
        return any(self._file("tombstones", each).exists() for each in session_ids)

    def tombstones(self) -> list[Tombstone]:
        return list(filter(None, (_record(file, Tombstone) for file in self._files("tombstones"))))

    def identity(self) -> Identity | None:
        return _record(self.path / _IDENTITY, Identity)

    def marks(self) -> set[bytes]:
        return _record(self.path / _MARKS, set[bytes]) or set()

    def put_chunk(self, chain_id: str, number: int, digest: str, data: bytes) -> None:
        self._write(self._chunk_file(chain_id, number, digest), data)

    def put_attachment(self, digest: str, data: bytes) -> None:
        self._write(self._attachment_file(digest), data)

    def put_chain(self, archived: Archived) -> None:
        """Write a chain's header, after its chunks. Those from before a redaction are removed."""
        chain_id = archived.chain.id
        folder = self.path / "archive" / name_of(chain_id)
        self._put(folder / _CHAIN, archived)
        if archived.chain.redacted:
            listed = {self._chunk_file(chain_id, *each) for each in enumerate(archived.digests)}
            if stale := set(folder.iterdir()) - listed - {folder / _CHAIN}:
                self._sync()
                self._remove(stale)

    def put_note(self, note: Card) -> None:
        file = self._file("notes", note.id)
        # On a line of its own, where `zstd -dc` shows it as text.
        self._put(file, structs.replace(note, data=b""), note.data)
        if note.redacted or note.is_forgotten_note:
            # What a syncing program keeps beside a file that changed.
            self._remove(set(file.parent.glob(f"{name_of(note.id)}*")) - {file})

    def put_tombstone(self, tombstone: Tombstone) -> None:
        self._put(self._file("tombstones", tombstone.session_id), tombstone)

    def put_identity(self, identity: Identity) -> None:
        self._put(self.path / _IDENTITY, identity)

    def put_marks(self, marks: set[bytes]) -> None:
        self._put(self.path / _MARKS, sorted(marks))

    def put_header(self, header: Header) -> None:
        self._sync()
        self._write(self.path / _HEADER, msgspec.json.format(msgspec.json.encode(header)) + b"\n")
        self._sync()

    def remove_chain(self, name: str) -> None:
        """Remove a chain's files.

        Its header goes last, since that tells the next run what is left to remove.
        """
        folder = self.path / "archive" / name
        self._sync()
        for file in set(folder.iterdir()) - {folder / _CHAIN}:
            file.unlink()
        shutil.rmtree(folder)
        self._unsynced.add(folder.parent)

    def remove_attachments(self, digests: Iterable[str]) -> None:
        self._sync()
        self._remove(self.path / "attachments" / digest for digest in digests)

    def remove_draft(self) -> None:
        (self.path / _DRAFT).unlink(missing_ok=True)

    def remove(self) -> None:
        """Delete the whole backup. Its tombstones outlast what they keep out."""
        for part in ("archive", "notes"):
            with suppress(FileNotFoundError):
                shutil.rmtree(self.path / part)
        shutil.rmtree(self.path)

    def _file(self, part: str, record_id: str) -> Path:
        return self.path / part / f"{name_of(record_id)}.json.zst"

    def _chunk_file(self, chain_id: str, number: int, digest: str) -> Path:
        return self.path / "archive" / name_of(chain_id) / f"{number:06}-{_hex(digest)[:16]}.zst"

    def _attachment_file(self, digest: str) -> Path:
        return self.path / "attachments" / _hex(digest)

    def _files(self, part: str) -> list[Path]:
        return [self.path / part / name for name in _names(self.path / part, ".json.zst")]

    def _put(self, file: Path, record: object, second_line: bytes = b"") -> None:
        packer = zstandard.ZstdCompressor(write_checksum=True)
        data = packer.compress(msgspec.json.encode(record) + b"\n" + second_line)
        if _read(file) != data:
            self._write(file, data)

    def _write(self, file: Path, data: bytes) -> None:
        """Write a file through the one draft, so that a killed run leaves no other file behind."""
        for folder in reversed(file.relative_to(self.path).parents[:-1]):
            # Never the backup's own folder, whose disk may have just gone.
            (self.path / folder).mkdir(mode=0o700, exist_ok=True)
            self._unsynced.add((self.path / folder).parent)
        with AtomicFile(file, at=self.path / _DRAFT) as new:
            new.file.write(data)
            # A new file is synced later, together with the others.
            new.commit(sync=file.exists())
        self._unsynced |= {file, file.parent}

    def _remove(self, files: Iterable[Path]) -> None:
        for file in files:
            with suppress(FileNotFoundError):
                file.unlink()
                self._unsynced.add(file.parent)

    def _sync(self) -> None:
        """Wait for the disk once for many files, which is far quicker than after each."""
        while self._unsynced:
            path = self._unsynced.pop()
            descriptor = os.open(path, os.O_RDONLY)
            try:
                (os.fsync if self._unsynced else sync_to_disk)(descriptor)
            except OSError:
                # Some network file systems cannot do this for a folder.
                if not path.is_dir():
                    raise
            finally:
                os.close(descriptor)


def _hex(digest: str) -> str:
    return digest if digest.isalnum() else name_of(digest)


def _names(folder: Path, suffix: str = "") -> list[str]:
    """List our own entries in the folder, without what a file manager or sync program has added."""
    try:
        names = os.listdir(folder)
    except (FileNotFoundError, NotADirectoryError):
        return []
    return sorted(
        name for name in names if re.fullmatch(f"[0-9a-f]{{32}}{re.escape(suffix)}", name)
    )


def _read(file: Path) -> bytes | None:
    try:
        return file.read_bytes()
    except (FileNotFoundError, NotADirectoryError):
        return None


def _record(file: Path, kind: type[_Kind]) -> _Kind | None:
    return _unpacked(file, kind)[0]


def _note(file: Path) -> Card | None:
    note, data = _unpacked(file, Card)
    return note and structs.replace(note, data=data)


def _unpacked(file: Path, kind: type[_Kind]) -> tuple[_Kind | None, bytes]:
    """Return the record on a file's first line, and what follows that."""
    with suppress(zstandard.ZstdError, msgspec.DecodeError):
        unpacker = zstandard.ZstdDecompressor().decompressobj()
        first, _, rest = unpacker.decompress(_read(file) or b"").partition(b"\n")
        # Only at the end of the frame has its checksum been tested.
        if unpacker.eof:
            return msgspec.json.decode(first, type=kind), rest
    return None, b""
