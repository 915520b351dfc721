"""Adds the MCP server to OpenCode's settings. It refuses to start if an entry has another form."""

import os
from collections.abc import Iterator
from pathlib import Path

from khipumaq.clients.wiring.documents import Drafts, JsonWithComments
from khipumaq.clients.wiring.setup import (
    MCP_SERVER,
    SERVER_NAME,
    Obstacle,
    Target,
    Wiring,
    is_present,
    set_server,
)
from khipumaq.system.installed import Setup


def _find(wanted: Wiring) -> Iterator[tuple[Path, Path]]:
    if is_present(folder := wanted.dirs.config_home / "opencode", "opencode", wanted.dirs):
        commented = folder / "opencode.jsonc"
        yield folder, commented if os.path.exists(commented) else folder / "opencode.json"


def _server(setup: Setup, drafts: Drafts, wanted: Wiring | None) -> None:
    """Write the entry in the form that both versions read, unless the file has OpenCode 2's."""
    document = drafts.open(setup.file, JsonWithComments)
    entry: dict[str, object] | None = None
    if wanted:
        command, environment = wanted.program.server, wanted.program.environment
        entry = {"type": "local", "command": command, "environment": environment}
    servers = document.get("mcp", "servers")
    # OpenCode 1 may have a server that is called `servers`.
    has_table = isinstance(servers, dict) and not isinstance(servers.get("type"), str)
    if has_table and (SERVER_NAME in servers or not document.get("mcp", SERVER_NAME)):
        set_server(document, "mcp.servers", entry)
        entry = None
    set_server(document, "mcp", entry and entry | {"enabled": True})


def _obstacles(setup: Setup, drafts: Drafts) -> Iterator[Obstacle]:
    if drafts.open(setup.file, JsonWithComments).get("mcp", "servers", SERVER_NAME, "disabled"):
        yield Obstacle(
            "OpenCode starts no khipumaq server while its entry has `disabled`.",
            f"Remove that from {setup.file}.",
        )


TARGET = Target("opencode", "OpenCode", _find, {MCP_SERVER: _server}, _obstacles)
