"""Each view of the demo, walked as a person would."""

import re
from urllib.parse import quote

import pytest

from tests.support.browsing import expect, settled

pytestmark = pytest.mark.browser

VIEWS = {
    "/": "Latest sessions",
    "/?q=kafka": "hits",
    "/time": "Older",
    "/time?view=list": "episodes",
    "/session/{id}": "Similar sessions",
    "/session/{id}/replay": "Play",
    "/topology": "Zoom in",
    "/mix?like={id}": "Neighbours",
    "/seen?text=Error:+pg_config+executable+not+found.": "The fix",
    "/project": "bakery",
    "/project?name=bakery": "Prices are Decimal",
    "/usage": "claude-opus",
    "/fleet": "Last restore drill",
}
UNNAMED = """() => [...document.querySelectorAll("a, button, input, select, textarea, canvas")]
    .filter((control) => !(control.ariaLabel || control.textContent.trim()))
    .map((control) => control.outerHTML)"""
# The middle of a star: the first row of pixels that is opaque and strongly coloured.
STAR = """(canvas) => {
    const copy = new OffscreenCanvas(canvas.width, canvas.height).getContext("2d");
    copy.drawImage(canvas, 0, 0);
    const { data } = copy.getImageData(0, 0, canvas.width, canvas.height);
    for (let at = 0; at < data.length; at += 4) {
        const colour = data.slice(at, at + 3);
        if (data[at + 3] > 150 && Math.max(...colour) - Math.min(...colour) > 80)
            return { x: (at / 4) % canvas.width, y: Math.floor(at / 4 / canvas.width) + 1 };
    }
}"""


@pytest.fixture(scope="module")
def rich(demo):
    """The episodes of a session on pricing that has a subagent and a failure."""
    for hit in demo.ask("search", q="Decimal floats", client="claude-code", limit=60)["hits"]:
        episodes = demo.ask("thread", id=hit["session_id"])["episodes"]
        if episodes[0]["agents"] and any(step["failed"] for step in episodes[0]["steps"]):
            return episodes
    raise AssertionError("The demo has no such session.")


def without_banners(page):
    """The demo raises one, over whatever is in that corner."""
    page.evaluate("document.getElementById('banners').hidden = true")
    return page


@pytest.fixture
def walk(visit, demo):
    return lambda path="/", **options: without_banners(visit(demo, path, **options))


def button(page, name):
    return page.get_by_role("button", name=name, exact=True)


def stop_the_clock(page):
    page.clock.install()
    page.clock.pause_at("2099-01-01")


@pytest.mark.parametrize(("scheme", "width"), [("light", 1280), ("dark", 360)])
def test_every_view_has_an_address_fits_the_window_and_names_its_controls(
    walk, demo, rich, scheme, width
):
    page = walk(color_scheme=scheme, viewport={"width": width, "height": 740})
    assert page.url == f"{demo.base}/"
    for path, text in VIEWS.items():
        page.goto(demo.base + path.format(id=rich[0]["session_id"]))
        expect(settled(page).locator("main")).to_contain_text(text)
        assert page.locator(".state.failed").count() == 0, path
        assert page.evaluate("document.documentElement.scrollWidth <= innerWidth"), path
        assert page.evaluate(UNNAMED) == [], path
        assert page.evaluate("document.getAnimations().length") == 0, path
    red = page.evaluate("parseInt(getComputedStyle(document.body).backgroundColor.slice(4))")
    assert (red < 128) == (scheme == "dark")
    expect(page.get_by_text("Invented data")).to_be_visible()


def test_a_chosen_colour_scheme_outlasts_a_reload(walk):
    page = walk("/fleet", color_scheme="light")
    page.get_by_label("Colour scheme").select_option("dark")
    page.reload()
    expect(page.locator("body")).to_have_css("background-color", "rgb(20, 19, 17)")


def test_typing_searches_and_a_hit_opens_its_episode_and_back_returns(walk, demo):
    page = walk()
    page.keyboard.type("rebalancing")
    expect(page).to_have_url(f"{demo.base}/?q=rebalancing")
    expect(page.locator(".hit mark").first).to_have_text(re.compile("rebalanc", re.IGNORECASE))
    first = demo.ask("search", q="rebalancing")["hits"][0]
    assert settled(page).locator(".hit .chip").count() == 5 * page.locator(".hit").count()
    page.keyboard.press("ArrowDown")
    page.keyboard.press("Enter")
    expect(page).to_have_url(re.compile(f"/episode/{quote(first['key'], safe='')}"))
    expect(page.locator(".episode.target")).to_have_attribute("data-key", first["key"])
    expect(page.locator(".episode.target")).to_be_in_viewport()
    page.go_back()
    expect(page.get_by_role("searchbox")).to_have_value("rebalancing")
    page.go_back()
    expect(page.get_by_text("Latest sessions")).to_be_visible()


