"""Keeps the fleet store in step with this machine: `push` uploads, and `pull` copies cards back."""

from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from khipumaq.notices import Code, Notice
from khipumaq.results import Upload

if TYPE_CHECKING:
    from khipumaq.store.arango import PersonsFleet


@dataclass
class PushOutcome:
    """How a push went."""

    sent: int = 0
    backlog: int = 0
    refused: int = 0
    failure: str = ""
    # The failure will not pass by itself.
    needs_repair: bool = False
    notices: list[Notice] = field(default_factory=list)
    # After a push that went through, it has the answers to what the caller said it would ask.
    fleet: "PersonsFleet | None" = None

    @property
    def view(self) -> Upload:
        return Upload(self.sent, self.backlog, self.refused, self.failure or None)

    def failure_notices(self, advice: str = "") -> list[Notice]:
        code: Code = "upload-failed" if self.needs_repair else "upload-postponed"
        return [Notice(code, f"{self.failure} {advice}".rstrip())] if self.failure else []
