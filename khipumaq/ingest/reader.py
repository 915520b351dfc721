"""What every pass over a file has in common."""

from collections.abc import Callable, Iterator

from msgspec import structs

from khipumaq.ingest.changes import exclusions_id
from khipumaq.ingest.job import Job, Transcript, describe_failure
from khipumaq.ingest.keys import StoredKeys
from khipumaq.ingest.scrub import BLANK, Scrubber
from khipumaq.ingest.stream import Stream
from khipumaq.model import Origin, Problem
from khipumaq.sources.fields import derived_key
from khipumaq.store.local import FileSignature, Reading, SeenFile
from khipumaq.store.sqlite import SqliteStore

MAX_PROBLEMS_PER_FILE = 1000
NO_LINE = 2**62


def strand_name(family: str, strand_id: str) -> str:
    """What the chain of a bundle's session is filed under."""
    return derived_key("strand", family, strand_id)


class FileReader:
    """One pass over one file. `on_progress` is told each further number of bytes."""

    def __init__(
        self,
        transcript: Transcript,
        job: Job,
        store: SqliteStore,
        scrubber: Scrubber,
        stored_keys: StoredKeys,
        on_progress: Callable[[int], None],
    ) -> None:
        self._transcript, self._path = transcript, transcript.path
        self._job, self._store, self._scrubber = job, store, scrubber
        self._stored_keys, self._on_progress = stored_keys, on_progress
        self._file = scrubber.file_name(self._path)
        self._problems: list[Problem] = []
        self._problem_count = 0
        # By the `path` of the readings that they are of.
        self.origins: dict[str, Origin] = {}
        # How many sessions were kept out, and whether that was all there is.
        self.excluded = 0
        self.is_left_out = False

    def readings(self) -> Iterator[Reading]:
        raise NotImplementedError

    def _kept_out(self, signature: FileSignature) -> SeenFile:
        return SeenFile(structs.replace(signature, excluded_by=exclusions_id(self._job)))

    def _nothing_read(self, seen: SeenFile | None = None, *problems: Problem) -> Reading:
        path, listed = str(self._path), list(problems)
        return Reading(path, self._file, seen=seen, problems=listed, first_line=NO_LINE)

    def _unreadable(self, error: Exception) -> Reading:
        # A file that its client has just moved or deleted is no problem.
        if isinstance(error, FileNotFoundError) and not self._path.is_symlink():
            return self._nothing_read()
        return self._nothing_read(None, Problem(self._file, 0, describe_failure(error)))

    def _report_left_over(self, stream: Stream) -> None:
        if rest := stream.left_over.strip(BLANK):
            unfinished = "the last line is unfinished; it will be read once it is complete"
            self._report(
                stream.mark.lines + 1, unfinished if rest.strip(b"\0") else "NUL bytes end the file"
            )

    def _report(self, line: int, reason: str) -> None:
        self._problem_count += 1
        if self._problem_count == MAX_PROBLEMS_PER_FILE:
            reason += "; further bad lines of this file are not listed"
        if self._problem_count <= MAX_PROBLEMS_PER_FILE:
            self._problems.append(Problem(self._file, line, reason))
