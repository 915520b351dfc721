"""The folder that a restored session goes on in."""

import os
from collections.abc import Iterable
from contextlib import suppress
from typing import NamedTuple

from khipumaq.config import Places, Settings
from khipumaq.errors import UsageError
from khipumaq.model import Origin
from khipumaq.resuming.commands import is_safe_to_paste
from khipumaq.sources.projects import identify
from khipumaq.windows import WindowsError, windows_side


class Move(NamedTuple):
    """From the folder that a transcript names to the one here. Without `new`, nothing moves."""

    old: str
    new: str

    def __call__(self, path: object) -> object:
        """The folder, or one below it, at its new place. Anything else as it is."""
        if not (self.new and self.old and isinstance(path, str)) or self.old == self.new:
            return path
        old, given = self.old.rstrip("/"), path
        if not self.old.startswith("/"):
            # Windows takes either slash, and clients differ on the case of a drive's letter.
            old, given = _from_windows(self.old).rstrip("/"), _from_windows(path)
        if given.rstrip("/") == old:
            return self.new
        is_below = old and given.startswith(f"{old}/")
        return self.new.rstrip("/") + given[len(old) :] if is_below else path


def _from_windows(path: str) -> str:
    path = path.removeprefix("\\\\?\\").replace("\\", "/")
    return path[:1].upper() + path[1:]


def given_folder(typed: str, places: Places) -> str:
    """Through its links, as a client that starts there records it."""
    folder = os.path.realpath(places.expand(typed)) if typed and "\0" not in typed else ""
    if not os.path.isdir(folder):
        raise UsageError(
            f"--cwd: {folder or typed!r} is not a folder on this machine. Clone or create it first."
        )
    if not is_safe_to_paste(folder):
        raise UsageError(
            f"--cwd: {folder!r} has a backslash or an invisible character in its name, and a"
            " command with it is not safe to paste. Rename it, or choose another."
        )
    return folder


def known_folder(named: Iterable[str], settings: Settings) -> str:
    """The first of these that is on this machine, or ""."""
    for folder in filter(None, named):
        if not folder.startswith("/"):
            with suppress(WindowsError):
                windows = windows_side(settings)
                folder = windows.reach(folder) if windows else ""
        is_here = is_safe_to_paste(folder) and os.path.isdir(folder)
        if is_here and is_safe_to_paste(real := os.path.realpath(folder)):
            return real
    return ""


def current_checkout(origin: Origin, places: Places) -> str:
    """The current folder if it is of the session's project, or ""."""
    try:
        folder = os.getcwd()
    except OSError:
        return ""
    project = identify(folder, "", places.home)
    # A transcript whose folder was gone when it was read names no repository.
    is_same = project.name == origin.project and origin.repository in ("", project.repository)
    return folder if is_same and is_safe_to_paste(folder) else ""
