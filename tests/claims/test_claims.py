import signal
import subprocess
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from datetime import timedelta
from functools import partial
from threading import Barrier

import pytest

from khipumaq import times
from khipumaq.app import notes_and_claims, queries, searching
from khipumaq.app.about import about
from khipumaq.app.asking import ask
from khipumaq.app.context import Context
from khipumaq.caller import Caller
from khipumaq.claims.subjects import Subject, without_top
from khipumaq.clients.table import load_settings
from khipumaq.errors import KhipumaqError
from khipumaq.model import Origin
from khipumaq.repo.checkout import Checkout
from khipumaq.results import QueryAnswer, Result, as_json
from khipumaq.search.filters import Criteria
from khipumaq.store.terms import Analyzer
from khipumaq.system.machine import Machine
from tests.support.checkout import Clone, is_empty, texts
from tests.support.home import COMMAND
from tests.support.mcp_client import ToolError
from tests.support.transcripts import Claude, new_id

RACERS = 20
OVERLAPPING = ("src/pay/", "src/pay/retry.py", "src/", "src/pay/*.py")


class NewItem(Result):
    key: str = ""
    command: str = ""


class NewAnswer(QueryAnswer):
    items: list[NewItem]


class Agent:
    """What a server does for one connection, without the seconds that it takes to start one."""

    def __init__(self, checkout, override_reason="", **clock):
        connection, folder = new_id().replace("-", ""), checkout.path
        caller = Caller(
            folder,
            project_folder=folder,
            client="codex",
            connection=connection,
            override_reason=override_reason,
        )
        self._context = Context(checkout.home.env, caller, as_machine=Machine("host", "0"), **clock)

    def call(self, function, *arguments, **options):
        return as_json(function(replace(self._context), *arguments, **options))

    def claim(self, subject):
        return self.call(notes_and_claims.claim, subject)

    def search(self, query, scope="all"):
        return self.call(searching.search, query, Criteria(scope))

    def ask(self, subject, scope=None, items=()):
        """Put a query that is new to the app, and whose answer would be these items."""
        return self.call(ask, lambda question: NewAnswer(list(items)), subject, scope)

    def is_refused(self, subject):
        brief = self.call(about, subject)
        return "withheld" in brief and is_empty(brief)


def subjects(checkout):
    return [claim["subject"] for claim in checkout.json("claims")["claims"]]


def test_one_server_claims_and_another_is_refused_overrides_and_is_recorded(clones):
    ada, bob = clones
    with ada.serve("--coordinate") as holder, bob.serve() as other:
        key = other.call("search", query="stall")["hits"][0]["key"]
        claim = holder.call("claim", subject="payment retries")
        for tool, arguments in {
            "about": {"subject": "how do we retry payments?"},
            "search": {"query": "payment retries"},
            "recall": {"key": key},
        }.items():
            assert "idempotency" not in other.text(tool, **arguments)
            refused = other.call(tool, **arguments)
            assert refused["notices"][0] == claim["refusal"]
            assert refused["withheld"][0]["id"] == claim["id"]
            assert "withheld" not in holder.call(tool, **arguments)
        for told in ("withheld", "an agent of Ada", claim["host"], claim["until"][11:16]):
            assert told in claim["refusal"]
        unrelated = other.call("about", subject="refunds")
        assert "withheld" not in unrelated
        assert unrelated["episodes"]
        assert bob.json("claims")["claims"][0]["overrides"] == []

        answer = other.call("about", subject="payment retries", override_reason="Checkout is down")
        assert texts(answer["notes"]) == ["Payment retries must reuse the idempotency key."]
        ((override,),) = (claim["overrides"] for claim in ada.json("claims")["claims"])
        assert override["reason"] == "Checkout is down"
        assert override["by"].endswith("(an agent of Bob)")
        assert "withheld" in other.call("about", subject="payment retries", override_reason=" ")

        assert holder.call("claim", subject="payment retries", release=True)["released"]
        assert other.call("about", subject="payment retries")["notes"]
    assert "Checkout is down" in ada.run("claims").stdout


