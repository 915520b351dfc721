"""What ingest asks of a client's files: a `Source`, or a `Bundle` of several sessions.

A bundle holds several sessions, or is changed in place. Each of its sessions gets a chain of its
own, to which only the records that it lacks are added.
"""

import hashlib
import os
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path, PurePath
from typing import NamedTuple

from khipumaq.clients.parser import SIDE_RECORD, Parser
from khipumaq.model import Chain, Json
from khipumaq.system.paths import Dirs
from khipumaq.system.wsl import Windows

OnError = Callable[[Path, OSError], None]


class StartingPlace(NamedTuple):
    """Where a session ran, as its records tell."""

    cwd: str
    remote: str = ""
    # A subagent belongs to the project of this file, wherever it ran itself.
    parent_file: Path | None = None


class Source:
    """A client's files. Only these methods may look at the disk; the parser sees just records."""

    client: str
    parser: type[Parser]
    # Under a root, the folders that hold transcripts.
    folders: tuple[str, ...]
    # The project of every session, for a client whose folders name none.
    project = ""
    # It says again what other sources say better, and is therefore read after them.
    repeats_others = False
    # If its files only copy the sessions of a `Bundle`, one file each: that bundle's `family`.
    mirrors = ""
    # A last line that the client may take back when it goes on. It is read once it is not last.
    footer: re.Pattern[bytes] | None = None

    @property
    def folder_owner(self) -> str:
        """The client in whose folders the files are. A plug-in may write into another's."""
        return self.client

    def roots(self, dirs: Dirs) -> list[Path]:
        """Return the folders where the client keeps its data."""
        raise NotImplementedError

    def windows_roots(self, windows: Windows) -> list[Path]:
        """Return the same, on the Windows side of WSL."""
        raise NotImplementedError

    def find(self, root: Path, on_error: OnError) -> Iterator[Path]:
        """Yield the transcripts under one root."""
        raise NotImplementedError

    def session_files(self, path: Path, on_error: OnError) -> list[Path]:
        """Return the transcript that a hook names, and those of its subagents."""
        return [path]

    def owns(self, path: PurePath) -> bool:
        """Whether the file is in this format. Only a client's secondary formats need it."""
        return False

    def stats(self, path: Path) -> list[os.stat_result]:
        """Return the stats of the file, and of any other that holds a part of it."""
        return [path.stat()]

    def starting_place(self, path: Path, record: Json) -> StartingPlace | None:
        return None

    def known_folder(self, path: Path) -> str:
        """Return where the session ran, if the disk tells that and its records need not."""
        return ""

    def may_be_in_projects(self, path: Path, patterns: Sequence[str]) -> bool:
        """Whether a transcript that names no directory may, by its path, be of these projects."""
        return False

    def new_parser(self, chain: Chain) -> Parser:
        parser = self.parser(ts=chain.modified)
        parser.begin(chain.origin.source_file)
        parser.start_in(chain.origin.cwd)
        return parser

    def name(self, path: Path) -> str:
        """Return what a transcript is still called after it has been moved or compressed."""
        return path.name.removesuffix(".zst")

    def former_session_id(self, path: Path) -> str:
        """Return the id that an earlier revision gave this file's session, if that was another."""
        return ""

    def document_records(self, document: Json) -> list[Json]:
        """Return the records of a transcript that is one JSON document and not JSON lines."""
        return [document]

    def side_record(self, path: Path) -> Json | None:
        """Return what files beside the transcript say about it, as a record for the archive."""
        return {"type": SIDE_RECORD, "title": title} if (title := self.title(path)) else None

    def title(self, path: Path) -> str:
        """Return the session's name, where that can change while the transcript does not."""
        return ""

    def spilled_records(self, path: Path, record: Json) -> list[Json]:
        """Return the content that the client moved out of this record into another file."""
        return []


def children(folder: Path, on_error: OnError) -> tuple[list[Path], list[Path]]:
    """Return a folder's folders and its files, through links. A missing folder is empty."""
    folders: list[Path] = []
    files: list[Path] = []
    try:
        with os.scandir(folder) as entries:
            for entry in sorted(entries, key=lambda entry: entry.name):
                path = folder / entry.name
                if not _is_folder(entry):
                    files.append(path)
                elif not (entry.is_symlink() and folder.resolve().is_relative_to(path.resolve())):
                    folders.append(path)
    except (FileNotFoundError, NotADirectoryError):
        pass
    except OSError as error:
        on_error(folder, error)
    return folders, files


def walk(folder: Path, on_error: OnError, depth: int, skip: str = "") -> Iterator[Path]:
    """Yield the files down to `depth` folders below, except in folders called `skip`."""
    folders, files = children(folder, on_error)
    yield from files
    for child in folders if depth else ():
        if child.name != skip:
            yield from walk(child, on_error, depth - 1, skip)


def _is_folder(entry: os.DirEntry[str]) -> bool:
    try:
        return entry.is_dir()
    except OSError:
        # Reading it will say what is wrong, if it is named like a transcript.
        return False


class BundleError(Exception):
    """The rest of a bundle cannot be read. The message says why."""


class RawRecord(NamedTuple):
    """A record, not yet redacted."""

    # The same for as long as the record says the same: see `mark_of`.
    mark: int
    line: int
    record: Json
    problem: str = ""
    # Set where the session's transcript, if it is stored up to this time, has the record too.
    ts: str = ""


class BundledSession(NamedTuple):
    """One session of a bundle, or one subagent."""

    id: str
    # Changes when the entries do, which are not asked for otherwise.
    version: int
    place: StartingPlace
    entries: Callable[[], Iterable[RawRecord]]


class OpenedBundle(NamedTuple):
    """What ingest lends to a bundle for one reading."""

    path: Path
    # The file's JSON records with their line numbers. What is no record is reported.
    records: Callable[[], Iterator[tuple[int, Json]]]
    # Reports a line that belongs to no session.
    report: Callable[[int, str], None]
    # On the Windows side of WSL, where locks do not reach.
    is_foreign: bool


class Bundle(Source):
    # Bundles of one family hold the same sessions in different forms, and share their chains.
    family: str

    def sessions_in(self, file: OpenedBundle) -> Iterator[BundledSession]:
        """Yield the sessions in the file. Raises BundleError or OSError."""
        raise NotImplementedError

    def completed(self, path: Path, record: Json) -> Json:
        """Return the record with what its client put into other files."""
        return record

    def twin(self, record: Json) -> str:
        """Return a key by which to match a record that names no session with its episode."""
        return ""


def mark_of(*parts: object) -> int:
    digest = hashlib.blake2b(repr(parts).encode(), digest_size=8).digest()
    return int.from_bytes(digest, signed=True)
