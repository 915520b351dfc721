import os
import subprocess
import sys
from pathlib import Path

import pytest

from tests.faults.table import FAULTS

pytestmark = pytest.mark.faults

ROOT = Path(__file__).parents[2]
NO_HARM = "test_a_fault_does_no_harm"


def run(*names, before=()):
    command = [*before, sys.executable, "-m", "tests.faults", "--seed", "1", "--quick", *names]
    return subprocess.run(command, cwd=ROOT, capture_output=True, text=True)


@pytest.fixture(scope="module")
def report(request):
    """One run for all that were chosen, since loading the script takes longer than some do."""
    chosen = [item for item in request.session.items if item.name.startswith(f"{NO_HARM}[")]
    return run(*(item.callspec.params["name"] for item in chosen))


@pytest.mark.parametrize("name", FAULTS)
def test_a_fault_does_no_harm(report, name):
    lines = report.stdout.splitlines()
    for line in lines:
        if line.startswith(f"{name}: NOT RUN"):
            pytest.skip(line)
    assert any(line.startswith(f"{name}: ok") for line in lines), report.stdout + report.stderr


def test_a_fault_that_lacks_its_privilege_says_so():
    unprivileged = ["setpriv", "--bounding-set=-sys_admin"] if os.geteuid() == 0 else []
    done = run("full-disk", "read-only-home", before=unprivileged)
    assert (done.returncode, done.stdout.count("NOT RUN: It needs a mount namespace")) == (3, 2)


def test_the_manual_lists_every_fault():
    manual = (ROOT / "docs/internals/faults.md").read_text()
    assert [name for name in FAULTS if f"| `{name}` |" not in manual] == []
