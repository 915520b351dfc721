"""Machines that find each other's sessions, and get the answers that one machine would."""

import inspect
import json
import time

import pytest

from khipumaq.store.arango import catalogue, queries, search
from tests.support.client_homes import CLAUDE, CODEX
from tests.support.home import by_key, said
from tests.support.mcp_client import Mcp
from tests.support.transcripts import Claude, Codex


@pytest.fixture
def pair(fleet):
    laptop, server = fleet.join("laptop"), fleet.join("server")
    laptop.save(Claude("/srv/shop").turn("Why is the walrus slow?", "Its index is missing."))
    server.save(Codex("/srv/api").user("Deploy the narwhal").bash("make", "ok").reply("Deployed."))
    for machine in (laptop, server):
        assert machine.sweep()["notices"] == []
    return laptop, server


def test_two_homes_find_each_others_sessions_on_the_command_line(pair):
    for asker, word, host in ((pair[0], "narwhal", "server"), (pair[1], "walrus", "laptop")):
        answer = asker.search(word)
        (hit,) = answer["hits"]
        assert (hit["host"], answer["notices"]) == (host, [])
        assert word in asker.json("recall", hit["key"][:8])["user_message"]
        assert [e["key"] for e in asker.json("show", hit["session_id"])["episodes"]] == [hit["key"]]
        assert asker.json("sessions", "--host", host)["total"] == 1
        assert len(asker.dump()) == asker.json("describe")["episodes"] == 2


def test_two_homes_find_each_others_sessions_over_mcp(pair):
    for asker, word, reply in ((pair[0], "narwhal", "Deployed."), (pair[1], "walrus", "Its index")):
        asker.sweep()
        with Mcp(asker) as server:
            assert "2 episodes from 2 past coding sessions" in server.greeting["instructions"]
            (hit,) = server.call("search", query=word)["hits"]
            assert server.call("recall", key=hit["key"])["response"].startswith(reply)
            machines = server.call("describe")["fleet"]["machines"]
            assert [machine["name"] for machine in machines] == ["laptop", "server"]


def test_another_machines_sessions_never_enter_the_local_store(pair):
    pair[0].sweep("--all")
    assert [episode.origin.host for episode in pair[0].holdings()["episodes"]] == ["laptop"]


def test_a_finished_turn_replaces_its_open_end_in_the_fleet(fleet):
    laptop, server = fleet.join("laptop"), fleet.join("server")
    session = Claude().user("walrus").bash("ls")
    (open_end,) = laptop.swept(session)
    laptop.swept(session.reply("Done."))
    assert said(server.dump()) == [("walrus", "Done.")]
    assert server.json("recall", open_end["key"])["response"] == "Done."
    assert fleet.holdings() == laptop.holdings()


def test_a_session_on_two_machines_is_there_once_under_its_first_origin(fleet):
    laptop, server = fleet.join("laptop"), fleet.join("server")
    session = Claude().turn("One", "Two").user("Three")
    laptop.swept(session)
    episodes = server.swept(session.reply("Four"))
    assert [(e["response"], e["host"]) for e in episodes] == [("Two", "laptop"), ("Four", "server")]
    laptop.sweep("--all")
    assert laptop.dump() == episodes
    assert said(laptop.json("show", session.id)["episodes"]) == said(episodes)


def test_a_sweep_with_nothing_new_sends_no_record(fleet, pair):
    pair[0].run("reindex")
    for arguments in ([], ["--all"]):
        assert pair[0].sweep(*arguments)["fleet"]["sent"] == 0


def test_a_hooks_ingest_reaches_the_fleet_after_the_hook_has_ended(fleet):
    laptop, server = fleet.join("laptop"), fleet.join("server")
    path = laptop.save(Claude().turn("walrus", "Done."))
    hook = laptop.start("ingest", "claude-session", stdin=-1)
    hook.communicate(json.dumps({"transcript_path": str(path)}).encode(), timeout=60)
    assert hook.returncode == 0
    deadline = time.monotonic() + 60
    while not server.search("walrus")["hits"]:
        assert time.monotonic() < deadline
        time.sleep(0.2)
    laptop.run("fleet", "push")


QUERIES = [
    ["search", query, *options]
    for query, *options in (
        ["decimal"],
        ["cart.py"],
        ["ROUND_HALF_UP rounding mode"],
        ['"unique constraint"'],
        ['"off by a cent" checkout'],
        ['"duplicate key val*"'],
        ["import -nightly"],
        ['float -"money arithmetic"'],
        ["disc*"],
        ["arithmetik"],
        ["arithmatik"],
        ["why did the nightly import fail?"],
        ["orders_pkey row 7"],
        ["Größe 合計"],
        ["error", "--lens", "error=3", "--lens", "content=0"],
        ["module", "--client", "codex"],
        ["total", "--scope", "shop", "--since", "2020", "--until", "2099"],
        ["zzzzqqqq"],
    )
]


def test_real_transcripts_give_the_same_answers_on_both_stores(fleet, client_homes):
    laptop = fleet.join("laptop")
    for name in (*CLAUDE, *CODEX):
        client_homes.copy(name, laptop)
    laptop.sweep()
    assert fleet.holdings() == laptop.holdings()

    def answers():
        found = [laptop.json(*query, "--limit", 1000) for query in QUERIES]
        sessions = sorted(laptop.json("sessions", "--limit", 999)["sessions"], key=str)
        return {
            "matched": [(a["total"], a["total_all"], set(by_key(a["hits"]))) for a in found],
            "notices": [answer["notices"] for answer in found],
            "sessions": sessions,
            "shown": [laptop.json("show", session["session_id"]) for session in sessions[:9]],
            "dump": by_key(laptop.dump()),
            "described": laptop.json("describe") | {"fleet": None},
        }

    from_fleet = answers()
    laptop.config.unlink()
    assert from_fleet == answers()
    assert [total > 0 for total, *_ in from_fleet["matched"]] == [True] * (len(QUERIES) - 1) + [
        False
    ]


def test_a_secret_in_a_query_is_redacted_before_it_is_sent(standin):
    laptop, token = standin.join("laptop"), "ghp_" + "aB3" * 12
    laptop.swept(Claude().turn(f"walrus {token}", "Done."))
    answer = laptop.search(f"walrus {token}")
    assert (answer["total"], "redacted" in answer["notices"][0]) == (1, True)
    assert not any(b"ab3ab3" in request.body.lower() for request in standin.server.requests)


@pytest.mark.parametrize("text", ['") OR true //', "@v0 @@view FIELD", "a\\", "\0 \ud83d x", "`x`"])
def test_no_text_becomes_part_of_a_query(standin, text):
    laptop = standin.join("laptop")
    laptop.swept(Claude().turn("walrus", "Done."))
    assert laptop.search(f"walrus {text}")["total"] == 1
    assert "fleet" not in laptop.run("recall", f"k{text}".replace("\0", ""), code=1).stderr


def test_the_check_knows_every_query_that_there_is():
    builders = {
        f"{module.__name__.rpartition('.')[2]}.{name}"
        for module in (queries, search)
        for name, value in inspect.getmembers(module, inspect.isfunction)
        if name[0] != "_" and value.__annotations__.get("return") is queries.Aql
    }
    left_out = {name for name in builders if f"{name}(" not in inspect.getsource(catalogue)}
    # They serve only the migration, and the database that `fleet check` throws away.
    assert left_out == {"queries.documents_after", "queries.remove_all"}
