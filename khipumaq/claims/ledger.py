"""The claims as they are kept, and whether their holders are still there.

All of a store's claims are one value, so that one compare-and-set settles any overlap, and so
that reading them names no project.
"""

import random
import re
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from datetime import datetime, timedelta
from functools import cache
from pathlib import Path

import msgspec
from msgspec.structs import replace

from khipumaq import times
from khipumaq.caller import SHELL
from khipumaq.errors import StoreError
from khipumaq.model import Record
from khipumaq.search.projects import Project
from khipumaq.store.protocol import Store
from khipumaq.system import files
from khipumaq.system.files import is_locked, lock, locked, open_private, random_once
from khipumaq.system.paths import Dirs

LEASE = timedelta(minutes=30)
ENDED_KEPT = timedelta(days=7)
_MAX_ENDED = 100
_NAME = "claims"
_ATTEMPTS = 50
_BACK_OFF_SECONDS = 0.02


class Holder(Record, frozen=True):
    person: str
    client: str
    host: str
    # Stands for one home folder on one machine.
    account: str
    connection: str = ""

    @property
    def name(self) -> str:
        if not self.connection:
            return f"{self.person} (in a {SHELL})"
        return f"{self.client} {self.connection[:6]} (an agent of {self.person})"


class Override(Record, frozen=True):
    by: Holder
    reason: str
    ts: str


class Claim(Record, frozen=True):
    id: str
    project: Project
    subject: str
    holder: Holder
    since: str
    until: str
    branch: str = ""
    # What the claimed files define.
    names: tuple[str, ...] = ()
    # It is in the fleet store. A machine keeps a copy of its own, for when that is away.
    shared: bool = False
    # It was made in a project that is `local_only` or excluded.
    private: bool = False
    # It ended before its time.
    released: bool = False
    overrides: tuple[Override, ...] = ()
    # Where it was made, by which a later `local_only` or `exclude` may name it.
    folder: str = ""


class Ledger(Record, frozen=True):
    claims: tuple[Claim, ...] = ()
    # Kept for their overrides, and to tell that an exported claim is over.
    ended: tuple[Claim, ...] = ()

    @property
    def released(self) -> set[str]:
        return {claim.id for claim in self.ended if claim.released}

    def without(self, is_over: Callable[[Claim], bool], now: str) -> "Ledger":
        over = [claim for claim in self.claims if is_over(claim)]
        ending = (
            replace(c, names=(), released=c.until > now, until=min(c.until, now)) for c in over
        )
        oldest = later(now, -ENDED_KEPT)
        ended = [claim for claim in (*self.ended, *ending) if claim.until > oldest]
        # Those with overrides are the last to go.
        ended.sort(key=lambda claim: (bool(claim.overrides), claim.until))
        return Ledger(tuple(c for c in self.claims if c not in over), tuple(ended[-_MAX_ENDED:]))

    def dropping(self, ids: set[str]) -> "Ledger":
        """Return the ledger without any trace of these claims, for `forget`."""
        kept = (tuple(c for c in part if c.id not in ids) for part in (self.claims, self.ended))
        return Ledger(*kept)

    def changing(self, change: Callable[[Claim], Claim]) -> "Ledger":
        return Ledger(tuple(map(change, self.claims)), tuple(map(change, self.ended)))


def later(ts: str, span: timedelta) -> str:
    return times.stamp(datetime.fromisoformat(ts) + span)


class OwnLedger:
    """A file beside the store, so that a claim never waits for a sweep and is never pushed."""

    def __init__(self, dirs: Dirs) -> None:
        self._path = dirs.store.with_name("claims.json")

    def read(self) -> Ledger:
        return files.read_record(self._path, Ledger) or Ledger()

    @contextmanager
    def turn(self) -> Iterator[None]:
        with locked(self._path.with_suffix(".lock")):
            yield

    def change(self, change: Callable[[Ledger], Ledger]) -> None:
        """Apply a change to the ledger. Call it only inside `turn`."""
        old = self.read()
        if (new := change(old)) != old:
            files.write_record(self._path, new)


class SharedLedger:
    def __init__(self, store: Store) -> None:
        self._store = store

    def read(self) -> Ledger:
        return _decoded(self._store.value(_NAME))

    def change(self, change: Callable[[Ledger], Ledger]) -> None:
        """Apply a change to the ledger, and again whenever another machine has written first."""
        for attempt in range(_ATTEMPTS):
            time.sleep(random.uniform(0, _BACK_OFF_SECONDS * attempt))
            stored = self._store.value(_NAME)
            old = _decoded(stored)
            new = change(old)
            if new == old or self._store.swap(_NAME, stored, msgspec.json.encode(new).decode()):
                return
        raise StoreError("Other machines kept changing the claims. Try again.")


def _decoded(stored: str | None) -> Ledger:
    """Decode a ledger, skipping bad records: one machine's mistake must not stop the others."""
    try:
        return msgspec.json.decode(stored or "{}", type=Ledger)
    except msgspec.DecodeError:
        return Ledger()


def account_id(dirs: Dirs) -> str:
    return random_once(dirs.state / "account", 8).hex()


def register(dirs: Dirs, connection: str) -> None:
    _hold(dirs.claim_holders / connection)


def unregister(dirs: Dirs, connection: str) -> None:
    with suppress(OSError):
        (dirs.claim_holders / connection).unlink()


def is_registered(dirs: Dirs, connection: str) -> bool:
    return (dirs.claim_holders / connection).exists()


def is_gone(dirs: Dirs, connection: str) -> bool:
    # The name may come from the fleet store.
    is_ours = re.fullmatch(r"[0-9a-f]+", connection)
    return not (is_ours and is_locked(dirs.claim_holders / connection))


def departed(dirs: Dirs) -> list[str]:
    """Return the connections that were killed before they could release their claims."""
    return [file.name for file in dirs.claim_holders.glob("*") if not is_locked(file)]


@cache
def _hold(path: Path) -> None:
    # It is locked before it has its name, and stays open for as long as this process lives.
    draft = path.parent.with_name(f".holder-{path.name}")
    lock(open_private(draft))
    path.parent.mkdir(mode=0o700, exist_ok=True)
    draft.replace(path)
