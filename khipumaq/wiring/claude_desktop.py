"""Claude Desktop on Linux."""

import os
from collections.abc import Iterator
from pathlib import Path

from khipumaq.wiring import servers
from khipumaq.wiring.client import Client, Wiring
from khipumaq.wiring.documents import Json

CONFIG = "claude_desktop_config.json"


def _find(wanted: Wiring) -> Iterator[tuple[Path, Path]]:
    if os.path.isdir(folder := wanted.places.config_home / "Claude"):
        yield folder, folder / CONFIG


CLIENT = Client(
    "claude-desktop", "Claude Desktop", _find, {servers.MCP_SERVER: servers.usual_server(Json)}
)
