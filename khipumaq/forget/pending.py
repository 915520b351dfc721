"""Whether the store holds something that today's settings would keep out."""

import shlex
import time
from collections.abc import Callable, Iterator
from typing import NamedTuple

import msgspec

from khipumaq.clients.trail import LEFT_OUT
from khipumaq.config import Settings
from khipumaq.forget.choosing import sessions_of
from khipumaq.ingest import rewriting
from khipumaq.model import Chain
from khipumaq.privacy import Privacy
from khipumaq.redaction import Redactor
from khipumaq.redaction.masking import masked_note
from khipumaq.store.cards import notes_of
from khipumaq.store.sqlite import SqliteStore, open_store
from khipumaq.text import counted

# The named value that holds the fingerprint of the rules under which `redact` last left nothing.
_CLEAN_UNDER = "redacted_under"
# The same for the rules under which the store began, without the values that it has learned.
_BEGUN_UNDER = "begun_under"
# The named value that lists the sessions whose cards stay here until `redact` has run. A card holds
# stems and pieces of the words, which no rule could find.
_MASKED = "masked_sessions"
_SECONDS = 10


class PendingWork(NamedTuple):
    detail: str
    fix: str


def pending_work(settings: Settings) -> list[PendingWork]:
    """Find stored sessions that today's settings would exclude or redact.

    It reads the newest first, for a few seconds at most.
    """
    with open_store(settings.dirs.store) as local, local.snapshot():
        return [*_to_redact(local, Redactor(settings)), *_to_forget(local, settings)]


def note_done(local: SqliteStore, redactor: Redactor) -> None:
    local.swap(_CLEAN_UNDER, local.value(_CLEAN_UNDER), redactor.fingerprint)


def note_begun(local: SqliteStore, redactor: Redactor) -> None:
    """Note today's rules in a store that is still empty."""
    local.swap(_BEGUN_UNDER, None, redactor.rules_fingerprint)


def _to_redact(local: SqliteStore, redactor: Redactor) -> Iterator[PendingWork]:
    if local.value(_CLEAN_UNDER) == redactor.fingerprint:
        return
    chains, deadline = local.chains(), time.monotonic() + _SECONDS

    def in_time() -> Iterator[Chain]:
        while chains and time.monotonic() < deadline:
            yield chains.pop()

    in_notes = any(masked_note(note, redactor) != note for note in notes_of(local))
    if in_notes or any(rewriting.changes(local, in_time(), redactor)):
        detail = "The store holds text that today's rules redact. Answers and uploads mask it."
        yield PendingWork(detail, "khipumaq redact")
    elif chains and local.value(_BEGUN_UNDER) != redactor.rules_fingerprint:
        detail = (
            "The store is too large to tell here whether today's rules would redact more of it."
        )
        yield PendingWork(detail, "khipumaq redact")


def _to_forget(local: SqliteStore, settings: Settings) -> Iterator[PendingWork]:
    names = Privacy(settings).exclude.names
    sessions = [session for session, _ in sessions_of(local).values()] if settings.exclude else []
    if begun := [each for each in sessions if names(each.origin.start)]:
        detail = f"`exclude` hides {counted(len(begun), 'session')} that the store still has."
        yield PendingWork(detail, "khipumaq redact")
    for session in sessions:
        if session not in begun and any(names(visit.place) for visit in session.visits):
            episodes = local.get([m.key for m in local.members(session.session_id)]).values()
            kept = (each for each in episodes if each.user_message != LEFT_OUT)
            if any(names(place) for each in kept for place in each.origin.current):
                detail = "`exclude` hides a stored turn, which goes only with its whole session."
                yield PendingWork(detail, f"khipumaq forget {shlex.quote(session.session_id)}")


def masked_sessions(local: SqliteStore) -> set[str]:
    return msgspec.json.decode(local.value(_MASKED) or "[]", type=set[str])


def unmask(local: SqliteStore, session_ids: set[str]) -> None:
    """Let the cards of these sessions go out again, now that they are redacted in the store."""
    change_masked(local, lambda masked: masked - session_ids)


def change_masked(local: SqliteStore, change: Callable[[set[str]], set[str]]) -> None:
    if (new := change(old := masked_sessions(local))) != old:
        local.swap(_MASKED, local.value(_MASKED), msgspec.json.encode(sorted(new)).decode())
