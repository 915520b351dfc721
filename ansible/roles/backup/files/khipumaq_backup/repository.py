"""The restic repository."""

from __future__ import annotations

import json
from contextlib import suppress
from datetime import datetime
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

from khipumaq_backup.host import CONFIG, DUMP, STATE, BackupError, run
from khipumaq_backup.server import MANIFEST, count_dump

# For reading: a host that died while it pruned has left a lock that would stop a recovery.
NO_LOCK = "--no-lock"
# restic may exit before it has passed on why ssh failed, so ssh writes that here.
SSH_LOG = STATE / "ssh.log"


class Repository:
    def __init__(self, settings: dict[str, Any], database: str) -> None:
        self._tag = f"database={database}"
        self.environment = {
            **{name: str(value) for name, value in settings["environment"].items()},
            "RESTIC_REPOSITORY": settings["repository"],
            "RESTIC_PASSWORD_FILE": str(CONFIG / "password"),
            "RESTIC_CACHE_DIR": str(STATE / "cache"),
        }
        self.address = settings["repository"]
        self._ssh_arguments = ssh_arguments(settings) if self.address.startswith("sftp:") else ""

    def command(self, ssh: str = "ssh") -> list[str]:
        if not self._ssh_arguments:
            return ["restic"]
        return ["restic", "-o", f"sftp.command={ssh} {self._ssh_arguments}"]

    def restic(self, *arguments: object) -> str:
        SSH_LOG.write_text("")
        command = [*self.command(f"ssh -E {SSH_LOG}"), *arguments]
        try:
            return run(command, f"restic {arguments[0]}", self.environment)
        except BackupError as error:
            if last_lines := SSH_LOG.read_text(errors="replace").splitlines()[-2:]:
                raise BackupError(f"{error} (ssh said: {' '.join(last_lines)})") from None
            raise

    def open_or_create(self) -> None:
        try:
            self.restic("cat", NO_LOCK, "config")
        except BackupError as error:
            # It creates none where there is one already.
            with suppress(BackupError):
                self.restic("init")
                return
            raise BackupError(
                f"{error} Check the repository's address, its password and the login to it. An SFTP"
                " server must accept the key in backup-ssh-key.pub, among the playbook's secrets."
            ) from None

    def require(self) -> None:
        """Never creates it: a disk that is not mounted would get an empty one in its place."""
        try:
            self.restic("cat", NO_LOCK, "config")
        except BackupError as error:
            raise BackupError(
                f"The repository worked before and cannot be opened now. {error} Repair the way to"
                " it. If it is lost for good, run `khipumaq-backup restic init`."
            ) from None

    def snapshots(self) -> list[dict[str, Any]]:
        """Oldest first."""
        listed = json.loads(self.restic("snapshots", NO_LOCK, "--json", "--tag", self._tag)) or []

        def taken(snapshot: dict[str, Any]) -> tuple[datetime, float]:
            # restic gives nanoseconds, which `strptime` does not take.
            moment, rest = snapshot["time"][:19], snapshot["time"][19:]
            zone = rest.lstrip(".0123456789")
            fraction = rest[: -len(zone)]
            return datetime.strptime(moment + zone, "%Y-%m-%dT%H:%M:%S%z"), float(fraction or 0)

        return sorted(listed, key=taken)

    def send(self, episodes: int) -> None:
        tags = f"{self._tag},episodes={episodes}"
        self.restic("backup", "--quiet", "--host=khipumaq", "--tag", tags, DUMP)

    def prune(self, keep: dict[str, int]) -> None:
        policy = [f"--keep-{period}={count}" for period, count in keep.items()]
        self.restic(
            "forget", "--prune", "--tag", self._tag, "--group-by=host", "--keep-last=3", *policy
        )

    def fetch(self, wanted: str, target: Path) -> tuple[dict[str, Any], Path, dict[str, int]]:
        """Returns the snapshot, the folder with its dump, and the dump's counts."""
        found = [s for s in self.snapshots() if wanted == "latest" or s["id"].startswith(wanted)]
        if not found or (wanted != "latest" and len(found) > 1):
            raise BackupError(
                f"The repository has no single snapshot `{wanted}` with the tag {self._tag}."
                " `khipumaq-backup restic snapshots` lists what it has."
            )
        self.restic("restore", NO_LOCK, found[-1]["id"], "--target", target)
        folder = target / DUMP.relative_to("/")
        counts = count_dump(folder)
        if (
            not (folder / MANIFEST).exists()
            or json.loads((folder / MANIFEST).read_text()) != counts
        ):
            raise BackupError(f"Snapshot {found[-1]['id'][:8]} is partial. Use an earlier one.")
        return found[-1], folder, counts


def ssh_arguments(settings: dict[str, Any]) -> str:
    """With these, ssh trusts only the pinned key and ignores root's own SSH settings."""
    key = " ".join(settings["sftp_host_key"].split()[:2])
    (STATE / "known_hosts").write_text(f"offsite {key}\n")
    repository = settings["repository"]
    if repository.startswith("sftp://"):
        destination = f"ssh://{urlsplit(repository).netloc}"
    else:
        destination = repository.split(":")[1]
    options = {
        "BatchMode": "yes",
        "StrictHostKeyChecking": "yes",
        "HostKeyAlias": "offsite",
        "UserKnownHostsFile": STATE / "known_hosts",
        "GlobalKnownHostsFile": "none",
        "UpdateHostKeys": "no",
        "IdentityFile": CONFIG / "ssh-key",
        "IdentitiesOnly": "yes",
        "ConnectTimeout": 30,
        "ServerAliveInterval": 30,
    }
    flags = " ".join(f"-o{name}={value}" for name, value in options.items())
    return f"-F none {flags} -s -- {destination} sftp"