def test_a_lens_slider_changes_what_counts(walk, demo):
    page = walk("/?q=pg_config")
    expect(page.locator(".hit .chip.error:not(.idle)").first).to_be_visible()
    page.get_by_label("error lens").fill("0")
    expect(page.locator(".hit .chip.error:not(.idle)")).to_have_count(0)
    ranked = [hit["key"] for hit in demo.ask("search", q="pg_config", error=0)["hits"]]
    shown = settled(page).locator("a.hit").evaluate_all("all => all.map(a => a.pathname.slice(9))")
    assert shown == [quote(key, safe="") for key in ranked]
    page.reload()
    expect(page.get_by_label("error lens")).to_have_value("0")
    button(page, "Show more").click()
    expect(page.locator(".hit")).to_have_count(40)


def test_filters_and_a_day_of_the_heat_map_narrow_the_list(walk, demo):
    page = walk(timezone_id="Asia/Tokyo")
    page.get_by_label("Project", exact=True).select_option("loom")
    total = demo.ask("sessions", scope="loom")["total"]
    expect(page.locator(".results h2")).to_have_text(f"{total} sessions")
    days = demo.ask("activity", scope="loom", zone="Asia/Tokyo")["days"]
    # So long ago that only the prompt history has it.
    day = list(days)[1]
    cell = settled(page).locator(f'[data-day="{day}"]')
    expect(cell).to_have_attribute("aria-label", re.compile(f": {days[day]} episode"))
    cell.click()
    expect(page.get_by_label("From")).to_have_value(day)
    period = {"since": f"{day}T00:00+09:00", "until": f"{day}T23:59:59+09:00"}
    titles = [each["title"] for each in demo.ask("sessions", scope="loom", **period)["sessions"]]
    expect(page.locator(".results .title")).to_have_text(titles)
    page.locator(".results a.row").first.click()
    expect(page.get_by_text("Only the prompt is on record.").first).to_be_visible()
    expect(page.get_by_text("it cannot be resumed")).to_be_visible()
    page.go_back()
    button(page, "Clear filters").click()
    expect(page.get_by_text("Latest sessions")).to_be_visible()


def test_ctrl_k_searches_from_any_view(walk, demo):
    page = walk("/fleet")
    page.keyboard.press("Control+k")
    page.keyboard.press("Escape")
    expect(page.get_by_role("dialog")).to_have_count(0)
    page.keyboard.press("Control+k")
    page.keyboard.type("terraform")
    expect(page.get_by_role("dialog").locator("mark").first).to_have_text(
        "terraform", ignore_case=True
    )
    page.keyboard.press("Enter")
    expect(page).to_have_url(f"{demo.base}/?q=terraform")
    expect(page.get_by_role("searchbox")).to_have_value("terraform")


def test_the_stack_moves_by_arrows_wheel_and_slider(walk, demo):
    sessions = demo.ask("sessions", until="2d", limit=1000)["sessions"]
    page = walk(f"/time?to={sessions[0]['ended'][:10]}")
    sessions = demo.ask("sessions", until=sessions[0]["ended"][:10], limit=1000)["sessions"]
    front = page.locator('.card[data-depth="0"] h2 a')

    def expect_front(index):
        expect(front).to_have_attribute("href", f"/session/{sessions[index]['session_id']}")

    expect_front(0)
    assert page.locator(".card").count() > 5
    page.keyboard.press("ArrowUp")
    expect_front(1)
    page.locator(".stage").hover()
    page.mouse.wheel(0, 120)
    expect_front(2)
    button(page, "Newer →").click()
    expect_front(1)
    expect(page.locator('.card[data-depth="0"] .said.answered')).to_be_visible()
    page.get_by_label("Place in time").fill("0")
    expect_front(-1)
    expect(page).to_have_url(re.compile(f"at={sessions[-1]['session_id']}"))
    front.click()
    expect(page.locator("h1")).to_have_text(sessions[-1]["title"])
    page.go_back()
    expect_front(-1)


