"""What `install` ends with: what there is to search by now, and a search to try."""

import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from typing import NamedTuple

from khipumaq.app.context import Context
from khipumaq.app.queries import sessions
from khipumaq.app.searching import search
from khipumaq.app.status import describe
from khipumaq.errors import KhipumaqError
from khipumaq.ingest.job import file_signature
from khipumaq.ingest.sweep import discover
from khipumaq.marks import MARK_START
from khipumaq.search.filters import Criteria
from khipumaq.search.overview import Description
from khipumaq.search.query import STOP_WORDS
from khipumaq.store.local import LAST_SWEEP
from khipumaq.store.protocol import EVERYTHING
from khipumaq.store.sqlite import open_store
from khipumaq.system import upkeep
from khipumaq.text import regex

# How long a first sweep is waited for, and how long if it has stored nothing by then.
_SECONDS, _MOST_SECONDS = 2.5, 20
_PAUSE_SECONDS = 0.1
_FLEET_SECONDS = 3
_SESSIONS, _SEARCHES = 30, 4
_FEWEST_WORDS, _MOST_WORDS = 2, 4
_LONGEST_WORD = 15
# No rule can tell a password that is made of words, so a title that may hold one is not used.
_SENSITIVE = regex(r"(?i)pass|pwd|secret|token|key|credential|login|phrase|mnemonic|\bpin\b")
_POLITE = frozenset(("please", "can", "let", "lets", "want", "need", "like", "help", "hey", "okay"))


class Welcome(NamedTuple):
    held: Description
    # While the first sweep goes on: how many transcripts there are in all, and their bytes.
    reading: tuple[int, int] | None
    # Plain words that find one of the latest sessions. Empty if there are none.
    query: str


def welcome(context: Context, on_wait: Callable[[int], None]) -> Welcome:
    """Wait a little for a first sweep, and tell `on_wait` how many sessions it has stored."""
    _wait(context, on_wait)
    # Not in the folder that this runs in, whose own documents a search would read.
    caller = replace(context.caller, project_folder=context.dirs.home)
    context = replace(context, caller=caller, fleet_seconds=_FLEET_SECONDS)
    query = _query_to_try(context)
    held = describe(context)
    is_reading = any(notice.code == "first-sweep" for notice in held.notices)
    return Welcome(held, _on_disk(context) if is_reading else None, query)


def _wait(context: Context, on_wait: Callable[[int], None]) -> None:
    began, stored = time.monotonic(), 0
    while upkeep.is_sweeping(context.dirs):
        # The sweep may be creating the store, or repairing it.
        with suppress(KhipumaqError), open_store(context.dirs.store) as store:
            if store.value(LAST_SWEEP):
                return
            stored = store.count_sessions(EVERYTHING)
        if time.monotonic() - began > (_SECONDS if stored else _MOST_SECONDS):
            return
        on_wait(stored)
        time.sleep(_PAUSE_SECONDS)


def _on_disk(context: Context) -> tuple[int, int]:
    transcripts, size = set(discover(context.settings).transcripts), 0
    for transcript in transcripts:
        with suppress(OSError):
            size += file_signature(transcript).size
    return len(transcripts), size


def _query_to_try(context: Context) -> str:
    """Return words from a recent session's title, with which a search does find that session."""
    latest = sessions(context, Criteria(), _SESSIONS).sessions
    own = ((each, words_of(each.title)) for each in latest if not each.colleague)
    candidates = [(each, words) for each, words in own if len(words) >= _FEWEST_WORDS]
    # Of the latest, first those that say the most.
    candidates.sort(key=lambda pair: (len(pair[1]) < 3, pair[0].episodes < 2))
    for session, words in candidates[:_SEARCHES]:
        hits = search(context, query := " ".join(words), Criteria(scope=None), limit=3).hits
        if any(hit.session_id == session.session_id for hit in hits):
            return query
    return ""


def words_of(title: str) -> list[str]:
    """Return a title's first telling words. They are only letters, so a shell leaves them alone."""
    if MARK_START in title or _SENSITIVE.search(title):
        return []
    words = (word.strip(".,:;!?") for word in title.split())
    plain = (w.lower() for w in words if w.isalpha() and w[1:] == w[1:].lower())
    telling = (w for w in plain if 2 < len(w) <= _LONGEST_WORD and w not in STOP_WORDS | _POLITE)
    return list(dict.fromkeys(telling))[:_MOST_WORDS]
