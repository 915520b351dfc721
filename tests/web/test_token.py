"""Where the browser keeps the token, and who else can learn it."""

import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from tests.support.browsing import PATIENCE, bearer, expect, serving
from tests.support.transcripts import Claude

pytestmark = pytest.mark.browser

STORED = "JSON.stringify([{...localStorage}, {...sessionStorage}, document.cookie, name])"


@pytest.fixture
def context(browser, home):
    home.swept(Claude().turn("A private walrus", "Done."))
    with browser.new_context() as context:
        context.set_default_timeout(PATIENCE)
        yield context


def opened(context, url, text="A private walrus"):
    page = context.new_page()
    page.goto(url)
    expect(page.locator("main")).to_contain_text(text)
    return page


@contextmanager
def other_server():
    """Yields its address, and the requests that it has had."""
    heard = []

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            heard.append(f"{self.requestline}\n{self.headers}")
            self.send_response(200)
            self.send_header("Content-Type", "text/html")
            self.end_headers()
            self.wfile.write(b"<main>Another</main>")

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}/", heard
        server.shutdown()


def test_a_server_on_another_port_learns_nothing(home, context):
    with serving(home) as site, other_server() as (other, heard):
        page = opened(context, site.url)
        assert site.token not in page.url
        page.evaluate("url => location.assign(url)", other)
        expect(page.locator("main")).to_have_text("Another")
        assert heard
        assert site.token not in "".join(heard) + page.evaluate(STORED)
        assert context.cookies() == []


def test_reloads_new_tabs_and_old_addresses_work_once_the_token_is_known(home, context):
    with serving(home) as site:
        opened(context, f"{site.base}/time", "Open the whole address")
        page = opened(context, site.url)
        page.reload()
        expect(page.locator("main")).to_contain_text("A private walrus")
        opened(context, f"{site.base}/?token=of-an-earlier-start")
        opened(context, f"{site.base}/time")
        size = 'import("/static/js/api.js").then(m => m.askBytes("sessions")).then(b => b.size)'
        assert page.evaluate(size) == len(site.request("/api/sessions", site.credentials).text)


def test_what_is_left_for_a_later_server_on_the_port_opens_nothing(home, context):
    with serving(home) as first:
        page = opened(context, first.url)
    left = page.evaluate("localStorage.token")
    assert left == first.token
    with serving(home, port=first.port) as second:
        assert second.request("/api/sessions", bearer(left)).status == 403
        opened(context, second.url)
        page.get_by_role("link", name="Time machine").click()
        expect(page.locator(".stack")).to_contain_text("A private walrus")
