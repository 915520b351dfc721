"""The guards are tried with bare audit events, so nothing is opened or sent if they fail."""

import os
import sys

import pytest

from tests.support.isolation import REAL_HOME, IsolationError


def test_the_environment_is_clean_and_home_is_scratch(home):
    assert os.environ["HOME"] == str(home.path)
    assert "khipumaq-tests-" not in str(REAL_HOME)
    assert not [name for name in os.environ if name.startswith(("XDG_", "CLAUDE", "CODEX"))]


@pytest.mark.parametrize(
    "event",
    [
        ("open", str(REAL_HOME / ".claude.json"), "r", 0),
        ("os.scandir", REAL_HOME / ".codex/sessions"),
        ("socket.connect", None, ("example.invalid", 80)),
        ("subprocess.Popen", "true", ["true"], None, {"HOME": str(REAL_HOME)}),
        ("subprocess.Popen", "true", ["true"], None, {}),
    ],
)
def test_the_real_machine_is_out_of_reach(event):
    with pytest.raises(IsolationError):
        sys.audit(*event)
