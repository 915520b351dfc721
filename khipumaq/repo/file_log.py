"""What git and the disk say of one file now: its recent commits, its lines, and what is unsaved."""

import os
import time
from contextlib import suppress
from typing import NamedTuple

from khipumaq import times
from khipumaq.repo.checkout import Checkout
from khipumaq.repo.git import Git, GitError
from khipumaq.text import decode_unicode

_SECONDS = 2.0
_MAX_COMMITS = 200
_MAX_BYTES = 4 * 2**20
# No driver of the repository's own is run for these.
_PATCHES = (
    *("log", "--no-color", "--no-notes", "--encoding=UTF-8", "--no-ext-diff", "--no-textconv"),
    *("--no-renames", "--no-merges", "--patch", "--unified=0", "--format=%x00%H %ct %s"),
)


class Logged(NamedTuple):
    hash: str
    ts: str
    subject: str
    # The lines that it added to the file and removed from it, without their indentation.
    added: frozenset[str]
    removed: frozenset[str]


class FileLog(NamedTuple):
    # The oldest first.
    commits: list[Logged]
    exists: bool
    # None if it is no plain file of the checkout, or too large.
    lines: frozenset[str] | None
    # When it was last written, if it differs from what `HEAD` has.
    modified: str


def read_file_log(checkout: Checkout, path: str, since: str) -> FileLog:
    """Read a file or a folder, whose path is from the top of the checkout."""
    file, git = checkout.top / path, Git(checkout)
    commits, data, modified = [], None, ""
    with suppress(OSError):
        is_plain = os.path.isfile(file) and os.path.realpath(file) == str(file)
        if is_plain and (status := file.stat()).st_size <= _MAX_BYTES:
            data, modified = file.read_bytes(), times.read_time(int(status.st_mtime))
    with suppress(GitError):
        if checkout.is_repository and git.ask("rev-parse", "--quiet", "--verify", "HEAD"):
            commits = _commits(git, checkout, path, since)
            if data is not None and _is_committed(git, path, data):
                modified = ""
    lines = None if data is None else frozenset(map(str.strip, decode_unicode(data).split("\n")))
    return FileLog(commits, os.path.lexists(file), lines, modified)


def _commits(git: Git, checkout: Checkout, path: str, since: str) -> list[Logged]:
    limits = (f"--max-count={_MAX_COMMITS}", f"--since={since}")
    log = git.until(time.monotonic() + _SECONDS, *_PATCHES, *limits, "--", f":(literal){path}")
    found = []
    for record in reversed(log.data.decode(errors="replace").split("\0")[1:]):
        head, *lines = record.split("\n")
        name, seconds, subject = (*head.split(" ", 2), "", "")[:3]
        if lines and seconds.isdigit():
            added, removed = (frozenset(x[1:].strip() for x in lines if x[:1] == s) for s in "+-")
            ts = times.read_time(int(seconds))
            found.append(Logged(name, ts, checkout.redacted(subject), added, removed))
    return found


def _is_committed(git: Git, path: str, data: bytes) -> bool:
    """Compare the bytes, since `git status` would run the repository's filters."""
    if not (blob := git.ask("rev-parse", "--quiet", "--verify", f"HEAD:{path}").decode().strip()):
        return False
    return git.ask("cat-file", "-p", blob).replace(b"\r\n", b"\n") == data.replace(b"\r\n", b"\n")
