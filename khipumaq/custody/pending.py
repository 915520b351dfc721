"""Whether the store holds something that today's settings would keep out."""

import time
from collections.abc import Iterator
from typing import NamedTuple

from khipumaq.config import Settings
from khipumaq.custody.stores import notes_of
from khipumaq.ingest import scanning
from khipumaq.model import Chain
from khipumaq.redaction import Redactor
from khipumaq.redaction.masking import masked_note
from khipumaq.search.visibility import count_excluded
from khipumaq.store.sqlite import SqliteStore, open_store
from khipumaq.text import counted

# The named value that holds the fingerprint of the rules under which `redact` last left nothing.
_CLEAN_UNDER = "redacted_under"
_SECONDS = 10


class Work(NamedTuple):
    detail: str
    fix: str


def pending_work(settings: Settings) -> list[Work]:
    """It reads the archive, newest first and for a few seconds at most."""
    with open_store(settings.places.store) as local, local.snapshot():
        work = list(_to_redact(local, Redactor(settings)))
        if excluded := count_excluded(settings, local):
            detail = f"`exclude` hides {counted(excluded, 'session')} that the store still has."
            work.append(Work(detail, "khipumaq forget --project NAME"))
    return work


def note_done(local: SqliteStore, redactor: Redactor) -> None:
    local.swap(_CLEAN_UNDER, local.value(_CLEAN_UNDER), redactor.fingerprint)


def _to_redact(local: SqliteStore, redactor: Redactor) -> Iterator[Work]:
    if local.value(_CLEAN_UNDER) == redactor.fingerprint:
        return
    chains, deadline = local.chains(), time.monotonic() + _SECONDS

    def in_time() -> Iterator[Chain]:
        while chains and time.monotonic() < deadline:
            yield chains.pop()

    in_notes = any(masked_note(note, redactor) != note for note in notes_of(local))
    if in_notes or any(scanning.changes(local, in_time(), redactor)):
        detail = "The store holds text that today's rules redact. Answers and uploads mask it."
        yield Work(detail, "khipumaq redact")
    elif chains:
        detail = (
            "The store is too large to tell here whether today's rules would redact more of it."
        )
        yield Work(detail, "khipumaq redact")
