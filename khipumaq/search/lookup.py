"""Episodes and sessions by their key or id, or any unambiguous start of it."""

from collections.abc import Callable, Iterable
from functools import partial

from khipumaq.errors import NotFoundError, UsageError
from khipumaq.model import Episode, Member, Session
from khipumaq.store.protocol import EVERYTHING, Readable
from khipumaq.text import encodable, one_line, regex

_CANDIDATES = 5
_KEY_LENGTH = 8
_WITH_STEP = regex(r"(.+)#([0-9]{1,9})")
_UUID = regex(r"[0-9a-f]{8}-[0-9a-f]{4}-([0-9a-f])[0-9a-f]{3}-[0-9a-f]{4}-[0-9a-f]{12}")


def short_key(key: str, step: int | None = None) -> str:
    """Return as much of a key as is shown. That of a note, a commit or a passage stays whole."""
    return (key if ":" in key else key[:_KEY_LENGTH]) + (f"#{step}" if step else "")


def short_session(session_id: str) -> str:
    """Return as much of a session's id as is shown, which is more where it starts with the time."""
    if not (found := _UUID.fullmatch(session_id)):
        return session_id[:18]
    return session_id[: 13 if found[1] == "7" else _KEY_LENGTH]


def split_step(key: str) -> tuple[str, int | None]:
    """Divide `KEY#N` into the key and the number of the step, which counts from 1."""
    found = _WITH_STEP.fullmatch(key.strip())
    return (found[1], int(found[2])) if found else (key, None)


def asks(store: Readable, start: str, of_episodes: bool = True) -> list[Callable[[], object]]:
    """Return what the lookups here ask of a store."""
    start = encodable(split_step(start)[0]).strip()
    found: list[Callable[[], object]] = [partial(sessions_starting, store, start)]
    if of_episodes:
        found += (partial(store.get, [start]), partial(store.keys, start, _CANDIDATES + 1))
    return found if start else []


def episode_by_key(store: Readable, key: str) -> Episode:
    key = _cleaned(split_step(key)[0], "key")
    episodes = _episodes_starting(store, key)
    if len(episodes) == 1:
        return episodes[0]
    if not episodes and sessions_starting(store, key):
        raise NotFoundError(f"{key} is a session, not an episode. Run `khipumaq show {key}`.")
    raise _no_single("episode", key, [each.key for each in episodes], "Keys come from `search`.")


def session_by_id(store: Readable, session_id: str) -> tuple[Session, int]:
    session_id = _cleaned(session_id, "session id")
    found = sessions_starting(store, session_id)
    if len(found) == 1:
        return found[0]
    ids = [session.session_id for session, _ in found]
    raise _no_single("session", session_id, ids, "`khipumaq sessions` lists them.")


def episode_or_session(store: Readable, start: str) -> Episode | tuple[Session, int]:
    """Return the one episode or session that starts so. A whole key or id is never ambiguous."""
    start = _cleaned(start, "key")
    episodes = _episodes_starting(store, start)
    if [episode.key for episode in episodes] == [start]:
        return episodes[0]
    sessions = sessions_starting(store, start)
    if sessions and sessions[0][0].session_id == start:
        return sessions[0]
    if len(episodes) + len(sessions) == 1:
        return episodes[0] if episodes else sessions[0]
    advice = "Nor does a session. Keys come from `search`, and ids from `sessions`."
    raise _no_single("episode", start, _names(episodes, sessions), advice)


def session_of(store: Readable, start: str) -> tuple[Session, int]:
    """Return the session whose id starts so, or that of the episode or step with this key."""
    key, step = split_step(start)
    key = _cleaned(key, "session id")
    sessions = [] if step else sessions_starting(store, key)
    if sessions and sessions[0][0].session_id == key:
        return sessions[0]
    episodes = _episodes_starting(store, key)
    ids = {episode.session_id for episode in episodes} | {row[0].session_id for row in sessions}
    if len(ids) == 1 and len(episodes) <= _CANDIDATES:
        return sessions[0] if sessions else session_by_id(store, ids.pop())
    advice = "Nor does an episode. `khipumaq sessions` lists them."
    raise _no_single("session", key, _names(episodes, sessions), advice)


def _episodes_starting(store: Readable, start: str) -> list[Episode]:
    """Return the episode with this whole key, or else the first few whose keys start so."""
    # The fleet's index may still list what has been replaced or removed.
    found = store.get([start]) or store.get(store.keys(start, _CANDIDATES + 1))
    return list({episode.key: episode for episode in found.values()}.values())


def sessions_starting(store: Readable, start: str) -> list[tuple[Session, int]]:
    found = store.sessions(EVERYTHING, 1000, prefix=start)
    return [row for row in found if row[0].session_id == start] or found


def _names(episodes: list[Episode], sessions: list[tuple[Session, int]]) -> list[str]:
    keys, ids = [each.key for each in episodes], [row[0].session_id for row in sessions]
    if not (keys and ids):
        return keys + ids
    return [*(f"session {each}" for each in ids[:2]), *(f"episode {key}" for key in keys)]


def by_agent(members: Iterable[Member]) -> dict[str, list[Member]]:
    """Group the members by agent. The main conversation is under ""."""
    threads: dict[str, list[Member]] = {}
    for member in members:
        threads.setdefault(member.agent_id, []).append(member)
    return threads


def neighbours(members: Iterable[Member], episode: Episode) -> tuple[list[str], list[str]]:
    """Return the keys of the same agent's episodes before and after it."""
    keys = [member.key for member in members if member.agent_id == episode.agent_id]
    if episode.key not in keys:
        return [], []
    at = keys.index(episode.key)
    return keys[:at], keys[at + 1 :]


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
