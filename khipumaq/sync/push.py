"""Sends the outbox to the fleet store: batch after batch, each followed by a heartbeat.

The cursor moves only with a token. So a database that has this machine's latest token has all
that is behind the cursor, and one with another token is compared: the outbox is gone through
from its start, and only what the database lacks is sent.
"""

import uuid
from contextlib import suppress
from datetime import timedelta
from typing import Any

from msgspec import structs

from khipumaq import __version__, times
from khipumaq.config import Database, Settings
from khipumaq.errors import ConfigError, FleetError, UnreachableError
from khipumaq.forget import orders
from khipumaq.forget.orders import send_redactions
from khipumaq.ingest.rewriting import is_same_but_for_marks
from khipumaq.ingest.upgrading import upgrade
from khipumaq.model import Batch, Chunk
from khipumaq.notices import Notice
from khipumaq.progress import Progress
from khipumaq.semantic import failure_kind_of, kind_of, model_name
from khipumaq.slices import slices
from khipumaq.store import archive
from khipumaq.store.arango import ArangoStore, RefusedError
from khipumaq.store.cards import FAILURE, HANDOVER, HINTED
from khipumaq.store.fleet import open_fleet
from khipumaq.store.local import STORE_ID, Heartbeat, PushState, Refusal, Token
from khipumaq.store.protocol import EVERYTHING, Filter
from khipumaq.store.sqlite import SqliteStore, open_store
from khipumaq.store.timeouts import CircuitBreaker, Timeouts
from khipumaq.sync import PushOutcome
from khipumaq.sync.outgoing import Mask, Outgoing
from khipumaq.sync.pull import note_pull, pull_cards
from khipumaq.system.files import locked
from khipumaq.system.machine import Machine
from khipumaq.text import counted

BATCH_BYTES = 2 * 2**20
_MAX_COMPARISONS = 3
_TOMBSTONES_PER_PUT = 10
_RETIRED_PER_PUT = 200
# A restore that was still under way brings back, behind a comparison, what that had removed.
_COMPARE_AGAIN_AFTER = timedelta(hours=1)

_TIMEOUTS = Timeouts(silence=5, answer=60)


class _TokenChangedError(Exception):
    """The fleet store is not as this machine left it."""

    def __init__(self, found: Token) -> None:
        self.found = found


