"""What a release stored opens, whole, in this one."""

import json
import tarfile
from pathlib import Path

import pytest

from khipumaq.store.sqlite.migrations import MIGRATIONS
from tests.support.home import append, by_key
from tests.support.transcripts import Claude

DATA = Path(__file__).parents[1] / "data"


@pytest.fixture(params=range(1, len(MIGRATIONS) + 1))
def expected(request, home):
    with tarfile.open(DATA / f"format-{request.param}.tar.xz") as archive:
        archive.extractall(home.path, filter="data")
    return json.loads((home.path / "expected.json").read_text())


def test_everything_in_it_is_found(home, expected):
    stored = by_key(home.dump())
    assert len(stored) == len(expected["episodes"]) == 3
    for episode in expected["episodes"]:
        # A later release may add fields.
        assert episode.items() <= stored[episode["key"]].items()
    assert home.search("walrus")["hits"][0]["session_id"] == expected["deleted"]
    assert home.search("decimal")["hits"][0]["kind"] == "note"
    (match,) = home.json("seen-error", "ModuleNotFoundError: No module named 'yaml'")["matches"]
    assert match["fix"][0]["command"] == "pip install yaml"
    assert home.json("check")["ok"]
    home.run("restore", expected["deleted"], "--cwd", home.path)
    (restored,) = home.path.glob(f".claude/projects/*/{expected['deleted']}.jsonl")
    assert "Why does the walrus fail?" in restored.read_text()


def test_a_sweep_goes_on_where_it_stopped(home, expected):
    assert home.sweep()["episodes"] == 0
    path = home.path / expected["unfinished"]
    append(path, bytes(Claude(session=path.stem).reply("It swims.", uuid="not-in-the-store")))
    assert home.sweep()["episodes"] == 1
    assert len(episodes := home.dump()) == 3
    assert ("And the seal?", "It swims.") in [(e["user_message"], e["response"]) for e in episodes]
    assert home.search("narwhal")["total"] == 0
    assert home.json("check")["ok"]
