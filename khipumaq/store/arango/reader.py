"""The questions that the fleet store answers. Each method's contract is in the Store protocol."""

import heapq
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from datetime import datetime
from functools import partial
from typing import Any, NamedTuple, TypeVar

import msgspec
from msgspec.structs import replace

from khipumaq.errors import FleetError
from khipumaq.model import Card, Chain, Chunk, Episode, Member, Origin, Session
from khipumaq.slices import slices
from khipumaq.store.arango import queries, search
from khipumaq.store.arango.aql import Aql
from khipumaq.store.arango.connection import Ask, Connection, Row
from khipumaq.store.arango.documents import (
    CARD,
    CHAIN,
    CHUNK,
    EPISODE,
    REPLACEMENT,
    SESSION,
    VALUE,
    Kept,
    Kind,
    Replacement,
    digest,
    machine_field,
    origin_key,
    timed,
)
from khipumaq.store.arango.sources import Source
from khipumaq.store.local import Heartbeat
from khipumaq.store.protocol import EVERYTHING, Filter, Match, Scored, Sequel, Stretch, Tally
from khipumaq.store.rules import MAX_REPLACEMENTS
from khipumaq.system.machine import Machine

_EPISODES_PER_PAGE = 200
_CARDS_PER_PAGE = 20_000
_CHUNKS_PER_PAGE = 8
_SESSIONS_PER_QUERY = 100


class _ReadAhead(NamedTuple):
    space: str
    key: str
    episode: Episode | None
    sequel: Sequel | None


class _TermCounts(NamedTuple):
    is_held: bool
    counts: list[tuple[str, int]]


_Any = TypeVar("_Any")
_Build = Callable[[Source], Aql]


