"""Filters and matches as SQL. Every value is bound; terms are quoted for FTS5."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

import msgspec

from khipumaq.model import Origin
from khipumaq.store.protocol import Clause, Filter, Match, Phrase
from khipumaq.store.terms import COLUMNS, ECHO, column_weights

# Set while the index has entries that lead to no episode.
ORPHANS = "index_has_orphans"
_HAS_ORPHANS = f"SELECT 1 FROM meta WHERE name = '{ORPHANS}'"
_OF_SESSION = (
    "SELECT episodes.seq FROM members JOIN episodes USING (key, session_id) WHERE session_id = ?"
)


class Sql(NamedTuple):
    text: str
    values: list[object]


def conditions(where: Filter, earliest: str, latest: str) -> Sql:
    """Build the conditions for a table with an `origin` column, whose rows span the two named
    times.
    """
    of_origin: list[str] = []
    values: list[object] = []
    if where.projects:
        of_origin.append(
            f"(project, repository) IN (VALUES {', '.join(['(?, ?)'] * len(where.projects))})"
        )
        values += [part for pair in where.projects for part in pair]
    for column in ("host", "client"):
        if value := getattr(where, column):
            of_origin.append(f"{column} = ?")
            values.append(value)
    if where.people:
        of_origin.append(f"person IN ({', '.join('?' * len(where.people))})")
        values += where.people
    for operator, origins in (("IN", where.origins), ("NOT IN", where.other_than)):
        if origins:
            of_origin.append(f"body {operator} (SELECT value FROM json_each(?))")
            values.append(_bodies(origins))
    tests = (
        [f"origin IN (SELECT id FROM origins WHERE {' AND '.join(of_origin)})"] if values else []
    )
    for test, value in (
        (f"{latest} >= ?", where.since),
        (f"{earliest} < ?", where.until),
        ("session_id = ?", where.session_id),
        ("session_id != ?", where.without),
        *(
            (
                f"session_id {test} (SELECT value FROM json_each(?))",
                msgspec.json.encode(ids).decode(),
            )
            for test, ids in (("IN", where.sessions), ("NOT IN", where.other_sessions))
            if ids
        ),
    ):
        if value:
            tests.append(test)
            values.append(value)
    return Sql(" AND ".join(tests) or "1", values)


def parts(origins: Sequence[Origin], other_than: Sequence[Origin]) -> Sql:
    given = "(SELECT id FROM origins WHERE body IN (SELECT value FROM json_each(?)))"
    return Sql(
        "SELECT members.session_id, key FROM episodes CROSS JOIN members USING (key)"
        f" WHERE episodes.origin IN {given} AND members.session_id NOT IN"
        f" (SELECT session_id FROM sessions WHERE origin IN {given})",
        [_bodies(origins), _bodies(other_than)],
    )


def _bodies(origins: Sequence[Origin]) -> str:
    return msgspec.json.encode([msgspec.json.encode(each).decode() for each in origins]).decode()


def matching(match: Match, where: Filter) -> Sql:
    """Build the query for the `seq` of each matching episode."""
    columns = match.columns or [column for column in COLUMNS if column != ECHO]
    parts = [_within(columns, any_of(match.wanted + match.required))]
    # Each mention of a phrase is a pass over its episodes, and a lone clause has had one.
    if len(match.wanted + match.required) > 1:
        parts += (_within(match.columns, any_of([clause])) for clause in match.required)
    expression = " AND ".join(parts)
    if match.excluded:
        expression = f"({expression}) NOT {any_of(match.excluded)}"
    tests, values = ["search MATCH ?"], list[object]([expression])
    if where.session_id:
        # Its episodes mostly lie together, and the index can skip to them.
        for test, end in ((">=", "min"), ("<=", "max")):
            tests.append(f"search.rowid {test} (SELECT ifnull({end}(seq), 0) FROM ({_OF_SESSION}))")
            values.append(where.session_id)
    if where != Filter(without=where.without):
        allowed = conditions(where, "ts", "ts")
        return Sql(
            "SELECT seq FROM search CROSS JOIN episodes ON seq = search.rowid"
            f" WHERE {' AND '.join(tests)} AND {allowed.text}",
            [*values, *allowed.values],
        )
    # Looking up each match's episode takes longer than finding the matches.
    tests.append(f"(NOT EXISTS ({_HAS_ORPHANS}) OR +rowid IN (SELECT seq FROM episodes))")
    if where.without:
        tests.append(f"+rowid NOT IN ({_OF_SESSION})")
        values.append(where.without)
    return Sql(f"SELECT rowid AS seq FROM search WHERE {' AND '.join(tests)}", values)


def scores(match: Match, among: Sql, limit: int) -> Sql:
    """Build the query for the highest scores among some episodes, each with its `seq`."""
    weights = list(column_weights(match.weights).values())
    # With the `+`, SQLite scans the index once; without, it would ask it again for every row.
    return Sql(
        f"SELECT -bm25(search{', ?' * len(weights)}) AS score, rowid FROM search"
        f" WHERE search MATCH ? AND +rowid IN ({among.text})"
        " ORDER BY score DESC, rowid DESC LIMIT ?",
        [*weights, _within(match.columns, _scoring(match)), *among.values, limit],
    )


def newest(among: Sql, limit: int) -> Sql:
    """Build a query like that of `scores` for the newest, whose scores are 0."""
    return Sql(
        f"SELECT 0.0, seq FROM episodes WHERE seq IN ({among.text})"
        " ORDER BY ts DESC, number DESC LIMIT ?",
        [*among.values, limit],
    )


def holders(match: Match) -> list[Sql]:
    """Build, for each phrase that counts for a score, the query for the episodes that hold it."""
    clauses = match.wanted + match.required + match.hints
    return [
        Sql("SELECT rowid AS seq FROM search(?)", [_within(match.columns, _quoted(phrase))])
        for phrase in dict.fromkeys(phrase for clause in clauses for phrase in clause)
    ]


# The fields of `Scored`, from a score and a `seq`.
SCORED = (
    "SELECT key, turn, ts, session_id, agent_id, number, NOT EXISTS (SELECT 1 FROM episodes"
    " AS later WHERE turn = episodes.turn AND number > episodes.number), ?"
    " FROM episodes WHERE seq = ?"
)
LAST_OF_TURN = "SELECT key FROM episodes WHERE turn = ? ORDER BY number DESC LIMIT 1"
TURNS_OF_SESSION = (
    "SELECT min(ts), min(number), turn FROM members CROSS JOIN episodes USING (key, session_id)"
    " WHERE session_id = ? AND episodes.agent_id = '' GROUP BY turn ORDER BY 1, 2"
)


def _scoring(match: Match) -> str:
    """Build the expression to score by.

    It has each phrase once, since BM25 counts every mention.
    """
    phrases = [phrase for clause in match.required for phrase in clause]
    if match.wanted or match.hints or len(set(phrases)) < len(phrases):
        return any_of(match.wanted + match.required + match.hints)
    # This scores as the other does, and passes over far fewer episodes.
    return " AND ".join(any_of([clause]) for clause in match.required)


def card_versions(kind: str, where: Filter, tags: Sequence[str]) -> Sql:
    allowed = conditions(where, "ts", "ts")
    text = f"SELECT id, version FROM cards WHERE {allowed.text}"
    if not tags:
        return Sql(f"{text} AND kind = ?", [*allowed.values, kind])
    tagged = "SELECT card FROM json_each(?) CROSS JOIN tags ON tag = value"
    values = [*allowed.values, kind, msgspec.json.encode(tags).decode()]
    return Sql(f"{text} AND +kind = ? AND row IN ({tagged})", values)


def _within(columns: Sequence[str], expression: str) -> str:
    return f"({{{' '.join(columns)}}} : ({expression}))" if columns else expression


def any_of(clauses: Iterable[Clause]) -> str:
    phrases = dict.fromkeys(phrase for clause in clauses for phrase in clause)
    return f"({' OR '.join(map(_quoted, phrases))})"


def _quoted(phrase: Phrase) -> str:
    words = " ".join(phrase.terms).replace('"', '""')
    return f'"{words}"{"*" if phrase.prefix else ""}'
