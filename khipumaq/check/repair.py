"""Finds out whether the store is lost or damaged, and repairs it without being asked."""

import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple, TypeVar

import msgspec

from khipumaq import backup
from khipumaq.config import Settings
from khipumaq.errors import ConfigError, DamagedError, FleetError, ReplacedError, StoreError
from khipumaq.notices import Notice
from khipumaq.progress import Progress
from khipumaq.store.sqlite import open_store, scratch_store
from khipumaq.store.sqlite.connection import damage_mark, is_known_damaged, note_damage
from khipumaq.system.files import locked
from khipumaq.system.paths import Dirs

# A store this small is examined in a few hundredths of a second, and so by every sweep.
_SMALL_BYTES = 2 * 2**20
_EXAMINE_EVERY_SECONDS = 24 * 3600

_Result = TypeVar("_Result")


class Damage(NamedTuple):
    what: str
    # Reading the archive again repairs it.
    is_derived: bool = False


def examine(dirs: Dirs) -> Damage | None:
    """Test the file and every checksum in it. Unlike `check`, it parses no transcript."""
    try:
        with open_store(dirs.store) as store, scratch_store() as fresh:
            inspection = store.inspection
            with store.snapshot():
                faults = inspection.file_faults(fresh.inspection) or inspection.archive_faults()
                derived = [] if faults else inspection.derived_faults()
            if not faults and not inspection.is_index_whole():
                faults = ["The index is damaged."]
    except DamagedError as error:
        note_damage(dirs.store)
        return Damage(error.what)
    if not (faults or derived):
        return None
    note_damage(dirs.store)
    return Damage([*faults, *derived][0], is_derived=not faults)


def is_examination_due(dirs: Dirs) -> bool:
    """Whether a day has passed since the store and its backup were last read in full."""
    try:
        return abs(time.time() - _stamp(dirs).stat().st_mtime) > _EXAMINE_EVERY_SECONDS
    except FileNotFoundError:
        return True


def note_examined(dirs: Dirs) -> None:
    with suppress(OSError):
        _stamp(dirs).touch(0o600)


def ask_for_examination(dirs: Dirs) -> None:
    with suppress(OSError):
        _stamp(dirs).unlink()


def is_small(dirs: Dirs) -> bool:
    return dirs.store.exists() and dirs.store.stat().st_size <= _SMALL_BYTES


def needs_repair(settings: Settings) -> bool:
    """Whether the store is lost or known to be damaged. This is quick, and reads no records."""
    if damage_mark(settings.dirs.store).exists():
        return True
    found = backup.survey(settings)
    return bool(found.loss and found.can_rebuild) or damage_mark(settings.dirs.store).exists()


def repair_store(settings: Settings, progress: Progress, thorough: bool = False) -> list[Notice]:
    """Repair the store if it needs it, while the sweep's lock is held.

    Returns notices of what could not be done. What was done is kept for the next sweep to tell.
    """
    dirs = settings.dirs
    found = backup.survey(settings, compare=thorough)
    is_suspect = damage_mark(dirs.store).exists()
    if is_suspect and not thorough:
        found = backup.survey(settings, compare=True)
    damage = examine(dirs) if is_suspect or thorough else None
    if not damage and is_known_damaged(dirs.store):
        damage = Damage("It is not as its archive has it.")
    why = f"The store was damaged. {damage.what}" if damage else found.loss
    if not damage and not (found.loss and found.can_rebuild):
        damage_mark(dirs.store).unlink(missing_ok=True)
        return [Notice("store-repaired", found.loss)] if found.loss else []
    try:
        if damage and damage.is_derived and not found.loss and _reindex(dirs, progress):
            backup.tell_next_sweep(
                dirs, [Notice("store-repaired", f"{why} That was made again from the archive.")]
            )
        else:
            _rebuild(settings, why, progress)
    except (OSError, StoreError) as error:
        # What is new may still be stored.
        return [
            Notice(
                "store-repaired",
                f"{why} It could not be rebuilt, which the next sweep tries again: {error}",
            )
        ]
    return []


def with_repair(
    settings: Settings, progress: Progress, work: Callable[[], _Result], has_lock: bool = False
) -> _Result:
    """Do the work, and once more after repairing the store if damage is what stopped it."""
    dirs = settings.dirs
    try:
        return work()
    except ReplacedError:
        pass
    except DamagedError:
        note_damage(dirs.store)
    except (msgspec.DecodeError, ValueError, TypeError, LookupError):
        # Damage to a value without a checksum can raise anything.
        if not examine(dirs):
            raise
    if has_lock:
        repair_store(settings, progress)
    else:
        with locked(dirs.sweep_lock, progress.waiting):
            repair_store(settings, progress)
    return work()


def _reindex(dirs: Dirs, progress: Progress) -> bool:
    from khipumaq.ingest.upgrading import derive_anew

    with suppress(DamagedError), open_store(dirs.store) as store:
        derive_anew(store, progress)
    damage_mark(dirs.store).unlink(missing_ok=True)
    return not examine(dirs)


def _rebuild(settings: Settings, why: str, progress: Progress) -> None:
    """Rebuild the store from its copies, and from the fleet store if that answers."""
    from khipumaq.check.rebuilding import rebuild

    with suppress(ConfigError, FleetError):
        rebuild(settings, why, settings.database(), progress)
        return
    rebuild(settings, why, None, progress)


def _stamp(dirs: Dirs) -> Path:
    return dirs.store.with_name("examined")
