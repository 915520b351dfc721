"""One push: batch after batch, each followed by a heartbeat with a fresh token.

The cursor moves only with a token. So a database that has this machine's latest token has all
that is behind the cursor, and one with another token is compared: the outbox is gone through
from its start, and only what the database lacks is sent.
"""

import uuid
from contextlib import suppress
from datetime import timedelta
from typing import Any

from msgspec import structs

from khipumaq import __version__
from khipumaq.config import Settings
from khipumaq.errors import AwayError
from khipumaq.ingest.job import Progress
from khipumaq.ingest.machine import Machine
from khipumaq.model import Batch
from khipumaq.selection import Selection
from khipumaq.sources.fields import derived_key
from khipumaq.store.arango import ArangoStore, RefusedError, health
from khipumaq.store.heartbeat import Heartbeat, Token
from khipumaq.store.local import STORE_ID, Owed
from khipumaq.store.sqlite import SqliteStore

BATCH_BYTES = 2 * 2**20
_MAX_COMPARISONS = 3


class _TokenChangedError(Exception):
    """The fleet store is not as this machine left it."""


class Courier:
    def __init__(
        self,
        local: SqliteStore,
        fleet: ArangoStore,
        settings: Settings,
        machine: Machine,
        notices: list[str],
    ) -> None:
        self._local, self._fleet, self._notices = local, fleet, notices
        self._settings, self._machine = settings, machine
        self._local_only = Selection(settings.local_only, settings)
        self._state = local.push_state()

    def deliver(self, progress: Progress) -> None:
        if not self._state.next_token.nonce:
            self._save(next_token=_token_after(self._state.token))
        # Projects that are no longer local-only are behind the cursor.
        if (local_only := derived_key(*self._settings.local_only)) != self._state.local_only:
            self._save(cursor=0, owed=(), local_only=local_only)
        for _ in range(_MAX_COMPARISONS):
            with suppress(_TokenChangedError):
                self._send_all(progress)
                return
        raise AwayError("The fleet store keeps changing under this machine. Sweep again later.")

    def _send_all(self, progress: Progress) -> None:
        # First, so that a restore during the first batch cannot bring back the token it expects.
        self._leave_heartbeat(failure="")
        witness = self._state.witness
        if witness and not self._fleet.get([witness]):
            self._start_comparison("The fleet store has lost records of this machine")
        outbox = self._local.outbox
        # What was forgotten must not wait for all that is older.
        if tombstones := outbox.tombstones(self._state.cursor):
            with suppress(RefusedError):
                self._fleet.put(Batch(tombstones=tombstones))
        self._repay()
        backlog = outbox.count(self._state.cursor)
        progress.start(backlog)
        while (last := outbox.end_of_batch(self._state.cursor, BATCH_BYTES)) > self._state.cursor:
            batch = self._batch(self._state.cursor, last)
            owed = self._state.owed + self._put(batch, self._state.cursor, last)
            self._leave_heartbeat(cursor=last, owed=owed, witness=self._witness(batch))
            progress.advance(backlog - (backlog := outbox.count(last)))

    def _repay(self) -> None:
        """Offer again what was refused. The rest of those stretches is there, and is not sent."""
        stretches = [(o.after, o.last) for o in self._state.owed if o.last <= self._state.cursor]
        owed = tuple(o for ends in stretches for o in self._put(self._batch(*ends), *ends))
        if self._state.owed:
            self._leave_heartbeat(owed=owed)

    def _batch(self, after: int, last: int) -> Batch:
        is_private = self._local_only.covers
        with self._local.snapshot():
            batch = self._local.outbox.between(after, last)
            if not self._settings.local_only:
                return batch
            sessions = map(self._local.session, {member.session_id for member in batch.members})
            shared = {s.session_id for s in sessions if s and not is_private(s.origin)}
        chains = {chain.id: chain for chain in batch.chains if not is_private(chain.origin)}
        return Batch(
            episodes=[episode for episode in batch.episodes if not is_private(episode.origin)],
            members=[member for member in batch.members if member.session_id in shared],
            sessions=[session for session in batch.sessions if not is_private(session.origin)],
            chains=list(chains.values()),
            chunks=[chunk for chunk in batch.chunks if chunk.chain in chains],
            tombstones=batch.tombstones,
        )

    def _put(self, batch: Batch, after: int, last: int) -> tuple[Owed, ...]:
        # A clone, or this store before it was restored, may have continued a chain differently.
        for chain_id in self._fleet.diverged(batch.chunks):
            self._local.rename_chain(chain_id)
            batch.chains = [chain for chain in batch.chains if chain.id != chain_id]
            batch.chunks = [chunk for chunk in batch.chunks if chunk.chain != chain_id]
        try:
            self._fleet.put(batch)
        except RefusedError as error:
            return (Owed(after, last, len(error.reasons), error.reasons[0]),)
        return ()

    def _witness(self, batch: Batch) -> str:
        candidates = [episode.key for episode in batch.episodes[-1:]]
        if batch.tombstones:
            candidates.append(self._state.witness)
        elif not candidates:
            return self._state.witness
        return next(iter(self._fleet.get(candidates)), "")

    def _leave_heartbeat(self, **progress: Any) -> None:
        """Record the progress, here and there, if the token there is still this machine's."""
        heartbeat = self._heartbeat(**progress)
        found: list[Heartbeat | None] = []

        def renewed(stored: Heartbeat | None) -> Heartbeat | None:
            found.append(stored)
            return heartbeat if self._state.expects(stored) else None

        if health.change_heartbeat(self._fleet, heartbeat.store_id, renewed):
            self._save(token=heartbeat.token, next_token=_token_after(heartbeat.token), **progress)
            return
        self._answer_to(found[-1].token if found[-1] else Token())
        raise _TokenChangedError

    def _answer_to(self, token: Token) -> None:
        if token.generation < max(1, self._state.next_token.generation - 1):
            self._start_comparison("The fleet store was restored or replaced", token=token)
            return
        # It is no older than this store's own, so another copy of this store left it.
        self._start_comparison("This machine's store is a copy of another, or an earlier state")
        self._local.swap(STORE_ID, self._local.value(STORE_ID), uuid.uuid4().hex)
        self._save(token=Token(), next_token=_token_after(Token()))

    def _start_comparison(self, cause: str, **changes: Any) -> None:
        self._save(cursor=0, owed=(), witness="", **changes)
        self._notices.append(f"{cause}, so the two are compared and what the fleet lacks is sent.")

    def _heartbeat(self, **progress: Any) -> Heartbeat:
        state = structs.replace(self._state, **progress)
        seen = health.now(self._fleet.connection)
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
            problem=state.refusal_notice if state.owed else state.problem,
            problem_ts=seen if state.owed else state.problem_ts,
        )

    def _save(self, **changes: Any) -> None:
        self._state = structs.replace(self._state, **changes)
        self._local.set_push_state(self._state)


def _token_after(token: Token) -> Token:
    return Token(token.generation + 1, uuid.uuid4().hex)
