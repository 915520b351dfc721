"""The questions that the fleet store answers. Each method's contract is in the Store protocol."""

from collections.abc import Callable, Iterable, Iterator, Sequence

from khipumaq.model import Card, Chain, Chunk, Episode, Member, Origin, Session
from khipumaq.slices import slices
from khipumaq.store.arango import documents, queries, schema, search
from khipumaq.store.arango.connection import Connection
from khipumaq.store.arango.table import Table
from khipumaq.store.protocol import EVERYTHING, Filter, Match, Scored, Sequel, Tally
from khipumaq.store.rules import MAX_REPLACEMENTS

_EPISODES_PER_PAGE = 200
_CARDS_PER_PAGE = 500


class Reader:
    def __init__(self, connection: Connection) -> None:
        self.connection = connection
        # What `match` has read ahead, by key.
        self._ahead: dict[str, tuple[Episode, Sequel]] = {}

    def get(self, keys: Sequence[str]) -> dict[str, Episode]:
        episodes = Table(self.connection, documents.EPISODE)
        replaced = Table(self.connection, documents.REPLACEMENT)
        found = {key: self._ahead[key][0] for key in keys if key in self._ahead}
        # What each key that was asked for has led to so far.
        leads = {key: key for key in keys if key not in found}
        for _ in range(MAX_REPLACEMENTS):
            episodes.load(leads.values())
            found |= {key: episode for key, at in leads.items() if (episode := episodes.get(at))}
            leads = {key: at for key, at in leads.items() if key not in found}
            replaced.load(leads.values())
            leads = {key: step.new for key, at in leads.items() if (step := replaced.get(at))}
        return {key: found[key] for key in keys if key in found}

    def keys(self, prefix: str, limit: int) -> list[str]:
        # The server sorts by the rules of a language, and not by bytes.
        return sorted(self.connection.rows(queries.keys_from(prefix, limit), str))

    def episodes(self) -> Iterator[Episode]:
        after = ""
        while page := self.connection.rows(
            queries.episodes_after(after, _EPISODES_PER_PAGE), tuple[str, Episode]
        ):
            yield from (episode for _, episode in page)
            after = page[-1][0]

    def members(self, session_id: str) -> list[Member]:
        members = Table(self.connection, documents.MEMBER).having("session_id", session_id)
        return sorted(members, key=lambda member: (member.place, member.key))

    def shared(self) -> list[tuple[str, str]]:
        return self.connection.rows(queries.SHARED, tuple[str, str])

    def sessions(
        self, where: Filter, limit: int, offset: int = 0, prefix: str = ""
    ) -> list[tuple[Session, int]]:
        query = queries.sessions(where, limit, offset, prefix)
        return self.connection.rows(query, tuple[Session, int])

    def count_sessions(self, where: Filter) -> int:
        return self.connection.one(queries.count_sessions(where), int)

    def chains(self) -> list[Chain]:
        chains = self.connection.rows(queries.records(schema.CHAINS), Chain)
        return sorted(chains, key=lambda chain: (chain.modified, chain.id))

    def chunks(self, chain_id: str) -> Iterator[Chunk]:
        chain = Table(self.connection, documents.CHAIN).get(chain_id)
        for number in range(chain.chunks if chain else 0):
            if chunk := Table(self.connection, documents.CHUNK).get(chain_id, number):
                yield chunk

    def match(self, match: Match, where: Filter, limit: int, read_ahead: int = 0) -> list[Scored]:
        if not match.wanted and not match.required:
            return []
        query = search.best(match, where, limit, read_ahead)
        hits, read = self.connection.one(query, tuple[list[Scored], list[tuple[Episode, Sequel]]])
        self._ahead |= {episode.key: (episode, sequel) for episode, sequel in read}
        return hits

    def sequels(self, episodes: Sequence[Episode]) -> list[Sequel]:
        if all(episode.key in self._ahead for episode in episodes):
            return [self._ahead[episode.key][1] for episode in episodes]
        return self.connection.rows(search.sequels(episodes), Sequel)

    def together(self, asks: Iterable[Callable[[], object]]) -> None:
        self.connection.together(asks)

    def count(self, match: Match, where: Filter, limit: int | None = None) -> int:
        if not match.wanted and not match.required:
            return 0
        return self.connection.one(search.count(match, where, limit), int)

    def vocabulary(
        self, terms: Sequence[str] = (), prefix: str = "", unless: str = ""
    ) -> dict[str, int]:
        query = queries.term_counts(terms, prefix, unless)
        return dict(self.connection.rows(query, tuple[str, int]))

    def origins(self) -> list[Origin]:
        return self.connection.rows(queries.USED_ORIGINS, Origin)

    def tally(self, where: Filter = EVERYTHING) -> list[Tally]:
        rows = self.connection.rows(queries.tally(where), tuple[str, int, str, str])
        origins = {documents.origin_key(origin): origin for origin in self.origins()}
        return [Tally(origins[row[0]], *row[1:]) for row in rows if row[0] in origins]

    def activity_counts(self, where: Filter) -> dict[str, int]:
        return dict(self.connection.rows(queries.activity_counts(where), tuple[str, int]))

    def card_versions(self, kind: str, where: Filter, tags: Sequence[str] = ()) -> dict[str, int]:
        return dict(self.connection.rows(queries.card_versions(kind, where, tags), tuple[str, int]))

    def cards(self, kind: str, ids: Sequence[str]) -> Iterator[Card]:
        for page in slices(ids, _CARDS_PER_PAGE):
            table = Table(self.connection, documents.CARD)
            table.load_identities((kind, card_id) for card_id in page)
            yield from filter(None, (table.get(kind, card_id) for card_id in page))

    def value(self, name: str) -> str | None:
        found = Table(self.connection, documents.VALUE).get(name)
        return found.value if found else None