class Reader:
    """Reads one collection, all that colleagues share, or both.

    A colleague can write anything into their own collection. So a record from there is theirs
    whatever it says, one that cannot be read is passed over, and no session is put together from
    two collections.
    """

    # One that serves a single question need fetch no episode twice.
    keeps_what_it_reads = True
    # Claims judge an episode by all of it, which would else take another request.
    reads_sequels_whole = False
    # This machine, whose finished episodes need not be read ahead.
    here: tuple[str, ...] = ()

    def __init__(
        self,
        connection: Connection,
        sources: Sequence[Source],
        colleagues: Mapping[str, str] | None = None,
    ) -> None:
        """Take the names of the `colleagues` by their collections."""
        self.connection, self._sources, self._names = connection, sources, colleagues or {}
        self._own = next((each.space.collection for each in sources if not each.is_others), "")
        self.forget_what_was_read()

    def forget_what_was_read(self) -> None:
        # What has been read ahead, by key or by session.
        self._episodes: dict[str, Episode] = {}
        self._missing: set[str] = set()
        self._sequels: dict[str, Sequel] = {}
        self._matches: dict[bytes, list[Scored]] = {}
        self._members: dict[str, list[Member]] = {}
        # The collection in which an episode or a chain was first met, by its key or id.
        self._homes: dict[str, str] = {}
        # The origins that colleagues wrote, by those that are shown in their place.
        self._written: dict[Origin, Origin] = {}
        self._renamed: dict[tuple[str, Origin], Origin] = {}

    def get(self, keys: Sequence[str]) -> dict[str, Episode]:
        found = {key: self._episodes[key] for key in keys if key in self._episodes}
        # What each key that was asked for has led to so far.
        leads = {key: key for key in keys if key not in found and key not in self._missing}
        for _ in range(MAX_REPLACEMENTS):
            if not leads:
                break
            episodes, replaced = self._episodes_or_replacements(list(dict.fromkeys(leads.values())))
            leads = {k: at if at in episodes else replaced.get(at, "") for k, at in leads.items()}
            found |= {key: episodes[at] for key, at in leads.items() if at in episodes}
            leads = {key: at for key, at in leads.items() if at and key not in found}
        if self.keeps_what_it_reads:
            self._episodes |= found
        return {key: found[key] for key in keys if key in found}

    def _episodes_or_replacements(
        self, keys: list[str]
    ) -> tuple[dict[str, Episode], dict[str, str]]:
        stored = partial(self._by_key, EPISODE, list(map(EPISODE.key, keys)))
        replaced = partial(
            self._rows,
            partial(queries.replacements, keys=list(map(REPLACEMENT.key, keys))),
            tuple[str, Replacement, Episode | None],
        )
        self.together([stored, replaced])
        steps = replaced()
        rows = [*stored(), *((space, new) for space, _, new in steps if new)]
        return self._at_home(rows), {step.old: step.new for _, step, _ in reversed(steps)}

    def read_ahead(self, keys: Sequence[str], sequels: bool = False) -> None:
        if not keys:
            return
        stored, is_whole = list(map(EPISODE.key, keys)), self.reads_sequels_whole
        build = partial(search.with_sequels, keys=stored, is_whole=is_whole)
        following = partial(self._rows, build, tuple[str, str, Sequel]) if sequels else list
        self.together([partial(self._episodes_or_replacements, list(keys)), following])
        episodes, replaced = self._episodes_or_replacements(list(keys))
        leads = {key: key if key in episodes else replaced.get(key) for key in keys}
        self._episodes |= {key: episodes[at] for key, at in leads.items() if at in episodes}
        self._missing.update(key for key, at in leads.items() if not at)
        for space, key, sequel in following():
            self._keep_sequel(space, key, sequel)

    def _keep_sequel(self, space: str, key: str, sequel: Sequel) -> None:
        if self._homes.get(key) == space:
            self._sequels[key] = sequel
            whole = [sequel.conclusion, *sequel.turns] if self.reads_sequels_whole else []
            self._episodes |= self._at_home((space, each) for each in whole if each)

    def examples(self, terms: Sequence[str]) -> list[Episode]:
        """Return a few episodes for each of these terms."""
        return [
            e for _, e in self._rows(partial(queries.examples, terms=terms), tuple[str, Episode])
        ]

    def read_session(self, prefix: str) -> None:
        """Fetch the first session whose id starts so, for `members` and `get`."""
        build = partial(queries.whole_session, prefix=prefix)
        rows = self._rows(build, tuple[str, Member, Episode | None])
        if len({(space, member.session_id) for space, member, _ in rows}) == 1:
            self._members[rows[0][1].session_id] = _in_order(member for _, member, _ in rows)
            self._episodes |= self._at_home((space, each) for space, _, each in rows if each)

    def keys(self, prefix: str, limit: int) -> list[str]:
        build = partial(queries.episodes_from, prefix=prefix, limit=limit)
        found = self._at_home(self._rows(build, tuple[str, Episode]))
        self._episodes |= found
        # The server sorts by the rules of a language, and not by bytes.
        return sorted(found)[:limit]

    def episodes(self) -> Iterator[Episode]:
        last = ""
        for order, episode in heapq.merge(*map(self._pages, self._sources), key=lambda r: r[0]):
            if order != last:
                yield episode
            last = order

    def _pages(self, source: Source) -> Iterator[tuple[str, Episode]]:
        after = ""
        while page := self.connection.rows(
            queries.episodes_after(source, after, _EPISODES_PER_PAGE), tuple[Any, str, Any]
        ):
            rows = self._believed(source, page, tuple[str, str, Episode])
            yield from ((order, episode) for _, order, episode in rows)
            after = page[-1][1]

    def around(self, stretches: Sequence[Stretch]) -> list[Episode]:
        build = partial(queries.episodes_around, places=stretches)
        return list(self._at_home(self._rows(build, tuple[str, Episode])).values())

    def members(self, session_id: str) -> list[Member]:
        return self._members.get(session_id) or self._home_and_members(session_id)[1]

    def _home_and_members(self, session_id: str) -> tuple[str, list[Member]]:
        rows = self._rows(partial(queries.members, session_id=session_id), tuple[str, Member])
        home = rows[0][0] if rows else ""
        members = _in_order(member for space, member in rows if space == home)
        self._homes = {member.key: home for member in members} | self._homes
        return home, members

    def shared(self, session_ids: Iterable[str]) -> list[tuple[str, str]]:
        pairs: dict[tuple[str, str], None] = {}
        done, new = set[str](), set(session_ids)
        while new:
            for some in slices(sorted(new), _SESSIONS_PER_QUERY):
                pairs |= dict.fromkeys(self._plain(queries.shared, some, row=tuple[str, str]))
            done |= new
            new = {each for pair in pairs for each in pair} - done
        return list(pairs)

    def sessions(
        self, where: Filter, limit: int, offset: int = 0, prefix: str = ""
    ) -> list[tuple[Session, int]]:
        # A page of two lists is somewhere in the start of each.
        skipped = 0 if self._sources[1:] else offset

        def build(source: Source) -> Aql:
            wanted = offset + limit - skipped
            return queries.sessions(source, self._for(source, where), wanted, skipped, prefix)

        found: dict[str, tuple[Session, int]] = {}
        for space, session, count in self._rows(build, tuple[str, Session, int]):
            name = session.session_id
            if name not in found or space == self._home_and_members(name)[0]:
                found[name] = session, count
        newest_first = sorted(found.values(), key=lambda row: row[0].ended, reverse=True)
        return newest_first[offset - skipped :][:limit]

    def forks(self, session_ids: Sequence[str]) -> list[Session]:
        return [session for _, session in self._tagged(SESSION, session_ids)]

    def count_sessions(self, where: Filter) -> int:
        return self.count_of(SESSION, where)

    def count_of(self, kind: Kind[Kept], where: Filter, but: Machine | None = None) -> int:
        """Count sessions or episodes, perhaps without one machine's."""
        without_machine = machine_field(*but) if but else ""

        def build(source: Source) -> Aql:
            return queries.count_of(source, kind.name, self._for(source, where), without_machine)

        return sum(number for _, rows in self._fetch(build) for number in map(int, rows))

    def chains(self, session_ids: Sequence[str] | None = None) -> list[Chain]:
        """Return all chains, or those of some sessions."""
        rows = self._listed(CHAIN) if session_ids is None else self._tagged(CHAIN, session_ids)
        self._homes = {chain.id: space for space, chain in reversed(rows)} | self._homes
        chains = {chain.id: chain for space, chain in rows if space == self._homes[chain.id]}
        return sorted(chains.values(), key=lambda chain: (chain.modified, chain.id))

    def chunks(self, chain_id: str) -> Iterator[Chunk]:
        rows = self._by_key(CHAIN, [CHAIN.key(chain_id)])
        home = self._homes.get(chain_id) or (rows[0][0] if rows else "")
        count = next((chain.chunks for space, chain in rows if space == home), 0)
        for start in range(0, count, _CHUNKS_PER_PAGE):
            numbers = range(start, min(count, start + _CHUNKS_PER_PAGE))
            page = self._by_key(CHUNK, [CHUNK.key(chain_id, number) for number in numbers])
            if not (own := [chunk for space, chunk in page if space == home]) and self._names:
                # A colleague's chain can name any number.
                return
            yield from sorted(own, key=lambda chunk: chunk.number)

    def match(
        self, match: Match, where: Filter, limit: int, read_ahead: int = 0, sequels: bool = False
    ) -> list[Scored]:
        if not match.wanted and not match.required:
            return []
        ahead = search.Ahead(read_ahead, sequels, self.reads_sequels_whole, self.here)
        name = msgspec.json.encode((match, where, limit, ahead))
        if not (self.keeps_what_it_reads and name in self._matches):
            self._matches[name] = self._best(match, where, limit, ahead)
        return self._matches[name]

    def _best(self, match: Match, where: Filter, limit: int, ahead: search.Ahead) -> list[Scored]:
        hits: dict[str, Scored] = {}
        for source, ((scored, read),) in self._fetch(
            lambda source: search.best(source, match, self._for(source, where), limit, ahead)
        ):
            for space, hit in self._believed(source, scored, tuple[str, Scored]):
                if self._homes.setdefault(hit.key, space) == space:
                    hits[hit.key] = hit
            for space, key, episode, sequel in self._believed(source, read, _ReadAhead):
                self._episodes |= self._at_home([(space, episode)] if episode else [])
                if sequel:
                    self._keep_sequel(space, key, sequel)
        if not self._sources[1:]:
            return list(hits.values())
        return sorted(hits.values(), key=lambda h: (h.score, h.ts, h.number), reverse=True)[:limit]

    def sequels(self, episodes: Sequence[Episode]) -> list[Sequel]:
        own, found = self._own, dict(self._sequels)
        lacking = [(self._homes.get(e.key, own), e) for e in episodes if e.key not in found]

        def build(source: Source) -> Aql:
            there = [each for each in lacking if (each[0] != own) == source.is_others]
            return search.sequels(source, there)

        rows = self._rows(build, tuple[str, str, Sequel]) if lacking else []
        found |= {key: sequel for _, key, sequel in rows}
        return [found.get(episode.key) or Sequel(None, None, []) for episode in episodes]

    def sequel_at_hand(self, key: str) -> Sequel | None:
        """Return an episode's sequel, if `match` has read it ahead."""
        return self._sequels.get(key)

    def together(self, asks: Iterable[Ask]) -> None:
        self.connection.together(asks)

    def count(self, match: Match, where: Filter, limit: int | None = None) -> int:
        if not match.wanted and not match.required:
            return 0
        found = self._fetch(lambda s: search.count(s, match, self._for(s, where), limit))
        total = sum(int(number) for _, (number,) in found)
        return total if limit is None else min(total, limit)

    def vocabulary(
        self, terms: Sequence[str] = (), prefix: str = "", unless: str = ""
    ) -> dict[str, int]:
        found = self._plain(queries.term_counts, terms, prefix, unless, row=_TermCounts)
        if any(is_held for is_held, _ in found):
            return {}
        return dict(sum((Counter(dict(counts)) for _, counts in found), Counter[str]()))

    def origins(self) -> list[Origin]:
        return list(dict.fromkeys(o for _, o in self._rows(queries.origins, tuple[str, Origin])))

    def tally(self, where: Filter = EVERYTHING) -> list[Tally]:
        counts = partial(
            self._rows,
            lambda source: queries.tally(source, self._for(source, where)),
            tuple[str, str, int, str, str],
        )
        self.together([counts, self.origins])
        origins = {
            (space, origin_key(origin if space == self._own else self._written[origin])): origin
            for space, origin in self._rows(queries.origins, tuple[str, Origin])
        }
        rows = (row for row in counts() if row[:2] in origins and all(map(_is_time, row[3:])))
        return [Tally(origins[row[:2]], *row[2:]) for row in rows]

    def activity_counts(self, where: Filter) -> dict[str, int]:
        counts = Counter[str]()
        for source, rows in self._fetch(lambda s: queries.activity_counts(s, self._for(s, where))):
            slots = self._decoded(source, rows, tuple[str, int])
            counts.update({slot: number for slot, number in slots if _is_time(f"{slot}0")})
        return dict(counts)

    def card_versions(self, kind: str, where: Filter, tags: Sequence[str] = ()) -> dict[str, int]:
        found = self._fetch(lambda s: queries.card_versions(s, kind, self._for(s, where), tags))
        rows = [
            row for source, rows in found for row in self._decoded(source, rows, tuple[str, int])
        ]
        return dict(reversed(rows))

    def cards(self, kind: str, ids: Sequence[str]) -> Iterator[Card]:
        for page in slices(ids, _CARDS_PER_PAGE):
            rows = self._by_key(CARD, [CARD.key(kind, card_id) for card_id in page])
            found = {card.id: card for _, card in reversed(rows)}
            yield from (found[card_id] for card_id in page if card_id in found)

    def all_cards(
        self, kind: str, where: Filter, tags: Sequence[str] = (), known: Sequence[Card] = ()
    ) -> list[Card]:
        """Return the cards that `card_versions` lists. Those that are `known` are not fetched."""
        at_hand = {digest(card): card for card in known}
        rows = self._rows(
            lambda source: queries.cards(source, kind, self._for(source, where), tags, [*at_hand]),
            tuple[str, str, Card | None],
        )
        cards = (card or at_hand.get(mark) for _, mark, card in reversed(rows))
        return list({card.id: card for card in cards if card}.values())

    def card_buckets(
        self, kind: str, tags: Sequence[str], but: Machine
    ) -> dict[int, tuple[int, int]]:
        """Sum up the cards of every machine but one, as `sync.pull` does those that it has."""
        sums: dict[int, tuple[int, int]] = {}
        row, machine = tuple[int, int, int], machine_field(*but)
        for bucket, number, total in self._plain(
            queries.card_buckets, kind, tags, machine, row=row
        ):
            before = sums.get(bucket, (0, 0))
            sums[bucket] = before[0] + number, before[1] + total
        return sums

    def cards_in_buckets(
        self,
        kind: str,
        tags: Sequence[str],
        but: Machine,
        buckets: Sequence[int],
        known: Mapping[str, int],
        limit: int,
    ) -> tuple[dict[str, int], list[Card]]:
        """Return the versions of those cards, and the first few whose versions are not known."""
        versions, cards, machine = dict[str, int](), dict[str, Card](), machine_field(*but)
        for source, ((listed, new),) in self._fetch(
            lambda s: queries.cards_in_buckets(s, kind, tags, machine, buckets, known, limit)
        ):
            versions = dict(self._decoded(source, listed, tuple[str, int])) | versions
            cards = {c.id: c for _, c in self._believed(source, new, tuple[str, Card])} | cards
        return versions, [card for card in cards.values() if versions.get(card.id) == card.version]

    def value(self, name: str) -> str | None:
        return next((found.value for _, found in self._by_key(VALUE, [VALUE.key(name)])), None)

    def readable(self, kind: Kind[Kept]) -> list[Kept]:
        """Return the records of a kind that is listed, passing over any that cannot be read."""
        return [record for _, record in self._listed(kind)]

    def _listed(self, kind: Kind[Kept]) -> list[tuple[str, Kept]]:
        build = partial(queries.listed, kind=kind.name)
        # What one machine wrote badly must not keep the others from searching.
        return self._rows(build, _with_space(kind), is_lenient=True)

    def _tagged(self, kind: Kind[Kept], tags: Sequence[str]) -> list[tuple[str, Kept]]:
        build = partial(queries.tagged, kind=kind.name, tags=list(tags))
        return self._rows(build, _with_space(kind), is_lenient=True) if tags else []

    def _by_key(self, kind: Kind[Kept], keys: list[str]) -> list[tuple[str, Kept]]:
        rows = self._rows(partial(queries.by_key, keys=keys), _with_space(kind))
        wanted = set(keys)
        return [row for row in rows if kind.key_of(row[1]) in wanted]

    def _at_home(self, rows: Iterable[tuple[str, Episode]]) -> dict[str, Episode]:
        """Choose one of each key: from where that was first met, or else the first."""
        found: dict[str, Episode] = {}
        for space, episode in rows:
            if self._homes.setdefault(episode.key, space) == space:
                found[episode.key] = episode
        return found

    def _for(self, source: Source, where: Filter) -> Filter:
        """Return the filter in the terms of a source's documents."""
        if not source.is_others:
            return where
        named = (space for space, name in self._names.items() if name == where.person)
        return replace(
            where,
            person=where.person and next(named, "nobody"),
            old_names=(),
            origins=tuple(self._written.get(each, each) for each in where.origins),
            other_than=tuple(self._written.get(each, each) for each in where.other_than),
        )

    def _fetch(self, build: _Build) -> list[tuple[Source, list[Any]]]:
        asks = {s: partial(self.connection.rows, build(s), object) for s in self._sources}
        if self._sources[1:]:
            self.together(asks.values())
        return [(source, ask()) for source, ask in asks.items()]

    def _plain(self, build: Callable[..., Aql], *values: object, row: type[Row]) -> list[Row]:
        found = self._fetch(lambda source: build(source, *values))
        return [each for source, rows in found for each in self._decoded(source, rows, row)]

    def _rows(self, build: _Build, row: type[Row], is_lenient: bool = False) -> list[Row]:
        """Return rows that start with their collection: the asker's own first."""
        found = self._fetch(build)
        return [each for s, rows in found for each in self._believed(s, rows, row, is_lenient)]

    def _decoded(
        self, source: Source, rows: Iterable[object], row: type[Row], is_lenient: bool = False
    ) -> Iterator[Row]:
        for each in rows:
            with suppress(*[FleetError] * (is_lenient or source.is_others)):
                yield self.connection.read(each, row)

    def _believed(
        self, source: Source, rows: Iterable[object], row: type[Row], is_lenient: bool = False
    ) -> Iterator[Row]:
        for each in self._decoded(source, rows, row, is_lenient):
            if not source.is_others:
                yield each
            elif isinstance(each, tuple) and (name := self._names.get(each[0])):
                with suppress(ValueError):
                    yield self._as_of(name, each)

    def _as_of(self, name: str, value: _Any) -> _Any:
        """Return a colleague's value under their name. Raises ValueError if a time is none."""
        if value is None or isinstance(value, str | int):
            return value
        shown: Any = timed(value)
        if isinstance(value, Origin):
            if not (shown := self._renamed.get((name, value))):
                shown = self._renamed[name, value] = replace(value, person=name)
                self._written[shown.without_file()] = value.without_file()
        elif isinstance(value, Heartbeat):
            shown = replace(value, person=name)
        elif isinstance(value, Episode | Session | Chain | Card):
            shown = replace(value, origin=self._as_of(name, value.origin))
        elif isinstance(value, Sequel | _ReadAhead):
            shown = type(shown)(*(self._as_of(name, each) for each in shown))
        elif type(value) in (tuple, list):
            shown = type(shown)(self._as_of(name, each) for each in shown)
        return shown  # type: ignore[no-any-return]


def _is_time(text: str) -> bool:
    with suppress(ValueError):
        return bool(datetime.fromisoformat(text))
    return False


def _with_space(kind: Kind[Kept]) -> type[tuple[str, Kept]]:
    return tuple[str, kind.record]  # type: ignore[name-defined]


def _in_order(members: Iterable[Member]) -> list[Member]:
    return sorted(members, key=lambda member: (member.place, member.key))
