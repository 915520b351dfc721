"""The page on a store of the test's own: empty, failing, hostile, live, and in a fleet."""

import json
import shutil
import subprocess
from datetime import UTC, datetime, timedelta
from urllib.parse import quote

import pytest

from tests.support.browsing import expect, serving, settled
from tests.support.transcripts import Claude, Codex

pytestmark = pytest.mark.browser

ERROR = "ModuleNotFoundError: No module named 'walrus'"
# Every address in it is a closed port of this machine.
MARKUP = "\"'><img src=http://127.0.0.1:9/x onerror=alert(1)><script>alert(2)</script>"
NAME = "\"'><img src=x onerror=alert(1)>"
HOSTILE = (
    f"walrus {MARKUP} \u202egnirts\x1b[31m\x07 [link](javascript:alert(3))"
    " ![image](http://127.0.0.1:9/y.png) <a href='javascript:alert(4)'>a</a>"
    " <iframe src=http://127.0.0.1:9/></iframe><style>*{display:none}</style>"
    f"\n\n# {MARKUP}\n\n| {MARKUP} |\n|---|\n| [x](data:text/html,x) |\n"
    f"\n```{MARKUP}\n{MARKUP}\n```\n" + "w" * 400
)
HARMS = """() => [...document.querySelectorAll("body *")].filter((element) =>
    element.matches("script, style, iframe, object, embed, form, svg, main img, .prose a")
    || element.getAttributeNames().some((name) => name.startsWith("on"))
    || (element.href && element.origin !== location.origin)
).map((element) => element.outerHTML)"""
NOTIFICATIONS = """() => {
    window.raised = [];
    window.Notification = class {
        static permission = "granted";
        constructor(title, options) { raised.push([title, options.body]); }
    };
}"""


def still_running():
    """Ahead of the clock, so that the session counts as running however slow the test is."""
    return datetime.now(UTC) + timedelta(minutes=30)


def test_an_empty_store_says_what_to_do_in_every_view(home, visit):
    with serving(home) as site:
        page = visit(site)
        for name in ("Time machine", "Topology", "Mix", "Fleet", "Projects", "Usage", "Home"):
            page.get_by_role("link", name=name, exact=True).click()
            expect(settled(page).locator("main")).to_contain_text("Run khipumaq sweep")
            assert page.locator(".state.failed").count() == 0


def test_a_long_step_is_sent_whole_only_when_it_is_asked_for(home, visit):
    output = "a\n" * 100_000 + "walrus" + "\nb" * 100_000
    session = Claude().user("Read the log").bash("cat log", output).reply("Read.")
    (episode,) = home.swept(session)
    with serving(home) as site:
        for answer in (site.ask("thread", id=session.id), site.ask("episode", key=episode["key"])):
            assert len(json.dumps(answer)) < 10_000
        page = visit(site, f"/episode/{episode['key']}")
        expect(page.locator(".terminal")).not_to_contain_text("walrus")
        page.get_by_role("button", name="Show all of this step").click()
        expect(page.locator(".terminal")).to_contain_text("walrus")


def test_failures_say_what_to_do_and_the_transcripts_are_not_needed(home, visit):
    session = Claude().turn("Feed the walrus", "It is fed.")
    home.swept(session)
    shutil.rmtree(home.path / ".claude")
    with serving(home) as site:
        page = visit(site, f"/session/{session.id[:8]}", refusals=(404, "ERR_CONNECTION_"))
        expect(page.locator(".reply")).to_contain_text("It is fed.")
        expect(page.get_by_label("Resume", exact=True)).to_contain_text(
            f"claude --resume {session.id}"
        )
        for path, advice in {
            "/session/gone": "No session starts with 'gone'",
            "/episode/gone": "Keys come from search",
            "/session/%E0": "There is no such view",
            "/?q=narwhal": "Try other words",
            "/?from=soon": "Clear the filters",
            "/mix?like=gone": "Remove",
            "/seen?text=KeyError:+'unheard'": "Not seen before",
            "/fleet": "This machine works alone",
        }.items():
            page.goto(site.base + path)
            expect(page.locator("main")).to_contain_text(advice)
        site.stop()
        page.get_by_role("button", name="Refresh").click()
        expect(page.get_by_role("alert")).to_contain_text("Start it again")


