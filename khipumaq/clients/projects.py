"""Which project a working directory belongs to.

Git's own files are read, not asked: the folder may be anyone's, and running git there can run
whatever its configuration says. A hook uses this, so it loads little.
"""

import fnmatch
import os
import re
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path, PurePosixPath, PureWindowsPath
from typing import TYPE_CHECKING, NamedTuple

from khipumaq.system.addresses import below, repository_of
from khipumaq.system.files import read_side_file
from khipumaq.text import regex

if TYPE_CHECKING:
    from khipumaq.model import Origin

UNKNOWN = "unknown"

_GIT_FILE_LIMIT = 2**20
_ABSOLUTE = regex(r"(?:/|([A-Za-z]:)[\\/])[^\n]{0,1000}")
# Where tools and people put worktrees, for those that are no longer on disk. In these layouts the
# repository's name follows; `[^/]+` before it is a task's.
_NAME_FOLLOWS = regex(
    r"/(?:(?:\.cline|\.codex|\.?vibe-kanban[\w-]*)/worktrees/[^/]+"
    r"|\.?(?:conductor|orca)/workspaces|(?:agent|all|claude|codex|git|my)[_-]worktrees(?=/[^/]+/)"
    r"|\.claude-worktrees|copilot-worktrees|\.?(?:cursor|emdash|superset|windsurf)/worktrees)"
    r"/([^/]+)"
)
# In these the folder before is the repository, unless it holds many.
_WORKTREES = regex(
    r"(?P<above>.*?)(?:(?P<tool>/\.[\w-]+/worktrees|/\.conductor)|(?P<hidden>/\.(?:work)?trees?)"
    r"|(?P<plain>/worktrees)|(?<=[^/])(?:[.-]|__?)worktrees)/(?P<below>[^/].*)"
)
_HOME = regex(r"(?i).*/(?:home|users)/[^/]+|/root|[a-z]:|")
_HOLDS_MANY = regex(
    r"(?i).*/(?:code|desktop|dev|developer|documents|git|github|opt|projects|repos|src|srv|tmp|var"
    r"|work|workspaces)"
)
_CLIENT_FOLDER = regex(r"/\.(?:claude|codex|config|cursor|gemini|local)/")
_BRANCH_PREFIXES = ("bugfix", "chore", "docs", "feat", "feature", "fix", "hotfix", "refactor")
# These name a worktree after its branch or a digest, and not after its repository.
_NAMELESS = ("/.claude-squad/", "/.codex/")
_REMOTE = regex(r'^\s*\[remote "([^"]+)"\][^\[]*?^\s*url\s*=\s*"?([^"\r\n]+)', re.MULTILINE)


class Identity(NamedTuple):
    name: str
    repository: str = ""
    # The main checkout, which a worktree may lie outside of.
    root: str = ""


def identify(cwd: str, remote: str, home: Path) -> Identity:
    """Identify the project: by its remote, else its repository's folder, else the
    directory itself.
    """
    folder = below(home, cwd.replace("\\", "/")).rstrip("/")
    root, remote_on_disk = _checkout(folder, home)
    worktree = None if root else worktree_of(folder, str(home))
    name, root = worktree or (PurePosixPath(root or folder).name, root or folder)
    remote = remote.strip() or remote_on_disk
    if repository := repository_of(remote):
        return Identity(repository.rpartition("/")[2], repository, root)
    if remote_name := PurePosixPath(remote.replace("\\", "/").removesuffix("/.git")).name:
        return Identity(remote_name.removesuffix(".git"), "", root)
    return Identity(name or UNKNOWN, "", root)


def renamed(origin: "Origin") -> "Origin":
    """Return an origin that an earlier revision named by its folder, as it would be named today."""
    from msgspec import structs

    folder = origin.cwd.replace("\\", "/").rstrip("/")
    if origin.repository or origin.checkout or origin.project not in folder.split("/"):
        return origin
    # The chain may be another machine's, whose home only the transcript's path tells.
    home = _CLIENT_FOLDER.split(origin.source_file.replace("\\", "/"))[0]
    found = worktree_of(folder, home)
    return structs.replace(origin, project=found[0]) if found else origin


