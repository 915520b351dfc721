"""Keeps track of the folders that a transcript works in, turn by turn.

Ingest writes a `khipumaq.folders` line before each turn whose folders differ from the last one's,
with the project that each belongs to. A `khipumaq.left_out` line stands for the lines of a turn
in an excluded folder.
"""

import posixpath
from collections.abc import Iterator
from enum import Enum
from itertools import dropwhile, islice, takewhile
from typing import NamedTuple

from msgspec import field

from khipumaq.clients.fields import State
from khipumaq.model import Place, Record, Visit, first_visits
from khipumaq.text import regex

FOLDERS_RECORD = "khipumaq.folders"
LEFT_OUT_RECORD = "khipumaq.left_out"
LIFTED_RECORD = "khipumaq.lifted"
# What stands in the place of such a turn's prompt.
LEFT_OUT = "[A turn in an excluded folder was left out.]"

MAX_PATH = 4096
# A session can have hundreds of these copies of its checkout, and no entry would name one.
_AGENT_WORKTREE = regex(r"[/\\]\.claude[/\\]worktrees[/\\]agent-[0-9a-f]+(?=[/\\]|$)")
_ABSOLUTE = regex(r"[/\\~]|[A-Za-z]:")

_GOES = regex(r"cd\s|pushd\s|-C\s")
_HERE_DOCUMENT = regex(r"""(?s)(?<!<)<<-?\s*["']?(\w+)["']?([^\n]*)\n.*?(?:\n\s*\1(?=\n|$)|$)""")
_TOKEN = regex(r"""#[^\n]*|[;&|()\n`]|(?:"(?:\\.|[^"\\])*"|'[^']*'|\\.|[^\s;&|()`<>"'\\])+""")
_QUOTING = regex(r""""((?:\\.|[^"\\])*)"|'([^']*)'|\\([^\w.])""")
_HOME = regex(r"^\$(?:HOME\b|\{HOME\})")
_KEYWORDS = ("if", "then", "else", "do", "{", "!", "time", "builtin", "command")
_SHELLS = ("sh", "bash", "zsh")
_MAX_LENGTH = 2**16
_MAX_FOLDERS = 32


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


def folders_in(command: str, workdir: str = "") -> tuple[str, ...]:
    """List them as they are written, so some may be relative or start with `~`."""
    if not _GOES.search(command := command[:_MAX_LENGTH]):
        return ()
    return tuple(dict.fromkeys(islice(_folders(command, workdir), _MAX_FOLDERS)))


def _folders(command: str, last: str, is_nested: bool = False) -> Iterator[str]:
    for name, *arguments in simple_commands(command):
        if name in _SHELLS and arguments[:1] in (["-c"], ["-lc"]) and not is_nested:
            yield from _folders(" ".join(arguments[1:2]), last, is_nested=True)
        elif folder := _known_part(_target(name, arguments)):
            # The last `cd` may have been in a subshell, so both readings count.
            yield folder
            if last and not folder.startswith("~"):
                yield (folder := posixpath.normpath(posixpath.join(last, folder)))
            last = last if name == "git" else folder


def simple_commands(command: str) -> Iterator[list[str]]:
    words: list[str] = []
    for token in (*_TOKEN.findall(_HERE_DOCUMENT.sub(r"\2", command)), ";"):
        if token[0] not in "#;&|()\n`":
            words.append(_QUOTING.sub(lambda found: "".join(found.groups("")), token))
            continue
        if words := list(dropwhile(_KEYWORDS.__contains__, words)):
            yield words
        words = []


def _target(name: str, arguments: list[str]) -> str:
    options = list(takewhile(lambda word: word.startswith("-"), arguments))
    if name in ("cd", "pushd") or (name == "git" and options[-1:] == ["-C"]):
        return next(iter(arguments[len(options) :]), "")
    return ""


def _known_part(path: str) -> str:
    """Return the path up to the folder in which a variable stands."""
    known, variable, _ = _HOME.sub("~", path).partition("$")
    return known.rpartition("/")[0] if variable else known.rstrip("/") or known