def test_a_link_finds_its_episode_deep_in_a_long_session_or_in_a_subagent(home, visit):
    session = Claude()
    for number in range(450):
        session.user(f"Ask {number}").bash("ls").reply(
            f"Reply {number}\n\n" + "line\n" * (number % 9)
        )
    agent = Claude(at=session.now, session=session.id, agent="a1").turn("Brief", "Nested")
    keys = {e["response"].split("\n")[0]: e["key"] for e in home.swept(session, agent)}
    with serving(home) as site:
        for reply in ("Reply 333", "Nested"):
            page = visit(site, f"/episode/{keys[reply]}")
            expect(page.locator(".target .reply")).to_contain_text(reply)
            expect(page.locator(".target .reply")).to_be_in_viewport()
            expect(page.locator(".tally")).to_contain_text("450 steps")


def test_a_session_with_a_link_in_its_text_opens_at_its_start(home, visit):
    transcript = Claude()
    for number in range(15):
        transcript.turn(f"Question {number}", "Nothing yet.")
    home.swept(transcript.turn("Where is it?", "In [the guide](docs/guide.md)."))
    with serving(home) as site:
        page = settled(visit(site, f"/session/{transcript.id}"))
        expect(page.locator(".reply").last).to_contain_text("docs/guide.md")
        assert page.evaluate("scrollY") == 0


def test_a_failure_that_a_hook_reports_raises_one_banner(home, visit):
    fixed = Claude().user("Run it").bash("pytest", ERROR, failed=True).bash("pip install walrus")
    home.swept(fixed.bash("pytest", "1 passed").reply("Fixed."))
    with serving(home) as site:
        page = visit(site, "/time")
        page.evaluate(NOTIFICATIONS)
        running = (
            Claude("/srv/zoo", at=still_running()).user("Again").bash("pytest", ERROR, failed=True)
        )
        event = {
            "hook_event_name": "PostToolUseFailure",
            "session_id": running.id,
            "transcript_path": str(home.save(running)),
            "tool_input": {"command": "pytest"},
            "error": ERROR,
        }
        with home.start("hook", "claude-code", stdin=subprocess.PIPE) as hook:
            hook.communicate(json.dumps(event).encode())
        expect(page.locator(".banner")).to_contain_text("Fixed before in shop")
        assert [title for title, _ in page.evaluate("raised")] == ["Seen before: an error in zoo"]
        page.get_by_role("link", name="Open the fix").click()
        expect(page.locator(".match")).to_contain_text("pip install walrus")
        page.get_by_role("link", name="Go to the turn").click()
        expect(page.locator(".target .failed .terminal")).to_contain_text(ERROR)
        page.reload()
        # The page asks again only when it has dealt with the answer before.
        for _ in range(2):
            page.wait_for_event("request", lambda request: request.url.endswith("/api/alerts"))
        assert len(site.ask("alerts")["alerts"]) == 1
        assert page.locator(".banner").count() == 0


def test_the_page_looks_for_failures_often_enough_for_a_banner_in_12_seconds(home, visit):
    intervals = """async () => {
        const asked = [];
        window.setInterval = (_, milliseconds) => asked.push(milliseconds);
        await import("/static/js/ticker.js");
        return asked;
    }"""
    with serving(home) as site:
        page = visit(site)
        (interval,) = page.evaluate(intervals)
        # The rest is left for the hook and for the search.
        assert interval <= 12_000 / 4


def test_a_project_named_all_is_not_taken_for_every_project(home, visit):
    session = Claude("/srv/all").turn("Feed the walrus", "It is fed.")
    home.swept(session, Claude().turn("Something else", "Done."))
    with serving(home) as site:
        page = visit(site)
        page.get_by_label("Episodes by project").get_by_role("button", name="all").click()
        assert settled(page).locator(".results .title").all_inner_texts() == ["Feed the walrus"]
        page.locator(".results a.row").click()
        page.locator(".heading").get_by_role("link", name="all", exact=True).click()
        expect(page.locator(".outcome .title")).to_have_text(["Feed the walrus"])


def hostile_session(folder, at=None, session=None):
    claude = Claude(f"/srv/{folder}", session=session, **({"at": at} if at else {}))
    claude.user(HOSTILE, gitBranch=MARKUP).think(HOSTILE)
    claude.add(type="custom-title", customTitle=HOSTILE, sessionId=claude.id)
    claude.tool(MARKUP, HOSTILE, **{MARKUP: HOSTILE}).tool("Read", HOSTILE, file_path=MARKUP)
    return claude.bash(f"make {MARKUP}", f"Error: no walrus in {MARKUP}", failed=True)


