"""Cursor, the editor and its command line."""

from typing import TYPE_CHECKING

from khipumaq.clients.client import Client

if TYPE_CHECKING:
    from khipumaq.clients.source import Source
    from khipumaq.clients.wiring.setup import Target


def _sources() -> list["Source"]:
    from khipumaq.clients.cursor.files import Cursor

    return [Cursor()]


def _targets() -> list["Target"]:
    from khipumaq.clients.cursor.wiring import TARGET

    return [TARGET]


CLIENT = Client(
    "cursor",
    _sources,
    _targets,
    agent_variable="CURSOR_AGENT",
)
