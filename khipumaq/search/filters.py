"""Reads the filters that a person or an agent gave."""

import difflib
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from datetime import datetime

from khipumaq.config import DEFAULT_PERSON
from khipumaq.errors import UsageError
from khipumaq.model import Origin
from khipumaq.notices import Notice
from khipumaq.search.periods import read_bounds
from khipumaq.search.projects import Projects
from khipumaq.store.protocol import Filter
from khipumaq.text import encodable, one_line

ALL = "all"
# As a scope, the project that the caller is in.
HERE = "."

MAX_LIMIT = 10_000
MAX_OFFSET = 1_000_000


def nearest_names(wanted: str, names: Iterable[str], limit: int = 5) -> list[str]:
    def similarity(name: str) -> float:
        a, b = wanted.casefold(), name.casefold()
        return difflib.SequenceMatcher(None, a[:100], b).ratio() + (a in b or b in a)

    ordered = sorted(sorted(names), key=similarity, reverse=True)[:limit]
    return [name for name in ordered if similarity(name) >= 0.5] or ordered


@dataclass(frozen=True)
class Criteria:
    """The filters of a query, as they were typed."""

    scope: str | None = ALL
    since: str | None = None
    until: str | None = None
    host: str | None = None
    client: str | None = None
    person: str | None = None
    # The session that asks, which has its own words already.
    own_session: str = ""
    # More projects, beside `scope`.
    other_scopes: tuple[str, ...] = ()

    @property
    def scopes(self) -> tuple[str, ...]:
        return self.scope or ALL, *self.other_scopes


class UnknownNameError(Exception):
    """A filter names nothing in the store. The message gives the nearest names."""

    @property
    def notice(self) -> Notice:
        return Notice("unknown-name", str(self))


def scope_name(scope: str | None) -> str:
    """Return the project that a scope names. Empty for all."""
    name = encodable(scope or "").strip()
    return "" if name.lower() == ALL else name.removeprefix("project:")


def read_filter(
    criteria: Criteria, period: tuple[str, str], origins: Sequence[Origin], projects: Projects
) -> Filter:
    since, until = period
    named = [_projects(encodable(scope).strip() or ALL, projects) for scope in criteria.scopes]
    people = {origin.person for origin in origins}
    person = _known("person", criteria.person, people | {projects.own_name} - {""})
    is_unnamed_own = person == projects.own_name and DEFAULT_PERSON in people
    return Filter(
        projects=tuple(dict.fromkeys(pair for each in named for pair in each))
        if all(named)
        else (),
        host=_known("host", criteria.host, {origin.host for origin in origins}),
        client=_known("client", criteria.client, {origin.client for origin in origins}),
        person=person,
        old_names=(DEFAULT_PERSON,) if person and is_unnamed_own else (),
        since=since,
        until=until,
        without=encodable(criteria.own_session),
    )


def read_period(criteria: Criteria, now: datetime) -> tuple[str, str]:
    """Return the period from the start of `since` to the end of `until`.

    A day as `until` is included.
    """
    return read_bounds(criteria.since, criteria.until, now)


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
