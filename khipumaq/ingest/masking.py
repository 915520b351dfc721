"""Masks what is sent by today's rules, since it may have been stored under earlier ones."""

from collections.abc import Callable
from functools import cached_property, lru_cache

import msgspec
from msgspec import structs

from khipumaq.config import Settings
from khipumaq.ingest import archive, rewriting
from khipumaq.ingest.redacting import Redaction, families, redacted_records
from khipumaq.ingest.scrub import Scrubber
from khipumaq.model import NOTE, Batch, Card, Chain, Chunk, Episode, Session
from khipumaq.redaction import Redactor
from khipumaq.redaction.masking import masked_card, masked_episode, masked_origin, masked_session
from khipumaq.store.sqlite import SqliteStore

# The named value that lists the sessions whose cards stay here until `redact` has run. A card holds
# stems and pieces of the words, which no rule could find.
_MASKED = "masked_sessions"
_FAMILIES_KEPT = 8


class Mask:
    """Where a session's lines change, its episodes and title are made from the masked lines.

    They are stored shortened, perhaps in the middle of a secret, where no rule would know it.
    """

    def __init__(self, local: SqliteStore, settings: Settings, after: int = 0) -> None:
        """It is for the records that were written after this sequence number."""
        self._local, self._settings, self._after = local, settings, after
        self._masked = masked_sessions(local)
        self._redacted = lru_cache(maxsize=_FAMILIES_KEPT)(self._redact)

    @cached_property
    def redactor(self) -> Redactor:
        return Redactor(self._settings)

    def batch(self, batch: Batch) -> Batch:
        chains = {chain.id: chain for chain in batch.chains}
        episodes = list(map(self._own_episode, batch.episodes))
        for old, new in zip(batch.episodes, episodes, strict=True):
            self._masked.update([old.session_id] if new != old else [])
        return structs.replace(
            batch,
            episodes=episodes,
            sessions=list(map(self._own_session, batch.sessions)),
            chains=list(map(self.chain, batch.chains)),
            chunks=[self._own_chunk(chains[chunk.chain], chunk) for chunk in batch.chunks],
            cards=[self.card(card) for card in batch.cards if card.session_id not in self._masked],
        )

    def episode(self, episode: Episode) -> Episode:
        return masked_episode(episode, self.redactor)

    def card(self, card: Card) -> Card:
        if card.kind != NOTE:
            return masked_card(card, self.redactor)
        from khipumaq.knowledge.notes import redacted_note

        return redacted_note(card, self.redactor)

    def chain(self, chain: Chain) -> Chain:
        return structs.replace(chain, origin=masked_origin(chain.origin, self.redactor))

    def lines(self, chunk: Chunk) -> bytes:
        """The chunk's lines, masked. Nothing if it is damaged."""
        return rewriting.scrubbed(archive.unpack(chunk) or b"", Scrubber(self.redactor))

    def save(self) -> None:
        """Remember which sessions were masked, for the cards that a later push meets."""
        _change(self._local, self._masked.union)

    def _own_episode(self, episode: Episode) -> Episode:
        made = self._records(episode.session_id).episodes
        same = next((e for e in made if (e.key, e.version) == (episode.key, episode.version)), None)
        return self.episode(structs.replace(same, origin=episode.origin) if same else episode)

    def _own_session(self, session: Session) -> Session:
        stored = self._local.session(session.session_id)
        for made in self._records(session.session_id).sessions:
            # One that turned local-only is sent with an earlier title.
            if stored and (made.session_id, stored.title) == (session.session_id, session.title):
                session = structs.replace(session, title=made.title)
        return masked_session(session, self.redactor)

    def _own_chunk(self, chain: Chain, chunk: Chunk) -> Chunk:
        made = (each for i in chain.session_ids[-1:] for each in self._records(i).chunks)
        return next((c for c in made if (c.chain, c.number) == (chain.id, chunk.number)), chunk)

    def _records(self, session_id: str) -> Batch:
        """Those of the session's family that masking its lines changes."""
        return self._redacted(first) if (first := self._first_of.get(session_id)) else Batch()

    def _redact(self, first: str) -> Batch:
        (family,) = families(self._local, [first])
        return redacted_records(self._local, family, Redaction(self.redactor, ""))[0]

    @cached_property
    def _first_of(self) -> dict[str, str]:
        """For each session with lines to mask, the first session of its family."""
        changing: set[str] = set()
        scrubber = Scrubber(self.redactor)
        for chunk in self._local.chunks_after(self._after):
            plain = archive.unpack(chunk) or b""
            if rewriting.scrubbed(plain, scrubber) != plain and (
                chain := self._local.chain(chunk.chain)
            ):
                changing.update(chain.session_ids)
        found = (family.session_ids for family in families(self._local, changing))
        return {each: ids[0] for ids in found for each in ids}


def masked_sessions(local: SqliteStore) -> set[str]:
    return msgspec.json.decode(local.value(_MASKED) or "[]", type=set[str])


def unmask(local: SqliteStore, session_ids: set[str]) -> None:
    """Let the cards of these sessions go out again, now that they are redacted in the store."""
    _change(local, lambda masked: masked - session_ids)


def _change(local: SqliteStore, change: Callable[[set[str]], set[str]]) -> None:
    if (new := change(old := masked_sessions(local))) != old:
        local.swap(_MASKED, local.value(_MASKED), msgspec.json.encode(sorted(new)).decode())
