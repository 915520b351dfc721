"""Where a sweep looks."""

import os
from pathlib import Path

from khipumaq import installed
from khipumaq.config import Settings
from khipumaq.ingest.job import Found
from khipumaq.model import Problem
from khipumaq.sources.table import ALL_SOURCES
from khipumaq.text import encodable
from khipumaq.windows import WindowsError, windows_side


def discover(settings: Settings) -> Found:
    found, swept = Found(), set()
    # A timer's sweep lacks the variables that moved a client's folder when it was wired.
    setups = installed.load(settings.places).setups
    for source in ALL_SOURCES:
        client = source.neighbour
        added = settings.roots.get(client, ())
        wired = [setup.folder for setup in setups if setup.client == client]
        for root in dict.fromkeys([*source.roots(settings.places), *wired, *added]):
            paths = list(source.find(root, found.on_error))
            found.add(source.client, paths)
            swept.add(root)
            is_doubtful = root in added and source.folders and not paths
            if is_doubtful and not any(os.path.exists(root / name) for name in source.folders):
                reason = (
                    f"this root has no `{source.folders[0]}`; correct or remove it in"
                    f" {settings.places.config_file}"
                )
                found.problems.append(Problem(encodable(str(root)), 0, reason))
    _add_windows_side(settings, found, swept)
    return found


def _add_windows_side(settings: Settings, found: Found, swept: set[Path]) -> None:
    try:
        windows = windows_side(settings)
    except WindowsError as error:
        found.problems.append(Problem("Windows", 0, str(error)))
        return
    if windows:
        for source in ALL_SOURCES:
            for root in source.windows_roots(windows):
                if root not in swept:
                    found.add(source.client, source.find(root, found.on_error), windows)
