"""Adds the MCP server to the settings of Pi and of oh-my-pi."""

from collections.abc import Iterator
from pathlib import Path

from khipumaq.clients.wiring.documents import Drafts, Json
from khipumaq.clients.wiring.setup import (
    MCP_SERVER,
    SERVER_NAME,
    Obstacle,
    Target,
    Wiring,
    is_present,
    usual_server,
)
from khipumaq.system.installed import Setup


def _find_pi(wanted: Wiring) -> Iterator[tuple[Path, Path]]:
    folder = wanted.dirs.variable("PI_CODING_AGENT_DIR") or wanted.dirs.home / ".pi/agent"
    if is_present(folder, "pi", wanted.dirs):
        yield folder, folder / "mcp.json"


def _find_oh_my_pi(wanted: Wiring) -> Iterator[tuple[Path, Path]]:
    if is_present(folder := wanted.dirs.home / ".omp/agent", "omp", wanted.dirs):
        yield folder, folder / "mcp.json"


def _obstacles(setup: Setup, drafts: Drafts) -> Iterator[Obstacle]:
    if drafts.open(setup.file, Json).get("mcpServers", SERVER_NAME, "enabled") is False:
        yield Obstacle(
            'No khipumaq server is started while its entry has `"enabled": false`.',
            f"Remove that from {setup.file}.",
        )


TARGETS = [
    Target("pi", "Pi", _find_pi, {MCP_SERVER: usual_server(Json)}, _obstacles),
    Target("oh-my-pi", "oh-my-pi", _find_oh_my_pi, {MCP_SERVER: usual_server(Json)}, _obstacles),
]
