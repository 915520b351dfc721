"""Reads what is new in one transcript, as stretches that can each be committed."""

import hashlib
from collections.abc import Iterator

from msgspec import structs

from khipumaq.clients.lines import Stream, UnreadableError, is_whole, open_stream, peek_records
from khipumaq.clients.scrub import Line
from khipumaq.ingest.chains import ChainWriter, first_position, located, saved_parser
from khipumaq.ingest.job import Transcript, describe_failure, file_signature
from khipumaq.ingest.reader import Excluded, FileReader, bundled_chain_name, find_origin
from khipumaq.model import Chain, Json, Origin, Problem, Tombstone, derived_key
from khipumaq.store.local import FileSignature, Mark, Position, Reading, SeenFile
from khipumaq.text import encodable
from khipumaq.times import read_time

CHUNK_BYTES = 2 * 2**20
_MARKS_KEPT = 32


class FileFollower(FileReader):
    def readings(self) -> Iterator[Reading]:
        self._source = self._transcript.source
        try:
            # Taken first: if the file changes while it is read, the next sweep sees a difference.
            signature = file_signature(self._transcript)
            if self._original_is_known():
                yield self._nothing_read(SeenFile(signature))
                return
            origin = find_origin(self._transcript, self._job, self._scrubber.redactor)
            if isinstance(origin, Excluded):
                self.is_left_out = True
                yield from self._note_exclusion(origin)
                yield self._left_out(signature, origin)
                return
            self.origins[str(self._path)] = origin
            if tombstone := self._former_tombstone(origin, signature):
                reading = self._nothing_read(SeenFile(signature))
                reading.batch.tombstones.append(tombstone)
                yield reading
                return
            with open_stream(self._path, self._source) as stream:
                if self._resume(stream, signature, origin):
                    yield from self._read(stream, signature)
                else:
                    yield self._nothing_read(SeenFile(signature))
        except (OSError, UnreadableError) as error:
            yield self._unreadable(error)

    def _left_out(self, signature: FileSignature, excluded: Excluded) -> Reading:
        """Keep only what tells a fork of this session in another folder."""
        reading = self._nothing_read(self._seen(signature, has_kept_out=True))
        if self._exclusions.names(excluded.place):
            ids = self._source.parser.own_ids(peek_records(self._path, self._source))
            new = (each for each in ids if not self._store.left_out(each))
            reading.batch.left_out = dict.fromkeys(new, (excluded.place,))
        return reading

    def _former_tombstone(self, origin: Origin, signature: FileSignature) -> Tombstone | None:
        """Return a tombstone for the file's session, if that was forgotten under a former id."""
        if not (former := self._source.former_session_id(self._path)):
            return None
        modified, source = read_time(signature.modified / 1e9), origin.fingerprint()
        session_id = self._source.new_parser(Chain("", origin, modified)).session_id
        for old in self._store.outbox.tombstones():
            was_part = source in (old.sources or ()) or modified <= old.ts
            if old.session_id == former and was_part and not self._store.session(session_id):
                return Tombstone(session_id, old.ts, (source,))
        return None

    def _original_is_known(self) -> bool:
        """Whether a mirrored session has been met in its client's own store."""
        if not (family := self._source.mirrors):
            return False
        session = self._store.session(self._path.stem)
        is_stored = session is not None and not session.partial
        return (
            is_stored or self._store.seen(bundled_chain_name(family, self._path.stem)) is not None
        )

    def _resume(self, stream: Stream, signature: FileSignature, origin: Origin) -> bool:
        """Go on with the file's chain or begin one. False for an old copy, with nothing new."""
        name = chain_name(self._transcript)
        known = self._store.positions(name)
        saved = ((position.number, saved_parser(position, self._source)) for position in known)
        parsers = {number: parser for number, parser in saved if parser}
        resumable = [
            p for p in known if p.number in parsers and not self._lifted(parsers[p.number])
        ]
        if position := self._find_position(stream, resumable, signature):
            position, parser = located(position, origin), parsers[position.number]
        elif _is_old_copy(stream.mark, resumable):
            return False
        else:
            stream.rewind()
            position = first_position(name, known, origin, signature)
            parser = self._source.new_parser(position.chain)
        self._chain = ChainWriter(position, parser, self._report, self._stored_keys)
        if not position.token:
            self._take_over_marks(self._chain, parsers.values())
        return True

    def _find_position(
        self, stream: Stream, known: list[Position], signature: FileSignature
    ) -> Position | None:
        """Return the longest chain that the file still starts with, leaving the stream at
        its end.
        """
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

    def _read(self, stream: Stream, signature: FileSignature) -> Iterator[Reading]:
        self._first_line = stream.mark.lines + 1
        chain, turns = self._chain, self._turns(self._chain)
        self._failure: Problem | None = None
        side = self._source.side_record(self._path) or {}
        # A title goes last, since it may tell of turns that stay on this machine.
        self._add_side_record({} if "title" in side else side)
        for mark in turns.add(self._lines(stream)):
            if chain.size >= CHUNK_BYTES:
                yield self._reading(mark, open_end=False)
        self._add_side_record(side)
        yield from map(self._note, turns.twins)
        if self._failure:
            self._problems.append(self._failure)
        else:
            self._report_left_over(stream)
        reading = self._reading(stream.mark, open_end=True)
        if not self._failure:
            has_gaps = bool(chain.parser.trail.gaps)
            reading.seen = self._seen(signature, has_gaps, chain.position.chain.id)
        yield reading

    def _lines(self, stream: Stream) -> Iterator[Line | Mark]:
        """Yield the rest of the file, with a mark wherever the reading may stop."""
        bytes_read = 0
        try:
            for block in stream.blocks(is_whole):
                for line in self._scrubber.lines(block):
                    yield line
                    for spilled in self._source.spilled_records(self._path, line.record):
                        yield self._scrubber.added(line.number, spilled)
                self._on_progress(stream.bytes_read - bytes_read)
                bytes_read = stream.bytes_read
                yield stream.mark
        except (OSError, UnreadableError) as error:
            self._failure = Problem(self._file, 0, describe_failure(error))

    def _add_side_record(self, record: Json) -> None:
        if record:
            line = self._scrubber.added(0, record)
            digest = hashlib.sha256(line.data).hexdigest()
            if digest != self._chain.position.side_digest:
                self._chain.position = structs.replace(self._chain.position, side_digest=digest)
                self._chain.add(line)

    def _reading(self, mark: Mark, open_end: bool) -> Reading:
        before = self._chain.position
        reading = Reading(str(self._path), self._file)
        reading.problems, self._problems = self._problems, []
        reading.first_line, self._first_line = self._first_line, mark.lines + 1
        earlier = tuple(dict.fromkeys([*before.earlier, before.mark]))[-_MARKS_KEPT:]
        return self._chain.fill(reading, open_end, mark=mark, earlier=earlier)


def _is_old_copy(end: Mark, known: list[Position]) -> bool:
    # Reading stopped short of the longest chain, so `end` is the end of the file.
    is_end = any(end.offset < position.mark.offset for position in known)
    return is_end and any(end in position.earlier for position in known)


def chain_name(transcript: Transcript) -> str:
    """Return what the chains of this file are filed under, wherever it is moved to."""
    name = transcript.source.name(transcript.path)
    return derived_key(transcript.client, encodable(name))
