"""What of the outbox may leave this machine, or reach the team, masked by today's rules.

A session is shared up to its first turn in a folder that stays here: the episodes before that
turn, and as many of its chains' first chunks as hold nothing later.
"""

from collections.abc import Iterable
from functools import cached_property, lru_cache

from msgspec import structs

from khipumaq.clients.scrub import Scrubber
from khipumaq.clients.table import has_parser, new_parser
from khipumaq.clients.titles import TITLE_LENGTH
from khipumaq.config import Settings
from khipumaq.forget.pending import change_masked, masked_sessions
from khipumaq.forget.replacing import Redaction, redacted_records
from khipumaq.ingest import rewriting
from khipumaq.ingest.families import families
from khipumaq.ingest.replay import feed
from khipumaq.model import NOTE, Batch, Card, Chain, Chunk, Episode, Member, Session, TitleRank
from khipumaq.privacy import Privacy
from khipumaq.redaction import Redactor
from khipumaq.redaction.masking import masked_card, masked_episode, masked_origin, masked_session
from khipumaq.store import archive
from khipumaq.store.sqlite import SqliteStore
from khipumaq.text import one_line

_FAMILIES_KEPT = 8
# Sorts after every time.
_NEVER = "9999"


class Outgoing:
    def __init__(self, local: SqliteStore, privacy: Privacy) -> None:
        self._local, self._privacy = local, privacy
        self._chains: dict[tuple[Chain, str], Chain | None] = {}

    @property
    def fingerprint(self) -> str:
        """Changes when something that was held back may have to be sent."""
        return self._privacy.fingerprint

    def is_cut_short(self, session_id: str) -> bool:
        """Whether some of a session stays here. The fleet store may have been sent more before."""
        session = self._local.session(session_id) if self._privacy.has_entries else None
        return session is not None and self._stays(session)

    def allowed_keys(self, session_id: str) -> set[str]:
        """Return the episodes that may go, of a session that is cut short."""
        session = self._local.session(session_id)
        return set(self._shared_episodes(session)) if session else set()

    def _stays(self, session: Session) -> bool:
        privacy = self._privacy
        return privacy.is_local_only(session.origin) or privacy.keeps_whole(session)

    def allowed(self, batch: Batch) -> Batch:
        """Return the batch without what is to stay on this machine."""
        if self._privacy.has_entries:
            batch = self._shared(batch)
        return Batch(
            episodes=[_without_places(episode) for episode in batch.episodes],
            members=batch.members,
            sessions=[
                structs.replace(session, origin=session.origin.without_places(), visits=())
                for session in batch.sessions
            ],
            chains=batch.chains,
            chunks=batch.chunks,
            tombstones=batch.tombstones,
            cards=[structs.replace(c, origin=c.origin.without_places()) for c in batch.cards],
        )

    def _shared(self, batch: Batch) -> Batch:
        privacy = self._privacy
        # For each session that is cut short, the episodes that are shared.
        shared = {
            session.session_id: self._shared_episodes(session)
            for session in filter(None, map(self._local.session, batch.session_ids()))
            if self._stays(session)
        }

        def may_go(record: Episode | Member) -> bool:
            return record.session_id not in shared or record.key in shared[record.session_id]

        parts = (self._shared_part(chain, shared) for chain in batch.chains)
        chains = {chain.id: chain for chain in parts if chain}
        return Batch(
            episodes=[
                e for e in batch.episodes if may_go(e) and not privacy.is_local_only(e.origin)
            ],
            members=list(filter(may_go, batch.members)),
            sessions=[
                _described_by(s, shared[s.session_id].values()) if s.session_id in shared else s
                for s in batch.sessions
                if shared.get(s.session_id, True)
            ],
            chains=list(chains.values()),
            chunks=[
                c for c in batch.chunks if c.chain in chains and c.number < chains[c.chain].chunks
            ],
            tombstones=batch.tombstones,
            cards=[
                card
                for card in batch.cards
                if card.session_id not in shared
                and not (privacy.is_local_only(card.origin) or privacy.is_too_early(card.ts))
            ],
        )

    def _shared_episodes(self, session: Session) -> dict[str, Episode]:
        if self._stays(structs.replace(session, origin=session.origin.without_places())):
            return {}
        episodes = self._local.get([each.key for each in self._local.members(session.session_id)])
        return {key: e for key, e in episodes.items() if not self._privacy.is_local_only(e.origin)}

    def _shared_part(self, chain: Chain, shared: dict[str, dict[str, Episode]]) -> Chain | None:
        if self._privacy.is_local_only(chain.origin) or self._may_be_too_early(chain):
            return None
        if not (cut_short := [each for each in chain.session_ids if each in shared]):
            return self._shared_import(chain) if self._is_only_import(chain) else chain
        if not has_parser(chain) or not all(shared[each] for each in cut_short):
            return None
        sessions = filter(None, map(self._local.session, cut_short))
        visits = (visit for session in sessions for visit in session.visits)
        until = min((v.since for v in visits if self._privacy.keeps_here(v.place)), default="")
        return self._part_until(chain, until)

    def _may_be_too_early(self, chain: Chain) -> bool:
        """Whether there is a time to mind, and no session to tell when the chain began."""
        return self._privacy.is_too_early("") and not any(
            map(self._local.session, chain.session_ids)
        )

    def _is_only_import(self, chain: Chain) -> bool:
        """Whether it may have no session to be judged by, since all its turns have given way."""
        has_session = any(map(self._local.session, chain.session_ids))
        return not has_session and has_parser(chain) and new_parser(chain).may_import

    def _shared_import(self, chain: Chain) -> Chain | None:
        inherited = (place for each in chain.session_ids for place in self._local.left_out(each))
        is_private = any(map(self._privacy.keeps_here, inherited))
        return None if is_private else self._part_until(chain, _NEVER)

    def _part_until(self, chain: Chain, until: str) -> Chain | None:
        if (chain, until) not in self._chains:
            self._chains[chain, until] = self._first_chunks(chain, until)
        return self._chains[chain, until]

    def _first_chunks(self, chain: Chain, until: str) -> Chain | None:
        """Return the chain as it was before the first chunk with anything that stays here."""
        parser, part = new_parser(chain), None
        for count, chunk in enumerate(self._local.chunks(chain.id), 1):
            if chunk.number != count - 1 or (plain := archive.unpack(chunk)) is None:
                break
            feed(parser, plain)
            keys = [each.key for each in parser.harvest(chain.origin, open_end=True).episodes]
            stored = self._local.get(keys).values()
            if (
                parser.ts > until
                or any(self._privacy.keeps_here(visit.place) for visit in parser.trail.visits)
                or any(self._privacy.is_local_only(episode.origin) for episode in stored)
            ):
                break
            if count == chain.chunks:
                return chain
            # The file's time would tell when the session ended.
            part = structs.replace(
                chain,
                chunks=count,
                session_ids=tuple(parser.session_ids),
                modified=min(chain.modified, until),
            )
        return part


