"""Sends the outbox to the fleet store, if there is one. Its faults are reported, never raised."""

from dataclasses import dataclass, field

from msgspec import structs

from khipumaq import times
from khipumaq.config import Database, Settings
from khipumaq.errors import AwayError, ConfigError, FleetError
from khipumaq.ingest.borrowing import mirror
from khipumaq.ingest.machine import Machine
from khipumaq.notices import Code, Notice
from khipumaq.private import locked
from khipumaq.progress import Progress
from khipumaq.results import Upload
from khipumaq.semantic import failure_kind_of, kind_of, model_name
from khipumaq.store.cards import FAILURE, HINTED
from khipumaq.store.fleet import open_fleet
from khipumaq.store.protocol import EVERYTHING, Filter
from khipumaq.store.sqlite import SqliteStore, open_store
from khipumaq.store.timeouts import CircuitBreaker, Timeouts
from khipumaq.text import counted

_TIMEOUTS = Timeouts(silence=5, answer=60)


@dataclass
class Delivery:
    """How a push went."""

    sent: int = 0
    backlog: int = 0
    refused: int = 0
    failure: str = ""
    # The failure will not pass by itself.
    needs_mending: bool = False
    notices: list[Notice] = field(default_factory=list)

    @property
    def view(self) -> Upload:
        return Upload(self.sent, self.backlog, self.refused, self.failure or None)

    def failure_notices(self, advice: str = "") -> list[Notice]:
        code: Code = "upload-failed" if self.needs_mending else "upload-postponed"
        return [Notice(code, f"{self.failure} {advice}".rstrip())] if self.failure else []


def push(
    settings: Settings, machine: Machine, progress: Progress, compare: bool = False
) -> Delivery:
    """With `compare`, send whatever the fleet store lacks, even if nothing hints at a loss."""
    try:
        database = settings.database()
    except ConfigError as error:
        return Delivery(failure=str(error), needs_mending=True)
    if not database:
        return Delivery()
    places, delivery = settings.places, Delivery()
    with locked(places.push_lock, progress.waiting), open_store(places.store, create=True) as local:
        if compare:
            local.set_push_state(structs.replace(local.push_state(), cursor=0))
        try:
            _deliver(settings, database, machine, local, progress, delivery)
        except FleetError as error:
            delivery.failure, delivery.needs_mending = str(error), not isinstance(error, AwayError)
            CircuitBreaker(places).record(error)
            failed = {"failure": str(error), "problem": str(error)}
            state = structs.replace(
                local.push_state(), problem_ts=times.stamp(times.now()), **failed
            )
            local.set_push_state(state)
        state = local.push_state()
        delivery.backlog, delivery.refused = local.outbox.count(state.cursor), state.refused

    if delivery.failure and delivery.backlog:
        waiting = counted(delivery.backlog, "record")
        delivery.notices.append(
            Notice("upload", f"Nothing is lost: this machine's outbox keeps {waiting}.")
        )
    if state.refusals:
        delivery.notices.append(Notice("upload", state.refusal_notice))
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

    with open_fleet(database, _TIMEOUTS, set_up=True) as fleet:
        try:
            Courier(local, fleet, settings, machine, delivery.notices).deliver(progress)
        finally:
            delivery.sent = fleet.changed
        CircuitBreaker(settings.places).reset()
        # The hook reads only the local store, and a search must not fetch every vector.
        mirror(local, fleet, FAILURE, Filter(person=settings.person), (HINTED,))
        if settings.semantic:
            mirror(local, fleet, kind_of(model_name(settings)), EVERYTHING)
            mirror(local, fleet, failure_kind_of(model_name(settings)), EVERYTHING)
        fleet.settle()
        if (disk := fleet.disk()) and disk.is_filling:
            delivery.notices.append(Notice("upload", disk.warning))
