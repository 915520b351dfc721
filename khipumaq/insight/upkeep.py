"""What follows an ingest."""

import os
import time

from khipumaq.config import Settings
from khipumaq.private import is_locked
from khipumaq.semantic import lock_file
from khipumaq.spool.failures import recorded
from khipumaq.spool.queue import EMBED
from khipumaq.store.cards import DERIVED, changes_since
from khipumaq.store.sqlite import open_store

_SERVICE_SECONDS = 600


def keep_up(settings: Settings) -> None:
    """Derive what is quick to, and leave the vectors to a process in the background."""
    with open_store(settings.places.store) as store:
        is_behind = bool(changes_since(store, DERIVED, 1))
    if is_behind:
        from khipumaq.insight import derive, tool_hook

        derive.derive(settings.places)
        tool_hook.tidy(time.time())
    if settings.semantic and not _is_service():
        EMBED.add()
        EMBED.start_worker()


def embed_if_service(settings: Settings) -> None:
    """systemd ends whatever the timer's sweep leaves behind, so that does a share itself."""
    if not (settings.semantic and _is_service()) or is_locked(lock_file(settings)):
        return
    with recorded("making vectors"):
        from khipumaq.semantic.embedding import embed

        embed(settings, seconds=_SERVICE_SECONDS)


def _is_service() -> bool:
    return os.environ.get("SYSTEMD_EXEC_PID") == str(os.getpid())
