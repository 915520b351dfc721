"""Reads what is new in a bundle, session by session.

A chain's position lists the marks of the entries that it has, in the place of a byte offset.
"""

from collections.abc import Generator, Iterator

import msgspec

from khipumaq.clients.fields import is_too_deep
from khipumaq.clients.lines import UnreadableError, block_of, decode_line, is_whole, open_stream
from khipumaq.clients.parser import DAMAGED_RECORD
from khipumaq.clients.scrub import BLANK, TOO_DEEP, Line
from khipumaq.clients.source import (
    Bundle,
    BundledSession,
    BundleError,
    OpenedBundle,
    RawRecord,
    StartingPlace,
)
from khipumaq.ingest.chains import ChainWriter, first_position, located, saved_parser
from khipumaq.ingest.files import CHUNK_BYTES
from khipumaq.ingest.job import file_signature, is_unchanged
from khipumaq.ingest.reader import (
    NO_LINE,
    Excluded,
    FileReader,
    bundled_chain_name,
    origin_at,
)
from khipumaq.model import Json, Origin, Problem, Session
from khipumaq.store.local import FileSignature, Mark, Reading


class BundleReader(FileReader):
    def readings(self) -> Iterator[Reading]:
        source = self._transcript.source
        assert isinstance(source, Bundle)
        self._source = source
        self._has_kept_out = False
        opened = OpenedBundle(
            self._path, self._records, self._report, bool(self._transcript.windows)
        )
        try:
            # Taken first: if the file changes while it is read, the next sweep sees a difference.
            self._signature = file_signature(self._transcript)
            for bundled in source.sessions_in(opened):
                yield from self._session(bundled)
        except (OSError, UnreadableError, BundleError) as error:
            yield self._unreadable(error)
            return
        self._on_progress(self._signature.size)
        yield self._ending()

    def _records(self) -> Iterator[tuple[int, Json]]:
        """Yield the file's records.

        A damaged line is not archived: it could be of an excluded session.
        """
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
        """Return the reading that ends a pass.

        Every pass meets the bad lines again, and lists only the new ones.
        """
        seen = self._seen(self._signature, self._has_kept_out)
        known = {problem for problem in self._store.problems() if problem.file == self._file}
        news = known.symmetric_difference(self._problems)
        first = 0 if self._job.thorough else min((p.line for p in news), default=NO_LINE)
        reading = self._nothing_read(seen, *(p for p in self._problems if not 0 < p.line < first))
        reading.first_line = first
        return reading

    def _session(self, bundled: BundledSession) -> Iterator[Reading]:
        path, signature = f"{self._path}#{bundled.id}", FileSignature(bundled.version, 0, 0, 0)
        seen = self._store.seen(path)
        if is_unchanged(signature, seen, self._job):
            self._has_kept_out |= bool(seen and seen.signature.excluded_by)
            return
        name = bundled_chain_name(self._source.family, bundled.id)
        told = self._store.session(bundled.id) if self._source.repeats_others else None
        place = bundled.place
        if told and told.origin.cwd:
            place = StartingPlace(told.origin.cwd, told.origin.repository)
        origin = origin_at(place, self._transcript, self._job, self._scrubber.redactor)
        # Also for one that is excluded or forgotten, so that no mirror of it is read instead.
        yield self._note(name)
        if isinstance(origin, Excluded):
            yield from self._note_exclusion(origin)
            has_kept_out = True
        else:
            self._label = self._scrubber.redactor.text(f"{self._file}#{bundled.id}")
            has_kept_out = yield from self._read(bundled, name, path, origin, told)
        self._has_kept_out |= has_kept_out
        yield self._note(path, self._seen(signature, has_kept_out))

    def _read(
        self, bundled: BundledSession, name: str, path: str, origin: Origin, told: Session | None
    ) -> Generator[Reading, None, bool]:
        """Read one session of the bundle. Returns whether its chain has left turns out."""
        problems: list[Problem] = []
        chain = self._chain(name, origin, problems)
        marks = dict.fromkeys(mark.whole for mark in chain.position.earlier)
        count, met = len(marks), set(marks)
        told_until = told.ended if told and (told.origin.imported or not told.partial) else ""

        def reading(open_end: bool) -> Reading:
            self.origins[path] = origin
            made = Reading(path, self._label, problems=problems[:], first_line=NO_LINE)
            problems.clear()
            return chain.fill(made, open_end, earlier=tuple(Mark(whole=mark) for mark in marks))

        def news() -> Iterator[Line | Reading | int]:
            """Yield each new entry's lines and then its mark, or else a note to be kept."""
            for entry in bundled.entries():
                if entry.mark in met or (told_until and entry.ts <= told_until):
                    continue
                lines = self._scrubbed(entry)
                if twin := self._source.twin(lines[0].record):
                    # Once a transcript has had it, it stays out, even if that is forgotten.
                    if self._store.seen(twin):
                        continue
                    if any(not found.is_outline for found in self._store.get([twin]).values()):
                        yield self._note(twin)
                        continue
                met.add(entry.mark)
                yield from lines
                yield entry.mark

        for item in self._turns(chain).add(news(), may_wait=True):
            if isinstance(item, Reading):
                yield item
                continue
            marks[item] = None
            if chain.size >= CHUNK_BYTES:
                yield reading(open_end=False)
        if len(marks) > count:
            yield reading(open_end=True)
        return bool(chain.parser.trail.gaps)

    def _chain(self, name: str, origin: Origin, problems: list[Problem]) -> ChainWriter:
        def report(line: int, reason: str) -> None:
            problems.extend(self._within_limit(Problem(self._label, line, reason)))

        known = self._store.positions(name)
        last = saved_parser(known[-1], self._source) if known else None
        if last and not self._lifted(last):
            return ChainWriter(located(known[-1], origin), last, report, self._stored_keys)
        position = first_position(name, known, origin, self._signature)
        parser = self._source.new_parser(position.chain)
        chain = ChainWriter(position, parser, report, self._stored_keys)
        self._take_over_marks(chain, [last] if last else [])
        return chain

    def _scrubbed(self, entry: RawRecord) -> list[Line]:
        data = msgspec.json.encode(self._source.completed(self._path, entry.record))
        first, *rest = self._scrubber.lines(block_of(data, entry.line))
        return [first._replace(problem=first.problem or entry.problem), *rest]
