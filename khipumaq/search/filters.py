"""Reads the filters that a person or an agent gave."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import date, datetime, time, timedelta

from khipumaq import times
from khipumaq.errors import UsageError
from khipumaq.model import Origin
from khipumaq.notices import Notice
from khipumaq.search.projects import Projects, nearest_names
from khipumaq.store.protocol import Filter
from khipumaq.text import encodable, one_line

ALL = "all"

MAX_LIMIT = 10_000
MAX_OFFSET = 1_000_000
_DAYS_BACK = {"today": 0, "yesterday": 1}


@dataclass(frozen=True)
class Criteria:
    """As typed."""

    scope: str | None = ALL
    since: str | None = None
    until: str | None = None
    host: str | None = None
    client: str | None = None
    person: str | None = None
    # The session that asks, which has its own words already.
    own_session: str = ""


class UnknownNameError(Exception):
    """A filter names nothing in the store. The message gives the nearest names."""

    @property
    def notice(self) -> Notice:
        return Notice("unknown-name", str(self))


def read_filter(
    criteria: Criteria, period: tuple[str, str], origins: Sequence[Origin], projects: Projects
) -> Filter:
    since, until = period
    return Filter(
        projects=_projects(encodable(criteria.scope or ALL).strip() or ALL, projects),
        host=_known("host", criteria.host, {origin.host for origin in origins}),
        client=_known("client", criteria.client, {origin.client for origin in origins}),
        person=_known("person", criteria.person, {origin.person for origin in origins}),
        since=since,
        until=until,
        without=encodable(criteria.own_session),
    )


def read_period(criteria: Criteria, now: datetime) -> tuple[str, str]:
    """From the start of `since` to the end of `until`: a day as `until` is included."""
    since, until = _time("since", criteria.since, now), _time("until", criteria.until, now)
    if since and until and since >= until:
        raise UsageError("`since` is not before `until`, so nothing can match. Swap them.")
    return since, until


def _time(name: str, value: str | None, now: datetime) -> str:
    text = (value or "").strip().lower()
    if not text:
        return ""
    try:
        if (ago := times.read_span(text)) is not None:
            return times.stamp(now - ago)
        if days := _days(text, now.date()):
            return times.stamp(datetime.combine(days[name == "until"], time()))
        return times.stamp(datetime.fromisoformat(text.upper()))
    except (ValueError, OverflowError):
        raise UsageError(
            f"`{name}` cannot be {one_line(encodable(value or ''), 40)!r}. Give a date"
            " (2026-03-31), a time (2026-03-31T14:00Z) or an age (12h, 7d, 2w, 3mo)."
        ) from None


def _days(text: str, today: date) -> tuple[date, date] | None:
    """The first day of a named day, month or year, and the first day after it."""
    if re.fullmatch(r"\d{4}", text):
        return date(int(text), 1, 1), date(int(text) + 1, 1, 1)
    if re.fullmatch(r"\d{4}-\d\d", text):
        first = date.fromisoformat(f"{text}-01")
        return first, (first + timedelta(days=31)).replace(day=1)
    if text in _DAYS_BACK:
        day = today - timedelta(days=_DAYS_BACK[text])
    elif re.fullmatch(r"\d{4}-?\d\d-?\d\d", text):
        day = date.fromisoformat(text)
    else:
        return None
    return day, day + timedelta(days=1)


def _projects(scope: str, projects: Projects) -> tuple[tuple[str, str], ...]:
    if scope == ALL:
        return ()
    # `project:all` is for a project that is really called so.
    found = projects.named(scope) or projects.named(scope.removeprefix("project:") or scope)
    if not found and scope.lower() != ALL:
        raise _unknown("project", scope, projects.names)
    return found


def _known(kind: str, value: str | None, names: set[str]) -> str:
    wanted = encodable(value or "").strip()
    if not wanted or wanted in names:
        return wanted
    for name in sorted(names):
        if name.casefold() == wanted.casefold():
            return name
    raise _unknown(kind, wanted, names)


def _unknown(kind: str, wanted: str, names: set[str]) -> UnknownNameError:
    nearest = ", ".join(nearest_names(wanted, names))
    return UnknownNameError(
        f"The store has no {kind} `{one_line(wanted, 60)}`. Nearest: {nearest}."
    )


def page_of(limit: int, offset: int) -> slice:
    require_range("limit", limit, 1, MAX_LIMIT)
    require_range("offset", offset, 0, MAX_OFFSET)
    return slice(offset, offset + limit)


def require_range(name: str, value: int, least: int, most: int) -> None:
    if value < least:
        raise UsageError(f"`{name}` must be at least {least}.")
    if value > most:
        raise UsageError(f"`{name}` must be at most {most:,}.")
