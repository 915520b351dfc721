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
    # Edits made by shell commands, whose lines are not counted.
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
    # The turn's own prompt, if it was an answer such as "yes" or "no, revert that". `prompt` is
    # then an earlier one.
    answer: Said | None
    # The turn's own prompt, if it was a question asked during the work.
    meanwhile: Said | None
    # The start of the turn's last reply.
    outcome: Said | None
    # The work stopped with steps that no reply followed.
    unfinished: bool
    size: Size
    # The commits that hold its edits, the oldest first.
    commits: list[FileCommit]
    # The share of its added lines that the file still has. None without the checkout.
    kept: float | None


class ChangingSession(Withheld):
    session_id: str
    title: str
    project: str
    branch: str | None
    client: str
    host: str
    ts: str
    # The changed files that the path stands for.
    files: list[str]
    size: Size
    # The newest first. `other_turns` counts the smaller ones that are left out.
    turns: list[ChangingTurn]
    other_turns: int
    colleague: str | UnsetType = UNSET


class Since(Withheld):
    """What happened to the file in this checkout after the last session that changed it."""

    # Later commits that changed the file, the newest first.
    commits: list[FileCommit]
    other_commits: int
    # The time of an uncommitted change on disk.
    modified: str | None
    is_missing: bool


class FileHistory(Withheld):
    path: str
    total: int
    sessions: list[ChangingSession]
    # None if the file has not changed since, or there is no checkout.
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
    told = {"asked": turn.prompt, "then said": turn.answer, "asked meanwhile": turn.meanwhile}
    yield from ((name, w.text) for name, w in (told | {"outcome": turn.outcome}).items() if w)
    if turn.unfinished:
        yield "stopped", "In the middle of work: no reply followed the last steps."
