"""Keeps track of the folders that a transcript works in, turn by turn.

Ingest writes a `khipumaq.folders` line before each turn whose folders differ from the last one's,
with the project that each belongs to. A `khipumaq.left_out` line stands for the lines of a turn
in an excluded folder.
"""

import posixpath
from enum import Enum
from typing import NamedTuple

from msgspec import field

from khipumaq.model import Place, Record, Visit, first_visits
from khipumaq.patterns import regex
from khipumaq.sources.fields import State

FOLDERS_RECORD = "khipumaq.folders"
LEFT_OUT_RECORD = "khipumaq.left_out"
LIFTED_RECORD = "khipumaq.lifted"
# What stands in the place of such a turn's prompt.
LEFT_OUT = "[A turn in an excluded folder was left out.]"

MAX_PATH = 4096
# A session can have hundreds of these copies of its checkout, and no entry would name one.
_AGENT_WORKTREE = regex(r"[/\\]\.claude[/\\]worktrees[/\\]agent-[0-9a-f]+(?=[/\\]|$)")
_ABSOLUTE = regex(r"[/\\~]|[A-Za-z]:")


class Role(Enum):
    """What a record says about where a turn begins. Most say nothing."""

    # It belongs to the next turn if a prompt follows or it names a new folder, else to this one.
    LEAD_IN = 1
    # It opens a turn, unless one has just been opened.
    OPENING = 2
    # It opens a turn, and the next prompt opens another.
    PROMPT = 3
    WORK = 4


class Folders(NamedTuple):
    """The folders that one record names."""

    # The session's from here on.
    cwd: str = ""
    # Where single commands run.
    workdirs: tuple[str, ...] = ()

    def all(self, last_cwd: str) -> list[str]:
        """List them, with relative ones resolved."""
        cwd = self.cwd or last_cwd
        workdirs = (each.removeprefix("file://") for each in self.workdirs if each)
        found = [
            each if _ABSOLUTE.match(each) else posixpath.normpath(posixpath.join(cwd, each))
            for each in workdirs
        ]
        return [
            _AGENT_WORKTREE.sub("", folder[:MAX_PATH]) for folder in (self.cwd, *found) if folder
        ]


NOWHERE = Folders()


class Gap(Record, frozen=True):
    """A turn that was left out."""

    # Of the episode that marks it.
    key: str
    since: str
    until: str
    # Those of its places that were excluded.
    places: tuple[Place, ...] = ()


class Move(Record, frozen=True):
    """What a `khipumaq.folders` line says."""

    places: tuple[Place, ...]
    since: str


class Trail(State):
    """The part of a parser's state that says where the session has worked."""

    cwd: str = ""
    # The places of the turn under way.
    here: tuple[Place, ...] = ()
    visits: tuple[Visit, ...] = ()
    gaps: list[Gap] = field(default_factory=list)
    # The gaps of the file's earlier chains, which this one fills.
    lifted: list[Gap] = field(default_factory=list)
    # The versions of the open ends that were there before the latest move.
    left_behind: dict[str, int] = field(default_factory=dict)
    # For a reading that goes on in the middle of a turn. The archive does not tell these.
    turn_began: str = ""
    awaits_work: bool = False

    def move(self, move: Move) -> None:
        self.here = move.places
        self.visits = first_visits(*self.visits, *(Visit(p, move.since) for p in move.places))

    def fills(self, began: str) -> list[str]:
        """Return the keys of the marks that an episode which began at this time replaces."""
        return [gap.key for gap in self.lifted if gap.since <= began <= gap.until]
