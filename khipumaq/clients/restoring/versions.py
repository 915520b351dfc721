"""A session's archived transcripts, and comparing them by what was said in them.

Their bytes would not do: a move, a migration or a redaction changes those and nothing that counts.
"""

from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from khipumaq.clients.fields import BadRecordError
from khipumaq.clients.lines import UnreadableError, decode_line, is_whole, open_stream, peek_records
from khipumaq.clients.parser import Parser
from khipumaq.clients.scrub import Scrubber
from khipumaq.clients.source import Source
from khipumaq.clients.trail import LEFT_OUT
from khipumaq.errors import FleetError, StoreError
from khipumaq.model import Chain, Json
from khipumaq.store import archive
from khipumaq.store.protocol import Archived
from khipumaq.store.sqlite import SqliteStore

if TYPE_CHECKING:
    from khipumaq.store.arango import Reader

# Gives a chain's chunks as they may be written out.
Shown = Callable[[Chain, Iterable[bytes]], Iterator[bytes]]

_RECORDS_PER_HARVEST = 500


@dataclass(eq=False)
class Version:
    """One chain: a transcript as it was on one machine, until it was rewritten there."""

    chain: Chain
    shown: Shown
    new_parser: Callable[[Chain], Parser]
    stores: list[Archived] = field(default_factory=list)
    # Set by a reading that came to a chunk that no store has intact.
    is_cut: bool = False
    # Whether this machine's own store has it.
    is_local: bool = False

    @property
    def parts(self) -> list[str]:
        """The parts of the chain's path, which may be any text."""
        return self.chain.origin.source_file.replace("\\", "/").split("/")

    @property
    def name(self) -> str:
        return self.parts[-1].removesuffix(".zst")

    def lines(self) -> Iterator[tuple[Json, bytes]]:
        """Yield each record with its line, a chunk at a time, as far as the chain is whole."""
        for plain in self.shown(self.chain, self._chunks()):
            for line in plain.split(b"\n")[:-1]:
                records = decode_line(line).records
                if len(records) == 1:
                    yield records[0], line

    def records(self) -> Iterator[Json]:
        return (record for record, _ in self.lines())

    def _chunks(self) -> Iterator[bytes]:
        done = 0
        for store in self.stores:
            try:
                for plain in islice(archive.chunks_of(store, self.chain), done, self.chain.chunks):
                    done += 1
                    yield plain
            except FleetError:
                raise
            except StoreError:
                continue
            return
        self.is_cut = True


class Archives:
    def __init__(
        self,
        local: SqliteStore,
        fleet: "Reader | None",
        shown: Shown,
        new_parser: Callable[[Chain], Parser],
    ) -> None:
        self._local, self._fleet = local, fleet
        self._shown, self._new_parser = shown, new_parser
        self._versions: dict[str, Version] = {}

    def of_session(self, session_id: str) -> list[Version]:
        """Return the session's versions: this machine's first, and each store's in the order
        written.
        """
        own = [chain for chain in self._own if session_id in chain.session_ids]
        if not self._fleet:
            return self._joined(own, [])
        return self._joined(own, self._fleet.chains([session_id]))

    def everything(self) -> list[Version]:
        return self._joined(self._own, self._fleet.chains() if self._fleet else [])

    def attachment(self, digest: str) -> bytes | None:
        """Return an attachment's data, which only this machine's store can have."""
        return self._local.attachment(digest)

    @cached_property
    def forgotten(self) -> set[str]:
        return {tombstone.session_id for tombstone in self._local.outbox.tombstones(0)}

    @cached_property
    def _own(self) -> list[Chain]:
        return self._local.chains()

    def _joined(self, own: list[Chain], shared: list[Chain]) -> list[Version]:
        found = {}
        for store, chains in ((self._local, own), (self._fleet, shared)):
            for chain in chains:
                # Another machine's copy outlives a `forget` here, and must not come back.
                if store and self.forgotten.isdisjoint(chain.session_ids):
                    version = found[chain.id] = self._versions.setdefault(
                        chain.id, Version(chain, self._shown, self._new_parser)
                    )
                    version.is_local |= store is self._local
                    if store not in version.stores:
                        version.stores.append(store)
        return list(found.values())


class Said(NamedTuple):
    # The time of the last episode.
    latest: str
    # A hash for each prompt and each reply.
    said: frozenset[int]


def said_in(version: Version, records: Iterable[Json]) -> Said:
    chain = version.chain
    parser, latest = version.new_parser(chain), ""
    said: set[int] = set()

    def harvest(open_end: bool) -> None:
        nonlocal latest
        for episode in parser.harvest(chain.origin, open_end).episodes:
            latest = max(latest, episode.ts)
            # The mark of a turn that was left out is in no client's file.
            if episode.user_message not in ("", LEFT_OUT):
                said.add(hash(episode.turn))
            if episode.response:
                said.add(hash((episode.key, episode.response)))

    for number, record in enumerate(records, 1):
        with suppress(BadRecordError):
            parser.read(record)
        if number % _RECORDS_PER_HARVEST == 0:
            harvest(open_end=False)
    harvest(open_end=True)
    return Said(latest, frozenset(said))


def best_of(versions: list[Version], person: str) -> tuple[Version, list[Version]]:
    """Return the version that went on the longest, and those of the others that have what
    it lacks.
    """
    if len(versions) == 1:
        return versions[0], []
    gists = {version: said_in(version, version.records()) for version in versions}

    def rank(version: Version) -> tuple[object, ...]:
        chain, gist = version.chain, gists[version]
        is_whole_file = not version.is_cut, not chain.origin.imported
        is_own = chain.origin.person == person
        return *is_whole_file, gist.latest, len(gist.said), is_own, chain.modified

    # Of equals, the one that was archived last: a migration may keep the file's time.
    best = max(reversed(versions), key=rank)
    others = (version for version in versions if version is not best)
    return best, [v for v in others if v.is_cut or not gists[v].said <= gists[best].said]


def lacks(file: Path, version: Version, source: Source, scrubber: Scrubber) -> int:
    """Return how many of the version's prompts and replies are not in the file."""
    wanted = said_in(version, version.records()).said

    def redacted() -> Iterator[Json]:
        with suppress(OSError, UnreadableError), open_stream(file, source) as stream:
            for block in stream.blocks(is_whole):
                yield from (line.record for line in scrubber.lines(block))

    # A restored file is as the archive has it, and an original has its secrets still.
    missing = wanted - said_in(version, peek_records(file, source)).said
    return len(missing - said_in(version, redacted()).said) if missing else 0
