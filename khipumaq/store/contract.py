"""What every store must do. The test suite and `khipumaq fleet check` run these same points."""

from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

from msgspec.structs import replace

from khipumaq.model import (
    Batch,
    Card,
    Chain,
    Chunk,
    Episode,
    Member,
    Origin,
    Session,
    Step,
    Tombstone,
)
from khipumaq.store.protocol import (
    EVERYTHING,
    LENS_WEIGHTS,
    Clause,
    Filter,
    Match,
    Phrase,
    Store,
    Stretch,
)
from khipumaq.store.terms import LEAD, SAID
from khipumaq.text import one_line

# By name. Each is given an empty store, and raises UnmetError.
POINTS: dict[str, Callable[[Store], None]] = {}

HERE = Origin("codex", "Ada", "laptop", "m1", "/a.jsonl", "shop")
THERE = Origin("claude-code", "Bo", "server", "m2", "/b.jsonl", "api", "example.com/acme/api")
OLD = Origin("codex", "Ada", "laptop", "m1", "/a.jsonl", "old", imported=True, old_label="old")
EITHER_ORDER = {"in order": 1, "out of order": -1}

# Each shard of a cluster scores by itself, and must have enough to tell what is rare.
_MANY = 90
_TEXTS = {
    "a": "red fox",
    "b": "fox, red; blue",
    "c": "blue",
    "d": "数据库 or",
    "e": "red 🚀 foxglove",
}


class UnmetError(Exception):
    """A store did something other than it must."""


def expect(found: object, wanted: object) -> None:
    if found != wanted:
        raise UnmetError(
            f"expected {one_line(repr(wanted), 600)}, found {one_line(repr(found), 600)}"
        )


def point(check: Callable[[Store], None]) -> None:
    POINTS[check.__name__.replace("_", " ")] = check


def point_for(cases: Mapping[str, object]) -> Callable[[Callable[[Any, Store], None]], None]:
    def register(check: Callable[[Any, Store], None]) -> None:
        for label, case in cases.items():
            POINTS[f"{check.__name__.replace('_', ' ')} ({label})"] = partial(check, case)

    return register


def day(number: int) -> str:
    return f"2026-03-{number:02}T00:00:00.000Z"


def episode(key: str, response: str = "Done.", **fields: Any) -> Episode:
    return replace(Episode(key, "s", HERE, day(1), key, key, response=response), **fields)


def batch(*episodes: Episode) -> Batch:
    return Batch(
        episodes=list(episodes),
        members=[Member(e.session_id, e.key, e.ts) for e in episodes],
        sessions=[Session(e.session_id, e.origin, e.ts, e.ts) for e in episodes],
    )


def archived(chain_id: str, session_id: str, *digests: str) -> Batch:
    return Batch(
        chains=[Chain(chain_id, HERE, day(1), (session_id,), len(digests))],
        chunks=[Chunk(chain_id, n, digest, digest.encode()) for n, digest in enumerate(digests)],
    )


def forgetting(session_id: str) -> Batch:
    return Batch(tombstones=[Tombstone(session_id, day(2))])


def put(store: Store, *batches: Batch) -> None:
    for each in batches:
        store.put(each)
    store.settle()


def got(store: Store, *keys: str) -> list[Episode]:
    return list(store.get(keys).values())


def clauses(*texts: str) -> tuple[Clause, ...]:
    return tuple((Phrase(tuple(t.rstrip("*").split()), t.endswith("*")),) for t in texts)


def matched(store: Store, match: Match, where: Filter = EVERYTHING) -> list[str]:
    keys = [hit.key for hit in store.match(match, where, 100)]
    expect(store.count(match, where), len(keys))
    return keys


OPEN = episode("prompt", "", user_message="walrus")
FINISHED = replace(OPEN, key="reply", response="Done.", version=2, replaces=("prompt",))


@point
def an_episode_comes_back_as_it_was_put(store: Store) -> None:
    step = Step("Edit", "in", "out\0", True, "cmd", ("a.py",), "+合計")
    key = "a/b c?é"
    sent = episode(key, user_message="🚀", reasoning="r", steps=(step,), subagent=True)
    expect(store.put(batch(sent)).added, [key])
    expect(store.get(["missing", key]), {key: sent})
    expect(list(store.episodes()), [sent])


