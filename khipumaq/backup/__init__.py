"""The second copy of what a store cannot derive again: its archive, notes and tombstones.

`update` brings it up to date. `survey` compares it with the store, and `loss_notices` is the quick
form of that for a question. `check/rebuilding.py` makes a store from a `Copy`.
"""

from khipumaq.backup.comparing import Survey, loss_notices, rest_id, survey
from khipumaq.backup.copy import Copy
from khipumaq.backup.locating import lock_file, take_news, tell_next_sweep
from khipumaq.backup.updating import update

__all__ = [
    "Copy",
    "Survey",
    "lock_file",
    "loss_notices",
    "rest_id",
    "survey",
    "take_news",
    "tell_next_sweep",
    "update",
]
