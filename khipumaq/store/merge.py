"""Which of two records with one key a store keeps."""

from msgspec import structs

from khipumaq.model import Episode, Session, TitleRank


def merge_episodes(stored: Episode, incoming: Episode) -> Episode:
    """The higher version's content, under the first origin.

    The first origin is the one stored first, unless the other is evidently the original.
    """
    is_original = _claim(incoming) < _claim(stored)
    if incoming.opener == stored.opener:
        content = incoming if incoming.version > stored.version else stored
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
        session_id=first.session_id,
        origin=first.origin,
        ts=first.ts,
        copied=first.copied,
        subagent=first.subagent,
        agent_id=first.agent_id,
    )


def _claim(episode: Episode) -> tuple[bool, str, bool]:
    # A copy keeps the original's time or gets a later one.
    return episode.copied, episode.ts, episode.subagent


def _holds_prompt(episode: Episode) -> bool:
    return episode.opens_turn and bool(episode.user_message)


def merge_sessions(stored: Session, incoming: Session) -> Session:
    """One session from two views of it, such as its own file's and a subagent's."""
    knows_more = (incoming.partial, not incoming.origin.cwd) < (
        stored.partial,
        not stored.origin.cwd,
    )
    first = incoming if knows_more else stored
    renamed = incoming.title_rank == stored.title_rank >= TitleRank.GENERATED
    titled = incoming if incoming.title_rank > stored.title_rank or renamed else stored
    return structs.replace(
        first,
        started=min(stored.started, incoming.started),
        ended=max(stored.ended, incoming.ended),
        title=titled.title or incoming.title,
        title_rank=titled.title_rank,
        branch=first.branch if incoming.partial else incoming.branch or stored.branch,
        forked_from=stored.forked_from or incoming.forked_from,
    )