@point
def putting_again_changes_nothing(store: Store) -> None:
    put(store, batch(episode("k")))
    expect(store.put(batch(episode("k"))), ([], []))
    expect((len(store.members("s")), store.count_sessions(EVERYTHING)), (1, 1))


@point_for(EITHER_ORDER)
def the_higher_version_wins(order: int, store: Store) -> None:
    versions = [episode("k", "walrus"), episode("k", "narwhal", version=2)]
    put(store, *map(batch, versions[::order]))
    expect(got(store, "k"), [versions[1]])
    expect(matched(store, Match(clauses("walrus"))), [])
    expect(matched(store, Match(clauses("narwhal"))), ["k"])


_FORKED = replace(OPEN, session_id="fork")


@point_for(
    {
        "in order": [batch(_FORKED), batch(FINISHED)],
        "out of order": [batch(FINISHED), batch(_FORKED)],
        "in one batch": [batch(_FORKED, FINISHED)],
        "in one batch, out of order": [batch(FINISHED, _FORKED)],
    }
)
def a_finished_episode_replaces_its_open_end(batches: list[Batch], store: Store) -> None:
    put(store, *batches)
    expect((list(store.episodes()), got(store, "prompt")), ([FINISHED], [FINISHED]))
    expect(matched(store, Match(clauses("walrus"))), ["reply"])
    expect([member.key for member in store.members("fork")], ["reply"])


@point_for(EITHER_ORDER)
def steps_that_the_finished_episode_lacks_stay_in_the_open_end(order: int, store: Store) -> None:
    shared, own = Step("Bash", "make", id="1"), Step("Bash", "ls", id="2")
    views = [replace(OPEN, steps=(shared, own)), replace(FINISHED, steps=(shared,))]
    put(store, *map(batch, views[::order]))
    expect([each.steps for each in got(store, "prompt", "reply")], [(own,), (shared,)])
    expect(matched(store, Match(clauses("walrus"))), ["reply"])


@point
def an_episode_with_a_reply_is_never_replaced(store: Store) -> None:
    put(store, batch(episode("prompt"), FINISHED))
    expect(store.keys("", 9), ["prompt", "reply"])


@point_for(EITHER_ORDER)
def an_outline_gives_way_to_its_transcript_and_leaves_its_label(order: int, store: Store) -> None:
    outlines = batch(
        episode("same", origin=OLD, version=0),
        episode("old-key", origin=OLD, version=0, twin="t", session_id="thread"),
    )
    put(store, *[outlines, batch(episode("same", "Full."), episode("new", twin="t"))][::order])
    found = got(store, "same", "old-key")
    expect([(each.key, each.version) for each in found], [("same", 1), ("new", 1)])
    expect(store.origins(), [replace(HERE, source_file="", old_label="old")])
    expect(store.keys("", 9), ["new", "same"])
    expect([(s.session_id, n) for s, n in store.sessions(EVERYTHING, 9)], [("s", 2)])


@point
def the_first_origin_stays_even_when_the_content_is_newer(store: Store) -> None:
    store.put(batch(episode("k")))
    store.put(batch(episode("k", "More.", origin=THERE, session_id="fork", version=2)))
    expect(got(store, "k"), [episode("k", "More.", version=2)])
    expect([len(store.members(name)) for name in ("s", "fork")], [1, 1])


@point_for({"marked": {"copied": True}, "later": {"ts": day(2)}})
def an_evident_copy_gives_way_to_its_original(mark: dict[str, object], store: Store) -> None:
    store.put(batch(episode("k", "Done.", session_id="fork", origin=THERE, **mark)))
    store.put(batch(episode("k")))
    expect(got(store, "k"), [episode("k")])


