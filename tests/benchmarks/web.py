"""How the page bears 10,000 sessions and a session of 5,000 steps, in headless Chromium.

    python -m tests.benchmarks.web [FOLDER]

A folder keeps the made-up home for the next run.
"""

import os
import random
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

from tests.benchmarks.topology import write_sessions
from tests.support.browsing import chromium, serving, settled
from tests.support.home import Home
from tests.support.transcripts import Claude

STEPS = 5000
SECONDS = "{:.1f} s; CPU {:.1f} s in the server, {:.1f} s in the browser"
LONG = "00000000-0000-4000-8000-000000005000"
# Does something at each of 60 frames, and gives the median and 95th percentile of their lengths.
FRAMES = """async () => {
    const $ = (selector) => document.querySelector(selector);
    const press = (target, key) =>
        target.dispatchEvent(new KeyboardEvent("keydown", { key, bubbles: true }));
    const lengths = [];
    let last = await new Promise(requestAnimationFrame);
    for (let frame = 0; frame < 60; frame++) {
        %s;
        const now = await new Promise(requestAnimationFrame);
        lengths.push(now - last);
        last = now;
    }
    lengths.sort((one, other) => one - other);
    return [lengths[30], lengths[56]];
}"""
VIEWS = (
    ("home", "/", ".results a.row", None),
    ("search", "/?q=pytest+error", ".hit", None),
    ("stack", "/time", ".card", "press(document.body, 'ArrowUp')"),
    ("list", "/time?view=list", ".long a", "scrollBy(0, 150)"),
    ("long session", f"/session/{LONG}", ".episode", "scrollBy(0, 150)"),
    (
        "its replay",
        f"/session/{LONG}/replay?at={{late}}",
        ".current",
        "press(document.body, 'ArrowRight')",
    ),
    ("a find in it", f"/session/{LONG}?find=part+990", "mark.current", "scrollBy(0, -150)"),
    ("mix", f"/mix?like={LONG}", ".neighbour", None),
    ("topology", "/topology", "canvas", "press($('canvas'), 'ArrowLeft')"),
    ("topology again", "/topology", "canvas", None),
)


def long_session():
    session = Claude(session=LONG)
    for number in range(STEPS // 5):
        if number % 5 == 0:
            session.user(f"Go on with part {number}, and run the tests.")
        path, lines = f"/srv/shop/part{number}.py", "def total(lines):\n    return 1\n" * 20
        session.tool("Read", lines, file_path=path).bash("git status", "clean").bash("ls", lines)
        session.tool("Edit", file_path=path, old_string=lines, new_string=lines + "pass")
        session.bash("pytest", f"AssertionError: part {number}", failed=number % 10 == 0)
        session.reply(f"Part **{number}** is done:\n\n- `total` is tested\n\n```py\nx = 1\n```")
    return session


def measure(browser, site):
    """Time on the CPU is given too, since a busy machine stretches the other."""
    page = browser.new_page(viewport={"width": 1280, "height": 800})
    devtools = browser.new_browser_cdp_session()

    def clocks():
        processes = devtools.send("SystemInfo.getProcessInfo")["processInfo"]
        ticks = Path(f"/proc/{site.process.pid}/stat").read_text().split()[13:15]
        server = sum(map(int, ticks)) / os.sysconf("SC_CLK_TCK")
        return np.array([time.monotonic(), server, sum(each["cpuTime"] for each in processes)])

    def main_thread():
        metrics = tab.send("Performance.getMetrics")["metrics"]
        return next(each["value"] for each in metrics if each["name"] == "TaskDuration")

    tab = page.context.new_cdp_session(page)
    tab.send("Performance.enable", {"timeDomain": "threadTicks"})
    page.goto(site.url)
    settled(page)
    late = site.ask("thread", id=LONG, offset=650)["episodes"][0]["name"] + ".1"
    for name, path, content, action in VIEWS:
        began = clocks()
        page.goto(site.base + path.format(late=late))
        page.wait_for_selector(content, timeout=300_000)
        print(name, "\n  shown:", SECONDS.format(*clocks() - began))
        settled(page)
        print("  complete:", SECONDS.format(*clocks() - began), flush=True)
        if action:
            began, worked = clocks(), main_thread()
            median, slow = page.evaluate(FRAMES % action)
            own, whole = (main_thread() - worked) * 1000 / 60, (clocks() - began)[2] * 1000 / 60
            print(f"  frames: {median:.0f} ms, 95% within {slow:.0f} ms")
            print(f"  CPU for each: {own:.0f} ms in the page, {whole:.0f} ms with the painting")


if __name__ == "__main__":
    os.environ.clear()
    with tempfile.TemporaryDirectory() as scratch:
        home = Home(sys.argv[1] if sys.argv[1:] else scratch)
        if not home.store.exists():
            write_sessions(home, random.Random(1))
            home.save(long_session())
            home.start("sweep").communicate()
        with serving(home) as site, chromium(scratch) as browser:
            measure(browser, site)
