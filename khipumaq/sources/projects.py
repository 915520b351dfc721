"""Which project a working directory belongs to.

Git's own files are read, not asked: the folder may be anyone's, and running git there can run
whatever its configuration says.
"""

import fnmatch
import re
from collections.abc import Sequence
from pathlib import Path, PurePosixPath
from typing import NamedTuple

from khipumaq.sources.source import read_side_file

UNKNOWN = "unknown"

_GIT_FILE_LIMIT = 2**20
# Where clients and people put worktrees, for those that are no longer on disk.
_WORKTREE = re.compile(
    r"/(?:\.claude/worktrees|\.worktrees?|\.claude-worktrees)/.*|(?<=[^/])\.worktrees/.*"
)
_CLIENT_WORKTREE = re.compile(
    r"/\.codex/worktrees/[^/]+/([^/]+)|/\.(?:cursor/|claude-)worktrees/([^/]+)/[^/]+"
)
_REMOTE = re.compile(r'^\s*\[remote "([^"]+)"\][^\[]*?^\s*url\s*=\s*"?([^"\r\n]+)', re.MULTILINE)
_URL = re.compile(r"(?:[\w+]+://)?(?:[^/]*@)?([^/:]{2,})(?::\d+/|[:/])/*(.+?)(?:\.git)?/*")


class Project(NamedTuple):
    name: str
    repository: str = ""
    # The main checkout, which a worktree may lie outside of.
    root: str = ""


def identify(cwd: str, remote: str, home: Path) -> Project:
    """Named after the remote, else the repository's folder, else the directory itself."""
    folder = cwd.replace("\\", "/").rstrip("/")
    root, remote_on_disk = _checkout(folder, home)
    root = root or _WORKTREE.sub("", folder)
    remote = remote.strip() or remote_on_disk
    if repository := _repository(remote):
        return Project(repository.rpartition("/")[2], repository, root)
    if remote_name := PurePosixPath(remote.replace("\\", "/").removesuffix("/.git")).name:
        return Project(remote_name.removesuffix(".git"), "", root)
    if _WORKTREE.sub("", folder) == root and (managed := _CLIENT_WORKTREE.search(folder)):
        return Project(managed[1] or managed[2], "", root)
    return Project(PurePosixPath(root).name or UNKNOWN, "", root)


def is_excluded(project: Project, cwd: str, patterns: Sequence[str]) -> bool:
    """A pattern names a project, a repository, or a folder with all that is below it."""
    owner_and_name = project.repository.partition("/")[2]
    folders = [PurePosixPath(path.replace("\\", "/")) for path in (cwd, project.root) if path]
    names = [project.name, project.repository, owner_and_name, *(f.name for f in folders[-1:])]
    names += [str(above) for folder in folders for above in (folder, *folder.parents)]
    for pattern in patterns:
        wanted = pattern.replace("\\", "/").rstrip("/").casefold()
        for name in map(str.casefold, filter(None, names)):
            if name == wanted or fnmatch.fnmatchcase(name, wanted):
                return True
    return False


def _repository(remote: str) -> str:
    """`host/owner/name`, the same for every way of writing the URL, and without credentials."""
    found = None if remote.startswith(("/", ".", "file:")) else _URL.fullmatch(remote)
    return f"{found[1].lower()}/{found[2]}" if found else ""


def _checkout(folder: str, home: Path) -> tuple[str, str]:
    """The main checkout that holds this folder, and its remote."""
    if not folder.startswith("/"):
        return "", ""
    start = Path(folder)
    try:
        for above in (start, *start.parents):
            # A repository of dotfiles in the home folder is not the project of all below it.
            if above != start and above in (home, *home.parents):
                break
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