@point
def sessions_merge_and_are_listed_newest_first(store: Store) -> None:
    store.put(Batch(sessions=[Session("s", THERE, day(2), day(2), "Brief", 1, partial=True)]))
    store.put(Batch(sessions=[Session("s", HERE, day(1), day(5), "Title", 3)]))
    put(store, batch(*(episode(f"k{n}", session_id="t", ts=day(n)) for n in (3, 4))))
    newer = (Session("s", HERE, day(1), day(5), "Title", 3), 0)
    older = (Session("t", HERE, day(3), day(4)), 2)
    expect(store.sessions(EVERYTHING, 9), [newer, older])
    expect(store.sessions(EVERYTHING, 9, offset=1), [older])
    expect(store.sessions(EVERYTHING, 9, prefix="t"), [older])
    expect(store.count_sessions(Filter(until=day(2))), 1)


@point
def episodes_are_listed_oldest_first_and_tallied_by_origin(store: Store) -> None:
    later = episode("a", ts=day(3), origin=replace(HERE, source_file="/c"))
    put(store, batch(later, episode("b")))
    expect([each.key for each in store.episodes()], ["b", "a"])
    origin = HERE.without_file()
    expect((store.origins(), store.tally()), ([origin], [(origin, 2, day(1), day(3))]))
    expect(store.tally(Filter(since=day(2))), [(origin, 1, day(3), day(3))])
    expect(store.activity_counts(EVERYTHING), {day(1)[:15]: 1, day(3)[:15]: 1})


@point
def chains_grow_and_their_chunks_never_change(store: Store) -> None:
    put(store, archived("one", "s", "d1", "d2"), archived("two", "t", "d1"))
    store.put(archived("one", "s", "other"))
    expect([(chain.id, chain.chunks) for chain in store.chains()], [("one", 2), ("two", 1)])
    expect([chunk.data for chunk in store.chunks("one")], [b"d1", b"d2"])
    expect([chain.id for chain in store.chains(["t", "u"])], ["two"])


@point
def a_tombstone_removes_a_session_and_keeps_it_out(store: Store) -> None:
    records = [batch(episode("a"), episode("b", session_id="t")), archived("one", "s", "d1", "d2")]
    put(store, *records, archived("two", "t", "d1"))
    put(store, forgetting("s"), *records)
    expect((matched(store, Match(clauses("done"))), store.keys("", 9)), (["b"], ["b"]))
    expect((store.members("s"), store.count_sessions(EVERYTHING)), ([], 1))
    expect([chain.id for chain in store.chains()], ["two"])
    expect([len(list(store.chunks(chain))) for chain in ("one", "two")], [0, 1])


@point
def an_episode_of_a_forgotten_session_passes_to_a_fork_that_shares_it(store: Store) -> None:
    in_fork = episode("k", session_id="fork", origin=THERE)
    put(store, batch(episode("k"), in_fork), forgetting("s"))
    expect(got(store, "k"), [in_fork])
    store.put(forgetting("fork"))
    expect(got(store, "k"), [])


@point
def an_episode_that_a_tombstone_calls_spoiled_does_not_pass_to_a_fork(store: Store) -> None:
    store.put(batch(*(episode(key, session_id=name) for name in ("s", "fork") for key in "ab")))
    expect(store.shared(["fork"]), [("s", "fork")])
    store.put(Batch(tombstones=[Tombstone("s", day(2), spoiled=("a",))]))
    expect(([m.key for m in store.members("fork")], list(store.get(["a", "b"]))), (["b"], ["b"]))


@point_for(EITHER_ORDER)
def the_card_with_the_higher_version_stays_with_its_tags(order: int, store: Store) -> None:
    old = Card("note", "a/é", HERE, day(1), 1, b"\xff", tags=("old",))
    new = replace(old, version=2, data=b"\0", tags=("new", "both"))
    other = Card("note", "b", THERE, day(3), 7, tags=("both",))
    put(store, *[Batch(cards=[old, other]), Batch(cards=[new, replace(old, kind="fix")])][::order])
    expect(list(store.cards("note", ["b", "missing", "a/é"])), [other, new])
    expect(store.card_versions("note", EVERYTHING), {"a/é": 2, "b": 7})
    expect(store.card_versions("note", EVERYTHING, ["old"]), {})
    expect(store.card_versions("note", Filter(person="Ada"), ["new", "both"]), {"a/é": 2})
    expect(store.card_versions("note", Filter(since=day(2))), {"b": 7})


