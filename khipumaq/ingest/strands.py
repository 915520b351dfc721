"""Reads what is new in a bundle, session by session.

A chain's position lists the marks of the entries that it has, in the place of a byte offset.
"""

from collections.abc import Iterator

import msgspec

from khipumaq.ingest.chains import ChainWriter, first_position, located, saved_parser
from khipumaq.ingest.changes import file_signature, is_unchanged
from khipumaq.ingest.decode import decode_line, is_whole
from khipumaq.ingest.follow import CHUNK_BYTES
from khipumaq.ingest.labels import origin_at
from khipumaq.ingest.reader import (
    MAX_PROBLEMS_PER_FILE,
    NO_LINE,
    FileReader,
    strand_name,
)
from khipumaq.ingest.scrub import BLANK, TOO_DEEP, Line
from khipumaq.ingest.stream import MAX_LINE_BYTES, Block, UnreadableError, open_stream
from khipumaq.model import Origin, Problem, Session
from khipumaq.sources.bundle import Bundle, BundleError, Opened, RawRecord, Strand
from khipumaq.sources.fields import Json, is_too_deep
from khipumaq.sources.parser import DAMAGED_RECORD
from khipumaq.sources.source import Workplace
from khipumaq.store.local import FileSignature, Mark, Reading, SeenFile

# For what is only noted as met.
_MET = SeenFile(FileSignature(0, 0, 0, 0))


class StrandReader(FileReader):
    def readings(self) -> Iterator[Reading]:
        source = self._transcript.source
        assert isinstance(source, Bundle)
        self._source = source
        self._has_kept_out = False
        opened = Opened(self._path, self._records, self._report, bool(self._transcript.windows))
        try:
            # Taken first: if the file changes while it is read, the next sweep sees a difference.
            self._signature = file_signature(self._transcript)
            for strand in source.strands(opened):
                yield from self._strand(strand)
        except (OSError, UnreadableError, BundleError) as error:
            yield self._unreadable(error)
            return
        self._on_progress(self._signature.size)
        yield self._ending()

    def _records(self) -> Iterator[tuple[int, Json]]:
        """A damaged line is not archived: it could be of a session that must stay out."""
        with open_stream(self._path, self._source) as stream:
            for block in stream.blocks(is_whole):
                if block.skipped_bytes:
                    self._report(block.first_line, block.skipped_reason)
                for number, line in enumerate(block.data.split(b"\n"), block.first_line):
                    records, reason, _ = decode_line(line) if line.strip(BLANK) else ([], "", False)
                    if any(map(is_too_deep, records)):
                        records, reason = [], TOO_DEEP
                    if reason:
                        self._report(number, reason)
                    yield from ((number, r) for r in records if r.get("type") != DAMAGED_RECORD)
            self._report_left_over(stream)

    def _ending(self) -> Reading:
        """Every pass meets the file's bad lines again, and lists them only from the first news."""
        seen = self._kept_out(self._signature) if self._has_kept_out else SeenFile(self._signature)
        known = {problem for problem in self._store.problems() if problem.file == self._file}
        news = known.symmetric_difference(self._problems)
        first = 0 if self._job.thorough else min((p.line for p in news), default=NO_LINE)
        reading = self._nothing_read(seen, *(p for p in self._problems if not 0 < p.line < first))
        reading.first_line = first
        return reading

    def _strand(self, strand: Strand) -> Iterator[Reading]:
        path, signature = f"{self._path}#{strand.id}", FileSignature(strand.version, 0, 0, 0)
        seen = self._store.seen(path)
        if is_unchanged(signature, seen, self._job):
            self._has_kept_out |= bool(seen and seen.signature.excluded_by)
            return
        name = strand_name(self._source.family, strand.id)
        told = self._store.session(strand.id) if self._source.repeats_others else None
        place = strand.place
        if told and told.origin.cwd:
            place = Workplace(told.origin.cwd, told.origin.repository)
        origin = origin_at(place, self._transcript, self._job, self._scrubber.redactor)
        # Also for one that is excluded or forgotten, so that no mirror of it is read instead.
        yield self._note(name, _MET)
        if origin is None:
            self.excluded += 1
            self._has_kept_out = True
            yield self._note(path, self._kept_out(signature))
            return
        self._label = self._scrubber.redactor.text(f"{self._file}#{strand.id}")
        yield from self._read(strand, name, path, origin, told)
        yield self._note(path, SeenFile(signature))

    def _read(
        self, strand: Strand, name: str, path: str, origin: Origin, told: Session | None
    ) -> Iterator[Reading]:
        problems: list[Problem] = []
        chain = self._chain(name, origin, problems)
        marks = dict.fromkeys(mark.whole for mark in chain.position.earlier)
        count = len(marks)
        told_until = told.ended if told and (told.origin.imported or not told.partial) else ""

        def reading(open_end: bool) -> Reading:
            self.origins[path] = origin
            made = Reading(path, self._label, problems=problems[:], first_line=NO_LINE)
            problems.clear()
            return chain.fill(made, open_end, earlier=tuple(Mark(whole=mark) for mark in marks))

        for entry in strand.entries():
            if entry.mark in marks or (told_until and entry.ts <= told_until):
                continue
            lines = self._scrubbed(entry)
            if twin := self._source.twin(lines[0].record):
                # Once a transcript has had it, it stays out, even if that session is forgotten.
                if self._store.seen(twin):
                    continue
                if any(not found.is_outline for found in self._store.get([twin]).values()):
                    yield self._note(twin, _MET)
                    continue
            if chain.size >= CHUNK_BYTES:
                yield reading(open_end=False)
            marks[entry.mark] = None
            for line in lines:
                chain.add(line)
        if len(marks) > count:
            yield reading(open_end=True)

    def _chain(self, name: str, origin: Origin, problems: list[Problem]) -> ChainWriter:
        def report(line: int, reason: str) -> None:
            self._problem_count += 1
            if self._problem_count <= MAX_PROBLEMS_PER_FILE:
                problems.append(Problem(self._label, line, reason))

        known = self._store.positions(name)
        if known and (parser := saved_parser(known[-1], self._source)):
            return ChainWriter(located(known[-1], origin), parser, report, self._stored_keys)
        position = first_position(name, known, origin, self._signature)
        parser = self._source.new_parser(position.chain)
        return ChainWriter(position, parser, report, self._stored_keys)

    def _scrubbed(self, entry: RawRecord) -> list[Line]:
        data = msgspec.json.encode(self._source.completed(self._path, entry.record))
        too_long = len(data) > MAX_LINE_BYTES
        block = Block(b"", entry.line, len(data)) if too_long else Block(data, entry.line)
        first, *rest = self._scrubber.lines(block)
        return [first._replace(problem=first.problem or entry.problem), *rest]

    def _note(self, path: str, seen: SeenFile) -> Reading:
        return Reading(path, "", seen=seen, first_line=NO_LINE)
