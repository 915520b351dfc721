"""Reads the filters that a person or an agent gave, and knows what each project is called."""

import difflib
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import NamedTuple

from khipumaq.errors import UsageError
from khipumaq.model import Origin
from khipumaq.notices import Notice
from khipumaq.search.periods import read_bounds
from khipumaq.store.protocol import Filter
from khipumaq.text import encodable, one_line

_Pair = tuple[str, str]

ALL = "all"

MAX_LIMIT = 10_000
MAX_OFFSET = 1_000_000


class Project(NamedTuple):
    name: str
    repository: str = ""

    @classmethod
    def of(cls, origin: Origin) -> "Project":
        return cls(origin.project, origin.repository)

    def same_as(self, other: "Project") -> bool:
        """Whether both are one project.

        A clone of a folder has no remote that tells it from a namesake.
        """
        if self.repository and other.repository:
            return self.repository.casefold() == other.repository.casefold()
        return self.name.casefold() == other.name.casefold()

    def is_called(self, label: str) -> bool:
        names = (self.name, self.repository, self.repository.partition("/")[2])
        return label.casefold() in map(str.casefold, filter(None, names))


class Projects:
    def __init__(self, origins: Sequence[Origin]) -> None:
        self._labels: dict[_Pair, str] = {}
        namesakes: dict[str, list[Origin]] = {}
        for origin in origins:
            namesakes.setdefault(origin.project, []).append(origin)
        for name, sharing in namesakes.items():
            self._labels |= {(name, origin.repository): name for origin in sharing}
            groups = _same_repositories(sharing)
            short = [min(group).partition("/")[2] for group in groups]
            for group, label in zip(groups, short, strict=True) if len(groups) > 1 else ():
                distinct = "/" in label and short.count(label) == 1
                self._labels |= {(name, r): label if distinct else min(group) for r in group}
        self._old_labels: dict[str, set[_Pair]] = {}
        self._join_imported(origins)

    def _join_imported(self, origins: Sequence[Origin]) -> None:
        """Join what khipumaq 0.1 labelled alike into one project, where transcripts tell which."""
        for origin in origins:
            if origin.old_label:
                pair = (origin.project, origin.repository)
                self._old_labels.setdefault(origin.old_label, set()).add(pair)
        swept = {(origin.project, origin.repository) for origin in origins if not origin.imported}
        for pairs in self._old_labels.values():
            if len(labels := {self._labels[pair] for pair in pairs & swept}) == 1:
                self._labels |= dict.fromkeys(pairs - swept, labels.pop())

    def label(self, origin: Origin) -> str:
        return self._labels.get((origin.project, origin.repository), origin.project)

    def named(self, scope: str) -> tuple[_Pair, ...]:
        """Return the projects that a name means, in its own case if there are any.

        A bare name covers all that share it, and a label of khipumaq 0.1 all that it was given to.
        """
        for same in (str, str.casefold):
            olds = (pairs for old, pairs in self._old_labels.items() if same(old) == same(scope))
            once_called = {self._labels[pair] for pairs in olds for pair in pairs}
            found = tuple(
                pair
                for pair, label in self._labels.items()
                if label in once_called
                or same(scope) in map(same, (label, *pair, pair[1].partition("/")[2]))
            )
            if found:
                return found
        return ()

    @property
    def names(self) -> set[str]:
        return set(self._labels.values())


def _same_repositories(origins: list[Origin]) -> list[set[str]]:
    """Group the remotes that one folder has had: they are one repository, renamed or forked."""
    by_folder: dict[_Pair, set[str]] = {}
    for origin in origins:
        if origin.repository:
            by_folder.setdefault((origin.host, origin.cwd), set()).add(origin.repository)
    groups: list[set[str]] = []
    for remotes in by_folder.values():
        spellings = set(map(str.casefold, remotes))
        joined = [group for group in groups if spellings.intersection(map(str.casefold, group))]
        groups = [group for group in groups if group not in joined] + [remotes.union(*joined)]
    return groups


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
