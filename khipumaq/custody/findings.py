"""What `check` finds."""

from enum import Enum
from typing import NamedTuple

from khipumaq.model import Origin


class Remedy(Enum):
    # Make the episodes and the index again from the archive.
    REINDEX = "reindex"
    # Set the file aside and make a new one.
    REBUILD = "rebuild"
    # Finish what a `forget` began.
    FORGET = "forget"
    # Send this machine's record to the fleet store again.
    RESEND = "resend"
    # Only the person can tell which store is right.
    DECIDE = "decide"


class Finding(NamedTuple):
    # `store`, `archive`, `episodes` or `fleet`.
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
