"""The timer on macOS: a launchd agent. `timer.Scheduler` says what each function does."""

import os
import plistlib
import re
import subprocess
import time
from pathlib import Path

from khipumaq.errors import KhipumaqError
from khipumaq.system import machine
from khipumaq.system.paths import Dirs
from khipumaq.system.processes import run_tool
from khipumaq.system.program import Program
from khipumaq.system.spool import LAUNCHD_LABEL
from khipumaq.text import one_line

TITLE = "launchd"
TIMER = f"{LAUNCHD_LABEL}.plist"
FILES: tuple[str, ...] = (TIMER,)

# `bootout` returns before the job is gone, and until then `bootstrap` fails.
_ATTEMPTS = 10
_BACK_OFF_SECONDS = 0.1
# A sweep that is "Terminated" was told to stop, as at a restart.
_FAILED = r"last exit code = [1-9]|last terminating signal = (?!Terminated)"


def usual_folder(dirs: Dirs) -> Path:
    return dirs.home / "Library/LaunchAgents"


def folder(dirs: Dirs) -> Path | None:
    # launchd serves the account, whatever HOME says.
    is_accounts = machine.account_home().resolve() == dirs.home.resolve()
    return usual_folder(dirs) if is_accounts else None


def texts(dirs: Dirs, program: Program, minutes: int) -> dict[str, str]:
    job = {
        "Label": LAUNCHD_LABEL,
        "ProgramArguments": program.words("sweep"),
        "EnvironmentVariables": {**program.environment, **program.variables},
        # Unlike StartInterval, it makes up for a run that was missed in sleep.
        "StartCalendarInterval": _calendar(minutes),
        # And this does for one that was missed while the Mac was off.
        "RunAtLoad": True,
        "ProcessType": "Background",
        "Nice": 15,
        "StandardErrorPath": str(_log(dirs)),
    }
    return {TIMER: plistlib.dumps(job).decode()}


def _calendar(minutes: int) -> list[dict[str, int]]:
    if minutes < 60:
        return [{"Minute": minute} for minute in range(0, 60, minutes)]
    return [{"Hour": hour, "Minute": 0} for hour in range(0, 24, minutes // 60)]


def is_on(dirs: Dirs) -> bool:
    if _is_logged_in(dirs):
        return not _launchctl(dirs, "print", _job()).returncode
    return (usual_folder(dirs) / TIMER).exists()


def failure(dirs: Dirs) -> tuple[str, str] | None:
    if not re.search(_FAILED, _launchctl(dirs, "print", _job()).stdout):
        return None
    return str(_log(dirs)), f"launchctl kickstart {_job()}"


def turn_on(dirs: Dirs) -> None:
    if not _is_logged_in(dirs):
        return
    _launchctl(dirs, "bootout", _job())
    _launchctl(dirs, "enable", _job())
    for attempt in range(_ATTEMPTS):
        time.sleep(attempt * _BACK_OFF_SECONDS)
        said = _launchctl(dirs, "bootstrap", _domain(), str(usual_folder(dirs) / TIMER))
        if not said.returncode:
            return
    raise KhipumaqError(
        f"`launchctl bootstrap` failed: {one_line(said.stderr, 300)} Allow khipumaq's Python under"
        " Login Items in System Settings, then run `khipumaq install` again."
    )


def turn_off(dirs: Dirs, found_in: Path) -> None:
    if folder(dirs):
        _launchctl(dirs, "bootout", _job())


def tidy(dirs: Dirs, found_in: Path) -> None:
    _log(dirs).unlink(missing_ok=True)


def _is_logged_in(dirs: Dirs) -> bool:
    """Over SSH alone the account has no agents. launchd loads them at its next login."""
    return not _launchctl(dirs, "print", _domain()).returncode


def _log(dirs: Dirs) -> Path:
    return dirs.state / "timer.log"


def _domain() -> str:
    return f"gui/{os.getuid()}"


def _job() -> str:
    return f"{_domain()}/{LAUNCHD_LABEL}"


def _launchctl(dirs: Dirs, *order: str) -> "subprocess.CompletedProcess[str]":
    return run_tool(dirs, "launchctl", *order)
