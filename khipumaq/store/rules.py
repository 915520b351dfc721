"""What putting a batch means, and which of two records is kept, written once for every store.

Every step can be repeated, so a store that cannot write a batch at once finishes it next time.
"""

from collections.abc import Callable, Iterable, Sequence
from typing import Protocol

from msgspec import structs
from msgspec.structs import replace

from khipumaq.model import (
    REVISION,
    Batch,
    Card,
    Chain,
    Chunk,
    Episode,
    Member,
    Origin,
    Retired,
    Session,
    Step,
    TitleRank,
    Tombstone,
    Usage,
    is_import_key,
)
from khipumaq.store.protocol import Written

MAX_REPLACEMENTS = 8


def merge_episodes(stored: Episode, incoming: Episode) -> Episode:
    """Merge two copies of an episode: the higher version's content, under the first origin.

    The first origin is the one stored first, unless the other is evidently the original.
    """
    if _remoteness(incoming) != _remoteness(stored):
        replaces = tuple(dict.fromkeys(stored.replaces + incoming.replaces))
        nearer, further = sorted((stored, incoming), key=_remoteness)
        return structs.replace(nearer, replaces=replaces, origin=_labelled(nearer, further))
    if incoming.revision != stored.revision:
        if incoming.revision < stored.revision:
            return stored
        origin = _renamed(stored.origin, incoming.origin)
        return structs.replace(incoming, session_id=stored.session_id, origin=origin)
    is_original = _seniority(incoming) < _seniority(stored)
    if incoming.opener == stored.opener:
        is_better = (incoming.version, is_original) > (stored.version, False)
        content, other = (incoming, stored) if is_better else (stored, incoming)
        # Two files can go different ways from one start, and neither's steps may be lost.
        steps = content.steps + _steps_beyond(other, [content])
        # A Codex subagent's copy of its parent's history names no model.
        content = structs.replace(content, steps=steps, model=content.model or other.model)
        replaces = tuple(dict.fromkeys(stored.replaces + incoming.replaces))
    else:
        # The two were cut from different histories, so their versions do not compare. A rewrite
        # that dropped a reply would otherwise hand that reply's steps to the next one as well.
        finds_prompt = incoming.opens_turn and incoming.user_message != stored.user_message
        content = (
            incoming if is_original or (finds_prompt and not _holds_prompt(stored)) else stored
        )
        replaces = content.replaces
    first = incoming if is_original else stored
    return structs.replace(
        content,
        replaces=replaces,
        twin=stored.twin or incoming.twin,
        session_id=first.session_id,
        origin=_labelled(first, stored if is_original else incoming),
        ts=first.ts,
        copied=first.copied,
        subagent=first.subagent,
        agent_id=first.agent_id,
        number=first.number,
    )


def take_over(full: Episode, outline: Episode) -> Episode:
    """Return the full episode, set to replace its outline."""
    replaces = tuple(dict.fromkeys([*full.replaces, outline.key]))
    return structs.replace(full, replaces=replaces, origin=_labelled(full, outline))


def _labelled(episode: Episode, other: Episode) -> Origin:
    label = episode.origin.old_label or other.origin.old_label
    return structs.replace(episode.origin, old_label=label)


def _renamed(origin: Origin, later: Origin) -> Origin:
    """Return the origin with the name that a later revision gives its folder's project."""
    is_same_place = (origin.cwd, origin.repository) == (later.cwd, later.repository)
    return structs.replace(origin, project=later.project) if is_same_place else origin


def remainder(open_end: Episode, successors: Sequence[Episode]) -> Episode | None:
    """Return what is left of an open end once these have taken over its prompt and their steps.

    Usually nothing. Steps are left where a fork or a rewrite went another way in mid-turn.
    """
    steps = _steps_beyond(open_end, successors)
    return structs.replace(open_end, steps=steps, opener="") if steps else None


def _steps_beyond(episode: Episode, others: Sequence[Episode]) -> tuple[Step, ...]:
    known = {mark for other in others for step in other.steps for mark in _marks(step)}
    return tuple(step for step in episode.steps if known.isdisjoint(_marks(step)))


