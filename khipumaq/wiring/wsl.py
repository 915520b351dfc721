"""Claude Code and Claude Desktop on Windows, which reach the server through wsl.exe."""

import os
import pwd
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

from khipumaq.installed import Setup
from khipumaq.windows import Windows
from khipumaq.wiring import claude_desktop, servers
from khipumaq.wiring.client import Client, Wiring
from khipumaq.wiring.documents import Drafts, FileError, Json
from khipumaq.wiring.program import Program


def _find_code(wanted: Wiring) -> Iterator[tuple[Path, Path]]:
    if windows := wanted.windows:
        folder = windows.claude_config_dir or windows.profile / ".claude"
        file = (windows.claude_config_dir or windows.profile) / ".claude.json"
        if os.path.isdir(folder) or os.path.exists(file):
            yield folder, file


def _find_desktop(wanted: Wiring) -> list[tuple[Path, Path]]:
    folders = wanted.windows.desktop_folders() if wanted.windows else []
    found = [(folder, folder / claude_desktop.CONFIG) for folder in filter(os.path.isdir, folders)]
    # Which file the app reads cannot be told from here, so each gets the entry. None is made
    # while one exists: in a package's folder it would hide the classic one from the app.
    return [(folder, file) for folder, file in found if os.path.exists(file)] or found


def _entry(program: Program, windows: Windows) -> dict[str, Any]:
    # The default distribution and its default user can both change, or be someone else's.
    arguments = ["-d", windows.distribution]
    with suppress(KeyError):
        arguments += ["-u", pwd.getpwuid(os.getuid()).pw_name]
    # No shell runs, and no variable of the entry's own would cross into Linux.
    settings = [f"{name}={value}" for name, value in program.environment.items() if value]
    command = [*(["/usr/bin/env", *settings] if settings else []), *program.server]
    return {"command": "wsl.exe", "args": [*arguments, "-e", *command]}


def is_anothers(setup: Setup, windows: Windows) -> bool:
    """Whether the entry there starts the khipumaq of another distribution."""
    if setup.client not in (CLAUDE_CODE.name, CLAUDE_DESKTOP.name):
        return False
    with suppress(FileError):
        arguments = Json(setup.file).get("mcpServers", servers.NAME, "args")
        if isinstance(arguments, list) and arguments[:1] == ["-d"]:
            return arguments[1:2] != [windows.distribution]
    return False


def _server(setup: Setup, drafts: Drafts, wanted: Wiring | None) -> None:
    entry = _entry(wanted.program, wanted.windows) if wanted and wanted.windows else None
    servers.set_server(drafts.open(setup.file, Json), "mcpServers", entry)


_PARTS = {servers.MCP_SERVER: _server}
CLAUDE_CODE = Client(
    "windows-claude-code", "Claude Code on Windows", _find_code, _PARTS, on_windows=True
)
CLAUDE_DESKTOP = Client(
    "windows-claude-desktop", "Claude Desktop on Windows", _find_desktop, _PARTS, on_windows=True
)
