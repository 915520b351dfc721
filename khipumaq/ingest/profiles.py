"""Finds a client's further profiles, such as `~/.claude-work`, whose sessions no sweep reads."""

import os
import shlex
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from khipumaq.clients.client import Client
from khipumaq.clients.table import CLIENTS, main_source
from khipumaq.config import Settings
from khipumaq.ingest.sweep import roots_of
from khipumaq.notices import Notice
from khipumaq.system import files, installed
from khipumaq.system.installed import Installed
from khipumaq.system.paths import Dirs
from khipumaq.system.program import command_name
from khipumaq.text import printable, regex

_ANY_SESSION = "????????-????-????-????-????????????"
# In a folder's name: a word for a copy, a date, or an editor's mark.
_COPY = regex(
    r"(?<![a-z])(?:bak|bkp|backups?|old|orig|copy|saved?|archived?|snapshots?|trash)(?![a-z])"
    r"|\d{4}-?\d\d-?\d\d|~$"
)


class Profile(NamedTuple):
    client: str
    folder: Path
    # The shell line that wires it, and has it read from then on.
    command: str

    @property
    def description(self) -> str:
        return f"{self.folder} is a {self.client} profile whose sessions are not read."

    @property
    def notice(self) -> Notice:
        return Notice("profile", f"{self.description} To add it, run: {self.command}")


def unread_profiles(settings: Settings) -> list[Profile]:
    dirs, record = settings.dirs, installed.load(settings.dirs)
    return [
        Profile(client.name, folder, _command(client, folder, dirs, record))
        for client in CLIENTS.values()
        if client.profile_word and client.name not in record.skipped
        for folder in _unread_folders(client, settings, record)
    ]


def newly_found(profiles: list[Profile], dirs: Dirs) -> list[Profile]:
    """Return the profiles that were not among those of the last call."""
    file = dirs.state / "profiles-named.json"
    named = files.read_record(file, list[str]) or []
    if profiles or named:
        with suppress(OSError):
            files.write_record(file, [str(profile.folder) for profile in profiles])
    return [profile for profile in profiles if str(profile.folder) not in named]


def _unread_folders(client: Client, settings: Settings, record: Installed) -> Iterator[Path]:
    """Yield the folders that hold a session which is in no folder before them.

    So a link to a folder that is read is passed over, and so is a mere copy of one.
    """
    roots = roots_of(main_source(client.name), settings, record.setups)
    known: set[str] | None = None
    for folder in _candidates(client.profile_word, settings.dirs):
        if folder in roots or not (sessions := _sessions(client, folder)):
            continue
        if known is None:
            known = {name for root in roots for name in _sessions(client, root)}
        if sessions - known:
            known |= sessions
            yield folder


def _candidates(word: str, dirs: Dirs) -> Iterator[Path]:
    places = (
        (dirs.home, (f"*{word}*", f"*{word}*/*", f".{word}*/profiles/*", f"*/.{word}")),
        (dirs.config_home, (f"*{word}*", f"*{word}*/*")),
        (dirs.data_home, (f"*{word}*", f"*{word}*/*")),
    )
    for place, patterns in places:
        for folder in (found for pattern in patterns for found in _matching(place, pattern)):
            name = str(folder.relative_to(place))
            # `install` refuses a path that is not printable.
            if not _COPY.search(name.lower()) and printable(name) == name:
                yield folder


def _sessions(client: Client, folder: Path) -> set[str]:
    pattern = client.transcript_pattern.format(_ANY_SESSION)
    return {transcript.name for transcript in _matching(folder, pattern)}


def _matching(folder: Path, pattern: str) -> list[Path]:
    # Of a folder and a link to it, the folder comes first.
    with suppress(OSError):
        return sorted(folder.glob(pattern), key=lambda path: (os.path.islink(path), path))
    return []


def _command(client: Client, folder: Path, dirs: Dirs, record: Installed) -> str:
    variable = client.folder_variable
    usual = main_source(client.name).roots(Dirs({**dirs.environ, variable: ""}))
    # Claude Code keeps its servers in another file once the variable is set, even to the default.
    value = "" if folder in usual else shlex.quote(str(folder))
    install = f"{command_name(dirs)} install{' --no-codex' * ('codex' in record.skipped)}"
    # By itself it would wire only this profile, and the timer would read only this one.
    first = "" if record.python else f"{install} && "
    return f"{first}{variable}={value} {install}"
