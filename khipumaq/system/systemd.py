"""The timer on Linux: a systemd user timer. `timer.Scheduler` says what each function does."""

import os
import re
import subprocess
from contextlib import suppress
from pathlib import Path

from khipumaq.errors import KhipumaqError
from khipumaq.system.installed import interval
from khipumaq.system.paths import Dirs
from khipumaq.system.processes import run_tool
from khipumaq.system.program import Program
from khipumaq.text import one_line

TITLE = "systemd"
# The names that 0.1 used, so that its units are replaced.
SERVICE, TIMER = "khipumaq-sweep.service", "khipumaq-sweep.timer"
FILES: tuple[str, ...] = (SERVICE, TIMER)
_WANTS = "timers.target.wants"
_DAY = 24 * 60
_HEADING = "# Written by `khipumaq install`, which overwrites it. Use `systemctl --user edit`."

_SERVICE = """\
{heading}
[Unit]
Description=Read new coding sessions into khipumaq

[Service]
Type=oneshot
{environment}ExecStart={command}
# A sweep that is cut short goes on next time; one that hangs would block all later ones.
TimeoutStartSec=2h
Nice=15
IOSchedulingClass=best-effort
IOSchedulingPriority=7
"""
_TIMER = """\
{heading}
[Unit]
Description=Run khipumaq's sweep every {interval}

[Timer]
OnCalendar={calendar}
Persistent=true
RandomizedDelaySec=30

[Install]
WantedBy=timers.target
"""


def _calendar(minutes: int) -> str:
    if minutes == _DAY:
        return "daily"
    return f"*:0/{minutes}" if minutes < 60 else f"0/{minutes // 60}:00"


def _quoted(word: str) -> str:
    word = word.replace("%", "%%")
    if re.fullmatch(r"[\w/.=%@+-]+", word):
        return word
    return '"' + word.replace("\\", "\\\\").replace('"', '\\"') + '"'


def _service(program: Program) -> str:
    words = program.words("sweep")
    # systemd refuses these characters in the program's own name, but not in an argument.
    if re.search(r"""["'\\$]""", program.python):
        words = ["/usr/bin/env", *words]
    variables = {**program.environment, **program.variables}
    settings = (_quoted(f"{name}={value}") for name, value in variables.items())
    return _SERVICE.format(
        heading=_HEADING,
        environment="".join(f"Environment={setting}\n" for setting in settings),
        command=" ".join(_quoted(word.replace("$", "$$")) for word in words),
    )


def texts(dirs: Dirs, program: Program, minutes: int) -> dict[str, str]:
    timer = _TIMER.format(heading=_HEADING, interval=interval(minutes), calendar=_calendar(minutes))
    return {SERVICE: _service(program), TIMER: timer}


def usual_folder(dirs: Dirs) -> Path:
    return dirs.config_home / "systemd/user"


def folder(dirs: Dirs) -> Path | None:
    said = _systemctl(dirs, "show-environment")
    if said.returncode:
        return None
    # Its variables need not be this shell's. It writes one with a space or a quote as $'…'.
    pairs = re.findall(r"^(\w+)=(?:\$'(.*)'|(.*))$", said.stdout, re.MULTILINE)
    known = {name: plain or re.sub(r"\\(.)", r"\1", quoted) for name, quoted, plain in pairs}
    its = Dirs(known) if "HOME" in known else dirs
    return usual_folder(its) if its.home.resolve() == dirs.home.resolve() else None


def is_on(dirs: Dirs) -> bool:
    return not any(_systemctl(dirs, each, TIMER).returncode for each in ("is-enabled", "is-active"))


def failure(dirs: Dirs) -> tuple[str, str] | None:
    if _systemctl(dirs, "is-failed", SERVICE).returncode:
        return None
    return f"`journalctl --user -u {SERVICE}`", f"systemctl --user start {SERVICE}"


def turn_on(dirs: Dirs) -> None:
    for order in (["daemon-reload"], ["enable", "--now", TIMER], ["restart", TIMER]):
        said = _systemctl(dirs, *order)
        if said.returncode:
            raise KhipumaqError(
                f"`systemctl --user {' '.join(order)}` failed: {one_line(said.stderr, 300)}"
                " Repair that, then run `khipumaq install` again."
            )


def turn_off(dirs: Dirs, found_in: Path) -> None:
    if folder(dirs):
        _systemctl(dirs, "disable", "--now", TIMER)
        _systemctl(dirs, "stop", SERVICE)
        _systemctl(dirs, "reset-failed", SERVICE)
    (found_in / _WANTS / TIMER).unlink(missing_ok=True)


def tidy(dirs: Dirs, found_in: Path) -> None:
    if folder(dirs):
        _systemctl(dirs, "daemon-reload")
    with suppress(OSError):
        (found_in / _WANTS).rmdir()


def _systemctl(dirs: Dirs, *order: str) -> "subprocess.CompletedProcess[str]":
    # sudo and Ansible's `become` leave this out, and systemctl finds the manager by it.
    its = Dirs({"XDG_RUNTIME_DIR": f"/run/user/{os.getuid()}", **dirs.environ})
    return run_tool(its, "systemctl", "--user", *order)
