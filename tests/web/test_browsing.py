"""What the page asks, on both stores."""

import math
import random
from datetime import UTC, datetime, timedelta
from itertools import combinations, product

from hypothesis import given, settings
from hypothesis import strategies as st

from khipumaq.app.context import Context
from khipumaq.app.insight import similar
from khipumaq.caller import TRUSTED
from khipumaq.insight.results import Cluster, EdgeView, Node, Topology
from khipumaq.results import as_json
from khipumaq.search.filters import Criteria
from khipumaq.search.results import SessionView
from khipumaq.system.machine import Machine
from khipumaq.web.browser import Browser
from khipumaq.web.layout import galaxy_of
from tests.support.transcripts import START, Claude

NOW = START + timedelta(days=30)
ERROR = "ModuleNotFoundError: No module named 'walrus'"


class Page:
    """A browser whose answers are JSON, as the page gets them."""

    def __init__(self, context):
        self._browser = Browser(context)

    def __getattr__(self, name):
        return lambda *arguments: as_json(getattr(self._browser, name)(*arguments))


def browser_at(home, now=NOW):
    return Page(Context(home.variables, TRUSTED, lambda: now, as_machine=Machine("here", "0")))


def test_days_are_the_readers_own_and_count_the_prompt_history(pair):
    writer, reader = pair
    late = datetime(2026, 3, 1, 18, 40, tzinfo=UTC)
    prompt = '{"display": "Only in the history", "timestamp": %d, "project": "/srv/old"}\n'
    writer.write(".claude/history.jsonl", prompt % (START + timedelta(days=3)).timestamp())
    ancient = Claude(at=START - timedelta(days=400)).turn("Long", "Ago")
    writer.swept(Claude().turn("A", "B").turn("C", "D"), Claude(at=late).turn("E", "F"), ancient)

    def days(zone, **criteria):
        return browser_at(reader).activity(Criteria(**criteria), zone)["days"]

    assert days("UTC") == {"2025-01-25": 1, "2026-03-01": 3, "2026-03-04": 1}
    assert days("Asia/Kolkata") == {
        "2025-01-25": 1,
        "2026-03-01": 2,
        "2026-03-02": 1,
        "2026-03-04": 1,
    }
    assert days("UTC", scope="old") == {"2026-03-04": 1}
    assert days("UTC", scope="unknown") == {}
    assert "UTC" in browser_at(reader).activity(Criteria(), "../Nowhere")["notices"][0]


def test_a_local_only_project_is_counted_once_beside_the_fleets(fleet):
    laptop = fleet.join("laptop")
    laptop.add_settings("[khipumaq]\nlocal_only = diary")
    laptop.swept(Claude("/srv/diary").turn("A", "B"), Claude().turn("C", "D"))
    assert browser_at(laptop).activity(Criteria(), "UTC")["days"] == {"2026-03-01": 2}


def test_pages_give_each_episode_once_with_its_subagents(pair, monkeypatch):
    monkeypatch.setattr("khipumaq.web.sessions.PAGE_EPISODES", 3)
    monkeypatch.setattr("khipumaq.web.sessions.PAGE_STEPS", 2)
    writer, reader = pair
    parent = Claude().turn("Ask 0", "Reply 0").user("Ask 1").call("t", "Task", prompt="Look")
    during = Claude(at=parent.now, session=parent.id, agent="a1").turn("Look", "Found")
    parent.now = during.now
    parent.result("t", "Found").bash("ls").reply("Reply 1")
    for number in range(2, 7):
        parent.turn(f"Ask {number}", f"Reply {number}")
    after = Claude(at=parent.now, session=parent.id, agent="a2").turn("Late", "Done")
    writer.swept(parent, during, after)
    browser, pages, offset = browser_at(reader), [], 0
    while offset is not None:
        pages.append(browser.thread(parent.id[:8], "", offset))
        offset = pages[-1]["next_offset"]
    assert [len(page["episodes"]) for page in pages] == [2, 3, 2]
    episodes = [episode for page in pages for episode in page["episodes"]]
    assert [episode["response"] for episode in episodes] == [f"Reply {n}" for n in range(7)]
    assert {e["response"]: e["agents"] for e in episodes if e["agents"]} == {
        "Reply 1": [{"agent_id": "a1", "episodes": 1, "brief": "Look"}]
    }
    assert [[agent["brief"] for agent in page["agents"]] for page in pages] == [[], [], ["Late"]]
    assert [e["response"] for e in browser.thread(parent.id, "a1", 0)["episodes"]] == ["Found"]


def test_a_gist_is_the_first_answered_prompt_with_its_conclusion(home):
    session = Claude().user("Never answered").turn("Why?", "Looking.").reply("Because.")
    home.swept(session.turn("Thanks", "Welcome."))
    found = browser_at(home).session(session.id)
    assert (found["opening"], found["closing"]) == ("Why?", "Because.")
    assert (found["restore"], found["resume"]) == (f"khipumaq restore {session.id}", None)


