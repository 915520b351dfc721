"""The tokens that clients report, each request counted once."""

from datetime import timedelta

import pytest

from tests.support.mcp_client import Mcp
from tests.support.transcripts import START, Claude, Codex, fork_of, spawned_by

FIELDS = ("requests", "input_tokens", "output_tokens", "cache_read_tokens", "cache_write_tokens")


def sums(usage):
    return tuple(usage[name] for name in FIELDS)


def total(home, *filters):
    return sums(home.json("describe", *filters)["usage"])


def outputs(home):
    return {s["session_id"]: s["usage"]["output_tokens"] for s in home.json("sessions")["sessions"]}


def claude(request="a", output=20, **options):
    cache = {"cache_read_input_tokens": 300, "cache_creation_input_tokens": 40}
    session = Claude(**options).user("Fix the cart")
    return session.billed("Done.", request, input_tokens=1, output_tokens=output, **cache)


def test_a_request_that_is_written_in_several_records_counts_once_with_its_last_sum(pair):
    laptop, asker = pair
    laptop.swept(session := Claude().user("Fix it").billed("Looking.", "a", output_tokens=2))
    laptop.swept(
        session.billed("Done.", "a", output_tokens=9).billed("More.", "b", output_tokens=5)
    )
    assert (total(asker), outputs(asker)) == ((2, 0, 14, 0, 0), {session.id: 14})
    laptop.assert_sound()
    assert total(laptop) == (2, 0, 14, 0, 0)


@pytest.mark.parametrize("order", [1, -1])
def test_a_forks_copies_count_for_the_original_and_a_subagent_for_its_parent(pair, order):
    laptop, asker = pair
    session = claude()
    fork = fork_of(session).user("And tax").billed("Too.", "b", output_tokens=5)
    agent = claude("c", 100, session=session.id, agent="a1")
    for each in (session, agent, fork)[::order]:
        laptop.swept(each)
    assert (total(asker)[:3], outputs(asker)) == ((3, 2, 125), {session.id: 120, fork.id: 5})


def test_a_forgotten_session_takes_its_tokens_along(home):
    home.swept(session := claude(), claude("b", 7))
    home.run("forget", session.id, "--yes")
    assert total(home) == (1, 1, 7, 300, 40)


def test_codexs_repeated_events_and_copied_history_count_once(home):
    session = Codex().user("Fix the cart").tokens(110, input=100, cached_input=60, output=10)
    session.reply("Done.").tokens(110, input=100, cached_input=60, output=10)
    later = START + timedelta(hours=1)
    fork = Codex(at=later, forked_from_id=session.id).replay(session)
    fork.turn("And tax", "Too.").tokens(115, input=3, output=2)
    agent = Codex(at=later, source=spawned_by(session)).replay(session)
    home.swept(session, fork, agent.turn("Look", "Seen.").tokens(118, input=4, output=4))
    assert (total(home), outputs(home)) == ((3, 47, 16, 60, 0), {session.id: 14, fork.id: 2})


def test_usage_is_by_project_model_and_local_day_and_takes_the_filters(pair):
    laptop, asker = pair
    late = START.replace(hour=18, minute=20)
    shop = claude()
    shop.now = late
    shop.billed("Later.", "b", "claude-small", output_tokens=3)
    laptop.swept(shop, claude("c", 7, cwd="/srv/api"))
    asker.variables["TZ"] = "Asia/Kathmandu"
    usage = asker.json("describe")["usage"]
    assert [(row["project"], row["output_tokens"]) for row in usage["projects"]] == [
        ("shop", 23),
        ("api", 7),
    ]
    assert [(row["model"], row["requests"]) for row in usage["models"]] == [
        ("claude-test", 2),
        ("claude-small", 1),
    ]
    assert [(row["day"], row["requests"]) for row in usage["days"]] == [
        ("2026-03-02", 1),
        ("2026-03-01", 2),
    ]
    assert total(asker, "--scope", "api")[2] == 7
    assert total(asker, "--since", "2026-03-02")[2] == 3
    assert total(asker, "--until", "2026-03-01")[2] == 27
    assert total(asker, "--client", "codex")[0] == 0
    assert asker.json("describe", "--scope", "api")["episodes"] == 1


def test_an_excluded_projects_tokens_are_not_shown(home):
    home.swept(claude(), claude("b", 7, cwd="/srv/api"))
    home.configure("[sources]\nexclude = shop\n")
    assert total(home)[2] == 7


def test_an_agent_can_ask_for_usage(home):
    home.swept(claude(), claude("b", 7, cwd="/srv/api"))
    with Mcp(home) as server:
        assert sums(server.call("describe", scope="api")["usage"]) == (1, 1, 7, 300, 40)
