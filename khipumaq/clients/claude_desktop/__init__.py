"""Claude Desktop, and its Cowork tasks, which are Claude Code transcripts."""

from typing import TYPE_CHECKING

from khipumaq.clients import claude
from khipumaq.clients.client import Client

if TYPE_CHECKING:
    from khipumaq.clients.source import Source
    from khipumaq.clients.wiring.setup import Target


def _sources() -> list["Source"]:
    from khipumaq.clients.claude_desktop.files import Cowork

    return [Cowork()]


def _targets() -> list["Target"]:
    from khipumaq.clients.claude_desktop.wiring import ON_WINDOWS, TARGET

    return [TARGET, ON_WINDOWS]


CLIENT = Client(
    "cowork",
    _sources,
    _targets,
    resuming=claude.CLIENT.resuming,
    resume_caveat="A Cowork task goes on in Claude Code, without Cowork's own tools.",
)
