"""Reads the fleet store together with the projects that only this machine has."""

import heapq
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import cached_property
from itertools import compress
from operator import not_
from statistics import median

from msgspec import structs

from khipumaq.model import Card, Episode, Member, Origin, Session
from khipumaq.slices import slices
from khipumaq.store.protocol import EVERYTHING, Filter, Match, Readable, Scored, Sequel, Tally
from khipumaq.store.sqlite import SqliteStore

_SAMPLE = 50
_CARDS_AT_ONCE = 500


class CoveredSessions:
    """The sessions that a rule covers: from their start, or in part if they went to such a folder
    later.
    """

    def __init__(self, local: SqliteStore, covers: Callable[[Origin], bool]) -> None:
        self._local = local
        self.origins = tuple(filter(covers, local.own_origins()))
        # Those that are covered by where their sessions began.
        self.from_start = tuple(each for each in self.origins if covers(each.without_places()))

    @cached_property
    def parts(self) -> dict[str, set[str]]:
        """The keys of the covered episodes of each session that began elsewhere."""
        return self._local.parts_from(self.origins, self.from_start) if self.origins else {}

    @cached_property
    def keys(self) -> set[str]:
        return set().union(*self.parts.values())

    @cached_property
    def whole_sessions(self) -> tuple[str, ...]:
        """The sessions among `parts` of which nothing else is left."""
        members = self._local.members
        return tuple(i for i, keys in self.parts.items() if len(keys) == len(members(i)))


