"""What a run of ingest is asked to do, and what it reports."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from khipumaq.config import Settings
from khipumaq.ingest.machine import Machine
from khipumaq.model import Problem
from khipumaq.notices import Notice
from khipumaq.sources.bundle import Bundle
from khipumaq.sources.source import Source
from khipumaq.sources.table import source_for
from khipumaq.text import encodable
from khipumaq.windows import Windows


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
        """What is taken from it depends on what is stored, so it is read last and in its turn."""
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
