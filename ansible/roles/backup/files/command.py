#!/usr/bin/python3
"""Backs up, verifies and restores khipumaq's database. Installed by khipumaq's playbook."""

from __future__ import annotations

import argparse
import fcntl
import os
import signal
import sys

# Where the role puts the package.
sys.path.insert(0, "/usr/local/lib/khipumaq-backup")

from khipumaq_backup.chores import Backups
from khipumaq_backup.host import EXPECTED, STATE, BackupError


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="khipumaq-backup", description=__doc__)
    commands = parser.add_subparsers(dest="command", required=True)
    backup = commands.add_parser("backup", help="dump the database, send it and prune")
    backup.add_argument("--allow-shrink", action="store_true", help="even if half of it is gone")
    commands.add_parser("verify", help="check the repository, and restore into a throw-away server")
    commands.add_parser("prove", help="for the playbook: do both, if anything is new")
    commands.add_parser("retire", help="for the playbook: have the fleet expect no more backups")
    restore = commands.add_parser("restore", help="for restore.yml: load a snapshot")
    restore.add_argument("--snapshot", default="latest")
    restore.add_argument("--overwrite", action="store_true", help="even into a database in use")
    commands.add_parser("restic", help="run restic on the repository", add_help=False)
    if sys.argv[1:2] == ["restic"]:
        return parser.parse_args(["restic"])
    return parser.parse_args()


def stopped(*_: object) -> None:
    raise BackupError("It was stopped, or ran out of time.")


def main() -> bool:
    given = parse_arguments()
    if os.geteuid():
        raise BackupError("This reads the backups' password. Run it as root.")
    os.umask(0o077)
    STATE.mkdir(exist_ok=True)
    backups = Backups()
    if given.command == "restic":
        environment = {**os.environ, **backups.repository.environment}
        os.execvpe("restic", [*backups.repository.command(), *sys.argv[2:]], environment)
    signal.signal(signal.SIGTERM, stopped)
    with (STATE / "lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if given.command == "backup":
            return backups.chore("backup", "backup", lambda: backups.backup(given.allow_shrink))
        try:
            if given.command == "restore":
                backups.restore(given.snapshot, given.overwrite)
            elif given.command == "retire":
                backups.retire()
            else:
                return backups.verify() if given.command == "verify" else backups.prove()
            return True
        except EXPECTED as error:
            raise BackupError(backups.without_secrets(str(error))) from None


if __name__ == "__main__":
    try:
        sys.exit(0 if main() else 1)
    except EXPECTED as error:
        sys.exit(f"khipumaq-backup: {error}")
