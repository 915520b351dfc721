"""Reads the profiles of sessions into a space."""

from collections.abc import Mapping, Sequence

from khipumaq.config import Settings
from khipumaq.insight import profile
from khipumaq.insight.profile import Profile
from khipumaq.insight.space import Space
from khipumaq.model import Session
from khipumaq.notices import Notice
from khipumaq.semantic import model_name
from khipumaq.store.cards import PROFILE, unpacked
from khipumaq.store.protocol import Filter, Readable
from khipumaq.store.terms import Analyzer
from khipumaq.text import counted

# So many sessions that have no profile yet are read on the spot.
_READ_AT_ONCE = 50


def gather(
    store: Readable,
    settings: Settings,
    sessions: Sequence[Session],
    where: Filter,
    weights: Mapping[str, float],
) -> tuple[Space, list[Notice]]:
    """With a row for each session, in order, and notices of what it lacks."""
    ids = [session.session_id for session in sessions]
    # This spares the fleet store from sending what this machine has.
    store.stamps(PROFILE, where)
    profiles = {card.id: data for card, data in unpacked(store.cards(PROFILE, ids), Profile)}
    missing, analyzer = [each for each in ids if each not in profiles], Analyzer()
    for session_id in missing[:_READ_AT_ONCE]:
        profiles[session_id] = profile.read_profile(store, session_id, analyzer)
    notices = []
    if left_out := missing[_READ_AT_ONCE:]:
        notices.append(
            Notice(
                "incomplete",
                f"{counted(len(left_out), 'session')} cannot be compared yet. Run `khipumaq sweep`"
                " on the machines that have them.",
            )
        )
    meanings = None
    if settings.semantic:
        from khipumaq.semantic.vectors import session_meanings

        meanings = session_meanings(store, model_name(settings), ids)
        if lacking := int((~meanings.any(axis=1)).sum()):
            notices.append(
                Notice(
                    "incomplete",
                    f"Of {counted(len(ids), 'session')}, {lacking:,} had no vectors yet, so only"
                    " their words were compared.",
                )
            )
    return Space([profiles.pop(each, {}) for each in ids], weights, meanings), notices
