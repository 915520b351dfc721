"""Takes out all that `install` put in, and what khipumaq 0.1 did. The store stays."""

import os
import shutil
from contextlib import nullcontext, suppress
from dataclasses import replace
from pathlib import Path

from khipumaq import installed, windows
from khipumaq.config import Places, Settings, load_settings
from khipumaq.errors import KhipumaqError
from khipumaq.installed import Installed, Setup
from khipumaq.notices import Notice
from khipumaq.private import locked
from khipumaq.spool.greeting import greeting_file
from khipumaq.wiring import program, timer, wsl
from khipumaq.wiring.apply import apply
from khipumaq.wiring.client import Wiring
from khipumaq.wiring.plan import CLIENTS, find_setups
from khipumaq.wiring.report import ReportedChange, WiringReport


def uninstall(places: Places, dry_run: bool) -> WiringReport:
    report = WiringReport(dry_run)
    with nullcontext() if dry_run else locked(places.state / "install.lock"):
        record = installed.load(places)
        ours = program.Program(record.python, record.variables)
        machine = Wiring(places, ours, record.minutes, _windows(places))
        if not machine.windows and any(_is_out_of_reach(setup) for setup in record.setups):
            report.failures.append(
                "The Windows side is out of reach, so its MCP entries stay. Run the command again"
                " when its drive is mounted."
            )
        for setup in find_setups(machine, record):
            if machine.windows and wsl.is_anothers(setup, machine.windows):
                continue
            if setup.client == timer.NAME and os.path.exists(setup.file) and not dry_run:
                timer.turn_off(places, setup.folder)
            apply(setup, None, places, record, report)
        if report.touches(timer.NAME) and not dry_run:
            timer.reload(places)
        # A file that was left alone still names the program, and the next try needs the record.
        if not report.failures:
            _remove_our_files(places, record, report)
    _say_what_is_left(places, report)
    return report


def _is_out_of_reach(setup: Setup) -> bool:
    on_windows = setup.client in CLIENTS and CLIENTS[setup.client].on_windows
    return on_windows and not os.path.isdir(setup.folder.parent)


def _windows(places: Places) -> windows.Windows | None:
    settings = Settings(places)
    with suppress(KhipumaqError):
        settings = replace(settings, windows=load_settings(places.environ).windows)
    with suppress(KhipumaqError):
        return windows.windows_side(settings, keep=False)
    return None


def _remove_our_files(places: Places, record: Installed, report: WiringReport) -> None:
    copy = program.copy_folder(places)
    if copy.exists():
        report.add(ReportedChange("program", "removed", str(copy)))
    report.changed |= bool(record.python)
    if report.dry_run:
        return
    wants = [s.folder / "timers.target.wants" for s in record.setups if s.client == timer.NAME]
    for folder in (*wants, *reversed(record.made_folders)):
        with suppress(OSError):
            folder.rmdir()
    for file in (installed.file(places), windows.file(places), Path(greeting_file())):
        file.unlink(missing_ok=True)
    shutil.rmtree(copy, ignore_errors=True)


def _say_what_is_left(places: Places, report: WiringReport) -> None:
    changed = (name for name in CLIENTS if name != timer.NAME and report.touches(name))
    report.ask_for_restart([CLIENTS[name].title for name in changed])
    if timer.cron_lines(places):
        report.notices.append(
            Notice("install", "Your crontab still runs the sweep. Remove that with `crontab -e`.")
        )
    if places.store.exists():
        report.notices.append(Notice("install", f"The store stays: {places.store}"))
