"""The AQL, but for matches. Every value is bound, and a row starts with its collection's name.

No session's text is ever a bound value: any login can have the server list the others' queries.
"""

from collections.abc import Mapping, Sequence
from typing import Any

from khipumaq.store.arango.aql import Aql
from khipumaq.store.arango.documents import Document
from khipumaq.store.arango.schema import ANALYZER
from khipumaq.store.arango.search import filter_tests
from khipumaq.store.arango.sources import WRITTEN, Source
from khipumaq.store.cards import BUCKETS, SUM_MODULUS
from khipumaq.store.protocol import Filter
from khipumaq.store.terms import COLUMNS

_PREFIX_SAMPLE = 500
_STORED = (
    "{key: d._key, rev: d._rev, edition: d.edition, digest: d.digest,"
    " record: (d.digest IN @known ? null : d.record)}"
)
_EPISODE, _MEMBER, _SESSION = (f'%s.type == "{each}"' for each in ("episode", "member", "session"))
_SYNCED = "OPTIONS {waitForSync: true}"

NOW = Aql("RETURN DATE_NOW()", {})


def stored(source: Source, keys: Sequence[str], known: Sequence[str]) -> Aql:
    """Build the query for documents by key, without the records whose digests are known."""
    text = f"{source.each('d', 'd._key IN @keys')} RETURN {_STORED}"
    return source.query(text, {"keys": keys, "known": known})


def stored_with(
    source: Source, kind: str, field: str, values: Sequence[str], known: Sequence[str]
) -> Aql:
    of_kind = "d.type == @type"
    loop = (
        source.tagged("d", of_kind)
        if field == "tags"
        else source.each("d", "d.@field IN @values", of_kind)
    )
    bound = {"type": kind, "field": field, "values": values, "tags": values, "known": known}
    return source.query(f"{loop} RETURN {_STORED}", bound)


def insert(collection: str, document: Document) -> Aql:
    text = f"INSERT @document INTO @@collection {_SYNCED} RETURN NEW._rev"
    return Aql(text, {"@collection": collection, "document": document})


def replace(collection: str, document: Document, rev: str) -> Aql:
    """Build the query that replaces a document, and returns nothing if it has another revision."""
    return Aql(
        "FOR d IN @@collection FILTER d._key == @key AND d._rev == @rev"
        f" REPLACE d._key WITH @document IN @@collection {_SYNCED} RETURN NEW._rev",
        {"@collection": collection, "key": document["_key"], "rev": rev, "document": document},
    )


def remove(collection: str, revs: Mapping[str, str | None]) -> Aql:
    """Build the query that removes each document, if it has the revision that may be given."""
    return Aql(
        "FOR d IN @@collection FILTER d._key IN @keys AND @revs[d._key] IN [null, d._rev]"
        f" REMOVE d._key IN @@collection {_SYNCED} RETURN [OLD._key, OLD._rev]",
        {"@collection": collection, "keys": list(revs), "revs": revs},
    )


def remove_all(collection: str) -> Aql:
    return Aql("FOR d IN @@collection REMOVE d._key IN @@collection", {"@collection": collection})


def whole_documents(collection: str, keys: Sequence[str]) -> Aql:
    return Aql(
        "FOR d IN @@collection FILTER d._key IN @keys RETURN d",
        {"@collection": collection, "keys": keys},
    )


def documents_after(collection: str, key: str, limit: int) -> Aql:
    return Aql(
        "FOR d IN @@collection FILTER d._key > @key SORT d._key LIMIT @limit RETURN d",
        {"@collection": collection, "key": key, "limit": limit},
    )


def by_key(source: Source, keys: Sequence[str]) -> Aql:
    loop = source.each("d", "d._key IN @keys")
    return source.query(f"{loop} SORT {WRITTEN % 'd'} RETURN [d.space, d.record]", {"keys": keys})


