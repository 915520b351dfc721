"""Adds the MCP server to OpenCode's settings. It refuses to start if an entry has another form."""

import os
from collections.abc import Iterator
from pathlib import Path

from khipumaq.clients.wiring.documents import Drafts, JsonWithComments
from khipumaq.clients.wiring.setup import MCP_SERVER, Target, Wiring, is_present, set_server
from khipumaq.system.installed import Setup


def _find(wanted: Wiring) -> Iterator[tuple[Path, Path]]:
    if is_present(folder := wanted.dirs.config_home / "opencode", "opencode", wanted.dirs):
        commented = folder / "opencode.jsonc"
        yield folder, commented if os.path.exists(commented) else folder / "opencode.json"


def _server(setup: Setup, drafts: Drafts, wanted: Wiring | None) -> None:
    entry = None
    if wanted:
        command, environment = wanted.program.server, wanted.program.environment
        entry = {"type": "local", "command": command, "enabled": True, "environment": environment}
    set_server(drafts.open(setup.file, JsonWithComments), "mcp", entry)


TARGET = Target("opencode", "OpenCode", _find, {MCP_SERVER: _server})
