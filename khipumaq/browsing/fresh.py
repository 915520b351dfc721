"""The failures that running sessions have just met."""

import hashlib
from collections.abc import Iterator
from datetime import datetime, timedelta
from typing import NamedTuple

from khipumaq import times
from khipumaq.insight import fixes
from khipumaq.model import Session
from khipumaq.store.protocol import Filter, Readable

# A session counts as running for so long after its last record.
RUNNING = timedelta(minutes=5)
_MAX_SESSIONS = 30
_LAST_EPISODES = 8


class Fresh(NamedTuple):
    # The same whenever one session meets one error.
    id: str
    session: Session
    failure: fixes.Failure


def fresh_failures(store: Readable, now: datetime) -> Iterator[Fresh]:
    """From the episodes themselves: a session's failure card keeps the time that was fixed."""
    since = times.stamp(now - RUNNING)
    for session, _ in store.sessions(Filter(since=since), _MAX_SESSIONS):
        members = store.members(session.session_id)[-_LAST_EPISODES:]
        last = store.get([member.key for member in members]).values()
        # An open end has the time of its first step, however long it has gone on since.
        recent = [episode for episode in last if episode.ts >= since or not episode.response]
        found = {}
        for agent_id in dict.fromkeys(episode.agent_id for episode in recent):
            run = [episode for episode in recent if episode.agent_id == agent_id]
            run = [episode for episode in run if episode.ts >= since or episode is run[-1]]
            for failure in fixes.failures(run, session.session_id):
                named = "\n".join([session.session_id, *failure.signature.telling])
                found[hashlib.sha256(named.encode()).hexdigest()[:16]] = failure
        yield from (Fresh(name, session, failure) for name, failure in found.items())