def test_the_list_reaches_the_oldest_session_with_few_rows_and_back_keeps_the_place(walk, demo):
    oldest = demo.ask("sessions", limit=1000)["sessions"][-1]
    page = walk("/time")
    button(page, "List").click()
    expect(page.locator(".long")).to_be_visible()
    page.evaluate("scrollTo(0, 1e9)")
    row = page.locator(f'.long a[href="/session/{oldest["session_id"]}"]')
    expect(row).to_be_in_viewport()
    assert page.locator(".long a").count() < 50
    row.click()
    expect(page.locator("h1")).to_have_text(oldest["title"])
    page.go_back()
    expect(row).to_be_in_viewport()


def test_a_session_shows_each_step_as_what_it_was(walk, rich):
    page = walk(f"/session/{rich[0]['session_id']}")
    expect(page.locator(".reply strong").first).to_have_text("floats")
    expect(page.locator(".reply td").first).to_have_text("3 rolls")
    assert page.locator(".subagent .beat, .code").count() == 0
    page.locator(".subagent > summary").click()
    expect(page.locator(".subagent .reply")).to_contain_text("Only bakery/pricing/")
    page.locator("summary:has(.verb.read)").click()
    expect(page.locator(".file .keyword").first).to_have_text("def")
    edit = page.locator("summary:has(.verb.edit)").first
    expect(edit).to_contain_text("+3 −2")
    edit.click()
    expect(page.locator(".diff .same")).to_contain_text("def ")
    expect(page.locator(".diff .added").last).to_contain_text("ROUND_HALF_UP")
    page.keyboard.press("f")
    expect(page.locator(".failed .terminal")).to_contain_text("AssertionError")
    page.get_by_text("Has this been seen before?").click()
    expect(page.locator(".match .diff").first).to_contain_text("ROUND_HALF_UP")


def test_beside_a_session_are_its_command_its_like_and_what_came_next(walk, demo, rich):
    session_id, key = rich[0]["session_id"], rich[0]["key"]
    page = walk(f"/episode/{key}", permissions=["clipboard-read", "clipboard-write"])
    stop_the_clock(page)
    button(page, "Copy the restore command").click()
    expect(page.get_by_text("Copied")).to_be_visible()
    page.clock.resume()
    assert page.evaluate("navigator.clipboard.readText()") == f"khipumaq restore {session_id}"
    nearest = [each["title"] for each in demo.ask("similar", like=session_id, limit=5)["sessions"]]
    expect(page.get_by_label("Similar sessions").locator(".title")).to_have_text(nearest)
    best = demo.ask("predict", id=session_id, at=key)["predictions"][0]
    page.locator(".prediction a.row").first.click()
    expect(page.locator(".episode.target")).to_have_attribute("data-key", best["key"])
    assert best["session_id"] != session_id


