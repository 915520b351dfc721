"""How a session went on after an episode: its turn's conclusion, and the person's next prompts."""

from bisect import bisect_left
from collections.abc import Iterable, Iterator, Sequence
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
