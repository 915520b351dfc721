"""What `install` or `uninstall` did, or would do."""

from msgspec import field

from khipumaq.notices import Notice
from khipumaq.results import Answer, Result


class ReportedChange(Result):
    client: str
    # created, updated, removed or started.
    action: str
    file: str
    backup: str | None = None
    # Only in a dry run.
    diff: str | None = None


class WiringReport(Answer):
    dry_run: bool
    changed: bool = False
    changes: list[ReportedChange] = field(default_factory=list)
    # Each client that is wired now, with its parts.
    clients: dict[str, list[str]] = field(default_factory=dict)
    # Set where there is no timer and no such line yet.
    cron: str | None = None
    # Whether a sweep was started in the background.
    sweep: bool = False
    failures: list[str] = field(default_factory=list)

    def add(self, change: ReportedChange) -> None:
        self.changed = True
        self.changes.append(change)

    def touches(self, client: str) -> bool:
        return any(change.client == client for change in self.changes)

    def ask_for_restart(self, titles: list[str]) -> None:
        if titles and not self.dry_run:
            self.notices.append(
                Notice("install", f"Restart these if they are open: {', '.join(titles)}.")
            )
