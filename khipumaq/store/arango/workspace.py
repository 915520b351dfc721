"""The tables that `rules.py` works on, held in memory until their changes are sent."""

from collections.abc import Collection
from typing import Any

from msgspec import structs

from khipumaq.model import Batch, Card, Chain, Chunk, Episode, Member, Session, Tombstone
from khipumaq.store.arango import documents
from khipumaq.store.arango.connection import Connection
from khipumaq.store.arango.documents import Replacement
from khipumaq.store.arango.table import Table
from khipumaq.store.terms import Analyzer


class Workspace:
    def __init__(self, connection: Connection) -> None:
        self._tombstones = Table(connection, documents.TOMBSTONE)
        self._origins = Table(connection, documents.ORIGIN)
        self.episodes = Table(connection, documents.EPISODE)
        self._replaced = Table(connection, documents.REPLACEMENT)
        self._members = Table(connection, documents.MEMBER)
        self._sessions = Table(connection, documents.SESSION)
        self._chains = Table(connection, documents.CHAIN)
        self._chunks = Table(connection, documents.CHUNK)
        self._cards = Table(connection, documents.CARD)
        # Written in this order and removed in the reverse, so that wherever the sending stops,
        # what is left leads the same batch to the rest.
        self._tables: list[Table[Any]] = [
            *(self._tombstones, self._origins, self.episodes, self._replaced),
            *(self._members, self._sessions, self._chains, self._chunks, self._cards),
        ]

    def tombstones_for(self, batch: Batch) -> list[Tombstone]:
        """Return the batch's own, and the stored ones of sessions that it names."""
        named = [episode.session_id for episode in batch.episodes]
        named += (member.session_id for member in batch.members)
        named += (session.session_id for session in batch.sessions)
        named += (session_id for chain in batch.chains for session_id in chain.session_ids)
        named += (card.session_id for card in batch.cards if card.session_id)
        self._tombstones.load(named, batch.tombstones)
        return [*batch.tombstones, *filter(None, map(self._tombstones.get, dict.fromkeys(named)))]

    def load(self, batch: Batch) -> None:
        """Read ahead, in a few queries, what the rules will ask for."""
        forgotten = [tombstone.session_id for tombstone in batch.tombstones]
        older = [
            key for episode in batch.episodes for key in (*episode.replaces, episode.twin) if key
        ]
        older += (each.key for each in batch.retired)
        older += (episode.stands_in_for for episode in batch.episodes if episode.stands_in_for)
        open_ends = [episode.key for episode in batch.episodes if not episode.response]
        self.episodes.load([*older, *(member.key for member in batch.members)], batch.episodes)
        self._replaced.load(older + open_ends)
        self._members.load(like=batch.members)
        self._sessions.load(like=batch.sessions)
        self._chains.load(like=batch.chains)
        self._chunks.load(like=batch.chunks)
        self._cards.load(like=batch.cards)

        self.episodes.load_with("session_id", forgotten)
        self._members.load_with("session_id", forgotten)
        self._cards.load_with("session_id", forgotten)
        self._chains.load_with("session_ids", forgotten, is_list=True)
        to_forget = (e.key for each in forgotten for e in self.episodes_of_session(each))
        self._members.load_with("key", [*to_forget, *filter(self.has_episode, older)])

    def send(self, analyzer: Analyzer) -> bool:
        """Send the changes.

        Returns False if it stopped because the rules must be applied again to what is stored now.
        """
        origins = {episode.origin.without_file() for episode in self.episodes.at_hand()}
        self._origins.load(like=origins)
        for origin in origins:
            self._origins.set(origin)
        refused = len(self.episodes.refused)
        for table in self._tables:
            # An open end must not give way to an episode that the server would not take.
            if not table.send_writes(analyzer) or len(self.episodes.refused) > refused:
                return False
        if self._replaced.refused or self._members.refused:
            # Nor before what leads from it to its replacement is there.
            return True
        return all(table.send_removals() for table in reversed(self._tables))

    def withdraw(self, tombstone: Tombstone) -> None:
        """Take out of a session that stays just what came from the tombstone's sources."""
        session_id, sources = tombstone.session_id, tombstone.sources or ()
        for episode in self.episodes_of_session(session_id):
            if episode.origin.fingerprint() in sources:
                self.remove_episode(episode)
                for member in self.members_of_episode(episode.key):
                    self.remove_member(member)
        for chain in self.chains_of_session(session_id):
            if chain.origin.fingerprint() in sources:
                self.remove_chain(chain.id)
        self.withdraw_cards(session_id, sources)

    def withdraw_cards(self, session_id: str, sources: Collection[str]) -> None:
        """Remove the session's cards that were derived from the files with these fingerprints."""
        for card in self._cards.having("session_id", session_id):
            if card.origin.fingerprint() in sources:
                self._cards.remove(card.kind, card.id)

    def start_over(self) -> None:
        for table in self._tables:
            table.start_over()
        # A machine that forgets removes origins that it finds unused, as a new one is at first.
        self._origins.read_again()

    def count_changed(self) -> int:
        return sum(table.changed for table in self._tables)

    def refusals(self) -> list[str]:
        return [reason for table in self._tables for reason in table.refused.values()]

    def is_forgotten(self, session_id: str) -> bool:
        return self._tombstones.get(session_id) is not None

    def add_tombstone(self, tombstone: Tombstone) -> None:
        if not self.is_forgotten(tombstone.session_id):
            # It is applied again by other machines, who would not send those episodes anew.
            self._tombstones.set(structs.replace(tombstone, spoiled=()))

    def episode(self, key: str) -> Episode | None:
        return self.episodes.get(key)

    def has_episode(self, key: str) -> bool:
        return self.episodes.get(key) is not None

    def episodes_of_turn(self, turn: str) -> list[Episode]:
        return self.episodes.having("turn", turn)

    def episodes_of_session(self, session_id: str) -> list[Episode]:
        return self.episodes.having("session_id", session_id)

    def add_episode(self, episode: Episode) -> None:
        self.episodes.set(episode)

    def remove_episode(self, episode: Episode) -> None:
        self.episodes.remove(episode.key)

    def replacement(self, old: str) -> str | None:
        found = self._replaced.get(old)
        return found.new if found else None

    def add_replacement(self, old: str, new: str) -> None:
        if not self._replaced.get(old):
            self._replaced.set(Replacement(old, new))

    def members_of_episode(self, key: str) -> list[Member]:
        return self._members.having("key", key)

    def members_of_session(self, session_id: str) -> list[Member]:
        return self._members.having("session_id", session_id)

    def remove_member(self, member: Member) -> None:
        self._members.remove(member.session_id, member.key)

    def add_member(self, member: Member, may_move: bool) -> None:
        stored = self._members.get(member.session_id, member.key)
        if not stored or (may_move and member.place < stored.place):
            self._members.set(member)

    def session(self, session_id: str) -> Session | None:
        return self._sessions.get(session_id)

    def set_session(self, session: Session) -> None:
        self._sessions.set(session)

    def remove_session(self, session_id: str) -> None:
        self._sessions.remove(session_id)

    def chain(self, chain_id: str) -> Chain | None:
        return self._chains.get(chain_id)

    def chains_of_session(self, session_id: str) -> list[Chain]:
        return self._chains.having("session_ids", session_id, is_list=True)

    def set_chain(self, chain: Chain) -> None:
        self._chains.set(chain)

    def remove_chain(self, chain_id: str) -> None:
        if chain := self._chains.get(chain_id):
            self._chains.remove(chain_id)
            for number in range(chain.chunks):
                self._chunks.remove(chain_id, number)

    def add_chunk(self, chunk: Chunk) -> None:
        if self._chains.get(chunk.chain) and not self._chunks.get(chunk.chain, chunk.number):
            self._chunks.set(chunk)

    def replace_chunk(self, chunk: Chunk) -> None:
        if self._chunks.get(chunk.chain, chunk.number):
            self._chunks.set(chunk)

    def card(self, kind: str, card_id: str) -> Card | None:
        return self._cards.get(kind, card_id)

    def set_card(self, card: Card) -> None:
        self._cards.set(card)

    def remove_cards(self, session_id: str) -> None:
        for card in self._cards.having("session_id", session_id):
            self._cards.remove(card.kind, card.id)
