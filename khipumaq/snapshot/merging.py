"""Fits a snapshot's transcripts to the copies of them that are stored already.

Two copies of one transcript may have been redacted differently. The stored copy's lines and keys
stand, so an import brings back no text that was taken out, and doubles no episode.
"""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import chain as chained
from itertools import islice, zip_longest

from msgspec import structs

from khipumaq.clients.parser import Parser
from khipumaq.clients.scrub import Scrubber
from khipumaq.clients.table import new_parser
from khipumaq.errors import DamagedError
from khipumaq.ingest.chains import StoredKeys, key_pairs, keys_line
from khipumaq.ingest.replay import feed
from khipumaq.ingest.rewriting import is_same_but_for_marks, scrubbed, with_keys
from khipumaq.model import Batch, Chain, Episode, derived_key
from khipumaq.redaction.masking import masked_origin
from khipumaq.store import archive
from khipumaq.store.protocol import Store
from khipumaq.store.sqlite import SqliteStore


@dataclass
class _Copy:
    """A stored chain, and how many chunks from the start it shares with the snapshot's."""

    store: Store
    chain: Chain
    shared: int = 0
    # Its chunks that are yet to be compared, until one has differed.
    rest: Iterator[bytes] | None = None


@dataclass(frozen=True)
class Plan:
    """What becomes of one of a snapshot's chains."""

    given: Chain
    # As it is to be stored, or as it is stored if there is nothing new.
    chain: Chain
    is_new: bool = True
    # The copy whose chunks take the place of the snapshot's first ones.
    base: _Copy | None = None


class Merger:
    """Plans each chain of a snapshot, and then gives the chunks to store for each plan."""

    def __init__(self, local: SqliteStore, fleet: Store | None, scrubber: Scrubber) -> None:
        self._local, self._scrubber = local, scrubber
        self._stored_keys = StoredKeys(local, scrubber.redactor, commit=lambda: None)
        self._has_secrets = False
        # The stored chains that a plan goes on with.
        self._continued: set[str] = set()
        self._copies: dict[tuple[str, ...], list[tuple[Store, Chain]]] = {}
        own = local.chains()
        self._was_empty = not own
        # What another machine has redacted must not come back through this one.
        redacted = [(fleet, chain) for chain in fleet.chains() if chain.redacted] if fleet else []
        for store, chain in [*((local, chain) for chain in own), *redacted]:
            for name in self._names(chain):
                self._copies.setdefault(name, []).append((store, chain))

    def _names(self, chain: Chain) -> list[tuple[str, ...]]:
        """Return the names by which to find a copy: its id, or its file and session if it had to
        take another id.
        """
        file = masked_origin(chain.origin, self._scrubber.redactor).fingerprint()
        return [(chain.id,), (file, *chain.session_ids[:1])]

    def plan(self, given: Chain, digests: Sequence[str], chunks: Iterable[bytes]) -> Plan:
        """Decide what to store. Plan all chains first, so that each one's secrets are learned."""
        local = self._local
        if local.digests(given.id)[: len(digests)] == digests:
            return Plan(given, given, is_new=False)
        found = dict.fromkeys(c for name in self._names(given) for c in self._copies.get(name, ()))
        copies = [_Copy(*each, rest=archive.chunks_of(*each)) for each in found]
        is_changed = self._compare(chunks, copies)
        self._has_secrets |= is_changed
        base = max(copies, key=lambda copy: (copy.shared, copy.store is local), default=None)
        if base and not base.shared:
            base = None
        chain = given
        if base:
            stored = base.chain
            if base.store is local and base.shared == given.chunks:
                return Plan(given, stored, is_new=False)
            # The copy's names may have been redacted, but the snapshot knows where it went on.
            places = {"current": given.origin.current, "earlier": given.origin.earlier}
            origin = structs.replace(stored.origin, **places)
            chain = structs.replace(given, id=stored.id, origin=origin, redacted=stored.redacted)
        chain = structs.replace(chain, origin=masked_origin(chain.origin, self._scrubber.redactor))
        # It goes on from the copy's end, or is all within the copy.
        if base and base.shared in (base.chain.chunks, given.chunks) and self._is_free(base):
            self._continued.add(chain.id)
        elif base or is_changed or local.chain(chain.id):
            # Chunks that differ must not share an id, since the fleet store has one of each.
            chain = structs.replace(chain, id=derived_key("snapshot", given.id, *digests))
            if len(local.digests(chain.id)) == chain.chunks:
                return Plan(given, chain, is_new=False)
        return Plan(given, chain, base=base)

    def _compare(self, chunks: Iterable[bytes], copies: list[_Copy]) -> bool:
        """Count what each copy shares. Returns whether this machine's rules redact anything."""
        is_changed = False
        for plain in chunks:
            clean = scrubbed(plain, self._scrubber)
            is_changed |= clean != plain
            for copy in copies:
                stored = None
                with suppress(DamagedError):
                    stored = next(copy.rest, None) if copy.rest else None
                if stored and any(is_same_but_for_marks(stored, each) for each in {plain, clean}):
                    copy.shared += 1
                else:
                    copy.rest = None
        for copy in copies:
            copy.rest = None
        return is_changed

    def _is_free(self, base: _Copy) -> bool:
        """Whether the chain can be stored under this copy's id."""
        chain = base.chain
        if chain.id in self._continued:
            return False
        if base.store is not self._local:
            return not self._local.chain(chain.id)
        # A chain that follows a file here is continued from that file only.
        return not self._local.position(chain.id)

    def chunks(self, plan: Plan, given: Iterable[bytes]) -> Iterator[bytes]:
        """Yield the chunks to store in the place of the snapshot's."""
        base = plan.base
        if base or self._has_secrets:
            pairs = (
                (plain, stored or scrubbed(plain, self._scrubber))
                for plain, stored in zip_longest(given, _shared_chunks(base))
            )
            given = with_keys(plan.given, plan.chain, pairs)
        if base:
            given = chained(_shared_chunks(base), islice(given, base.shared, None))
        if self._was_empty:
            yield from given
            return
        parser = new_parser(plan.chain)
        for number, plain in enumerate(given):
            feed(parser, plain)
            keys = self._keys_in_store(parser, plan.chain)
            if keys and not (base and number < base.shared):
                parser.kept_keys |= keys
                plain += keys_line(keys) + b"\n"
            yield plain

    def _keys_in_store(self, parser: Parser, chain: Chain) -> dict[str, str]:
        """Return the keys to change where this machine read the same turns itself, under other
        rules.
        """
        kept, parser.kept_keys = parser.kept_keys, {}
        batch = parser.harvest(chain.origin, open_end=True)
        parser.kept_keys = kept
        new: list[Episode] = []
        for episode in batch.episodes:
            for form in _forms(episode):
                if self._local.get([kept.get(form.key, form.key)]):
                    break
                new.append(form)
        keys = self._stored_keys.of(Batch(episodes=new, sessions=batch.sessions), may_repeat=True)
        for episode in new:
            if episode.key in kept and self._local.get([episode.key]):
                keys = key_pairs(episode, episode) | keys
        return {now: key for now, key in keys.items() if kept.get(now, now) != key}


def _forms(episode: Episode) -> list[Episode]:
    """Return the episode, and the open ends that a machine may have stored before it was
    finished.
    """
    open_end = structs.replace(episode, key=episode.opener, response="", replaces=())
    return list(dict.fromkeys([episode, open_end, structs.replace(open_end, steps=())]))


def _shared_chunks(base: _Copy | None) -> Iterator[bytes]:
    return islice(archive.chunks_of(base.store, base.chain), base.shared) if base else iter(())
