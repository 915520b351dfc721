"""The period that a query names, as in "on 8 May 2026", "in March" or "last week"."""

import calendar
from datetime import date, timedelta

from khipumaq.patterns import regex

Period = tuple[date, date]

_NAMES = """january february march april may june july august september october november december"""
_MONTHS = {
    spelling: number
    for number, name in enumerate(_NAMES.split(), 1)
    for spelling in (name, name[:3], name[:4])
}
_WEEKDAYS = ("monday", "tuesday", "wednesday", "thursday", "friday", "saturday", "sunday")
_MONTH = rf"(?P<month>{'|'.join(_MONTHS)})\b\.?"
_DAY = r"(?P<day>[0-3]?[0-9])(?:st|nd|rd|th)?\b"
_YEAR = r"(?P<year>(?:19|20)[0-9]{2})\b"
_LEAD = r"\b(?:in|on|from|during|of|last|early|late|mid)[ -]"
# "May" and "march" are other words too, so a month needs a number or a word that leads to it.
_CALENDAR = [
    regex(pattern)
    for pattern in (
        rf"(?<![\w./-]){_YEAR}-(?P<month>[01][0-9])-(?P<day>[0-3][0-9])(?![0-9/-])",
        rf"\b{_DAY} (?:of )?{_MONTH},? ?{_YEAR}",
        rf"\b{_MONTH} {_DAY},? ?{_YEAR}",
        rf"\b{_MONTH},? (?:of )?{_YEAR}",
        rf"{_LEAD}(?:the )?{_DAY} (?:of )?{_MONTH}",
        rf"{_LEAD}{_MONTH}(?: {_DAY})?",
    )
]
_AGO = regex(r"\b(?:([0-9]{1,3}|an?|two|three) (day|week|month)s? ago|last (week|month))\b")
_WORDS = {"a": 1, "an": 1, "two": 2, "three": 3}
_DAYS_IN = {"day": 1, "week": 7, "month": 30}
_DAY_NAMED = regex(rf"\b(today|yesterday)\b|\b(?:on|last) ({'|'.join(_WEEKDAYS)})\b")


def named_period(query: str, today: date) -> Period | None:
    """Its first and last day. A date without a year is the latest such."""
    text = query.lower()
    for pattern in _CALENDAR:
        if (found := pattern.search(text)) and (period := _on_calendar(found.groupdict(), today)):
            return period
    if found := _DAY_NAMED.search(text):
        if found[1]:
            back = int(found[1] == "yesterday")
        else:
            back = (today.weekday() - _WEEKDAYS.index(found[2]) - 1) % 7 + 1
        return today - timedelta(back), today - timedelta(back)
    if found := _AGO.search(text):
        days, number = _DAYS_IN[found[2] or found[3]], found[1] or "a"
        middle = today - timedelta(days * (_WORDS.get(number) or int(number)))
        # Nobody counts such a thing to the day.
        return middle - timedelta(days - 1), middle + timedelta(days - 1)
    return None


def _on_calendar(parts: dict[str, str | None], today: date) -> Period | None:
    name, day = parts["month"] or "", int(parts.get("day") or 0)
    month = _MONTHS.get(name) or int(name)
    is_to_come = (month, day) > (today.month, today.day)
    year = int(parts.get("year") or today.year - is_to_come)
    try:
        first = date(year, month, day or 1)
    except ValueError:
        return None
    return first, first if day else first.replace(day=calendar.monthrange(year, month)[1])
