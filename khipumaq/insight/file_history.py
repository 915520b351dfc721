"""Tells which changes were to one file of a project, in whatever clone, and what committed them."""

import posixpath
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import NamedTuple

from khipumaq.clients.projects import worktree_of
from khipumaq.insight import commands
from khipumaq.insight.changes import Change, changes_in, unquoted
from khipumaq.model import Episode, Origin, Step
from khipumaq.search import deeds
from khipumaq.text import regex

_ABSOLUTE = regex(r"[/~]|[A-Za-z]:/")
_WORKTREE = regex(r"(?i)worktrees?/[^/]+$")
_IN_WORKTREE = regex(r"(?i)^(?:.*/)?\.?worktrees?/[^/]+/")
_STAGES_ALL = regex(r"-[a-z]*[Aau][a-z]*$|--all$|--update$")


class Edit(NamedTuple):
    episode: Episode
    # Its step's number, from 1.
    step: int
    change: Change
    # The file's path from the top of its checkout, as far as that is known.
    path: str
    top: str


class Sought(NamedTuple):
    """A file or a folder. A transcript does not say where the top of its checkout was."""

    # From the top, or absolute, or with `is_shortened` only the end of a path.
    path: str
    # Whether a session is of the project, and the names that the project's folder may have.
    is_of_project: Callable[[Origin], bool]
    names: frozenset[str]
    # Whether the caller's checkout has this path.
    exists: Callable[[str], bool]
    is_shortened: bool = False

    def edits(self, episodes: Iterable[Episode]) -> Iterator[Edit]:
        name = posixpath.basename(self.path)
        for episode in episodes:
            for number, step in enumerate(episode.steps, 1):
                is_named = name in step.command or any(name in path for path in step.paths)
                for change in changes_in(step) if is_named else ():
                    if located := self._located(change.path, episode.origin):
                        yield Edit(episode, number, change, *located)

    def _located(self, written: str, origin: Origin) -> tuple[str, str] | None:
        """Return the path from the top and that top, if it is what is sought."""
        folder = origin.cwd.replace("\\", "/").rstrip("/")
        whole = _joined(folder, written)
        if _ABSOLUTE.match(self.path):
            return (deeds.within(whole, folder), folder) if _holds(self.path, whole) else None
        at = -1
        while (at := f"{whole}/".find(f"/{self.path}/", at + 1)) >= 0:
            if self._is_top(whole[:at], folder, origin):
                return whole[at + 1 :], whole[:at]
            if self.is_shortened and self.is_of_project(origin) and whole.startswith(f"{folder}/"):
                return whole[len(folder) + 1 :], folder
        return None

    def _is_top(self, top: str, folder: str, origin: Origin) -> bool:
        """Whether a checkout of the project can have begun there."""
        parts = top.casefold().split("/")
        is_named = parts[-1] in self.names
        if not self.is_of_project(origin):
            return is_named and origin.project.casefold() not in self.names
        if top.startswith(f"{folder}/"):
            return bool(_WORKTREE.search(top))
        if self._is_subfolder(top, is_named):
            return False
        if f"{folder}/".startswith(f"{top}/"):
            below = folder[len(top) :].casefold().split("/")
            return is_named or self.names.isdisjoint(below)
        is_visited = any(p.cwd == top and p.project == origin.project for p in origin.current)
        is_worktree = _WORKTREE.search(top) and any(name in top.casefold() for name in self.names)
        return bool(is_named or is_visited or is_worktree or top == origin.checkout)

    def _is_subfolder(self, top: str, is_named: bool) -> bool:
        """Whether it is a folder of the project, so that the file is another of the same name."""
        parts = top.split("/")
        # A project often has a folder of its own name, but then stands above it.
        starts = [n + 1 for n, part in enumerate(parts[:-1]) if part.casefold() in self.names]
        if any(self.exists("/".join(parts[start:])) for start in starts):
            return True
        tails = ("/".join([*parts[start:], self.path]) for start in range(2, len(parts)))
        return not is_named and any(map(self.exists, tails))


def from_top(written: str, origin: Origin) -> str:
    """Return a changed path from the likely top of its checkout, or "" if it lies outside."""
    folder = origin.cwd.replace("\\", "/").rstrip("/")
    whole, parts = _joined(folder, written), folder.split("/")
    # A project often has a folder of its own name, and its top is the one above.
    named = [n for n, part in enumerate(parts) if part.casefold() == origin.project.casefold()]
    above = "/".join(parts[: named[0] + 1]) if named else folder
    _, above = worktree_of(folder, "") or ("", above)
    for top in filter(None, (origin.checkout, above, folder)):
        if whole.startswith(f"{top}/"):
            return _IN_WORKTREE.sub("", whole[len(top) + 1 :])
    return ""


class Made(NamedTuple):
    episode: Episode
    commit: deeds.Commit
    # The arguments of each `git add` before it. Empty where none is on record.
    staged: list[str]
    folder: str


def commits_made(episodes: Sequence[Episode]) -> list[Made]:
    by_key = {episode.key: episode for episode in episodes}
    found = ((by_key[commit.key], commit) for commit in deeds.commits(episodes))
    return [Made(e, c, _staged(e.steps[: c.step]), _folder_of(e, c.step)) for e, c in found]


def commit_after(edit: Edit, commits: Iterable[Made]) -> Made | None:
    """Return the first commit that follows the edit, and can have held it."""
    for made in commits:
        is_same = made.episode.key == edit.episode.key
        is_later = made.commit.step >= edit.step if is_same else made.episode.ts >= edit.episode.ts
        is_there = _holds(edit.top, made.folder) or _holds(made.folder, edit.top)
        if (
            is_later
            and is_there
            and any(_covers(unquoted(word), edit.path) for word in made.staged or ["."])
        ):
            return made
    return None


def _folder_of(episode: Episode, number: int) -> str:
    """Return the folder in which a step committed."""
    folder, step = episode.origin.cwd.replace("\\", "/").rstrip("/"), episode.steps[number - 1]
    folder, runs = (
        _joined(folder, step.folder) if step.folder else folder,
        commands.runs(step.command),
    )
    for run in [each for each in runs if commands.name(each.words) == "git commit"][:1]:
        moves = [each[-1] for each in run.after if each[0] == "cd"]
        moves += run.words[2:3] if run.words[1] == "-C" else ()
        # Where `~` or a variable leads is not known.
        for move in (each for each in map(unquoted, moves) if each[:1] != "~" and "$" not in each):
            folder = _joined(folder, move)
    return folder


def _joined(folder: str, path: str) -> str:
    path = path.replace("\\", "/")
    return posixpath.normpath(path if _ABSOLUTE.match(path) else f"{folder}/{path}")


def _holds(folder: str, path: str) -> bool:
    return f"{path}/".startswith(f"{folder}/")


def _staged(steps: Sequence[Step]) -> list[str]:
    """Return what was added for the commit of the last step."""
    staged: list[str] = []
    for step in steps:
        for run in commands.runs(step.command):
            name = commands.name(run.words)
            if name in ("git add", "git rm", "git mv"):
                staged += run.words[2:]
            elif name == "git commit" and step is not steps[-1] and not step.failed:
                staged = []
            elif name == "git commit":
                staged += filter(_STAGES_ALL.match, run.words)
    return staged


def _covers(word: str, path: str) -> bool:
    if word.startswith("-"):
        return bool(_STAGES_ALL.match(word))
    word = posixpath.normpath(word.partition("*")[0].rpartition("/")[0] if "*" in word else word)
    return word == "." or "$" in word or f"/{word}/" in f"/{path}/" or word.endswith(f"/{path}")
