"""Puts redacted records in the place of the stored ones, the same way in every store.

`rules.py` merges two records with one key, which would keep the very text that is to go.
"""

from msgspec import structs

from khipumaq.model import Batch
from khipumaq.store.rules import Tables


def overwrite(batch: Batch, tables: Tables) -> None:
    """Replace the batch's records where they are stored, and add none."""
    for episode in batch.episodes:
        # A later version has come since this one was read.
        if (stored := tables.episode(episode.key)) and stored.version == episode.version:
            tables.remove_episode(stored)
            tables.add_episode(episode)
    for session in batch.sessions:
        if now := tables.session(session.session_id):
            tables.set_session(structs.replace(session, ended=max(session.ended, now.ended)))
    for chain in batch.chains:
        if header := tables.chain(chain.id):
            tables.set_chain(structs.replace(header, origin=chain.origin, redacted=chain.redacted))
    for chunk in batch.chunks:
        tables.replace_chunk(chunk)
    for card in batch.cards:
        if (note := tables.card(card.kind, card.id)) and note.version == card.version:
            tables.set_card(card)
