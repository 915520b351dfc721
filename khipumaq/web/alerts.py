"""The failures that running sessions have just met, for the page's banner."""

import hashlib
from collections.abc import Iterator
from datetime import datetime, timedelta
from typing import NamedTuple

from msgspec import field

from khipumaq import times
from khipumaq.app.stores import Stores
from khipumaq.insight import fixes
from khipumaq.insight.results import FailureMatch
from khipumaq.model import Episode, Session
from khipumaq.results import QueryAnswer, Result
from khipumaq.search.lookup import by_agent
from khipumaq.store.protocol import Filter

# A session counts as running for so long after its last record.
RUNNING = timedelta(minutes=5)
# Steps that no reply has followed have the time of the first, which may be so long ago.
_LONGEST_RUN = timedelta(days=1)
_MAX_SESSIONS = 30
_LAST_EPISODES = 8


class Alert(Result):
    id: str
    # The episode that failed, by which a claim judges the alert.
    key: str
    session_id: str
    project: str
    command: str
    error: str
    match: FailureMatch


class Alerts(QueryAnswer):
    alerts: list[Alert] = field(default_factory=list)


class Fresh(NamedTuple):
    # The same whenever one session meets one error.
    id: str
    session: Session
    failure: fixes.Failure


def fresh_failures(stores: Stores, now: datetime) -> Iterator[Fresh]:
    """Yield the failures of this machine's running sessions that those have not fixed.

    They are read from the episodes, since a failure's card keeps only the time that was fixed.
    """
    lately = Filter(since=times.stamp(now - _LONGEST_RUN))
    for session, _ in stores.own.sessions(lately, _MAX_SESSIONS):
        found = {}
        for run in _runs(stores, session.session_id, now):
            for failure in fixes.failures(run, session.session_id):
                named = "\n".join([session.session_id, *failure.signature.telling])
                found[hashlib.sha256(named.encode()).hexdigest()[:16]] = failure
        yield from (Fresh(name, session, f) for name, f in found.items() if not f.success)


def _runs(stores: Stores, session_id: str, now: datetime) -> Iterator[list[Episode]]:
    """Yield the latest episodes of each of the session's agents that is at work."""
    since, store = times.stamp(now - RUNNING), stores.own
    for thread in by_agent(store.members(session_id)).values():
        for last in store.unmasked([thread[-1].key]).values():
            if last.ts >= since or (not last.response and _has_just_grown(stores, last, now)):
                latest = store.get([member.key for member in thread[-_LAST_EPISODES:]])
                yield [each for each in latest.values() if each.ts >= since or each.key == last.key]


def _has_just_grown(stores: Stores, episode: Episode, now: datetime) -> bool:
    """Whether its transcript had just been written to when it was last read."""
    seen = stores.local.seen(episode.origin.source_file)
    seconds = abs(now.timestamp() - seen.signature.modified / 1e9) if seen else None
    return seconds is not None and seconds < RUNNING.total_seconds()
