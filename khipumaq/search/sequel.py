"""How a session went on after an episode: its turn's conclusion, and the person's next prompts."""

from bisect import bisect_left
from collections.abc import Iterable, Iterator, Sequence
from functools import partial
from itertools import chain, islice
from typing import NamedTuple

from khipumaq.model import Episode, Member
from khipumaq.store.protocol import Readable

NEXT_PROMPTS = 3
_READ_AHEAD = 16
_BRIEF_START = 200


class Sequel(NamedTuple):
    # The last reply to the same prompt, or the episode itself if none follows it.
    turn_end: Episode
    # The episodes that open the person's next turns.
    next_turns: list[Episode]


def members_read_ahead(store: Readable, episode: Episode, neighbours: int) -> list[Member]:
    """Return the members of an episode's session, and have a remote store fetch its neighbours
    and what `sequel_of` will read.
    """
    listed, sequels = partial(store.members, episode.session_id), partial(store.sequels, [episode])
    store.together([listed, sequels])
    members, turns = listed(), {each.key for each in sequels()[0].turns}
    thread = [each for each in members if each.agent_id == episode.agent_id]
    keys = [each.key for each in thread]
    if episode.key not in keys:
        return members
    at, main = keys.index(episode.key), [each for each in members if not each.agent_id]
    wanted = keys[max(0, at - neighbours) : at + neighbours + 1]
    if episode.agent_id:
        wanted += [keys[0], *keys[at:]]
        at = max(0, bisect_left([each.place for each in main], thread[0].place) - _READ_AHEAD - 1)
    ends = [number for number, each in enumerate(main) if each.key in turns]
    last = ends[-1] if len(ends) == NEXT_PROMPTS else len(main)
    store.read_ahead([*wanted, *(each.key for each in main[at : last + 1])])
    return members


def sequel_of(store: Readable, episode: Episode, members: Sequence[Member]) -> Sequel:
    """Read on from the episode. `members` are those of its session."""
    thread = [member for member in members if member.agent_id == episode.agent_id]
    keys = [member.key for member in thread]
    if episode.key not in keys:
        return Sequel(episode, [])
    end, later = episode, _read(store, keys[keys.index(episode.key) + 1 :])
    for other in later:
        if other.turn != episode.turn:
            later = chain([other], later)
            break
        if other.response:
            end = other
    turn = episode.turn
    if episode.agent_id:
        main = [member for member in members if not member.agent_id]
        turn, later = _after_sending_out(store, thread[0], main)
    return Sequel(end, list(islice(_openers(later, turn), NEXT_PROMPTS)))


def _after_sending_out(
    store: Readable, first: Member, main: Sequence[Member]
) -> tuple[str, Iterator[Episode]]:
    """Return the turn that sent a subagent out, and the main conversation from there on."""
    keys = [member.key for member in main]
    # An episode has its place when it ends, so this one was under way as the subagent began.
    at = min(bisect_left([member.place for member in main], first.place), len(keys) - 1)
    found = store.get([first.key, *keys[max(0, at - _READ_AHEAD) : at + 1]])
    begun = found.pop(first.key, None)
    brief = begun.user_message[:_BRIEF_START] if begun else ""
    if not (recent := list(found)):
        return "", iter(())
    # One that works in the background may first speak when the person has long moved on.
    senders = (k for k in reversed(recent) if any(brief in step.input for step in found[k].steps))
    sender = next(senders, recent[-1]) if brief else recent[-1]
    return found[sender].turn, _read(store, keys[keys.index(sender) + 1 :])


def _openers(episodes: Iterable[Episode], turn: str) -> Iterator[Episode]:
    seen = {turn}
    for episode in episodes:
        if episode.turn not in seen and episode.user_message and not episode.subagent:
            yield episode
        seen.add(episode.turn)


def _read(store: Readable, keys: Sequence[str]) -> Iterator[Episode]:
    """Read ever more at once, since most turns are short and a request to the fleet is slow."""
    start, count = 0, _READ_AHEAD
    while start < len(keys):
        yield from store.get(keys[start : start + count]).values()
        start, count = start + count, count * 2
