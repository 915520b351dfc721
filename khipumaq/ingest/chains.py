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
        self.position, self.parser, self._report = position, parser, report
        self._stored_keys = stored_keys
        # Only a chain that is new, or is not the first of its file, can repeat a stored one.
        self._may_repeat = not position.token or position.number > 0
        self._lines: list[bytes] = []
        self._attachments: list[Attachment] = []
        self._attached: set[str] = set()
        self._batch = Batch()
        self.size = 0

    def add(self, line: Line) -> None:
        self._lines.append(line.data)
        self.size += len(line.data)
        for attachment in line.attachments:
            # Codex repeats every image each time that it compacts a session.
            if attachment.digest not in self._attached:
                self._attached.add(attachment.digest)
                self._attachments.append(attachment)
                self.size += len(attachment.data)
        if line.problem:
            self._report(line.number, line.problem)
        try:
            self.parser.read(line.record)
        except BadRecordError as error:
            self._report(line.number, str(error))

    def cut(self) -> None:
        """End a chunk here."""
        if self._lines:
            self._harvest(open_end=False)

    def fill(self, reading: Reading, open_end: bool, **moved: Any) -> Reading:
        """Put what was added into the reading. `moved` are the position's new fields."""
        reading.size, reading.follows = self.size, self.position.token
        if not self._lines and not self.position.token:
            return reading
        self._harvest(open_end)
        reading.batch, self._batch, self.size = self._batch, Batch(), 0
        reading.batch.chains = [self.position.chain]
        state = msgspec.msgpack.encode(self.parser)
        reading.position = self.position = structs.replace(
            self.position, token=uuid.uuid4().hex, state=state, **moved
        )
        return reading

    def _harvest(self, open_end: bool) -> None:
        chain, batch = self.position.chain, self._batch
        harvest = self.parser.harvest(chain.origin, open_end)
        if self._lines:
            self._keep_keys(harvest)
            batch.attachments += (structs.replace(a, chain=chain.id) for a in self._attachments)
            batch.chunks.append(archive.pack(chain, self._lines))
            session_ids = tuple(dict.fromkeys([*chain.session_ids, *self.parser.session_ids]))
            chain = structs.replace(chain, chunks=chain.chunks + 1, session_ids=session_ids)
            self.position = structs.replace(self.position, chain=chain)
            self._lines, self._attachments = [], []
        batch.episodes += harvest.episodes
        batch.members += harvest.members
        batch.left_out |= harvest.left_out
        batch.sessions = harvest.sessions

    def _keep_keys(self, batch: Batch) -> None:
        if keys := self._stored_keys.of(batch, self._may_repeat):
            self._lines.append(keys_line(keys))
            self.parser.kept_keys |= keys
            rekey(batch, keys)
