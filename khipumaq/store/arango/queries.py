"""The AQL. Every value is bound, and only `search.py` puts a query together from parts."""

from collections.abc import Sequence

from khipumaq.store.arango.connection import Aql
from khipumaq.store.arango.schema import ANALYZER, CARDS, EPISODES, MEMBERS, ORIGINS, SESSIONS, VIEW
from khipumaq.store.arango.search import filter_tests
from khipumaq.store.protocol import Filter
from khipumaq.store.terms import COLUMNS

_PREFIX_SAMPLE = 500
_STORED = "{key: d._key, rev: d._rev, digest: d.digest, record: %s}"

NOW = Aql("RETURN DATE_NOW()", {})

USED_ORIGINS = Aql(
    "FOR d IN @@origins"
    " LET used = (FOR e IN @@episodes FILTER e.origin == d._key LIMIT 1 RETURN 1)"
    " FILTER LENGTH(used) > 0 RETURN d.record",
    {"@origins": ORIGINS, "@episodes": EPISODES},
)

SHARED = Aql(
    "FOR e IN @@episodes FOR m IN @@members"
    " FILTER m.key == e.key AND m.session_id != e.session_id"
    " RETURN DISTINCT [e.session_id, m.session_id]",
    {"@episodes": EPISODES, "@members": MEMBERS},
)


def episode_keys(session_ids: Sequence[str]) -> Aql:
    return Aql(
        "FOR d IN @@episodes FILTER d.session_id IN @sessions RETURN [d._key, d.key]",
        {"@episodes": EPISODES, "sessions": session_ids},
    )


def by_key(collection: str, keys: Sequence[str], known: Sequence[str]) -> Aql:
    """Build the query for records by key, without those whose digests the caller has already."""
    stored = _STORED % "(d.digest IN @known ? null : d.record)"
    return Aql(
        f"FOR d IN @@collection FILTER d._key IN @keys RETURN {stored}",
        {"@collection": collection, "keys": keys, "known": known},
    )


def whole_documents(collection: str, keys: Sequence[str]) -> Aql:
    return Aql(
        "FOR d IN @@collection FILTER d._key IN @keys RETURN d",
        {"@collection": collection, "keys": keys},
    )


def by_field(collection: str, field: str, values: Sequence[str], is_list: bool = False) -> Aql:
    return Aql(
        f"FOR d IN @@collection FILTER d.@field {'ANY IN' if is_list else 'IN'} @values"
        f" RETURN {_STORED % 'd.record'}",
        {"@collection": collection, "field": field, "values": values},
    )


def records(collection: str) -> Aql:
    return Aql("FOR d IN @@collection RETURN d.record", {"@collection": collection})


def remove_all(collection: str) -> Aql:
    return Aql("FOR d IN @@collection REMOVE d._key IN @@collection", {"@collection": collection})


def episodes_after(order: str, limit: int) -> Aql:
    return Aql(
        "FOR d IN @@episodes FILTER d.order > @after SORT d.order LIMIT @limit"
        " RETURN [d.order, d.record]",
        {"@episodes": EPISODES, "after": order, "limit": limit},
    )


def keys_from(prefix: str, limit: int) -> Aql:
    search = " SEARCH STARTS_WITH(d.key, @prefix)" if prefix else ""
    return Aql(
        f"FOR d IN @@view{search} SORT d.key LIMIT @limit RETURN d.key",
        {"@view": VIEW, "limit": limit} | ({"prefix": prefix} if prefix else {}),
    )


def count_indexed(digests: Sequence[str]) -> Aql:
    return Aql(
        "FOR d IN @@view SEARCH d.digest IN @digests COLLECT WITH COUNT INTO number RETURN number",
        {"@view": VIEW, "digests": digests},
    )


def sessions(where: Filter, limit: int, offset: int, prefix: str) -> Aql:
    tests, values = filter_tests(where, "started", "ended")
    if prefix:
        tests.append("STARTS_WITH(d.session_id, @prefix)")
        values["prefix"] = prefix
    return Aql(
        f"FOR d IN @@sessions {_filter(tests)}"
        "SORT d.ended DESC, d.session_id LIMIT @offset, @limit"
        " LET members = (FOR m IN @@members FILTER m.session_id == d.session_id RETURN 1)"
        " RETURN [d.record, LENGTH(members)]",
        values | {"@sessions": SESSIONS, "@members": MEMBERS, "offset": offset, "limit": limit},
    )


def count_sessions(where: Filter) -> Aql:
    tests, values = filter_tests(where, "started", "ended")
    return Aql(
        f"FOR d IN @@sessions {_filter(tests)}COLLECT WITH COUNT INTO number RETURN number",
        values | {"@sessions": SESSIONS},
    )


def tally(where: Filter) -> Aql:
    tests, values = filter_tests(where, "time", "time")
    return Aql(
        f"FOR d IN @@episodes {_filter(tests)}COLLECT origin = d.origin"
        " AGGREGATE episodes = COUNT(1), oldest = MIN(d.ts), newest = MAX(d.ts)"
        " RETURN [origin, episodes, oldest, newest]",
        values | {"@episodes": EPISODES},
    )


def activity_counts(where: Filter) -> Aql:
    tests, values = filter_tests(where, "time", "time")
    return Aql(
        f"FOR d IN @@episodes {_filter(tests)}"
        "COLLECT slot = LEFT(d.ts, 15) WITH COUNT INTO number RETURN [slot, number]",
        values | {"@episodes": EPISODES},
    )


def card_versions(kind: str, where: Filter, tags: Sequence[str]) -> Aql:
    tests, values = filter_tests(where, "time", "time")
    tests.append("d.kind == @kind")
    if tags:
        tests.append("d.tags ANY IN @tags")
        values["tags"] = tags
    return Aql(
        f"FOR d IN @@cards {_filter(tests)}RETURN [d.id, d.version]",
        values | {"@cards": CARDS, "kind": kind},
    )


def term_counts(terms: Sequence[str], prefix: str, unless: str) -> Aql:
    def holding(test: str) -> str:
        anywhere = " OR ".join(test.format(f"d.{column}") for column in COLUMNS)
        return f'FOR d IN @@view SEARCH ANALYZER({anywhere}, "{ANALYZER}")'

    text = ', " ", '.join(f"d.{column}" for column in COLUMNS)
    sampled = (
        f"FOR start IN asked {holding('STARTS_WITH({}, start)')} LIMIT {_PREFIX_SAMPLE}"
        f' FOR each IN TOKENS(CONCAT({text}), "{ANALYZER}")'
        " FILTER STARTS_WITH(each, start) RETURN DISTINCT each"
    )
    return Aql(
        f"LET held = ({holding('{} == @unless')} LIMIT 1 RETURN 1)"
        " LET asked = LENGTH(held) > 0 ? [] : @asked"
        f" FOR term IN {f'({sampled})' if prefix else 'asked'}"
        f" LET counts = ({holding('{} == term')} COLLECT WITH COUNT INTO number RETURN number)"
        " FILTER counts[0] > 0 RETURN [term, counts[0]]",
        {"@view": VIEW, "asked": [prefix] if prefix else terms, "unless": unless},
    )


def tokens(text: str, analyzer: str) -> Aql:
    return Aql("RETURN TOKENS(@text, @analyzer)", {"text": text, "analyzer": analyzer})


def _filter(tests: list[str]) -> str:
    return f"FILTER {' AND '.join(tests)} " if tests else ""
