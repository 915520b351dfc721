"""The clients and the timer. Wiring is in order when `install` would change nothing in it."""

from collections.abc import Iterator
from pathlib import Path

from khipumaq import __version__
from khipumaq.clients import gemini
from khipumaq.clients.claude import wiring
from khipumaq.clients.gemini import trust
from khipumaq.clients.table import FOLDER_VARIABLES
from khipumaq.clients.wiring.documents import Drafts, FileError
from khipumaq.clients.wiring.setup import Wiring
from khipumaq.config import Settings
from khipumaq.doctor import INSTALL, Check, failed, ok, warning
from khipumaq.install.plan import TARGETS, find_setups, is_left_alone, plan
from khipumaq.system import timer
from khipumaq.system.installed import DEFAULT_MINUTES, Installed, Setup, interval
from khipumaq.system.paths import Dirs
from khipumaq.system.program import ZONE, Program, this_program
from khipumaq.system.wsl import WindowsError, windows_side

# With less, a holiday could outlast a transcript that no hook caught.
_SAFE_RETENTION_DAYS = 14


def checks(settings: Settings, record: Installed, folder: Path) -> Iterator[Check]:
    """Check the wiring. `folder` is where the person is working."""
    dirs, windows = settings.dirs, None
    here = this_program(dirs, FOLDER_VARIABLES)
    wired = Program(record.python, record.variables, record.coordinate) if record.python else None
    of_windows = []
    try:
        if windows := windows_side(settings.dirs, settings.windows, ask_again=True, keep=False):
            detail = f"{windows.profile} is read, as the machine {windows.host}."
            of_windows.append(ok("windows", detail))
    except WindowsError as error:
        of_windows.append(failed("windows", str(error), INSTALL))
    wanted = Wiring(dirs, wired or here, record.minutes, windows)
    setups = [s for s in find_setups(wanted, record) if not is_left_alone(s, wanted, record)]
    if not wired and any(TARGETS[setup.client].add_on(setup) for setup in setups):
        yield from of_windows
        yield from _with_only_add_ons(setups)
        return
    yield _program(wired, here, dirs)
    yield from of_windows
    for setup in setups:
        if setup.client != timer.NAME:
            yield from _client(setup, wanted)
        if setup.client == gemini.CLIENT.name:
            yield _gemini_trust(setup, dirs, folder)
    yield _timer([setup for setup in setups if setup.client == timer.NAME], wanted, settings)


def _with_only_add_ons(setups: list[Setup]) -> Iterator[Check]:
    """Check a machine that has the plug-in or the bundle, and on which `install` has not run."""
    for setup in setups:
        name, target = setup.client, TARGETS[setup.client]
        if not (add_on := target.add_on(setup)):
            if name != timer.NAME:
                yield warning(name, f"{target.title} has no tools to search with.", INSTALL)
            continue
        try:
            obstacles = list(target.obstacles(setup, Drafts({})))
        except FileError as error:
            yield failed(name, str(error), None)
            continue
        yield from (failed(name, *obstacle) for obstacle in obstacles)
        if not obstacles:
            yield ok(name, f"{', '.join(target.parts)}, from the {add_on} ({setup.folder})")
    every = interval(DEFAULT_MINUTES)
    yield ok(timer.NAME, f"None is needed: its server sweeps every {every} while a client is open.")


def _program(wired: Program | None, here: Program, dirs: Dirs) -> Check:
    name = "program"
    if wired is None:
        return failed(name, "khipumaq has not been wired into this account.", INSTALL)
    version = wired.version(dirs.home)
    if version is None:
        return failed(name, f"The hooks run {wired.python}, which no longer starts it.", INSTALL)
    if version != __version__:
        return warning(name, f"The hooks run khipumaq {version}; this is {__version__}.", INSTALL)
    if differing := sorted({n for n, _ in wired.environment.items() ^ here.environment.items()}):
        detail = f"The hooks and this shell differ in {', '.join(differing)}, so in their files."
        return warning(name, detail, INSTALL)
    if wired.variables.get(ZONE) != here.variables.get(ZONE):
        detail = f"{ZONE} has changed since `install`, so an agent's days may not be yours."
        return warning(name, detail, INSTALL)
    return ok(name, f"khipumaq {version}, run by {wired.python}")


