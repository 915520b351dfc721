"""Lets a hook on an ephemeral machine wait until the workers have sent its turn."""

import time
from collections.abc import Mapping

from khipumaq.clients.table import load_settings
from khipumaq.config import Settings
from khipumaq.errors import KhipumaqError
from khipumaq.store.timeouts import CircuitBreaker
from khipumaq.system.spool import INGEST, UPLOAD, last_failure

_POLL_SECONDS = 0.02
# For looking at the store afterwards, and for the process to start and end.
_RESERVED_SECONDS = 0.3


def wait_if_ephemeral(environ: Mapping[str, str], seconds: float, began: float) -> str:
    """Wait until `seconds` after `began` at most. Returns why the turn is unsent, or ""."""
    try:
        settings = load_settings(environ)
        is_due = settings.is_ephemeral and settings.database()
        return _wait(settings, seconds, began) if is_due else ""
    except KhipumaqError as error:
        return str(error)


def _wait(settings: Settings, seconds: float, began: float) -> str:
    breaker, started = CircuitBreaker(settings.dirs), time.time()
    # The first worker queues the upload before it is done itself.
    while INGEST.entries() or UPLOAD.entries():
        if breaker.is_open():
            return "The fleet store does not answer."
        if time.monotonic() > began + seconds - _RESERVED_SECONDS:
            has_all = not INGEST.entries() and not _why_unsent(settings)
            return "" if has_all else f"It takes longer than the {seconds:g} s that a hook waits."
        time.sleep(_POLL_SECONDS)
    return _why_unsent(settings) or last_failure("reading", started)


def _why_unsent(settings: Settings) -> str:
    from khipumaq.store.sqlite import open_store

    with open_store(settings.dirs.store) as local:
        state = local.push_state()
        if state.refusals:
            return state.refusal_notice
        return (state.failure or "It is still on its way.") * bool(local.outbox.count(state.cursor))