class FederatedReader:
    """Reads the fleet store and the local one as one.

    Nothing of a local-only project is named to the fleet store, unless it has that already.

    A key or a session that the fleet store lacks is looked for here, since it may be on its way.
    """

    def __init__(
        self, fleet: Readable, local: SqliteStore, is_private: Callable[[Origin], bool]
    ) -> None:
        self._fleet, self._local = fleet, local
        self._covered = covered = CoveredSessions(local, is_private)
        self._private = covered.origins
        # What was pushed before its project became local-only is there too, and out of date.
        self._stale = {origin.without_places() for origin in covered.from_start}
        self._covers = is_private
        self._fleets_own: list[Origin] | None = None
        self._versions: dict[tuple[str, str], int] = {}

    def get(self, keys: Sequence[str]) -> dict[str, Episode]:
        own = self._local.get(keys)
        private = {key: episode for key, episode in own.items() if self._is_private(episode.origin)}
        found = own | self._fleet.get([key for key in keys if key not in private])
        return {key: found[key] for key in keys if key in found}

    def keys(self, prefix: str, limit: int) -> list[str]:
        return sorted({*self._fleet.keys(prefix, limit), *self._local.keys(prefix, limit)})[:limit]

    def episodes(self) -> Iterator[Episode]:
        if not self._private:
            return self._fleet.episodes()
        return heapq.merge(
            (episode for episode in self._fleet.episodes() if not self._has_privately(episode)),
            (episode for episode in self._local.episodes() if self._is_private(episode.origin)),
            key=lambda episode: episode.ts,
        )

    def members(self, session_id: str) -> list[Member]:
        own = self._local.members(session_id)
        last = self._local.get([member.key for member in own[-1:]]).values()
        if any(self._is_private(episode.origin) for episode in last):
            return own
        joined = {member.key: member for member in own + self._fleet.members(session_id)}
        if own:
            # The fleet store may still have an open end that has been finished here.
            only_there = sorted(joined.keys() - {member.key for member in own})
            for key, current in self._local.get(only_there).items():
                if current.key != key:
                    del joined[key]
        return sorted(joined.values(), key=lambda member: (member.place, member.key))

    def sessions(
        self, where: Filter, limit: int, offset: int = 0, prefix: str = ""
    ) -> list[tuple[Session, int]]:
        own = self._local.sessions(where, limit, offset, prefix) if prefix else []
        if any(s.session_id == prefix and self._is_private(s.origin) for s, _ in own):
            return own
        parts = self._parts_for_sessions(where)
        if len(parts) == 1:
            rows = parts[0][0].sessions(parts[0][1], limit, offset, prefix)
        else:
            pages = (store.sessions(part, offset + limit, 0, prefix) for store, part in parts)
            distinct = {row[0].session_id: row for page in pages for row in page}
            newest_first = sorted(distinct.values(), key=lambda row: row[0].ended, reverse=True)
            rows = newest_first[offset : offset + limit]
        return rows or own

    def count_sessions(self, where: Filter) -> int:
        return sum(store.count_sessions(part) for store, part in self._parts_for_sessions(where))

    def match(self, match: Match, where: Filter, limit: int, read_ahead: int = 0) -> list[Scored]:
        ranked = [store.match(match, part, limit, read_ahead) for store, part in self._parts(where)]
        if len(ranked) < 2 or not all(ranked):
            return next(filter(None, ranked), [])
        shared, private = ranked
        rate = self._exchange_rate(shared, self._local.match(match, where, _SAMPLE))
        hits = {hit.key: hit for hit in shared}
        hits |= {hit.key: hit._replace(score=hit.score * rate) for hit in private}
        return sorted(hits.values(), key=lambda h: (h.score, h.ts, h.number), reverse=True)[:limit]

    def sequels(self, episodes: Sequence[Episode]) -> list[Sequel]:
        """Return the sequels from the fleet store, but this machine's own where that has less."""
        is_own = [self._has_privately(e) or e.session_id in self._covered.parts for e in episodes]
        own = iter(self._local.sequels(list(compress(episodes, is_own))))
        shared = iter(self._fleet.sequels(list(compress(episodes, map(not_, is_own)))))
        return [next(own if each else shared) for each in is_own]

    def together(self, asks: Iterable[Callable[[], object]]) -> None:
        self._fleet.together(asks)

    def count(self, match: Match, where: Filter, limit: int | None = None) -> int:
        total = sum(store.count(match, part, limit) for store, part in self._parts(where))
        return total if limit is None else min(total, limit)

    def vocabulary(
        self, terms: Sequence[str] = (), prefix: str = "", unless: str = ""
    ) -> dict[str, int]:
        """Count terms, without the local-only ones: a word offered as a spelling would be sent as a
        query.
        """
        return self._fleet.vocabulary(terms, prefix, unless)

    def origins(self) -> list[Origin]:
        own = filter(self._is_private, self._local.origins()) if self._private else ()
        return list(dict.fromkeys([*self._in_fleet(), *own]))

    def tally(self, where: Filter = EVERYTHING) -> list[Tally]:
        shared = [row for row in self._fleet.tally(where) if row.origin not in self._stale]
        own = self._local.tally(where) if self._private else []
        return shared + [row for row in own if row.origin in self._private]

    def activity_counts(self, where: Filter) -> dict[str, int]:
        return sum(
            (Counter(store.activity_counts(part)) for store, part in self._parts(where)), Counter()
        )

    def card_versions(self, kind: str, where: Filter, tags: Sequence[str] = ()) -> dict[str, int]:
        """Return the cards' versions, with all of this machine's own, sent or not."""
        own = self._local.card_versions(kind, where, tags)
        for card_id in self._local.pulled(kind):
            own.pop(card_id, None)
        store, part = self._parts(where)[0]
        shared = self._fleet.card_versions(kind, part, tags) if store is self._fleet else {}
        card_versions = shared | {i: max(version, shared.get(i, 0)) for i, version in own.items()}
        self._versions |= {(kind, card_id): version for card_id, version in card_versions.items()}
        return card_versions

    def cards(self, kind: str, ids: Sequence[str]) -> Iterator[Card]:
        """Yield the cards.

        One that `card_versions` has shown to be up to date here is not fetched.
        """
        for page in slices(ids, _CARDS_AT_ONCE):
            found = {card.id: card for card in self._local.cards(kind, page)}
            to_fetch = [i for i in page if i not in found or self._may_be_stale(found[i])]
            for card in self._fleet.cards(kind, to_fetch):
                if card.id not in found or card.version > found[card.id].version:
                    found[card.id] = card
            yield from (found[card_id] for card_id in page if card_id in found)

    def _may_be_stale(self, card: Card) -> bool:
        is_current = self._versions.get((card.kind, card.id)) == card.version
        return not is_current and not self._covers(card.origin)

    def value(self, name: str) -> str | None:
        return self._local.value(name)

    def asks_fleet(self, where: Filter) -> bool:
        """Whether anything within this filter is the fleet store's to answer."""
        return self._parts(where)[0][0] is self._fleet

    def _in_fleet(self) -> list[Origin]:
        if self._fleets_own is None:
            self._fleets_own = self._fleet.origins()
        return self._fleets_own

    def _is_private(self, origin: Origin) -> bool:
        if not self._private:
            return False
        return (plain := origin.without_file()) in self._stale or plain in self._private

    def _has_privately(self, episode: Episode) -> bool:
        own = self._local.get([episode.key]).values() if self._private else ()
        return any(self._is_private(each.origin) for each in (episode, *own))

    def _parts(self, where: Filter) -> list[tuple[Readable, Filter]]:
        """Return the stores to ask, the fleet's first, and what to ask each for."""
        if not (self._private or where.other_than):
            return [(self._fleet, where)]
        unwanted = self._stale.union(where.other_than)
        stale = tuple(origin for origin in self._in_fleet() if origin in unwanted)
        remote = structs.replace(where, other_than=stale, other_sessions=())
        if not self._private:
            return [(self._fleet, remote)]
        local = (self._local, structs.replace(where, origins=self._private))
        shared = (origin for origin in self._in_fleet() if origin not in self._stale)
        known = {(origin.project, origin.repository) for origin in shared}
        projects = tuple(pair for pair in where.projects if pair in known)
        if where.projects and not projects:
            return [local]
        return [(self._fleet, structs.replace(remote, projects=projects)), local]

    def _parts_for_sessions(self, where: Filter) -> list[tuple[Readable, Filter]]:
        """Choose the stores for a list of sessions.

        The fleet store has only the start of one that became local-only.
        """
        covered, parts = self._covered, self._parts(where)
        sessions = map(self._local.session, covered.parts.keys() - set(covered.whole_sessions))
        begun = tuple(s.session_id for s in sessions if s and self._is_private(s.origin))
        return [
            (store, structs.replace(part, other_sessions=begun) if store is self._fleet else part)
            for store, part in parts
        ]

    @staticmethod
    def _exchange_rate(shared: list[Scored], own: list[Scored]) -> float:
        """Return the factor between the two stores' scores, from the episodes that both have
        scored.
        """
        scores = {hit.key: hit.score for hit in shared}
        rates = [scores[hit.key] / hit.score for hit in own if hit.key in scores and hit.score]
        if rates:
            return median(rates)
        return shared[0].score / own[0].score if own and own[0].score else 1.0
