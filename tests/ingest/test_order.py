"""The order in which a sweep reads files does not change what is stored."""

import random
import shutil
from functools import reduce
from itertools import permutations

import pytest
from msgspec.structs import replace

from khipumaq.model import Session, TitleRank
from khipumaq.store.contract import HERE, day
from khipumaq.store.rules import merge_sessions
from khipumaq.store.sqlite import open_store
from tests.support.client_homes import CLAUDE, CODEX, OTHERS


def stored(home):
    with open_store(home.store) as store:
        # `replaces` is a set, in the order in which its keys were met.
        episodes = {e.key: replace(e, replaces=set(e.replaces)) for e in store.episodes()}
        ids = [each["session_id"] for each in home.json("sessions", "--limit", 100)["sessions"]]
        sessions = {each: store.session(each) for each in ids}
    shown = {each: [e["key"] for e in home.json("show", each)["episodes"]] for each in ids}
    return episodes, sessions, shown


@pytest.fixture
def read_in(home, monkeypatch):
    """Sweep into an empty store, in the order that a function gives the files."""

    def read(arrange):
        for folder in [*home.path.glob(".local/share/khipumaq*"), home.path / ".local/state"]:
            shutil.rmtree(folder, ignore_errors=True)
        monkeypatch.setattr(
            "khipumaq.ingest.workers._tasks", lambda changed, _: [list(arrange(sorted(changed)))]
        )
        assert home.sweep()["episodes"]
        return stored(home)

    return read


def shuffled(seed):
    return lambda files: random.Random(seed).sample(files, len(files))


@pytest.mark.slow
@pytest.mark.parametrize("name", CLAUDE + CODEX + OTHERS)
def test_the_real_clients_files_in_any_order(client_homes, home, read_in, name):
    client_homes.copy(name, home)
    forward = read_in(list)
    for order in (reversed, *map(shuffled, range(6))):
        assert read_in(order) == forward


def test_a_rewind_that_is_read_first_does_not_name_the_session(client_homes, home, read_in):
    client_homes.copy("codex-0.169.0", home)
    session = read_in(reversed)[1]["01a2acfc-5154-7d21-b6e3-b7d3ae6f43df"]
    assert session.title == "Name the new queue worker."
    assert session.origin.source_file.endswith(f"-{session.session_id}.jsonl")


def test_a_subagent_that_is_read_first_leaves_its_parent_whole(client_homes, home, read_in):
    client_homes.copy("codex-0.124.0", home)
    episodes, sessions, _ = read_in(
        lambda files: sorted(files, key=lambda f: "a358" not in f.path.name)
    )
    parent = sessions["01a2acfa-22f9-70b3-8418-734def681290"]
    assert parent.origin.source_file.endswith(f"-{parent.session_id}.jsonl")
    assert [(usage.model, usage.requests) for usage in parent.usage] == [("gpt-5.4", 17)]
    assert {episode.model for episode in episodes.values()} == {"gpt-5.4"}


@pytest.mark.parametrize("rank", [TitleRank.PROMPT, TitleRank.CHOSEN])
def test_a_session_begins_as_its_first_file_and_ends_as_its_last(rank):
    def view(name, started, ended, **more):
        origin = replace(HERE, source_file=name)
        return Session("s", origin, day(started), day(ended), name, branch=name, **more)

    views = [
        view("original", 1, 3, title_rank=rank),
        view("subagent", 2, 9, title_rank=TitleRank.BRIEF, partial=True),
        view("rewind", 4, 5, title_rank=rank),
    ]
    title = "rewind" if rank == TitleRank.CHOSEN else "original"
    for order in permutations(views):
        merged = reduce(merge_sessions, order)
        assert (merged.origin.source_file, merged.title, merged.branch) == (
            "original",
            title,
            "rewind",
        )
