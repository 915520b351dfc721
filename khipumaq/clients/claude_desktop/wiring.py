"""Adds the MCP server to the settings of Claude Desktop."""

import os
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from khipumaq.clients.wiring import setup
from khipumaq.clients.wiring.documents import FileError, Json
from khipumaq.clients.wiring.setup import Target, Wiring, windows_server
from khipumaq.system.installed import Setup

CONFIG = "claude_desktop_config.json"


def _find(wanted: Wiring) -> Iterator[tuple[Path, Path]]:
    if os.path.isdir(folder := wanted.dirs.app_data / "Claude"):
        yield folder, folder / CONFIG


def _bundle(found: Setup) -> str:
    for manifest in found.folder.glob("Claude Extensions/*/manifest.json"):
        settings = found.folder / "Claude Extensions Settings" / f"{manifest.parent.name}.json"
        with suppress(FileError):
            is_ours = Json(manifest).get("name") == setup.SERVER_NAME
            if is_ours and Json(settings).get("isEnabled") is not False:
                return "Claude Desktop bundle"
    return ""


def _find_on_windows(wanted: Wiring) -> list[tuple[Path, Path]]:
    folders = wanted.windows.desktop_folders() if wanted.windows else []
    found = [(folder, folder / CONFIG) for folder in filter(os.path.isdir, folders)]
    # Which file the app reads cannot be told from here, so each gets the entry. None is made
    # while one exists: in a package's folder it would hide the classic one from the app.
    return [(folder, file) for folder, file in found if os.path.exists(file)] or found


TARGET = Target(
    "claude-desktop",
    "Claude Desktop",
    _find,
    {setup.MCP_SERVER: setup.usual_server(Json)},
    add_on=_bundle,
)

ON_WINDOWS = Target(
    "windows-claude-desktop",
    "Claude Desktop on Windows",
    _find_on_windows,
    {setup.MCP_SERVER: windows_server},
    on_windows=True,
)