def _marks(step: Step) -> list[object]:
    # A migration may give a call another id, so what it did identifies it too.
    deed = (step.command or step.edit or (step.tool, step.input), step.failed)
    return [step.id, deed] if step.id else [deed]


def _remoteness(episode: Episode) -> int:
    """Rank an episode's source, lowest best: a transcript, the lines that khipumaq 0.1 kept, an
    outline.
    """
    return episode.origin.imported + episode.is_outline


def _seniority(episode: Episode) -> tuple[bool, str, bool]:
    # A copy keeps the original's time or gets a later one.
    return episode.copied, episode.ts, episode.subagent


def _holds_prompt(episode: Episode) -> bool:
    return episode.opens_turn and bool(episode.user_message)


def merge_sessions(stored: Session, incoming: Session) -> Session:
    """Merge two views of one session, such as its own file's and a subagent's."""
    if incoming.revision > stored.revision and incoming.partial <= stored.partial:
        return structs.replace(incoming, origin=_renamed(stored.origin, incoming.origin))
    if incoming.revision < stored.revision:
        return stored
    first = min(
        stored, incoming, key=lambda s: (s.origin.imported, s.partial, not s.origin.cwd, s.started)
    )
    # After a rewind Codex goes on in another file, which may be read before the first.
    is_earlier_file = (
        not stored.partial and incoming.started < stored.started and incoming.ended < stored.ended
    )
    # A subagent's file may go on for longer, but does not say where the session's work ended.
    last = first if incoming.partial else stored if is_earlier_file else incoming
    # Of two titles with one rank the first stays, but of the client's own names the last.
    preferred = last if incoming.title_rank >= TitleRank.GENERATED else first
    titled = max(preferred, stored, incoming, key=lambda s: s.title_rank)
    merged = structs.replace(
        first,
        started=min(stored.started, incoming.started),
        ended=max(stored.ended, incoming.ended),
        title=titled.title or stored.title or incoming.title,
        title_rank=titled.title_rank,
        branch=last.branch or stored.branch or incoming.branch,
        forked_from=stored.forked_from or incoming.forked_from,
        has_imports=stored.has_imports or incoming.has_imports,
        usage=_fuller_usage(stored, incoming),
    )
    return merged.with_visits(*stored.visits, *incoming.visits)


def _fuller_usage(stored: Session, incoming: Session) -> tuple[Usage, ...] | None:
    """Take a machine's latest count of its own session, and of two machines' the larger."""
    if incoming.usage is None or stored.usage is None:
        return stored.usage if incoming.usage is None else incoming.usage
    if incoming.origin.machine_id == stored.origin.machine_id:
        return incoming.usage
    return max(stored.usage, incoming.usage, key=lambda usage: sum(u.requests for u in usage))


class Tables(Protocol):
    """A store's records as they are by now, with the changes made so far."""

    def is_forgotten(self, session_id: str) -> bool: ...
    def add_tombstone(self, tombstone: Tombstone) -> None:
        """Record that a session is forgotten, unless that is recorded."""

    def episode(self, key: str) -> Episode | None: ...
    def has_episode(self, key: str) -> bool: ...
    def episodes_of_turn(self, turn: str) -> Iterable[Episode]: ...
    def episodes_of_session(self, session_id: str) -> Iterable[Episode]: ...
    def add_episode(self, episode: Episode) -> None: ...
    def remove_episode(self, episode: Episode) -> None: ...

    def replacement(self, old: str) -> str | None: ...
    def add_replacement(self, old: str, new: str) -> None:
        """Record which episode replaces `old`, unless one is recorded."""

    def members_of_episode(self, key: str) -> list[Member]: ...
    def members_of_session(self, session_id: str) -> list[Member]: ...
    def remove_member(self, member: Member) -> None: ...
    def add_member(self, member: Member, may_move: bool) -> None:
        """Add an episode to a session.

        If it is there already, `may_move` lets an earlier place win.
        """

    def session(self, session_id: str) -> Session | None: ...
    def set_session(self, session: Session) -> None: ...
    def remove_session(self, session_id: str) -> None: ...

    def chain(self, chain_id: str) -> Chain | None: ...
    def chains_of_session(self, session_id: str) -> list[Chain]: ...
    def set_chain(self, chain: Chain) -> None: ...
    def remove_chain(self, chain_id: str) -> None:
        """Remove a chain and its chunks."""

    def add_chunk(self, chunk: Chunk) -> None:
        """Add a chunk, unless its chain is missing or has a chunk of that number."""

    def replace_chunk(self, chunk: Chunk) -> None:
        """Put it in the place of its chain's chunk of that number, if there is one."""

    def card(self, kind: str, card_id: str) -> Card | None: ...
    def set_card(self, card: Card) -> None: ...
    def remove_cards(self, session_id: str) -> None: ...


