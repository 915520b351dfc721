"""Finds out, before anything is archived, which project a transcript is of."""

from collections.abc import Iterator
from contextlib import suppress
from itertools import islice
from pathlib import Path
from typing import NamedTuple

from msgspec import structs

from khipumaq.config.entries import Entry, matches, names_of
from khipumaq.ingest.decode import decode_line, is_whole
from khipumaq.ingest.job import Job, Transcript
from khipumaq.ingest.machine import Machine
from khipumaq.ingest.stream import UnreadableError, open_stream
from khipumaq.model import Origin, Place
from khipumaq.redaction import Redactor
from khipumaq.sources.fields import Json
from khipumaq.sources.projects import identify
from khipumaq.sources.source import Source, Workplace
from khipumaq.sources.trail import MAX_PATH
from khipumaq.text import encodable, one_line

_RECORDS_SEARCHED = 2000
_BLOCK_BYTES = 16 * 2**10
_MAX_NAME = 100


class Excluded(NamedTuple):
    """A session that began in an excluded place, and the entries that are known to name it."""

    entries: list[Entry]
    place: Place


def find_origin(transcript: Transcript, job: Job, redactor: Redactor) -> Origin | Excluded:
    """Find the origin of a file that holds one session."""
    source = transcript.source
    known = source.known_folder(transcript.path)
    place = Workplace(known) if known else _workplace(transcript.path, source)
    if place.parent_file:
        parents = _workplace(place.parent_file, source)
        place = parents if parents.cwd else place
    return origin_at(place, transcript, job, redactor)


def origin_at(
    workplace: Workplace, transcript: Transcript, job: Job, redactor: Redactor
) -> Origin | Excluded:
    """Return the origin of a session that began there."""
    source, settings = transcript.source, job.settings
    found = place = _identified(workplace, transcript, job)
    if label := job.label or source.project:
        place = Place(found.cwd, label, "", found.checkout)
    if settings.exclude:
        names = names_of(found, settings.places.home) | names_of(place, settings.places.home)
        readings = (each for entry in settings.entries for each in (entry, entry.whole) if each)
        entries = [e for e in readings if e.setting == "exclude" and matches(names, e.patterns)]
        if entries or (not place.cwd and source.may_be_of(transcript.path, settings.exclude)):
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
    place = cleaned(_identified(Workplace(folder), transcript, job), redactor)
    return structs.replace(place, cwd=folder)


def _identified(workplace: Workplace, transcript: Transcript, job: Job) -> Place:
    cwd = folder = workplace.cwd[:MAX_PATH]
    home = job.settings.places.home
    if windows := transcript.windows:
        home, folder = windows.profile, windows.reach(cwd)
    name, repository, root = identify(folder, workplace.remote[:MAX_PATH], home)
    return Place(cwd, name, repository, "" if Path(cwd).is_relative_to(root) else root)


def cleaned(place: Place, redactor: Redactor) -> Place:
    """Return a place as it may be stored."""
    cwd, name, *rest = (redactor.text(encodable(text)) for text in structs.astuple(place))
    return Place(cwd, one_line(name, _MAX_NAME), *rest)


def _workplace(path: Path, source: Source) -> Workplace:
    remote = ""
    for record in islice(peek_records(path, source), _RECORDS_SEARCHED):
        if place := source.workplace(path, record):
            remote = remote or place.remote
            if place.cwd:
                return place._replace(remote=remote)
    return Workplace("", remote)


def peek_records(path: Path, source: Source) -> Iterator[Json]:
    # Whatever is wrong with the file is reported when it is read in earnest.
    with suppress(OSError, UnreadableError), open_stream(path, source, _BLOCK_BYTES) as stream:
        for block in stream.blocks(is_whole):
            for line in block.data.split(b"\n"):
                yield from decode_line(line).records
