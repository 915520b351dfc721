import os

import pytest


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport():
    return _never_skipped((yield))


@pytest.hookimpl(wrapper=True)
def pytest_make_collect_report():
    return _never_skipped((yield))


def _never_skipped(report):
    if report.skipped and "RIG_NETNS" in os.environ:
        report.outcome, report.longrepr = "failed", f"Skipped in the rig: {report.longrepr}"
    return report


def pytest_terminal_summary(terminalreporter):
    if image := os.environ.get("RIG_ARANGO_IMAGE"):
        kind = "the stand-in, not a real server" if "standin" in image else "a real server"
        terminalreporter.write_line(f"ArangoDB: {image} ({kind})")
