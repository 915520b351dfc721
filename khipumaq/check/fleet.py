"""Compares the fleet's copy of each record that this machine has sent with this machine's own.

A copy may differ because another machine has more of the session. That is believed only where
the other machine's lines in the fleet's archive say the same.
"""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import cache
from typing import Any

from msgspec import structs

from khipumaq.check.local import Finding, Remedy, plain
from khipumaq.clients.table import has_parser
from khipumaq.config import Settings
from khipumaq.errors import DamagedError, StoreError, UnreachableError
from khipumaq.forget import orders
from khipumaq.forget.orders import pending_redactions
from khipumaq.ingest.replay import Replay
from khipumaq.ingest.rewriting import has_same_lines, replacements
from khipumaq.model import NOTE, Batch, Card, Chain, Episode, Origin, Session
from khipumaq.notices import Notice
from khipumaq.privacy import Privacy, Unshared
from khipumaq.progress import Progress
from khipumaq.redaction.masking import masked_session
from khipumaq.store import archive
from khipumaq.store.arango import PersonsFleet, documents
from khipumaq.store.arango.copies import Copies, Copy
from khipumaq.store.arango.documents import Kept, Kind
from khipumaq.store.rules import merge_episodes
from khipumaq.store.sqlite import SqliteStore, scratch_store
from khipumaq.sync.outgoing import Mask, Outgoing
from khipumaq.sync.push import BATCH_BYTES
from khipumaq.text import counted


