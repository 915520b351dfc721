"""Adds lines to one chain of the archive and has them parsed, keeping the episodes' keys.

Codex, OpenCode and Cursor give a message no lasting id, so its key is a digest of its redacted
words. A `khipumaq.keys` line in the archive says which key to use in the place of that digest.
"""

import uuid
from collections.abc import Callable, Iterator, Mapping
from typing import Any

import msgspec
from msgspec import structs

from khipumaq.clients.fields import BadRecordError
from khipumaq.clients.parser import KEYS_RECORD, Parser, rekey
from khipumaq.clients.scrub import Line
from khipumaq.clients.source import Source
from khipumaq.clients.table import CLIENTS
from khipumaq.model import REVISION, Attachment, Batch, Chain, Episode, Origin
from khipumaq.redaction import Redactor
from khipumaq.redaction.spans import has_mark, replaced_texts
from khipumaq.store import archive
from khipumaq.store.local import FileSignature, Mark, Position, Reading
from khipumaq.store.sqlite import SqliteStore
from khipumaq.times import read_time

_LINE_START = b'{"type":"%s"' % KEYS_RECORD.encode()


def keys_line(keys: Mapping[str, str]) -> bytes:
    return msgspec.json.encode({"type": KEYS_RECORD, "keys": keys})


def is_keys_line(line: bytes) -> bool:
    return line.startswith(_LINE_START)


def key_pairs(new: Episode, old: Episode) -> dict[str, str]:
    """Map each key of a new reading of an episode to the key that the old reading had."""
    pairs = [(new.key, old.key), (new.turn, old.turn), (new.opener, old.opener)]
    pairs += [(new.twin, old.twin)]
    if len(new.replaces) == len(old.replaces):
        pairs += zip(new.replaces, old.replaces, strict=True)
    pairs += ((ours.id, theirs.id) for ours, theirs in zip(new.steps, old.steps, strict=False))
    return {now: before for now, before in reversed(pairs) if now and before}


class StoredKeys:
    """Finds the stored episodes that a fork or a rewritten file repeats under other keys."""

    def __init__(self, store: SqliteStore, redactor: Redactor, commit: Callable[[], None]) -> None:
        """Take `commit`, which stores what has been read so far."""
        self._store, self._redactor, self._commit = store, redactor, commit

    def of(self, batch: Batch, may_repeat: bool) -> dict[str, str]:
        """Return the keys under which the batch's episodes are stored already.

        Without `may_repeat`, only history that is known to be copied is looked for.
        """
        suspects = [episode for episode in batch.episodes if may_repeat or episode.copied]
        if any(episode.copied and _is_marked(episode) for episode in suspects):
            self._commit()
        named = {i for s in batch.sessions for i in (s.session_id, s.forked_from) if i}
        related = [m.key for i in sorted(named) if suspects for m in self._store.members(i)]
        at_hand = {episode.key for episode in batch.episodes}
        others = [key for key in related if key not in at_hand]
        unknown = [
            episode
            for episode in suspects
            if (others or _may_be_unnamed_fork(episode)) and not self._store.get([episode.key])
        ]
        stored = list(self._store.get(others).values()) if unknown else []
        keys: dict[str, str] = {}
        for episode in unknown:
            for old in self._candidates(episode, stored):
                if old.key not in at_hand and self._is_same(episode, old):
                    keys = key_pairs(episode, old) | keys
                    at_hand.add(old.key)
                    break
        return {now: before for now, before in keys.items() if now != before}

    def _candidates(self, episode: Episode, stored: list[Episode]) -> Iterator[Episode]:
        yield from (old for old in stored if old.number == episode.number)
        if _may_be_unnamed_fork(episode):
            keys = self._store.keys_at(episode.origin.client, episode.ts)
            yield from (e for e in self._store.get(keys).values() if e.number == episode.number)

    def _is_same(self, new: Episode, old: Episode) -> bool:
        """Whether something of them is redacted, and they differ in nothing else."""
        pairs = zip(_words(new), _words(old), strict=True)
        return (_is_marked(new) or _is_marked(old)) and all(
            replaced_texts(ours, self._redactor.text(theirs)) is not None
            or replaced_texts(theirs, ours) is not None
            for ours, theirs in pairs
        )


def _words(episode: Episode) -> tuple[str, str, str]:
    """Return the texts that the episode's keys can be made from."""
    first_call = episode.steps[0].input if episode.steps else ""
    return episode.user_message, episode.response, first_call


def _is_marked(episode: Episode) -> bool:
    return any(map(has_mark, _words(episode)))


def _may_be_unnamed_fork(episode: Episode) -> bool:
    client = CLIENTS.get(episode.origin.client)
    return bool(client and client.has_unnamed_forks) and _is_marked(episode)


def saved_parser(position: Position, source: Source) -> Parser | None:
    """Load the saved parser, or return None if its state no longer fits.

    The file is then read again.
    """
    try:
        return msgspec.msgpack.decode(position.state, type=source.parser)
    except msgspec.DecodeError:
        return None


def first_position(
    name: str, known: list[Position], origin: Origin, signature: FileSignature
) -> Position:
    """Return the start of a new chain, after the known ones of this name."""
    chain = Chain(uuid.uuid4().hex, origin, read_time(signature.modified / 1e9), revision=REVISION)
    return Position(chain, name, known[-1].number + 1 if known else 0, "", Mark(), b"")


def located(position: Position, origin: Origin) -> Position:
    """Return the position with this origin, if the file has only now named its folder."""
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
        batch.requests += harvest.requests
        batch.left_out |= harvest.left_out
        batch.sessions = harvest.sessions

    def _keep_keys(self, batch: Batch) -> None:
        if keys := self._stored_keys.of(batch, self._may_repeat):
            self._lines.append(keys_line(keys))
            self.parser.kept_keys |= keys
            rekey(batch, keys)
