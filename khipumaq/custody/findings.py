"""What `check` finds."""

from enum import Enum
from typing import NamedTuple

from khipumaq.model import Origin
from khipumaq.results import Answer, Result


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


class FindingView(Result):
    area: str
    detail: str
    session_id: str | None
    key: str | None


class Checked(Answer):
    ok: bool
    episodes: int
    files: int
    # How many episodes were compared with the fleet's copies.
    compared: int
    problems: list[FindingView]
    repaired: list[FindingView]
    # Where the damaged store is kept, after a rebuild.
    set_aside: str | None


class Finding(NamedTuple):
    # `store`, `archive`, `episodes`, `backup` or `fleet`.
    area: str
    detail: str
    remedy: Remedy
    session_id: str = ""
    key: str = ""

    @property
    def view(self) -> FindingView:
        return FindingView(self.area, self.detail, self.session_id or None, self.key or None)


def plain(origin: Origin) -> tuple[str, ...]:
    """Whose it is and of which project, without what merging with an outline changes."""
    whose = (origin.client, origin.person, origin.host, origin.machine_id, origin.source_file)
    return (*whose, origin.project, origin.repository, origin.cwd)
