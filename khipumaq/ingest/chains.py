"""Adds lines to one chain of the archive, and has them parsed."""

import uuid
from collections.abc import Callable
from typing import Any

import msgspec
from msgspec import structs

from khipumaq.ingest import archive
from khipumaq.ingest.keys import StoredKeys, keys_line
from khipumaq.ingest.scrub import Line
from khipumaq.model import Attachment, Batch, Chain, Origin
from khipumaq.sources.fields import BadRecordError
from khipumaq.sources.parser import Parser, rekey
from khipumaq.sources.source import Source
from khipumaq.store.local import FileSignature, Mark, Position, Reading
from khipumaq.times import read_time


def saved_parser(position: Position, source: Source) -> Parser | None:
    """None for a state that no longer fits the parser. Its file is then read anew."""
    try:
        return msgspec.msgpack.decode(position.state, type=source.parser)
    except msgspec.DecodeError:
        return None


def first_position(
    name: str, known: list[Position], origin: Origin, signature: FileSignature
) -> Position:
    """The start of a new chain, after the known ones of this name."""
    chain = Chain(uuid.uuid4().hex, origin, read_time(signature.modified / 1e9))
    return Position(chain, name, known[-1].number + 1 if known else 0, "", Mark(), b"")


def located(position: Position, origin: Origin) -> Position:
    """With this origin, if only now the file has named its folder."""
    if origin.cwd and not position.chain.origin.cwd:
        return structs.replace(position, chain=structs.replace(position.chain, origin=origin))
    return position


class ChainWriter:
    def __init__(
        self,
        position: Position,
        parser: Parser,
        report: Callable[[int, str], None],
        stored_keys: StoredKeys,
    ) -> None:
        self.position, self._parser, self._report = position, parser, report
        self._stored_keys = stored_keys
        # Only a chain that is new, or is not the first of its file, can repeat a stored one.
        self._may_repeat = not position.token or position.number > 0
        self._lines: list[bytes] = []
        self._attachments: list[Attachment] = []
        self.size = 0

    def add(self, line: Line) -> None:
        self._lines.append(line.data)
        self._attachments += line.attachments
        self.size += len(line.data) + sum(len(each.data) for each in line.attachments)
        if line.problem:
            self._report(line.number, line.problem)
        try:
            self._parser.read(line.record)
        except BadRecordError as error:
            self._report(line.number, str(error))

    def fill(self, reading: Reading, open_end: bool, **moved: Any) -> Reading:
        """Put what was added into the reading. `moved` are the position's new fields."""
        before = self.position
        reading.size, reading.follows = self.size, before.token
        if not self._lines and not before.token:
            return reading
        chain = before.chain
        reading.batch = self._parser.harvest(chain.origin, open_end)
        if self._lines:
            self._keep_keys(reading.batch)
            reading.batch.attachments = [
                structs.replace(each, chain=chain.id) for each in self._attachments
            ]
            reading.batch.chunks = [archive.pack(chain, self._lines)]
            session_ids = tuple(dict.fromkeys([*chain.session_ids, *self._parser.session_ids]))
            chain = structs.replace(chain, chunks=chain.chunks + 1, session_ids=session_ids)
            self._lines, self._attachments, self.size = [], [], 0
        reading.batch.chains = [chain]
        state = msgspec.msgpack.encode(self._parser)
        reading.position = self.position = structs.replace(
            before, chain=chain, token=uuid.uuid4().hex, state=state, **moved
        )
        return reading

    def _keep_keys(self, batch: Batch) -> None:
        if keys := self._stored_keys.of(batch, self._may_repeat):
            self._lines.append(keys_line(keys))
            self._parser.kept_keys |= keys
            rekey(batch, keys)
