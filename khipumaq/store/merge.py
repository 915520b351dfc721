"""Which of two records with one key a store keeps."""

from collections.abc import Sequence

from msgspec import structs

from khipumaq.model import Episode, Origin, Session, Step, TitleRank


def merge_episodes(stored: Episode, incoming: Episode) -> Episode:
    """The higher version's content, under the first origin.

    The first origin is the one stored first, unless the other is evidently the original.
    """
    if _remoteness(incoming) != _remoteness(stored):
        replaces = tuple(dict.fromkeys(stored.replaces + incoming.replaces))
        nearer, further = sorted((stored, incoming), key=_remoteness)
        return structs.replace(nearer, replaces=replaces, origin=_labelled(nearer, further))
    is_original = _seniority(incoming) < _seniority(stored)
    if incoming.opener == stored.opener:
        content, other = (
            (incoming, stored) if incoming.version > stored.version else (stored, incoming)
        )
        # Two files can go different ways from one start, and neither's steps may be lost.
        content = structs.replace(content, steps=content.steps + _steps_beyond(other, [content]))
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
    """The full episode, set to replace its outline."""
    replaces = tuple(dict.fromkeys([*full.replaces, outline.key]))
    return structs.replace(full, replaces=replaces, origin=_labelled(full, outline))


def _labelled(episode: Episode, other: Episode) -> Origin:
    label = episode.origin.old_label or other.origin.old_label
    return structs.replace(episode.origin, old_label=label)


def remainder(open_end: Episode, successors: Sequence[Episode]) -> Episode | None:
    """What is left of an open end once these have taken over its prompt and their steps.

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
    """A transcript beats the lines that khipumaq 0.1 kept of it, and those beat an outline."""
    return episode.origin.imported + episode.is_outline


def _seniority(episode: Episode) -> tuple[bool, str, bool]:
    # A copy keeps the original's time or gets a later one.
    return episode.copied, episode.ts, episode.subagent


def _holds_prompt(episode: Episode) -> bool:
    return episode.opens_turn and bool(episode.user_message)


def merge_sessions(stored: Session, incoming: Session) -> Session:
    """One session from two views of it, such as its own file's and a subagent's."""
    first = min(stored, incoming, key=lambda s: (s.origin.imported, s.partial, not s.origin.cwd))
    renamed = incoming.title_rank == stored.title_rank >= TitleRank.GENERATED
    titled = incoming if incoming.title_rank > stored.title_rank or renamed else stored
    merged = structs.replace(
        first,
        started=min(stored.started, incoming.started),
        ended=max(stored.ended, incoming.ended),
        title=titled.title or incoming.title,
        title_rank=titled.title_rank,
        branch=first.branch if incoming.partial else incoming.branch or stored.branch,
        forked_from=stored.forked_from or incoming.forked_from,
    )
    return merged.with_visits(*stored.visits, *incoming.visits)