def replacements(source: Source, keys: Sequence[str]) -> Aql:
    """Build the query for what replaced these episodes, with that episode if it is still there."""
    new = f"FIRST({source.each('e', 'e._key == d.target', beside='d')} RETURN e.record)"
    loop = source.each("d", "d._key IN @keys")
    text = f"{loop} SORT {WRITTEN % 'd'} RETURN [d.space, d.record, {new}]"
    return source.query(text, {"keys": keys})


def listed(source: Source, kind: str) -> Aql:
    """Build the query for all records of a kind that is read as a list."""
    text = f"{source.each('d', 'd.listed == @type')} RETURN [d.space, d.record]"
    return source.query(text, {"type": kind})


def mark_of_list(source: Source, kind: str) -> Aql:
    """Build the query for two numbers that change when such a list does."""
    return source.query(
        f"{source.each('d', 'd.listed == @type')} COLLECT AGGREGATE number = COUNT(d.time),"
        f" total = SUM(d.time % {SUM_MODULUS}) RETURN [number, total]",
        {"type": kind},
    )


def origins(source: Source, used: bool = True) -> Aql:
    episodes = source.each("e", "e.origin == d.origin", _EPISODE % "e", beside="d")
    return source.query(
        f"{source.each('d', 'd.listed == @type')} LET some = ({episodes} LIMIT 1 RETURN 1)"
        " FILTER (LENGTH(some) > 0) == @used RETURN [d.space, d.record]",
        {"type": "origin", "used": used},
    )


def used_origins(source: Source, keys: Sequence[str]) -> Aql:
    episodes = source.each("e", "e.origin == wanted", _EPISODE % "e")
    text = f"FOR wanted IN @keys FILTER LENGTH({episodes} LIMIT 1 RETURN 1) > 0 RETURN wanted"
    return source.query(text, {"keys": keys})


def episodes_after(source: Source, order: str, limit: int) -> Aql:
    then = f", {WRITTEN % 'd'}" * source.is_others
    is_text = " FILTER IS_STRING(d.order)" * source.is_others
    return source.query(
        f"{source.each('d', 'd.order > @after')}{is_text} SORT d.order{then} LIMIT @limit"
        " RETURN [d.space, d.order, d.record]",
        {"after": order, "limit": limit},
    )


def episodes_from(source: Source, prefix: str, limit: int) -> Aql:
    return source.query(
        f"{source.starting('d', 'key', _EPISODE % 'd')} SORT d.key LIMIT @limit"
        f" SORT {WRITTEN % 'd'} RETURN [d.space, d.record]",
        {"prefix": prefix, "limit": limit},
    )


def episodes_around(source: Source, places: Sequence[tuple[str, str, int, int]]) -> Aql:
    """Build the query for episodes by session, agent, and the first and last of their numbers."""
    tests = ("d.session_id == p[0]", _EPISODE % "d", "d.agent_id == p[1]")
    loop = source.each("d", *tests, "d.number >= p[2]", "d.number <= p[3]")
    text = f"FOR p IN @places {loop} SORT {WRITTEN % 'd'} RETURN [d.space, d.record]"
    return source.query(text, {"places": places})


def episode_keys(source: Source, session_ids: Sequence[str]) -> Aql:
    loop = source.each("d", "d.session_id IN @sessions", _EPISODE % "d")
    return source.query(f"{loop} RETURN [d._key, d.key]", {"sessions": session_ids})


def members(source: Source, session_id: str) -> Aql:
    loop = source.each("d", "d.session_id == @session", _MEMBER % "d")
    text = f"{loop} SORT {WRITTEN % 'd'} RETURN [d.space, d.record]"
    return source.query(text, {"session": session_id})


def whole_session(source: Source, prefix: str) -> Aql:
    """Build the query for the members and episodes of the first session whose id starts so."""
    episode = source.each("e", "e._key == d.target", beside="d")
    return source.query(
        f"{source.starting('s', 'session_id', _SESSION % 's')} SORT s.session_id LIMIT 1"
        f" {source.each('d', 'd.session_id == s.session_id', _MEMBER % 'd', beside='s')}"
        f" RETURN [d.space, d.record, FIRST({episode} RETURN e.record)]",
        {"prefix": prefix},
    )


