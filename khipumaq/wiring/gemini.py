"""Gemini CLI."""

from collections.abc import Iterator
from pathlib import Path

from khipumaq.wiring import servers
from khipumaq.wiring.client import Client, Wiring, is_present
from khipumaq.wiring.documents import JsonWithComments


def _find(wanted: Wiring) -> Iterator[tuple[Path, Path]]:
    folder = (wanted.places.variable("GEMINI_CLI_HOME") or wanted.places.home) / ".gemini"
    if is_present(folder, "gemini", wanted.places):
        yield folder, folder / "settings.json"


CLIENT = Client(
    "gemini", "Gemini CLI", _find, {servers.MCP_SERVER: servers.usual_server(JsonWithComments)}
)
