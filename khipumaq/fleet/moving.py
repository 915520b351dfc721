"""Copies sessions from one collection of the fleet store to another."""

from collections.abc import Callable, Sequence

from khipumaq.model import Batch, Chain, Origin
from khipumaq.slices import slices
from khipumaq.store.arango import ArangoStore

_SESSIONS_AT_ONCE = 20
_EPISODES_PER_PUT = 500
_CHUNK_BYTES_PER_PUT = 2**21


def copy_sessions(
    source: ArangoStore,
    target: ArangoStore,
    session_ids: Sequence[str],
    is_wanted: Callable[[Origin], bool],
) -> None:
    """Copy what came from the wanted origins, by the rules for any batch. It can be repeated."""
    for some in slices(session_ids, _SESSIONS_AT_ONCE):
        found = source.workspace().records_of(some)
        episodes = [episode for episode in found.episodes if is_wanted(episode.origin)]
        chains = [chain for chain in found.chains if is_wanted(chain.origin)]
        # A fork's earlier episodes are its parent's, which may be in another of these rounds.
        inherited = {member.key for member in found.members} - {e.key for e in found.episodes}
        episodes += (e for e in source.get(sorted(inherited)).values() if is_wanted(e.origin))
        keys = {episode.key for episode in episodes}
        members = [member for member in found.members if member.key in keys]
        named = {m.session_id for m in members}.union(*(chain.session_ids for chain in chains))
        for part in slices(episodes, _EPISODES_PER_PUT):
            target.put(Batch(episodes=list(part)))
        sessions = [s for s in found.sessions if s.session_id in named or is_wanted(s.origin)]
        cards = [card for card in found.cards if is_wanted(card.origin)]
        target.put(Batch(members=members, sessions=sessions, cards=cards))
        copy_chains(source, target, chains)


def copy_chains(source: ArangoStore, target: ArangoStore, chains: Sequence[Chain]) -> None:
    batch, size = Batch(), 0
    for chain in chains:
        batch.chains.append(chain)
        for chunk in source.chunks(chain.id):
            batch.chunks.append(chunk)
            if (size := size + len(chunk.data)) > _CHUNK_BYTES_PER_PUT:
                target.put(batch)
                batch, size = Batch(chains=[chain]), 0
    target.put(batch)
