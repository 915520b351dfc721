"""The results of a search."""

from typing import ClassVar

from msgspec import UNSET, UnsetType, field

from khipumaq.results import Quoting, Result


class Passage(Result, kw_only=True):
    """A few whole sentences or lines."""

    # Its hit's key, or `KEY#3` for that episode's third step.
    key: str
    # `person`, `assistant` or `subagent`. None for a step's text, and where the hit is no episode.
    said_by: str | None
    found_in: str
    # The command that printed it, the file that it is of, or the heading above it.
    about: str | None
    text: str
    # Where it is in the prompt, reply or output, in characters.
    start: int
    end: int
    # It is from the last reply to a prompt.
    concludes: bool
    # A better passage has said the same.
    repeats: bool
    score: float
    # The stretches of the text that matched, for a terminal and for the page.
    highlights: list[tuple[int, int]] | UnsetType = UNSET


class Followed(Result):
    """Something that came after a hit, and that whoever acts on the hit must know."""

    # The `answer` to a prompt, the person's `objection` and its `outcome`, or a later `change`.
    kind: str
    key: str
    said_by: str
    ts: str
    text: str


class Hit(Result, kw_only=True):
    """A match: an episode, or else a note, rule, decision, commit or claim."""

    # A search withholds before it fills its page.
    is_claimable: ClassVar[bool] = False

    kind: str
    key: str
    # An episode has none.
    source: str | UnsetType = UNSET
    # Of an episode, its session's.
    title: str | None
    session_id: str | None
    project: str
    host: str | None
    client: str | None
    ts: str | None
    score: float
    lenses: dict[str, float]
    found_in: str
    snippet: str
    # The best first.
    passages: list[Passage]
    then: list[Followed]
    # Of the page that would start with it. Hits that are withheld have a place too.
    offset: int = 0
    # Whose it is, unless it is the caller's own.
    colleague: str | UnsetType = UNSET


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
