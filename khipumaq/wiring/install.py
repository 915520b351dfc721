"""Wires every client that is present, and the timer."""

import shutil
from contextlib import nullcontext

from khipumaq import __version__, installed
from khipumaq.config import Places, Settings
from khipumaq.errors import KhipumaqError
from khipumaq.installed import Installed
from khipumaq.notices import Notice
from khipumaq.private import locked
from khipumaq.spool.queue import SWEEP
from khipumaq.windows import WindowsError, windows_side
from khipumaq.wiring import program, timer
from khipumaq.wiring.apply import apply
from khipumaq.wiring.client import Wiring
from khipumaq.wiring.plan import CLIENTS, find_setups, is_left_alone
from khipumaq.wiring.report import ReportedChange, WiringReport


def install(
    settings: Settings,
    minutes: int | None,
    skipped: list[str],
    dry_run: bool,
    coordinate: bool | None = None,
) -> WiringReport:
    """Where `minutes` or `coordinate` is None, what the last run set stays."""
    places, report = settings.places, WiringReport(dry_run)
    with nullcontext() if dry_run else locked(places.state / "install.lock"):
        record = installed.load(places)
        ours = program.this_program(places, record.coordinate if coordinate is None else coordinate)
        _make_lasting(ours, places, report)
        try:
            windows = windows_side(settings, ask_again=True, keep=not dry_run)
        except WindowsError as error:
            windows = None
            report.failures.append(str(error))
        wanted = Wiring(places, ours, minutes or record.minutes, windows)
        # Where there is no file to wire, only the record tells that this is new.
        report.changed |= (record.python, record.minutes) != (ours.python, wanted.minutes)
        report.changed |= record.coordinate != ours.coordinate
        record.coordinate = ours.coordinate
        record.python, record.variables = ours.python, dict(ours.variables)
        record.minutes, record.skipped = wanted.minutes, skipped
        try:
            _wire_clients(wanted, record, report)
        finally:
            if not dry_run:
                installed.save(places, record)
        _schedule(wanted, report)
        _drop_unused_copy(wanted, record, report)
    if (command := program.command_name(places)) != "khipumaq":
        report.notices.append(
            Notice("install", f"There is no `khipumaq` command on the PATH. Run it as: {command}")
        )
    if report.changed and not dry_run:
        SWEEP.add()
        SWEEP.start_worker(ours.python)
        report.sweep = True
    return report


def _make_lasting(ours: program.Program, places: Places, report: WiringReport) -> None:
    if program.runs_from_cache() and not program.copy_is_current(places):
        folder = program.copy_folder(places)
        report.add(
            ReportedChange("program", "updated" if folder.exists() else "created", str(folder))
        )
        if not report.dry_run:
            program.copy_out_of_cache(places)
    if not report.dry_run and ours.version(places.home) != __version__:
        raise KhipumaqError(
            f"`{ours.shell_line({}, '--version')}` does not start khipumaq {__version__} without"
            " this shell's variables, so nothing was wired. Install khipumaq in an environment of"
            " its own, as `uv tool install` and `pipx install` do, and run that one."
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
        done = apply(setup, wanted, wanted.places, record, report)
        if not done.failures and setup.client != timer.NAME:
            report.clients[setup.client] = list(CLIENTS[setup.client].parts)
        report.notices += [Notice("install", " ".join(obstacle)) for obstacle in done.obstacles]
    if all(setup.client == timer.NAME for setup in setups):
        report.notices.append(
            Notice(
                "install",
                "No client was found. Run `khipumaq install` again when you have one;"
                " `khipumaq install --print` gives the MCP entry for any other.",
            )
        )
    report.ask_for_restart([CLIENTS[name].title for name in report.clients if report.touches(name)])


def _schedule(wanted: Wiring, report: WiringReport) -> None:
    places, every = wanted.places, f"sweep every {timer.interval(wanted.minutes)}"
    if timer.unit_folder(places) is None:
        line = timer.cron_line(wanted.program, wanted.minutes)
        present = timer.cron_lines(places)
        if line not in present:
            report.cron = line
            where = "put this line in the place of khipumaq's" if present else "add this line"
            report.notices.append(
                Notice(
                    "install",
                    f"There is no user systemd here, so no timer runs. To {every}, {where} with"
                    " `crontab -e`:",
                )
            )
        return
    try:
        if report.touches(timer.NAME) or not timer.is_on(places):
            if not report.dry_run:
                timer.turn_on(places)
            report.add(ReportedChange(timer.NAME, "started", timer.TIMER))
        report.clients[timer.NAME] = [every]
    except KhipumaqError as error:
        report.failures.append(str(error))


def _drop_unused_copy(wanted: Wiring, record: Installed, report: WiringReport) -> None:
    folder = program.copy_folder(wanted.places)
    # Whatever was not wired anew may still run it.
    in_use = report.failures or any(is_left_alone(s, wanted, record) for s in record.setups)
    if folder.exists() and not in_use and not wanted.program.python.startswith(f"{folder}/"):
        report.add(ReportedChange("program", "removed", str(folder)))
        if not report.dry_run:
            shutil.rmtree(folder)
