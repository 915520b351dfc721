"""Each fault, with its size in the full form and in the quick one."""

from functools import partial

from tests.arangodb import Fault
from tests.faults import clocks, crowds, disks, kills, outages, works

FAULTS = {
    "kill-sweep": (partial(kills.in_command, works.sweep), 50, 6),
    "kill-rebuild": (partial(kills.in_rebuild, works.rebuild), 60, 5),
    "kill-redact": (partial(kills.in_redact, works.redact), 60, 5),
    "kill-push": (partial(kills.in_command, works.push), 30, 3),
    "kill-snapshot-import": (partial(kills.in_command, works.snapshot_import), 35, 4),
    "kill-import-0.1": (partial(kills.in_command, works.old_import), 20, 2),
    "kill-first-migration": (kills.in_first_migration, 25, 4),
    "kill-second-migration": (kills.in_second_migration, 25, 4),
    "kill-fleet-init": (kills.in_fleet_init, 15, 2),
    "crowd": (crowds.on_one_store, 5, 2),
    "full-disk": (disks.full, 8, 2),
    "file-size-limit": (disks.size_limit, 6, 2),
    "read-only-home": (disks.read_only, 1, 1),
    "clock": (clocks.jumping, 10, 3),
    "database-hangs": (partial(outages.failing, Fault.HANG), 2, 1),
    "database-503": (partial(outages.failing, Fault.UNAVAILABLE), 5, 1),
    "database-cuts-reply": (partial(outages.failing, Fault.CUT_REPLY), 5, 1),
    "machines": (crowds.on_one_database, 20, 4),
}