@pytest.mark.slow
def test_a_claim_belongs_to_its_connection_and_ends_with_it(shop):
    # Both have the same person, machine and client's name.
    with shop.serve("--coordinate") as twin:
        with shop.serve("--coordinate") as holder:
            first = holder.call("claim", subject="refunds")
            assert holder.call("claim", subject="refunds")["id"] == first["id"]
            assert twin.call("search", query="refunds")["hits"] == []
            with pytest.raises(ToolError, match=r"Not claimed: “refunds” in shop is claimed by"):
                twin.call("claim", subject="the refund code")
            with pytest.raises(ToolError, match="not by you"):
                twin.call("claim", subject="refunds", release=True)
            with pytest.raises(ToolError, match="no argument `holder`"):
                twin.call("search", query="refunds", holder=first["holder"])
            assert twin.call("claim", subject="", release=True)["released"] == []
        assert twin.call("search", query="refunds")["hits"]
        tools = {tool["name"]: tool for tool in twin.ask("tools/list")["tools"]}
        assert [n for n, t in tools.items() if not t["annotations"]["readOnlyHint"]] == [
            "remember",
            "claim",
        ]
        before = shop.home.dump()
        note = twin.call("remember", text="Refunds wait a day.")
        assert note["client"] == "test"
        assert twin.call("remember", forget=note["id"])["text"] == ""
        assert shop.home.dump() == before


@pytest.mark.parametrize("ending", [None, signal.SIGTERM, signal.SIGINT, signal.SIGKILL])
def test_however_a_server_ends_other_machines_see_its_claim_go(clones, ending):
    ada, bob = clones
    with ada.serve("--coordinate") as holder:
        holder.call("claim", subject="refunds")
        assert subjects(bob) == ["refunds"]
        if ending:
            holder.process.send_signal(ending)
            holder.process.wait(60)
    if ending == signal.SIGKILL:
        assert subjects(bob) == ["refunds"]
        assert ada.start("sweep").wait(120) == 0
    assert subjects(bob) == []


@pytest.mark.slow
@pytest.mark.parametrize("subjects_raced", [("payment retries",), OVERLAPPING])
def test_twenty_commands_race_on_the_local_store_and_one_wins(bare, subjects_raced):
    # Each waits at `read` until all have been started.
    line = 'read go; exec "$@"'
    racers = [
        subprocess.Popen(
            ["sh", "-c", line, "sh", *COMMAND, "claim", subjects_raced[n % len(subjects_raced)]],
            cwd=bare.path,
            env=bare.home.env,
            **dict.fromkeys(["stdin", "stdout", "stderr"], subprocess.PIPE),
        )
        for n in range(RACERS)
    ]
    for racer in racers:
        racer.stdin.close()
    said = [racer.stderr.read() for racer in racers]
    assert sorted(racer.wait() for racer in racers) == [0] + [1] * (RACERS - 1)
    assert sum(b"is claimed by" in each for each in said) == RACERS - 1
    assert len(subjects(bare)) == 1


def race(agents, subjects_raced):
    barrier = Barrier(len(agents))

    def claim(number):
        barrier.wait()
        try:
            return agents[number].claim(subjects_raced[number % len(subjects_raced)])
        except KhipumaqError as error:
            return str(error)

    with ThreadPoolExecutor(len(agents)) as pool:
        return list(pool.map(claim, range(len(agents))))


def test_twenty_machines_race_on_the_fleet_store_and_one_wins(fleet):
    checkouts = [Clone.new(fleet.join(f"host{number}")) for number in range(RACERS)]
    agents = list(map(Agent, checkouts))
    for subjects_raced in (("payment retries",), OVERLAPPING):
        results = race(agents, subjects_raced)
        (winner,) = [result for result in results if isinstance(result, dict)]
        assert sum(winner["holder"] in str(result) for result in results) == RACERS
        assert subjects(checkouts[0]) == [winner["subject"]]
        checkouts[0].json("done", winner["id"], "--force")
    apart = [f"src/part{number}/" for number in range(RACERS)]
    assert all(result["shared"] for result in race(agents, apart))
    assert sorted(subjects(checkouts[0])) == sorted(apart)