def shared(source: Source, session_ids: Sequence[str]) -> Aql:
    """Build the query for pairs of an episode's session and another that has it, one of these."""
    given = source.each("d", "d.session_id IN @sessions", 'd.type IN ["episode", "member"]')
    other = source.each("o", "o.key == d.key", "o.session_id != d.session_id", beside="d")
    pair = 'd.type == "episode" ? [d.session_id, o.session_id] : [o.session_id, d.session_id]'
    text = f"{given} {other} FILTER o.type != d.type RETURN DISTINCT ({pair})"
    return source.query(text, {"sessions": session_ids})


def tagged(source: Source, kind: str, tags: Sequence[str]) -> Aql:
    text = f"{source.tagged('d', 'd.type == @type')} RETURN [d.space, d.record]"
    return source.query(text, {"type": kind, "tags": tags})


def sessions(source: Source, where: Filter, limit: int, offset: int, prefix: str) -> Aql:
    tests, values = filter_tests(source, where, "started", "ended")
    if prefix:
        loop = source.starting("d", "session_id", _SESSION % "d", *tests)
    elif where.sessions or where.session_id:
        loop = source.each("d", _SESSION % "d", *tests)
    else:
        loop = source.each("d", "d.ended > @never", *tests)
    episodes = source.each("m", "m.session_id == d.session_id", _MEMBER % "m", beside="d")
    return source.query(
        f"{loop} SORT d.ended DESC, d.session_id LIMIT @offset, @limit"
        f" RETURN [d.space, d.record, LENGTH({episodes} RETURN 1)]",
        values | {"prefix": prefix, "never": -(2**53), "offset": offset, "limit": limit},
    )


def count_of(source: Source, kind: str, where: Filter, without_machine: str = "") -> Aql:
    """Build the query that counts sessions or episodes."""
    span = ("started", "ended") if kind == "session" else ("time", "time")
    tests, values = filter_tests(source, where, *span)
    tests += ["d.type == @type", *["d.machine != @machine"] * bool(without_machine)]
    return source.query(
        f"{source.counted('d', ' AND '.join(tests))} COLLECT WITH COUNT INTO number RETURN number",
        values | {"type": kind, "machine": without_machine},
    )


def tally(source: Source, where: Filter) -> Aql:
    tests, values = filter_tests(source, where, "time", "time")
    return source.query(
        f"{source.found('d', ' AND '.join([_EPISODE % 'd', *tests]))}"
        " COLLECT collection = d.space, origin = d.origin"
        " AGGREGATE episodes = COUNT(d.ts), oldest = MIN(d.ts), newest = MAX(d.ts)"
        " RETURN [collection, origin, episodes, oldest, newest]",
        values,
    )


def activity_counts(source: Source, where: Filter) -> Aql:
    tests, values = filter_tests(source, where, "time", "time")
    return source.query(
        f"{source.found('d', ' AND '.join([_EPISODE % 'd', *tests]))}"
        " COLLECT slot = LEFT(d.ts, 15) WITH COUNT INTO number RETURN [slot, number]",
        values,
    )


def card_versions(source: Source, kind: str, where: Filter, tags: Sequence[str]) -> Aql:
    loop, values = _cards(source, kind, where, tags)
    return source.query(f"{loop} RETURN DISTINCT [d.id, d.version]", values)


def cards(
    source: Source, kind: str, where: Filter, tags: Sequence[str], known: Sequence[str]
) -> Aql:
    loop, values = _cards(source, kind, where, tags)
    text = f"{loop} RETURN [d.space, d.digest, d.digest IN @known ? null : d.record]"
    return source.query(text, values | {"known": known})


