"""A file's history as `about` answers it, and the words for one of its turns."""

from collections.abc import Iterator
from typing import ClassVar

from msgspec import UNSET, UnsetType

from khipumaq.results import Result
from khipumaq.search.results import Said
from khipumaq.text import counted, one_line


class Withheld(Result):
    """It is judged as it is made, while its episodes are at hand."""

    is_claimable: ClassVar[bool] = False


class Size(Result):
    edits: int
    # So many of them were by commands that do not show their lines.
    by_command: int
    added: int
    removed: int

    def __str__(self) -> str:
        edits, lines = counted(self.edits, "edit"), f"+{self.added} -{self.removed}"
        if self.by_command == self.edits:
            return f"{edits} by command"
        return edits + f" ({self.by_command} by command)" * bool(self.by_command) + f", {lines}"


class FileCommit(Withheld):
    # None if git did not print it.
    hash: str | None
    subject: str
    ts: str


class ChangingTurn(Withheld):
    """Its last step that changed the file is `key#step`."""

    key: str
    step: int
    ts: str
    prompt: Said | None
    # The turn's own prompt, where that only agreed and `prompt` is an earlier one.
    go_ahead: Said | None
    # The turn's own prompt, where that was a question put while the work was under way.
    meanwhile: Said | None
    outcome: Said | None
    # The work stopped with steps that no reply followed, so `outcome` may be a remark on the way.
    unfinished: bool
    size: Size
    # Those that hold its edits, the oldest first.
    commits: list[FileCommit]
    # The share of its added lines that the file has now. None if that is not known.
    kept: float | None


class ChangingSession(Withheld):
    session_id: str
    title: str
    project: str
    branch: str | None
    client: str
    host: str
    ts: str
    # They differ from the path that was asked about if that is a folder, or shortened.
    files: list[str]
    size: Size
    # The newest first. `other_turns` counts the smaller ones that are left out.
    turns: list[ChangingTurn]
    other_turns: int
    colleague: str | UnsetType = UNSET


class Since(Withheld):
    """What happened to the file in this checkout after the last session that changed it."""

    # The newest first.
    commits: list[FileCommit]
    other_commits: int
    # When it was written on disk, if that is not committed.
    modified: str | None
    is_missing: bool


class FileHistory(Withheld):
    path: str
    total: int
    sessions: list[ChangingSession]
    # None if it has not changed since, or there is no checkout to tell by.
    since: Since | None


def facts_of(turn: ChangingTurn) -> Iterator[str]:
    """Put the turn's size, its commits and what is left of it into words."""
    yield str(turn.size)
    for commit in turn.commits:
        yield " ".join(filter(None, ("commit", commit.hash, f'"{one_line(commit.subject, 100)}"')))
    if turn.kept is not None and turn.kept < 1:
        yield f"{turn.kept:.0%} of its lines are in the file now"


def words_of(turn: ChangingTurn) -> Iterator[tuple[str, str]]:
    """Yield what was said in the turn, each with its label."""
    told = {"asked": turn.prompt, "go-ahead": turn.go_ahead, "asked meanwhile": turn.meanwhile}
    yield from ((name, w.text) for name, w in (told | {"outcome": turn.outcome}).items() if w)
    if turn.unfinished:
        yield "stopped", "In the middle of work: no reply followed the last steps."
