"""Pi, and its fork oh-my-pi, which writes the same format."""

from typing import TYPE_CHECKING

from khipumaq.clients.client import Client

if TYPE_CHECKING:
    from khipumaq.clients.source import Source
    from khipumaq.clients.wiring.setup import Target


def _sources() -> list["Source"]:
    from khipumaq.clients.pi.files import Pi

    return [Pi()]


def _targets() -> list["Target"]:
    from khipumaq.clients.pi.wiring import TARGETS

    return TARGETS


CLIENT = Client(
    "pi",
    _sources,
    _targets,
    # The folder of its settings is remembered when it is wired.
    folder_variable="PI_CODING_AGENT_SESSION_DIR",
    session_variable="PI_SESSION_ID",
    agent_variable="PI_CODING_AGENT",
    transcript_pattern="sessions/*/*_{}.jsonl",
)
