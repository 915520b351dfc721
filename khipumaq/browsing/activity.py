"""How much was done on each day."""

from collections import Counter
from contextlib import suppress
from datetime import UTC, datetime, tzinfo
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError

from khipumaq.notices import Notice
from khipumaq.store.protocol import Filter, Readable


def episodes_by_day(store: Readable, where: Filter, zone: tzinfo) -> dict[str, int]:
    """Days as they are in the reader's time zone, oldest first."""
    days: Counter[str] = Counter()
    for slot, episodes in store.pulse(where).items():
        # A wrong clock may have dated an episode at the very end of the calendar.
        with suppress(ValueError, OverflowError):
            days[datetime.fromisoformat(f"{slot}0Z").astimezone(zone).date().isoformat()] += (
                episodes
            )
    return dict(sorted(days.items()))


def zone_named(name: str) -> tuple[tzinfo, list[Notice]]:
    """With a notice if this machine does not know it."""
    if name in ("", "UTC"):
        return UTC, []
    try:
        return ZoneInfo(name), []
    except (ZoneInfoNotFoundError, ValueError, OSError):
        return UTC, [
            Notice(
                "settings",
                "Days are counted in UTC: this machine lacks your time zone. Install tzdata.",
            )
        ]
