"""Whether a connection of this account is still there. A lock is freed however its holder dies."""

import fcntl
import re
from contextlib import suppress
from functools import cache
from pathlib import Path

from khipumaq.config import Places
from khipumaq.private import is_locked, open_private, random_once


def account(places: Places) -> str:
    return random_once(places.state / "account", 8).hex()


def arrive(places: Places, connection: str) -> None:
    _hold(places.claim_holders / connection)


def leave(places: Places, connection: str) -> None:
    with suppress(OSError):
        (places.claim_holders / connection).unlink()


def has_arrived(places: Places, connection: str) -> bool:
    return (places.claim_holders / connection).exists()


def is_gone(places: Places, connection: str) -> bool:
    # The name may come from the fleet store.
    is_ours = re.fullmatch(r"[0-9a-f]+", connection)
    return not (is_ours and is_locked(places.claim_holders / connection))


def departed(places: Places) -> list[str]:
    """The connections that were killed before they could release their claims."""
    return [file.name for file in places.claim_holders.glob("*") if not is_locked(file)]


@cache
def _hold(path: Path) -> None:
    # It is locked before it has its name, and stays open for as long as this process lives.
    draft = path.parent.with_name(f".holder-{path.name}")
    fcntl.flock(open_private(draft), fcntl.LOCK_EX)
    path.parent.mkdir(mode=0o700, exist_ok=True)
    draft.replace(path)
