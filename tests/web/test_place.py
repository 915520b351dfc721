"""The reader's place, keys and clicks, and lists of sessions by day and by audience."""

import re
from datetime import UTC, datetime, timedelta

import pytest

from tests.support.browsing import expect, is_on_screen, serving, settled
from tests.support.home import Home
from tests.support.transcripts import START, Claude

pytestmark = pytest.mark.browser


def button(page, name):
    return page.get_by_role("button", name=name, exact=True)


def top_of(locator):
    assert is_on_screen(locator)
    return pytest.approx(locator.bounding_box()["y"], abs=2)


def sessions(count, first=0):
    return [
        Claude(at=START + timedelta(hours=n)).turn(f"Walrus {n}", f"Fed {n}.")
        for n in range(first, first + count)
    ]


@pytest.fixture(scope="module")
def many(browser, tmp_path_factory):
    """More sessions than two pages of a list, or than a search lists."""
    home = Home(tmp_path_factory.mktemp("many"))
    home.swept(*sessions(510))
    with serving(home) as site:
        site.home = home
        yield site


def test_a_session_keeps_its_place_its_open_steps_and_the_focus(home, visit):
    session = Claude()
    for number in range(60):
        session.user(f"Ask {number}").bash(f"make {number}", f"{'a ' * 900}middle{' b' * 900}")
        session.reply(f"Reply {number}")
    session.user("Go on").call("t", "Task", prompt="Look")
    agent = Claude(at=session.now, session=session.id, agent="a1").user("Look")
    session.now = agent.bash("ls nest", "egg").reply("Found").now
    home.swept(session.result("t", "Found").bash("make last", "under way"), agent)
    with serving(home) as site:
        page = visit(site, f"/session/{session.id}")
        for text in ("make last", "Subagent", "ls nest", "make 40"):
            page.locator("summary").filter(has_text=text).click()
        button(page, "Show all of this step").click()
        step = page.locator(".step").filter(has_text="make 40")
        expect(step).to_contain_text("middle")
        step.evaluate("step => step.scrollIntoView({block: 'center'})")
        button(step, "Copy the output").focus()
        top = top_of(step.locator("summary"))

        def expect_the_same():
            expect(step).to_contain_text("middle")
            assert settled(page).locator(".step[open]").count() == 4
            assert top_of(step.locator("summary")) == top.expected

        # The last episode gets its reply, and with it another key.
        home.swept(session.reply("Done"))
        page.reload()
        expect_the_same()
        expect(button(step, "Copy the output")).to_be_focused()
        page.get_by_role("link", name="Fleet").dispatch_event("click")
        page.go_back()
        expect_the_same()
        # In a narrower window, all above the place has another height.
        page.go_forward()
        page.set_viewport_size({"width": 1000, "height": 800})
        page.go_back()
        assert is_on_screen(settled(page).locator(".step").filter(has_text="make 40"))

        step.locator(".terminal").click()
        page.get_by_role("link", name="Replay").click()
        expect(page.locator(".screen > .current")).to_contain_text("make 40")
        page.keyboard.press("ArrowRight")
        page.get_by_role("link", name="Read", exact=True).click()
        expect(page.locator(".reply:focus")).to_contain_text("Reply 40")
        assert is_on_screen(page.locator(".reply:focus"))
        assert settled(page).locator(".step[open]").count() == 4


def test_the_stack_and_the_list_stay_at_a_session_when_a_sweep_adds_others(many, visit):
    page = visit(many, "/time")
    front = page.locator('.card[data-depth="0"] h2')
    page.get_by_label("Place in time").fill("100")
    expect(front).to_have_text("Walrus 100")
    button(page, "List").click()
    row = page.locator(".long a").filter(has=page.get_by_text("Walrus 100", exact=True))
    expect(row).to_be_focused()
    top = top_of(row)
    many.home.swept(*sessions(3, first=600))
    page.reload()
    expect(row).to_be_focused()
    assert top_of(row) == top.expected
    page.keyboard.press("ArrowDown")
    button(page, "Stack").click()
    expect(front).to_have_text("Walrus 99")
    page.keyboard.press("Enter")
    expect(page.locator("h1")).to_have_text("Walrus 99")
    many.home.swept(*sessions(2, first=700))
    page.go_back()
    expect(front).to_have_text("Walrus 99")
    # While it is open, the pages that are fetched later must still join the first.
    many.home.swept(*sessions(2, first=800))
    for number in range(109, 140, 10):
        page.keyboard.press("PageDown")
        expect(front).to_have_text(f"Walrus {number}")


def test_back_returns_to_the_hit_and_a_list_that_stops_says_so(many, visit):
    page = visit(many, "/?q=walrus&shown=480")
    expect(page.locator("main")).not_to_contain_text("The list stops")
    button(page, "Show more").click()
    expect(page.locator("main")).to_contain_text("The list stops at the best 500")
    hit = settled(page).locator("a.hit").nth(300)
    hit.scroll_into_view_if_needed()
    top = top_of(hit)
    hit.click()
    expect(page.locator("mark.current")).to_be_visible()
    page.go_back()
    expect(hit).to_be_focused()
    assert top_of(hit) == top.expected


