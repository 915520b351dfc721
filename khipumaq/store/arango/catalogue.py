"""One example of every query that khipumaq sends, for a server to check."""

from collections.abc import Iterator

from khipumaq.store.arango import legacy, queries, schema, search
from khipumaq.store.arango.connection import Aql, joined
from khipumaq.store.contract import HERE, clauses, day
from khipumaq.store.protocol import EVERYTHING, Filter, Match
from khipumaq.store.terms import LEAD

_EVERY_FORM = Match(clauses("one", "two*", "a b", "a b*"), clauses("three"), clauses("four", "c d"))
_EVERY_TEST = Filter(
    (("p", "r"),), "host", "client", "person", day(1), day(2), (HERE,), (HERE,), "s", "t"
)


def every_query() -> Iterator[Aql]:
    yield from (
        schema.VERSION_QUERY,
        schema.VOID_TOKENS,
        schema.MARK_OPENINGS,
        queries.NOW,
        queries.USED_ORIGINS,
        queries.SHARED,
    )
    yield queries.episode_keys(["s"])
    yield queries.by_key(schema.EPISODES, ["key"], ["digest"])
    yield queries.by_field(schema.MEMBERS, "session_id", ["s"])
    yield queries.by_field(schema.CHAINS, "session_ids", ["s"], is_list=True)
    yield queries.whole_documents(schema.VALUES, ["key"])
    yield queries.records(schema.MACHINES)
    yield queries.remove_all(schema.VALUES)
    yield queries.episodes_after("", 1)
    yield from (queries.keys_from(prefix, 1) for prefix in ("", "a"))
    yield queries.count_indexed(["digest"])
    yield search.sequels([])
    yield joined([schema.VERSION_QUERY, schema.IS_UNLINKED])
    yield queries.tokens("one", schema.ANALYZER)
    for where, prefix, limit in ((EVERYTHING, "", None), (_EVERY_TEST, "a", 1)):
        yield queries.sessions(where, 1, 0, prefix)
        yield queries.term_counts(["one"], prefix, "two")
        yield queries.count_sessions(where)
        yield queries.activity_counts(where)
        yield queries.tally(where)
        yield queries.card_versions("kind", where, list(prefix))
        yield search.best(_EVERY_FORM, where, 1, 1)
        yield search.best(Match(clauses("one"), columns=(LEAD,), newest_first=True), where, 1, 0)
        yield search.count(_EVERY_FORM, where, limit)
    # The database need not have khipumaq 0.1's collections.
    for query in (legacy.LIST_EPISODES, legacy.LIST_FILES):
        yield Aql(query.text, dict.fromkeys(query.values, schema.VALUES))
