"""Reads what is new in one transcript, as stretches that can each be committed."""

import hashlib
import os
import uuid
from collections.abc import Callable, Iterator
from contextlib import suppress

import msgspec
from msgspec import structs

from khipumaq.ingest import archive
from khipumaq.ingest.decode import is_whole
from khipumaq.ingest.job import Job, Transcript, describe_failure
from khipumaq.ingest.labels import find_origin
from khipumaq.ingest.scrub import BLANK, Line, Scrubber
from khipumaq.ingest.stream import Stream, UnreadableError, open_stream
from khipumaq.model import Chain, Origin, Problem
from khipumaq.sources import SOURCES
from khipumaq.sources.fields import BadRecordError, derived_key
from khipumaq.sources.parser import Parser
from khipumaq.store.local import Mark, Position, Reading, Seen, Signature
from khipumaq.store.sqlite import SqliteStore
from khipumaq.text import encodable
from khipumaq.times import read_time

CHUNK_BYTES = 2 * 2**20
MAX_PROBLEMS_PER_FILE = 1000
_MARKS_KEPT = 32
_NO_LINE = 2**62


def signature_of(stat: os.stat_result) -> Signature:
    return Signature(stat.st_size, stat.st_mtime_ns, stat.st_ctime_ns, stat.st_ino)


def exclusions_id(job: Job) -> str:
    return derived_key(*job.settings.exclude)


