"""GitHub Copilot CLI."""

from typing import TYPE_CHECKING

from khipumaq.clients.client import Client

if TYPE_CHECKING:
    from khipumaq.clients.source import Source
    from khipumaq.clients.wiring.setup import Target


def _sources() -> list["Source"]:
    from khipumaq.clients.copilot.files import Copilot

    return [Copilot()]


def _targets() -> list["Target"]:
    from khipumaq.clients.copilot.wiring import TARGET

    return [TARGET]


CLIENT = Client(
    "copilot",
    _sources,
    _targets,
    session_variable="COPILOT_AGENT_SESSION_ID",
    agent_variable="COPILOT_CLI",
    transcript_pattern="session-state/{}/events.jsonl",
    mcp_name="copilot-cli",
)
