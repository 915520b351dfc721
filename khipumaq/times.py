"""Times are stored as UTC with milliseconds, `2026-01-31T09:30:00.000Z`, and sort as text.

People read and type them in the local zone: that of `TZ`, or else the system's.
"""

import re
import time
from datetime import UTC, date, datetime, timedelta, tzinfo

from khipumaq.text import counted, regex

_STORED_FORM = regex(r"\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d\.\d{3}Z", re.ASCII)
# As seconds this would be the year 5138, so a larger number is milliseconds.
_MILLISECONDS_FROM = 1e11
_SPAN = regex(r"([0-9]{1,5}) ?(h|d|w|mo|y)")
_HOURS = {"h": 1, "d": 24, "w": 7 * 24, "mo": 30 * 24, "y": 365 * 24}


def stamp(moment: datetime) -> str:
    """Return a time in the stored form. One without a zone is taken as UTC."""
    if moment.tzinfo is not None:
        moment = moment.astimezone(UTC).replace(tzinfo=None)
    return moment.isoformat(timespec="milliseconds") + "Z"


def now() -> datetime:
    return datetime.now(UTC)


def local(ts: str, zone: tzinfo | None = None) -> datetime:
    """Return an ISO 8601 time in `zone` or the local one, with the offset that held then."""
    moment = datetime.fromisoformat(ts)
    # A server may outlive a change of the system's zone.
    time.tzset()
    try:
        return moment.astimezone(zone)
    except (ValueError, OverflowError):
        # At the very ends of the calendar, where only a wrong clock dates anything.
        return moment


def local_day(ts: str, zone: tzinfo | None = None) -> str:
    """Return the local day of a stored time, as in `2026-01-31`. Other text gives ""."""
    return local_time(ts, zone=zone)[:10]


def local_time(ts: str, with_zone: bool = False, zone: tzinfo | None = None) -> str:
    """Return a stored time as people read it, as in `2026-01-31 15:15`. Other text gives "".

    `with_zone` is for readers who may be elsewhere, and adds `UTC+05:45`.
    """
    try:
        moment = local(ts, zone)
    except ValueError:
        return ""
    written = moment.isoformat(" ", "minutes")
    if not with_zone:
        return written[:16]
    return f"{written[:16]} UTC{written[16:] if moment.utcoffset() else ''}"


def today(at: datetime) -> date:
    """Return the local day that it is at this time."""
    return local(stamp(at)).date()


def stamp_local(moment: datetime) -> str:
    """Return a time in the stored form. One without a zone is taken as local.

    A time that the clocks repeat is its first occurrence.
    """
    time.tzset()
    try:
        # Before Python 3.12 `astimezone` puts a time that the clocks skip an hour too early.
        whole_seconds = datetime.fromtimestamp(moment.replace(microsecond=0).timestamp(), UTC)
    except (ValueError, OverflowError):
        return stamp(moment)
    return stamp(whole_seconds.replace(microsecond=moment.microsecond))


def start_of(day: date) -> str:
    """Return the stored form of the time at which a local day begins."""
    return stamp_local(datetime(day.year, day.month, day.day))


def read_time(value: object) -> str:
    """Return the stored form of an ISO 8601 text or a Unix time, or "" if it is neither."""
    try:
        if isinstance(value, str):
            moment = datetime.fromisoformat(value)
            return value if _STORED_FORM.fullmatch(value) else stamp(moment)
        if isinstance(value, int | float) and not isinstance(value, bool):
            seconds = value / 1000 if value > _MILLISECONDS_FROM else value
            return stamp(datetime.fromtimestamp(seconds, UTC))
    except (ValueError, OverflowError, OSError):
        pass
    return ""


def read_span(text: str) -> timedelta | None:
    """Parse a length of time such as `12h`, `7d`, `2w`, `3mo` or `1y`."""
    found = _SPAN.fullmatch(text.lower())
    return timedelta(hours=int(found[1]) * _HOURS[found[2]]) if found else None


def age(ts: str, at: datetime) -> str:
    """Return how long before `at` a stored time is: minutes under an hour, hours under 48, then
    days.
    """
    minutes = max(0, int((at - datetime.fromisoformat(ts)).total_seconds() // 60))
    if minutes < 60:
        return counted(minutes, "minute")
    if minutes < 48 * 60:
        return counted(minutes // 60, "hour")
    return counted(minutes // (24 * 60), "day")
