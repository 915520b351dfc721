"""Joins `knowledge`, which knows nothing of ingest, to this machine and its outbox."""

from pathlib import Path

from khipumaq.config import Places, load_settings
from khipumaq.ingest.machine import Machine, this_machine
from khipumaq.knowledge import Asker
from khipumaq.private import is_locked
from khipumaq.store.sqlite import open_store

_SMALL_BACKLOG = 50


def asker_here(places: Places) -> Asker:
    """A person in this process's folder."""
    try:
        folder = Path.cwd()
    except FileNotFoundError:
        # A worktree that has been removed.
        folder = Path(places.environ.get("PWD") or "/")
    try:
        machine = this_machine(places)
    except OSError:
        machine = this_machine(places, machine_id="unknown")
    return Asker(folder, *machine)


def catch_up(places: Places, asker: Asker) -> None:
    """After a note has been shared, so that it does not count as unsent until the next sweep."""
    from khipumaq.ingest.push import push

    with open_store(places.store) as store:
        backlog = store.outbox.count(store.push_state().cursor)
    if backlog <= _SMALL_BACKLOG and not is_locked(places.push_lock):
        push(load_settings(places.environ), Machine(asker.host, asker.machine_id))
