"""Chooses the transcripts that a first sweep reads ahead of the rest: those of the newest week."""

import time
from collections.abc import Sequence
from contextlib import suppress
from itertools import islice

from khipumaq.clients.lines import peek_records
from khipumaq.clients.source import Bundle
from khipumaq.ingest.job import Transcript, file_signature
from khipumaq.text import regex

# Less than this is read in about a second, so nothing needs to go ahead of it.
LONG_HISTORY_BYTES = 16 * 2**20
_WEEK_NANOSECONDS = 7 * 24 * 3600 * 10**9
_ID = regex(r"[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}")


def newest_week(transcripts: Sequence[Transcript]) -> set[Transcript]:
    """Return the files of the last week with any work, and the older ones that they build on.

    It is empty if that would leave only a short history.
    """
    signatures = {}
    for transcript in transcripts:
        # One that repeats the others must follow them all.
        if not transcript.source.repeats_others:
            with suppress(OSError):
                signatures[transcript] = file_signature(transcript)
    now = time.time_ns()
    # A file that a wrong clock has dated ahead does not move the week.
    end = max((each.modified for each in signatures.values() if each.modified <= now), default=now)
    named: dict[str, list[Transcript]] = {}
    for transcript in signatures:
        for name in _names(transcript):
            named.setdefault(name, []).append(transcript)
    added = {t for t, each in signatures.items() if each.modified > end - _WEEK_NANOSECONDS}
    week: set[Transcript] = set()
    while added:
        week |= added
        if sum(each.size for t, each in signatures.items() if t not in week) < LONG_HISTORY_BYTES:
            return set()
        mentioned = {name for transcript in added for name in _mentioned(transcript)}
        added = {each for name in mentioned for each in named.get(name, ())} - week
    return week


def _names(transcript: Transcript) -> list[str]:
    """Return what a file shares with the other files of its sessions."""
    source = transcript.source
    if isinstance(source, Bundle):
        return [source.family]
    name = source.name(transcript.path)
    return [name, *_ID.findall(name)]


def _mentioned(transcript: Transcript) -> list[str]:
    """Return its own names, and the ids in its first record, such as a fork's original."""
    names, source = _names(transcript), transcript.source
    if not isinstance(source, Bundle):
        names += _ID.findall(repr(list(islice(peek_records(transcript.path, source), 1))))
    return names