def _client(setup: Setup, wanted: Wiring) -> Iterator[Check]:
    name, planned = setup.client, plan(setup, wanted, {})
    for failure in planned.failures:
        yield failed(name, failure, INSTALL)
    if planned.changes:
        files = " and ".join(str(change.path) for change in planned.changes)
        detail = f"Missing or out of date in {files}: {', '.join(planned.parts)}."
        yield failed(name, detail, INSTALL)
    for obstacle in planned.obstacles:
        yield failed(name, *obstacle)
    if not (planned.failures or planned.changes or planned.obstacles):
        add_on = TARGETS[name].add_on(setup)
        beside = f". The {add_on} stands by, so nothing is doubled." if add_on else ""
        yield ok(name, f"{', '.join(TARGETS[name].parts)} ({setup.folder}){beside}")
    if name == wiring.NAME and not planned.failures:
        yield from _retention(setup)


def _retention(setup: Setup) -> Iterator[Check]:
    days = wiring.retention_days(setup, Drafts({}))
    detail = f"Claude Code deletes a transcript after {days:g} day{'s' * (days != 1)}"
    if days >= _SAFE_RETENTION_DAYS:
        yield ok("retention", f"{detail}; the store keeps it.")
    elif days > 0:
        fix = f"Set `cleanupPeriodDays` to 30 or more in {setup.folder / 'settings.json'}."
        yield warning("retention", f"{detail}, which leaves a sweep little time.", fix)


def _gemini_trust(setup: Setup, dirs: Dirs, folder: Path) -> Check:
    name, fact = "gemini trust", "Gemini CLI runs no hook or MCP server in an untrusted folder"
    try:
        if trust.trusts_every_folder(setup, dirs):
            return ok(name, "Gemini CLI trusts every folder, so khipumaq works in any.")
        rules = trust.folder_rules(setup, dirs)
    except FileError as error:
        return warning(name, f"{fact}, and which it trusts is unknown. {error}", None)
    if trust.is_trusted(folder, rules):
        return ok(name, f"{fact}; it trusts this one.")
    fix = "Start `gemini` in your project and trust it, when asked or with `/permissions trust`."
    if not any(trusted for _, trusted in rules):
        return warning(name, f"{fact}, and it trusts none yet.", fix)
    if folder == dirs.home.resolve():
        # Hardly anyone works in the home folder, or should trust it.
        return ok(name, f"{fact}; run this in a project to see if it trusts that.")
    return warning(name, f"{fact}, such as this one.", fix)


def _timer(setups: list[Setup], wanted: Wiring, settings: Settings) -> Check:
    name, dirs, scheduler = timer.NAME, wanted.dirs, timer.scheduler()
    if scheduler.folder(dirs) is None:
        if settings.is_ephemeral:
            return ok(name, "None is needed: this machine is ephemeral, and its hooks send.")
        line = timer.cron_line(wanted.program, wanted.minutes)
        if line in (present := timer.cron_lines(dirs)):
            return ok(name, f"cron sweeps every {interval(wanted.minutes)}.")
        has = "another line than this installation's" if present else "no sweep"
        detail = f"There is no user {scheduler.TITLE}, and the crontab has {has}."
        return warning(name, detail, f"Put this in with `crontab -e`: {line}")
    for setup in setups:
        planned = plan(setup, wanted, {})
        if planned.failures or planned.changes:
            stale = f"Its units in {setup.folder} are missing or out of date."
            return failed(name, " ".join(planned.failures) or stale, INSTALL)
    if not scheduler.is_on(dirs):
        return failed(name, f"{scheduler.TIMER} is not enabled and running.", INSTALL)
    if failure := scheduler.failure(dirs):
        return failed(name, f"Its last sweep failed; {failure[0]} says why.", failure[1])
    return ok(name, f"{scheduler.TITLE} sweeps every {interval(wanted.minutes)}.")