def card_buckets(source: Source, kind: str, tags: Sequence[str], machine: str) -> Aql:
    """Build the query that sums up the cards of every machine but one."""
    loop, values = _cards(source, kind, Filter(), tags, "d.machine != @machine")
    return source.query(
        f"{loop} COLLECT bucket = d.version % {BUCKETS}"
        f" AGGREGATE number = COUNT(d.version), total = SUM(d.version % {SUM_MODULUS})"
        " RETURN [bucket, number, total]",
        values | {"machine": machine},
    )


def cards_in_buckets(
    source: Source,
    kind: str,
    tags: Sequence[str],
    machine: str,
    buckets: Sequence[int],
    known: Mapping[str, int],
    limit: int,
) -> Aql:
    """Build the query for one row: those cards' ids and versions, and the first unknown ones."""
    loop, values = _cards(source, kind, Filter(), tags, "d.machine != @machine")
    loop += f" FILTER d.version % {BUCKETS} IN @buckets"
    return source.query(
        f"RETURN [({loop} RETURN [d.id, d.version]),"
        f" ({loop} FILTER @known[TO_STRING(d.id)] != d.version LIMIT @limit"
        " RETURN [d.space, d.record])]",
        values | {"machine": machine, "buckets": buckets, "known": known, "limit": limit},
    )


def _cards(
    source: Source, kind: str, where: Filter, tags: Sequence[str], *more: str
) -> tuple[str, dict[str, Any]]:
    tests, values = filter_tests(source, where, "time", "time")
    tests = ["d.kind == @kind", *tests, *more]
    loop = source.tagged("d", *tests) if tags else source.each("d", *tests)
    return loop, values | {"kind": kind, "tags": tags}


def forgotten_notes(source: Source, version: int) -> Aql:
    loop = source.each("d", 'd.kind == "note"', "d.version >= @version")
    return source.query(f"{loop} RETURN d.id", {"version": version})


def count_indexed(source: Source, digests: Sequence[str]) -> Aql:
    loop = source.counted("d", "d.digest IN @digests")
    return source.query(f"{loop} COLLECT WITH COUNT INTO n RETURN n", {"digests": digests})


def term_counts(source: Source, terms: Sequence[str], prefix: str, unless: str) -> Aql:
    """Build the query for one row: whether an episode has `unless`, and the terms' counts."""

    def holding(test: str) -> str:
        anywhere = " OR ".join(test.format(f"d.{column}") for column in COLUMNS)
        return source.counted("d", f'ANALYZER({anywhere}, "{ANALYZER}")')

    text = ', " ", '.join(f"d.{column}" for column in COLUMNS)
    sampled = (
        f"FOR start IN asked {holding('STARTS_WITH({}, start)')} LIMIT {_PREFIX_SAMPLE}"
        f' FOR each IN TOKENS(CONCAT({text}), "{ANALYZER}")'
        " FILTER STARTS_WITH(each, start) RETURN DISTINCT each"
    )
    return source.query(
        f"LET held = LENGTH({holding('{} == @unless')} LIMIT 1 RETURN 1) > 0"
        " LET asked = held ? [] : @asked"
        f" RETURN [held, (FOR term IN {f'({sampled})' if prefix else 'asked'}"
        f" LET counts = ({holding('{} == term')} COLLECT WITH COUNT INTO number RETURN number)"
        " FILTER counts[0] > 0 RETURN [term, counts[0]])]",
        {"asked": [prefix] if prefix else terms, "unless": unless},
    )


def examples(source: Source, terms: Sequence[str]) -> Aql:
    anywhere = " OR ".join(f"d.{column} == term" for column in COLUMNS)
    loop = source.found("d", f'ANALYZER({anywhere}, "{ANALYZER}")')
    text = (
        f"FOR term IN @terms FOR e IN ({loop} LIMIT 2 RETURN d) RETURN DISTINCT [e.space, e.record]"
    )
    return source.query(text, {"terms": terms})


def tokens(text: str, analyzer: str) -> Aql:
    return Aql("RETURN TOKENS(@text, @analyzer)", {"text": text, "analyzer": analyzer})
