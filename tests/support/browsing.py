"""The real command's page, in this machine's own Chromium."""

import http.client
import json
import os
import shutil
import signal
from contextlib import contextmanager
from urllib.parse import parse_qs, urlencode, urlsplit

CHROMIUM = next(
    filter(None, map(shutil.which, ("chromium", "chromium-browser", "google-chrome"))), None
)
# Milliseconds. It only ends a wait that would never end, and measures nothing.
PATIENCE = 120_000
_FLAGS = [
    # Whatever the browser or a page might try, no name but this one leads anywhere.
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
    "--no-proxy-server",
]


def bearer(token):
    return {"Authorization": f"Bearer {token}"}


class Site:
    def __init__(self, process):
        self.process = process
        self.pages = []
        line = process.stdout.readline()
        assert line, process.stderr.read()
        self.url = line.decode().split()[-1]
        parts = urlsplit(self.url)
        self.port, self.base = parts.port, f"http://{parts.netloc}"
        (self.token,) = parse_qs(parts.query)["token"]
        self.credentials = bearer(self.token)

    def request(self, path, headers=None, method="GET"):
        connection = http.client.HTTPConnection("127.0.0.1", self.port, timeout=120)
        try:
            connection.request(method, path, headers=headers or {})
            response = connection.getresponse()
            response.text = response.read().decode()
            return response
        finally:
            connection.close()

    def ask(self, name, status=200, **params):
        response = self.request(f"/api/{name}?{urlencode(params, doseq=True)}", self.credentials)
        assert response.status == status, response.text
        return json.loads(response.text)

    def stop(self, number=signal.SIGINT):
        """Returns what it wrote to standard error."""
        if self.process.poll() is None:
            self.process.send_signal(number)
        return self.process.communicate(timeout=60)[1].decode()


@contextmanager
def serving(home, *command, port=0):
    with home.start(*(command or ("web", "--no-open")), "--port", port) as process:
        try:
            site = Site(process)
            yield site
            # One that outlived the server would log its next look for failures as an error.
            for page in site.pages:
                page.close()
            if process.returncode is None:
                assert "Traceback" not in site.stop()
        finally:
            process.kill()


@contextmanager
def chromium(scratch_home):
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        environment = {**os.environ, "HOME": str(scratch_home)}
        browser = playwright.chromium.launch(executable_path=CHROMIUM, args=_FLAGS, env=environment)
        yield browser
        browser.close()


def expect(actual):
    """Playwright's own, imported late: the quick tests are collected without it."""
    from playwright import sync_api

    sync_api.expect.set_options(timeout=PATIENCE)
    return sync_api.expect(actual)


def settled(page):
    """Waits until the view has all that it asked for."""
    is_done = "() => document.querySelector('.view') && !document.querySelector('[aria-busy]')"
    page.wait_for_function(is_done, polling=50, timeout=180_000)
    return page


def is_on_screen(locator):
    """Whether its middle shows, under no bar and in no box's overflow, once scrolling has ended."""
    locator.wait_for(state="attached")
    locator.page.evaluate("""async () => {
        for (let frame = 0; frame < 6; frame++) await new Promise(requestAnimationFrame);
    }""")
    # Found and measured in one go, since marks are made anew when the code's colours come.
    return locator.evaluate_all("""([element]) => {
        const { x, y, width, height } = element.getClientRects()[0];
        return element.contains(document.elementFromPoint(x + width / 2, y + height / 2));
    }""")