def worktree_of(folder: str, home: str) -> tuple[str, str] | None:
    """Return the project's name and main checkout, if the path is laid out like a worktree's."""
    if named := _NAME_FOLLOWS.search(folder):
        return named[1], folder
    if not (found := _WORKTREES.fullmatch(folder)):
        return None
    above, (first, _, rest) = found["above"], found["below"].partition("/")
    if not any(tool in folder for tool in _NAMELESS):
        if not _holds_many(found, home):
            return PurePosixPath(above).name, above
        if rest and first not in _BRANCH_PREFIXES:
            return first, folder
    return PurePosixPath(folder).name, folder


def _holds_many(layout: re.Match[str], home: str) -> bool:
    """Whether the folder before the worktrees is no repository, but a place for many."""
    above = layout["above"]
    if above == home or _HOME.fullmatch(above):
        return True
    # A tool makes its folder in the repository, whatever that is called.
    if layout["tool"]:
        return False
    if layout["plain"] and _CLIENT_FOLDER.search(above):
        return True
    # In `src/code/.worktrees/x` nothing but `code` could be the repository.
    is_only_name = layout["hidden"] and "/" not in layout["below"]
    if is_only_name and _HOLDS_MANY.fullmatch(above.rpartition("/")[0]):
        return False
    return _HOLDS_MANY.fullmatch(above) is not None


def slug(path: str) -> str:
    """Return what is left of a path in the name of a client's folder: its ASCII letters
    and digits.
    """
    return re.sub(r"[^a-z0-9*?]+", "-", path.lower()).strip("-")


def slug_may_be_of(folder_name: str, patterns: Sequence[str]) -> bool:
    """Whether a folder that is named after a directory hints at one of these projects."""
    named = f"-{slug(folder_name)}-"
    # A name without any such letter could be anywhere.
    return any(not s or fnmatch.fnmatchcase(named, f"*-{s}-*") for s in map(slug, patterns))


def folders_above(values: Iterable[str]) -> Iterator[str]:
    """Yield the values that are absolute paths, each with the folders above it."""
    for value in values:
        if found := _ABSOLUTE.fullmatch(value):
            path = PureWindowsPath(value) if found[1] else PurePosixPath(value)
            yield from map(str, (path, *path.parents))


def possible_checkouts(folder: Path, home: Path) -> list[Path]:
    """Return the folder and those above it, nearest first."""
    # A repository of dotfiles in the home folder is not the project of all below it.
    return [folder, *(above for above in folder.parents if not home.is_relative_to(above))]


def branch_at(folder: Path, home: Path) -> str:
    """Return the branch that is checked out where this folder lies, or "" if none is."""
    for top in possible_checkouts(folder, home):
        if os.path.exists(top / ".git"):
            head = read_side_file(git_folder_of(top / ".git") / "HEAD", _GIT_FILE_LIMIT)
            return head.strip().partition("refs/heads/")[2]
    return ""


def git_folder_of(dot_git: Path) -> Path:
    """Return a worktree's own git folder, to which its `.git` may only point."""
    pointer = read_side_file(dot_git, _GIT_FILE_LIMIT).strip()
    is_pointer = pointer.startswith("gitdir:")
    return dot_git.parent / pointer.removeprefix("gitdir:").strip() if is_pointer else dot_git


def _checkout(folder: str, home: Path) -> tuple[str, str]:
    """Return the main checkout that holds this folder, and its remote."""
    if not folder.startswith("/"):
        return "", ""
    try:
        for above in possible_checkouts(Path(folder), home):
            if git := _common_git_folder(above / ".git"):
                remotes = dict(_REMOTE.findall(read_side_file(git / "config", _GIT_FILE_LIMIT)))
                root = git.parent if git.name.startswith(".") else git
                remote = remotes.get("origin") or next(iter(remotes.values()), "")
                return str(root).removesuffix(".git"), remote.strip()
    except (OSError, ValueError, RuntimeError):
        pass
    return "", ""


def _common_git_folder(dot_git: Path) -> Path | None:
    if dot_git.is_dir():
        return dot_git
    if (git := git_folder_of(dot_git)) == dot_git:
        return None
    common = read_side_file(git / "commondir", _GIT_FILE_LIMIT).strip()
    git = (git / common).resolve()
    return git if git.is_dir() else None
