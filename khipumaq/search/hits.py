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
    # `prompt`, `response`, `reasoning`, `brief`, `command`, `tool`, `output`, `error`, `edit`,
    # `file` or `path`.
    found_in: str
    # The command that printed it, its file, or the heading above it.
    about: str | None
    text: str
    # Roughly where it is in its text, in characters.
    start: int
    end: int
    # It is from the last reply to a prompt.
    concludes: bool
    # A better passage has said the same.
    repeats: bool
    score: float
    # Never in the JSON of a command or tool: the matching stretches, for a terminal and the page.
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

    # `episode`, `note`, `rule`, `decision`, `commit` or `claim`.
    kind: str
    key: str
    # Where it is from, unless it is an episode.
    source: str | UnsetType = UNSET
    # For an episode, its session's.
    title: str | None
    session_id: str | None
    project: str
    host: str | None
    client: str | None
    ts: str | None
    # The best hit has 1. `lenses` divides it by where the words were found.
    score: float
    lenses: dict[str, float]
    found_in: str
    snippet: str
    # Up to four, the best first.
    passages: list[Passage]
    then: list[Followed]
    # The offset of a page that starts with it.
    offset: int = 0
    # Its person, if that is not you.
    colleague: str | UnsetType = UNSET


class Hits(Quoting):
    # Hits with any of the words.
    total: int = 0
    # Hits with all of them.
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
    # For a rule or decision, `path:line`.
    source: str
    # An episode has `session_id` instead.
    title: str | UnsetType | None = UNSET
    session_id: str | UnsetType = UNSET
    ts: str | None
    text: str
