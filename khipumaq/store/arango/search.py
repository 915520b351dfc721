"""Matches and filters as ArangoSearch. A `Match` means here what it does in SQLite."""

from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from khipumaq.model import Episode
from khipumaq.store.arango.connection import Aql
from khipumaq.store.arango.documents import milliseconds, origin_key, project_field
from khipumaq.store.arango.schema import ANALYZER, EPISODES, SESSIONS, VIEW
from khipumaq.store.protocol import NEXT_TURNS, SEQUEL_LENGTH, Clause, Filter, Match, Phrase
from khipumaq.store.terms import COLUMNS, ECHO, column_weights

_END_OF_TURN = (
    "FIRST(FOR last IN @@episodes FILTER last.turn == %s.turn SORT last.number DESC LIMIT 1"
    ' RETURN MERGE(UNSET(last.record, "reasoning", "steps"), {'
    f"user_message: LEFT(last.record.user_message, {SEQUEL_LENGTH}),"
    f" response: LEFT(last.record.response, {SEQUEL_LENGTH})}}))"
)
# The fields of `Sequel`, for an episode `d`.
_SEQUEL = (
    "[FIRST(FOR s IN @@sessions FILTER s.session_id == d.session_id LIMIT 1 RETURN s.record),"
    f" {_END_OF_TURN % 'd'},"
    " (FOR p IN @@episodes FILTER p.session_id == d.session_id AND p.opens == true"
    " AND p.time >= d.time AND (p.time > d.time OR p.number > d.number) AND p.turn != d.turn"
    f" SORT p.time, p.number LIMIT {NEXT_TURNS} RETURN {_END_OF_TURN % 'p'})]"
)
_COLLECTIONS = {"@episodes": EPISODES, "@sessions": SESSIONS}


def filter_tests(where: Filter, earliest: str, latest: str) -> tuple[list[str], dict[str, Any]]:
    """Build the conditions on documents `d` that span the two named times, for FILTER or SEARCH."""
    possible = {
        "projects": ("d.project IN", [project_field(*pair) for pair in where.projects]),
        "host": ("d.host ==", where.host),
        "client": ("d.client ==", where.client),
        "person": ("d.person ==", where.person),
        "origins": ("d.origin IN", [origin_key(origin) for origin in where.origins]),
        "other_than": ("d.origin NOT IN", [origin_key(origin) for origin in where.other_than]),
        "session_id": ("d.session_id ==", where.session_id),
        "without": ("d.session_id !=", where.without),
        "other_sessions": ("d.session_id NOT IN", list(where.other_sessions)),
        "since": (f"d.{latest} >=", where.since and milliseconds(where.since)),
        "until": (f"d.{earliest} <", where.until and milliseconds(where.until)),
    }
    used = {name: (test, value) for name, (test, value) in possible.items() if value or value == 0}
    tests = [f"{test} @{name}" for name, (test, _) in used.items()]
    return tests, {name: value for name, (_, value) in used.items()}


def best(match: Match, where: Filter, limit: int, read_ahead: int) -> Aql:
    """Build the query for one row: the best matches, and the first ones' records and sequels."""
    search = _Search(match, where)
    if match.newest_first:
        expression, order = search.conditions(), "LET score = 0 SORT d.ts DESC, d.number DESC"
    else:
        # Whatever a SEARCH tests adds to the score, unless it is boosted by nothing.
        expression = f"{search.scored()} AND BOOST({search.conditions()}, 0)"
        order = "LET score = BM25(d) SORT score DESC, d.ts DESC, d.key"
    found = search.query(
        expression + search.exclusions(),
        f"{order} LIMIT {search.bind(limit)} RETURN {{key: d.key, turn: d.turn, ts: d.ts,"
        " session_id: d.session_id, agent_id: d.agent_id, number: d.number, score}",
    )
    later = "FOR e IN @@episodes FILTER e.turn == h.turn AND e.number > h.number LIMIT 1 RETURN 1"
    return Aql(
        f"LET hits = ({found.text})"
        f" LET scored = (FOR h IN hits LET later = ({later})"
        " RETURN [h.key, h.turn, h.ts, h.session_id, h.agent_id, h.number, LENGTH(later) == 0,"
        " h.score])"
        " LET read = (FOR h IN hits LIMIT @read_ahead FOR d IN @@episodes"
        f" FILTER d.turn == h.turn AND d.number == h.number AND d.key == h.key"
        f" RETURN [d.record, {_SEQUEL}])"
        " RETURN [scored, read]",
        found.values | _COLLECTIONS | {"read_ahead": read_ahead},
    )


def sequels(episodes: Sequence[Episode]) -> Aql:
    places = [
        {"session_id": e.session_id, "turn": e.turn, "time": milliseconds(e.ts), "number": e.number}
        for e in episodes
    ]
    return Aql(f"FOR d IN @places RETURN {_SEQUEL}", _COLLECTIONS | {"places": places})


def count(match: Match, where: Filter, limit: int | None) -> Aql:
    search = _Search(match, where)
    stop = "" if limit is None else f"LIMIT {search.bind(limit)} "
    return search.query(
        search.conditions() + search.exclusions(),
        f"{stop}COLLECT WITH COUNT INTO number RETURN number",
    )


class _Search:
    def __init__(self, match: Match, where: Filter) -> None:
        self._match = match
        self._filters, self._values = filter_tests(where, "time", "time")
        self._names: dict[str, str] = {}

    def bind(self, value: object) -> str:
        name = self._names.setdefault(repr(value), f"v{len(self._names)}")
        self._values[name] = value
        return f"@{name}"

    def query(self, expression: str, rest: str) -> Aql:
        # By default the server multiplies an AND of ORs out, which takes longer than the search.
        options = '{conditionOptimization: "none"}'
        text = f"FOR d IN @@view SEARCH {expression} OPTIONS {options} {rest}"
        return Aql(text, self._values | {"@view": VIEW})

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
