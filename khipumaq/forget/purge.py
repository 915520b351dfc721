"""Takes sessions, notes and claims out of all that is kept here, with what shares their lines."""

import json
import shutil
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import TYPE_CHECKING

from msgspec import structs

from khipumaq.errors import DamagedError
from khipumaq.events import EventLog, drop_lines
from khipumaq.ingest.replay import Replay
from khipumaq.model import Batch, Chain, Tombstone
from khipumaq.notices import Notice
from khipumaq.progress import Progress
from khipumaq.store import archive
from khipumaq.store.sqlite import SqliteStore, scratch_store
from khipumaq.system.paths import Dirs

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


def left_without_lines(chains: Iterable[Chain], to_forget: set[str]) -> dict[str, str]:
    """Return the sessions that lose their transcript with a forgotten one, since it has lines of
    both.

    Each with that other session. A file's own session is the last that it names.
    """
    taken: dict[str, str] = {}
    safe: set[str] = set()
    own: set[str] = set()
    for chain in chains:
        if cause := next((each for each in chain.session_ids if each in to_forget), None):
            taken |= {each: cause for each in chain.session_ids if each not in to_forget}
            own.add(chain.session_ids[-1])
        else:
            safe.update(chain.session_ids)
    return {each: cause for each, cause in taken.items() if each in own or each not in safe}


def with_affected_forks(local: SqliteStore, batch: Batch) -> Batch:
    """Extend the batch, so that the sessions that stay are just what their own lines say."""
    tombstones = {each.session_id: structs.replace(each, spoiled=()) for each in batch.tombstones}
    chains = local.chains()
    while more := left_without_lines(chains, set(tombstones)):
        for session_id, cause in more.items():
            like = tombstones[cause]
            tombstones[session_id] = Tombstone(session_id, like.ts, like.sources)
    batch = Batch(tombstones=list(tombstones.values()), cards=batch.cards)
    pairs = (pair for pair in local.shared(tombstones) if not tombstones.keys().isdisjoint(pair))
    if staying := {each for pair in pairs for each in pair} - tombstones.keys():
        kept = [c for c in chains if tombstones.keys().isdisjoint(c.session_ids)]
        _read_again(local, [c for c in kept if staying.intersection(c.session_ids)], staying, batch)
    return batch


def _read_again(local: SqliteStore, chains: list[Chain], staying: set[str], batch: Batch) -> None:
    """Parse the sessions that stay again, since a forgotten fork may have replaced or extended
    their episodes.
    """
    with scratch_store() as fresh:
        replay = Replay(fresh, Progress())
        try:
            for chain in chains:
                replay.read(chain, archive.chunks_of(local, chain))
        except DamagedError:
            # Their episodes may be all that is left of them.
            return
        replay.finish()

        def is_spoiled(key: str) -> bool:
            stored, own = local.episode(key), fresh.episode(key)
            return not (stored and own) or (stored.said, stored.ts) != (own.said, own.ts)

        shared = {member.key for each in staying for member in local.members(each)}
        for number, tombstone in enumerate(batch.tombstones):
            keys = (member.key for member in local.members(tombstone.session_id))
            spoiled = tuple(key for key in keys if key in shared and is_spoiled(key))
            batch.tombstones[number] = structs.replace(tombstone, spoiled=spoiled)
        if any(tombstone.spoiled for tombstone in batch.tombstones):
            batch.episodes = list(fresh.episodes())
            batch.members = [member for each in staying for member in fresh.members(each)]


def set_aside(dirs: Dirs) -> Path:
    """Return the folder for stores that were damaged."""
    return dirs.store.with_name("set-aside")


def erase(
    local: SqliteStore, dirs: Dirs, batch: Batch, holds: Callable[[str], bool] | None = None
) -> list[Notice]:
    """Put the tombstones and emptied notes. Returns notices.

    Lines of the logs go that name a file or project that is gone, or that `holds` picks.
    """
    before, batch = _names(local), with_affected_forks(local, batch)
    to_forget = {tombstone.session_id for tombstone in batch.tombstones}
    is_empty = not (batch.tombstones or batch.cards or holds)
    if not is_empty:
        # Also before, since nothing would remove them if this were cut off.
        shutil.rmtree(dirs.briefs, ignore_errors=True)
    local.put(batch)
    notices = [] if local.purge(READER_SECONDS) else [HELD_NOTICE]

    parts = {each for each in to_forget if len(each) >= _TELLING_LENGTH}
    parts |= {json.dumps(name) for name in before - _names(local) if name}

    def is_unwanted(line: str) -> bool:
        return any(part in line for part in parts) or bool(holds and holds(line))

    return notices if is_empty else notices + _erase_beside(dirs, is_unwanted)


def erase_traces(local: SqliteStore, dirs: Dirs, redactor: "Redactor") -> list[Notice]:
    """Take what the redactor finds out of all that is no session or note. Returns notices."""
    local.rename_problems(redactor.text)
    return _erase_beside(dirs, lambda line: redactor.text(line) != line)


def _erase_beside(dirs: Dirs, is_unwanted: Callable[[str], bool]) -> list[Notice]:
    """Drop these lines of the logs, and whatever else beside the store may quote it."""
    EventLog(dirs.event_log).drop(is_unwanted)
    for path in dirs.state.glob("failures.log*"):
        drop_lines(path, is_unwanted)
    for folder in (dirs.repository_cache, dirs.briefs):
        shutil.rmtree(folder, ignore_errors=True)
    if not any(set_aside(dirs).glob("*/*")):
        return []
    shutil.rmtree(set_aside(dirs))
    return [
        Notice(
            "forget",
            f"The damaged stores in {set_aside(dirs)} were deleted, since they may have held the"
            " same. All that could be read of them is in the store.",
        )
    ]


def _names(local: SqliteStore) -> set[str]:
    origins = (chain.origin for chain in local.chains())
    return {name for origin in origins for name in (origin.source_file, origin.project)}


def erase_claims(local: SqliteStore, dirs: Dirs, claim_ids: set[str]) -> None:
    if claim_ids:
        from khipumaq.claims.ledger import OwnLedger

        local.note_forgotten_claims(claim_ids)
        with (claims := OwnLedger(dirs)).turn():
            claims.change(lambda ledger: ledger.dropping(claim_ids))
