"""Takes sessions, notes and claims out of everything that khipumaq keeps on this machine."""

import json
import shutil
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING

from khipumaq.config import Places
from khipumaq.events import EventLog, drop_lines
from khipumaq.ingest.entangled import disentangled
from khipumaq.model import Batch
from khipumaq.notices import Notice
from khipumaq.store.sqlite import SqliteStore

if TYPE_CHECKING:
    from khipumaq.redaction import Redactor

READER_SECONDS = 20
# A shorter session id could be part of any line.
_TELLING_LENGTH = 16
HELD_NOTICE = Notice(
    "forget",
    "Another program is reading the store, so the bytes of what was removed are still in its"
    " files. The first sweep after that program ends removes them.",
)


def set_aside(places: Places) -> Path:
    """The folder for stores that were damaged."""
    return places.store.with_name("set-aside")


def erase(
    local: SqliteStore, places: Places, batch: Batch, holds: Callable[[str], bool] | None = None
) -> list[Notice]:
    """Put the tombstones and emptied notes. Returns notices.

    Lines of the logs go that name a file or project that is gone, or that `holds` picks.
    """
    before, batch = _names(local), disentangled(local, batch)
    doomed = {tombstone.session_id for tombstone in batch.tombstones}
    local.put(batch)
    notices = [] if local.purge(READER_SECONDS) else [HELD_NOTICE]

    parts = {each for each in doomed if len(each) >= _TELLING_LENGTH}
    parts |= {json.dumps(name) for name in before - _names(local) if name}

    def is_unwanted(line: str) -> bool:
        return any(part in line for part in parts) or bool(holds and holds(line))

    is_empty = not (batch.tombstones or batch.cards or holds)
    return notices if is_empty else notices + _erase_beside(places, is_unwanted)


def erase_traces(local: SqliteStore, places: Places, redactor: "Redactor") -> list[Notice]:
    """Take what the redactor finds out of all that is no session or note. Returns notices."""
    local.rename_problems(redactor.text)
    return _erase_beside(places, lambda line: redactor.text(line) != line)


def _erase_beside(places: Places, is_unwanted: Callable[[str], bool]) -> list[Notice]:
    """Drop these lines of the logs, and whatever else beside the store may quote it."""
    EventLog(places.event_log).drop(is_unwanted)
    for path in (*places.state.glob("failures.log*"), places.state / "sentence"):
        drop_lines(path, is_unwanted)
    shutil.rmtree(places.repository_cache, ignore_errors=True)
    if not any(set_aside(places).glob("*/*")):
        return []
    shutil.rmtree(set_aside(places))
    return [
        Notice(
            "forget",
            f"The damaged stores in {set_aside(places)} were deleted, since they may have held the"
            " same. All that could be read of them is in the store.",
        )
    ]


def _names(local: SqliteStore) -> set[str]:
    origins = (chain.origin for chain in local.chains())
    return {name for origin in origins for name in (origin.source_file, origin.project)}


def erase_claims(local: SqliteStore, places: Places, claim_ids: set[str]) -> None:
    if claim_ids:
        from khipumaq.knowledge.ledger import OwnLedger

        local.note_forgotten_claims(claim_ids)
        with (claims := OwnLedger(places)).turn():
            claims.change(lambda ledger: ledger.dropping(claim_ids))
