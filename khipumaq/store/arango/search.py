"""Matches and filters as ArangoSearch. A `Match` means here what it does in SQLite."""

from collections.abc import Iterable, Iterator, Sequence
from typing import Any, NamedTuple

from khipumaq.model import Episode
from khipumaq.store.arango.aql import Aql
from khipumaq.store.arango.documents import milliseconds, origin_key, project_field
from khipumaq.store.arango.schema import ANALYZER
from khipumaq.store.arango.sources import Source
from khipumaq.store.protocol import NEXT_TURNS, SEQUEL_LENGTH, Clause, Filter, Match, Phrase
from khipumaq.store.terms import COLUMNS, ECHO, column_weights

_IS_HERE = "[{0}.origin.host, {0}.origin.machine_id] == @here"


class Ahead(NamedTuple):
    """How many of the best matches are read, and whether with their sequels, whole or cut."""

    episodes: int
    sequels: bool
    is_whole: bool
    # The host and id of the machine that asks, which is not sent what it has.
    here: tuple[str, ...] = ()


def filter_tests(
    source: Source, where: Filter, earliest: str, latest: str
) -> tuple[list[str], dict[str, Any]]:
    """Build the conditions on documents `d` that span the two named times, for FILTER or SEARCH."""
    possible = {
        "projects": ("d.project IN", [project_field(*pair) for pair in where.projects]),
        "host": ("d.host ==", where.host),
        "client": ("d.client ==", where.client),
        # A colleague is known by their collection, whatever its documents say.
        "person": ("d.space IN" if source.is_others else "d.person IN", where.people),
        "origins": ("d.origin IN", [origin_key(origin) for origin in where.origins]),
        "other_than": ("d.origin NOT IN", [origin_key(origin) for origin in where.other_than]),
        "session_id": ("d.session_id ==", where.session_id),
        "sessions": ("d.session_id IN", list(where.sessions)),
        "without": ("d.session_id !=", where.without),
        "other_sessions": ("d.session_id NOT IN", list(where.other_sessions)),
        "since": (f"d.{latest} >=", where.since and milliseconds(where.since)),
        "until": (f"d.{earliest} <", where.until and milliseconds(where.until)),
    }
    used = {name: (test, value) for name, (test, value) in possible.items() if value or value == 0}
    tests = [f"{test} @{name}" for name, (test, _) in used.items()]
    return tests, {name: value for name, (_, value) in used.items()}


def best(source: Source, match: Match, where: Filter, limit: int, ahead: Ahead) -> Aql:
    """Build the query for one row: the best matches, and the first ones' records and sequels."""
    search = _Search(source, match, where)
    if match.newest_first:
        expression, order = search.conditions(), "LET score = 0 SORT d.ts DESC, d.number DESC"
    else:
        # Whatever a SEARCH tests adds to the score, unless it is boosted by nothing.
        expression = f"{search.scored()} AND BOOST({search.conditions()}, 0)"
        order = "LET score = BM25(d) SORT score DESC, d.ts DESC, d.key"
    hits = (
        f"{source.found('d', expression + search.exclusions())} {order} LIMIT {search.bind(limit)}"
        f" {source.first_written('d')}"
        " RETURN {space: d.space, key: d.key, turn: d.turn, ts: d.ts, session_id: d.session_id,"
        " agent_id: d.agent_id, number: d.number, score}"
    )
    later = source.each("e", "e.turn == h.turn", "e.number > h.number", beside="h")
    episode = source.each("d", "d.key == h.key", 'd.type == "episode"', beside="h")
    sequel = _sequel(source, ahead.is_whole) if ahead.sequels else "null"
    read = (
        f"(FOR h IN hits LIMIT @read_ahead {episode} LET sequel = {sequel}"
        f' LET holds = {_IS_HERE.format("d.record")} AND d.record.response != ""'
        f" LET knows = holds AND (LENGTH(sequel[2]) == 0 OR {_IS_HERE.format('sequel[2][-1]')})"
        " RETURN [d.space, d.key, holds ? null : d.record, knows ? null : sequel])"
    )
    return source.query(
        f"LET hits = ({hits})"
        f" LET scored = (FOR h IN hits LET later = ({later} LIMIT 1 RETURN 1) RETURN [h.space,"
        " [h.key, h.turn, h.ts, h.session_id, h.agent_id, h.number, LENGTH(later) == 0, h.score]])"
        f" RETURN [scored, {read if ahead.episodes else '[]'}]",
        search.values
        | {"read_ahead": ahead.episodes, "here": () if source.is_others else ahead.here},
    )


