"""Sends the outbox to the fleet store: batch after batch, each followed by a heartbeat.

The cursor moves only with a token. So a database that has this machine's latest token has all
that is behind the cursor, and one with another token is compared: the outbox is gone through
from its start, and only what the database lacks is sent.

Whatever can be read ahead rides on a request that is due anyway. So a push with nothing to send
makes two, and one with a turn at most six.
"""

import uuid
from collections.abc import Callable, Sequence
from contextlib import suppress
from datetime import timedelta
from functools import partial
from typing import Any, NamedTuple

from msgspec import structs

from khipumaq import __version__, times
from khipumaq.config import Database, Settings
from khipumaq.errors import ConfigError, FleetError, UnreachableError
from khipumaq.forget import orders
from khipumaq.forget.orders import send_redactions
from khipumaq.ingest.rewriting import is_same_but_for_marks
from khipumaq.ingest.upgrading import upgrade
from khipumaq.model import Batch, Chunk, Tombstone
from khipumaq.notices import Notice
from khipumaq.privacy import Privacy
from khipumaq.progress import Progress
from khipumaq.slices import slices
from khipumaq.store import archive
from khipumaq.store.arango import PersonsFleet, RefusedError, opening
from khipumaq.store.arango.connection import Ask
from khipumaq.store.arango.store import put_together
from khipumaq.store.fleet import First, open_fleet
from khipumaq.store.local import STORE_ID, Heartbeat, PushState, Refusal, Terms, Token
from khipumaq.store.sqlite import SqliteStore, open_store
from khipumaq.store.timeouts import CircuitBreaker, Timeouts
from khipumaq.sync import PushOutcome
from khipumaq.sync.hearing import Hearing
from khipumaq.sync.outgoing import Mask, Outgoing
from khipumaq.sync.pull import note_pull, pulls
from khipumaq.sync.quoting import with_todays
from khipumaq.sync.runs import drop_old_runs, runs_of
from khipumaq.sync.sharing import Sharing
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


class Options(NamedTuple):
    # Send whatever the fleet store lacks, even if nothing hints at a loss.
    compare: bool = False
    # Someone waits for the end, and may then look for what was sent.
    is_awaited: bool = True
    # What the caller will ask of the fleet store afterwards.
    then: First = ()


class _Batches(NamedTuple):
    """One stretch of the outbox, for the person's own collection and for the team's copy."""

    own: Batch
    shared: Batch
    # All of it, also what stays here.
    stretch: Batch


