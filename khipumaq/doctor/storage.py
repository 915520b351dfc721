"""Checks the settings, the stores, the vectors, and whether sessions are reaching them."""

import os
import shlex
import stat
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from datetime import timedelta
from pathlib import Path

from khipumaq import backup, times
from khipumaq.check.repair import examine
from khipumaq.config import Settings
from khipumaq.doctor import SWEEP, Check, failed, ok, warning
from khipumaq.errors import ConfigError, DamagedError, KhipumaqError, StoreError
from khipumaq.fleet.status import FleetState
from khipumaq.forget.pending import pending_work
from khipumaq.ingest.profiles import unread_profiles
from khipumaq.ingest.sweep import discover
from khipumaq.model import Origin
from khipumaq.notices import Code, Notice, as_text, without
from khipumaq.redaction import Redactor
from khipumaq.search.overview import Description, problems_notice
from khipumaq.search.projects import likely_the_same
from khipumaq.semantic import lock_file, model_name
from khipumaq.store.sqlite.connection import is_known_damaged
from khipumaq.system import spool, upkeep
from khipumaq.system.files import is_locked
from khipumaq.system.paths import Dirs
from khipumaq.system.spool import INGEST
from khipumaq.text import counted

_QUEUED_TOO_LONG_SECONDS = 600
# After a message that itself says what to do.
_THEN_SWEEP = f"When that is done, run `{SWEEP}`."
# The notices that a check of their own has dealt with.
_CHECKED: tuple[Code, ...] = (
    "empty",
    "first-sweep",
    "stale",
    "bad-lines",
    "local-answer",
    "unsent",
    "store-lost",
)

_MAX_SUGGESTED = 10
_EMBED = "khipumaq embed"


def _is_private(path: Path) -> bool:
    return not path.stat().st_mode & (stat.S_IRWXG | stat.S_IRWXO)


def _chmod(path: Path) -> str:
    return f"chmod 600 {shlex.quote(str(path))}"


def config(settings: Settings, find_mistakes: Callable[[], list[Notice]]) -> Check:
    """Check the settings. Raises ConfigError for a pattern that would stop every sweep."""
    path = settings.dirs.config_file
    Redactor(settings)
    if not path.exists():
        return ok("config", "None, so the defaults apply.")
    if settings.database_section.get("user_password") and not _is_private(path):
        mode = f"{stat.S_IMODE(path.stat().st_mode):o}"
        return failed("config", f"{path} holds a password and has mode {mode}.", _chmod(path))
    # The check of the store says why that cannot be read.
    with suppress(StoreError):
        if mistakes := find_mistakes():
            return warning("config", as_text(mistakes), f"Edit {path}.")
    return ok("config", str(path))


def transcripts(settings: Settings) -> Check:
    found = discover(settings)
    # The Windows side has a check of its own.
    if problems := [problem for problem in found.problems if problem.file != "Windows"]:
        more = f" (and {len(problems) - 1} more)" if problems[1:] else ""
        fix = f"Make the folder readable, or correct [sources] in {settings.dirs.config_file}."
        # An agent may be reading this, and a folder is often named after its project.
        may_be_private = settings.database_section and settings.entries
        name = f"A folder that `{SWEEP}` names" if may_be_private else problems[0].file
        return failed("transcripts", f"{name}: {problems[0].reason}{more}.", fix)
    return ok("transcripts", f"{counted(len(found.transcripts), 'file')} on this machine.")


def profiles(settings: Settings) -> list[Check]:
    found = unread_profiles(settings)
    return [warning("profile", profile.description, profile.command) for profile in found]


def project_names(origins: Sequence[Origin], settings: Settings) -> Iterator[Check]:
    """Suggest names to join. They may be different projects, so this is no warning."""
    groups: dict[str, list[str]] = {}
    for kept, other in likely_the_same(origins, settings.joins):
        taken = {name: first for first, names in groups.items() for name in (first, *names)}
        if other not in taken or kept not in taken:
            first, new = (kept, other) if other not in taken else (other, kept)
            groups.setdefault(taken.get(first, first), []).append(new)
    if lines := [f"`{name} = {', '.join(others)}`" for name, others in groups.items()]:
        yield ok(
            "projects",
            f"These names may each be one project: {'; '.join(lines[:_MAX_SUGGESTED])}. To join"
            f" them, put such a line under [projects] in {settings.dirs.config_file}.",
        )


def store(
    dirs: Dirs, settings: Settings | None, minutes: int, describe: Callable[[], Description]
) -> Iterator[Check]:
    """Check the store and its backup. Without `settings` the backup's place is not known."""
    told_of_loss = backup.loss_notices(dirs)
    held = None
    try:
        found = settings and backup.survey(settings, compare=True)
        # A bad pattern stops every answer, and the check of the settings names it.
        with suppress(ConfigError):
            held = describe()
        file = _store_file(dirs, held, found.loss if found else as_text(told_of_loss))
        pending = pending_work(settings) if settings and file.status == "ok" else []
    except (KhipumaqError, OSError) as error:
        fix = SWEEP if isinstance(error, DamagedError) else _THEN_SWEEP
        file, held = failed("store", str(error), fix), None
    yield file
    if not held:
        yield _hooks(None, dirs)
        return
    if found:
        yield _backup(found, is_locked(dirs.sweep_lock))
    yield from (warning("pending", work.detail, work.fix) for work in pending)
    yield from _fleet(held.fleet)
    yield _last_sweep(held.last_sweep, minutes, dirs)
    yield _hooks(held.last_sweep, dirs)
    if held.problems:
        detail = f"{problems_notice(held.problems)} Nothing else is affected."
        yield warning("problems", detail, None)
    else:
        yield ok("problems", "Nothing was lost in reading.")
    yield from (warning("fleet", notice.text, None) for notice in without(held.notices, *_CHECKED))


