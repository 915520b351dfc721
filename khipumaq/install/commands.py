"""Wires every client that is present and the timer, or takes all of that out again."""

import os
import shutil
from collections.abc import Mapping
from contextlib import nullcontext, suppress
from dataclasses import replace

from khipumaq import __version__
from khipumaq.clients.table import CLIENTS, FOLDER_VARIABLES, load_settings
from khipumaq.clients.wiring.setup import Wiring, is_anothers
from khipumaq.config import Settings
from khipumaq.errors import KhipumaqError
from khipumaq.ingest.profiles import unread_profiles
from khipumaq.install import launcher
from khipumaq.install.plan import (
    TARGETS,
    ReportedChange,
    WiringReport,
    apply,
    find_setups,
    is_left_alone,
)
from khipumaq.notices import Notice
from khipumaq.system import installed, program, timer, wsl
from khipumaq.system.files import locked
from khipumaq.system.installed import Installed, Setup
from khipumaq.system.paths import Dirs
from khipumaq.system.spool import SWEEP
from khipumaq.system.wsl import WindowsError, windows_side


def install(
    settings: Settings,
    minutes: int | None,
    skipped: list[str],
    dry_run: bool,
    coordinate: bool | None = None,
    then_sweep: bool = True,
) -> WiringReport:
    """Wire the clients and the timer.

    Where `minutes` or `coordinate` is None, the last run's value stays.
    """
    dirs, report = settings.dirs, WiringReport(dry_run)
    with nullcontext() if dry_run else locked(dirs.state / "install.lock"):
        record = installed.load(dirs)
        ours = program.this_program(
            dirs, FOLDER_VARIABLES, record.coordinate if coordinate is None else coordinate
        )
        ours = replace(ours, variables=_with_first_profiles(ours.variables, record))
        _make_lasting(ours, dirs, report)
        try:
            windows = windows_side(
                settings.dirs, settings.windows, ask_again=True, keep=not dry_run
            )
        except WindowsError as error:
            windows = None
            report.failures.append(str(error))
        wanted = Wiring(dirs, ours, minutes or record.minutes, windows)
        # Where there is no file to wire, only the record tells that this is new.
        report.changed |= (record.python, record.minutes) != (ours.python, wanted.minutes)
        report.changed |= record.coordinate != ours.coordinate
        report.changed |= record.variables.get(program.ZONE) != ours.variables.get(program.ZONE)
        record.coordinate = ours.coordinate
        record.python, record.variables = ours.python, dict(ours.variables)
        record.minutes, record.skipped = wanted.minutes, skipped
        try:
            _wire_clients(wanted, record, report)
        finally:
            if not dry_run:
                installed.save(dirs, record)
        report.notices += (profile.notice for profile in unread_profiles(settings))
        _offer_command(ours, dirs, report)
        # Its notice must be the last, since the line for cron follows it.
        _schedule(wanted, settings, report)
        _drop_unused_copy(wanted, record, report)
    if (report.changed or not dirs.store.exists()) and then_sweep and not dry_run:
        SWEEP.add()
        SWEEP.start_worker(ours.python)
        report.sweep = True
    return report


def _with_first_profiles(variables: Mapping[str, str], record: Installed) -> dict[str, str]:
    """Return the timer's variables. One that only adds a profile stays as it was.

    Every wired profile is read anyway, and the timer or the line for cron need not change.
    """
    kept = dict(variables)
    for client in CLIENTS.values():
        name = client.folder_variable
        wired = {str(s.folder) for s in record.setups if s.client == client.name}
        if name in kept and any(map(os.path.isdir, wired - {kept[name]})):
            kept[name] = record.variables.get(name, "")
    return {name: value for name, value in kept.items() if value}


def _make_lasting(ours: program.Program, dirs: Dirs, report: WiringReport) -> None:
    if program.is_fleeting(dirs) and not program.copy_is_current(dirs):
        folder = program.copy_folder(dirs)
        report.add(
            ReportedChange("program", "updated" if folder.exists() else "created", str(folder))
        )
        if not report.dry_run:
            program.make_copy(dirs)
    if not report.dry_run and ours.version(dirs.home) != __version__:
        raise KhipumaqError(
            f"`{ours.shell_line({}, '--version')}` does not start khipumaq {__version__} without"
            " this shell's variables, so nothing was wired. Install khipumaq in an environment of"
            " its own, as `uv tool install` and `pipx install` do, and run that one."
        )


def _offer_command(ours: program.Program, dirs: Dirs, report: WiringReport) -> None:
    if program.needs_launcher(dirs):
        launcher.add(ours, dirs, report)
    elif (command := program.command_name(dirs)) != "khipumaq":
        report.notices.append(
            Notice("install", f"There is no `khipumaq` command on the PATH. Run it as: {command}")
        )


def _wire_clients(wanted: Wiring, record: Installed, report: WiringReport) -> None:
    setups = find_setups(wanted, record)
    record.setups = [
        setup
        for setup in setups
        if setup in record.setups or not is_left_alone(setup, wanted, record)
    ]
    for setup in setups:
        if is_left_alone(setup, wanted, record):
            continue
        done = apply(setup, wanted, wanted.dirs, record, report)
        if not done.failures and setup.client != timer.NAME:
            report.clients[setup.client] = list(TARGETS[setup.client].parts)
        report.notices += [Notice("install", " ".join(obstacle)) for obstacle in done.obstacles]
    if all(setup.client == timer.NAME for setup in setups):
        report.notices.append(
            Notice(
                "install",
                "No client was found. Run `khipumaq install` again when you have one;"
                " `khipumaq install --print` gives the MCP entry for any other.",
            )
        )
    report.ask_for_restart([TARGETS[name].title for name in report.clients if report.touches(name)])


