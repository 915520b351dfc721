"""Adds up the tokens that clients reported, by project, model and local day."""

from collections.abc import Iterable
from datetime import datetime, timedelta, tzinfo
from typing import Any, ClassVar

from msgspec import structs

from khipumaq import times
from khipumaq.model import USAGE_SECONDS, Tokens, Usage
from khipumaq.results import Result
from khipumaq.search.projects import Projects
from khipumaq.store.protocol import Filter, Readable

_ALL_SESSIONS = 10**9
# A session's span is that of its episodes, and its client makes requests just outside that.
_MARGIN = timedelta(days=1)


class TokenCounts(Result, kw_only=True):
    is_claimable: ClassVar[bool] = False

    requests: int
    # Without those read from or written to a cache.
    input_tokens: int
    output_tokens: int
    cache_read_tokens: int
    cache_write_tokens: int

    @property
    def total(self) -> int:
        cached = self.cache_read_tokens + self.cache_write_tokens
        return self.input_tokens + self.output_tokens + cached


class ProjectUsage(TokenCounts):
    project: str


class ModelUsage(TokenCounts):
    model: str


class DayUsage(TokenCounts):
    day: str


class UsageReport(TokenCounts, kw_only=True):
    # The largest first.
    projects: list[ProjectUsage]
    models: list[ModelUsage]
    # The latest first.
    days: list[DayUsage]


def token_counts(usage: Iterable[Usage]) -> TokenCounts:
    return TokenCounts(**_sums(usage))


def no_usage() -> UsageReport:
    return UsageReport(**_sums(()), projects=[], models=[], days=[])


def usage_report(
    store: Readable, where: Filter, projects: Projects, zone: tzinfo | None = None
) -> UsageReport:
    """Add up the tokens, by the days of `zone` or else of the local one."""
    by_project, by_model, by_day = (dict[str, list[Usage]]() for _ in range(3))
    # A quarter of an hour counts if any of it is in the period.
    after = _moved(where.since, -timedelta(seconds=USAGE_SECONDS))
    wider = structs.replace(
        where, since=_moved(where.since, -_MARGIN), until=_moved(where.until, _MARGIN)
    )
    for session, _ in store.sessions(wider, _ALL_SESSIONS):
        for each in session.usage or ():
            if each.since > after and (not where.until or each.since < where.until):
                by_project.setdefault(projects.label(session.origin), []).append(each)
                by_model.setdefault(each.model or "unknown", []).append(each)
                by_day.setdefault(times.local_day(each.since, zone), []).append(each)
    of_projects = (ProjectUsage(name, **_sums(some)) for name, some in sorted(by_project.items()))
    of_models = (ModelUsage(name, **_sums(some)) for name, some in sorted(by_model.items()))
    return UsageReport(
        **_sums(each for some in by_day.values() for each in some),
        projects=sorted(of_projects, key=lambda row: -row.total),
        models=sorted(of_models, key=lambda row: -row.total),
        days=[DayUsage(day, **_sums(by_day[day])) for day in sorted(by_day, reverse=True)],
    )


def _sums(usage: Iterable[Usage]) -> dict[str, Any]:
    requests, tokens = 0, Tokens()
    for each in usage:
        requests, tokens = requests + each.requests, tokens + each.tokens
    return {"requests": requests} | {f"{k}_tokens": n for k, n in structs.asdict(tokens).items()}


def _moved(ts: str, by: timedelta) -> str:
    """Move a period's bound outwards. Past the end of the calendar there is none."""
    try:
        return ts and times.stamp(datetime.fromisoformat(ts) + by)
    except OverflowError:
        return ""