def _store_file(dirs: Dirs, held: Description | None, loss: str) -> Check:
    path = dirs.store
    if loss:
        return failed("store", loss, SWEEP)
    if not path.exists():
        return warning("store", f"{path} does not exist yet.", SWEEP)
    if not (os.access(path, os.W_OK) and os.access(path.parent, os.W_OK)):
        fix = f"chmod u+w {shlex.join([str(path.parent), str(path)])}"
        return failed("store", f"{path} cannot be written.", fix)
    if not _is_private(path):
        return failed("store", f"{path} is open to other users.", _chmod(path))
    if (damage := examine(dirs)) or is_known_damaged(path):
        return failed("store", f"{path} is damaged. {damage.what if damage else ''}".strip(), SWEEP)
    if not held:
        return ok("store", f"{path}.")
    contents = f"{counted(held.episodes, 'episode')} of {counted(held.sessions, 'session')}"
    return ok("store", f"{path}; a search covers {contents}.")


def _backup(found: backup.Survey, is_sweeping: bool) -> Check:
    name, path, header = "backup", found.location.copy.path, found.header
    if found.failure:
        known = found.location.known
        last = f" It was last written {_ago(known.written)}." if known and known.written else ""
        return warning(name, found.failure + last, _THEN_SWEEP)
    disk = "It is on another disk than the store."
    if found.shares_disk:
        disk = "It is on the same disk as the store; `folder` under [backup] puts it on another."
    if not header:
        if found.is_behind and not is_sweeping:
            return warning(name, f"There is none yet in {path}. {disk}", SWEEP)
        return ok(name, f"The first sweep that stores something makes it in {path}. {disk}")
    state = "the store has more since" if found.is_behind else "nothing is newer"
    detail = f"{path}; written {_ago(header.written)}, and {state}. {disk}"
    if unreached := found.location.notices():
        return warning(name, f"{detail} {as_text(unreached)}", None)
    if found.is_behind and not is_sweeping:
        return warning(name, detail, SWEEP)
    return ok(name, detail)


def _ago(ts: str) -> str:
    return (
        f"{times.age(ts, times.now())} ago" if times.read_time(ts) == ts else "at an unknown time"
    )


def _fleet(fleet: FleetState | None) -> Iterator[Check]:
    if fleet is None:
        yield ok("database", "None is set, so the store is this machine's alone.")
        return
    if fleet.failure:
        yield failed("database", fleet.failure, _THEN_SWEEP)
    else:
        yield ok("database", f"{fleet.address} answers.")
    if fleet.refused:
        detail = f"The database refused {counted(fleet.refused, 'record')}, kept only here."
        yield warning("backlog", detail, SWEEP)
    elif fleet.backlog:
        yield warning("backlog", f"{counted(fleet.backlog, 'record')} not sent yet.", SWEEP)
    else:
        yield ok("backlog", "Everything has been sent.")


def _last_sweep(ended: str | None, minutes: int, dirs: Dirs) -> Check:
    name, now = "last sweep", times.now()
    if ended is None:
        if upkeep.is_sweeping(dirs):
            return ok(name, "The first is running.")
        return warning(name, "None has finished yet.", SWEEP)
    if ended > times.stamp(now + timedelta(minutes=minutes)):
        dated = times.local_time(ended)
        return warning(name, f"It is dated {dated}, so the clock was or is wrong.", SWEEP)
    detail = f"{times.age(ended, now)} ago."
    if upkeep.has_stopped(dirs, ended, now):
        return failed(name, detail, SWEEP)
    if upkeep.is_overdue(dirs, ended, now):
        return warning(name, detail, SWEEP)
    return ok(name, detail)


def _hooks(last_sweep: str | None, dirs: Dirs) -> Check:
    """Check for hook failures since the last sweep, which has read whatever earlier hooks
    missed.
    """
    name, log = "hooks", spool.log_file()
    if dirs.state.exists() and not os.access(dirs.state, os.W_OK):
        fix = f"chmod -R u+w {shlex.quote(str(dirs.state))}"
        return failed(name, f"They cannot queue a session: {dirs.state} cannot be written.", fix)
    if recent := spool.since(last_sweep or ""):
        detail = f"{counted(len(recent), 'failure')} since the last sweep, in {log}. The last: "
        return warning(name, detail + recent[-1].partition(" ")[2], SWEEP)
    overdue = time.time() - _QUEUED_TOO_LONG_SECONDS
    for entry in INGEST.entries():
        with suppress(OSError):
            queued = os.lstat(entry).st_mtime
            if queued < overdue and times.read_time(queued) > (last_sweep or ""):
                return warning(name, "A session was queued, and nothing has read it.", SWEEP)
    if earlier := spool.since(times.stamp(times.now() - upkeep.STALE_AFTER)):
        return ok(name, f"A sweep has followed the {counted(len(earlier), 'failure')} in {log}.")
    return ok(name, "No failures.")


def checks(settings: Settings) -> Iterator[Check]:
    if not settings.semantic:
        return
    from khipumaq.semantic import embedding, model

    # Whoever makes the vectors also fetches the model.
    if is_locked(lock_file(settings)):
        yield ok("semantic", f"Vectors are being made with {model_name(settings)}.")
        return
    try:
        model.load(settings)
        waiting = embedding.waiting(settings)
    except (KhipumaqError, OSError) as error:
        yield warning("semantic", f"Only words are compared. {error}", _EMBED)
        return
    if lacking := [counted(count, noun) for noun, count in waiting.items() if count]:
        yield warning("semantic", f"No vector yet for {' and '.join(lacking)}.", _EMBED)
    else:
        yield ok("semantic", f"{model_name(settings)}, with a vector for every episode here.")
