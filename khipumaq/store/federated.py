"""Reads the fleet store together with this machine's own."""

import heapq
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import cached_property, partial
from itertools import islice
from statistics import median
from typing import TYPE_CHECKING

import msgspec
from msgspec import structs

from khipumaq.model import Card, Episode, Member, Origin, Session
from khipumaq.slices import slices
from khipumaq.store.cards import is_pulled_whole
from khipumaq.store.protocol import (
    EVERYTHING,
    Filter,
    Match,
    Phrase,
    Readable,
    Scored,
    Sequel,
    Stretch,
    Tally,
)
from khipumaq.store.sqlite import SqliteStore

if TYPE_CHECKING:
    from khipumaq.store.arango import Reader

_CARDS_AT_ONCE = 20_000
_EPISODES_AT_ONCE = 1000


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

    What this machine has comes from its own copy, sent or not, unless another machine had it
    first or has gone on with it. Nothing local-only is named to the fleet store, unless it has
    that already.
    """

    def __init__(
        self, fleet: "Reader", local: SqliteStore, is_private: Callable[[Origin], bool]
    ) -> None:
        self._fleet, self._local = fleet, local
        fleet.here = local.push_state().machine
        self._covered = covered = CoveredSessions(local, is_private)
        self._private = covered.origins
        # What was pushed before its project became local-only is there too, and out of date.
        self._stale = {origin.without_places() for origin in covered.from_start}
        self._covers = is_private
        self._fleets_own: list[Origin] | None = None
        self._versions: dict[tuple[str, str], int] = {}
        # A question that is rehearsed asks the same several times.
        self._own: dict[str, Episode | None] = {}
        self._own_hits: dict[bytes, list[Scored]] = {}

    def get(self, keys: Sequence[str]) -> dict[str, Episode]:
        found = self._own_copies(keys)
        for key, theirs in self._fleet.get(self._unsettled(keys, found)).items():
            own = found.get(key)
            is_first = own and own.session_id in self._copies and theirs.version == own.version
            if not own or is_first or theirs.key != own.key or theirs.version > own.version:
                found[key] = theirs
        return {key: found[key] for key in keys if key in found}

    def read_ahead(self, keys: Sequence[str], sequels: bool = False) -> None:
        self._fleet.read_ahead(self._unsettled(keys, self._own_copies(keys)), sequels)

    def keys(self, prefix: str, limit: int) -> list[str]:
        theirs = [] if self._is_secret(prefix) else self._fleet.keys(prefix, limit)
        return sorted({*theirs, *self._local.keys(prefix, limit)})[:limit]

    def episodes(self) -> Iterator[Episode]:
        theirs = (
            episode
            for episode in self._fleet.episodes()
            if not (self._is_private(episode.origin) or self._local.has_or_had(episode.key))
        )
        return heapq.merge(theirs, self._own_episodes(), key=lambda episode: episode.ts)

    def _own_episodes(self) -> Iterator[Episode]:
        episodes = self._local.episodes()
        while page := list(islice(episodes, _EPISODES_AT_ONCE)):
            newer = self.get([episode.key for episode in page if not self._is_settled(episode)])
            self._own = {}
            yield from (now for each in page if (now := newer.get(each.key, each)).key == each.key)

    def around(self, stretches: Sequence[Stretch]) -> list[Episode]:
        own = {episode.key: episode for episode in self._local.around(stretches)}
        asked = [each for each in stretches if not self._is_private_session(each.session_id)]
        theirs = self._fleet.around(asked) if asked else []
        return [*own.values(), *(e for e in theirs if not self._local.has_or_had(e.key))]

    def members(self, session_id: str) -> list[Member]:
        own = self._local.members(session_id)
        last = self._own_copies([member.key for member in own[-1:]]).values()
        if any(self._is_private(episode.origin) for episode in last):
            return own
        joined = {member.key: member for member in self._fleet.members(session_id) + own}
        # The fleet store may still have an open end that has been finished here.
        only_there = sorted(joined.keys() - {member.key for member in own}) if own else []
        for key, current in self._own_copies(only_there).items():
            if current.key != key:
                del joined[key]
        return sorted(joined.values(), key=lambda member: (member.place, member.key))

    def sessions(
        self, where: Filter, limit: int, offset: int = 0, prefix: str = ""
    ) -> list[tuple[Session, int]]:
        own = self._local.sessions(where, offset + limit, 0, prefix)
        # An id is asked for as it is, so that it can be asked before the origins are known.
        asked = (None if self._is_secret(prefix) else where) if prefix else self._of_fleet(where)
        rows = self._fleet.sessions(asked, offset + limit, 0, prefix) if asked else []
        found = {s.session_id: (s, n) for s, n in rows if not self._is_private(s.origin)}
        for session, count in own:
            theirs = found.get(session.session_id)
            if self._is_behind(session, theirs[0] if theirs else None):
                continue
            found[session.session_id] = session, count
        newest_first = sorted(found.values(), key=lambda row: row[0].session_id)
        newest_first.sort(key=lambda row: row[0].ended, reverse=True)
        return newest_first[offset : offset + limit]

    def _is_behind(self, own: Session, theirs: Session | None) -> bool:
        """Whether another machine has gone on with a session, or has sent what it is a copy of."""
        if own.session_id in self._unsent or self._is_private(own.origin):
            return False
        is_copy = own.origin.imported or own.has_imports
        is_later = theirs and (theirs.ended > own.ended or own.session_id in self._copies)
        return is_copy or bool(is_later)

    def count_sessions(self, where: Filter) -> int:
        covered = self._covered
        sessions = map(self._local.session, covered.parts.keys() - set(covered.whole_sessions))
        # The fleet store has only the start of one that became local-only.
        begun = tuple(sorted(s.session_id for s in sessions if s and self._is_private(s.origin)))
        return sum(store.count_sessions(part) for store, part in self._parts(where, begun))

    def match(
        self, match: Match, where: Filter, limit: int, read_ahead: int = 0, sequels: bool = False
    ) -> list[Scored]:
        if (name := msgspec.json.encode((match, where, limit))) not in self._own_hits:
            self._own_hits[name] = self._local.match(match, where, limit)
        own, asked = self._own_hits[name], self._of_fleet(where)
        if not asked:
            return own
        theirs = partial(self._fleet.match, match, asked, limit, read_ahead, sequels)
        ahead = partial(self.read_ahead, [hit.key for hit in own[:read_ahead]], sequels)
        self.together([theirs, ahead])
        ahead()
        rate = _exchange_rate(found := theirs(), own)
        hits = {hit.key: hit.scoring(hit.score * rate) for hit in own}
        others = [hit for hit in found if hit.key not in hits]
        # Where this machine has the whole episode, its own copy says what matches.
        at_hand = self._own_copies([hit.key for hit in others])
        hits |= {
            h.key: h for h in others if not (h.key in at_hand and self._is_settled(at_hand[h.key]))
        }
        return sorted(hits.values(), key=lambda h: (h.score, h.ts, h.number), reverse=True)[:limit]

    def sequels(self, episodes: Sequence[Episode]) -> list[Sequel]:
        """Return this machine's own, unless the fleet store has been found to have more."""
        own = [episode for episode in episodes if self._local.has_episode(episode.key)]
        found = dict(zip((each.key for each in own), self._local.sequels(own), strict=True))
        for episode in own:
            theirs = self._fleet.sequel_at_hand(episode.key)
            if theirs and len(theirs.turns) > len(found[episode.key].turns):
                found[episode.key] = theirs
        others = [episode for episode in episodes if episode.key not in found]
        found |= zip((each.key for each in others), self._fleet.sequels(others), strict=True)
        return [found[episode.key] for episode in episodes]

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
        theirs = self._fleet.vocabulary(terms, prefix, unless)
        if unless and self._own_terms(self._local.vocabulary([unless])):
            return {}
        # Without a count, it cannot be told whether the fleet store has `unless`.
        own = self._local.vocabulary(terms, prefix) if theirs or not unless else {}
        return self._own_terms({t: n for t, n in own.items() if t not in theirs}) | theirs

    def _own_terms(self, counts: dict[str, int]) -> dict[str, int]:
        """Return the counts of those terms that are in more than local-only episodes."""
        public = Filter(other_than=self._private)
        return {
            term: count
            for term, count in counts.items()
            if not self._private or self._local.count(Match(((Phrase((term,)),),)), public, 1)
        }

    def origins(self) -> list[Origin]:
        return list(dict.fromkeys([*self._in_fleet(), *self._local.origins()]))

    def tally(self, where: Filter = EVERYTHING) -> list[Tally]:
        return [row for store, part in self._parts(where) for row in store.tally(part)]

    def activity_counts(self, where: Filter) -> dict[str, int]:
        return sum(
            (Counter(store.activity_counts(part)) for store, part in self._parts(where)), Counter()
        )

    def card_versions(self, kind: str, where: Filter, tags: Sequence[str] = ()) -> dict[str, int]:
        """Return the cards' versions, with all of this machine's own, sent or not."""
        own, pulled = self._local.card_versions(kind, where, tags), self._local.pulled(kind)
        if pulled and is_pulled_whole(kind):
            self._versions |= {(kind, card_id): version for card_id, version in own.items()}
            return own
        own = {card_id: version for card_id, version in own.items() if card_id not in pulled}
        asked = self._of_fleet(where)
        shared = self._fleet.card_versions(kind, asked, tags) if asked else {}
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
        return self._of_fleet(where) is not None

    def _in_fleet(self) -> list[Origin]:
        if self._fleets_own is None:
            self._fleets_own = self._fleet.origins()
        return self._fleets_own

    @cached_property
    def _unsent(self) -> set[str]:
        """The sessions of which the fleet store lacks something that it is to get."""
        local = self._local
        waiting = local.outbox.waiting_sessions(local.push_state().unsent)
        return {each for each in waiting if not self._is_private_session(each)}

    @cached_property
    def _copies(self) -> set[str]:
        return set(self._local.push_state().copies)

    def _is_settled(self, episode: Episode) -> bool:
        """Whether no other machine's episode can take its place."""
        is_finished = episode.response and not (episode.is_outline or episode.stands_in_for)
        return bool(is_finished) and episode.session_id not in self._copies

    def _own_copies(self, keys: Sequence[str]) -> dict[str, Episode]:
        new = [key for key in keys if key not in self._own]
        self._own |= dict.fromkeys(new) | self._local.get(new)
        return {key: episode for key in keys if (episode := self._own[key])}

    def _unsettled(self, keys: Sequence[str], own: dict[str, Episode]) -> list[str]:
        """Return the keys for which the fleet store may have more than this machine."""
        return [
            key
            for key in keys
            if not (key in own and self._is_settled(own[key])) and not self._is_secret(key)
        ]

    def _is_secret(self, name: str) -> bool:
        """Whether it is the key of a local-only episode, or the id of such a session."""
        episode = self._own_copies([name]).get(name) if self._private else None
        return self._is_private(episode.origin) if episode else self._is_private_session(name)

    def _is_private(self, origin: Origin) -> bool:
        if not self._private:
            return False
        return (plain := origin.without_file()) in self._stale or plain in self._private

    def _is_private_session(self, session_id: str) -> bool:
        session = self._local.session(session_id) if self._private else None
        return session is not None and self._is_private(session.origin)

    def _of_fleet(self, where: Filter) -> Filter | None:
        """Return the filter as the fleet store may hear it, or None if it has nothing there."""
        remote = structs.replace(where, other_sessions=())
        if not (self._private or where.other_than):
            return remote
        unwanted = self._stale.union(where.other_than)
        stale = tuple(origin for origin in self._in_fleet() if origin in unwanted)
        shared = (origin for origin in self._in_fleet() if origin not in self._stale)
        known = {(origin.project, origin.repository) for origin in shared}
        projects = tuple(pair for pair in where.projects if pair in known or not self._private)
        sessions = tuple(each for each in where.sessions if not self._began_privately(each))
        if (where.projects and not projects) or (where.sessions and not sessions):
            return None
        return structs.replace(remote, other_than=stale, projects=projects, sessions=sessions)

    def _began_privately(self, session_id: str) -> bool:
        session = self._local.session(session_id) if self._private else None
        return session is not None and self._is_private(session.origin.without_places())

    def _parts(self, where: Filter, begun: tuple[str, ...] = ()) -> list[tuple[Readable, Filter]]:
        """Return the stores to count in and what to count in each, so that nothing counts twice."""
        if not (asked := self._of_fleet(where)):
            return [(self._local, where)]
        unsent, public = tuple(sorted(self._unsent)), where.other_than + self._private
        parts: list[tuple[Readable, Filter, object]] = [
            (self._fleet, structs.replace(asked, other_sessions=unsent + begun), True),
            (self._local, structs.replace(where, origins=self._private), self._private),
            (self._local, structs.replace(where, sessions=unsent, other_than=public), unsent),
        ]
        return [(store, part) for store, part, has_any in parts if has_any]


def _exchange_rate(theirs: list[Scored], own: list[Scored]) -> float:
    """Return the factor between the two stores' scores, from the episodes that both have scored."""
    scores = {hit.key: hit.score for hit in theirs}
    if rates := [scores[hit.key] / hit.score for hit in own if hit.key in scores and hit.score]:
        return median(rates)
    return theirs[0].score / own[0].score if theirs and own and own[0].score else 1.0