def test_space_and_enter_are_the_views_after_a_click_and_the_controls_after_tab(many, visit):
    page = visit(many, "/time")
    for control in (button(page, "← Older"), page.get_by_label("Place in time")):
        control.click()
        title = page.locator('.card[data-depth="0"] h2').inner_text()
        page.keyboard.press("Enter")
        expect(page.locator("h1")).to_have_text(title)
        page.go_back()
    page.locator(".card[data-depth='0']").get_by_role("link", name="Open").click()
    page.get_by_role("link", name="Replay").click()
    settled(page).clock.install()
    page.clock.pause_at("2099-01-01")
    for control in (button(page, "Step back"), button(page, "2×"), page.get_by_label("Position")):
        control.click()
        for shown in ("Pause", "Play"):
            page.keyboard.press("Space")
            expect(button(page, shown)).to_be_visible()
    for key in ("Tab", "Tab", "Tab", "Space"):
        page.keyboard.press(key)
    expect(page.locator(".counter")).to_have_text("2 of 2")
    expect(button(page, "Play")).to_be_visible()


def slow_double_click(page, control, then):
    """The page has answered the first click before the second comes."""
    control.hover()
    for count in (1, 2):
        page.mouse.down(click_count=count)
        page.mouse.up(click_count=count)
        expect(then).to_be_visible()
        settled(page)


def test_a_double_click_picks_once_and_mix_keeps_its_picks(many, visit):
    page = visit(many, "/mix")
    more = page.get_by_role("button", name="More like this").first
    slow_double_click(page, more, page.get_by_role("heading", name="Neighbours"))
    assert page.url.count("like=") == 1
    for tab in ("Mix", "Fleet", "Mix", "Home"):
        page.get_by_role("link", name=tab, exact=True).click()
        assert settled(page).locator(".picked").count() == (tab == "Mix")
    page.get_by_label("Year").select_option("2026")
    day = page.locator('[data-day="2026-03-02"]')
    slow_double_click(page, day, page.get_by_role("heading", name="24 sessions"))
    slow_double_click(page, page.locator("button.line"), page.locator("[name=from].set"))
    assert re.search("from=2026-03-02.*scope=shop", page.url)


def test_a_day_lists_who_was_active_on_it_and_shows_that_day_in_any_year(home, visit):
    def at(day, hour, minute):
        return datetime(2021, 3, day, hour, minute, tzinfo=UTC)

    idle, resumed = Claude(at=at(1, 9, 0)), Claude(at=at(1, 9, 0))
    for session, title in ((idle, "Idle"), (resumed, "Resumed")):
        session.turn(title, "Begun")
    # Two minutes past midnight in Kathmandu.
    resumed.now = at(4, 18, 17)
    resumed.turn("On the day", "Went on")
    idle.now = resumed.now = at(9, 9, 0)
    before = Claude(at=at(4, 18, 12)).turn("The evening before", "Yes")
    recent = Claude(at=datetime.now(UTC)).turn("Today", "Yes")
    home.swept(idle.turn("Later", "Ended"), resumed.turn("Later", "Ended"), before, recent)
    with serving(home) as site:
        page = visit(site, timezone_id="Asia/Kathmandu")
        page.get_by_label("Year").select_option("2021")
        day = page.locator('[data-day="2021-03-05"]')
        expect(day).to_have_attribute("aria-label", "5 Mar 2021: 1 episode")
        # A Friday, in the fifth row.
        assert day.bounding_box()["y"] == page.locator(".days .day").first.bounding_box()["y"]
        day.click()
        expect(page.locator(".results .title")).to_have_text(["Resumed"])
        expect(page.locator(".results time")).to_have_text("5 Mar 2021")
        page.goto(f"{site.base}/time?from=2021-03-05&to=2021-03-05")
        expect(page.locator(".date")).to_have_text(re.compile("5 March 2021 ?1 of 1"))
        page.keyboard.press("Enter")
        expect(page.locator(".episode.target")).to_contain_text("On the day")


def test_in_a_fleet_a_session_says_whose_it_is_and_who_can_read_it(standin, visit):
    ada, bob = standin.join("laptop", person="Ada"), standin.join("tower", person="Bob")
    ada.add_settings("[sources]\nshare = shop\nlocal_only = diary")
    bob.add_settings("[sources]\nshare = shop")
    now = datetime.now(UTC) + timedelta(minutes=5)
    bob.swept(theirs := Claude(at=now).turn("Walrus of Bob", "Fed."))
    names = ("shop", "taxes", "diary")
    ada.swept(*(Claude(f"/srv/{name}", at=now).turn(f"Walrus {name}", "Fed.") for name in names))
    told = {
        "Walrus of Bob": "Bob on tower ?shared with you",
        "Walrus shop": "yours, shared",
        "Walrus taxes": "yours, private",
        "Walrus diary": "yours, local-only",
    }
    with serving(ada, "web", "--no-open", "--include-local-only") as site:
        page = visit(site)
        for path in ("/", "/?q=walrus", "/time?view=list"):
            page.goto(site.base + path)
            for title, words in told.items():
                row = page.locator("a.row").filter(has_text=title)
                expect(row).to_contain_text(re.compile(words))
        page.goto(f"{site.base}/session/{theirs.id}")
        expect(page.locator(".heading")).to_contain_text(re.compile(told["Walrus of Bob"]))
