"""What the installer asks of a client, and our entry among its MCP servers, also under WSL."""

import os
import shutil
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

from khipumaq.clients.wiring.documents import Drafts, FileError, Json, Structured
from khipumaq.system.installed import Setup
from khipumaq.system.machine import user_name
from khipumaq.system.paths import Dirs
from khipumaq.system.program import OUR_VARIABLES, Program
from khipumaq.system.wsl import Windows

SERVER_NAME = "khipumaq"
MCP_SERVER = "MCP server"
# What khipumaq was called before 0.1.
_FORERUNNER = "llm-memory"


@dataclass(frozen=True)
class Wiring:
    """How the machine is to be wired."""

    dirs: Dirs
    program: Program
    minutes: int
    windows: Windows | None


# Makes one thing as wanted in the drafts, or given None takes it out. Repeating it changes nothing.
Part = Callable[[Setup, Drafts, Wiring | None], None]


class Obstacle(NamedTuple):
    """A setting of the person's own that keeps the wiring from working."""

    reason: str
    remedy: str


@dataclass(frozen=True)
class Target:
    """A program whose settings `install` edits: a client, or systemd."""

    name: str
    title: str
    # For each copy of its settings on this machine: its folder, and the file of its MCP servers.
    find: Callable[[Wiring], Iterable[tuple[Path, Path]]]
    parts: Mapping[str, Part]
    obstacles: Callable[[Setup, Drafts], Iterable[Obstacle]] = lambda setup, drafts: ()
    on_windows: bool = False
    # The name of our plug-in or bundle, if the client has it. It works where these parts are not.
    add_on: Callable[[Setup], str] = lambda setup: ""


def which(program: str, dirs: Dirs) -> str | None:
    return shutil.which(program, path=dirs.environ.get("PATH", os.defpath))


def is_present(folder: Path, program: str, dirs: Dirs) -> bool:
    """Whether the client is installed. One that has never been started has no folder yet."""
    return os.path.isdir(folder) or which(program, dirs) is not None


def server_entry(program: Program) -> dict[str, Any]:
    """Return the MCP server's entry in the form that most clients take."""
    command, *arguments = program.server
    return {"command": command, "args": arguments, "env": program.environment}


def set_server(document: Structured, table: str, ours: dict[str, Any] | None) -> None:
    """Set our MCP server's entry in a table, such as `mcpServers` or `mcp.servers`.

    What the person added to the entry, such as a time-out or a variable, stays.
    """
    keys = table.split(".")
    remove_forerunner(document, *keys)
    old = document.table(*keys).get(SERVER_NAME)
    if ours is None or not isinstance(old, dict):
        document.remove(*keys, SERVER_NAME)
        old = {}
    if ours is None:
        return
    new = old | ours
    for key in ours.keys() & {"env", "environment"}:
        theirs = old[key] if isinstance(old.get(key), dict) else {}
        new[key] = {name: theirs[name] for name in theirs if name not in OUR_VARIABLES} | ours[key]
    document.put((*keys, SERVER_NAME), new)


def remove_forerunner(document: Structured, *table: str) -> None:
    if "llm_memory.mcp_server" in str(document.get(*table, _FORERUNNER, "args")):
        document.remove(*table, _FORERUNNER)


def usual_server(kind: type[Structured], table: str = "mcpServers") -> Part:
    def part(setup: Setup, drafts: Drafts, wanted: Wiring | None) -> None:
        set_server(
            drafts.open(setup.file, kind), table, server_entry(wanted.program) if wanted else None
        )

    return part


def _entry(program: Program, windows: Windows) -> dict[str, Any]:
    # The default distribution and its default user can both change, or be someone else's.
    arguments = ["-d", windows.distribution]
    if user := user_name():
        arguments += ["-u", user]
    # No shell runs, and no variable of the entry's own would cross into Linux.
    settings = [f"{name}={value}" for name, value in program.environment.items() if value]
    command = [*(["/usr/bin/env", *settings] if settings else []), *program.server]
    return {"command": "wsl.exe", "args": [*arguments, "-e", *command]}


def is_anothers(setup: Setup, windows: Windows) -> bool:
    """Whether the entry there starts the khipumaq of another distribution."""
    with suppress(FileError):
        arguments = Json(setup.file).get("mcpServers", SERVER_NAME, "args")
        if isinstance(arguments, list) and arguments[:1] == ["-d"]:
            return arguments[1:2] != [windows.distribution]
    return False


def windows_server(setup: Setup, drafts: Drafts, wanted: Wiring | None) -> None:
    entry = _entry(wanted.program, wanted.windows) if wanted and wanted.windows else None
    set_server(drafts.open(setup.file, Json), "mcpServers", entry)