def sequels(source: Source, episodes: Sequence[tuple[str, Episode]]) -> Aql:
    """Build the query for the sequels of episodes, each given with its collection."""
    places = [
        {"space": space, "key": e.key, "session_id": e.session_id}
        | {"turn": e.turn, "time": milliseconds(e.ts), "number": e.number}
        for space, e in episodes
    ]
    text = f"FOR d IN @places RETURN [d.space, d.key, {_sequel(source)}]"
    return source.query(text, {"places": places})


def with_sequels(source: Source, keys: Sequence[str], is_whole: bool) -> Aql:
    """Build the query for the sequels of episodes, by the keys of their documents."""
    loop = source.each("d", "d._key IN @keys")
    text = f"{loop} RETURN [d.space, d.key, {_sequel(source, is_whole)}]"
    return source.query(text, {"keys": keys})


def _sequel(source: Source, is_whole: bool = False) -> str:
    """Return the fields of `Sequel`, for an episode `d`."""
    cut = (
        'MERGE(UNSET(last.record, "reasoning", "steps"),'
        f" {{user_message: LEFT(last.record.user_message, {SEQUEL_LENGTH}),"
        f" response: LEFT(last.record.response, {SEQUEL_LENGTH})}})"
    )

    def end_of_turn(of: str) -> str:
        return (
            f"FIRST({source.each('last', f'last.turn == {of}.turn', beside='d')}"
            f" SORT last.number DESC LIMIT 1 RETURN {'last.record' if is_whole else cut})"
        )

    session = source.each("s", "s.session_id == d.session_id", 's.type == "session"', beside="d")
    opening = ("p.session_id == d.session_id", 'p.type == "episode"', "p.opens == true")
    return (
        f"[FIRST({session} LIMIT 1 RETURN s.record), {end_of_turn('d')},"
        f" ({source.each('p', *opening, 'p.time >= d.time', beside='d')}"
        " FILTER (p.time > d.time OR p.number > d.number) AND p.turn != d.turn"
        f" SORT p.time, p.number LIMIT {NEXT_TURNS} RETURN {end_of_turn('p')})]"
    )


def count(source: Source, match: Match, where: Filter, limit: int | None) -> Aql:
    search = _Search(source, match, where)
    loop = source.counted("d", search.conditions() + search.exclusions())
    stop = "" if limit is None else f"LIMIT {search.bind(limit)} "
    return source.query(f"{loop} {stop}COLLECT WITH COUNT INTO number RETURN number", search.values)


class _Search:
    def __init__(self, source: Source, match: Match, where: Filter) -> None:
        self._match = match
        self._filters, self.values = filter_tests(source, where, "time", "time")
        self._names: dict[str, str] = {}

    def bind(self, value: object) -> str:
        name = self._names.setdefault(repr(value), f"v{len(self._names)}")
        self.values[name] = value
        return f"@{name}"

    def scored(self) -> str:
        match = self._match
        weights = column_weights(match.weights)
        boosted = (
            f"BOOST({self._any_in([column], match.wanted + match.required + match.hints)},"
            f" {self.bind(weights[column])})"
            for column in match.columns or COLUMNS
        )
        return _of_terms(" OR ".join(boosted))

    def conditions(self) -> str:
        match = self._match
        columns = match.columns or [column for column in COLUMNS if column != ECHO]
        held = [self._any_in(columns, match.wanted + match.required)]
        held += (self._any_in(match.columns or COLUMNS, [clause]) for clause in match.required)
        return " AND ".join([_of_terms(" AND ".join(held)), *self._filters])

    def exclusions(self) -> str:
        excluded = self._match.excluded
        return f" AND NOT {_of_terms(self._any_in(COLUMNS, excluded))}" if excluded else ""

    def _any_in(self, columns: Iterable[str], clauses: Iterable[Clause]) -> str:
        phrases = list(dict.fromkeys(phrase for clause in clauses for phrase in clause))
        # A group for each column, since the server limits how deep a chain of ORs may be.
        groups = (" OR ".join(self._tests(f"d.{column}", phrases)) for column in columns)
        return f"(({') OR ('.join(groups)}))"

    def _tests(self, field: str, phrases: list[Phrase]) -> Iterator[str]:
        if words := [p.terms[0] for p in phrases if len(p.terms) == 1 and not p.prefix]:
            yield f"{field} IN {self.bind(words)}"
        for phrase in phrases:
            *start, last = phrase.terms
            if start and phrase.prefix:
                parts = f"{self.bind(' '.join(start))}, 0, {{STARTS_WITH: [{self.bind(last)}]}}"
                yield f'PHRASE({field}, {parts}, "{ANALYZER}")'
            elif start:
                yield f'PHRASE({field}, {self.bind(" ".join(phrase.terms))}, "{ANALYZER}")'
            elif phrase.prefix:
                yield f"STARTS_WITH({field}, {self.bind(last)})"


def _of_terms(expression: str) -> str:
    return f'ANALYZER({expression}, "{ANALYZER}")'