def test_hostile_text_in_every_field_stays_text_in_every_view(standin, visit):
    """On the fleet store, so that machines, chores and claims have it too."""
    other, here = standin.join(NAME, "other"), standin.join("here")
    other.add_settings(f"[khipumaq]\nperson = {NAME}")
    sessions = [
        hostile_session(NAME),
        hostile_session(f"2{NAME}"),
        hostile_session(NAME, session=NAME),
    ]
    for each in sessions:
        each.tool("Edit", HOSTILE, file_path=MARKUP, old_string=HOSTILE, new_string=MARKUP)
        each.bash(f"make {MARKUP}", HOSTILE).reply(HOSTILE, model=MARKUP, gitBranch=MARKUP)
        each.user(HOSTILE).bash(MARKUP, HOSTILE).billed(HOSTILE, each.id, MARKUP, input_tokens=1)
    agent = Claude(sessions[0].cwd, session=sessions[0].id, agent=NAME).turn(HOSTILE, HOSTILE)
    other.swept(*sessions, agent, Codex(f"/srv/{NAME}").turn(HOSTILE, HOSTILE))
    other.run("fleet", "report", "backup", "--failed", "--detail", HOSTILE[:300])
    other.run("claim", f"walrus {NAME}")
    other.run("remember", HOSTILE)
    here.swept(hostile_session(NAME, at=still_running()))
    first = sessions[0].id
    with serving(here) as site:
        page = visit(site)
        expect(page.locator(".banner")).to_contain_text("<img src=")
        step = site.ask("thread", id=first)["episodes"][0]["name"] + ".4"
        for path in (
            *("/", f"/time?at={first}", "/time?view=list", f"/?q=walrus+{quote(MARKUP)}", "/fleet"),
            *(f"/session/{first}", f"/session/{quote(NAME)}", f"/session/{first}/replay?at={step}"),
            f"/session/{first}?find={quote(MARKUP)}",
            *(f"/topology?pick={first}", f"/mix?like={first}"),
            *("/usage", "/project", f"/project?name={quote(NAME)}"),
            f"/topology?list=bridges&pick={quote(f'{NAME} 2{NAME}')}",
            *(f"/seen?text={quote(f'Error: no walrus in {MARKUP}')}", f"/?scope={quote(MARKUP)}"),
        ):
            page.goto(site.base + path)
            settled(page).evaluate(
                "document.querySelectorAll('details').forEach(d => d.open = true)"
            )
            if path == f"/session/{first}":
                expect(page.locator(".subagent .reply")).to_contain_text("(javascript:alert(3))")
            if path.startswith("/time?at"):
                expect(page.locator(".said.answered")).to_contain_text("Image: image")
            text = page.locator("main").inner_text()
            assert "<img src=" in text, path
            assert page.locator(".state.failed").count() == 0, path
            assert not set("\u202e\x1b\x07") & set(text), path
            assert page.evaluate(HARMS) == [], path
            assert page.evaluate("document.documentElement.scrollWidth <= innerWidth"), path
        page.goto(f"{site.base}/fleet")
        page.keyboard.press("Control+k")
        page.keyboard.type("walrus")
        expect(page.get_by_role("dialog")).to_contain_text("<img src=")
        assert page.evaluate(HARMS) == []


def test_the_fleet_view_shows_what_the_database_knows_and_that_it_is_away(standin, visit):
    tower, laptop = standin.join("tower"), standin.join("laptop")
    tower.swept(Claude().turn("Feed the walrus", "It is fed."))
    tower.run("fleet", "report", "backup")
    tower.run("fleet", "report", "backup-check")
    tower.run("fleet", "report", "backup-drill", "--failed", "--detail", "The counts differ.")
    tower.run("claim", "the feeding rota")
    laptop.swept(own := Claude().turn("Feed the seal", "It is fed."))
    with serving(laptop) as site:
        page = visit(site)
        expect(page.locator(".results")).to_contain_text("Feed the walrus")
        page.get_by_role("link", name="Fleet").click()
        expect(page.get_by_role("row", name="tower")).to_contain_text(
            site.ask("overview")["version"]
        )
        expect(page.get_by_role("row", name="laptop")).to_contain_text("this one")
        expect(page.get_by_label("Last backup")).to_contain_text("ok")
        expect(page.get_by_label("Last repository check")).to_contain_text("ok")
        expect(page.get_by_label("Last restore drill")).to_contain_text("The counts differ.")
        expect(page.get_by_label("Database")).to_contain_text("allowed")
        expect(page.locator(".claim")).to_contain_text("the feeding rota")
        standin.server.stop()
        page.get_by_role("button", name="Refresh").click()
        expect(page.get_by_label("Database")).to_contain_text("Out of reach")
        expect(page.locator(".notices")).to_contain_text("local store only")
        for path in (
            *("/", "/?q=seal", "/time", "/topology", "/mix", "/mix?find=seal"),
            *(f"/mix?like={own.id}", f"/session/{own.id}", "/seen?text=KeyError"),
        ):
            page.goto(site.base + path)
            assert "local store only" in settled(page).locator("main").inner_text(), path