@point_for(EITHER_ORDER)
def a_card_is_forgotten_with_its_session(order: int, store: Store) -> None:
    cards = [Card("fix", name, HERE, day(1), 1, session_id=name, tags=("x",)) for name in "st"]
    put(store, *[Batch(cards=cards), forgetting("s")][::order])
    expect(store.card_versions("fix", EVERYTHING, ["x"]), {"t": 1})


@point
def a_value_is_set_only_from_what_it_was(store: Store) -> None:
    attempts = [(None, "a"), (None, "b"), ("b", "c"), ("a", "d")]
    expect([store.swap("token", *attempt) for attempt in attempts], [True, False, False, True])
    expect((store.value("token"), store.value("other")), ("d", None))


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
    (Filter(sessions=("a", "c")), "a"),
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


def _conversation() -> Batch:
    """Five turns of two episodes, all at one time but the last, and a subagent's work."""
    turns = (
        episode(
            f"{turn}{step}",
            f"reply {turn}{step}",
            turn=f"{turn}0",
            user_message=f"ask {turn}",
            number=2 * at + step,
            ts=day(2 if turn == "e" else 1),
            steps=(Step("Bash", output="reply"),),
        )
        for at, turn in enumerate("abcde")
        for step in (0, 1)
    )
    return batch(*turns, episode("sub", "report", subagent=True, agent_id="x", number=99))


@point_for({"read ahead": 9, "asked for": 0})
def a_sequel_has_the_end_of_the_turn_and_the_persons_next_turns(ahead: int, store: Store) -> None:
    put(store, _conversation())
    hits = store.match(Match(clauses("a0", "d1", "report")), EVERYTHING, 9, ahead)
    expect({hit.key: hit.ends_turn for hit in hits}, {"a0": False, "d1": True, "sub": True})
    sequels = store.sequels(got(store, "a0", "d1", "sub"))
    expect([each.conclusion and each.conclusion.key for each in sequels], ["a1", "d1", "sub"])
    expect([[e.key for e in each.turns] for each in sequels], [["b1", "c1", "d1"], ["e1"], ["e1"]])
    session, _, (first, *_) = sequels[0]
    expect((first.user_message, first.response, first.steps), ("ask b", "reply b1", ()))
    expect(session and session.session_id, "s")


@point
def a_stretch_has_one_agents_episodes_by_their_numbers(store: Store) -> None:
    store.put(_conversation())
    found = store.around([Stretch("s", "", 1, 2), Stretch("s", "", 2, 3), Stretch("s", "", 99, 99)])
    expect(sorted(each.key for each in found), ["a1", "b0", "b1"])


@point
def a_match_can_keep_to_columns_and_go_by_time(store: Store) -> None:
    put(store, _conversation())
    prompts = Match(clauses(SAID), columns=(LEAD,), newest_first=True)
    expect(matched(store, prompts), ["e0", "d0", "c0", "b0", "a0"])
    expect(matched(store, Match(clauses("reply"), columns=(LEAD,))), [])
    expect(matched(store, Match(clauses("a0"), clauses("ask"), columns=("content",))), [])


@point
def what_is_asked_together_is_answered_as_if_asked_alone(store: Store) -> None:
    put(store, _conversation())
    asks: list[Callable[[], object]] = [
        partial(store.count, Match(clauses("ask")), EVERYTHING),
        partial(store.vocabulary, ["report"], unless="absent"),
        partial(store.vocabulary, prefix="repo", unless="ask"),
        partial(store.keys, "a", 9),
    ]
    store.together(asks)
    expect([ask() for ask in asks], [5, {"report": 1}, {}, ["a0", "a1"]])


@point
def keys_are_listed_by_prefix_with_no_wildcards(store: Store) -> None:
    put(store, batch(*map(episode, ["ab1", "ab2", "ac", "a%", "AB3"])))
    expect(store.keys("ab", 9), ["ab1", "ab2"])
    expect((store.keys("ab", 1), store.keys("a%", 9)), (["ab1"], ["a%"]))
