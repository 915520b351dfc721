"""The runs of an ephemeral login. Each has a store, and so a heartbeat, of its own."""

from collections.abc import Sequence
from datetime import datetime, timedelta

from khipumaq import times
from khipumaq.store.arango import PersonsFleet
from khipumaq.store.arango.documents import HEARTBEAT
from khipumaq.store.local import Heartbeat

_KEPT, _KEPT_FOR = 10, timedelta(hours=1)


def runs_of(fleet: PersonsFleet, heartbeats: Sequence[Heartbeat]) -> list[Heartbeat]:
    """Return those of this login, the latest first."""
    user = fleet.connection.database.user
    runs = (beat for beat in heartbeats if beat.ephemeral and beat.user == user)
    return sorted(runs, key=lambda beat: beat.seen, reverse=True)


def drop_old_runs(fleet: PersonsFleet, heartbeats: Sequence[Heartbeat], own_id: str) -> None:
    """Remove their heartbeats, which every question reads. A run that comes back just compares."""
    recent = times.stamp(datetime.fromisoformat(fleet.now()) - _KEPT_FOR)
    old = {beat.store_id for beat in runs_of(fleet, heartbeats)[_KEPT:] if beat.seen < recent}
    fleet.shared.discard(HEARTBEAT, *old - {own_id})
