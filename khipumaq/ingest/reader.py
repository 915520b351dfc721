"""What every pass over a file has in common, such as finding out which project it is of."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from functools import cache
from itertools import islice
from pathlib import Path
from typing import NamedTuple

from msgspec import structs

from khipumaq.clients.lines import Stream, peek_records
from khipumaq.clients.parser import Parser
from khipumaq.clients.projects import identify
from khipumaq.clients.scrub import BLANK, Scrubber
from khipumaq.clients.source import Source, StartingPlace
from khipumaq.clients.trail import LIFTED_RECORD, MAX_PATH, Gap
from khipumaq.config.entries import Entry, matches, names_of
from khipumaq.ingest.chains import ChainWriter, StoredKeys
from khipumaq.ingest.job import Job, Transcript, describe_failure, exclusions_id
from khipumaq.ingest.turns import FolderRules, Turns, own_line
from khipumaq.model import Origin, Place, Problem, derived_key
from khipumaq.privacy import Selection, match_note
from khipumaq.redaction import Redactor
from khipumaq.store.local import FileSignature, Reading, SeenFile
from khipumaq.store.sqlite import SqliteStore
from khipumaq.system.machine import Machine
from khipumaq.text import encodable, one_line

_RECORDS_SEARCHED = 2000
_MAX_NAME = 100

MAX_PROBLEMS_PER_FILE = 1000
NO_LINE = 2**62
# For what is only noted as met.
MET = SeenFile(FileSignature(0, 0, 0, 0))


class Excluded(NamedTuple):
    """A session that began in an excluded place, and the entries that are known to name it."""

    entries: list[Entry]
    place: Place


def find_origin(transcript: Transcript, job: Job, redactor: Redactor) -> Origin | Excluded:
    """Find the origin of a file that holds one session."""
    source = transcript.source
    known = source.known_folder(transcript.path)
    place = StartingPlace(known) if known else _starting_place(transcript.path, source)
    if place.parent_file:
        parents = _starting_place(place.parent_file, source)
        place = parents if parents.cwd else place
    return origin_at(place, transcript, job, redactor)


def origin_at(
    starting_place: StartingPlace, transcript: Transcript, job: Job, redactor: Redactor
) -> Origin | Excluded:
    """Return the origin of a session that began there."""
    source, settings = transcript.source, job.settings
    found = place = _identified(starting_place, transcript, job)
    if label := job.label or source.project:
        place = Place(found.cwd, label, "", found.checkout)
    if settings.exclude:
        names = names_of(found, settings.dirs.home) | names_of(place, settings.dirs.home)
        readings = (each for entry in settings.entries for each in (entry, entry.whole) if each)
        entries = [e for e in readings if e.setting == "exclude" and matches(names, e.patterns)]
        if entries or (
            not place.cwd and source.may_be_in_projects(transcript.path, settings.exclude)
        ):
            return Excluded(entries, cleaned(place, redactor))
    windows, place = transcript.windows, cleaned(place, redactor)
    machine = Machine(windows.host, windows.machine_id) if windows else job.machine
    return Origin(
        client=source.client,
        person=settings.person,
        host=machine.host,
        machine_id=machine.machine_id,
        source_file=redactor.text(encodable(str(transcript.path))),
        project=place.project,
        repository=place.repository,
        cwd=place.cwd,
        checkout=place.checkout,
    )


def place_at(folder: str, transcript: Transcript, job: Job, redactor: Redactor) -> Place:
    """Describe a folder that one of the transcript's redacted records names."""
    place = cleaned(_identified(StartingPlace(folder), transcript, job), redactor)
    return structs.replace(place, cwd=folder)


def _identified(starting_place: StartingPlace, transcript: Transcript, job: Job) -> Place:
    cwd = folder = starting_place.cwd[:MAX_PATH]
    home = job.settings.dirs.home
    if windows := transcript.windows:
        home, folder = windows.profile, windows.reach(cwd)
    name, repository, root = identify(folder, starting_place.remote[:MAX_PATH], home)
    return Place(cwd, name, repository, "" if Path(cwd).is_relative_to(root) else root)


