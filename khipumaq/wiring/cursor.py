"""Cursor, the editor and its command line."""

from collections.abc import Iterator
from pathlib import Path

from khipumaq.wiring import servers
from khipumaq.wiring.client import Client, Wiring, is_present
from khipumaq.wiring.documents import JsonWithComments


def _find(wanted: Wiring) -> Iterator[tuple[Path, Path]]:
    if is_present(folder := wanted.places.home / ".cursor", "cursor-agent", wanted.places):
        yield folder, folder / "mcp.json"


CLIENT = Client(
    "cursor", "Cursor", _find, {servers.MCP_SERVER: servers.usual_server(JsonWithComments)}
)