def _schedule(wanted: Wiring, settings: Settings, report: WiringReport) -> None:
    dirs, every = wanted.dirs, f"sweep every {installed.interval(wanted.minutes)}"
    scheduler = timer.scheduler()
    if scheduler.folder(dirs) is None:
        line = timer.cron_line(wanted.program, wanted.minutes)
        present = timer.cron_lines(dirs)
        if settings.is_ephemeral:
            text = "This machine is ephemeral: each turn is sent before its hook returns."
            report.notices.append(Notice("install", text))
        elif line not in present:
            report.cron = line
            where = "put this line in the place of khipumaq's" if present else "add this line"
            report.notices.append(
                Notice(
                    "install",
                    f"There is no user {scheduler.TITLE} here, so no timer runs. To {every},"
                    f" {where} with `crontab -e`:",
                )
            )
        return
    try:
        if report.touches(timer.NAME) or not scheduler.is_on(dirs):
            if not report.dry_run:
                scheduler.turn_on(dirs)
            report.add(ReportedChange(timer.NAME, "started", scheduler.TIMER))
        report.clients[timer.NAME] = [every]
    except KhipumaqError as error:
        report.failures.append(str(error))


def _drop_unused_copy(wanted: Wiring, record: Installed, report: WiringReport) -> None:
    folder = program.copy_folder(wanted.dirs)
    # Whatever was not wired anew may still run it.
    in_use = report.failures or any(is_left_alone(s, wanted, record) for s in record.setups)
    if folder.exists() and not in_use and not wanted.program.python.startswith(f"{folder}/"):
        report.add(ReportedChange("program", "removed", str(folder)))
        launcher.remove(wanted.dirs, report)
        if not report.dry_run:
            shutil.rmtree(folder)


def uninstall(dirs: Dirs, dry_run: bool) -> WiringReport:
    report = WiringReport(dry_run)
    with nullcontext() if dry_run else locked(dirs.state / "install.lock"):
        record = installed.load(dirs)
        ours = program.Program(record.python, record.variables)
        machine = Wiring(dirs, ours, record.minutes, _windows(dirs))
        if not machine.windows and any(_is_out_of_reach(setup) for setup in record.setups):
            report.failures.append(
                "The Windows side is out of reach, so its MCP entries stay. Run the command again"
                " when its drive is mounted."
            )
        for setup in find_setups(machine, record):
            on_windows = TARGETS[setup.client].on_windows
            if on_windows and machine.windows and is_anothers(setup, machine.windows):
                continue
            is_timer = setup.client == timer.NAME and os.path.exists(setup.file) and not dry_run
            if is_timer:
                timer.scheduler().turn_off(dirs, setup.folder)
            apply(setup, None, dirs, record, report)
            if add_on := TARGETS[setup.client].add_on(setup):
                text = f"The {add_on} stays, and takes over until you remove it there."
                report.notices.append(Notice("install", text))
            if is_timer:
                timer.scheduler().tidy(dirs, setup.folder)
        # A file that was left alone still names the program, and the next try needs the record.
        if not report.failures:
            _remove_our_files(dirs, record, report)
    _say_what_is_left(dirs, report)
    return report


def _is_out_of_reach(setup: Setup) -> bool:
    on_windows = setup.client in TARGETS and TARGETS[setup.client].on_windows
    return on_windows and not os.path.isdir(setup.folder.parent)


def _windows(dirs: Dirs) -> wsl.Windows | None:
    is_wanted = True
    with suppress(KhipumaqError):
        is_wanted = load_settings(dirs.environ).windows
    with suppress(KhipumaqError):
        return wsl.windows_side(dirs, is_wanted, keep=False)
    return None


def _remove_our_files(dirs: Dirs, record: Installed, report: WiringReport) -> None:
    copy = program.copy_folder(dirs)
    if copy.exists():
        report.add(ReportedChange("program", "removed", str(copy)))
    launcher.remove(dirs, report)
    launcher.remove_from_path(dirs, report)
    report.changed |= bool(record.python)
    if report.dry_run:
        return
    for folder in reversed(record.made_folders):
        with suppress(OSError):
            folder.rmdir()
    for file in (installed.file(dirs), wsl.file(dirs)):
        file.unlink(missing_ok=True)
    for folder in (copy, dirs.briefs):
        shutil.rmtree(folder, ignore_errors=True)


def _say_what_is_left(dirs: Dirs, report: WiringReport) -> None:
    changed = (name for name in TARGETS if name != timer.NAME and report.touches(name))
    report.ask_for_restart([TARGETS[name].title for name in changed])
    if timer.cron_lines(dirs):
        report.notices.append(
            Notice("install", "Your crontab still runs the sweep. Remove that with `crontab -e`.")
        )
    if dirs.store.exists():
        report.notices.append(Notice("install", f"The store stays: {dirs.store}"))