class _Push:
    def __init__(
        self,
        local: SqliteStore,
        fleet: PersonsFleet,
        settings: Settings,
        machine: Machine,
        notices: list[Notice],
    ) -> None:
        self._local, self._fleet, self._notices = local, fleet, notices
        self._settings, self._machine = settings, machine
        self._privacy = Privacy(settings, local)
        self._outgoing = Outgoing(local, self._privacy)
        self._sharing = Sharing(local, fleet, settings, machine)
        self._pulls = pulls(local, fleet, settings, machine)
        self._state = local.push_state()

    def first_asks(self) -> list[Ask]:
        """Return what is read before anything is written."""
        fleet, sent = self._fleet, self._state.last_sent
        return [
            fleet.now,
            fleet.own_heartbeats,
            partial(fleet.heartbeat, self._local.value(STORE_ID) or ""),
            partial(fleet.own.has_episode, sent) if sent else bool,
            *orders.asks(fleet),
            *(partial(getattr, pull, "sums") for pull in self._pulls),
        ]

    def run(self, progress: Progress, options: Options) -> None:
        for ask in self.first_asks():
            ask()
        peers, sent = self._fleet.own_heartbeats(), self._state.last_sent
        has_lost = sent and not self._fleet.own.has_episode(sent) and self._local.get([sent])
        self._take_stock(peers)
        own = self._own_heartbeat(peers)
        if has_lost and self._state.expects(own):
            self._start_comparison("The fleet store has lost records of this machine")
        self._receive_orders()
        if dismissed := next(
            (b for b in (own, *runs_of(self._fleet, peers)) if b and b.dismissed), None
        ):
            raise FleetError(
                "The administrator has forgotten this machine's records, so it sends no more. If it"
                f" is to go on, run `khipumaq fleet retire {dismissed.store_id[:8]} --undo`."
            )
        if own and own.overruled != self._state.overruled:
            self._rewind(must_withdraw=True, overruled=own.overruled)
        hearing = Hearing(self._local, self._fleet, self._machine, options.is_awaited)
        for _ in range(_MAX_COMPARISONS):
            try:
                self._send_all(progress, partial(self._last_asks, hearing, options))
            except _TokenChangedError as changed:
                self._answer_to(changed.found)
                self._receive_orders()
            else:
                return self._finish(peers, hearing, options)
        raise UnreachableError(
            "The fleet store keeps changing under this machine. Sweep again later."
        )

    def _take_stock(self, peers: Sequence[Heartbeat]) -> None:
        """Go back to the outbox's start if this machine, its settings or the time ask for that."""
        if not self._state.machine:
            if self._settings.is_ephemeral:
                self._begin_a_run(runs_of(self._fleet, peers))
            self._save(machine=self._machine, next_token=_token_after(Token()))
        elif self._state.machine != self._machine:
            self._take_new_id("This machine is a copy of another, or has been renamed")
        # Projects that are no longer local-only, or are newly shared, are behind the cursor.
        if (local_only := self._outgoing.fingerprint) != self._state.local_only:
            self._rewind(local_only=local_only)
        before = self._state.terms
        if (terms := with_todays(before, self._settings, self._privacy)) != before or (
            self._sharing.fingerprint != self._state.sharing
        ):
            self._take_terms(terms, before[-1].share if before else ())
        if "" < self._state.compare_again <= times.stamp(times.now()):
            self._rewind(compare_again="", **self._after_a_restore())
        elif self._state.compare_again > (latest := _next_comparison()):
            # The clock has been set back since.
            self._save(compare_again=latest)

    def _take_terms(self, terms: tuple[Terms, ...], listed: tuple[str, ...]) -> None:
        if (sharing := self._sharing.fingerprint) == self._state.sharing:
            self._save(terms=terms)
            return
        self._sharing.forget_quoting()
        shared = (*self._state.shared, *listed)
        self._rewind(terms=terms, sharing=sharing, shared=shared, must_withdraw=True, quoting=())

    def _begin_a_run(self, runs: Sequence[Heartbeat]) -> None:
        """Go on from the login's latest run, which may have shared what this one does not."""
        # Every container of an image has the store that was made when that was built.
        self._local.swap(STORE_ID, self._local.value(STORE_ID), uuid.uuid4().hex)
        dropped = set(runs[0].share if runs else ()) - set(self._settings.share)
        sharing = self._sharing.fingerprint
        self._save(sharing=sharing, shared=tuple(sorted(dropped)), must_withdraw=bool(dropped))

    def _rewind(self, **changes: Any) -> None:
        self._state = self._state.rewound(refusals=(), **changes)
        self._save()

    def _after_a_restore(self) -> dict[str, Any]:
        """It may have brought back whatever was ever withdrawn from the team."""
        ever = {pattern for terms in self._state.terms for pattern in terms.share}
        return {"must_withdraw": True, "shared": tuple(sorted(ever))}

    def _receive_orders(self) -> None:
        known = self._state.orders
        notices, mark = orders.receive_orders(self._local, self._settings.dirs, self._fleet, known)
        self._notices += notices
        if mark != self._state.orders:
            self._save(orders=mark)

    def _send_all(self, progress: Progress, last_asks: Callable[[], list[Ask]]) -> None:
        outbox, connection = self._local.outbox, self._fleet.connection
        self._state = self._with(failure="")
        self._send_removals()
        self._mask = Mask(self._local, self._settings, self._state.unsent)
        self._offer_again()
        state = self._state
        progress.start(backlog := outbox.count(state.cursor))
        while (last := outbox.end_of_batch(state.cursor, BATCH_BYTES)) > state.cursor:
            batches = self._batches(state.cursor, last)
            connection.soon(self._fleet.own.asks(batches.own))
            connection.soon(self._fleet.shared.asks(batches.shared))
            connection.soon(self._sharing.asks(batches.stretch))
            # First, so that a restore during the batch cannot bring back the token it expects.
            self._advance(structs.replace(state, quoting=self._state.quoting))
            if self._sharing.has_sent_too_much(batches.stretch):
                self._rewind(must_withdraw=True)
                self._send_all(progress, last_asks)
                return
            refusals = state.refusals + self._put(batches, state.cursor, last)
            sent = self._fleet.own.last_kept or ("" if batches.own.tombstones else state.last_sent)
            copies = tuple(dict.fromkeys(state.copies + self._copies_in(batches.own)))
            state = self._with(cursor=last, refusals=refusals, last_sent=sent, copies=copies)
            left = outbox.count(last)
            progress.advance(backlog - left)
            backlog = left
        # Or what has an answer now would lose it to the write, and be asked for alone.
        connection.refresh()
        connection.soon(last_asks())
        self._advance(state)

    def _copies_in(self, sent: Batch) -> tuple[str, ...]:
        there = self._fleet.own.last_origins
        return tuple(
            each.session_id
            for each in sent.sessions
            if there.get(each.session_id, each.origin).fingerprint() != each.origin.fingerprint()
        )

    def _last_asks(self, hearing: Hearing, options: Options) -> list[Ask]:
        stores = (self._fleet.own, self._fleet.shared) if options.is_awaited else ()
        for store in stores:
            store.await_view()
        return [
            *(store.is_settled for store in stores),
            *(partial(getattr, pull, "news") for pull in self._pulls),
            *hearing.asks(),
            *(partial(ask, self._fleet) for ask in options.then),
        ]

    def _finish(self, peers: Sequence[Heartbeat], hearing: Hearing, options: Options) -> None:
        fleet = self._fleet
        CircuitBreaker(self._settings.dirs).reset()
        for pull in self._pulls:
            _ = pull.news
        self._notices += hearing.finish(has_sent=bool(fleet.own.changed))
        for store in (fleet.own, fleet.shared) if options.is_awaited else ():
            store.settle()
        for pull in self._pulls:
            pull.finish()
        if self._settings.brief:
            note_pull(self._settings.dirs)
        self._restore_peers([beat for beat in peers if not beat.ephemeral])
        drop_old_runs(fleet, peers, self._local.value(STORE_ID) or "")

    def _own_heartbeat(self, heartbeats: Sequence[Heartbeat]) -> Heartbeat | None:
        return next((b for b in heartbeats if b.store_id == self._local.value(STORE_ID)), None)

    def _restore_peers(self, found: Sequence[Heartbeat]) -> None:
        """Register again the machines that the database has lost, or they would never be missed."""
        database = self._fleet.connection.database
        place = f"{database.address}/{database.name}/{self._fleet.person.id}"
        peers = {beat.store_id: beat for beat in found}
        for beat in self._state.peers if place == self._state.database else ():
            if beat.store_id not in peers:
                peers[beat.store_id] = self._fleet.restore_heartbeat(beat)
        peers.pop(self._local.value(STORE_ID) or "", None)
        self._save(database=place, peers=tuple(peers.values()))

    def _send_removals(self) -> None:
        """Send first what takes something away, which must not wait for all that is older."""
        local, fleet, cursor = self._local, self._fleet, self._state.cursor
        tombstones, retired = local.outbox.tombstones(cursor), local.outbox.retired(cursor)
        if not (
            tombstones or retired or local.redacted_sessions(cursor) or self._state.must_withdraw
        ):
            return
        self._advance(self._state)
        for some in slices(tombstones, _TOMBSTONES_PER_PUT):
            with suppress(RefusedError):
                self._retract(some)
        for store in (fleet.shared, fleet.own):
            if tombstones:
                store.remove_unused_origins()
            # Before the episodes, since a retired one may have replaced an open end that is back.
            for part in slices(retired, _RETIRED_PER_PUT):
                store.put(Batch(retired=list(part)))
        send_redactions(local, [fleet.shared, fleet.own], self._settings, cursor)
        if self._state.must_withdraw:
            self._sharing.follow(self._state.shared)
            self._save(must_withdraw=False, shared=())

    def _retract(self, tombstones: Sequence[Tombstone]) -> None:
        if tombstones:
            self._fleet.own.retract(tombstones)
            self._fleet.shared.retract(tombstones)

    def _offer_again(self) -> None:
        """Send again what was refused, without the rest of those stretches, which is there
        already.
        """
        if not self._state.refusals:
            return
        self._advance(self._state)
        refusals: tuple[Refusal, ...] = ()
        for old in self._state.refusals:
            if old.last <= self._state.cursor:
                refusals += self._put(self._batches(old.after, old.last), old.after, old.last)
        self._advance(self._with(refusals=refusals))

    def _batches(self, after: int, last: int) -> _Batches:
        with self._local.snapshot():
            stretch = self._local.outbox.between(after, last)
            self._state = self._with(quoting=self._sharing.quoting(stretch, self._state.terms))
            own = self._mask.batch(self._outgoing.allowed(stretch))
            shared = self._mask.batch(self._sharing.allowed(stretch))
        self._mask.save()
        return _Batches(own, shared, stretch)

    def _put(self, batches: _Batches, after: int, last: int) -> tuple[Refusal, ...]:
        fleet, own, shared = self._fleet, batches.own, batches.shared
        # A clone, or this store before it was restored, may have continued a chain differently.
        differing = fleet.own.differing(own.chunks)
        for chain_id in {mine.chain for mine, other in differing if not self._is_same(mine, other)}:
            self._local.rename_chain(chain_id)
            for batch in (own, shared):
                batch.chains = [chain for chain in batch.chains if chain.id != chain_id]
                batch.chunks = [chunk for chunk in batch.chunks if chunk.chain != chain_id]
        shared.cards += self._sharing.changed_notes(own)
        reasons = []
        try:
            self._retract(own.tombstones)
        except RefusedError as error:
            reasons += error.reasons
        try:
            put_together([(fleet.own, structs.replace(own, tombstones=[])), (fleet.shared, shared)])
        except RefusedError as error:
            reasons += error.reasons
        return (Refusal(after, last, len(reasons), reasons[0]),) if reasons else ()

    def _is_same(self, own: Chunk, other: Chunk) -> bool:
        """Whether the fleet's chunk is this one, redacted at another time."""
        return is_same_but_for_marks(archive.unpack(own) or b"", self._mask.lines(other))

    def _advance(self, state: PushState) -> None:
        """Record this state, there and then here, if the token there is still this machine's."""
        heartbeat = self._heartbeat(state)

        def renewed(stored: Heartbeat | None) -> Heartbeat:
            if not state.expects(stored):
                raise _TokenChangedError(stored.token if stored else Token())
            return structs.replace(heartbeat, overruled=stored.overruled) if stored else heartbeat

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
        if self._settings.is_ephemeral:
            return
        self._notices.append(
            Notice(
                "upload",
                "It is now listed as a machine of its own. If there is no other, run"
                f" `khipumaq fleet retire {old[:8]}`.",
            )
        )

    def _start_comparison(self, cause: str, **changes: Any) -> None:
        changes |= self._after_a_restore()
        self._rewind(last_sent="", compare_again=_next_comparison(), **changes)
        self._notices.append(
            Notice("upload", f"{cause}, so whatever the fleet store lacks is sent again.")
        )
        self._notices += orders.lost_orders(self._local, self._fleet)

    def _heartbeat(self, state: PushState) -> Heartbeat:
        seen, database = self._fleet.now(), self._fleet.connection.database
        return Heartbeat(
            store_id=self._local.value(STORE_ID) or "",
            host=self._machine.host,
            person=self._settings.person,
            machine_id=self._machine.machine_id,
            version=__version__,
            seen=seen,
            silent_after_hours=database.silent_after // timedelta(hours=1),
            token=state.next_token,
            backlog=self._local.outbox.count(state.cursor),
            refused=state.refused,
            bad_lines=self._local.count_problems(),
            problem=state.refusal_notice if state.refusals else state.problem,
            problem_ts=seen if state.refusals else state.problem_ts,
            user=database.user,
            share=self._settings.share,
            ephemeral=self._settings.is_ephemeral,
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


def push(settings: Settings, machine: Machine, progress: Progress, options: Options) -> PushOutcome:
    """Send what is new to the fleet store."""
    try:
        database = settings.database()
    except ConfigError as error:
        return PushOutcome(failure=str(error), needs_repair=True)
    if not database:
        return PushOutcome()
    dirs, pushed = settings.dirs, PushOutcome()
    with locked(dirs.push_lock, progress.waiting), open_store(dirs.store, create=True) as local:
        if options.compare:
            local.set_push_state(local.push_state().rewound(must_withdraw=True))
        try:
            _connect_and_push(settings, database, machine, local, progress, options, pushed)
        except FleetError as error:
            pushed.failure, pushed.needs_repair = (
                str(error),
                not isinstance(error, UnreachableError),
            )
            CircuitBreaker(dirs).record(error)
            failed = {"failure": str(error), "problem": str(error)}
            now = times.stamp(times.now())
            local.set_push_state(structs.replace(local.push_state(), problem_ts=now, **failed))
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
    options: Options,
    pushed: PushOutcome,
) -> None:
    upgrade(local)

    def first(fleet: PersonsFleet) -> None:
        asks = _Push(local, fleet, settings, machine, []).first_asks()
        fleet.connection.together(asks)

    with open_fleet(database, _TIMEOUTS, set_up=True, first=[first]) as fleet:
        if options.compare:
            opening.require_links(fleet, set_up=True)
        try:
            _Push(local, fleet, settings, machine, pushed.notices).run(progress, options)
        finally:
            pushed.sent = fleet.own.changed + fleet.shared.changed
        pushed.fleet = fleet
