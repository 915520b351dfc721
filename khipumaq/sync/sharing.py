"""Keeps the team's copy of a person's records to what `share` names.

A machine shares the sessions that it holds, since only it knows every folder that they went to.
It withdraws a project whichever machine shared it, since that one may never be back. Those that
still list the project then share their sessions again.
"""

from collections.abc import Sequence
from datetime import datetime
from functools import cached_property, partial

from msgspec import structs

from khipumaq.config import Settings
from khipumaq.config.entries import EVERY_PROJECT, is_to_share
from khipumaq.fleet.moving import copy_sessions
from khipumaq.fleet.status import is_silent
from khipumaq.forget.choosing import sessions_of
from khipumaq.model import NOTE, Batch, Card, Origin, Session, derived_key
from khipumaq.privacy import Unshared
from khipumaq.store.arango import PersonsFleet
from khipumaq.store.arango.connection import Ask
from khipumaq.store.local import STORE_ID, Terms
from khipumaq.store.protocol import EVERYTHING
from khipumaq.store.sqlite import SqliteStore
from khipumaq.sync.outgoing import Outgoing
from khipumaq.sync.quoting import Quoting
from khipumaq.system.machine import Machine


class Sharing:
    def __init__(
        self, local: SqliteStore, fleet: PersonsFleet, settings: Settings, machine: Machine
    ) -> None:
        self._local, self._fleet, self._settings, self._machine = local, fleet, settings, machine
        self._rules = Unshared(settings, local)
        self._outgoing = Outgoing(local, self._rules)
        # Each session that has been looked at, with the number of episodes that it had then.
        self._judged: set[tuple[str, int]] = set()
        self._has_followed = False

    @property
    def fingerprint(self) -> str:
        """Changes when the team is to read more or less. It is empty while nothing is shared."""
        if EVERY_PROJECT not in self._settings.share:
            return self._rules.fingerprint
        return derived_key(self._rules.fingerprint, *map("/".join, sorted(self._left_behind)))

    def quoting(self, batch: Batch, history: Sequence[Terms]) -> tuple[str, ...]:
        """Keep out the batch's sessions that may quote private text. Returns all that are known."""
        known, judge = self._rules.quoting, Quoting(self._local, self._settings, history)
        for session in self._begun_shared(batch):
            state = session.session_id, len(self._local.members(session.session_id))
            if state not in self._judged and judge.may_quote(session):
                known.add(session.session_id)
            self._judged.add(state)
        return tuple(sorted(known))

    def forget_quoting(self) -> None:
        self._rules.quoting.clear()

    def allowed(self, batch: Batch) -> Batch:
        """Return what the team may read of a stretch of the outbox."""
        shared = self._outgoing.allowed(batch) if self._settings.share else Batch()
        return structs.replace(shared, tombstones=[])

    def changed_notes(self, batch: Batch) -> list[Card]:
        """Return the notes that were superseded or forgotten here, and that the team can read.

        Another of the person's machines may have shared them.
        """
        changed = {c.id: c for c in batch.cards if c.kind == NOTE and c.version > 1}
        return [changed[card.id] for card in self._fleet.shared.cards(NOTE, list(changed))]

    def asks(self, batch: Batch) -> list[Ask]:
        """Return what `has_sent_too_much` asks."""
        return [partial(self._fleet.shared.members, each) for each in self._cut_short(batch)]

    def has_sent_too_much(self, batch: Batch) -> bool:
        """Whether the team can read turns that this batch has made private.

        A subagent's transcript may show only later where the session had gone.
        """
        return any(
            {member.key for member in self._fleet.shared.members(each)}
            - self._outgoing.allowed_keys(each)
            for each in self._cut_short(batch)
        )

    def _cut_short(self, batch: Batch) -> list[str]:
        sessions = () if self._has_followed else self._begun_shared(batch)
        return list(filter(self._outgoing.is_cut_short, (each.session_id for each in sessions)))

    def _begun_shared(self, batch: Batch) -> list[Session]:
        named = sorted(batch.session_ids()) if self._settings.share else ()
        sessions, rules = filter(None, map(self._local.session, named)), self._rules
        return [s for s in sessions if rules.names(s.origin.start) and not rules.keeps_whole(s)]

    def follow(self, before: Sequence[str]) -> None:
        """Withdraw what is no longer shared: this machine's, and all that `before` named.

        A session that is shared in part goes whole, and the outbox then brings that part again.
        """
        self._has_followed = True
        shared, local, home = self._fleet.shared, self._local, self._settings.dirs.home
        of_others: list[Origin] = []

        def must_go(origin: Origin, began: str, is_held: object) -> bool:
            if self._may_stay(origin, began):
                return False
            if is_held and self._is_here(origin):
                return True
            if was_listed := is_to_share(origin.start, before, home):
                of_others.append(origin)
            return was_listed

        sessions = {name: session for name, (session, _) in sessions_of(shared).items()}
        going = {i for i, s in sessions.items() if must_go(s.origin, s.started, local.session(i))}
        chains, notes = shared.chains(), local.card_versions(NOTE, EVERYTHING)
        # Another machine may have sent the session first.
        own = (chain for chain in chains if self._is_here(chain.origin) and local.chain(chain.id))
        going.update(filter(self._outgoing.is_cut_short, (i for c in own for i in c.session_ids)))
        loose = (chain for chain in chains if sessions.keys().isdisjoint(chain.session_ids))
        cards = shared.all_cards(NOTE, EVERYTHING)
        records = Batch(
            cards=[card for card in cards if must_go(card.origin, card.ts, card.id in notes)],
            chains=[chain for chain in loose if must_go(chain.origin, "", local.chain(chain.id))],
        )
        # Before, in case this is cut off, and after, in case one of them sweeps meanwhile.
        tell_the_others = self._overrule_the_others if of_others else bool
        tell_the_others()
        shared.withdraw(sorted(going))
        shared.withdraw_records(records)
        shared.remove_unused_origins()
        tell_the_others()
        if EVERY_PROJECT in self._settings.share:
            self._share_what_was_left_behind()

    def _overrule_the_others(self) -> None:
        now = self._fleet.now()
        for beat in self._fleet.own_heartbeats():
            if beat.share and beat.store_id != self._local.value(STORE_ID):
                self._fleet.change_heartbeat(
                    beat.store_id, lambda stored: stored and structs.replace(stored, overruled=now)
                )

    def _share_what_was_left_behind(self) -> None:
        """Share what the team could read before the upgrade, and no machine can speak for."""
        own, upgraded = self._fleet.own, self._upgraded

        def is_left(origin: Origin) -> bool:
            machine = origin.host, origin.machine_id
            return machine in self._left_behind or (origin.imported and machine not in upgraded)

        def is_wanted(origin: Origin, began: str) -> bool:
            return is_left(origin) and self._may_stay(origin, began)

        sessions = sessions_of(own).values()
        names = [s.session_id for s, _ in sessions if is_wanted(s.origin, s.started)]
        copy_sessions(own, self._fleet.shared, names, is_left)
        notes = own.all_cards(NOTE, EVERYTHING)
        self._fleet.shared.put(Batch(cards=[c for c in notes if is_wanted(c.origin, c.ts)]))

    def _may_stay(self, origin: Origin, began: str) -> bool:
        return not (self._rules.is_local_only(origin) or self._rules.is_too_early(began))

    def _is_here(self, origin: Origin) -> bool:
        return (origin.host, origin.machine_id) == self._machine

    @cached_property
    def _upgraded(self) -> set[tuple[str, ...]]:
        """A heartbeat of 0.2.0 names no login."""
        beats = (beat for beat in self._fleet.own_heartbeats() if beat.user)
        return {self._machine, *((beat.host, beat.machine_id) for beat in beats)}

    @cached_property
    def _left_behind(self) -> set[tuple[str, str]]:
        now, beats = datetime.fromisoformat(self._fleet.now()), self._fleet.own_heartbeats()
        absent = (beat for beat in beats if beat.retired or is_silent(beat, now))
        return {(beat.host, beat.machine_id) for beat in absent} - self._upgraded
