"""Whether sweeps have stopped, which is not so of a machine that was only off or asleep."""

import os
import threading
import time
from contextlib import suppress
from datetime import datetime, timedelta
from pathlib import Path

from msgspec import Struct

from khipumaq import times
from khipumaq.system import files, installed
from khipumaq.system.machine import boot_id
from khipumaq.system.paths import Dirs
from khipumaq.system.spool import SWEEP, recorded

STALE_AFTER = timedelta(hours=48)
# After this no excuse counts, since a machine may never run for long at a time.
_ALWAYS_STALE_AFTER = timedelta(days=7)
_SWEEPS_MISSED = 3
_INTERVAL = timedelta(minutes=installed.DEFAULT_MINUTES)
_CLOCK_SLACK = timedelta(days=1)


class _Reading(Struct):
    """The wall clock and the machine's own at one moment. The second stands still in sleep."""

    ts: str
    boot: str
    awake_seconds: float


def _read_clocks(ts: str) -> _Reading:
    return _Reading(ts, boot_id(), time.monotonic())


def _sweep_file(dirs: Dirs) -> Path:
    return dirs.state / "last-sweep.json"


def _hook_file(dirs: Dirs) -> Path:
    return dirs.state / "last-hook"


def _server_file(dirs: Dirs) -> Path:
    """Return the file that exists once a server has swept in the place of a timer."""
    return dirs.state / "server-sweeps"


def note_sweep(dirs: Dirs, ended: str) -> None:
    with suppress(OSError):
        files.write_record(_sweep_file(dirs), _read_clocks(ended))


def note_hook(dirs: Dirs) -> None:
    """Note that a transcript has been read for a hook."""
    with suppress(OSError):
        _hook_file(dirs).touch(0o600)


def is_sweeping(dirs: Dirs) -> bool:
    """Whether a sweep is running, or its process has been started."""
    starting = (dirs.state / "queue" / SWEEP.name).glob("*")
    return files.is_locked(dirs.sweep_lock) or (
        any(starting) and files.is_locked(dirs.state / SWEEP.lock_name)
    )


def keep_sweeping(dirs: Dirs) -> None:
    """Do a timer's work for as long as this process lasts, beginning now."""

    def repeat(worker: int | None) -> None:
        while True:
            if worker:
                # Or a long-lived server would collect zombies.
                os.waitpid(worker, 0)
            time.sleep(_INTERVAL.total_seconds())
            worker = _sweep_if_due(dirs)

    threading.Thread(target=repeat, args=[_sweep_if_due(dirs)], daemon=True).start()


def _sweep_if_due(dirs: Dirs) -> int | None:
    """Start a sweep unless there has just been one. Returns the id of its process."""
    with recorded("starting a sweep"):
        os.close(files.open_private(_server_file(dirs)))
        last = files.read_record(_sweep_file(dirs), _Reading)
        age = abs(times.now() - datetime.fromisoformat(last.ts)) if last else timedelta.max
        if age > _INTERVAL / 3 or not dirs.store.exists():
            SWEEP.add()
            return SWEEP.start_worker()
    return None


def is_overdue(dirs: Dirs, last_sweep: str, now: datetime) -> bool:
    """Whether regular sweeps have been missed since this one, while the machine was running."""
    allowed = timedelta(minutes=installed.load(dirs).minutes * _SWEEPS_MISSED)
    return _time_awake(dirs, last_sweep, now) > allowed and not _has_only_hooks(dirs)


def has_stopped(dirs: Dirs, last_sweep: str, now: datetime) -> bool:
    """Whether sessions can no longer be trusted to reach the store."""
    age = now - datetime.fromisoformat(last_sweep)
    if age < -_CLOCK_SLACK:
        # A wrong clock dated it ahead, so its real age is unknown.
        return True
    if age <= STALE_AFTER:
        return False
    if _has_only_hooks(dirs):
        return min(age, _time_since_hook(dirs, now)) > _ALWAYS_STALE_AFTER
    return age > _ALWAYS_STALE_AFTER or is_overdue(dirs, last_sweep, now)


def _time_awake(dirs: Dirs, since: str, now: datetime) -> timedelta:
    """Return how long the machine has run since a sweep, not counting earlier starts of it."""
    passed = now - datetime.fromisoformat(since)
    then, current = files.read_record(_sweep_file(dirs), _Reading), _read_clocks(times.stamp(now))
    if not then or then.ts > since:
        return passed
    start = then.awake_seconds if then.boot == current.boot else 0
    return min(passed, timedelta(seconds=current.awake_seconds - start))


def _time_since_hook(dirs: Dirs, now: datetime) -> timedelta:
    try:
        return timedelta(seconds=abs(now.timestamp() - _hook_file(dirs).stat().st_mtime))
    except OSError:
        return timedelta.max


def _has_only_hooks(dirs: Dirs) -> bool:
    """Whether the machine is wired, or has the plug-in, with neither a timer nor a cron line."""
    from khipumaq.system import timer

    is_wired = bool(installed.load(dirs).python) or _server_file(dirs).exists()
    return is_wired and not timer.is_scheduled(dirs)
