"""One connection over stdio, from its greeting to the release of its claims."""

import asyncio
import gc
import os
import signal
import uuid
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import replace
from typing import Any

from mcp.server.mcpserver import MCPServer
from mcp.server.mcpserver.exceptions import ToolError
from mcp.shared.exceptions import MCPError
from mcp.types import INVALID_PARAMS, ToolAnnotations

from khipumaq import __version__
from khipumaq.app.context import Context, command_caller
from khipumaq.app.notes_and_claims import end_connection, renew_claims
from khipumaq.app.status import greeting
from khipumaq.caller import Caller
from khipumaq.errors import KhipumaqError
from khipumaq.mcp.tools import Coordinating, InsightTools, Tools
from khipumaq.system import memory

_READS = ToolAnnotations(read_only_hint=True, open_world_hint=False)
_WRITES = ToolAnnotations(read_only_hint=False, open_world_hint=False)
_ADDS = ToolAnnotations(read_only_hint=False, destructive_hint=False, open_world_hint=False)
# Gemini CLI adds this to every tool, for its own use, and passes it on with the call.
_CLIENTS_OWN = "wait_for_previous"
_SENDING_SECONDS = 0.01
_ENDINGS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)


class _StrictServer(MCPServer):
    """The SDK drops unknown arguments, so a misnamed filter would silently not apply."""

    connection: Context
    _arguments: dict[str, list[str]] | None = None

    async def call_tool(
        self, name: str, arguments: dict[str, Any], *args: Any, **kwargs: Any
    ) -> Any:
        arguments = {key: value for key, value in arguments.items() if key != _CLIENTS_OWN}
        # An answer that has passed the claims has renewed the connection's own on its way.
        is_renewed = False
        try:
            await self._require_known(name, arguments)
            result = await super().call_tool(name, arguments, *args, **kwargs)
            is_renewed = name != "describe"
            return result
        finally:
            # An answer leaves megabytes of text in a few cycles. They go once it has been sent.
            asyncio.get_running_loop().call_later(_SENDING_SECONDS, memory.release)
            if not is_renewed:
                with suppress(KhipumaqError, OSError):
                    await asyncio.to_thread(renew_claims, replace(self.connection))

    async def _require_known(self, name: str, arguments: dict[str, Any]) -> None:
        self._arguments = tools = self._arguments or {
            tool.name: list(tool.input_schema["properties"]) for tool in await self.list_tools()
        }
        if name not in tools:
            # The specification makes this the request's error, and the SDK the tool's.
            raise MCPError(INVALID_PARAMS, f"No tool `{name[:40]}`. There are: {', '.join(tools)}.")
        if unknown := [key for key in arguments if key not in tools[name]]:
            takes = ", ".join(tools[name]) or "none"
            raise ToolError(f"{name} has no argument `{unknown[0][:40]}`. It takes: {takes}.")

    async def list_tools(self) -> Any:
        """Without titles, null choices and empty defaults, which tell a model nothing."""
        tools = await super().list_tools()
        for tool in tools:
            for schema in (tool.input_schema, *tool.input_schema["properties"].values()):
                schema.pop("title", None)
                if "anyOf" in schema and schema.get("default", "") is None:
                    schema |= schema.pop("anyOf")[0]
                if not schema.get("default"):
                    schema.pop("default", None)
        return tools

    def offer(self, annotations: ToolAnnotations, *tools: Callable[..., str]) -> None:
        for tool in tools:
            description = " ".join((tool.__doc__ or "").split())
            self.add_tool(
                tool, description=description, annotations=annotations, structured_output=False
            )


def serve(environ: Mapping[str, str], coordinate: bool = False, as_text: bool = False) -> None:
    """Answer until standard input closes. Neither the store nor the settings can prevent it."""
    start = Context(dict(environ))
    server = _StrictServer(
        "khipumaq", version=__version__, instructions=greeting(start), log_level="WARNING"
    )
    folder = command_caller(environ).project_folder
    caller = Caller(folder, project_folder=folder, connection=uuid.uuid4().hex)
    connection = server.connection = Context(start.environ, caller)
    tools, insight = Tools(connection, as_text), InsightTools(connection, as_text)
    server.offer(_READS, tools.search, tools.recall, tools.describe, tools.about)
    server.offer(_READS, insight.seen_error, insight.sessions, insight.predict)
    if coordinate:
        writing = Coordinating(connection, as_text)
        server.offer(_WRITES, writing.remember)
        server.offer(_ADDS, writing.claim)
        for ending in _ENDINGS:
            signal.signal(ending, lambda number, _: _end_on(number, connection))
    gc.freeze()
    try:
        server.run("stdio")
    finally:
        _leave(connection)


def _leave(connection: Context) -> None:
    # A client that closes the pipe may send a signal a moment later.
    for ending in _ENDINGS:
        signal.signal(ending, signal.SIG_IGN)
    # If this fails, the next question or sweep on this machine ends the claims.
    with suppress(KhipumaqError, OSError):
        end_connection(replace(connection))


def _end_on(number: int, connection: Context) -> None:
    _leave(connection)
    signal.signal(number, signal.SIG_DFL)
    os.kill(os.getpid(), number)
