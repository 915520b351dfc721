"""Keeps a copy of the few cards of other machines that are needed without asking the fleet."""

from contextlib import suppress
from pathlib import Path

from khipumaq import times
from khipumaq.slices import slices
from khipumaq.store.protocol import EVERYTHING, Filter, Readable
from khipumaq.store.sqlite import SqliteStore
from khipumaq.system.paths import Dirs

_CARDS_PER_WRITE = 500


def pull_cards(
    local: SqliteStore, fleet: Readable, kind: str, where: Filter, tags: tuple[str, ...] = ()
) -> None:
    """Copy the fleet store's cards here, and drop those that it has since forgotten."""
    there, here = fleet.card_versions(kind, where, tags), local.card_versions(kind, EVERYTHING)
    pulled = local.pulled(kind)
    if gone := sorted(pulled - there.keys()):
        local.keep_pulled(kind, [], gone)
    wanted = [i for i in there if i not in here or (i in pulled and here[i] != there[i])]
    for some in slices(wanted, _CARDS_PER_WRITE):
        local.keep_pulled(kind, list(fleet.cards(kind, some)))


def note_pull(dirs: Dirs) -> None:
    with suppress(OSError):
        _mark(dirs).touch(0o600)


def last_pull(dirs: Dirs) -> str:
    """Return when the other machines' cards were last copied, or "" if they never were."""
    try:
        return times.read_time(_mark(dirs).stat().st_mtime)
    except OSError:
        return ""


def _mark(dirs: Dirs) -> Path:
    return dirs.state / "last-pull"