def test_a_cowork_task_is_not_offered_to_claude_code_before_it_is_restored(home):
    own, task = Claude().turn("One", "Uno."), Claude("/sessions/otter").turn("Two", "Dos.")
    home.write(f".config/Claude/local-agent-mode-sessions/a/b/local_1/{task.name}", task)
    home.swept(own)
    browser = Page(Context(home.variables))
    assert browser.session(own.id)["resume"].endswith(f"claude --resume {own.id}")
    found = browser.session(task.id)
    assert (found["restore"], found["resume"]) == (f"khipumaq restore {task.id}", None)


def test_only_a_running_sessions_failure_with_an_earlier_fix_is_an_alert(pair):
    writer, reader = pair
    fixed = Claude().user("Run it").bash("pytest", ERROR, failed=True).bash("pip install walrus")
    unfixed = "OSError: the kettle is not plugged in"
    writer.swept(
        fixed.bash("pytest", "1 passed").reply("Fixed."),
        Claude().user("Boil").bash("make tea", unfixed, failed=True).reply("No idea."),
    )
    lately = NOW - timedelta(minutes=1)
    running = Claude(at=lately).user("Again").bash("pytest", ERROR, failed=True)
    resumed = Claude().user("Old").bash("pytest", ERROR, failed=True).reply("Later.")
    resumed.now = lately
    reader.swept(
        running,
        resumed.turn("Something else", "Fine."),
        Claude(at=lately).user("Boil").bash("make tea", unfixed, failed=True),
        Claude(at=lately).user("New").bash("make", "KeyError: 'unheard of'", failed=True),
    )
    (alert,) = browser_at(reader).alerts()["alerts"]
    assert (alert["session_id"], alert["match"]["session_id"]) == (running.id, fixed.id)
    assert [step["command"] for step in alert["match"]["fix"]] == ["pip install walrus"]
    assert browser_at(reader, NOW + timedelta(minutes=10)).alerts()["alerts"] == []


def test_the_galaxy_takes_in_a_new_session(pair, monkeypatch):
    monkeypatch.setattr("khipumaq.web.browser._MANY", 0)
    writer, reader = pair
    browser = browser_at(reader)
    for count in (1, 2):
        writer.swept(Claude().turn("Feed the walrus", "It is fed."))
        assert len(browser.galaxy(Criteria())["nodes"]) == count


def test_a_kept_space_answers_as_a_fresh_one_does(home, monkeypatch):
    monkeypatch.setattr("khipumaq.web.browser._MANY", 0)
    browser, sessions = browser_at(home), []
    for words in ("walrus tusk", "walrus herring", "herring net", "tusk net"):
        sessions.append(Claude().user(words).bash(f"ls {words[:4]}").reply(words))
        home.swept(sessions[-1])
        for session, lenses in product(sessions, ({}, {"tool": 9}, {})):
            asked = ([session.id], [], Criteria(), 50, 0, lenses)
            fresh = as_json(similar(Context(home.variables), *asked))
            assert browser.similar(*asked) == fresh
    assert fresh["sessions"]


def topology_of(sizes, lone, seed):
    rng = random.Random(seed)
    clusters = [number for number, size in enumerate(sizes) for _ in range(size)] + [None] * lone
    pairs = combinations(range(len(clusters)), 2)
    blank = dict.fromkeys(SessionView.__struct_fields__, "")
    return Topology(
        nodes=[
            Node(**blank | {"session_id": str(row)}, cluster=c) for row, c in enumerate(clusters)
        ],
        edges=[
            EdgeView(str(one), str(other), rng.random(), nearest=True, tree=False)
            for one, other in pairs
            if rng.random() < (0.4 if clusters[one] == clusters[other] else 0.01)
        ],
        clusters=[Cluster(number, "", size, [], [], [], "") for number, size in enumerate(sizes)],
    )


@settings(max_examples=40)
@given(st.lists(st.integers(2, 25), max_size=8), st.integers(0, 4), st.integers(0, 99))
def test_a_layout_is_repeatable_and_keeps_each_cluster_to_itself(sizes, lone, seed):
    galaxy = as_json(galaxy_of(topology_of(sizes, lone, seed)))
    assert galaxy == as_json(galaxy_of(topology_of(sizes, lone, seed)))
    for node in galaxy["nodes"]:
        assert math.hypot(*node["at"]) <= 1.001
        for cluster in galaxy["clusters"] if node["cluster"] is not None else ():
            is_inside = math.dist(node["at"], cluster["at"]) <= cluster["radius"] + 0.001
            assert is_inside == (cluster["id"] == node["cluster"])


def test_a_day_in_kathmandu_ends_at_a_quarter_past(pair):
    writer, reader = pair
    moments = (datetime(2026, 3, 1, 18, minute, tzinfo=UTC) for minute in (11, 16, 17))
    writer.swept(*(Claude(at=moment).turn(f"At {moment}", "Yes") for moment in moments))
    days = browser_at(reader).activity(Criteria(), "Asia/Kathmandu")["days"]
    assert days == {"2026-03-01": 1, "2026-03-02": 2}
