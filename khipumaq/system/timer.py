"""The regular sweep: by systemd or launchd, or else by a line for cron."""

import re
from pathlib import Path
from typing import Protocol

from khipumaq import system
from khipumaq.errors import UsageError
from khipumaq.system import installed, launchd, systemd
from khipumaq.system.paths import Dirs
from khipumaq.system.processes import run_tool
from khipumaq.system.program import Program

NAME = "timer"
_DAY = 24 * 60


class Scheduler(Protocol):
    """The system's own way to run something regularly for one account."""

    TITLE: str
    # The file that is there once the timer is installed, and all of its files.
    TIMER: str
    FILES: tuple[str, ...]

    def folder(self, dirs: Dirs) -> Path | None:
        """Return where it looks for those files, or None if it does not serve this home."""

    def usual_folder(self, dirs: Dirs) -> Path: ...

    def texts(self, dirs: Dirs, program: Program, minutes: int) -> dict[str, str]:
        """Return the text of each file, by its name."""

    def is_on(self, dirs: Dirs) -> bool: ...

    def failure(self, dirs: Dirs) -> tuple[str, str] | None:
        """If the last sweep failed, say where to read why, and which command runs it again."""

    def turn_on(self, dirs: Dirs) -> None:
        """Take in the files as they are now, and start. Raises KhipumaqError."""

    def turn_off(self, dirs: Dirs, found_in: Path) -> None:
        """Stop and disable the timer. Call it before the files are removed."""

    def tidy(self, dirs: Dirs, found_in: Path) -> None:
        """Forget the timer, once its files are gone."""


def scheduler() -> Scheduler:
    return launchd if system.IS_MAC else systemd


def is_scheduled(dirs: Dirs) -> bool:
    """Whether `install` has made a timer, or the person a line for cron."""
    has_timer = any(setup.client == NAME for setup in installed.load(dirs).setups)
    return has_timer or bool(cron_lines(dirs))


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


def cron_line(program: Program, minutes: int) -> str:
    when = f"*/{minutes} *" if minutes < 60 else f"0 */{minutes // 60}"
    command = program.shell_line(program.variables, "sweep").replace("%", r"\%")
    return f"{'0 0' if minutes == _DAY else when} * * * {command} >/dev/null"


def cron_lines(dirs: Dirs) -> list[str]:
    """Return the lines of the person's crontab that run a sweep."""
    lines = run_tool(dirs, "crontab", "-l").stdout.split("\n")
    return [line for line in lines if re.match(r"\s*[^#\s].*khipumaq['\"]? sweep\b", line)]
