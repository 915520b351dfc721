"""Reads the `since` and `until` of a filter. Days and times without a zone are local."""

import re
from datetime import date, datetime, timedelta

from khipumaq import times
from khipumaq.errors import UsageError
from khipumaq.search.query import WEEKDAYS, Period, written_date
from khipumaq.text import encodable, one_line, regex

_DAY, _WEEK = timedelta(days=1), timedelta(weeks=1)
_DAYS_BACK = {"today": 0, "yesterday": 1}
_WEEKDAY_NUMBERS = {
    name[:length]: number for number, name in enumerate(WEEKDAYS) for length in (3, 4, 5, None)
}
_UNITS = {"hour": "h", "day": "d", "week": "w", "month": "mo", "year": "y"}
# `3 days ago`, `a week`, `last 7 days` and `past month`. `last month` is the calendar's.
_AGE = regex(rf"(?:(?:last |past )?([0-9]+) ?|an? |past )({'|'.join(_UNITS)})s?(?: ago)?")
_AS_ONE_WORD = regex(r"(?<=[a-z])[-_.](?=[a-z])")


def read_bounds(since: str | None, until: str | None, now: datetime) -> tuple[str, str]:
    """Return the stored times at which `since` starts and `until` ends, or "" for one not given."""
    start, end = _time("since", since, now), _time("until", until, now)
    if start >= end and _plain(until) in _WEEKDAY_NUMBERS:
        # From Monday until Friday, asked on a Wednesday.
        end = _time("until", until, now + _WEEK)
    if start and end and start >= end:
        raise UsageError(
            f"`since` ({times.local_time(start)}) is not before `until` ({times.local_time(end)}),"
            " so nothing can match. Swap them."
        )
    return start, end


def _plain(value: str | None) -> str:
    return " ".join(_AS_ONE_WORD.sub(" ", (value or "").lower()).split())


def _time(name: str, value: str | None, now: datetime) -> str:
    if not (text := _plain(value)):
        return ""
    try:
        if (ago := _age(text)) is not None:
            return times.stamp(now - ago)
        if days := _days(text, times.today(now)):
            return times.start_of(days[1] + _DAY if name == "until" else days[0])
        return times.stamp_local(datetime.fromisoformat(text.upper()))
    except (ValueError, OverflowError):
        raise UsageError(
            f"`{name}` cannot be {one_line(encodable(value or ''), 40)!r}. Give a date"
            " (2026-03-31), a time (2026-03-31T14:00), a name (yesterday, monday, last week) or an"
            " age (12h, 7d, 2w, 3mo)."
        ) from None


def _age(text: str) -> timedelta | None:
    if text == "now":
        return timedelta()
    found = _AGE.fullmatch(text)
    return times.read_span(f"{found[1] or 1}{_UNITS[found[2]]}" if found else text)


def _days(text: str, today: date) -> Period | None:
    """Return the first and last day of the day, week, month or year that the text names."""
    if re.fullmatch(r"\d{4}", text):
        return _whole("year", date(int(text), 1, 1))
    if re.fullmatch(r"\d{4}-\d\d", text):
        return _whole("month", date.fromisoformat(f"{text}-01"))
    if text in ("this week", "this month", "this year"):
        return _whole(text.removeprefix("this "), today)
    if text in ("last week", "last month", "last year"):
        unit = text.removeprefix("last ")
        return _whole(unit, _whole(unit, today)[0] - _DAY)
    day = _day(text, today)
    return (day, day) if day else written_date(text, today)


def _day(text: str, today: date) -> date | None:
    if text in _DAYS_BACK:
        return today - _DAY * _DAYS_BACK[text]
    if re.fullmatch(r"\d{4}-?\d\d-?\d\d", text):
        return date.fromisoformat(text)
    which, _, name = text.rpartition(" ")
    if which not in ("", "last", "this") or name not in _WEEKDAY_NUMBERS:
        return None
    latest = {"": today, "last": today - _DAY, "this": _whole("week", today)[1]}[which]
    return latest - _DAY * ((latest.weekday() - _WEEKDAY_NUMBERS[name]) % 7)


def _whole(unit: str, day: date) -> Period:
    """Return the week, month or year that holds the day. A week starts on Monday."""
    if unit == "week":
        monday = day - _DAY * day.weekday()
        return monday, monday + _WEEK - _DAY
    if unit == "month":
        first = day.replace(day=1)
        return first, (first + _DAY * 31).replace(day=1) - _DAY
    return date(day.year, 1, 1), date(day.year, 12, 31)
