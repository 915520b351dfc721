"""The points of the contract on what a store finds."""

from khipumaq.model import Step
from khipumaq.store.contract.samples import (
    HERE,
    THERE,
    batch,
    clauses,
    day,
    episode,
    expect,
    matched,
    point,
    put,
)
from khipumaq.store.protocol import EVERYTHING, LENS_WEIGHTS, Filter, Match, Phrase, Store

# Each shard of a cluster scores by itself, and must have enough to tell what is rare.
_MANY = 90
_TEXTS = {
    "a": "red fox",
    "b": "fox, red; blue",
    "c": "blue",
    "d": "数据库 or",
    "e": "red 🚀 foxglove",
}
_MATCHES = [
    (Match(clauses("red", "blue")), "abce"),
    (Match(clauses("blue"), required=clauses("fox")), "ab"),
    (Match(required=clauses("red", "fox")), "ab"),
    (Match(required=clauses("red fox")), "a"),
    (Match(required=clauses("red fox*")), "ae"),
    (Match(required=((Phrase(("red", "fox")), Phrase(("blue",))),)), "abc"),
    (Match(clauses("red"), excluded=clauses("blue")), "ae"),
    (Match(clauses("red"), excluded=clauses("red fox", "foxg*")), "b"),
    (Match(clauses("blu*")), "bc"),
    (Match(clauses("数据 据库")), "d"),
    (Match(clauses("or", 'x"', "near")), "d"),
    (Match(clauses("blue"), weights=dict.fromkeys(LENS_WEIGHTS, 0.0)), "bc"),
    (Match(clauses("blue"), hints=clauses("red")), "bc"),
    (Match(), ""),
]
_FILTERS = [
    (Filter(projects=(("api", THERE.repository),)), "b"),
    (Filter(projects=(("api", ""),)), ""),
    (Filter(host="laptop"), "a"),
    (Filter(host="LAPTOP"), ""),
    (Filter(client="claude-code", person="Bo"), "b"),
    (Filter(since=day(2)), "b"),
    (Filter(until=day(2)), "a"),
    (Filter(session_id="a"), "a"),
    (Filter(without="a"), "b"),
    (Filter(origins=(HERE.without_file(),)), "a"),
    (Filter(other_than=(HERE.without_file(),)), "b"),
]


@point
def words_phrases_prefixes_and_exclusions_match(store: Store) -> None:
    put(store, batch(*(episode(key, text) for key, text in _TEXTS.items())))
    for match, keys in _MATCHES:
        expect(("".join(sorted(matched(store, match))), match), (keys, match))


@point
def filters_narrow_episodes_and_sessions(store: Store) -> None:
    other = episode("b", session_id="b", origin=THERE, ts=day(2))
    put(store, batch(episode("a", session_id="a"), other))
    for where, keys in _FILTERS:
        expect(("".join(matched(store, Match(clauses("done")), where)), where), (keys, where))
        sessions = "".join(session.session_id for session, _ in store.sessions(where, 9))
        expect((sessions, store.count_sessions(where), where), (keys, len(keys), where))


@point
def a_phrase_does_not_run_from_one_text_into_the_next(store: Store) -> None:
    put(store, batch(episode("a", "red", user_message="fox")))
    expect(matched(store, Match(clauses("red fox", "fox red"))), [])
    expect(matched(store, Match(required=clauses("red", "fox"))), ["a"])


@point
def a_prompt_alone_matches_only_the_first_episode_of_its_turn(store: Store) -> None:
    first = episode("a", "one", user_message="walrus")
    put(store, batch(first, episode("b", "two", user_message="walrus", turn="a")))
    expect(matched(store, Match(clauses("walrus"))), ["a"])
    expect(matched(store, Match(required=clauses("walrus", "two"))), ["b"])
    expect(matched(store, Match(clauses("two"), excluded=clauses("walrus"))), [])


@point
def rarer_terms_and_weightier_lenses_rank_higher(store: Store) -> None:
    failures = (
        episode(key, steps=(Step("Bash", output=word, failed=True),))
        for key, word in (("error", "rare"), *((f"e{n}", "other") for n in range(_MANY)))
    )
    common = (episode(f"k{n}", "common") for n in range(_MANY))
    put(store, batch(*failures, episode("prose", "rare"), *common))
    expect(set(matched(store, Match(clauses("common", "rare")))[:2]), {"error", "prose"})
    for lens, first in (("error", "error"), ("content", "prose")):
        weighted = Match(clauses("rare"), weights=LENS_WEIGHTS | {lens: 9})
        expect(matched(store, weighted)[:1], [first])
    expect(store.count(Match(clauses("common")), EVERYTHING, limit=2), 2)
    expect(store.vocabulary(["common", "absent"]), {"common": _MANY})
    expect(store.vocabulary(prefix="co"), {"common": _MANY})


@point
def keys_are_listed_by_prefix_with_no_wildcards(store: Store) -> None:
    put(store, batch(*map(episode, ["ab1", "ab2", "ac", "a%", "AB3"])))
    expect(store.keys("ab", 9), ["ab1", "ab2"])
    expect((store.keys("ab", 1), store.keys("a%", 9)), (["ab1"], ["a%"]))
