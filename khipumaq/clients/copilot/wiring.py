"""Adds the MCP server to Copilot CLI's settings."""

from collections.abc import Iterator
from pathlib import Path

from khipumaq.clients.fields import listed
from khipumaq.clients.wiring.documents import Drafts, JsonWithComments
from khipumaq.clients.wiring.setup import (
    MCP_SERVER,
    SERVER_NAME,
    Obstacle,
    Target,
    Wiring,
    is_present,
    server_entry,
    set_server,
)
from khipumaq.system.installed import Setup


def _find(wanted: Wiring) -> Iterator[tuple[Path, Path]]:
    folder = wanted.dirs.variable("COPILOT_HOME") or wanted.dirs.home / ".copilot"
    if is_present(folder, "copilot", wanted.dirs):
        yield folder, folder / "mcp-config.json"


def _server(setup: Setup, drafts: Drafts, wanted: Wiring | None) -> None:
    document, entry = drafts.open(setup.file, JsonWithComments), None
    if wanted:
        # The person may have narrowed the tools down.
        tools = document.get("mcpServers", SERVER_NAME, "tools")
        entry = {"type": "local", **server_entry(wanted.program)}
        entry["tools"] = ["*"] if tools is None else tools
    set_server(document, "mcpServers", entry)


def _obstacles(setup: Setup, drafts: Drafts) -> Iterator[Obstacle]:
    settings = drafts.open(setup.folder / "settings.json", JsonWithComments)
    if SERVER_NAME in listed(settings.get("disabledMcpServers")):
        yield Obstacle(
            "Copilot CLI starts no khipumaq server while `disabledMcpServers` lists it.",
            f"copilot mcp enable {SERVER_NAME}",
        )


TARGET = Target("copilot", "Copilot CLI", _find, {MCP_SERVER: _server}, _obstacles)