def current_key(
    key: str, is_stored: Callable[[str], bool], replacement: Callable[[str], str | None]
) -> str | None:
    """Return the key itself if it is stored, or else the key of what replaced it."""
    for _ in range(MAX_REPLACEMENTS):
        if is_stored(key):
            return key
        if not (key := replacement(key) or ""):
            break
    return None


def apply(batch: Batch, tables: Tables) -> Written:
    return _Put(tables).apply(batch)


def _extent(chain: Chain) -> tuple[int, int]:
    return chain.chunks, chain.revision


def _has_all_of(original: Episode, copy: Episode) -> bool:
    """Whether an episode that names this copy has come as far. A reply is part of the name."""
    return bool(copy.response or original.response) or len(original.steps) >= len(copy.steps)


def _rank(card: Card) -> tuple[int, str, bytes]:
    # The data settles a tie, so that every store keeps the same one.
    return card.version, card.redacted, card.data


class _Put:
    def __init__(self, tables: Tables) -> None:
        self._tables = tables
        self._written = Written([], [])
        # The sessions of replaced open ends, which their replacements join.
        self._to_move: list[Member] = []
        # Outlines and imported copies that have given way to the original.
        self._outdone: list[Episode] = []
        # This batch's sessions that have imported episodes. They may have no members yet.
        self._importers: list[str] = []
        # By the key that its imported copy has, an episode's own. It holds those of this batch,
        # and of the sessions that were searched for the originals of its imports.
        self._originals: dict[str, str] = {}
        self._landmarks: set[str] = set()
        self._searched: set[str] = set()

    def apply(self, batch: Batch) -> Written:
        tables = self._tables
        for tombstone in batch.tombstones:
            self._forget(tombstone)
        for retired in batch.retired:
            self._retire(retired)
        self._importers = [each.session_id for each in batch.episodes if each.stands_in_for]
        self._importers += (each.session_id for each in batch.sessions if each.has_imports)
        self._note_originals(batch.episodes if self._importers else ())
        for episode in batch.episodes:
            if not tables.is_forgotten(episode.session_id):
                self._put_episode(self._joined_with_twin(episode) if episode.twin else episode)
        self._put_members(batch.members)
        for session in batch.sessions:
            if not tables.is_forgotten(session.session_id):
                self._put_session(session)
        outdone = [each.session_id for each in self._outdone]
        for session_id in dict.fromkeys(outdone + self._importers):
            self._remove_if_emptied(session_id)
        for chain in batch.chains:
            self._put_chain(chain)
        for chunk in batch.chunks:
            tables.add_chunk(chunk)
        for card in batch.cards:
            self._put_card(card)
        return self._written

    def _put_episode(self, episode: Episode) -> None:
        if episode.stands_in_for and (original := self._original_of(episode)):
            self._give_way(episode, original)
            return
        if not episode.response and (successor := self._successor(episode.key)):
            # An older or diverged view of what has been finished.
            self._replace((*episode.replaces, episode.key), successor)
            if not (left := self._remainder(episode, successor)):
                return
            episode = left
        if stored := self._tables.episode(episode.key):
            episode = merge_episodes(stored, episode)
            self._rewrite(stored, episode)
        else:
            self._written.added.append(episode.key)
            self._tables.add_episode(episode)
        self._replace(episode.replaces, episode)

    def _joined_with_twin(self, episode: Episode) -> Episode:
        """Where an outline and a full episode are the same reply, return the full one, set to
        replace the other.
        """
        twin = self._successor(episode.twin)
        if not twin:
            self._tables.add_replacement(episode.twin, episode.key)
        if not twin or twin.is_outline == episode.is_outline:
            return episode
        outline, full = (episode, twin) if episode.is_outline else (twin, episode)
        self._outdone.append(outline)
        return take_over(full, outline)

    def _rewrite(self, stored: Episode, episode: Episode) -> None:
        if episode != stored:
            self._tables.remove_episode(stored)
            self._tables.add_episode(episode)

    def _current_key(self, key: str) -> str | None:
        return current_key(key, self._tables.has_episode, self._tables.replacement)

    def _successor(self, key: str) -> Episode | None:
        new = self._tables.replacement(key)
        current = self._current_key(new) if new else None
        return self._tables.episode(current) if current and current != key else None

    def _remainder(self, open_end: Episode, successor: Episode) -> Episode | None:
        if not (left := remainder(open_end, [successor])):
            return None
        turn = self._tables.episodes_of_turn(open_end.turn)
        return remainder(left, [other for other in turn if other.key != open_end.key])

    def _replace(self, old_keys: tuple[str, ...], successor: Episode) -> None:
        for old in old_keys:
            if old == successor.key:
                continue
            obsolete = self._tables.episode(old)
            if is_import_key(old) and not successor.stands_in_for:
                # Few sessions are ever imported, so only a copy that exists gets a row.
                if obsolete and _has_all_of(successor, obsolete):
                    self._give_way(obsolete, successor)
                continue
            self._tables.add_replacement(old, successor.key)
            if not obsolete or (obsolete.response and not obsolete.is_outline):
                continue
            if left := self._remainder(obsolete, successor):
                self._rewrite(obsolete, left)
                continue
            self._tables.remove_episode(obsolete)
            self._written.removed.append(old)
            if obsolete.is_outline:
                self._outdone.append(obsolete)
            for member in self._tables.members_of_episode(old):
                self._to_move.append(member)
                self._tables.remove_member(member)

    def _original_of(self, copy: Episode) -> Episode | None:
        """Return the stored episode that this one was imported from."""
        if (known := self._successor(copy.key)) and not known.stands_in_for:
            return known
        self._search_from(copy.stands_in_for)
        key = self._current_key(self._originals[copy.key]) if copy.key in self._originals else None
        original = self._tables.episode(key) if key else None
        return original if original and _has_all_of(original, copy) else None

    def _search_from(self, landmark: str) -> None:
        """Note the episodes of the sessions that a landmark leads to."""
        if landmark in self._landmarks:
            return
        self._landmarks.add(landmark)
        if not (found := self._successor(landmark)):
            return
        sharing = (member.session_id for member in self._tables.members_of_episode(found.key))
        for session_id in sorted({found.session_id, *sharing} - self._searched):
            self._searched.add(session_id)
            self._note_originals(self._tables.episodes_of_session(session_id))

    def _note_originals(self, episodes: Iterable[Episode]) -> None:
        for episode in episodes:
            copies = () if episode.stands_in_for else filter(is_import_key, episode.replaces)
            self._originals |= dict.fromkeys(copies, episode.key)

    def _give_way(self, copy: Episode, original: Episode) -> None:
        self._outdone.append(copy)
        self._tables.add_replacement(copy.key, original.key)
        for stored in filter(None, map(self._tables.episode, (copy.key, copy.opener))):
            self._written.removed.append(stored.key)
            self._outdone += (replace(copy, session_id=each) for each in self._remove(stored))
        # Such as the mark of a turn that was left out, which the copy would have replaced.
        self._replace(tuple(old for old in copy.replaces if not is_import_key(old)), original)

    def _retire(self, retired: Retired) -> None:
        tables = self._tables
        if not (stored := tables.episode(retired.key)) or stored.revision >= REVISION:
            return
        if retired.successor:
            tables.add_replacement(retired.key, retired.successor)
        for session_id in self._remove(stored):
            if not tables.members_of_session(session_id):
                tables.remove_session(session_id)
                self._remove_cards(session_id)

    def _remove(self, episode: Episode) -> list[str]:
        """Take an episode out of the store, and return the sessions that had it."""
        self._tables.remove_episode(episode)
        members = self._tables.members_of_episode(episode.key)
        for member in members:
            self._tables.remove_member(member)
        return [member.session_id for member in members]

    def _put_members(self, members: list[Member]) -> None:
        just_added = set(self._written.added).difference(self._written.removed)
        # khipumaq 0.1 took a Codex subagent for a session, so an outline's is not passed on.
        outdone = {outline.key for outline in self._outdone}
        for member in members + self._to_move:
            if member.key in outdone or self._tables.is_forgotten(member.session_id):
                continue
            key = member.key if member.key in just_added else self._current_key(member.key)
            # The earliest place is the original's. An open end's place only stands in for none.
            if key == member.key:
                self._tables.add_member(member, may_move=True)
            elif key and not self._is_original_of_import(key, member.session_id):
                self._tables.add_member(replace(member, key=key), may_move=False)

    def _is_original_of_import(self, key: str, session_id: str) -> bool:
        episode = self._tables.episode(key) if session_id in self._importers else None
        return episode is not None and episode.session_id != session_id

    def _put_session(self, session: Session) -> None:
        stored = self._tables.session(session.session_id)
        merged = merge_sessions(stored, session) if stored else session
        if merged != stored:
            self._tables.set_session(merged)

    def _remove_if_emptied(self, session_id: str) -> None:
        session = self._tables.session(session_id)
        is_copy = session and (session.origin.imported or session.has_imports)
        if is_copy and not self._tables.members_of_session(session_id):
            self._tables.remove_session(session_id)
            self._remove_cards(session_id)

    def _put_chain(self, chain: Chain) -> None:
        if any(map(self._tables.is_forgotten, chain.session_ids)):
            self._tables.remove_chain(chain.id)
        elif not (stored := self._tables.chain(chain.id)) or _extent(chain) > _extent(stored):
            self._tables.set_chain(chain)

    def _put_card(self, card: Card) -> None:
        if card.session_id and self._tables.is_forgotten(card.session_id):
            return
        stored = self._tables.card(card.kind, card.id)
        if not stored or _rank(card) > _rank(stored):
            self._tables.set_card(card)

    def _forget(self, tombstone: Tombstone) -> None:
        tables, session_id = self._tables, tombstone.session_id
        tables.add_tombstone(tombstone)
        for member in tables.members_of_session(session_id):
            tables.remove_member(member)
        self._remove_spoiled(tombstone.spoiled)
        for episode in tables.episodes_of_session(session_id):
            tables.remove_episode(episode)
            # A fork keeps its copy, as its archive does, until it has a tombstone of its own.
            sharing = sorted(member.session_id for member in tables.members_of_episode(episode.key))
            if fork := next(filter(None, map(tables.session, sharing)), None):
                tables.add_episode(replace(episode, session_id=fork.session_id, origin=fork.origin))
        tables.remove_session(session_id)
        self._remove_cards(session_id)
        for chain in tables.chains_of_session(session_id):
            tables.remove_chain(chain.id)

    def _remove_spoiled(self, keys: tuple[str, ...]) -> None:
        tables, staying = self._tables, set[str]()
        for episode in filter(None, map(tables.episode, keys)):
            staying.update(self._remove(episode))
        for session_id in sorted(staying):
            # Its cards may quote those episodes. They are made anew from what is written again.
            self._remove_cards(session_id)
            for episode in tables.episodes_of_session(session_id):
                tables.remove_episode(episode)
                tables.add_episode(episode)

    def _remove_cards(self, session_id: str) -> None:
        # Notes are of no session, so an empty id would take them all.
        if session_id:
            self._tables.remove_cards(session_id)


def overwrite(batch: Batch, tables: Tables) -> None:
    """Replace records with their redacted copies.

    `apply` would merge the two, and keep the secret.
    """
    for episode in batch.episodes:
        # A later version has come since this one was read.
        if (stored := tables.episode(episode.key)) and stored.version == episode.version:
            tables.remove_episode(stored)
            tables.add_episode(episode)
    for session in batch.sessions:
        if now := tables.session(session.session_id):
            tables.set_session(structs.replace(session, ended=max(session.ended, now.ended)))
    for chain in batch.chains:
        if header := tables.chain(chain.id):
            tables.set_chain(structs.replace(header, origin=chain.origin, redacted=chain.redacted))
    for chunk in batch.chunks:
        tables.replace_chunk(chunk)
    for card in batch.cards:
        if (note := tables.card(card.kind, card.id)) and note.version == card.version:
            tables.set_card(card)
