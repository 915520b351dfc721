"""Adds the MCP server to Gemini CLI's settings."""

from collections.abc import Iterator
from pathlib import Path

from khipumaq.clients.wiring import setup
from khipumaq.clients.wiring.documents import JsonWithComments
from khipumaq.clients.wiring.setup import Target, Wiring, is_present


def _find(wanted: Wiring) -> Iterator[tuple[Path, Path]]:
    folder = (wanted.dirs.variable("GEMINI_CLI_HOME") or wanted.dirs.home) / ".gemini"
    if is_present(folder, "gemini", wanted.dirs):
        yield folder, folder / "settings.json"


TARGET = Target(
    "gemini", "Gemini CLI", _find, {setup.MCP_SERVER: setup.usual_server(JsonWithComments)}
)
