"""What of the outbox may leave this machine."""

from khipumaq.config import Settings
from khipumaq.model import Batch, Origin
from khipumaq.selection import Selection
from khipumaq.sources.fields import derived_key
from khipumaq.store.sqlite import SqliteStore


class Outgoing:
    def __init__(self, local: SqliteStore, settings: Settings) -> None:
        self._local, self._settings = local, settings
        self._local_only = Selection(settings.local_only, settings)

    @property
    def fingerprint(self) -> str:
        """Changes when something that was held back may have to be sent."""
        return derived_key(*self._settings.local_only)

    def allowed(self, batch: Batch) -> Batch:
        """The batch without what is to stay on this machine."""
        if not self._settings.local_only:
            return batch
        may_go = self._may_go
        chains = {c.id: c for c in batch.chains if may_go(c.origin, *c.session_ids)}
        return Batch(
            episodes=[e for e in batch.episodes if may_go(e.origin, e.session_id)],
            members=[m for m in batch.members if may_go(None, m.session_id)],
            sessions=[session for session in batch.sessions if may_go(session.origin)],
            chains=list(chains.values()),
            chunks=[chunk for chunk in batch.chunks if chunk.chain in chains],
            tombstones=batch.tombstones,
            cards=[card for card in batch.cards if may_go(card.origin, card.session_id)],
        )

    def _may_go(self, origin: Origin | None, *session_ids: str) -> bool:
        # A subagent that ran in another folder stays with its session.
        origins = [session.origin for session in map(self._local.session, session_ids) if session]
        return not any(map(self._local_only.covers, filter(None, [origin, *origins])))
