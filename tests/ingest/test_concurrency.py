"""Many writers at once, and writers that are killed."""

import json
import os
import signal
import sqlite3
import subprocess
import sys
import time
from contextlib import closing, suppress
from pathlib import Path

import pytest

from khipumaq.system.files import locked
from tests.support.home import Home, append, said
from tests.support.transcripts import Claude

pytestmark = pytest.mark.slow

GENERATOR = Path(__file__).parents[1] / "benchmarks/gen_corpus.py"


@pytest.fixture(scope="module")
def corpus(tmp_path_factory):
    """Large enough for several processes and commits; swept once, undisturbed."""
    folder = tmp_path_factory.mktemp("corpus")
    subprocess.run([sys.executable, GENERATOR, folder, "40", "7"], check=True, capture_output=True)
    corpus = Home(folder)
    corpus.report = json.loads(corpus.start("sweep", "--json").communicate()[0])
    return corpus


def contents(home):
    episodes = [(e["key"], e["response"], len(e["steps"])) for e in home.dump()]
    return sorted(episodes), sorted(map(hash, home.archived()))


def link(home, corpus):
    for client in (".claude", ".codex"):
        (home.path / client).symlink_to(corpus.path / client)


def test_a_parallel_sweep_stores_and_counts_everything(corpus):
    manifest = json.loads((corpus.path / "manifest.json").read_text())
    assert corpus.report["files"] == sum(manifest["files"].values())
    assert corpus.report["episodes"] == len(corpus.dump())
    assert sum(map(len, corpus.archived())) == manifest["bytes"]
    for needle in manifest["needles"]:
        if not needle["channel"].endswith("read"):
            assert corpus.search(needle["token"])["hits"][0]["session_id"] == needle["session"]


def committed(home):
    with suppress(sqlite3.Error):
        return home.store.exists() and home.sql("SELECT count(*) FROM links")[0][0]
    return 0


def test_a_killed_sweep_leaves_no_process_and_is_finished_by_the_next(home, corpus):
    link(home, corpus)
    sweep = home.start("sweep")
    while sweep.poll() is None and not committed(home):
        time.sleep(0.01)
    os.kill(sweep.pid, signal.SIGKILL)
    # Its workers hold these pipes, so this returns only once they have ended too.
    sweep.communicate(timeout=30)
    assert home.sweep()["problems"] == []
    assert contents(home) == contents(corpus)


def test_hooks_and_sweeps_racing_on_a_growing_file_store_each_line_once(home):
    session = Claude()
    path, processes = home.save(session), []
    for number in range(12):
        known = len(session.records)
        append(path, b"".join(session.turn(f"Ask {number}", f"Say {number}").lines()[known:]))
        processes.append(home.start("ingest", "claude-session", path, "--json"))
        processes += [home.start("sweep", "--json")] if number % 5 == 0 else []
    outputs = [process.communicate() for process in processes]
    assert [process.returncode for process in processes] == [0] * len(processes), outputs
    assert sum(json.loads(output)["episodes"] for output, _ in outputs) == 12
    assert said(home.dump()) == [(f"Ask {number}", f"Say {number}") for number in range(12)]
    assert home.archived() == [bytes(session)]
    home.assert_sound()


def test_a_search_does_not_wait_for_a_writer(home):
    home.swept(Claude().turn("walrus", "Two"))
    with (
        locked(home.store.with_name("store.db.lock")),
        locked(home.store.with_name("sweep.lock")),
        closing(sqlite3.connect(home.store)) as writer,
    ):
        writer.execute("BEGIN EXCLUSIVE")
        writer.execute("DELETE FROM episodes")
        output, _ = home.start("search", "walrus", "--json").communicate(timeout=30)
    assert json.loads(output)["total"] == 1