def test_a_claim_runs_out_by_the_databases_clock_unless_its_holder_calls(standin, standin_clones):
    ada, bob = standin_clones
    holder = Agent(ada, clock=lambda: times.now() - timedelta(days=1))
    other = Agent(bob, clock=lambda: times.now() + timedelta(days=1))
    holder.claim("refunds")
    renew = partial(holder.call, notes_and_claims.renew_claims)
    for minutes, call in ((29, lambda: holder.search("walrus")), (58, renew)):
        standin.server.clock_offset = minutes * 60
        assert other.is_refused("refunds")
        call()
    standin.server.clock_offset = 87 * 60
    assert other.is_refused("refunds")
    standin.server.clock_offset = 89 * 60
    holder.search("walrus")
    assert not other.is_refused("refunds")
    assert other.claim("refunds")["shared"]


def test_a_claim_runs_out_on_the_local_store_too(shop):
    shop.json("claim", "refunds")
    for minutes, is_refused in ((29, True), (31, False)):
        later = Agent(shop, clock=lambda minutes=minutes: times.now() + timedelta(minutes=minutes))
        assert later.is_refused("refunds") == is_refused


def test_with_the_fleet_store_away_a_claim_holds_here_and_is_not_replayed(standin, standin_clones):
    ada, bob = standin_clones
    holder = Agent(ada)
    holder.claim("payment retries")
    standin.server.stop()
    claim = holder.claim("refunds")
    assert not claim["shared"]
    assert "on this machine only" in claim["notices"][1]
    assert Agent(ada).is_refused("refunds")
    assert Agent(ada).is_refused("payment retries")
    assert (
        "Other machines see the claim"
        in holder.call(notes_and_claims.release, "payment retries")["notices"][1]
    )
    standin.server.start()
    ada.json("sweep")
    holder.search("walrus")
    assert (subjects(ada), subjects(bob)) == (["refunds"], [])
    assert "is claimed by" in ada.run("claim", "refunds", code=1).stderr


def test_nothing_of_a_local_only_project_reaches_the_fleet(standin, standin_clones):
    ada, _ = standin_clones
    ada.home.add_settings("[sources]\nlocal_only = diary")
    diary, sent = Clone.new(ada.home, "diary", remote=None), []
    diary.home.swept(Claude(str(diary.path)).turn("walrus", "Done."))
    standin.server.fault = lambda request: sent.append(repr(request))
    note = diary.json("remember", "The walrus is ill.")
    assert "on this machine only" in diary.json("claim", "walrus")["notices"][0]
    assert Agent(diary).is_refused("walrus")
    assert Agent(diary, override_reason="walrus").call(about, "walrus")["notes"]
    assert diary.json("search", "walrus", "--scope", "diary")["total"] == 3
    for command in ("export", "sweep", "done"):
        diary.json(command)
    assert not [word for word in ("walrus", "diary", note["id"]) if word in str(sent)]
    ada.json("claim", "seals")
    assert "seals" in str(sent)


def test_a_damaged_list_of_claims_stops_nobody(standin, standin_clones):
    ada, bob = standin_clones
    with standin.store() as store:
        assert store.swap("claims", None, '{"claims": [7]}')
    assert ada.json("claim", "refunds")["shared"]
    assert subjects(bob) == ["refunds"]


def test_a_claimed_path_withholds_what_touched_it_however_it_is_asked_for(shop):
    assert shop.inside("src").json("claim", "pay/retry.py")["subject"] == "src/pay/retry.py"
    agent = Agent(shop)
    for subject in ("src/pay/retry.py", "retry.py", "/other/clone/src/pay/retry.py", "next_delay"):
        assert agent.is_refused(subject)
    for words in ("ceiling", "cap"):
        assert shop.json("search", words)["hits"]
        answer = agent.search(words)
        assert (answer["hits"], answer["total"]) == ([], 0)
        assert answer["notices"][0].startswith("A part of the answer is withheld")
    assert "withheld" not in agent.call(about, "src/refunds.py")