class _Push:
    def __init__(
        self,
        local: SqliteStore,
        fleet: ArangoStore,
        settings: Settings,
        machine: Machine,
        notices: list[Notice],
    ) -> None:
        self._local, self._fleet, self._notices = local, fleet, notices
        self._settings, self._machine = settings, machine
        upgrade(local)
        self._outgoing = Outgoing(local, settings)
        self._state = local.push_state()

    def run(self, progress: Progress) -> None:
        if not self._state.machine:
            self._save(machine=self._machine, next_token=_token_after(Token()))
        elif self._state.machine != self._machine:
            self._take_new_id("This machine is a copy of another, or has been renamed")
        # Projects that are no longer local-only are behind the cursor.
        if (local_only := self._outgoing.fingerprint) != self._state.local_only:
            self._save(cursor=0, refusals=(), local_only=local_only)
        if "" < self._state.compare_again <= times.stamp(times.now()):
            self._save(cursor=0, refusals=(), compare_again="")
        elif self._state.compare_again > (latest := _next_comparison()):
            # The clock has been set back since.
            self._save(compare_again=latest)
        self._notices += orders.receive_orders(self._local, self._settings.dirs, self._fleet)
        for _ in range(_MAX_COMPARISONS):
            try:
                self._send_all(progress)
            except _TokenChangedError as changed:
                self._answer_to(changed.found)
            else:
                return self._restore_peers()
        raise UnreachableError(
            "The fleet store keeps changing under this machine. Sweep again later."
        )

    def _send_all(self, progress: Progress) -> None:
        # First, so that a restore during the first batch cannot bring back the token it expects.
        self._advance(self._with(failure=""))
        sent = self._state.last_sent
        if sent and not self._fleet.get([sent]) and self._local.get([sent]):
            self._start_comparison("The fleet store has lost records of this machine")
        self._send_tombstones()
        # Before the episodes, since a retired one may have replaced an open end that is back.
        for some in slices(self._local.outbox.retired(self._state.cursor), _RETIRED_PER_PUT):
            self._fleet.put(Batch(retired=list(some)))
        send_redactions(self._local, self._fleet, self._settings, self._state.cursor)
        unsent = min([self._state.cursor, *(each.after for each in self._state.refusals)])
        self._mask = Mask(self._local, self._settings, unsent)
        self._offer_again()
        outbox = self._local.outbox
        backlog = outbox.count(self._state.cursor)
        progress.start(backlog)
        while (last := outbox.end_of_batch(self._state.cursor, BATCH_BYTES)) > self._state.cursor:
            batch = self._batch(self._state.cursor, last)
            refusals = self._state.refusals + self._put(batch, self._state.cursor, last)
            self._advance(
                self._with(cursor=last, refusals=refusals, last_sent=self._last_of(batch))
            )
            left = outbox.count(last)
            progress.advance(backlog - left)
            backlog = left

    def _restore_peers(self) -> None:
        """Register again the machines that the database has lost, or they would never be missed."""
        connection = self._fleet.connection
        database = f"{connection.database.address}/{connection.database.name}"
        peers = {beat.store_id: beat for beat in self._fleet.heartbeats()}
        for beat in self._state.peers if database == self._state.database else ():
            if beat.store_id not in peers:
                peers[beat.store_id] = self._fleet.restore_heartbeat(beat)
        peers.pop(self._local.value(STORE_ID) or "", None)
        self._save(database=database, peers=tuple(peers.values()))

    def _send_tombstones(self) -> None:
        """Send the tombstones first: what was forgotten must not wait for all that is older."""
        tombstones = self._local.outbox.tombstones(self._state.cursor)
        for some in slices(tombstones, _TOMBSTONES_PER_PUT):
            with suppress(RefusedError):
                self._fleet.retract(some)
        if tombstones:
            self._fleet.remove_unused_origins()

    def _offer_again(self) -> None:
        """Send again what was refused, without the rest of those stretches, which is there
        already.
        """
        if not self._state.refusals:
            return
        refusals: tuple[Refusal, ...] = ()
        for old in self._state.refusals:
            if old.last <= self._state.cursor:
                refusals += self._put(self._batch(old.after, old.last), old.after, old.last)
        self._advance(self._with(refusals=refusals))

    def _batch(self, after: int, last: int) -> Batch:
        with self._local.snapshot():
            batch = self._outgoing.allowed(self._local.outbox.between(after, last))
            batch = self._mask.batch(batch)
        self._mask.save()
        return batch

    def _put(self, batch: Batch, after: int, last: int) -> tuple[Refusal, ...]:
        # A clone, or this store before it was restored, may have continued a chain differently.
        differing = self._fleet.differing(batch.chunks)
        for chain_id in {own.chain for own, other in differing if not self._is_same(own, other)}:
            self._local.rename_chain(chain_id)
            batch.chains = [chain for chain in batch.chains if chain.id != chain_id]
            batch.chunks = [chunk for chunk in batch.chunks if chunk.chain != chain_id]
        reasons = []
        try:
            self._fleet.retract(batch.tombstones)
        except RefusedError as error:
            reasons += error.reasons
        try:
            self._fleet.put(structs.replace(batch, tombstones=[]))
        except RefusedError as error:
            reasons += error.reasons
        return (Refusal(after, last, len(reasons), reasons[0]),) if reasons else ()

    def _is_same(self, own: Chunk, other: Chunk) -> bool:
        """Whether the fleet's chunk is this one, redacted at another time."""
        return is_same_but_for_marks(archive.unpack(own) or b"", self._mask.lines(other))

    def _last_of(self, batch: Batch) -> str:
        """Return the key of the latest episode that was sent, if the fleet store has kept it."""
        candidates = [episode.key for episode in batch.episodes[-1:]]
        if batch.tombstones:
            candidates.append(self._state.last_sent)
        elif not candidates:
            return self._state.last_sent
        return next(iter(self._fleet.get(candidates)), "")

    def _advance(self, state: PushState) -> None:
        """Record this state, there and then here, if the token there is still this machine's."""
        heartbeat = self._heartbeat(state)

        def renewed(stored: Heartbeat | None) -> Heartbeat:
            if not state.expects(stored):
                raise _TokenChangedError(stored.token if stored else Token())
            return heartbeat

        self._fleet.change_heartbeat(heartbeat.store_id, renewed)
        self._state = state
        self._save(token=heartbeat.token, next_token=_token_after(heartbeat.token))

    def _answer_to(self, token: Token) -> None:
        if token.generation < max(1, self._state.next_token.generation - 1):
            self._start_comparison("The fleet store was restored or replaced", token=token)
            return
        # It is no older than this store's own, so another copy of this store left it.
        self._take_new_id("This machine's store is a copy of another, or an earlier state")

    def _take_new_id(self, cause: str) -> None:
        old = self._local.value(STORE_ID) or ""
        self._local.swap(STORE_ID, old, uuid.uuid4().hex)
        first = _token_after(Token())
        self._start_comparison(cause, machine=self._machine, token=Token(), next_token=first)
        self._notices.append(
            Notice(
                "upload",
                "It is now listed as a machine of its own. If there is no other, run"
                f" `khipumaq fleet retire {old[:8]}`.",
            )
        )

    def _start_comparison(self, cause: str, **changes: Any) -> None:
        again = _next_comparison()
        self._save(cursor=0, refusals=(), last_sent="", compare_again=again, **changes)
        self._notices.append(
            Notice("upload", f"{cause}, so whatever the fleet store lacks is sent again.")
        )
        self._notices += orders.lost_orders(self._local, self._fleet)

    def _heartbeat(self, state: PushState) -> Heartbeat:
        seen = self._fleet.now()
        return Heartbeat(
            store_id=self._local.value(STORE_ID) or "",
            host=self._machine.host,
            person=self._settings.person,
            machine_id=self._machine.machine_id,
            version=__version__,
            seen=seen,
            silent_after_hours=self._fleet.connection.database.silent_after // timedelta(hours=1),
            token=state.next_token,
            backlog=self._local.outbox.count(state.cursor),
            refused=state.refused,
            bad_lines=self._local.count_problems(),
            problem=state.refusal_notice if state.refusals else state.problem,
            problem_ts=seen if state.refusals else state.problem_ts,
        )

    def _with(self, **changes: Any) -> PushState:
        return structs.replace(self._state, **changes)

    def _save(self, **changes: Any) -> None:
        self._state = self._with(**changes)
        self._local.set_push_state(self._state)


