"""What `install` or `uninstall` did, or would do."""

from msgspec import Struct


class Step(Struct):
    client: str
    # created, updated, removed or started.
    action: str
    file: str
    backup: str | None = None
    # Only in a dry run.
    diff: str | None = None


class Report(Struct):
    dry_run: bool
    changed: bool = False
    changes: list[Step] = []
    # Each client that is wired now, with its parts.
    clients: dict[str, list[str]] = {}
    # Set where there is no timer and no such line yet.
    cron: str | None = None
    # Whether a sweep was started in the background.
    sweep: bool = False
    notices: list[str] = []
    failures: list[str] = []

    def add(self, step: Step) -> None:
        self.changed = True
        self.changes.append(step)

    def touches(self, client: str) -> bool:
        return any(step.client == client for step in self.changes)
