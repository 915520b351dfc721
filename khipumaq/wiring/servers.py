"""Our entry among a client's MCP servers."""

from typing import Any

from khipumaq.installed import Setup
from khipumaq.wiring.client import Part, Wiring
from khipumaq.wiring.documents import Drafts, Structured
from khipumaq.wiring.program import OUR_VARIABLES, Program

NAME = "khipumaq"
MCP_SERVER = "MCP server"
# What khipumaq was called before 0.1.
_FORERUNNER = "llm-memory"


def entry(program: Program) -> dict[str, Any]:
    """In the form that most clients take."""
    command, *arguments = program.server
    return {"command": command, "args": arguments, "env": program.environment}


def set_server(document: Structured, table: str, ours: dict[str, Any] | None) -> None:
    """What the person added to the entry, such as a time-out or a variable, stays."""
    remove_forerunner(document, table)
    old = document.table(table).get(NAME)
    if ours is None or not isinstance(old, dict):
        document.remove(table, NAME)
        old = {}
    if ours is None:
        return
    new = old | ours
    for key in ours.keys() & {"env", "environment"}:
        theirs = old[key] if isinstance(old.get(key), dict) else {}
        new[key] = {name: theirs[name] for name in theirs if name not in OUR_VARIABLES} | ours[key]
    document.put((table, NAME), new)


def remove_forerunner(document: Structured, *table: str) -> None:
    if "llm_memory.mcp_server" in str(document.get(*table, _FORERUNNER, "args")):
        document.remove(*table, _FORERUNNER)


def usual_server(kind: type[Structured], table: str = "mcpServers") -> Part:
    def part(setup: Setup, drafts: Drafts, wanted: Wiring | None) -> None:
        set_server(drafts.open(setup.file, kind), table, entry(wanted.program) if wanted else None)

    return part
