"""Learns the fleet's state during a push, for the hooks and greetings that use no network."""

from datetime import datetime, timedelta
from functools import partial

from msgspec import structs

from khipumaq import times
from khipumaq.fleet.status import chore_views, machines_that_matter
from khipumaq.notices import Notice
from khipumaq.store.arango import PersonsFleet
from khipumaq.store.arango.connection import Ask
from khipumaq.store.arango.documents import EPISODE, SESSION
from khipumaq.store.protocol import EVERYTHING
from khipumaq.store.sqlite import SqliteStore
from khipumaq.system.machine import Machine

# Counting reads an index of every episode, which is too much for every turn of every machine.
_COUNTED_EVERY = timedelta(hours=1)


class Hearing:
    def __init__(
        self, local: SqliteStore, fleet: PersonsFleet, machine: Machine, is_awaited: bool
    ) -> None:
        self._local, self._fleet, self._before = local, fleet, local.heard()
        now, reader = times.now(), fleet.reader()
        self._is_old = (
            not times.stamp(now - _COUNTED_EVERY) < self._before.counted <= times.stamp(now)
        )
        self._is_counting = self._is_old or is_awaited
        self._episodes = partial(reader.count_of, EPISODE, EVERYTHING, machine)
        self._sessions = partial(reader.count_of, SESSION, EVERYTHING, machine)
        self._newest = partial(reader.sessions, EVERYTHING, 1)

    def asks(self) -> list[Ask]:
        counts: list[Ask] = [self._episodes, self._sessions, self._newest]
        return [self._fleet.heartbeats, self._fleet.chores, *counts * self._is_counting]

    def finish(self, has_sent: bool) -> list[Notice]:
        """Keep what was heard, and return a notice if the disk is filling."""
        fleet, now = self._fleet, datetime.fromisoformat(self._fleet.now())
        heard = structs.replace(
            self._before,
            silent=tuple(
                m.name for m in machines_that_matter(fleet, "", now) if m.state == "silent"
            ),
            has_failing_chore=any(each.state != "ok" for each in chore_views(fleet.chores(), now)),
        )
        if self._is_counting:
            newest = max((session.ended for session, _ in self._newest()), default="")
            counts = {"episodes": self._episodes(), "sessions": self._sessions(), "newest": newest}
            heard = structs.replace(heard, counted=times.stamp(times.now()), **counts)
        # It takes a request of its own, which a turn has none to spare for.
        if not (has_sent and self._before.counted):
            heard = structs.replace(heard, disk=fleet.disk())
        self._local.set_heard(heard)
        disk = heard.disk
        return [Notice("upload", disk.warning)] if disk and disk.is_filling else []
