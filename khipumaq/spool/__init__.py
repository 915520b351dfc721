"""The queues and small files that a hook touches, while its client waits.

Nothing here opens the store or the network, or imports more than a few standard modules: not
even pathlib or the settings. The work itself is done by `khipumaq.background`, and the search for
an earlier fix by `khipumaq.insight.hint`.
"""

import os


def state_folder() -> str:
    """The same as `Places.state`, which takes too long to import."""
    base = os.environ.get("XDG_STATE_HOME", "")
    if not os.path.isabs(base):
        base = os.path.expanduser("~/.local/state")
    return os.path.join(base, "khipumaq")


def open_in_state(name: str, flags: int) -> int:
    os.makedirs(state_folder(), 0o700, exist_ok=True)
    return os.open(os.path.join(state_folder(), name), flags | os.O_CREAT, 0o600)