def _described_by(session: Session, shared: Iterable[Episode]) -> Session:
    """Return the session with the title, end and branch that these episodes alone give it."""
    episodes = sorted(shared, key=lambda episode: episode.ts)
    own = [episode for episode in episodes if not episode.subagent] or episodes
    prompt = next(filter(None, (episode.user_message for episode in own)), "")
    return structs.replace(
        session,
        ended=episodes[-1].ts,
        title=one_line(prompt, TITLE_LENGTH),
        # The lowest, so that it never stands in the way of the real one.
        title_rank=TitleRank.BRIEF,
        branch=own[-1].branch,
        usage=(),
    )


def _without_places(episode: Episode) -> Episode:
    origin = episode.origin.without_places()
    return episode if origin is episode.origin else structs.replace(episode, origin=origin)


class Mask:
    """Applies today's redaction rules to what is uploaded.

    Where a session's lines change, its episodes and title are made from the masked lines.
    """

    def __init__(self, local: SqliteStore, settings: Settings, after: int = 0) -> None:
        """Mask the records that were written after this sequence number."""
        self._local, self._settings, self._after = local, settings, after
        self._masked = masked_sessions(local)
        self._redacted = lru_cache(maxsize=_FAMILIES_KEPT)(self._redact)

    @cached_property
    def redactor(self) -> Redactor:
        return Redactor(self._settings)

    def batch(self, batch: Batch) -> Batch:
        chains = {chain.id: chain for chain in batch.chains}
        episodes = list(map(self._own_episode, batch.episodes))
        for old, new in zip(batch.episodes, episodes, strict=True):
            self._masked.update([old.session_id] if new != old else [])
        return structs.replace(
            batch,
            episodes=episodes,
            sessions=list(map(self._own_session, batch.sessions)),
            chains=list(map(self.chain, batch.chains)),
            chunks=[self._own_chunk(chains[chunk.chain], chunk) for chunk in batch.chunks],
            cards=[self.card(card) for card in batch.cards if card.session_id not in self._masked],
        )

    def episode(self, episode: Episode) -> Episode:
        return masked_episode(episode, self.redactor)

    def card(self, card: Card) -> Card:
        if card.kind != NOTE:
            return masked_card(card, self.redactor)
        from khipumaq.notes.notes import redacted_note

        return redacted_note(card, self.redactor)

    def chain(self, chain: Chain) -> Chain:
        return structs.replace(chain, origin=masked_origin(chain.origin, self.redactor))

    def lines(self, chunk: Chunk) -> bytes:
        """Return the chunk's lines, masked. Nothing if it is damaged."""
        return rewriting.scrubbed(archive.unpack(chunk) or b"", Scrubber(self.redactor))

    def save(self) -> None:
        """Remember which sessions were masked, for the cards that a later push meets."""
        change_masked(self._local, self._masked.union)

    def _own_episode(self, episode: Episode) -> Episode:
        made = self._records(episode.session_id).episodes
        same = next((e for e in made if (e.key, e.version) == (episode.key, episode.version)), None)
        return self.episode(structs.replace(same, origin=episode.origin) if same else episode)

    def _own_session(self, session: Session) -> Session:
        stored = self._local.session(session.session_id)
        for made in self._records(session.session_id).sessions:
            # One that turned local-only is sent with an earlier title.
            if stored and (made.session_id, stored.title) == (session.session_id, session.title):
                session = structs.replace(session, title=made.title)
        return masked_session(session, self.redactor)

    def _own_chunk(self, chain: Chain, chunk: Chunk) -> Chunk:
        made = (each for i in chain.session_ids[-1:] for each in self._records(i).chunks)
        return next((c for c in made if (c.chain, c.number) == (chain.id, chunk.number)), chunk)

    def _records(self, session_id: str) -> Batch:
        """Return the records of the session's family that masking its lines changes."""
        return self._redacted(first) if (first := self._first_of.get(session_id)) else Batch()

    def _redact(self, first: str) -> Batch:
        (family,) = families(self._local, [first])
        return redacted_records(self._local, family, Redaction(self.redactor, ""))[0]

    @cached_property
    def _first_of(self) -> dict[str, str]:
        """Return for each session with lines to mask the first session of its family."""
        changing: set[str] = set()
        scrubber = Scrubber(self.redactor)
        for chunk in self._local.chunks_after(self._after):
            plain = archive.unpack(chunk) or b""
            if rewriting.scrubbed(plain, scrubber) != plain and (
                chain := self._local.chain(chunk.chain)
            ):
                changing.update(chain.session_ids)
        found = (family.session_ids for family in families(self._local, changing))
        return {each: ids[0] for ids in found for each in ids}
