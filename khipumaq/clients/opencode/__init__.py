"""OpenCode: its database, its earlier tree of JSON files, and a plug-in's mirror of both."""

from typing import TYPE_CHECKING

from khipumaq.clients.client import Client

if TYPE_CHECKING:
    from khipumaq.clients.source import Source
    from khipumaq.clients.wiring.setup import Target


def _sources() -> list["Source"]:
    from khipumaq.clients.opencode.files import OpenCode
    from khipumaq.clients.opencode.mirror import Mirror

    return [OpenCode(), Mirror()]


def _targets() -> list["Target"]:
    from khipumaq.clients.opencode.wiring import TARGET

    return [TARGET]


CLIENT = Client(
    "opencode",
    _sources,
    _targets,
    has_unnamed_forks=True,
    agent_variable="OPENCODE",
)