def cleaned(place: Place, redactor: Redactor) -> Place:
    """Return a place as it may be stored."""
    cwd, name, *rest = (redactor.text(encodable(text)) for text in structs.astuple(place))
    return Place(cwd, one_line(name, _MAX_NAME), *rest)


def _starting_place(path: Path, source: Source) -> StartingPlace:
    remote = ""
    for record in islice(peek_records(path, source), _RECORDS_SEARCHED):
        if place := source.starting_place(path, record):
            remote = remote or place.remote
            if place.cwd:
                return place._replace(remote=remote)
    return StartingPlace("", remote)


def bundled_chain_name(family: str, session_id: str) -> str:
    """Return what the chain of a bundle's session is filed under."""
    return derived_key("strand", family, session_id)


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
        self._problem_counts: Counter[bool] = Counter()
        # By the `path` of the readings that they are of.
        self.origins: dict[str, Origin] = {}
        # How many sessions were kept out, and whether that was all there is.
        self.excluded = 0
        self.is_left_out = False
        # The keys of the marks of the turns that were left out.
        self.left_out_turns: set[str] = set()
        self._exclusions = Selection(job.settings.exclude, job.settings)

    def readings(self) -> Iterator[Reading]:
        raise NotImplementedError

    def _turns(self, chain: ChainWriter) -> Turns:
        settings = self._job.settings

        @cache
        def locate(folder: str) -> Place:
            return place_at(folder, self._transcript, self._job, self._scrubber.redactor)

        def places_of_original(record_id: str) -> Iterator[Place]:
            places = self._store.left_out(record_id) if settings.exclude else ()
            return (cleaned(place, self._scrubber.redactor) for place in places)

        private = Selection((*settings.exclude, *settings.local_only), settings)
        is_private = private.names if settings.exclude or settings.local_only else None
        rules = FolderRules(locate, places_of_original, self._exclusions.names, is_private)
        return Turns(chain, rules, self.left_out_turns)

    def _lifted(self, parser: Parser) -> list[Gap]:
        """List the turns that a chain left out and that are no longer excluded."""
        return [g for g in parser.trail.gaps if not any(map(self._exclusions.names, g.places))]

    def _take_over_marks(self, chain: ChainWriter, earlier: Iterable[Parser]) -> None:
        """Have a new chain's episodes replace the marks that earlier ones left in their place."""
        if gaps := [gap for parser in earlier for gap in self._lifted(parser)]:
            chain.add(own_line({"type": LIFTED_RECORD, "gaps": gaps}))

    def _seen(self, signature: FileSignature, has_kept_out: bool, chain_id: str = "") -> SeenFile:
        """Record the file as seen.

        One with excluded turns is read again when the exclusions change.
        """
        excluded_by = exclusions_id(self._job) if has_kept_out else ""
        return SeenFile(structs.replace(signature, excluded_by=excluded_by), chain_id)

    def _note_exclusion(self, excluded: Excluded) -> Iterator[Reading]:
        self.excluded += 1
        return (self._note(match_note(entry)) for entry in excluded.entries)

    def _note(self, path: str, seen: SeenFile = MET) -> Reading:
        return Reading(path, "", seen=seen, first_line=NO_LINE)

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
        self._problems += self._within_limit(Problem(self._file, line, reason))

    def _within_limit(self, problem: Problem) -> list[Problem]:
        """Count the problem, and return it unless the file has had too many.

        Lines that were all kept have a count of their own, so that they cannot hide a loss.
        """
        self._problem_counts[problem.is_loss] += 1
        count = self._problem_counts[problem.is_loss]
        if count == MAX_PROBLEMS_PER_FILE and problem.is_loss:
            reason = f"{problem.reason}; further bad lines of this file are not listed"
            return [structs.replace(problem, reason=reason)]
        return [problem] if count <= MAX_PROBLEMS_PER_FILE else []