class Follower:
    """One pass over one file. `on_progress` is told each further number of bytes."""

    def __init__(
        self,
        transcript: Transcript,
        job: Job,
        store: SqliteStore,
        scrubber: Scrubber,
        on_progress: Callable[[int], None],
    ) -> None:
        self._transcript, self._path = transcript, transcript.path
        self._source = SOURCES[transcript.client]
        self._job, self._store, self._scrubber = job, store, scrubber
        self._on_progress = on_progress
        self._file = scrubber.file_name(self._path)
        self._lines: list[bytes] = []
        self._size = self._bytes_read = self._problem_count = 0
        self._problems: list[Problem] = []
        self.origin: Origin | None = None
        self.excluded = False

    def readings(self) -> Iterator[Reading]:
        try:
            # Taken first: if the file changes while it is read, the next sweep sees a difference.
            signature = signature_of(self._path.stat())
            self.origin = find_origin(self._transcript, self._job, self._scrubber.redactor)
            if self.origin is None:
                self.excluded = True
                seen = Seen(structs.replace(signature, excluded_by=exclusions_id(self._job)))
                yield self._nothing_read(seen)
                return
            with open_stream(self._path, self._source) as stream:
                if self._resume(stream, signature, self.origin):
                    yield from self._read(stream, signature)
                else:
                    yield self._nothing_read(Seen(signature))
        except (OSError, UnreadableError) as error:
            yield self._unreadable(error)

    def _nothing_read(self, seen: Seen | None = None, *problems: Problem) -> Reading:
        path, listed = str(self._path), list(problems)
        return Reading(path, self._file, seen=seen, problems=listed, first_line=_NO_LINE)

    def _unreadable(self, error: Exception) -> Reading:
        # A file that its client has just moved or deleted is no problem.
        if isinstance(error, FileNotFoundError) and not self._path.is_symlink():
            return self._nothing_read()
        return self._nothing_read(None, Problem(self._file, 0, describe_failure(error)))

    def _saved_parsers(self, known: list[Position]) -> dict[int, Parser]:
        """By chain number. A state that no longer fits the parser is left out, and its file is
        then read anew."""
        parsers = {}
        for position in known:
            with suppress(msgspec.DecodeError):
                parser = msgspec.msgpack.decode(position.state, type=self._source.parser)
                parsers[position.number] = parser
        return parsers

    def _resume(self, stream: Stream, signature: Signature, origin: Origin) -> bool:
        """Go on with the file's chain or begin one. False for an old copy, with nothing new."""
        name = chain_name(self._transcript)
        known = self._store.positions(name)
        parsers = self._saved_parsers(known)
        resumable = [position for position in known if position.number in parsers]
        if position := self._find_position(stream, resumable, signature):
            if origin.cwd and not position.chain.origin.cwd:
                chain = structs.replace(position.chain, origin=origin)
                position = structs.replace(position, chain=chain)
            self._position, self._parser = position, parsers[position.number]
            return True
        if _is_old_copy(stream.mark, resumable):
            return False
        stream.rewind()
        chain = Chain(uuid.uuid4().hex, origin, read_time(signature.modified / 1e9))
        number = known[-1].number + 1 if known else 0
        self._position = Position(chain, name, number, "", Mark(), b"")
        self._parser = self._source.new_parser(chain)
        return True

    def _find_position(
        self, stream: Stream, known: list[Position], signature: Signature
    ) -> Position | None:
        """The longest chain that the file still starts with, leaving the stream at its end."""
        seen = self._store.seen(str(self._path))
        if seen and not self._job.thorough:
            grew = seen.signature.inode == signature.inode and seen.signature.size < signature.size
            for position in known:
                if grew and position.chain.id == seen.chain_id and stream.jump_to(position.mark):
                    return position
        found = None
        for position in sorted(known, key=lambda position: position.mark.offset):
            if stream.read_to(position.mark):
                found = position
        if found and stream.mark != found.mark:
            stream.rewind()
            return found if stream.read_to(found.mark) else None
        return found

    def _read(self, stream: Stream, signature: Signature) -> Iterator[Reading]:
        self._first_line = stream.mark.lines + 1
        self._add_side_record()
        seen = None
        try:
            for block in stream.blocks(is_whole):
                for line in self._scrubber.lines(block):
                    self._add(line)
                    for spilled in self._source.spilled_records(self._path, line.record):
                        self._add(self._scrubber.added(line.number, spilled))
                self._on_progress(stream.bytes_read - self._bytes_read)
                self._bytes_read = stream.bytes_read
                if self._size >= CHUNK_BYTES:
                    yield self._reading(stream.mark, open_end=False)
            self._report_left_over(stream)
            seen = Seen(signature, self._position.chain.id)
        except (OSError, UnreadableError) as error:
            self._problems.append(Problem(self._file, 0, describe_failure(error)))
        reading = self._reading(stream.mark, open_end=True)
        reading.seen = seen
        yield reading

    def _add_side_record(self) -> None:
        if record := self._source.side_record(self._path):
            line = self._scrubber.added(0, record)
            digest = hashlib.sha256(line.data).hexdigest()
            if digest != self._position.side_digest:
                self._position = structs.replace(self._position, side_digest=digest)
                self._add(line)

    def _add(self, line: Line) -> None:
        self._lines.append(line.data)
        self._size += len(line.data)
        if line.problem:
            self._report(line.number, line.problem)
        try:
            self._parser.read(line.record)
        except BadRecordError as error:
            self._report(line.number, str(error))

    def _report_left_over(self, stream: Stream) -> None:
        if rest := stream.left_over.strip(BLANK):
            unfinished = "the last line is unfinished; it will be read once it is complete"
            self._report(
                stream.mark.lines + 1, unfinished if rest.strip(b"\0") else "NUL bytes end the file"
            )

    def _report(self, line: int, reason: str) -> None:
        self._problem_count += 1
        if self._problem_count == MAX_PROBLEMS_PER_FILE:
            reason += "; further bad lines of this file are archived but not listed"
        if self._problem_count <= MAX_PROBLEMS_PER_FILE:
            self._problems.append(Problem(self._file, line, reason))

    def _reading(self, mark: Mark, open_end: bool) -> Reading:
        before = self._position
        reading = Reading(str(self._path), self._file, self._size, follows=before.token)
        reading.problems, self._problems = self._problems, []
        reading.first_line, self._first_line = self._first_line, mark.lines + 1
        if not self._lines and not before.token:
            return reading
        chain = before.chain
        reading.batch = self._parser.harvest(chain.origin, open_end)
        if self._lines:
            reading.batch.chunks = [archive.pack(chain, self._lines)]
            session_ids = tuple(dict.fromkeys([*chain.session_ids, *self._parser.session_ids]))
            chain = structs.replace(chain, chunks=chain.chunks + 1, session_ids=session_ids)
            self._lines, self._size = [], 0
        reading.batch.chains = [chain]
        state = msgspec.msgpack.encode(self._parser)
        earlier = tuple(dict.fromkeys([*before.earlier, before.mark]))[-_MARKS_KEPT:]
        reading.position = self._position = structs.replace(
            before, chain=chain, token=uuid.uuid4().hex, mark=mark, state=state, earlier=earlier
        )
        return reading


def _is_old_copy(end: Mark, known: list[Position]) -> bool:
    # Reading stopped short of the longest chain, so `end` is the end of the file.
    is_end = any(end.offset < position.mark.offset for position in known)
    return is_end and any(end in position.earlier for position in known)


def chain_name(transcript: Transcript) -> str:
    """What the chains of this file are filed under, wherever it is moved to."""
    name = SOURCES[transcript.client].name(transcript.path)
    return derived_key(transcript.client, encodable(name))
