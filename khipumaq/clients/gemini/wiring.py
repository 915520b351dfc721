"""Wires Gemini CLI: its hooks and the MCP server are both in settings.json."""

from collections.abc import Iterator
from pathlib import Path

from khipumaq.clients.fields import listed
from khipumaq.clients.wiring import hook_lists
from khipumaq.clients.wiring.documents import Drafts, JsonWithComments
from khipumaq.clients.wiring.setup import (
    MCP_SERVER,
    SERVER_NAME,
    Obstacle,
    Target,
    Wiring,
    is_present,
    usual_server,
)
from khipumaq.system.installed import Setup

NAME = "gemini"


def _find(wanted: Wiring) -> Iterator[tuple[Path, Path]]:
    folder = (wanted.dirs.variable("GEMINI_CLI_HOME") or wanted.dirs.home) / ".gemini"
    if is_present(folder, "gemini", wanted.dirs):
        yield folder, folder / "settings.json"


def _hooks(setup: Setup, drafts: Drafts, wanted: Wiring | None) -> None:
    handlers = hook_lists.handlers(wanted.program, NAME, hook_lists.GEMINI_EVENTS) if wanted else {}
    # It shows the name while a hook runs, or else the whole command.
    named = {event: {"name": SERVER_NAME} | handler for event, handler in handlers.items()}
    hook_lists.set_hooks(drafts.open(setup.file, JsonWithComments), named)


def _obstacles(setup: Setup, drafts: Drafts) -> Iterator[Obstacle]:
    settings = drafts.open(setup.file, JsonWithComments)
    if settings.get("hooksConfig", "enabled") is False:
        yield Obstacle(
            "Gemini CLI runs no hooks while `hooksConfig.enabled` is false.",
            f"Remove it from {setup.file}.",
        )
    if SERVER_NAME in listed(settings.get("hooksConfig", "disabled")):
        yield Obstacle(
            "Gemini CLI does not run khipumaq's hooks while `hooksConfig.disabled` lists them.",
            f"Take `{SERVER_NAME}` out of that list in {setup.file}.",
        )


TARGET = Target(
    NAME,
    "Gemini CLI",
    _find,
    {hook_lists.HOOKS: _hooks, MCP_SERVER: usual_server(JsonWithComments)},
    _obstacles,
)
