"""Sessions for the page: by day, and a thread at a time."""

from bisect import bisect_left
from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from datetime import UTC, datetime, timedelta, tzinfo
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError

from msgspec import structs

from khipumaq import times
from khipumaq.errors import UsageError
from khipumaq.model import Episode, Member
from khipumaq.notices import Notice
from khipumaq.results import QueryAnswer, Result
from khipumaq.search.lookup import by_agent
from khipumaq.search.markup import Prose, prose
from khipumaq.search.projects import Projects
from khipumaq.search.results import EpisodeView, Hides, StepView, episode_view, shortened_step
from khipumaq.store.protocol import Filter, Readable
from khipumaq.text import one_line

PAGE_EPISODES = 200
# A page ends with the episode that reaches this.
PAGE_STEPS = 800
_BRIEF_LENGTH, _GIST_LENGTH = 160, 1200
_GIST_EPISODES = 24
# So much of each text is shown until all of it is asked for.
_PROSE_LENGTHS = {"response": 12_000, "reasoning": 12_000}

# The store counts episodes in slots of ten minutes.
_HALF_SLOT = timedelta(minutes=5)
# Chromium still gives these old names, which newer Debian and Ubuntu do not install.
_RENAMED_ZONES = {
    "Africa/Asmera": "Africa/Asmara",
    "America/Buenos_Aires": "America/Argentina/Buenos_Aires",
    "America/Catamarca": "America/Argentina/Catamarca",
    "America/Cordoba": "America/Argentina/Cordoba",
    "America/Godthab": "America/Nuuk",
    "America/Indianapolis": "America/Indiana/Indianapolis",
    "America/Jujuy": "America/Argentina/Jujuy",
    "America/Louisville": "America/Kentucky/Louisville",
    "America/Mendoza": "America/Argentina/Mendoza",
    "Asia/Calcutta": "Asia/Kolkata",
    "Asia/Katmandu": "Asia/Kathmandu",
    "Asia/Rangoon": "Asia/Yangon",
    "Asia/Saigon": "Asia/Ho_Chi_Minh",
    "Atlantic/Faeroe": "Atlantic/Faroe",
    "Europe/Kiev": "Europe/Kyiv",
}


def episodes_by_day(store: Readable, where: Filter, zone: tzinfo) -> dict[str, int]:
    """Count the episodes of each day in the reader's time zone, oldest first."""
    days: Counter[str] = Counter()
    for slot, episodes in store.activity_counts(where).items():
        # A wrong clock may have dated an episode at the very end of the calendar.
        with suppress(ValueError, OverflowError):
            start = datetime.fromisoformat(f"{slot}0Z")
            middle = start + _HALF_SLOT
            first, second = (at.astimezone(zone).date().isoformat() for at in (start, middle))
            late = 0
            if first != second:
                # In a zone such as Kathmandu's, midnight falls in the middle of the ten minutes.
                since, until = times.stamp(middle), times.stamp(middle + _HALF_SLOT)
                half = structs.replace(where, since=since, until=until)
                late = sum(store.activity_counts(half).values())
            days[first] += episodes - late
            days[second] += late
    return {day: episodes for day, episodes in sorted(days.items()) if episodes}


def zone_named(name: str) -> tuple[tzinfo, list[Notice]]:
    """Return the time zone, with a notice if this machine does not know it."""
    if name in ("", "UTC"):
        return UTC, []
    try:
        return ZoneInfo(_RENAMED_ZONES.get(name, name)), []
    except (ZoneInfoNotFoundError, ValueError, OSError):
        return UTC, [
            Notice(
                "settings",
                "Days are counted in UTC: this machine lacks your time zone. Install tzdata.",
            )
        ]


class Subagent(Result):
    agent_id: str
    episodes: int
    brief: str


class ShortenedStep(StepView):
    # The key under which all of it can be asked for.
    whole: str


def page_view(view: EpisodeView) -> EpisodeView:
    """Return an episode with only the ends of its long steps, which may be megabytes."""

    def shown(number: int, step: StepView) -> StepView:
        if (short := shortened_step(step)) == step:
            return step
        return ShortenedStep(**structs.asdict(short), whole=f"{view.key}#{number}")

    return structs.replace(view, steps=[shown(*each) for each in enumerate(view.steps, 1)])


class ThreadEpisode(EpisodeView):
    # See `lasting_name`.
    name: str
    is_outline: bool
    # Its reply and reasoning as Markdown, by the names of their fields.
    prose: dict[str, Prose]
    # Those that began while this episode was under way.
    agents: list[Subagent]


class ThreadPage(QueryAnswer):
    session_id: str
    total: int
    next_offset: int | None
    episodes: list[ThreadEpisode]
    # Those that began after the last episode.
    agents: list[Subagent]


def lasting_name(episode: Episode) -> str:
    """Name an episode in a way that holds when it gets its reply, which changes its key."""
    return episode.opener or episode.key


def thread_page(
    store: Readable, projects: Projects, session_id: str, agent_id: str, offset: int
) -> ThreadPage:
    threads = by_agent(store.members(session_id))
    own = threads.pop(agent_id, [])
    begun = _begun_during(own, [] if agent_id else list(threads.values()))
    wanted = own[offset : offset + PAGE_EPISODES]
    store.read_ahead([member.key for member in wanted] + [each[0].key for each in threads.values()])
    found = store.get([member.key for member in wanted])
    episodes: dict[str, ThreadEpisode] = {}
    end, steps = offset, 0
    for member in wanted:
        if episode := found.get(member.key):
            fields = structs.asdict(page_view(episode_view(episode, projects)))
            view = ThreadEpisode(
                **fields,
                name=lasting_name(episode),
                is_outline=episode.is_outline,
                prose=_prose_of(episode),
                agents=[],
            )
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


def whole_prose(episode: EpisodeView, name: str) -> Prose:
    if name not in _PROSE_LENGTHS:
        raise UsageError(f"`field` must be one of: {', '.join(_PROSE_LENGTHS)}.")
    return prose(getattr(episode, name))


def _prose_of(episode: Episode) -> dict[str, Prose]:
    return {name: prose(getattr(episode, name), limit) for name, limit in _PROSE_LENGTHS.items()}


def gist(store: Readable, session_id: str, hides: Hides) -> tuple[str, str, bool]:
    """Return the first answered prompt, its conclusion, and whether only outlines are left."""
    members = store.members(session_id)
    keys = [member.key for member in members if not member.agent_id] or [m.key for m in members]
    found = [each for each in store.get(keys[:_GIST_EPISODES]).values() if not hides(each, "")]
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
    """Group subagents' threads by the number of the first episode to end after each began."""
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
