"""Looks for an earlier fix when an agent's tool call has failed. It reads the local store only."""

from collections.abc import Mapping
from pathlib import Path

from khipumaq.app.visibility import Visibility, Visible
from khipumaq.caller import Caller
from khipumaq.clients.table import load_settings
from khipumaq.insight.seen import hint_for
from khipumaq.insight.tool_hook import Failed, Hint
from khipumaq.store.sqlite import open_store


def find_hint(environ: Mapping[str, str], failed: Failed) -> Hint | None:
    settings = load_settings(environ)
    if not settings.hints:
        return None
    caller = Caller(Path(failed.cwd) if failed.cwd else None, (failed.session_id,))
    with open_store(settings.dirs.store) as local:
        # Nobody asked for a hint, so it minds `local_only` even before the machine is in a fleet.
        store = Visible(local, Visibility(settings, caller, local, as_in_fleet=True))
        return hint_for(store, settings.person, failed)
