"""The regular sweep: a systemd user timer, or else a line for cron."""

import os
import re
import subprocess
from pathlib import Path

from khipumaq.errors import KhipumaqError, UsageError
from khipumaq.system.paths import Dirs
from khipumaq.system.program import Program
from khipumaq.text import counted, one_line

NAME = "timer"
# The names that 0.1 used, so that its units are replaced.
SERVICE, TIMER = "khipumaq-sweep.service", "khipumaq-sweep.timer"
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
CPUSchedulingPolicy=batch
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


def read_interval(text: str) -> int:
    """Parse an interval into minutes.

    It must fit a calendar, since only a calendar timer makes up for a missed run.
    """
    found = re.fullmatch(r"([0-9]{1,4}) ?(m|min|minutes?|h|hours?|d|days?|)", text.strip().lower())
    minutes = int(found[1]) * {"h": 60, "d": _DAY}.get(found[2][:1], 1) if found else 0
    if not minutes or (60 % minutes and (minutes % 60 or _DAY % minutes)):
        raise UsageError(
            f"`{text}` is no interval for the sweep. Give minutes that divide an hour, or hours"
            " that divide a day, such as 5m or 2h."
        )
    return minutes


def interval(minutes: int) -> str:
    return counted(minutes, "minute") if minutes < 60 else counted(minutes // 60, "hour")


def _calendar(minutes: int) -> str:
    if minutes == _DAY:
        return "daily"
    return f"*:0/{minutes}" if minutes < 60 else f"0/{minutes // 60}:00"


def cron_line(program: Program, minutes: int) -> str:
    when = f"*/{minutes} *" if minutes < 60 else f"0 */{minutes // 60}"
    command = program.shell_line(program.variables, "sweep").replace("%", r"\%")
    return f"{'0 0' if minutes == _DAY else when} * * * {command} >/dev/null"


def cron_lines(dirs: Dirs) -> list[str]:
    """Return the lines of the person's crontab that run a sweep."""
    lines = _run(dirs, "crontab", "-l").stdout.split("\n")
    return [line for line in lines if re.match(r"\s*[^#\s].*khipumaq['\"]? sweep\b", line)]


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


def unit_files(program: Program, minutes: int) -> dict[str, str]:
    """Return the text of each systemd unit, by its file's name."""
    timer = _TIMER.format(heading=_HEADING, interval=interval(minutes), calendar=_calendar(minutes))
    return {SERVICE: _service(program), TIMER: timer}


def unit_folder(dirs: Dirs) -> Path | None:
    """Return where this home's user systemd looks for units, or None if there is none."""
    said = _run(dirs, "systemctl", "--user", "show-environment")
    if said.returncode:
        return None
    # Its variables need not be this shell's. It writes one with a space or a quote as $'…'.
    pairs = re.findall(r"^(\w+)=(?:\$'(.*)'|(.*))$", said.stdout, re.MULTILINE)
    known = {name: plain or re.sub(r"\\(.)", r"\1", quoted) for name, quoted, plain in pairs}
    its = Dirs(known) if "HOME" in known else dirs
    return its.config_home / "systemd/user" if its.home.resolve() == dirs.home.resolve() else None


def is_on(dirs: Dirs) -> bool:
    return all(_holds(dirs, question, TIMER) for question in ("is-enabled", "is-active"))


def last_run_failed(dirs: Dirs) -> bool:
    return _holds(dirs, "is-failed", SERVICE)


def _holds(dirs: Dirs, question: str, unit: str) -> bool:
    return not _run(dirs, "systemctl", "--user", question, unit).returncode


def turn_on(dirs: Dirs) -> None:
    for order in (["daemon-reload"], ["enable", "--now", TIMER], ["restart", TIMER]):
        said = _run(dirs, "systemctl", "--user", *order)
        if said.returncode:
            raise KhipumaqError(
                f"`systemctl --user {' '.join(order)}` failed: {one_line(said.stderr, 300)}"
                " Repair that, then run `khipumaq install` again."
            )


def turn_off(dirs: Dirs, folder: Path) -> None:
    """Stop and disable the timer. Call it before the unit files are removed."""
    if unit_folder(dirs):
        _run(dirs, "systemctl", "--user", "disable", "--now", TIMER)
        _run(dirs, "systemctl", "--user", "stop", SERVICE)
        _run(dirs, "systemctl", "--user", "reset-failed", SERVICE)
    (folder / "timers.target.wants" / TIMER).unlink(missing_ok=True)


def reload(dirs: Dirs) -> None:
    if unit_folder(dirs):
        _run(dirs, "systemctl", "--user", "daemon-reload")


def _run(dirs: Dirs, *command: str) -> "subprocess.CompletedProcess[str]":
    # sudo and Ansible's `become` leave this out, and systemctl finds the manager by it.
    environment = {"XDG_RUNTIME_DIR": f"/run/user/{os.getuid()}", **dirs.environ}
    try:
        return subprocess.run(
            command,
            env=environment,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            errors="replace",
            timeout=60,
        )
    except (OSError, subprocess.TimeoutExpired) as error:
        return subprocess.CompletedProcess(command, 1, "", str(error))
