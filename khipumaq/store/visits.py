"""Gives each episode's origin all the folders that its session had worked in by then.

A parser sees one file. What a subagent, a fork's original or another file of the session did is
only known here, in whatever order the files arrive. Only a machine's own store does this.

Of a record that was left out, the store has only a digest of its id, and its places encrypted with
that id. So nothing of an excluded project can be read without a copy of the record.
"""

import hashlib
from collections.abc import Iterable, Iterator
from typing import Protocol

import msgspec
from msgspec.structs import replace

from khipumaq.model import Batch, Episode, Origin, Place, Session, Visit, is_import_key, new_places
from khipumaq.store import rules
from khipumaq.store.protocol import Written


def digest(record_id: str) -> bytes:
    return hashlib.sha256(f"left out {record_id}".encode()).digest()[:16]


def sealed(record_id: str, places: tuple[Place, ...]) -> bytes:
    return _with_key(record_id, msgspec.msgpack.encode(places))


def unsealed(record_id: str, data: bytes) -> tuple[Place, ...]:
    return msgspec.msgpack.decode(_with_key(record_id, data), type=tuple[Place, ...])


def _with_key(record_id: str, data: bytes) -> bytes:
    key = hashlib.shake_256(record_id.encode()).digest(len(data))
    return bytes(a ^ b for a, b in zip(data, key, strict=True))


class Tables(rules.Tables, Protocol):
    def add_fork(self, parent_id: str, session_id: str) -> None: ...
    def forks_of(self, parent_id: str) -> list[str]: ...
    def add_left_out(self, record_id: str, places: tuple[Place, ...]) -> None: ...
    def has_left_out(self) -> bool: ...
    def left_out(self, record_id: str) -> tuple[Place, ...]: ...


def apply(batch: Batch, tables: Tables) -> Written:
    """Put the batch, and spread what it says about folders."""
    named = {each.session_id for each in batch.sessions} | {m.session_id for m in batch.members}
    before = {session_id: tables.session(session_id) for session_id in named}
    copies = _copies(batch, tables)
    imports = list(_imports(batch, tables))
    written = rules.apply(batch, tables)
    named.update(_inherit_from_originals(imports, tables))
    touched = _touched(copies, tables)
    for episode in _copies_of_left_out(batch, tables):
        for member in tables.members_of_episode(episode.key):
            touched.setdefault(member.session_id, []).append(episode)
    forks = (fork for record_id in batch.left_out for fork in tables.forks_of(record_id))
    waiting = sorted(named.union(touched, forks))
    while waiting:
        if not (stored := tables.session(session_id := waiting.pop())):
            continue
        if stored.forked_from:
            tables.add_fork(stored.forked_from, session_id)
        episodes = touched.pop(session_id, [])
        session = _with_inherited(stored, episodes, tables)
        if session != stored:
            tables.set_session(session)
        old = before.pop(session_id, stored)
        if not old or (old.visits, old.origin.cwd) != (session.visits, session.origin.cwd):
            waiting += tables.forks_of(session_id)
            if old:
                keys = (member.key for member in tables.members_of_session(session_id))
                episodes = list(filter(None, map(tables.episode, keys)))
        _add_to_episodes(session, episodes, tables)
    return written


def _copies(batch: Batch, tables: Tables) -> dict[str, list[Episode]]:
    """Return the batch's episodes by key, each after the stored one if there is one."""
    copies: dict[str, list[Episode]] = {}
    for episode in batch.episodes:
        if episode.key not in copies:
            copies[episode.key] = list(filter(None, [tables.episode(episode.key)]))
        copies[episode.key].append(episode)
    return copies


def _imports(batch: Batch, tables: Tables) -> Iterator[tuple[str, str]]:
    """Yield the session and the key of each imported episode that may give way in this batch."""
    for episode in batch.episodes:
        if episode.stands_in_for:
            yield episode.session_id, episode.key
        for key in filter(is_import_key, episode.replaces):
            yield from ((member.session_id, key) for member in tables.members_of_episode(key))


