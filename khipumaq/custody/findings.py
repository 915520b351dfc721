"""What `check` finds."""

from enum import Enum
from typing import NamedTuple

from khipumaq.model import Origin


class Remedy(Enum):
    # Make the episodes and the index again from the archive.
    REINDEX = "reindex"
    # Make a new store from what is left of this one, and from its backup.
    REBUILD = "rebuild"
    # Finish what a `forget` began.
    FORGET = "forget"
    # Copy to the backup again what is damaged there.
    BACK_UP = "back up"
    # Send this machine's record to the fleet store again.
    RESEND = "resend"
    # Only the person can tell which store is right.
    DECIDE = "decide"


class Finding(NamedTuple):
    # `store`, `archive`, `episodes`, `backup` or `fleet`.
    area: str
    detail: str
    remedy: Remedy
    session_id: str = ""
    key: str = ""

    def as_json(self) -> dict[str, object]:
        named = {"session_id": self.session_id or None, "key": self.key or None}
        return {"area": self.area, "detail": self.detail, **named}


def plain(origin: Origin) -> tuple[str, ...]:
    """Whose it is and of which project, without what merging with an outline changes."""
    whose = (origin.client, origin.person, origin.host, origin.machine_id, origin.source_file)
    return (*whose, origin.project, origin.repository, origin.cwd)
