"""Episodes share blocks, which nothing above the store may notice."""

import random
import uuid

import pytest
from hypothesis import given, seed
from hypothesis import strategies as st

from khipumaq.errors import DamagedError
from khipumaq.store.contract import batch, episode, forgetting
from khipumaq.store.sqlite import open_store
from khipumaq.store.sqlite.bodies import BLOCK_BYTES, packed_key, unpacked_key


@pytest.fixture
def store(home):
    with open_store(home.store, create=True) as store:
        yield store


def blocks(home):
    return home.sql("SELECT count(*) FROM bodies")[0][0]


def sent(store):
    after, episodes = 0, []
    while (last := store.outbox.end_of_batch(after, 50_000)) > after:
        episodes += store.outbox.between(after, last).episodes
        after = last
    return episodes


@pytest.mark.slow
@pytest.mark.parametrize("number", range(5))
def test_any_mix_of_writes_leaves_each_episode_once(home, store, number):
    chance, kept, forgotten = random.Random(number), {}, set()
    for version in range(1, 60):
        session = f"s{chance.randrange(12)}"
        if chance.random() < 0.1:
            store.put(forgetting(session))
            forgotten.add(session)
        sizes = chance.choices([10, 20_000, BLOCK_BYTES + 1], [5, 5, 1], k=chance.randrange(6))
        for_session = {"session_id": session, "version": version}
        new = [
            episode(f"{session}-{n}", "x" * size, **for_session)
            for n, size in zip(chance.sample(range(9), len(sizes)), sizes, strict=True)
        ]
        store.put(batch(*new))
        kept |= {each.key: each for each in new}
        kept = {key: each for key, each in kept.items() if each.session_id not in forgotten}
        # Another connection has none of this one's blocks at hand.
        with open_store(home.store) as other:
            assert store.get(list(kept)) == other.get(list(kept)) == kept
    for listed in (sent(store), list(store.episodes())):
        assert sorted(listed, key=lambda each: each.key) == [kept[key] for key in sorted(kept)]
    assert store.inspection.derived_faults() == []


def test_turns_that_come_one_by_one_share_a_block_and_a_large_one_does_not(home, store):
    for number in range(50):
        store.put(batch(episode(f"small{number}")))
    assert blocks(home) == 1
    store.put(batch(episode("large", "x" * BLOCK_BYTES), episode("after")))
    assert blocks(home) == 3


def test_a_damaged_block_does_not_keep_new_episodes_out(home, store):
    store.put(batch(episode("old")))
    home.sql("UPDATE bodies SET body = x'00'")
    store.put(batch(episode("new")))
    assert store.get(["new"]) == {"new": episode("new")}
    with pytest.raises(DamagedError, match="A stored episode is damaged"):
        store.get(["old"])


@pytest.mark.parametrize("change", [forgetting("lost"), batch(episode("old", version=9))])
def test_an_episode_whose_block_is_lost_is_not_taken_for_absent(home, store, change):
    store.put(batch(episode("old", session_id="lost")))
    home.sql("UPDATE bodies SET seq = 0")
    with pytest.raises(DamagedError, match="khipumaq reindex"):
        store.put(change)
    with pytest.raises(DamagedError, match="khipumaq reindex"):
        store.get(["old"])
    with pytest.raises(DamagedError, match="khipumaq reindex"):
        list(store.episodes())


def test_blocks_out_of_order_do_not_hold_the_outbox_in_a_loop(home):
    with open_store(home.store, create=True) as store:
        noise = random.Random(1).randbytes
        # Each block takes a page of its own.
        for number in range(6):
            store.put(batch(episode(f"k{number}", noise(2500).hex() + "x" * BLOCK_BYTES)))
    [(root,)] = home.sql("SELECT rootpage FROM sqlite_master WHERE name = 'bodies'")
    with home.store.open("r+b") as file:
        page = bytearray(file.read()[(root - 1) * 4096 : root * 4096])
        first, third = (int.from_bytes(page[at : at + 2]) for at in (12, 16))
        # The second child's bound rises, and the third child is the first once more.
        second = int.from_bytes(page[14:16])
        page[second + 4] += 1
        page[third : third + 4] = page[first : first + 4]
        file.seek((root - 1) * 4096)
        file.write(page)
    with open_store(home.store) as store, pytest.raises(DamagedError):
        store.outbox.end_of_batch(0, 100 * BLOCK_BYTES)


@seed(1)
@given(st.text() | st.uuids().map(str) | st.uuids().map(lambda each: str(each).upper()))
def test_a_packed_key_comes_back_as_it_was(key):
    assert unpacked_key(packed_key(key)) == key


def test_a_replaced_key_still_leads_on_after_another_session_is_forgotten(home, store):
    old, new, gone, its_old = (str(uuid.uuid4()) for _ in range(4))
    other = episode(gone, session_id="other", replaces=(its_old,))
    store.put(batch(episode(new, replaces=(old,)), other))
    store.put(forgetting("other"))
    assert store.purge()
    assert (store.get([old])[old].key, store.replacement(its_old)) == (new, None)
