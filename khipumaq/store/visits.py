"""Gives each episode's origin all the folders that its session had worked in by then.

A parser sees one file. What a subagent, a fork's original or another file of the session did is
only known here, in whatever order the files arrive. Only a machine's own store does this.
"""

from collections.abc import Iterable, Iterator

from msgspec.structs import replace

from khipumaq.model import Batch, Episode, Place, Session, Visit, first_visits
from khipumaq.store import rules
from khipumaq.store.protocol import Written


def apply(batch: Batch, tables: rules.Tables) -> Written:
    """Put the batch, and spread what it says about folders."""
    named = {each.session_id for each in batch.sessions} | {m.session_id for m in batch.members}
    before = {session_id: tables.session(session_id) for session_id in named}
    written = rules.apply(batch, tables)
    touched = _touched(batch, written, tables)
    for session_id in sorted(named | touched.keys()):
        if not (stored := tables.session(session_id)):
            continue
        episodes = touched.get(session_id, [])
        session = _with_inherited(stored, episodes, tables)
        if session != stored:
            tables.set_session(session)
        old = before.get(session_id, stored)
        if old and (old.visits, old.origin.cwd) != (session.visits, session.origin.cwd):
            keys = (member.key for member in tables.members_of_session(session_id))
            episodes = list(filter(None, map(tables.episode, keys)))
        _add_to_episodes(session, episodes, tables)
    return written


def _touched(batch: Batch, written: Written, tables: rules.Tables) -> dict[str, list[Episode]]:
    """Return the batch's episodes as they are stored, by each session that has them."""
    added = set(written.added).difference(written.removed)
    sessions: dict[str, set[str]] = {}
    for member in batch.members:
        sessions.setdefault(member.key, set()).add(member.session_id)
    copies: dict[str, list[Episode]] = {}
    for episode in batch.episodes:
        copies.setdefault(episode.key, []).append(episode)
    touched: dict[str, list[Episode]] = {}
    for key, (first, *others) in copies.items():
        stored: Episode | None = first
        if others or key not in added:
            stored = tables.episode(key)
            sessions[key] = {member.session_id for member in tables.members_of_episode(key)}
        for session_id in sessions.get(key, ()) if stored else ():
            touched.setdefault(session_id, []).append(stored or first)
    return touched


def _with_inherited(session: Session, episodes: list[Episode], tables: rules.Tables) -> Session:
    """Add the places of the session that it was forked from, and of the episodes that it has."""
    found: list[Visit] = []
    for episode in episodes:
        origin = episode.origin
        if origin.current or origin.earlier or origin.cwd != session.origin.cwd:
            found += (Visit(place, episode.ts) for place in _places(episode))
    parent = tables.session(session.forked_from) if session.forked_from else None
    # A fork that copies nothing still knows all that was said before it.
    if parent:
        found.append(Visit(parent.origin.start, ""))
        found += (Visit(v.place, "") for v in parent.visits if v.since < session.started)
    known = [visit.place for visit in session.visits]
    new = (v for v in first_visits(*found) if not any(old.implies(v.place) for old in known))
    return session.with_visits(*new) if found else session


def _places(episode: Episode) -> Iterator[Place]:
    origin = episode.origin
    return (place for place in (origin.start, *origin.current, *origin.earlier) if place.cwd)


def _add_to_episodes(session: Session, episodes: Iterable[Episode], tables: rules.Tables) -> None:
    turns: dict[str, list[Episode]] = {}
    for episode in episodes:
        is_plain = not session.visits and episode.origin.cwd == session.origin.cwd
        if episode.session_id == session.session_id and not is_plain:
            turns.setdefault(episode.turn, []).append(episode)
    for turn in turns.values():
        ended = max(episode.ts for episode in turn)
        places = {visit.place for visit in session.visits if visit.since < ended}
        places.update([session.origin.start], *map(_places, turn))
        for episode in turn:
            if episode.origin.with_places(earlier=places) == episode.origin:
                continue
            if stored := tables.episode(episode.key):
                tables.remove_episode(stored)
                tables.add_episode(
                    replace(stored, origin=stored.origin.with_places(earlier=places))
                )
