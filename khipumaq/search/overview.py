"""What the store holds, and whether it is being kept up."""

from collections import Counter
from collections.abc import Callable, Sequence
from datetime import datetime, timedelta
from typing import NamedTuple

from khipumaq import times
from khipumaq.fleet.status import FleetState
from khipumaq.model import Origin
from khipumaq.notices import Notice
from khipumaq.results import Answer, Result
from khipumaq.search.filters import Projects
from khipumaq.store.local import LAST_SWEEP
from khipumaq.store.protocol import EVERYTHING, Readable, Tally

STALE_AFTER = timedelta(hours=48)
_CLOCK_SLACK = timedelta(days=1)
EMPTY = Notice(
    "empty",
    "The store is empty. Run `khipumaq sweep` to read this machine's transcripts into it, or to"
    " wait for a sweep that has begun.",
)


class ProjectCount(Result):
    project: str
    count: int


class HostCount(Result):
    host: str
    count: int


class ClientCount(Result):
    client: str
    count: int


class PersonCount(Result):
    person: str
    count: int


class Description(Answer):
    episodes: int
    sessions: int
    oldest: str | None
    newest: str | None
    last_sweep: str | None
    projects: list[ProjectCount]
    hosts: list[HostCount]
    clients: list[ClientCount]
    people: list[PersonCount]
    # None where this machine works alone.
    fleet: FleetState | None = None
    # How many lines and files could not be read as written.
    problems: int = 0


def overview(store: Readable, now: datetime) -> Description:
    tallies = store.tally()
    projects = Projects([tally.origin for tally in tallies])
    newest = max((tally.newest for tally in tallies), default=None)
    last_sweep = store.value(LAST_SWEEP)
    return Description(
        episodes=sum(tally.episodes for tally in tallies),
        sessions=store.count_sessions(EVERYTHING),
        oldest=min((tally.oldest for tally in tallies), default=None),
        newest=newest,
        last_sweep=last_sweep,
        projects=[ProjectCount(*row) for row in _counts(tallies, projects.label)],
        hosts=[HostCount(*row) for row in _counts(tallies, lambda origin: origin.host)],
        clients=[ClientCount(*row) for row in _counts(tallies, lambda origin: origin.client)],
        people=[PersonCount(*row) for row in _counts(tallies, lambda origin: origin.person)],
        notices=_staleness(newest, last_sweep, now) if newest else [EMPTY],
    )


class Freshness(NamedTuple):
    phrase: str
    stale: bool


def freshness(newest: str, last_sweep: str | None, now: datetime) -> Freshness:
    if newest <= times.stamp(now + _CLOCK_SLACK):
        return Freshness(
            f"the newest episode is {times.age(newest, now)} old", _is_stale(newest, now)
        )
    # A wrong clock once dated an episode ahead, which says nothing about today.
    swept = (
        f"the last sweep was {times.age(last_sweep, now)} ago" if last_sweep else "no sweep has run"
    )
    return Freshness(swept, _is_stale(last_sweep, now))


def problems_notice(problems: int) -> Notice:
    what = "line or file" if problems == 1 else "lines or files"
    text = f"{problems:,} {what} could not be read as written: see `khipumaq sweep --all`."
    return Notice("bad-lines", text)


def sweep_notices(store: Readable, now: datetime) -> list[Notice]:
    """Return a search's notices about staleness.

    Old episodes are no news if a sweep has just run.
    """
    return overview(store, now).notices if _is_stale(store.value(LAST_SWEEP), now) else []


def _is_stale(ts: str | None, now: datetime) -> bool:
    return ts is None or not times.stamp(now - STALE_AFTER) <= ts <= times.stamp(now + _CLOCK_SLACK)


def _staleness(newest: str, last_sweep: str | None, now: datetime) -> list[Notice]:
    phrase, stale = freshness(newest, last_sweep, now)
    if not stale:
        return []
    if last_sweep is None or _is_stale(last_sweep, now):
        advice = "Run `khipumaq sweep`."
    else:
        advice = f"A sweep {times.age(last_sweep, now)} ago found nothing newer."
    return [Notice("stale", f"Ingestion looks stale: {phrase}. {advice}")]


def _counts(tallies: Sequence[Tally], of: Callable[[Origin], str]) -> list[tuple[str, int]]:
    counts: Counter[str] = Counter()
    for tally in tallies:
        counts[of(tally.origin)] += tally.episodes
    return sorted(counts.items(), key=lambda item: (-item[1], item[0]))
