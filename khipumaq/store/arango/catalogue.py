"""One example of every query that a machine sends in its daily work, for a server to explain."""

from collections.abc import Iterator

from khipumaq.store.arango import queries, schema, search
from khipumaq.store.arango.aql import Aql, joined
from khipumaq.store.arango.sources import Source
from khipumaq.store.arango.spaces import Person
from khipumaq.store.contract import HERE, clauses, day, episode
from khipumaq.store.protocol import EVERYTHING, Filter, Match
from khipumaq.store.terms import LEAD

_EVERY_FORM = Match(clauses("one", "two*", "a b", "a b*"), clauses("three"), clauses("four", "c d"))
_EVERY_TEST = Filter(
    (("p", "r"),), "host", "client", "person", day(1), day(2), (HERE,), (HERE,), "s", "t", ("u",)
)
_SOME = ["one", "two"]


def routine_queries(person: Person) -> Iterator[Aql]:
    own, shared, document = Source(person.own), Source(person.shared), {"_key": "one"}
    collection, others = person.own.collection, Source(person.shared, is_others=True)
    yield from (schema.DIRECTORY, queries.NOW, queries.tokens("one", schema.ANALYZER))
    yield from map(schema.unlinked_query, (person.own, person.shared))
    yield queries.stored(own, _SOME, _SOME)
    for field in ("session_id", "key", "turn", "tags"):
        yield queries.stored_with(own, "episode", field, _SOME, _SOME)
    yield queries.insert(collection, document)
    yield queries.replace(collection, document, "rev")
    reads = [queries.stored(own, [key], []) for key in _SOME]
    reads += (queries.members(source, key) for key in _SOME for source in (own, others))
    reads += (search.count(own, Match(clauses(f"{w} two*")), EVERYTHING, 1) for w in _SOME)
    yield from (query for query, _ in joined([*reads, queries.remove(collection, {"one": None})]))
    yield queries.whole_documents(collection, _SOME)
    yield queries.mark_of_list(own, "tombstone")
    yield queries.origins(own, used=False)
    yield queries.used_origins(own, _SOME)
    yield queries.episode_keys(own, _SOME)
    yield queries.forgotten_notes(own, 3)
    for source in (own, shared, others):
        yield from _of_any_source(source)
        for where, prefix in ((EVERYTHING, ""), (_EVERY_TEST, "a")):
            yield from _filtered(source, where, prefix)


def _of_any_source(source: Source) -> Iterator[Aql]:
    yield queries.by_key(source, _SOME)
    yield queries.replacements(source, _SOME)
    yield queries.listed(source, "heartbeat")
    yield queries.origins(source)
    yield queries.episodes_after(source, "", 1)
    yield queries.episodes_from(source, "a", 1)
    yield queries.episodes_around(source, [("s", "", 1, 2), ("t", "", 1, 2)])
    yield queries.members(source, "s")
    yield queries.whole_session(source, "s")
    yield queries.shared(source, _SOME)
    yield queries.tagged(source, "chain", _SOME)
    yield queries.count_indexed(source, _SOME)
    yield search.sequels(source, [(source.space.collection, episode(key)) for key in _SOME])
    yield search.with_sequels(source, _SOME, is_whole=True)
    yield queries.examples(source, _SOME)


def _filtered(source: Source, where: Filter, prefix: str) -> Iterator[Aql]:
    tags = _SOME if prefix else []
    yield queries.sessions(source, where, 1, 0, prefix)
    yield queries.term_counts(source, _SOME, prefix, "two")
    yield from (queries.count_of(source, kind, where, prefix) for kind in ("session", "episode"))
    yield queries.activity_counts(source, where)
    yield queries.tally(source, where)
    yield queries.card_versions(source, "kind", where, tags)
    yield queries.cards(source, "kind", where, tags, _SOME)
    yield queries.card_buckets(source, "kind", tags, "machine")
    yield queries.cards_in_buckets(source, "kind", tags, "machine", [1, 2], {"one": 1}, 1)
    yield search.best(source, _EVERY_FORM, where, 1, search.Ahead(1, sequels=True, is_whole=False))
    newest = Match(clauses("one"), columns=(LEAD,), newest_first=True)
    yield search.best(source, newest, where, 1, search.Ahead(0, sequels=False, is_whole=False))
    yield search.count(source, _EVERY_FORM, where, 1 if prefix else None)
