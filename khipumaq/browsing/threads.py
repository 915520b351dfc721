"""A session one thread and one page at a time: the main conversation, or a subagent's work."""

from bisect import bisect_left
from collections.abc import Sequence

from msgspec import structs

from khipumaq.model import Member
from khipumaq.results import QueryAnswer, Result
from khipumaq.search.lookup import by_agent
from khipumaq.search.projects import Projects
from khipumaq.search.views import EpisodeView, episode_view
from khipumaq.store.protocol import Readable
from khipumaq.text import one_line

PAGE_EPISODES = 200
# A page ends with the episode that reaches this.
PAGE_STEPS = 800
_BRIEF_LENGTH, _GIST_LENGTH = 160, 1200
_GIST_EPISODES = 24


class Subagent(Result):
    agent_id: str
    episodes: int
    brief: str


class ThreadEpisode(EpisodeView):
    is_outline: bool
    # Those that began while this episode was under way.
    agents: list[Subagent]


class ThreadPage(QueryAnswer):
    session_id: str
    total: int
    next_offset: int | None
    episodes: list[ThreadEpisode]
    # Those that began after the last episode.
    agents: list[Subagent]


def thread_page(store: Readable, session_id: str, agent_id: str, offset: int) -> ThreadPage:
    threads = by_agent(store.members(session_id))
    own = threads.pop(agent_id, [])
    begun = _begun_during(own, [] if agent_id else list(threads.values()))
    wanted = own[offset : offset + PAGE_EPISODES]
    found, projects = store.get([member.key for member in wanted]), Projects(store.origins())
    episodes: dict[str, ThreadEpisode] = {}
    end, steps = offset, 0
    for member in wanted:
        if episode := found.get(member.key):
            fields = structs.asdict(episode_view(episode, projects))
            view = ThreadEpisode(**fields, is_outline=episode.is_outline, agents=[])
            episodes.setdefault(episode.key, view).agents += _agent_views(store, begun.get(end, []))
            steps += len(episode.steps)
        end += 1
        if steps >= PAGE_STEPS:
            break
    is_last = end >= len(own)
    return ThreadPage(
        session_id=session_id,
        total=len(own),
        next_offset=None if is_last else end,
        episodes=list(episodes.values()),
        agents=_agent_views(store, begun.get(len(own), [])) if is_last else [],
    )


def gist(store: Readable, session_id: str) -> tuple[str, str, bool]:
    """Return the first answered prompt, its conclusion, and whether only outlines are left."""
    members = store.members(session_id)
    keys = [member.key for member in members if not member.agent_id] or [m.key for m in members]
    found = list(store.get(keys[:_GIST_EPISODES]).values())
    asked = [episode for episode in found if episode.user_message]
    first = next((episode for episode in asked if episode.response), asked[0] if asked else None)
    replies = [e.response for e in found if e.response and (not first or e.turn == first.turn)]
    return (
        first.user_message[:_GIST_LENGTH] if first else "",
        replies[-1][:_GIST_LENGTH] if replies else "",
        bool(found) and all(episode.is_outline for episode in found),
    )


def _begun_during(
    own: Sequence[Member], others: Sequence[list[Member]]
) -> dict[int, list[list[Member]]]:
    """By the number of the first episode to end after each began."""
    places = [member.place for member in own]
    begun: dict[int, list[list[Member]]] = {}
    for thread in others:
        begun.setdefault(bisect_left(places, thread[0].place), []).append(thread)
    return begun


def _agent_views(store: Readable, threads: Sequence[list[Member]]) -> list[Subagent]:
    firsts = store.get([thread[0].key for thread in threads]) if threads else {}
    return [
        Subagent(
            agent_id=thread[0].agent_id,
            episodes=len(thread),
            brief=one_line(firsts[thread[0].key].user_message, _BRIEF_LENGTH),
        )
        for thread in threads
        if thread[0].key in firsts
    ]
