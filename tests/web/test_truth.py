"""The page says only what is so: in an outage, of a long run, in its counts and in its errors."""

import os
from datetime import UTC, datetime, timedelta

import pytest

from khipumaq.app.context import Context
from khipumaq.caller import Caller
from khipumaq.web.browser import Browser
from tests.support.browsing import expect, serving, settled
from tests.support.transcripts import Claude

ERROR = "ModuleNotFoundError: No module named 'walrus'"


def fixed(error=ERROR, session=None):
    session = (session or Claude()).user("Run it").bash("pytest", error, failed=True)
    return session.bash("pip install walrus").bash("pytest", "1 passed").reply("Fixed.")


def long_run(**options):
    """Steps that began an hour ago, and that no reply has followed."""
    began = datetime.now(UTC) - timedelta(hours=1)
    return Claude(at=began, **options).user("Feed the herd").bash("ls").bash("make")


def alerts(home, **context):
    return Browser(Context(home.variables, **context)).alerts()


@pytest.mark.browser
def test_the_fleet_is_unknown_in_an_outage_and_known_again_after_it(standin, visit):
    tower, laptop = standin.join("tower"), standin.join("laptop")
    tower.swept(Claude().turn("Feed the walrus", "It is fed."))
    tower.run("claim", "the feeding rota")
    laptop.swept(Claude().turn("Feed the seal", "It is fed."))
    standin.server.stop()
    laptop.save(Claude().turn("Feed the otter", "It is fed."))
    laptop.run("sweep", code=None)
    with serving(laptop) as site:
        page = visit(site, "/fleet")
        expect(page.get_by_label("Machines")).to_contain_text("other machines are unknown")
        expect(page.get_by_label("Claims")).to_contain_text("claims are unknown")
        assert "Nothing is claimed" not in page.locator("main").inner_text()
        expect(page.get_by_label("On this machine")).to_contain_text("2 sessions")
        for name, words in {"shop": "others' are unknown", "zoo": "has none of it"}.items():
            page.goto(f"{site.base}/project?name={name}")
            expect(page.locator("main")).to_contain_text(words)
        page.get_by_role("link", name="Fleet", exact=True).click()
        expect(page.get_by_label("Claims")).to_contain_text("claims are unknown")
        unsent = site.ask("fleet")["fleet"]["backlog"]
        assert unsent > 0
        standin.server.start()
        page.get_by_role("button", name="Refresh").click()
        expect(page.locator(".claim")).to_contain_text("the feeding rota")
        own = page.get_by_role("row", name="this one")
        expect(own.get_by_role("cell", name=str(unsent), exact=True)).to_be_visible()
        expect(page.locator(".notices")).to_contain_text("The last try failed")
        assert "unreachable" not in page.locator("main").inner_text()
        page.get_by_role("link", name="Home", exact=True).click()
        assert "unreachable" not in settled(page).locator("main").inner_text()


@pytest.mark.browser
def test_a_failure_late_in_a_long_run_raises_the_banner(home, visit):
    home.swept(fixed(), running := long_run())
    with serving(home) as site:
        page = visit(site, "/time")
        running.now = datetime.now(UTC)
        home.swept(running.bash("pytest", ERROR, failed=True))
        expect(page.locator(".banner")).to_contain_text("Fixed before in shop")


def test_a_run_is_heard_behind_its_subagents_and_not_once_it_has_stopped_or_mended(home):
    parent = long_run().bash("pytest", ERROR, failed=True)
    busy = Claude(at=parent.now, session=parent.id, agent="a1")
    for number in range(12):
        busy.turn(f"Look at {number}", "Seen.")
    other = long_run()
    helper = long_run(session=other.id, agent="a2").bash("pytest", ERROR, failed=True)
    mended = long_run().bash("pytest", ERROR, failed=True).bash("pip install walrus")
    stopped = long_run().bash("pytest", ERROR, failed=True)
    os.utime(home.save(stopped), (stopped.now.timestamp(),) * 2)
    home.swept(fixed(), parent, busy, other, helper, mended.bash("pytest", "1 passed"))
    assert {alert.session_id for alert in alerts(home).alerts} == {parent.id, other.id}


def test_alerts_and_titles_pass_the_claim_filter(home):
    running = long_run(cwd=str(home.path / "zoo")).bash("pytest", ERROR, failed=True)
    home.swept(fixed(), running)
    (home.path / "zoo/.git").mkdir(parents=True)
    with home.start("claim", "feed the herd", cwd=home.path / "zoo") as claiming:
        assert claiming.wait() == 0
    agent, person = Context(home.variables, Caller(connection="c1")), Context(home.variables)
    assert Browser(agent).alerts().alerts == []
    hidden = Browser(agent).session(running.id)
    assert (hidden.session.title, hidden.opening, len(hidden.withheld)) == ("", "", 1)
    told, shown = Browser(person).alerts(), Browser(person).session(running.id)
    assert (len(told.alerts), shown.session.title) == (1, "Feed the herd")
    for answer in (told, shown):
        assert [notice.code for notice in answer.notices] == ["claim"]


@pytest.mark.browser
def test_seen_before_counts_sessions_and_lists_them_all(home, visit):
    twice = fixed(f"{ERROR}\nImportError: cannot import name 'tusk'", fixed())
    home.swept(twice, *(fixed() for _ in range(10)))
    with serving(home) as site:
        page = visit(site, f"/seen?text={ERROR}")
        expect(page.locator(".results h2")).to_have_text("Seen in 11 sessions, in 12 failures")
        page.get_by_role("button", name="Show more").click()
        expect(page.locator(".match")).to_have_count(12)


@pytest.mark.browser
def test_an_empty_page_notices_the_first_sweep_and_errors_name_its_own_fields(home, visit):
    with serving(home) as site:
        page = visit(site)
        expect(page.locator("main")).to_contain_text("Nothing is on record yet")
        home.swept(Claude().turn("Feed the walrus", "It is fed."))
        expect(page.locator(".results")).to_contain_text("Feed the walrus")
        for path, words in {
            "/?from=2026-03-05&to=2026-03-01": "From, 5 Mar 2026, is later than To, 1 Mar 2026",
            "/topology?from=2026-03-02&to=2026-03-01": "is later than To",
            "/time?to=2026-02-31": "To is not a day",
            "/?q=walrus&from=0001-01-01": "From is not a day",
            "/mix?to=9999-12-31": "To is not a day",
        }.items():
            page.goto(site.base + path)
            expect(page.locator("main")).to_contain_text(words)
