"""Which project a working directory belongs to.

Git's own files are read, not asked: the folder may be anyone's, and running git there can run
whatever its configuration says.
"""

import fnmatch
import re
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path, PurePosixPath, PureWindowsPath
from typing import NamedTuple

from khipumaq.config.entries import below, repository_of
from khipumaq.system.files import read_side_file
from khipumaq.text import regex

UNKNOWN = "unknown"

_GIT_FILE_LIMIT = 2**20
_ABSOLUTE = regex(r"(?:/|([A-Za-z]:)[\\/])[^\n]{0,1000}")
# Where clients and people put worktrees, for those that are no longer on disk.
_WORKTREE = regex(
    r"/(?:\.claude/worktrees|\.worktrees?|\.claude-worktrees)/.*|(?<=[^/])\.worktrees/.*"
)
_CLIENT_WORKTREE = regex(
    r"/\.codex/worktrees/[^/]+/([^/]+)|/\.(?:cursor/|claude-)worktrees/([^/]+)/[^/]+"
)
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
    root = root or _WORKTREE.sub("", folder)
    remote = remote.strip() or remote_on_disk
    if repository := repository_of(remote):
        return Identity(repository.rpartition("/")[2], repository, root)
    if remote_name := PurePosixPath(remote.replace("\\", "/").removesuffix("/.git")).name:
        return Identity(remote_name.removesuffix(".git"), "", root)
    if _WORKTREE.sub("", folder) == root and (managed := _CLIENT_WORKTREE.search(folder)):
        return Identity(managed[1] or managed[2], "", root)
    return Identity(PurePosixPath(root).name or UNKNOWN, "", root)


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
    pointer = read_side_file(dot_git, _GIT_FILE_LIMIT).strip()
    if not pointer.startswith("gitdir:"):
        return None
    git = dot_git.parent / pointer.removeprefix("gitdir:").strip()
    common = read_side_file(git / "commondir", _GIT_FILE_LIMIT).strip()
    git = (git / common).resolve()
    return git if git.is_dir() else None