def test_neighbours_notes_and_rules_cannot_be_recalled_around_a_claim(shop):
    brief = shop.about("payment retries")
    key = shop.about("midnight")["episodes"][0]["key"]
    shop.json("claim", "payment retries")
    agent = Agent(shop)
    answer = agent.call(queries.recall, key, neighbours=1)
    assert (answer["before"], len(answer["after"]), len(answer["withheld"])) == ([], 1, 1)
    for group in ("notes", "decisions", "commits", "episodes"):
        refused = agent.call(queries.recall, brief[group][0]["key"])
        assert refused.keys() == {"note", "key", "notices", "withheld"}


def test_other_projects_are_unaffected(shop):
    api = Clone.new(shop.home, "api", remote=None)
    shop.home.swept(Claude(str(api.path)).turn("Are refunds in the API?", "Yes."))
    shop.json("claim", "refunds")
    assert "withheld" not in Agent(api).call(about, "refunds")
    assert "withheld" not in Agent(shop).search("refunds", scope="api")
    assert Agent(api).search("refunds", scope="shop")["hits"] == []
    for agent in (Agent(api), Agent(shop)):
        answer = agent.search("refunds")
        assert ([hit["project"] for hit in answer["hits"]], len(answer["withheld"])) == (["api"], 1)
    api.json("claim", "refunds")


def test_a_new_query_cannot_forget_the_claims(shop):
    shop.home.swept(Claude("/srv/api").turn("payment retries", "Done."))
    keys = [hit["key"] for hit in shop.home.search("stall midnight")["hits"]]
    shop.json("claim", "payment retries")
    agent = Agent(shop)
    listed = agent.call(queries.sessions, Criteria())
    assert [session["project"] for session in listed["sessions"]] == ["api"]
    answer = agent.ask("timeout", items=[NewItem(key) for key in keys])
    assert (len(keys), len(answer["items"]), len(answer["withheld"])) == (2, 1, 1)
    assert agent.ask("payment retries", items=[NewItem(command="ls")])["items"] == []


def test_the_persons_commands_show_the_claim_and_still_answer(shop):
    Agent(shop).claim("payment retries")
    session_id = shop.json("sessions")["sessions"][0]["session_id"]
    for command in (["about", "retries"], ["search", "retries"], ["show", session_id]):
        shown = " ".join(shop.run(*command).stdout.split())
        assert "idempotency" in shown
        assert "“payment retries” in shop is claimed by codex" in shown
    assert shop.json("claims")["claims"][0]["overrides"] == []


def test_done_releases_ones_own_and_anothers_only_by_force(clones):
    ada, bob = clones
    printed = ada.run("claim", "refunds").stdout
    assert Agent(bob).search("refunds")["notices"][0] in " ".join(printed.split())
    for subject in ("src/pay/", "walrus"):
        ada.json("claim", subject)
    assert bob.json("done")["released"] == []
    assert "--force" in bob.run("done", "refunds", code=1).stderr
    assert "Nothing like" in bob.run("done", "seals", code=1).stderr
    bob.json("done", "refunds", "--force")
    ada.json("done", "src/pay")
    assert subjects(ada) == ["walrus"]
    ada.json("done")
    assert subjects(bob) == []


def test_a_subject_and_a_reason_are_redacted_and_bounded(bare):
    token = "ghp_" + "a1B2" * 9
    bare.json("claim", f"walrus {token}\x1b[2J")
    Agent(bare, override_reason=f"I have {token}").call(about, "walrus")
    assert "I have [redacted:github-token]" in bare.run("claims").stdout
    assert token.encode() not in bare.home.everything_stored()
    assert "no word and no path" in bare.run("claim", "?!", code=2).stderr
    with pytest.raises(KhipumaqError, match="over 500 characters"):
        Agent(bare, override_reason="x" * 501).call(about, "walrus")


def test_a_claim_or_note_made_in_the_home_folder_says_that_it_applies_to_no_project(bare):
    for command in ("claim", "remember"):
        assert "no project's folder" in bare.home.json(command, "walrus")["notices"][0]
        assert bare.json(command, "walrus")["notices"] == []


