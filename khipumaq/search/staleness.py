"""Tells the reader of an answer that this machine's sessions may have stopped coming in."""

from datetime import datetime

from khipumaq import times
from khipumaq.notices import Notice
from khipumaq.store.local import LAST_SWEEP
from khipumaq.store.protocol import Readable
from khipumaq.system.paths import Dirs
from khipumaq.system.upkeep import has_stopped


def stale_notices(store: Readable, dirs: Dirs, now: datetime) -> list[Notice]:
    """Return a notice if sweeps have stopped. Old episodes alone only mean that nobody worked."""
    last_sweep = store.value(LAST_SWEEP)
    last = last_sweep or max((tally.newest for tally in store.tally()), default=None)
    if not (last and has_stopped(dirs, last, now)):
        return []
    text = (
        f"Ingestion looks stale: {sweep_age(last_sweep, now)}. Run `khipumaq sweep`, and"
        " `khipumaq doctor` to see why none runs by itself."
    )
    return [Notice("stale", text)]


def sweep_age(last_sweep: str | None, now: datetime) -> str:
    if not last_sweep:
        return "no sweep has run"
    if last_sweep > times.stamp(now):
        return "the last sweep is dated in the future"
    return f"the last sweep was {times.age(last_sweep, now)} ago"
