"""Finds the sessions that were handed private text before their project was shared.

Until then khipumaq answered their agents from all of the person's projects, and what an agent is
told is in its transcript.
"""

import json
from collections.abc import Iterable, Iterator, Mapping

from khipumaq import times
from khipumaq.config import Settings
from khipumaq.config.entries import EVERY_PROJECT, is_to_share
from khipumaq.marks import HINT_START
from khipumaq.privacy import place_of
from khipumaq.store import archive
from khipumaq.store.sqlite import SqliteStore


def share_starts(known: Mapping[str, str], settings: Settings) -> dict[str, str]:
    """Say since when each pattern of `share` is in force. One that no longer is gets ""."""
    starts = dict.fromkeys(known, "")
    for pattern in settings.share:
        # It cannot have been added later than the file was saved.
        starts[pattern] = known.get(pattern) or min(
            times.read_time(settings.dirs.config_file.stat().st_mtime), times.stamp(times.now())
        )
    return starts


def quoting_sessions(
    local: SqliteStore, session_ids: Iterable[str], starts: Mapping[str, str], settings: Settings
) -> Iterator[str]:
    """Yield those of the sessions. Where everything is shared, nothing is private."""
    if starts.get(EVERY_PROJECT):
        return
    home = settings.dirs.home
    for session in filter(None, map(local.session, session_ids)):
        start = session.origin.start
        place = place_of(start.cwd, home) if start.cwd and not start.project else start
        naming = (ts for each, ts in starts.items() if ts and is_to_share(place, [each], home))
        since, name = min(naming, default=""), session.session_id
        if session.started < since and (
            _has_asked(local, name, since) or _was_hinted(local, name, since)
        ):
            yield name


def _has_asked(local: SqliteStore, session_id: str, before: str) -> bool:
    episodes = local.get([member.key for member in local.members(session_id)]).values()
    return any(step.recalled for each in episodes if each.ts < before for step in each.steps)


def _was_hinted(local: SqliteStore, session_id: str, before: str) -> bool:
    chunks = (chunk for chain in local.chains([session_id]) for chunk in local.chunks(chain.id))
    lines = (line for chunk in chunks for line in (archive.unpack(chunk) or b"").splitlines())
    hints = (json.loads(line) for line in lines if HINT_START.encode() in line)
    return any(times.read_time(hint.get("timestamp")) < before for hint in hints)