def test_replay_steps_scrubs_and_plays_at_each_speed(walk, rich):
    page = walk(f"/session/{rich[0]['session_id']}")
    page.get_by_role("link", name="Replay").click()
    counter, current = page.locator(".counter"), page.locator(".screen > .current")
    expect(current).to_contain_text(rich[0]["user_message"])
    button(page, "Step forward").click()
    expect(counter).to_contain_text("2 of")
    page.keyboard.press("ArrowLeft")
    expect(counter).to_contain_text("1 of")
    page.get_by_label("Position").fill("6")
    expect(current.locator(".terminal")).to_contain_text("AssertionError")
    expect(page).to_have_url(re.compile(f"at={rich[0]['name']}"))
    stop_the_clock(page)
    for speed in (1, 2, 4, 8):
        # From the subagent's line, which stays for 1.4 seconds at single speed.
        page.get_by_label("Position").fill("4")
        button(page, f"{speed}×").click()
        button(page, "Play").click()
        page.clock.run_for(1300 // speed)
        assert counter.inner_text().startswith("4 of")
        page.clock.run_for(200 // speed)
        assert counter.inner_text().startswith("5 of")
    page.clock.run_for(60_000)
    expect(current).to_contain_text(rich[-1]["response"][:6])
    expect(button(page, "Play")).to_be_visible()


def test_back_finds_the_place_in_a_view_that_was_left_while_it_moved(walk, rich):
    replay = f"/session/{rich[0]['session_id']}/replay"
    for path, step, place in (("/time", "← Older", ".date"), (replay, "Step forward", ".counter")):
        page = walk(path)
        stop_the_clock(page)
        button(page, step).click()
        page.get_by_role("link", name="Seen before", exact=True).click()
        page.keyboard.press("Control+k")
        expect(page.get_by_role("dialog")).to_be_visible()
        page.go_back()
        expect(page.get_by_role("dialog")).to_have_count(0)
        assert re.search(r"\b2 of ", settled(page).locator(place).inner_text()), path


def test_the_galaxy_turns_and_zooms_and_a_star_opens_its_session(walk):
    page = walk("/topology")
    canvas = page.locator("canvas")

    def picture():
        page.evaluate(
            "new Promise((done) => requestAnimationFrame(() => requestAnimationFrame(done)))"
        )
        return canvas.evaluate("canvas => canvas.toDataURL()")

    pictures = [picture()]
    assert picture() == pictures[0]
    canvas.drag_to(canvas, source_position={"x": 9, "y": 9}, target_position={"x": 90, "y": 30})
    pictures.append(picture())
    page.mouse.wheel(0, 100)
    # The wheel, unlike the other inputs, is not waited for.
    has_changed = "before => document.querySelector('canvas').toDataURL() !== before"
    page.wait_for_function(has_changed, arg=pictures[-1], polling=100)
    pictures.append(picture())
    canvas.press("ArrowLeft")
    pictures.append(picture())
    assert len(set(pictures)) == 4
    star = canvas.evaluate(STAR)
    canvas.hover(position=star)
    title = page.locator(".tip b").inner_text()
    canvas.click(position=star)
    expect(page.locator("h1")).to_have_text(title)


def test_clusters_bridges_and_gaps_have_cards_that_lead_to_sessions(walk, demo):
    page, galaxy = walk("/topology"), demo.ask("galaxy")
    expect(page.locator(".pick .title")).to_contain_text([c["label"] for c in galaxy["clusters"]])
    for name in ("Bridges", "Gaps"):
        button(page, name).click()
        page.locator(".pick").first.click()
        page.reload()
        shown = page.locator(".inside .project")
        expect(shown.first).to_be_visible()
        assert set(shown.all_inner_texts()) == set(galaxy[name.lower()][0]["projects"])


def test_the_neighbours_change_with_the_mix(walk, demo):
    page = walk("/mix")
    neighbours = page.locator(".neighbour a.title")

    def pick(query, side):
        page.get_by_role("searchbox").fill(query)
        expect(page.get_by_text("Sessions found")).to_be_visible()
        chosen = neighbours.first.get_attribute("href").split("/")[-1]
        page.get_by_role("button", name=side).first.click()
        expect(page.get_by_role("heading", name="Neighbours")).to_be_visible()
        return chosen

    def shown():
        return settled(page) and neighbours.evaluate_all("all => all.map(a => a.pathname.slice(9))")

    def nearest(**mix):
        return [each["session_id"] for each in demo.ask("similar", limit=15, **mix)["sessions"]]

    like = pick("pg_config worker", "More like this")
    before = shown()
    assert before == nearest(like=like)
    unlike = pick("pg_config gateway", "Less like this")
    assert before != shown() == nearest(like=like, unlike=unlike)
    page.get_by_label("Less like this", exact=True).get_by_role("button").click()
    expect(page.locator(".picked")).to_have_count(1)
    assert shown() == before


def test_the_demos_fleet_has_machines_chores_claims_and_an_override(walk):
    page = walk("/fleet")
    expect(page.get_by_role("row", name="old-mini")).to_contain_text("silent")
    expect(page.get_by_label("Last backup")).to_contain_text("5 h ago")
    expect(page.locator(".claim")).to_have_count(2)
    expect(page.locator(".override")).to_contain_text("The release is blocked")


def test_a_claimed_subject_is_told_of_and_answered_all_the_same(walk):
    page = walk("/?q=depot+consumer+retry+policy")
    expect(page.locator(".notices")).to_contain_text("is claimed by codex")
    expect(page.locator("a.hit").first).to_contain_text("courier")


def test_the_demo_raises_a_banner_of_its_own(visit, demo):
    page = visit(demo, "/fleet")
    page.get_by_role("link", name="Open the fix").click()
    expect(page.locator(".match .diff").first).to_contain_text("libpq-dev")
