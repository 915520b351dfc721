import time

import pytest

from tests.support.browsing import CHROMIUM, PATIENCE, chromium, serving, settled
from tests.support.home import Home
from tests.support.isolation import NEEDS_CHROMIUM


@pytest.fixture(scope="module")
def browser(tmp_path_factory):
    """For one module, since Playwright keeps an event loop running that others cannot share."""
    if not CHROMIUM:
        give_up = pytest.fail if NEEDS_CHROMIUM else pytest.skip
        give_up("The page's tests need Chromium on the PATH: `.ci/web` installs it.")
    with chromium(tmp_path_factory.mktemp("chromium")) as browser:
        yield browser


@pytest.fixture(scope="module")
def demo(browser, tmp_path_factory):
    with serving(Home(tmp_path_factory.mktemp("demo")), "demo", "--no-open") as site:
        # Its running session is added in its own time, which must not be in the middle of a test.
        deadline = time.monotonic() + PATIENCE / 1000
        while not site.ask("alerts")["alerts"]:
            assert time.monotonic() < deadline, "No session of the demo has failed."
            time.sleep(0.5)
        yield site


@pytest.fixture
def visit(browser):
    """Opens a site's page. The test fails on any console error, dialog or outside request.

    `refusals` are the statuses that the test provokes, which Chromium logs as errors.
    """
    contexts, faults = [], []

    def visit(site, path="/", refusals=(), **options):
        options = {"viewport": {"width": 1280, "height": 800}, "locale": "en-GB"} | options
        context = browser.new_context(
            **{"reduced_motion": "reduce", "timezone_id": "UTC"} | options
        )
        contexts.append(context)
        context.set_default_timeout(PATIENCE)

        def on_console(message):
            is_provoked = any(str(refusal) in message.text for refusal in refusals)
            if message.type in ("error", "warning") and not is_provoked:
                faults.append(f"console: {message.text}")

        def on_request(request):
            if not request.url.removeprefix("blob:").startswith(f"{site.base}/"):
                faults.append(f"request: {request.url}")

        context.on("console", on_console)
        context.on("request", on_request)
        context.on("weberror", lambda error: faults.append(f"thrown: {error.error}"))
        context.on("dialog", lambda dialog: (faults.append("a dialog"), dialog.dismiss()))
        page = context.new_page()
        site.pages.append(page)
        page.goto(f"{site.base}{path}{'&' if '?' in path else '?'}token={site.token}")
        return settled(page)

    yield visit
    for context in contexts:
        context.close()
    assert faults == []
