"""What a run of ingest is asked to do, which files have changed, and what it reports."""

import zlib
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from msgspec import structs

from khipumaq.clients.source import Bundle, Source
from khipumaq.clients.table import source_for
from khipumaq.config import Settings
from khipumaq.model import Problem, derived_key
from khipumaq.notices import Notice
from khipumaq.store.local import FileSignature, SeenFile
from khipumaq.store.sqlite import SqliteStore
from khipumaq.system.machine import Machine
from khipumaq.system.wsl import Windows
from khipumaq.text import encodable


class Transcript(NamedTuple):
    client: str
    path: Path
    # Set for a file of the Windows side of WSL.
    windows: Windows | None = None

    @property
    def source(self) -> Source:
        return source_for(self.client, self.path)

    @property
    def is_late(self) -> bool:
        """Whether the file must be read last and in order, because what it yields depends on what
        is stored.
        """
        source = self.source
        return isinstance(source, Bundle) or source.repeats_others


@dataclass
class Found:
    """Transcripts to read, and the folders that could not be looked into."""

    transcripts: list[Transcript] = field(default_factory=list)
    problems: list[Problem] = field(default_factory=list)

    def add(self, client: str, paths: Iterable[Path], windows: Windows | None = None) -> None:
        self.transcripts += (Transcript(client, path, windows) for path in paths)

    def on_error(self, folder: Path, error: OSError) -> None:
        self.problems.append(Problem(encodable(str(folder)), 0, describe_failure(error)))


def describe_failure(error: Exception) -> str:
    return f"cannot be read: {error.strerror if isinstance(error, OSError) else error}"


@dataclass(frozen=True)
class Job:
    settings: Settings
    machine: Machine
    # Check every byte of every file, whatever `stat` says.
    thorough: bool = False
    dry_run: bool = False
    # The project of every new file, in the place of the one worked out.
    label: str = ""
    # What the event log calls this run; a sweep goes by each file's client.
    event_kind: str = ""
    # Nobody waits for its end, so a first sweep begins with what is most likely to be searched.
    newest_first: bool = False


@dataclass
class Report:
    files: int = 0
    unchanged: int = 0
    excluded: int = 0
    # The keys of their marks.
    left_out_turns: set[str] = field(default_factory=set)
    problems: list[Problem] = field(default_factory=list)
    notices: list[Notice] = field(default_factory=list)
    finished_episodes: int = 0
    # An open end that is replaced within the same run was never news.
    open_ends: set[str] = field(default_factory=set)
    replaced: set[str] = field(default_factory=set)

    @property
    def episodes(self) -> int:
        return self.finished_episodes + len(self.open_ends - self.replaced)

    def add(self, other: "Report") -> None:
        self.files += other.files
        self.excluded += other.excluded
        self.left_out_turns |= other.left_out_turns
        self.problems += other.problems
        self.notices += other.notices
        self.finished_episodes += other.finished_episodes
        self.open_ends |= other.open_ends
        self.replaced |= other.replaced


def changed_files(
    job: Job, store: SqliteStore, transcripts: Sequence[Transcript]
) -> dict[Transcript, FileSignature]:
    changed = {}
    for transcript in transcripts:
        # A file that cannot be asked about counts as changed; reading it reports why.
        signature = FileSignature(0, 0, 0, 0)
        with suppress(OSError):
            signature = file_signature(transcript)
        if not is_unchanged(signature, store.seen(str(transcript.path)), job):
            changed[transcript] = signature
    return changed


def file_signature(transcript: Transcript) -> FileSignature:
    """Return the signature of the file together with those that hold a part of it, and its title.

    Raises OSError.
    """
    source = transcript.source
    stats, title = source.stats(transcript.path), encodable(source.title(transcript.path))
    return FileSignature(
        sum(stat.st_size for stat in stats),
        max(stat.st_mtime_ns for stat in stats),
        # Not the others': as root, SQLite sets the owner of a log even to read it.
        stats[0].st_ctime_ns + zlib.crc32(title.encode()),
        stats[0].st_ino,
    )


def exclusions_id(job: Job) -> str:
    return derived_key("entries", *job.settings.exclude)


def is_unchanged(signature: FileSignature, seen: SeenFile | None, job: Job) -> bool:
    if not seen or job.thorough:
        return False
    if seen.signature.excluded_by:
        signature = structs.replace(signature, excluded_by=exclusions_id(job))
    return seen.signature == signature
