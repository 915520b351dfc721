"""Masks what is sent by today's rules, since it may have been stored under earlier ones."""

from collections.abc import Callable
from functools import cached_property

import msgspec
from msgspec import structs

from khipumaq.config import Settings
from khipumaq.ingest import archive, rewriting
from khipumaq.ingest.scrub import Scrubber
from khipumaq.model import NOTE, Batch, Card, Chain, Chunk, Episode
from khipumaq.redaction import Redactor
from khipumaq.redaction.masking import masked_card, masked_episode, masked_origin, masked_session
from khipumaq.store.sqlite import SqliteStore

# The named value that lists the sessions whose cards stay here until `redact` has run. A card holds
# stems and pieces of the words, which no rule could find.
_MASKED = "masked_sessions"


class Mask:
    def __init__(self, local: SqliteStore, settings: Settings) -> None:
        self._local, self._settings = local, settings
        self._masked = masked_sessions(local)

    @cached_property
    def redactor(self) -> Redactor:
        return Redactor(self._settings)

    def batch(self, batch: Batch) -> Batch:
        chains = {chain.id: chain for chain in batch.chains}
        chunks = [self._chunk(chains[chunk.chain], chunk) for chunk in batch.chunks]
        episodes = list(map(self.episode, batch.episodes))
        for old, new in zip(batch.episodes, episodes, strict=True):
            self._masked.update([old.session_id] if new != old else [])
        cards = [card for card in batch.cards if card.session_id not in self._masked]
        return structs.replace(
            batch,
            episodes=episodes,
            sessions=[masked_session(session, self.redactor) for session in batch.sessions],
            chains=list(map(self.chain, batch.chains)),
            chunks=chunks,
            cards=list(map(self.card, cards)),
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

    def _chunk(self, chain: Chain, chunk: Chunk) -> Chunk:
        plain = archive.unpack(chunk)
        if plain is None or self.lines(chunk) == plain:
            return chunk
        # Its keys depend on the chunks before it.
        before = (each for each in self._local.chunks(chain.id) if each.number < chunk.number)
        chunks = (archive.unpack(each) or b"" for each in (*before, chunk))
        for clean in rewriting.rewritten(chain, chunks, Scrubber(self.redactor)):
            plain = clean
        return archive.chunk_of(chain.id, chunk.number, plain)


def masked_sessions(local: SqliteStore) -> set[str]:
    return msgspec.json.decode(local.value(_MASKED) or "[]", type=set[str])


def unmask(local: SqliteStore, session_ids: set[str]) -> None:
    """Let the cards of these sessions go out again, now that they are redacted in the store."""
    _change(local, lambda masked: masked - session_ids)


def _change(local: SqliteStore, change: Callable[[set[str]], set[str]]) -> None:
    if (new := change(old := masked_sessions(local))) != old:
        local.swap(_MASKED, local.value(_MASKED), msgspec.json.encode(sorted(new)).decode())
