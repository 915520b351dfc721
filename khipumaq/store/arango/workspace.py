"""The tables that `rules.py` works on, held in memory until their changes are sent."""

from collections.abc import Collection, Sequence
from functools import partial
from typing import Any

from msgspec import structs

from khipumaq.model import Batch, Card, Chain, Chunk, Episode, Member, Session, Tombstone
from khipumaq.store.arango import documents, sending
from khipumaq.store.arango.connection import Ask, Connection
from khipumaq.store.arango.documents import Document, Replacement
from khipumaq.store.arango.spaces import Space
from khipumaq.store.arango.table import Table
from khipumaq.store.terms import Analyzer

# A document that is to go: its table, its key, and the revision that it was read at.
Removal = tuple[Table[Any], str, str | None]


class Workspace:
    def __init__(self, connection: Connection, space: Space) -> None:
        self._connection, self._space = connection, space
        self._tombstones = Table(connection, Space(space.tombstones), documents.TOMBSTONE)
        self._origins = Table(connection, space, documents.ORIGIN)
        self.episodes = Table(connection, space, documents.EPISODE)
        self._replaced = Table(connection, space, documents.REPLACEMENT)
        self._members = Table(connection, space, documents.MEMBER)
        self.sessions = Table(connection, space, documents.SESSION)
        self._chains = Table(connection, space, documents.CHAIN)
        self._chunks = Table(connection, space, documents.CHUNK)
        self._cards = Table(connection, space, documents.CARD)
        # Written in this order and removed in the reverse, so that wherever the sending stops,
        # what is left leads the same batch to the rest.
        self._tables: list[Table[Any]] = [
            *(self._tombstones, self._origins, self.episodes, self._replaced),
            *(self._members, self.sessions, self._chains, self._chunks, self._cards),
        ]

    def asks(self, batch: Batch) -> list[Ask]:
        """Return what reads ahead all that the rules are likely to ask for."""
        older = [
            key for episode in batch.episodes for key in (*episode.replaces, episode.twin) if key
        ]
        older += (each.key for each in batch.retired)
        older += (episode.stands_in_for for episode in batch.episodes if episode.stands_in_for)
        open_ends = [episode.key for episode in batch.episodes if not episode.response]
        named = [*older, *(member.key for member in batch.members)]
        origins = [episode.origin.without_file() for episode in batch.episodes]
        return [
            partial(self._tombstones.load, _sessions_named(batch), batch.tombstones),
            partial(self._origins.load, like=origins),
            partial(self.episodes.load, named, batch.episodes),
            partial(self._replaced.load, older + open_ends),
            partial(self._members.load, like=batch.members),
            partial(self._members.load_with, "key", older),
            partial(self.sessions.load, like=batch.sessions),
            partial(self._chains.load, like=batch.chains),
            partial(self._chunks.load, like=batch.chunks),
            partial(self._cards.load, like=batch.cards),
        ]

    def tombstones_for(self, batch: Batch) -> list[Tombstone]:
        """Return the batch's own, and the stored ones of sessions that it names."""
        return [*batch.tombstones, *filter(None, map(self._tombstones.get, _sessions_named(batch)))]

    def load_sessions(self, session_ids: Sequence[str]) -> None:
        """Read ahead all that belongs to these sessions, but their chunks."""
        tables: list[Table[Any]] = [self.episodes, self._members, self._cards]
        asks: list[Ask] = [partial(t.load_with, "session_id", session_ids) for t in tables]
        asks.append(partial(self._chains.load_with, "session_ids", session_ids))
        asks.append(partial(self.sessions.load, session_ids))
        self._connection.together(asks)
        for ask in asks:
            ask()
        keys = (episode.key for each in session_ids for episode in self.episodes_of_session(each))
        self._members.load_with("key", keys)

    def write(self, analyzer: Analyzer) -> tuple[bool, list[Removal]]:
        """Send what is new or changed. Returns whether there was any, and what can now go."""
        origins = {episode.origin.without_file() for episode in self.episodes.at_hand()}
        self._origins.load(like=origins)
        for origin in origins:
            self._origins.set(origin)
        # A shared collection's tombstones are its owner's other collection's to write.
        tables = [table for table in self._tables if table.collection == self._space.collection]
        sent = [(table, document) for table in tables for document in table.to_write(analyzer)]
        removals = [(t, *each) for t in reversed(tables) for each in t.to_remove().items()]
        if sent:
            results = sending.write(self._connection, self._space.collection, [d for _, d in sent])
            for (table, document), result in zip(sent, results, strict=True):
                if result.is_written:
                    table.note_written(document)
                elif result.refusal:
                    table.refused[document["_key"]] = result.refusal
            if not all(result.is_written for result in results):
                return True, self._leading_nowhere(sent)
        # An open end must not give way before what leads from it to its replacement is there.
        return bool(sent), [] if self._replaced.refused or self._members.refused else removals

    def _leading_nowhere(self, sent: list[tuple[Table[Any], Document]]) -> list[Removal]:
        """Return what was just written for an episode that the server has never taken."""
        refused = {d["_key"] for _, d in sent if d["edition"] == 1} & self.episodes.refused.keys()
        return [(table, d["_key"], None) for table, d in sent if d.get("target") in refused]

    def withdraw(self, session_id: str, sources: Collection[str] | None = None) -> None:
        """Take out of a session what came from the files with these fingerprints, or all of it.

        It leaves no tombstone.
        """
        for episode in self.episodes_of_session(session_id):
            if sources is None or episode.origin.fingerprint() in sources:
                self.remove_episode(episode)
                for member in self.members_of_episode(episode.key):
                    self.remove_member(member)
        for chain in self.chains_of_session(session_id):
            if sources is None or chain.origin.fingerprint() in sources:
                self.remove_chain(chain.id)
        self.withdraw_cards(session_id, sources)
        if sources is None:
            for member in self.members_of_session(session_id):
                self.remove_member(member)
            self.remove_session(session_id)

    def withdraw_cards(self, session_id: str, sources: Collection[str] | None) -> None:
        """Remove the session's cards that were derived from those files."""
        for card in self._cards.having("session_id", session_id):
            if sources is None or card.origin.fingerprint() in sources:
                self._cards.remove(card.kind, card.id)

    def withdraw_records(self, batch: Batch) -> None:
        """Remove the batch's cards and chains, which belong to no session."""
        for card in batch.cards:
            if self._cards.get(card.kind, card.id):
                self._cards.remove(card.kind, card.id)
        for chain in batch.chains:
            self.remove_chain(chain.id)

    def records_of(self, session_ids: Sequence[str]) -> Batch:
        """Return all that belongs to these sessions, but their chunks."""
        self.load_sessions(session_ids)
        chains = {c.id: c for each in session_ids for c in self.chains_of_session(each)}
        return Batch(
            episodes=[e for each in session_ids for e in self.episodes_of_session(each)],
            members=[m for each in session_ids for m in self.members_of_session(each)],
            sessions=list(filter(None, map(self.session, session_ids))),
            chains=list(chains.values()),
            cards=[card for each in session_ids for card in self._cards.having("session_id", each)],
        )

    def start_over(self) -> None:
        for table in self._tables:
            table.start_over()

    @property
    def history(self) -> list[tuple[object, bool]]:
        """The sessions and episodes that came (True) or went."""
        return [*self.sessions.history, *self.episodes.history]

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
        return self.sessions.get(session_id)

    def set_session(self, session: Session) -> None:
        self.sessions.set(session)

    def remove_session(self, session_id: str) -> None:
        self.sessions.remove(session_id)

    def chain(self, chain_id: str) -> Chain | None:
        return self._chains.get(chain_id)

    def chains_of_session(self, session_id: str) -> list[Chain]:
        return self._chains.having("session_ids", session_id)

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


def _sessions_named(batch: Batch) -> list[str]:
    named = [episode.session_id for episode in batch.episodes]
    named += (member.session_id for member in batch.members)
    named += (session.session_id for session in batch.sessions)
    named += (session_id for chain in batch.chains for session_id in chain.session_ids)
    named += (card.session_id for card in batch.cards if card.session_id)
    return list(dict.fromkeys(named))