class FleetCheck:
    """Compares the fleet store with this machine's, and changes neither.

    What is wrong is marked in `copies`, for a repair to remove.
    """

    def __init__(
        self,
        local: SqliteStore,
        fleet: PersonsFleet,
        theirs: SqliteStore,
        settings: Settings,
        for_team: bool = False,
    ) -> None:
        """Take `theirs`, an empty store, to hold the episodes parsed from other machines' lines.

        With `for_team` it is the team's copy that is compared.
        """
        self._local, self._whole, self._theirs, self._for_team = local, fleet, theirs, for_team
        self._fleet = fleet.shared if for_team else fleet.own
        self._outgoing = Outgoing(local, (Unshared if for_team else Privacy)(settings, local))
        self._mask = Mask(local, settings)
        self.copies = Copies(fleet.connection, self._fleet.space)
        self.notices, self.compared = list[Notice](), 0
        self._cursor = local.push_state().cursor
        self._waiting = local.outbox.waiting_sessions(self._cursor)
        self._waiting.update(local.redacted_sessions(self._cursor), self._to_redact())
        self._waiting.discard("")
        self._tombstoned = fleet.own.tombstoned()
        self._sent: set[str] = set()
        self._origins: set[Origin] = set()
        self._foreign: dict[str, list[Chain]] = {}
        self._replayed: set[str] = set()
        self._places: dict[str, dict[str, tuple[Any, ...]]] = {}
        self._shared = cache(self._fleet.shared)
        for chain in self._fleet.chains():
            if chain.chunks > len(local.digests(chain.id)):
                for session_id in chain.session_ids:
                    self._foreign.setdefault(session_id, []).append(chain)

    def run(self, progress: Progress) -> list[Finding]:
        outbox, after = self._local.outbox, 0
        findings: list[Finding] = []
        progress.start(self._cursor)
        while (last := min(outbox.end_of_batch(after, BATCH_BYTES), self._cursor)) > after:
            batch = self._mask.batch(self._outgoing.allowed(outbox.between(after, last)))
            findings += self._compare(batch)
            progress.advance(last - after)
            after = last
        findings += (*self._origins_kept(), *self._additions())
        findings += () if self._for_team else self._forgetting()
        if self._waiting:
            self.notices.append(
                Notice(
                    "fleet",
                    f"Not compared, since they have records yet to be sent:"
                    f" {counted(len(self._waiting), 'session')}. `khipumaq sweep` sends them.",
                )
            )
        return list(dict.fromkeys(findings))

    def _to_redact(self) -> Iterator[str]:
        """Yield the sessions and notes that the next sweep redacts, on the administrator's
        order.
        """
        for order in pending_redactions(self._local, self._whole.orders()):
            chain = self._local.chain(order.chain)
            yield from chain.session_ids if chain else [order.note_id]

    def _is_cut_short(self, *session_ids: str) -> bool:
        """Whether a session turned local-only part-way, when more of it may have been sent."""
        return any(map(self._outgoing.is_cut_short, session_ids))

    def _is_due(self, *session_ids: str) -> bool:
        return self._waiting.isdisjoint(session_ids) and self._tombstoned.isdisjoint(session_ids)

    def _compare(self, batch: Batch) -> Iterator[Finding]:
        self._sent.update(session.session_id for session in batch.sessions)
        episodes = [episode for episode in batch.episodes if self._is_due(episode.session_id)]
        self.compared += len(episodes)
        for episode, copy in self.copies.of(documents.EPISODE, episodes):
            if copy.record and episode in (copy.record, self._mask.episode(copy.record)):
                self._origins.add(copy.record.origin.without_file())
            elif not self._is_explained(episode, copy):
                self.copies.mark_for_removal(documents.REPLACEMENT.key(episode.key))
                name = f"episode {episode.key}"
                yield self._wrong(documents.EPISODE, episode, copy, name, episode.session_id)
        yield from self._sessions(batch)
        yield from self._archive(batch)
        cards = [card for card in batch.cards if self._is_due(card.session_id, card.id)]
        for card, theirs in self.copies.of(documents.CARD, cards):
            found = theirs.record
            is_note = found and card.kind == NOTE and found.version == card.version
            is_altered = found and is_note and not self._is_same_note(card, found)
            if not found or found.version < card.version or is_altered:
                name = f"{card.kind} {card.id}"
                yield self._wrong(documents.CARD, card, theirs, name, card.session_id)

    def _is_same_note(self, own: Card, found: Card) -> bool:
        """Whether two copies are one note. Its author's machine may have redacted it since."""
        if found.redacted > own.redacted and replacements(own.data, found.data):
            return True
        return own == structs.replace(self._mask.card(found), redacted=own.redacted)

    def _sessions(self, batch: Batch) -> Iterator[Finding]:
        sessions = [session for session in batch.sessions if self._is_due(session.session_id)]
        for session, copy in self.copies.of(documents.SESSION, sessions):
            # The session of an outline or an import gives way to the original's.
            is_copy = session.origin.imported or session.has_imports
            if is_copy and not copy.exists and self._is_outdone(session):
                continue
            is_merged = session.session_id in self._foreign or self._is_cut_short(
                session.session_id
            )
            found = copy.record and masked_session(copy.record, self._mask.redactor)
            stored = masked_session(
                self._local.session(session.session_id) or session, self._mask.redactor
            )
            if not found or not (
                is_merged or _listed(found) in (_listed(session), _listed(stored))
            ):
                name = f"session {session.session_id}"
                yield self._wrong(documents.SESSION, session, copy, name, session.session_id)
        members = [member for member in batch.members if self._is_due(member.session_id)]
        for member, place in self.copies.of(documents.MEMBER, members):
            if not place.record and (place.exists or not self._is_replaced(member.key)):
                name = f"place of the episode {member.key} in its session"
                yield self._wrong(documents.MEMBER, member, place, name, member.session_id)

    def _archive(self, batch: Batch) -> Iterator[Finding]:
        chains = {chain.id: chain for chain in batch.chains if self._is_due(*chain.session_ids)}
        for chain, copy in self.copies.of(documents.CHAIN, list(chains.values())):
            found = copy.record and self._mask.chain(copy.record)
            found = found and structs.replace(found, redacted=chain.redacted)
            is_ahead = (
                found and found.chunks >= chain.chunks and self._is_cut_short(*chain.session_ids)
            )
            if found != chain and not is_ahead and not (found and _continues(found, chain)):
                name = f"archive of {chain.origin.source_file}"
                yield self._wrong(documents.CHAIN, chain, copy, name, *chain.session_ids[-1:])
        chunks = [chunk for chunk in batch.chunks if chunk.chain in chains]
        for chunk, piece in self.copies.of(documents.CHUNK, chunks):
            # Another release of Zstandard may have packed it, or other rules redacted it.
            if not piece.record or not (
                piece.record == chunk
                or has_same_lines(archive.unpack(chunk) or b"", self._mask.lines(piece.record))
            ):
                chain = chains[chunk.chain]
                name = f"chunk {chunk.number} of {chain.origin.source_file}"
                yield self._wrong(documents.CHUNK, chunk, piece, name, *chain.session_ids[-1:])

    def _origins_kept(self) -> Iterator[Finding]:
        for origin, copy in self.copies.of(documents.ORIGIN, list(self._origins)):
            if not copy.record:
                name = f"entry of the project {origin.project}"
                yield self._wrong(documents.ORIGIN, origin, copy, name)

    def _additions(self) -> Iterator[Finding]:
        """Yield a finding for each episode that claims to be from this machine's files,
        and is not.
        """
        due = sorted(i for i in self._sent if self._is_due(i) and not self._is_cut_short(i))
        keys = {
            document_key: key
            for document_key, key in self.copies.episode_keys(due)
            if document_key != documents.EPISODE.key(key) or not self._local.has_episode(key)
        }
        own = {chain.origin.fingerprint() for chain in self._local.chains()}
        copies = self.copies.at(documents.EPISODE, list(keys))
        for (document_key, key), (_, found) in zip(keys.items(), copies, strict=True):
            if found and found.origin.fingerprint() not in own:
                continue
            # Another release, or another stemmer, may have written what cannot be read here.
            suspected = [found.session_id] if found else due
            if document_key != documents.EPISODE.key(key) or not self._read_theirs(
                *suspected, key=key
            ):
                self.copies.mark_for_removal(document_key)
                if found:
                    self.copies.mark_for_removal(documents.MEMBER.key(found.session_id, key))
                detail = f"The fleet store has an episode {key} that this machine never had."
                yield Finding(
                    "fleet", detail, Remedy.RESEND, found.session_id if found else "", key
                )

    def _forgetting(self) -> Iterator[Finding]:
        self.notices += orders.lost_orders(self._local, self._whole)
        if self._whole.may_give_orders():
            self.notices.append(
                Notice(
                    "fleet",
                    "This machine's login may order every machine to forget, and so may any agent"
                    " that reads its settings. Have the administrator run `khipumaq fleet add-user`"
                    " for it, or for a new one if it is the administrator's own.",
                )
            )
        ordered = {order.session_id for order in self._whole.orders()}
        for session_id in sorted(self._sent & self._tombstoned):
            if session_id in ordered:
                detail = f"The administrator has ordered the session {session_id} forgotten."
                yield Finding("fleet", detail, Remedy.FORGET, session_id)
            else:
                detail = (
                    f"Another machine has taken the session {session_id} out of the fleet store."
                    " Forget it here too, or send it again with `check --repair --reclaim`."
                )
                yield Finding("fleet", detail, Remedy.DECIDE, session_id)
        for tombstone in self._local.outbox.tombstones():
            session_id, sources = tombstone.session_id, tombstone.sources
            chains = self._foreign.get(session_id, ()) if session_id not in self._waiting else ()
            if any(sources is None or chain.origin.fingerprint() in sources for chain in chains):
                detail = f"The session {session_id} was forgotten, but the fleet store has it."
                yield Finding("fleet", detail, Remedy.RESEND, session_id)

    def _wrong(
        self, kind: Kind[Kept], own: Kept, copy: Copy[Kept], name: str, session_id: str = ""
    ) -> Finding:
        self.copies.mark_for_removal(kind.key_of(own))
        fate = "was changed in" if copy.exists else "is missing from"
        where = "the team's copy in " * self._for_team
        detail = f"The {name} {fate} {where}the fleet store."
        return Finding("fleet", detail, Remedy.RESEND, session_id, getattr(own, "key", ""))

    def _is_explained(self, own: Episode, copy: Copy[Episode]) -> bool:
        if not (found := copy.record):
            return not copy.exists and self._is_replaced(own.key)
        # It may have been sent before there was anything to mask.
        views = [own, *filter(None, [self._local.episode(own.key)])]
        if other := self._read_theirs(own.session_id, found.session_id, key=own.key):
            views += (other, merge_episodes(own, other), merge_episodes(other, own))
        elif not own.response and not found.response and self._is_replaced(own.key, by_theirs=True):
            # What is left of an open end once another machine's reply has taken its steps.
            return found.user_message == own.user_message and set(found.steps) <= set(own.steps)
        found, views = self._mask.episode(found), list(map(self._mask.episode, views))
        is_said = found.said in (view.said for view in views)
        return is_said and (_placed(found) in map(_placed, views) or self._was_first(found))

    def _was_first(self, found: Episode) -> bool:
        """Whether the machine named in the origin has this episode.

        Any that has it may have sent it first.
        """
        return any(
            self._places_in(chain).get(found.key) == _placed(found)
            for chain in self._foreign.get(found.session_id, ())
            if chain.origin.fingerprint() == found.origin.fingerprint() and has_parser(chain)
        )

    def _places_in(self, chain: Chain) -> dict[str, tuple[Any, ...]]:
        """Return where the lines of this chain alone put each of their episodes."""
        if chain.id not in self._places:
            with scratch_store() as store:
                replay = Replay(store, Progress())
                with suppress(DamagedError):
                    replay.read(chain, archive.chunks_of(self._fleet, chain))
                replay.finish()
                self._places[chain.id] = {each.key: _placed(each) for each in store.episodes()}
        return self._places[chain.id]

    def _is_replaced(self, key: str, by_theirs: bool = False) -> bool:
        """Whether this is an open end, outline or import, and another machine has sent more."""
        own = self._local.episode(key)
        if not own or (own.response and not (own.is_outline or own.stands_in_for)):
            return False
        if by_theirs:
            return self._theirs.replacement(key) is not None
        return bool(self._successors([key]))

    def _is_outdone(self, session: Session) -> bool:
        keys = [member.key for member in self._local.members(session.session_id)]
        return len(self._successors(keys)) == len(keys)

    def _successors(self, keys: Sequence[str]) -> list[Episode]:
        try:
            return [found for key, found in self._fleet.get(keys).items() if found.key != key]
        except UnreachableError:
            raise
        except StoreError:
            return []

    def _read_theirs(self, *session_ids: str, key: str) -> Episode | None:
        """Return the episode as other machines' lines have it, if they do."""
        replay = Replay(self._theirs, Progress())
        # A fork that goes on in mid-turn adds its steps to an episode of its parent.
        forks = [fork for parent, fork in self._shared(session_ids) if parent in session_ids]
        for chain in (c for each in (*session_ids, *forks) for c in self._foreign.get(each, ())):
            if chain.id not in self._replayed and has_parser(chain):
                self._replayed.add(chain.id)
                with suppress(DamagedError):
                    replay.read(chain, archive.chunks_of(self._fleet, chain))
        replay.finish()
        return self._theirs.episode(key)


def _placed(episode: Episode) -> tuple[Any, ...]:
    return episode.session_id, episode.ts, episode.subagent, plain(episode.origin)


def _listed(session: Session) -> tuple[Any, ...]:
    return session.title, session.started, session.ended, plain(session.origin)


def _continues(longer: Chain, chain: Chain) -> bool:
    """Whether `longer` continues the chain, as it may if a copy of this store went on with it."""
    has_sessions = set(longer.session_ids) >= set(chain.session_ids)
    return longer.chunks > chain.chunks and has_sessions and longer.origin == chain.origin
