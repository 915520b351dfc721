"""Takes sessions, notes and claims out of everything that khipumaq keeps on this machine."""

import json
import shutil
from pathlib import Path

from khipumaq.config import Places
from khipumaq.events import EventLog, drop_lines
from khipumaq.ingest.entangled import disentangled
from khipumaq.model import Batch
from khipumaq.store.sqlite import SqliteStore

READER_SECONDS = 20
# A shorter session id could be part of any line.
_TELLING_LENGTH = 16
HELD_NOTICE = (
    "Another program is reading the store, so the bytes of what was forgotten are still in its"
    " files. The first sweep after that program ends removes them."
)


def set_aside(places: Places) -> Path:
    """The folder for stores that were damaged."""
    return places.store.with_name("set-aside")


def erase(local: SqliteStore, places: Places, batch: Batch, text: str = "") -> list[str]:
    """Put the tombstones and emptied notes. Returns notices of where bytes are left.

    Lines of the logs go if they name a file or project that is gone, or hold `text`.
    """
    before, batch = _names(local), disentangled(local, batch)
    doomed = {tombstone.session_id for tombstone in batch.tombstones}
    local.put(batch)
    notices = [] if local.purge(READER_SECONDS) else [HELD_NOTICE]

    parts = {each for each in doomed if len(each) >= _TELLING_LENGTH}
    parts |= {json.dumps(name) for name in before - _names(local) if name}
    parts |= {text, json.dumps(text)[1:-1]} - {""}

    def is_unwanted(line: str) -> bool:
        return any(part in line for part in parts)

    EventLog(places.event_log).drop(is_unwanted)
    for path in places.state.glob("failures.log*"):
        drop_lines(path, is_unwanted)
    shutil.rmtree(places.repository_cache, ignore_errors=True)
    if any(set_aside(places).glob("*/*")):
        notices.append(
            f"The damaged stores in {set_aside(places)} may hold what was forgotten. Delete that"
            " folder once you can do without them."
        )
    return notices


def _names(local: SqliteStore) -> set[str]:
    origins = (chain.origin for chain in local.chains())
    return {name for origin in origins for name in (origin.source_file, origin.project)}


def erase_claims(local: SqliteStore, places: Places, claim_ids: set[str]) -> None:
    if claim_ids:
        from khipumaq.knowledge.ledger import OwnLedger

        local.note_forgotten_claims(claim_ids)
        with (claims := OwnLedger(places)).turn():
            claims.change(lambda ledger: ledger.dropping(claim_ids))
