"""Sends the outbox to the fleet store, if there is one. Its faults are reported, never raised."""

from dataclasses import dataclass, field

from msgspec import structs

from khipumaq import backup, times
from khipumaq.config import Database, Settings
from khipumaq.errors import AwayError, ConfigError, FleetError
from khipumaq.ingest.borrowing import mirror
from khipumaq.ingest.job import Progress
from khipumaq.ingest.machine import Machine
from khipumaq.private import locked
from khipumaq.semantic import failure_kind_of, kind_of, model_name
from khipumaq.store.cards import FAILURE, HINTED
from khipumaq.store.protocol import EVERYTHING, Filter
from khipumaq.store.silence import SilenceMark
from khipumaq.store.sqlite import SqliteStore, open_store
from khipumaq.text import counted

_SILENCE_SECONDS = 5.0
_ANSWER_SECONDS = 60.0


@dataclass
class Delivery:
    # Documents written to the fleet store or removed from it.
    sent: int = 0
    backlog: int = 0
    refused: int = 0
    failure: str = ""
    # The failure will not pass by itself.
    needs_mending: bool = False
    notices: list[str] = field(default_factory=list)

    def as_json(self) -> dict[str, object]:
        counts = {"sent": self.sent, "backlog": self.backlog, "refused": self.refused}
        return {**counts, "failure": self.failure or None}


def push(
    settings: Settings, machine: Machine, progress: Progress | None = None, compare: bool = False
) -> Delivery:
    """With `compare`, send whatever the fleet store lacks, even if nothing hints at a loss."""
    try:
        database = settings.database()
    except ConfigError as error:
        return Delivery(failure=str(error), needs_mending=True)
    if not database:
        return Delivery()
    places, delivery, progress = settings.places, Delivery(), progress or Progress()
    with locked(places.push_lock, progress.waiting), open_store(places.store, create=True) as local:
        if compare:
            local.set_push_state(structs.replace(local.push_state(), cursor=0))
        try:
            _deliver(settings, database, machine, local, progress, delivery)
        except FleetError as error:
            delivery.failure, delivery.needs_mending = str(error), not isinstance(error, AwayError)
            SilenceMark(places).note(error)
            failed = {"failure": str(error), "problem": str(error)}
            state = structs.replace(
                local.push_state(), problem_ts=times.stamp(times.now()), **failed
            )
            local.set_push_state(state)
        state = local.push_state()
        delivery.backlog, delivery.refused = local.outbox.count(state.cursor), state.refused
    # A push may have obeyed orders or renamed chains, and a rebuilt store needs its latest token.
    delivery.notices += backup.update(settings)
    if delivery.failure and delivery.backlog:
        waiting = counted(delivery.backlog, "record")
        delivery.notices.append(f"Nothing is lost: this machine's outbox keeps {waiting}.")
    if state.refusals:
        delivery.notices.append(state.refusal_notice)
    return delivery


def _deliver(
    settings: Settings,
    database: Database,
    machine: Machine,
    local: SqliteStore,
    progress: Progress,
    delivery: Delivery,
) -> None:
    # Only a machine with a fleet store loads its driver.
    from khipumaq.ingest.courier import Courier
    from khipumaq.store.arango import ArangoStore, Patience, connect, health, schema

    with connect(database, Patience(_SILENCE_SECONDS, _ANSWER_SECONDS)) as connection:
        schema.prepare(connection)
        fleet = ArangoStore(connection)
        try:
            Courier(local, fleet, settings, machine, delivery.notices).deliver(progress)
        finally:
            delivery.sent = fleet.changed
        SilenceMark(settings.places).clear()
        # The hook reads only the local store, and a search must not fetch every vector.
        mirror(local, fleet, FAILURE, Filter(person=settings.person), (HINTED,))
        if settings.semantic:
            mirror(local, fleet, kind_of(model_name(settings)), EVERYTHING)
            mirror(local, fleet, failure_kind_of(model_name(settings)), EVERYTHING)
        fleet.settle()
        if (disk := health.disk(connection)) and disk.is_filling:
            delivery.notices.append(disk.warning)
