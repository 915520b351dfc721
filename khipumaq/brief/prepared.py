"""The briefs as they lie ready in the state folder, and the hook that reads one.

The hook has 100 ms, so it opens neither the store nor, as a rule, the settings. What those allow
was decided when the briefs were prepared, and it says nothing if the settings have changed since.
"""

import json
import os
from collections.abc import Sequence
from datetime import datetime, timedelta
from pathlib import Path
from typing import NamedTuple

from khipumaq import __version__, times
from khipumaq.brief.layout import Here, Item, lay_out, without_history
from khipumaq.clients.projects import Identity, branch_at, identify
from khipumaq.system.spool import UPLOAD, briefs_folder

INDEX = "index.json"
_MAY_BE_STALE = timedelta(days=2)
_STALE = "nothing has been read for {}, so ingestion looks stale: `khipumaq doctor` says why"
_UNPREPARED = (
    "khipumaq keeps past coding sessions word for word; search it before asking the user what"
    " happened or was decided, and before proposing a design or a fix."
)


class Entry(NamedTuple):
    """One project in the index."""

    label: str
    # Pairs of a name and a repository, in lower case.
    names: Sequence[Sequence[str]]
    # The file of its items for a session that the team can read, that only the person's machines
    # can, and that is local-only.
    team: str = ""
    personal: str = ""
    private: str = ""
    # The names and the folders with which a session is local-only.
    private_names: Sequence[Sequence[str]] = ()
    private_folders: Sequence[str] = ()


class Index(NamedTuple):
    version: str
    settings_file: str
    settings_mark: str
    is_on: bool = True
    # What is wrong with the store, as a clause.
    fault: str = ""
    # When the other machines' sessions were fetched. Empty outside a fleet.
    pulled: str = ""
    # When this was written after reading transcripts.
    ts: str = ""
    entries: Sequence[Entry] = ()
    # The fault kept the briefs from being made.
    has_failed: bool = False
    # The patterns of `share`.
    share: Sequence[str] = ()

    @property
    def is_current(self) -> bool:
        return (self.version, self.settings_mark) == (__version__, mark_of(self.settings_file))


def mark_of(file: str) -> str:
    """Return a text that changes whenever the file does."""
    try:
        found = os.stat(file)
    except OSError:
        return ""
    return f"{found.st_ino} {found.st_size} {found.st_mtime_ns}"


def read_index(folder: Path) -> Index | None:
    try:
        index = Index(*json.loads((folder / INDEX).read_bytes()))
        return index._replace(entries=[Entry(*entry) for entry in index.entries])
    except (OSError, ValueError, TypeError):
        return None


def at_start(cwd: str, session_id: str, is_new: bool) -> str:
    """Return the brief for a session that starts in this folder, or "" to say nothing.

    A session that is not new may have begun elsewhere and be shared, so it gets no local-only text.
    """
    folder, now = Path(briefs_folder()), times.now()
    if not (index := read_index(folder)) or not index.is_current:
        _have_prepared()
        return "" if index or not _is_turned_on() else _UNPREPARED
    if not index.is_on:
        return ""
    if index.has_failed:
        return f"khipumaq has no brief, since {index.fault}."
    fault, home = _stopped(index.ts, now) or index.fault, Path.home()
    found = identify(cwd, "", home)
    if not (cwd and (entry := entry_for(index.entries, found))):
        return without_history(fault)
    is_private = _is_private(entry, found, cwd)
    name = entry.team if _is_shared(index.share, found, cwd, home) else entry.personal
    try:
        stored = (folder / (entry.private if is_private and is_new else name)).read_bytes()
        items = [Item(*item) for item in json.loads(stored)]
    except (OSError, ValueError, TypeError):
        (folder / INDEX).unlink(missing_ok=True)
        _have_prepared()
        return _UNPREPARED
    if is_private and not (is_new or items):
        return _UNPREPARED
    here = Here(cwd, branch_at(Path(cwd), home), session_id, now)
    return lay_out(
        label_at(entry.label, entry.names, found.repository), items, here, fault, index.pulled
    ).text


def _is_turned_on() -> bool:
    """Ask the settings, which takes too long to do at every start."""
    from khipumaq.config import ini
    from khipumaq.config.settings import SECTIONS
    from khipumaq.errors import ConfigError
    from khipumaq.system.paths import Dirs

    path = Dirs(os.environ).config_file
    try:
        sections = ini.read_sections(path, ini.read_text(path) or "", SECTIONS)
        return ini.switch(path, "brief", sections.get("khipumaq", {}).get("brief", "yes"))
    except ConfigError:
        return False


def label_at(label: str, names: Sequence[Sequence[str]], remote: str) -> str:
    """Name the project, with a warning where this folder may be only its namesake."""
    is_unsure = not remote and any(repository for _, repository in names)
    return label + " (by name alone: this folder has no remote, so it may be another)" * is_unsure


def _have_prepared() -> None:
    """Start the worker that uploads, whose last step is to prepare the briefs."""
    UPLOAD.add()
    UPLOAD.start_worker()


def entry_for(entries: Sequence[Entry], found: Identity) -> Entry | None:
    """Return the project with this remote, or else the only one that may be meant by the name."""
    name, remote = found.name.casefold(), found.repository.casefold()
    named = [entry for entry in entries if any(name == each for each, _ in entry.names)]
    exact = (e for e in named if any([name, remote] == list(pair) for pair in e.names))
    # Another remote of the same name is another project.
    possible = [e for e in named if not (remote and any(r for n, r in e.names if n == name))]
    return next(exact, possible[0] if len(possible) == 1 else None)


def _is_shared(patterns: Sequence[str], found: Identity, cwd: str, home: Path) -> bool:
    if not patterns:
        return False
    from khipumaq.config.entries import is_to_share
    from khipumaq.model import Place

    return is_to_share(Place(cwd, *found), patterns, home)


def _is_private(entry: Entry, found: Identity, cwd: str) -> bool:
    is_named = [found.name.casefold(), found.repository.casefold()] in entry.private_names
    return is_named or any(map(Path(os.path.normpath(cwd)).is_relative_to, entry.private_folders))


def _stopped(last_read: str, now: datetime) -> str:
    """Say so if briefs this old mean that sweeps have stopped, and not that the machine was off."""
    if not last_read or last_read > times.stamp(now - _MAY_BE_STALE):
        return ""
    from khipumaq.system.paths import Dirs
    from khipumaq.system.upkeep import has_stopped

    is_stale = has_stopped(Dirs(os.environ), last_read, now)
    return _STALE.format(times.age(last_read, now)) if is_stale else ""