def _next_comparison() -> str:
    return times.stamp(times.now() + _COMPARE_AGAIN_AFTER)


def _token_after(token: Token) -> Token:
    return Token(token.generation + 1, uuid.uuid4().hex)


def push(
    settings: Settings, machine: Machine, progress: Progress, compare: bool = False
) -> PushOutcome:
    """Send what is new to the fleet store.

    With `compare`, send whatever it lacks, even if nothing hints at a loss.
    """
    try:
        database = settings.database()
    except ConfigError as error:
        return PushOutcome(failure=str(error), needs_repair=True)
    if not database:
        return PushOutcome()
    dirs, pushed = settings.dirs, PushOutcome()
    with locked(dirs.push_lock, progress.waiting), open_store(dirs.store, create=True) as local:
        if compare:
            local.set_push_state(structs.replace(local.push_state(), cursor=0))
        try:
            _connect_and_push(settings, database, machine, local, progress, pushed)
        except FleetError as error:
            pushed.failure, pushed.needs_repair = (
                str(error),
                not isinstance(error, UnreachableError),
            )
            CircuitBreaker(dirs).record(error)
            failed = {"failure": str(error), "problem": str(error)}
            state = structs.replace(
                local.push_state(), problem_ts=times.stamp(times.now()), **failed
            )
            local.set_push_state(state)
        state = local.push_state()
        pushed.backlog, pushed.refused = local.outbox.count(state.cursor), state.refused

    if pushed.failure and pushed.backlog:
        waiting = counted(pushed.backlog, "record")
        pushed.notices.append(
            Notice("upload", f"Nothing is lost: this machine's outbox keeps {waiting}.")
        )
    if state.refusals:
        pushed.notices.append(Notice("upload", state.refusal_notice))
    return pushed


def _connect_and_push(
    settings: Settings,
    database: Database,
    machine: Machine,
    local: SqliteStore,
    progress: Progress,
    pushed: PushOutcome,
) -> None:

    with open_fleet(database, _TIMEOUTS, set_up=True) as fleet:
        try:
            _Push(local, fleet, settings, machine, pushed.notices).run(progress)
        finally:
            pushed.sent = fleet.changed
        CircuitBreaker(settings.dirs).reset()
        # Hooks read only the local store, and a search must not fetch every vector.
        pull_cards(local, fleet, FAILURE, Filter(person=settings.person), (HINTED,))
        if settings.brief:
            pull_cards(local, fleet, HANDOVER, Filter(person=settings.person))
            note_pull(settings.dirs)
        if settings.semantic:
            pull_cards(local, fleet, kind_of(model_name(settings)), EVERYTHING)
            pull_cards(local, fleet, failure_kind_of(model_name(settings)), EVERYTHING)
        fleet.settle()
        if (disk := fleet.disk()) and disk.is_filling:
            pushed.notices.append(Notice("upload", disk.warning))
