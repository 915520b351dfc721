"""Finds out, before anything is archived, which project a transcript is of."""

from collections.abc import Iterator
from contextlib import suppress
from itertools import islice, product
from pathlib import Path

from khipumaq.ingest.decode import decode_line, is_whole
from khipumaq.ingest.job import Job, Transcript
from khipumaq.ingest.machine import Machine
from khipumaq.ingest.stream import UnreadableError, open_stream
from khipumaq.model import Origin
from khipumaq.redaction import Redactor
from khipumaq.sources.fields import Json
from khipumaq.sources.projects import Identity, identify, is_excluded
from khipumaq.sources.source import Source, Workplace
from khipumaq.text import encodable, one_line

_RECORDS_SEARCHED = 2000
_BLOCK_BYTES = 16 * 2**10
_MAX_PATH = 4096
_MAX_NAME = 100


def find_origin(transcript: Transcript, job: Job, redactor: Redactor) -> Origin | None:
    """The transcript's origin, or None if its project is excluded."""
    source = transcript.source
    known = source.known_folder(transcript.path)
    place = Workplace(known) if known else _workplace(transcript.path, source)
    if place.parent_file:
        parents = _workplace(place.parent_file, source)
        place = parents if parents.cwd else place
    return origin_at(place, transcript, job, redactor)


def origin_at(
    place: Workplace, transcript: Transcript, job: Job, redactor: Redactor
) -> Origin | None:
    """The origin of a session that ran there, or None if its project is excluded."""
    source, settings = transcript.source, job.settings
    cwd = place.cwd[:_MAX_PATH]
    machine, home, folder = job.machine, settings.places.home, cwd
    if windows := transcript.windows:
        machine = Machine(windows.host, windows.machine_id)
        home, folder = windows.profile, windows.reach(cwd)
    project = identify(folder, place.remote[:_MAX_PATH], home)
    named = Identity(job.label or source.project) if job.label or source.project else project
    candidates = product((project, named), {cwd, folder})
    if any(is_excluded(candidate, where, settings.exclude) for candidate, where in candidates):
        return None
    if not cwd and source.may_be_of(transcript.path, settings.exclude):
        return None

    def clean(text: str) -> str:
        return redactor.text(encodable(text))

    return Origin(
        client=source.client,
        person=settings.person,
        host=machine.host,
        machine_id=machine.machine_id,
        source_file=clean(str(transcript.path)),
        project=one_line(clean(named.name), _MAX_NAME),
        repository=clean(named.repository),
        cwd=clean(cwd),
        checkout="" if Path(cwd).is_relative_to(project.root) else clean(project.root),
    )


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
