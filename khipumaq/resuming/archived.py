"""A session's transcripts, in this machine's archive and in the fleet's."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from functools import cached_property
from itertools import islice
from typing import TYPE_CHECKING

from khipumaq.errors import FleetError, StoreError
from khipumaq.ingest import archive
from khipumaq.ingest.decode import decode_line
from khipumaq.model import Chain
from khipumaq.sources.fields import Json
from khipumaq.store.protocol import Store
from khipumaq.store.sqlite import SqliteStore

if TYPE_CHECKING:
    from khipumaq.store.arango import ArangoStore

# Gives a chain's chunks as they may be written out.
Shown = Callable[[Chain, Iterable[bytes]], Iterator[bytes]]


@dataclass(eq=False)
class Version:
    """One chain: a transcript as it was on one machine, until it was rewritten there."""

    chain: Chain
    shown: Shown
    stores: list[Store] = field(default_factory=list)
    # Set by a reading that came to a chunk that no store has intact.
    is_cut: bool = False
    # Whether this machine's own store has it.
    is_local: bool = False

    @property
    def parts(self) -> list[str]:
        """Of its path, which may be any text."""
        return self.chain.origin.source_file.replace("\\", "/").split("/")

    @property
    def name(self) -> str:
        return self.parts[-1].removesuffix(".zst")

    def lines(self) -> Iterator[tuple[Json, bytes]]:
        """Each record with its line, a chunk at a time, as far as the chain is whole."""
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
    def __init__(self, local: SqliteStore, fleet: "ArangoStore | None", shown: Shown) -> None:
        self._local, self._fleet, self._shown = local, fleet, shown
        self._versions: dict[str, Version] = {}

    def of_session(self, session_id: str) -> list[Version]:
        """This machine's first, each store's in the order that they were written."""
        own = [chain for chain in self._own if session_id in chain.session_ids]
        if not self._fleet:
            return self._joined(own, [])
        return self._joined(own, self._fleet.chains_of_session(session_id))

    def everything(self) -> list[Version]:
        return self._joined(self._own, self._fleet.chains() if self._fleet else [])

    def attachment(self, digest: str) -> bytes | None:
        """Only this machine's store can have it."""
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
                        chain.id, Version(chain, self._shown)
                    )
                    version.is_local |= store is self._local
                    if store not in version.stores:
                        version.stores.append(store)
        return list(found.values())
