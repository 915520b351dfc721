"""Wires Cursor, the editor and its command line: hooks in hooks.json, the server in mcp.json."""

from collections.abc import Iterator
from pathlib import Path

from khipumaq.clients.wiring import hook_lists
from khipumaq.clients.wiring.documents import Drafts, JsonWithComments
from khipumaq.clients.wiring.hook_lists import HOOKS
from khipumaq.clients.wiring.setup import MCP_SERVER, Target, Wiring, is_present, usual_server
from khipumaq.system.installed import Setup

NAME = "cursor"
# With their time-outs in seconds.
_EVENTS = {"sessionStart": 10, "preCompact": 10, "postToolUse": 10, "stop": 10, "sessionEnd": 3}


def _find(wanted: Wiring) -> Iterator[tuple[Path, Path]]:
    if is_present(folder := wanted.dirs.home / ".cursor", "cursor-agent", wanted.dirs):
        yield folder, folder / "mcp.json"


def _hooks(setup: Setup, drafts: Drafts, wanted: Wiring | None) -> None:
    """Edit the hooks. Unlike the other clients, Cursor lists them without groups."""
    document = drafts.open(setup.folder / "hooks.json", JsonWithComments)
    handlers = hook_lists.handlers(wanted.program, NAME, _EVENTS) if wanted else {}
    if wanted and document.get("version") is None:
        document.put(("version",), 1)
    for event in _EVENTS:
        listed = hook_lists.under(document, event)
        ours = [place for place, handler in enumerate(listed) if hook_lists.is_ours(handler)]
        for place in reversed(ours[1:] if wanted else ours):
            document.remove(HOOKS, event, place)
        if wanted:
            document.put((HOOKS, event, ours[0] if ours else len(listed)), handlers[event])


TARGET = Target(NAME, "Cursor", _find, {HOOKS: _hooks, MCP_SERVER: usual_server(JsonWithComments)})
