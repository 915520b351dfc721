"""What ingest asks of a source."""

import codecs
import errno
import os
import re
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path, PurePath
from typing import NamedTuple

from khipumaq.config import Places
from khipumaq.model import Chain
from khipumaq.sources.fields import Json
from khipumaq.sources.parser import Parser
from khipumaq.text import CUT
from khipumaq.windows import Windows

DOCUMENT_LIMIT = 40 * 2**20

OnError = Callable[[Path, OSError], None]


class Workplace(NamedTuple):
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
    # The family of bundles whose sessions its files copy, each named after its session.
    mirrors = ""
    # A last line that the client may take back when it goes on. It is read once it is not last.
    footer: re.Pattern[bytes] | None = None

    @property
    def neighbour(self) -> str:
        """The client in whose folders the files are."""
        return self.client

    def roots(self, places: Places) -> list[Path]:
        """The folders where the client keeps its data."""
        raise NotImplementedError

    def windows_roots(self, windows: Windows) -> list[Path]:
        """The same, on the Windows side of WSL."""
        raise NotImplementedError

    def find(self, root: Path, on_error: OnError) -> Iterator[Path]:
        """The transcripts under one root."""
        raise NotImplementedError

    def owns(self, path: PurePath) -> bool:
        """For a format besides its client's main one: whether this file has it."""
        return False

    def stats(self, path: Path) -> list[os.stat_result]:
        """Of the file, and of any others whose change means that it has changed."""
        return [path.stat()]

    def workplace(self, path: Path, record: Json) -> Workplace | None:
        return None

    def known_folder(self, path: Path) -> str:
        """Where the session ran, if the disk tells that and its records need not."""
        return ""

    def may_be_of(self, path: Path, patterns: Sequence[str]) -> bool:
        """For a file that names no directory: whether its place hints at one of these projects."""
        return False

    def new_parser(self, chain: Chain) -> Parser:
        parser = self.parser(ts=chain.modified)
        parser.begin(chain.origin.source_file)
        parser.start_in(chain.origin.cwd)
        return parser

    def name(self, path: Path) -> str:
        """What a transcript is still called after it has been moved or compressed."""
        return path.name.removesuffix(".zst")

    def document_records(self, document: Json) -> list[Json]:
        """The records of a transcript that is one JSON document and not JSON lines."""
        return [document]

    def side_record(self, path: Path) -> Json | None:
        """What files beside the transcript say about it, as a record for the archive."""
        return None

    def spilled_records(self, path: Path, record: Json) -> list[Json]:
        """Content that the client moved out of this record into another file."""
        return []


def children(folder: Path, on_error: OnError) -> tuple[list[Path], list[Path]]:
    """A folder's folders and its files, through links. A missing folder is empty."""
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
    """The files down to `depth` folders below, except in folders called `skip`."""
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


def read_whole_file(path: Path) -> bytes:
    """A small document, as UTF-8. Raises OSError."""
    if path.stat().st_size > DOCUMENT_LIMIT:
        raise OSError(errno.EFBIG, f"{path.name} is over the limit of {DOCUMENT_LIMIT >> 20} MiB")
    if not path.is_file():
        raise OSError(errno.EINVAL, f"{path.name} is not a regular file")
    return _as_utf8(path.read_bytes())


def _as_utf8(data: bytes) -> bytes:
    if data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        return data.decode("utf-16", "replace").encode()
    return data


def read_side_file(path: Path, limit: int) -> str:
    """A file's text, or its start and end beyond `limit` bytes. "" if it cannot be read."""
    try:
        if path.is_symlink() or not path.is_file():
            return ""
        with path.open("rb") as file:
            if os.fstat(file.fileno()).st_size <= limit:
                return _as_utf8(file.read(limit)).decode("utf-8-sig", "replace")
            # Whole lines only: half a secret would not be recognised.
            start = file.read(limit // 2).rpartition(b"\n")[0]
            file.seek(-(limit // 2), os.SEEK_END)
            end = file.read(limit // 2).partition(b"\n")[2]
            return CUT.join(part.decode("utf-8-sig", "replace") for part in (start, end))
    except OSError:
        return ""
