"""The results of a search."""

from typing import ClassVar

from msgspec import UNSET, UnsetType, field

from khipumaq.results import Quoting, Result


class Hit(Result, kw_only=True):
    """A match: an episode, or else a note, rule, decision, commit or claim."""

    # A search withholds before it fills its page.
    is_claimable: ClassVar[bool] = False

    kind: str
    key: str
    # An episode has neither of these two.
    source: str | UnsetType = UNSET
    title: str | UnsetType | None = UNSET
    session_id: str | None
    project: str
    host: str | None
    client: str | None
    ts: str | None
    score: float
    lenses: dict[str, float]
    found_in: str
    snippet: str
    # The stretches of the snippet that matched, for a terminal and for the page.
    highlights: list[tuple[int, int]] | UnsetType = UNSET


class Hits(Quoting):
    total: int = 0
    # How many hold every word of the query.
    total_all: int = 0
    next_offset: int | None = None
    hits: list[Hit] = field(default_factory=list)

    @property
    def found_nothing(self) -> bool:
        return not self.total


class Excerpt(Result, kw_only=True):
    """A few lines of a brief, with their source."""

    # A brief withholds before it chooses.
    is_claimable: ClassVar[bool] = False

    kind: str
    key: str
    source: str
    # An episode has its session in the place of a title.
    title: str | UnsetType | None = UNSET
    session_id: str | UnsetType = UNSET
    ts: str | None
    text: str
