"""Episodes and sessions by their key or id, or any unambiguous start of it."""

from collections.abc import Iterable

from khipumaq.errors import NotFoundError, UsageError
from khipumaq.model import Episode, Member, Session
from khipumaq.slices import slices
from khipumaq.store.protocol import EVERYTHING, Readable
from khipumaq.text import encodable, one_line

_CANDIDATES = 5
_READ_AHEAD = 16


def episode_by_key(store: Readable, key: str) -> Episode:
    key = _cleaned(key, "key")
    if found := store.get([key]):
        return found[key]
    keys = store.keys(key, _CANDIDATES + 1)
    if len(keys) <= _CANDIDATES:
        # The fleet's index may still list what has been replaced or removed.
        current = {episode.key: episode for episode in store.get(keys).values()}
        if len(keys := list(current)) == 1:
            return current[keys[0]]
    if not keys and store.sessions(EVERYTHING, 1, prefix=key):
        raise NotFoundError(f"{key} is a session, not an episode. Run `khipumaq show {key}`.")
    raise _no_single("episode", key, keys, "Keys come from `search`.")


def session_by_id(store: Readable, session_id: str) -> tuple[Session, int]:
    session_id = _cleaned(session_id, "session id")
    found = store.sessions(EVERYTHING, 1000, prefix=session_id)
    exact = [row for row in found if row[0].session_id == session_id]
    if exact or len(found) == 1:
        return (exact or found)[0]
    ids = [session.session_id for session, _ in found]
    raise _no_single("session", session_id, ids, "`khipumaq sessions` lists them.")


def by_agent(members: Iterable[Member]) -> dict[str, list[Member]]:
    """Group the members by agent. The main conversation is under ""."""
    threads: dict[str, list[Member]] = {}
    for member in members:
        threads.setdefault(member.agent_id, []).append(member)
    return threads


def neighbours(store: Readable, episode: Episode) -> tuple[list[str], list[str]]:
    """Return the keys of the same agent's episodes before and after it."""
    keys = [m.key for m in store.members(episode.session_id) if m.agent_id == episode.agent_id]
    if episode.key not in keys:
        return [], []
    at = keys.index(episode.key)
    return keys[:at], keys[at + 1 :]


def turn_end(store: Readable, episode: Episode, later: list[str]) -> str:
    """Return the key of the last reply to the same prompt, which is where a turn's
    conclusion is.
    """
    end = episode.key
    for keys in slices(later, _READ_AHEAD):
        for other in store.get(keys).values():
            if other.turn == episode.turn and other.response:
                end = other.key
            elif other.response:
                return end
    return end


def _cleaned(value: str, name: str) -> str:
    if not (value := encodable(value).strip()):
        raise UsageError(f"The {name} is empty. Give one from a search, or its first characters.")
    return value


def _no_single(kind: str, given: str, candidates: list[str], advice: str) -> NotFoundError:
    given = one_line(given, 80)
    if not candidates:
        return NotFoundError(f"No {kind} starts with {given!r}. {advice}")
    shown = ", ".join(candidates[:_CANDIDATES]) + (", …" if candidates[_CANDIDATES:] else "")
    return NotFoundError(f"{given!r} is ambiguous: it starts {shown}. Give more of it.")