def _inherit_from_originals(imports: list[tuple[str, str]], tables: Tables) -> list[str]:
    """Note under each importing session's id the places of its original. Returns those that gained.

    The session itself is no place for them, since it has no record until it has turns of its own.
    """
    originals: set[tuple[str, str]] = set()
    for session_id, key in imports:
        current = rules.current_key(key, tables.has_episode, tables.replacement)
        if current and not is_import_key(current) and (original := tables.episode(current)):
            originals.add((session_id, original.session_id))
    gained = []
    for session_id, original_id in sorted(originals):
        known, source = tables.left_out(session_id), tables.session(original_id)
        if source and (new := list(new_places(known, (visit.place for visit in source.visits)))):
            tables.add_left_out(session_id, (*known, *new))
            gained.append(session_id)
    return gained


def _touched(copies: dict[str, list[Episode]], tables: Tables) -> dict[str, list[Episode]]:
    """Return those episodes as they are now stored, by each session that has them."""
    touched: dict[str, list[Episode]] = {}
    for key, same in copies.items():
        if episode := same[0] if len(same) == 1 else _united(key, same, tables):
            for member in tables.members_of_episode(key):
                touched.setdefault(member.session_id, []).append(episode)
    return touched


def _united(key: str, copies: list[Episode], tables: Tables) -> Episode | None:
    """Give a merged episode the places of its copies, except of a fork's that added nothing."""
    if not (stored := tables.episode(key)):
        return None
    origin, differ = stored.origin, any(copy.said != stored.said for copy in copies)
    for copy in copies:
        if differ or not copy.copied or copy.session_id == stored.session_id:
            origin = origin.with_places(copy.origin.current, _places(copy))
    return _set_origin(stored, origin, tables)


def _copies_of_left_out(batch: Batch, tables: Tables) -> Iterator[Episode]:
    """Give a fork's copy of a record that was left out its places, whichever was read first."""
    for record_id, places in batch.left_out.items():
        tables.add_left_out(record_id, places)
    if tables.has_left_out():
        for key in dict.fromkeys([*batch.left_out, *(episode.key for episode in batch.episodes)]):
            if (places := tables.left_out(key)) and (stored := tables.episode(key)):
                yield _set_origin(stored, stored.origin.with_places(places), tables)


def _set_origin(stored: Episode, origin: Origin, tables: Tables) -> Episode:
    if origin == stored.origin:
        return stored
    tables.remove_episode(stored)
    tables.add_episode(episode := replace(stored, origin=origin))
    return episode


def _with_inherited(session: Session, episodes: list[Episode], tables: Tables) -> Session:
    """Add the places of the session that it was forked or imported from, and of its episodes."""
    since: dict[Place, str] = {}
    for episode in sorted(episodes, key=lambda episode: episode.ts, reverse=True):
        origin = episode.origin
        if origin.current or origin.earlier or origin.cwd != session.origin.cwd:
            since |= dict.fromkeys(_places(episode), episode.ts)
    known = [visit.place for visit in session.visits]
    new = [
        Visit(place, since[place])
        for place in new_places(known, sorted(since, key=since.__getitem__))
    ]
    # A fork that copies nothing still knows all that was said before it.
    if session.forked_from and (parent := tables.session(session.forked_from)):
        new.append(Visit(parent.origin.start, ""))
        new += (Visit(v.place, "") for v in parent.visits if v.since < session.started)
    elif session.forked_from:
        new += (Visit(place, "") for place in tables.left_out(session.forked_from))
    if session.has_imports:
        new += (Visit(place, "") for place in tables.left_out(session.session_id))
    return session.with_visits(*new) if new else session


def _places(episode: Episode) -> Iterator[Place]:
    origin = episode.origin
    return (place for place in (origin.start, *origin.current, *origin.earlier) if place.cwd)


def _add_to_episodes(session: Session, episodes: Iterable[Episode], tables: Tables) -> None:
    turns: dict[str, list[Episode]] = {}
    for episode in episodes:
        is_plain = not session.visits and episode.origin.cwd == session.origin.cwd
        if episode.session_id == session.session_id and not is_plain:
            turns.setdefault(episode.turn, []).append(episode)
    for turn in turns.values():
        ended = max(episode.ts for episode in turn)
        places = {visit.place for visit in session.visits if visit.since < ended}
        places.update([session.origin.start], *map(_places, turn))
        wanted = {o: o.with_places(earlier=places) for o in {episode.origin for episode in turn}}
        for episode in turn:
            if wanted[episode.origin] != episode.origin and (stored := tables.episode(episode.key)):
                _set_origin(stored, stored.origin.with_places(earlier=places), tables)
