"""Gemini CLI."""

from typing import TYPE_CHECKING

from khipumaq.clients.client import Client

if TYPE_CHECKING:
    from khipumaq.clients.source import Source
    from khipumaq.clients.wiring.setup import Target


def _sources() -> list["Source"]:
    from khipumaq.clients.gemini.files import Gemini, GeminiDocument

    return [Gemini(), GeminiDocument()]


def _targets() -> list["Target"]:
    from khipumaq.clients.gemini.wiring import TARGET

    return [TARGET]


CLIENT = Client(
    "gemini",
    _sources,
    _targets,
    agent_variable="GEMINI_CLI",
    mcp_name="gemini-cli-mcp-client",
)
