"""What every store must do. A store's tests inherit these and supply the `store` fixture."""

import pytest
from msgspec.structs import replace

from khipumaq.model import Batch, Chain, Chunk, Episode, Member, Origin, Session, Step, Tombstone
from khipumaq.store.protocol import EVERYTHING, LENS_WEIGHTS, Filter, Match, Phrase

HERE = Origin("codex", "Ada", "laptop", "m1", "/a.jsonl", "shop")
THERE = Origin("claude-code", "Bo", "server", "m2", "/b.jsonl", "api", "example.com/acme/api")


def day(number):
    return f"2026-03-{number:02}T00:00:00.000Z"


def episode(key, response="Done.", **fields):
    known = {"session_id": "s", "origin": HERE, "ts": day(1), "turn": key, "opener": key}
    return Episode(key=key, response=response, **known | fields)


def batch(*episodes):
    return Batch(
        episodes=list(episodes),
        members=[Member(e.session_id, e.key, e.ts) for e in episodes],
        sessions=[Session(e.session_id, e.origin, e.ts, e.ts) for e in episodes],
    )


def archived(chain_id, session_id, *digests):
    return Batch(
        chains=[Chain(chain_id, HERE, day(1), (session_id,), len(digests))],
        chunks=[Chunk(chain_id, n, digest, digest.encode()) for n, digest in enumerate(digests)],
    )


def clauses(*texts):
    return tuple((Phrase(tuple(t.rstrip("*").split()), t.endswith("*")),) for t in texts)


def matched(store, match, where=EVERYTHING):
    keys = [hit.key for hit in store.match(match, where, 100)]
    assert store.count(match, where) == len(keys)
    return keys


OPEN = episode("prompt", "", user_message="walrus")
FINISHED = replace(OPEN, key="reply", response="Done.", version=2, replaces=("prompt",))