@pytest.mark.parametrize("claimed", ["code/", "shop/", "lib/"])
def test_a_folder_above_the_checkout_or_of_the_system_is_not_the_claimed_one(shop, claimed):
    elsewhere = Claude("/srv/lib/code/shop").user("Tidy up")
    elsewhere.tool("Edit", file_path="/srv/lib/code/shop/notes.txt").reply("The ceiling is tidy.")
    inside = Claude(str(shop.path)).user("Go on")
    inside.tool("Edit", file_path=f"{shop.path}/{claimed}x.py").reply("A walrus.")
    shop.home.swept(elsewhere, inside)
    shop.json("claim", claimed)
    agent = Agent(shop)
    answer = agent.search("ceiling")
    assert (answer["total"], answer.get("withheld")) == (2, None)
    assert agent.search("walrus")["hits"] == []
    for path in ("/usr/lib/python3/json/decoder.py", f"{shop.path}/removed.py"):
        assert "withheld" not in agent.ask(f'File "{path}", line 7')


@pytest.mark.parametrize("cwd", ["/home/bob/src/copy", "C:\\Users\\bob\\src\\copy"])
def test_a_clone_under_another_name_is_judged_without_the_folder_that_holds_it(bare, cwd):
    place = Checkout.at(bare.path, load_settings(bare.home.env))
    origin, claimed = (
        Origin("codex", "Bob", "pc", "", "", "shop", cwd=cwd),
        Subject("src/", Analyzer()),
    )
    for path, is_claimed in (("/README.md", False), ("/src/a.py", True)):
        assert claimed.covers_paths([without_top(cwd + path, origin, place)]) == is_claimed


def test_a_rules_file_is_not_its_namesake_in_a_claimed_folder(shop):
    shop.json("claim", "src/pay/CLAUDE.md")
    assert texts(Agent(shop).call(about, "Decimal")["rules"]) == [
        "- Prices are Decimal, never float."
    ]


@pytest.mark.parametrize(
    "does",
    [
        lambda session: session.think("Payment retries need the old key."),
        lambda session: session.tool("Write", file_path="a.md", content="Payment retries wait."),
        lambda session: session.tool("mcp__khipumaq__recall", "Payment retries wait.", key="1"),
    ],
)
def test_an_episode_is_not_recalled_for_what_it_thought_wrote_or_was_told(bare, does):
    bare.home.swept(does(Claude(str(bare.path)).user("Go on")).reply("A walrus."))
    (hit,) = bare.json("search", "walrus")["hits"]
    bare.json("claim", "payment retries")
    assert Agent(bare).call(queries.recall, hit["key"]).keys() == {
        "note",
        "key",
        "notices",
        "withheld",
    }


@pytest.mark.parametrize("scope", ["ALL", " shop", "project:shop", "acme/shop"])
def test_a_question_is_refused_however_its_scope_is_spelled(shop, scope):
    shop.json("claim", "walrus")
    assert "withheld" in Agent(shop).ask("walrus", scope)


def test_a_claim_released_elsewhere_does_not_return_when_the_fleet_store_is_away(
    standin, standin_clones
):
    ada, bob = standin_clones
    holder = Agent(ada)
    holder.claim("refunds")
    bob.json("done", "refunds", "--force")
    holder.search("walrus")
    standin.server.stop()
    assert not Agent(ada).is_refused("refunds")


def test_a_call_that_fails_renews_a_claim_too(standin, standin_clones):
    ada, bob = standin_clones
    with ada.serve("--coordinate") as holder:
        holder.call("claim", subject="refunds")
        standin.server.clock_offset = 29 * 60
        with pytest.raises(ToolError, match="empty"):
            holder.call("seen_error", text=" ")
        standin.server.clock_offset = 58 * 60
        assert subjects(bob) == ["refunds"]


def test_a_nul_in_a_path_is_only_text(shop):
    agent = Agent(shop)
    assert agent.claim("/srv/a\0b/")["subject"]
    assert "withheld" not in Agent(shop).search("/opt/c\0d.py")
    assert is_empty(agent.call(about, "src/c\0d.py"))
