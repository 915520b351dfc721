"""Adds the MCP server to Cursor's settings, for the editor and its command line."""

from collections.abc import Iterator
from pathlib import Path

from khipumaq.clients.wiring import setup
from khipumaq.clients.wiring.documents import JsonWithComments
from khipumaq.clients.wiring.setup import Target, Wiring, is_present


def _find(wanted: Wiring) -> Iterator[tuple[Path, Path]]:
    if is_present(folder := wanted.dirs.home / ".cursor", "cursor-agent", wanted.dirs):
        yield folder, folder / "mcp.json"


TARGET = Target("cursor", "Cursor", _find, {setup.MCP_SERVER: setup.usual_server(JsonWithComments)})
