"""How many requests each thing takes, and that none reads a whole collection."""

import os
from contextlib import chdir, contextmanager
from unittest import mock

import pytest

from khipumaq import background
from khipumaq.app.context import Context
from khipumaq.search.filters import Criteria
from khipumaq.store.sqlite import open_store
from khipumaq.web.browser import Browser
from tests.support.checkout import Clone
from tests.support.failures import fixed, missing
from tests.support.fleet import is_probe
from tests.support.team import Team, share
from tests.support.transcripts import Claude, Codex, fork_of

WORDS = " ".join(f"word{number}" for number in range(150))


def work(word):
    """A session with a fix, an edit and a subagent, and many episodes in one turn."""
    session = fixed(Claude().user(f"Round the {word} tax"))
    session.user("Edit it").tool("Edit", file_path="/srv/shop/tax.py", new_string="b")
    helper = Claude(at=session.now, session=session.id, agent="a1").turn("A brief", "A report.")
    for number in range(60):
        session.bash("make", "Made.").reply(f"Round {number}.")
    for number in range(55):
        session.user(f"Try {number}").bash("pytest", "3 passed").reply(f"The {word} tax holds.")
    for number in range(4):
        session.user(f"And tax {number}").bash("git commit -m x", "[main 1a2b3c4] Tax").reply(
            "Done."
        )
    return session.user("Open tax"), helper


@pytest.fixture
def team(standin):
    """Ada's laptop and Bob have worked, and share. Ada's desk has only a little of its own."""
    team = Team(standin)
    team.works = [work("walrus"), work("narwhal")]
    for machine, transcripts in zip((team.laptop, team.bob), team.works, strict=True):
        machine.save(*transcripts, Codex().turn("Is the tax due?", "It is."))
        share(machine, "shop")
        Clone.new(machine).run("remember", "The tax is in cents.")
    team.desk.swept(Claude().turn("Look at the tax", "Seen.").user("And this tax"))
    team.shop = Clone.new(team.desk)
    return team


@contextmanager
def at_most(count, fleet, what=""):
    fleet.server.requests.clear()
    fleet.server.scans.clear()
    yield
    # A probe runs beside a slow request, and nothing waits for it.
    sent = [each for each in fleet.server.requests if not is_probe(each)]
    assert len(sent) <= count, f"{what}: " + " ".join(each.path.split("_api")[-1] for each in sent)
    assert fleet.server.scans == []


@pytest.mark.parametrize("has_claim", [False, True])
def test_a_search_takes_three(team, has_claim):
    if has_claim:
        Clone(team.bob, team.bob.path / "code/shop").run("claim", "walrus tax")
    searches = [
        *(["tax"], ["walrus tax"], ["walrsu narwahl"], [WORDS], [missing()], ["pytest -q"]),
        *(['"the walrus" tax.py -narwhal'], ["tax", "--offset", 100], ["tax", "--order", "newest"]),
        ["done", "--session", team.works[1][0].id[:8]],
    ]
    for search in searches:
        with at_most(3, team.fleet, search):
            team.shop.run("search", *search)
    with team.shop.serve() as server, at_most(3, team.fleet):
        assert "tax" in server.text("search", query="walrus tax")


@pytest.mark.parametrize("whose", [0, 1])
def test_any_other_question_takes_four(team, whose):
    session = team.works[whose][0].id
    episodes = team.desk.json("show", session)["episodes"]
    key, helpers = episodes[3]["key"], next(e["key"] for e in episodes if e["subagent"])
    questions = [
        *(["recall", key], ["recall", key[:8], "--context", 3], ["recall", helpers]),
        *(["recall", session], ["show", key[:8]], ["show", session[:8], "--markdown"]),
        *(["sessions"], ["sessions", "--long"], ["sessions", "--like", session], ["topology"]),
        *(["about", "tax"], ["about", "tax.py"], ["about", "tests"], ["notes"], ["claims"]),
        *(["seen-error", missing()], ["seen-error", "No module named"], ["brief"]),
        *(["predict", session[:8]], ["predict", session, "--at", key[:8]]),
        *(["describe"], ["describe", "--scope", "shop"], ["fleet", "status"]),
    ]
    for question in questions:
        with at_most(4, team.fleet, question):
            assert team.shop.json(*question)
    browser = Browser(Context(team.desk.env))
    with at_most(4, team.fleet):
        assert browser.activity(Criteria(), "UTC").days
    for ask in (lambda: browser.session(session), lambda: browser.thread(session, "", 0)):
        with at_most(4, team.fleet):
            ask()


def test_a_turns_push_takes_six_and_an_idle_sweep_three(team):
    laptop, (session, _) = team.laptop, team.works[0]
    for number in range(2):
        team.desk.swept(Claude().turn(f"News {number}", "For the brief."))
        laptop.save(session.bash("ls").reply("Closed.").user("Open again"))
        with at_most(6, team.fleet, number):
            assert laptop.sweep()["fleet"]["sent"]
    team.desk.swept(Claude().turn("Later news", "For the brief."))
    Clone(team.desk, team.shop.path).run("remember", "A later note.")
    with at_most(3, team.fleet):
        assert laptop.sweep()["fleet"]["sent"] == 0
    assert "A later note." in laptop.run("brief", "--scope", "shop").stdout


def test_a_machine_with_no_sessions_idles_in_three_requests_too(team):
    empty = team.fleet.join("empty", person="Ada")
    empty.sweep()
    with at_most(3, team.fleet):
        empty.sweep()


def test_a_rebuilt_store_takes_the_orders_in_again(standin):
    def mark():
        with open_store(laptop.store) as store:
            return store.push_state().orders

    laptop = standin.join("laptop")
    laptop.swept(Claude().turn("One", "Uno."))
    assert mark()
    standin.server.stop()
    laptop.store.unlink()
    laptop.sweep()
    assert (len(laptop.dump()), mark()) == (1, ())


def test_a_hooks_push_waits_for_no_index(team):
    team.fleet.server.view_lag = 60
    path = team.laptop.save(team.works[0][0].reply("Closed."))
    with (
        mock.patch.dict(os.environ, team.laptop.env),
        mock.patch("socket.gethostname", return_value="laptop"),
        chdir(team.laptop.path),
        at_most(6, team.fleet),
    ):
        background._ingest([f"claude-code:{path}"])
        background._upload([])
    assert team.fleet.has_trace_of("Closed.")


def test_the_mcp_server_starts_with_none_and_keeps_its_connection(team):
    server, connections = team.fleet.server, []
    serve = server.serve
    server.stop()
    server.serve = lambda *arguments: (connections.append(1), serve(*arguments))
    server.start()
    with at_most(0, team.fleet), team.shop.serve() as mcp:
        assert " 5 past coding sessions" in mcp.greeting["instructions"]
    with team.shop.serve() as mcp:
        for tool in ("sessions", "describe", "sessions"):
            mcp.text(tool)
    assert len(connections) == 1


def test_forget_and_check_read_no_whole_collection(team):
    session, _ = team.works[0]
    team.laptop.swept(fork_of(session).turn("Fork it", "Forked."))
    with at_most(100, team.fleet):
        team.laptop.run("check")
        team.laptop.run("forget", session.id, "--yes")
    assert not team.fleet.has_trace_of("walrus")
