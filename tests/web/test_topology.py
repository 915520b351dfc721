"""The topology's lists lead to every session, and its camera stays where it was left."""

import pytest

from tests.support.browsing import expect, serving, settled
from tests.support.transcripts import Claude

pytestmark = pytest.mark.browser

PICTURE = """() => new Promise((done) => requestAnimationFrame(() => requestAnimationFrame(
    () => done(document.querySelector("canvas").toDataURL())
)))"""


def about(words):
    return Claude().turn(words, f"{words}.")


def test_every_session_can_be_reached_and_the_pick_outlasts_a_sweep(home, visit):
    loners = [about(words) for words in ("zither tuning", "quince jam")]
    home.swept(*loners, *(about("kafka consumer rebalance") for _ in range(9)))
    with serving(home) as site:
        page = visit(site, "/topology")
        rows = page.locator(".inside a.row .title")
        page.get_by_role("button", name="In no cluster").click()
        expect(rows).to_have_count(2)
        assert set(rows.all_inner_texts()) == {"zither tuning", "quince jam"}
        page.locator(".pick").first.click()
        expect(rows).to_have_count(6)
        page.get_by_role("button", name="Show 3 more of 9").press("Enter")
        expect(page.locator(".inside a.row").nth(6)).to_be_focused()
        home.swept(*(about("flexbox margin gradient") for _ in range(12)))
        page.reload()
        expect(rows).to_have_text(["kafka consumer rebalance"] * 9)
        page.locator(".project-links").get_by_role("link", name="shop").click()
        expect(page.locator("h1")).to_have_text("shop")


def test_the_camera_is_kept_through_reload_and_back(home, visit):
    home.swept(*map(about, ["kafka consumer", "flexbox margin"] * 3))
    with serving(home) as site:
        page = visit(site, "/topology?camera=not_one")

        def turned():
            for key in ("+", "+", "ArrowLeft"):
                page.locator("canvas").press(key)
            page.wait_for_url(lambda url: url.count("_") >= 5)
            # An address has fewer digits than the camera, so the first reload may move a pixel.
            page.reload()
            return settled(page).evaluate(PICTURE)

        whole, moved = page.evaluate(PICTURE), turned()
        assert moved != whole
        page.locator(".pick").first.click()
        assert page.evaluate(PICTURE) not in (whole, moved)
        page.go_back()
        expect(page.locator(".inside")).to_have_count(0)
        assert settled(page).evaluate(PICTURE) == moved
        before = page.url
        page.get_by_role("button", name="Zoom in").click()
        page.get_by_role("link", name="Fleet").click()
        page.go_back()
        expect(page.locator("canvas")).to_be_visible()
        assert zoom_in(page.url) == pytest.approx(1.4 * zoom_in(before), abs=0.001)


def zoom_in(url):
    return float(url.partition("camera=")[2].split("_")[2])