class StoreContract:
    def test_an_episode_comes_back_as_it_was_put(self, store):
        step = Step("Edit", "in", "out\0", True, "cmd", ("a.py",), "+合計")
        put = episode("k", user_message="🚀", reasoning="r", steps=(step,), subagent=True)
        assert store.put(batch(put)).added == ["k"]
        assert store.get(["missing", "k"]) == list(store.episodes()) == [put]

    def test_putting_again_changes_nothing(self, store):
        store.put(batch(episode("k")))
        assert store.put(batch(episode("k"))) == ([], [])
        assert (len(store.members("s")), store.count_sessions(EVERYTHING)) == (1, 1)

    @pytest.mark.parametrize("order", [1, -1])
    def test_the_higher_version_wins_in_either_order(self, store, order):
        versions = [episode("k", "walrus"), episode("k", "narwhal", version=2)]
        for version in versions[::order]:
            store.put(batch(version))
        assert store.get(["k"]) == [versions[1]]
        assert matched(store, Match(clauses("walrus"))) == []
        assert matched(store, Match(clauses("narwhal"))) == ["k"]

    @pytest.mark.parametrize("order", [1, -1])
    @pytest.mark.parametrize("together", [True, False])
    def test_a_finished_episode_replaces_its_open_end_in_either_order(self, store, order, together):
        episodes = [replace(OPEN, session_id="fork"), FINISHED][::order]
        for group in [episodes] if together else [[each] for each in episodes]:
            store.put(batch(*group))
        assert list(store.episodes()) == store.get(["prompt"]) == [FINISHED]
        assert matched(store, Match(clauses("walrus"))) == ["reply"]
        assert [member.key for member in store.members("fork")] == ["reply"]

    @pytest.mark.parametrize("order", [1, -1])
    def test_steps_that_the_finished_episode_lacks_stay_in_the_open_end(self, store, order):
        shared, own = Step("Bash", "make", id="1"), Step("Bash", "ls", id="2")
        for each in [replace(OPEN, steps=(shared, own)), replace(FINISHED, steps=(shared,))][
            ::order
        ]:
            store.put(batch(each))
        assert [each.steps for each in store.get(["prompt", "reply"])] == [(own,), (shared,)]
        assert matched(store, Match(clauses("walrus"))) == ["reply"]

    def test_an_episode_of_a_forgotten_session_passes_to_a_fork_that_shares_it(self, store):
        store.put(batch(episode("k"), episode("k", session_id="fork", origin=THERE)))
        store.put(Batch(tombstones=[Tombstone("s", day(2))]))
        assert store.get(["k"]) == [episode("k", session_id="fork", origin=THERE)]
        store.put(Batch(tombstones=[Tombstone("fork", day(2))]))
        assert store.get(["k"]) == []

    def test_only_an_open_end_can_be_replaced(self, store):
        store.put(batch(episode("prompt"), FINISHED))
        assert store.keys("", 9) == ["prompt", "reply"]

    def test_the_first_origin_stays_even_when_the_content_is_newer(self, store):
        store.put(batch(episode("k")))
        store.put(batch(episode("k", "More.", origin=THERE, session_id="fork", version=2)))
        assert store.get(["k"]) == [episode("k", "More.", version=2)]
        assert [len(store.members(name)) for name in ("s", "fork")] == [1, 1]

    @pytest.mark.parametrize("mark", [{"copied": True}, {"ts": day(2)}])
    def test_an_evident_copy_gives_way_to_its_original(self, store, mark):
        store.put(batch(episode("k", session_id="fork", origin=THERE, **mark)))
        store.put(batch(episode("k")))
        assert store.get(["k"]) == [episode("k")]

    def test_keys_are_listed_by_prefix_with_no_wildcards(self, store):
        store.put(batch(*map(episode, ["ab1", "ab2", "ac", "a%", "AB3"])))
        assert (store.keys("ab", 9), store.keys("ab", 1), store.keys("a%", 9)) == (
            ["ab1", "ab2"],
            ["ab1"],
            ["a%"],
        )

    def test_sessions_merge_and_are_listed_newest_first(self, store):
        store.put(Batch(sessions=[Session("s", THERE, day(2), day(2), "Brief", 1, partial=True)]))
        store.put(Batch(sessions=[Session("s", HERE, day(1), day(5), "Title", 3)]))
        store.put(
            batch(episode("a", session_id="t", ts=day(3)), episode("b", session_id="t", ts=day(4)))
        )
        assert store.sessions(EVERYTHING, 9) == [
            (Session("s", HERE, day(1), day(5), "Title", 3), 0),
            (Session("t", HERE, day(3), day(4)), 2),
        ]
        assert store.sessions(EVERYTHING, 9, offset=1) == store.sessions(EVERYTHING, 9, prefix="t")
        assert store.count_sessions(Filter(until=day(2))) == 1

    @pytest.mark.parametrize(
        ("match", "keys"),
        [
            (Match(clauses("red", "blue")), "abc"),
            (Match(clauses("blue"), required=clauses("fox")), "ab"),
            (Match(required=clauses("red", "fox")), "ab"),
            (Match(required=clauses("red fox")), "a"),
            (Match(clauses("red"), excluded=clauses("blue")), "a"),
            (Match(clauses("blu*")), "bc"),
            (Match(clauses("or", 'x"', "near")), ""),
            (Match(), ""),
        ],
    )
    def test_matching(self, store, match, keys):
        store.put(
            batch(episode("a", "red fox"), episode("b", "fox red blue"), episode("c", "blue"))
        )
        assert sorted(matched(store, match)) == list(keys)

    def test_a_prompt_alone_matches_only_the_first_episode_of_its_turn(self, store):
        first = episode("a", "one", user_message="walrus")
        store.put(batch(first, episode("b", "two", user_message="walrus", turn="a")))
        assert matched(store, Match(clauses("walrus"))) == ["a"]
        assert matched(store, Match(required=clauses("walrus", "two"))) == ["b"]
        assert matched(store, Match(clauses("two"), excluded=clauses("walrus"))) == []

    def test_rarer_terms_and_weightier_lenses_rank_higher(self, store):
        failed = episode("error", steps=(Step("Bash", output="rare", failed=True),))
        store.put(
            batch(failed, episode("prose", "rare"), *(episode(f"k{n}", "common") for n in range(5)))
        )
        assert set(matched(store, Match(clauses("common", "rare")))[:2]) == {"error", "prose"}
        for lens, first in (("error", "error"), ("content", "prose")):
            assert (
                matched(store, Match(clauses("rare"), weights=LENS_WEIGHTS | {lens: 9}))[0] == first
            )
        assert store.count(Match(clauses("common")), EVERYTHING, limit=2) == 2
        assert (
            store.vocabulary(["common", "absent"]) == store.vocabulary(prefix="co") == {"common": 5}
        )

    @pytest.mark.parametrize(
        ("where", "keys"),
        [
            (Filter(projects=(("api", THERE.repository),)), ["b"]),
            (Filter(projects=(("api", ""),)), []),
            (Filter(host="laptop"), ["a"]),
            (Filter(client="claude-code", person="Bo"), ["b"]),
            (Filter(since=day(2)), ["b"]),
            (Filter(until=day(2)), ["a"]),
        ],
    )
    def test_filters(self, store, where, keys):
        store.put(batch(episode("a"), episode("b", origin=THERE, ts=day(2))))
        assert matched(store, Match(clauses("done")), where) == keys

    def test_episodes_are_tallied_by_origin(self, store):
        store.put(
            batch(episode("a"), episode("b", ts=day(3), origin=replace(HERE, source_file="/c")))
        )
        origin = replace(HERE, source_file="")
        assert (store.origins(), store.tally()) == ([origin], [(origin, 2, day(1), day(3))])

    def test_chains_grow_and_their_chunks_never_change(self, store):
        store.put(archived("one", "s", "d1", "d2"))
        store.put(archived("two", "t", "d1"))
        store.put(archived("one", "s", "other"))
        assert [(chain.id, chain.chunks) for chain in store.chains()] == [("one", 2), ("two", 1)]
        assert [chunk.data for chunk in store.chunks("one")] == [b"d1", b"d2"]

    def test_a_tombstone_removes_a_session_and_keeps_it_out(self, store):
        records = [
            batch(episode("a"), episode("b", session_id="t")),
            archived("one", "s", "d1", "d2"),
        ]
        for put in [
            *records,
            archived("two", "t", "d1"),
            Batch(tombstones=[Tombstone("s", day(2))]),
            *records,
        ]:
            store.put(put)
        assert matched(store, Match(clauses("done"))) == store.keys("", 9) == ["b"]
        assert (store.members("s"), store.count_sessions(EVERYTHING)) == ([], 1)
        assert [chain.id for chain in store.chains()] == ["two"]
        assert [len(list(store.chunks(chain))) for chain in ("one", "two")] == [0, 1]

    def test_a_value_is_set_only_from_what_it_was(self, store):
        attempts = [(None, "a"), (None, "b"), ("b", "c"), ("a", "d")]
        assert [store.swap("token", *attempt) for attempt in attempts] == [True, False, False, True]
        assert (store.value("token"), store.value("other")) == ("d", None)
