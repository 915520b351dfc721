"""What every tool does with a call: finding out who asks, and sending back an answer or error."""

from collections.abc import Callable
from dataclasses import replace
from typing import Annotated, Any

from mcp.server.mcpserver import Context as SdkContext
from mcp.server.mcpserver.exceptions import ToolError
from pydantic import Field

from khipumaq.app.context import Context
from khipumaq.errors import KhipumaqError
from khipumaq.results import Result, encode
from khipumaq.server.caller import asking_session, client_name

Call = SdkContext[Any, Any]
Reason = Annotated[str | None, Field(description="If withheld: why you need it. It is recorded.")]


class Toolset:
    """Tools for one connection. Each public method is a tool, and its docstring the description."""

    def __init__(self, connection: Context) -> None:
        self._connection = connection

    def _context(self, call: Call, override_reason: str | None = None) -> Context:
        """No argument of a tool has a say in this, so a model cannot ask for local-only text."""
        said, session_id = call.session.client_params, self._session(call)
        caller = replace(
            self._connection.caller,
            client=client_name(said.client_info.name if said else None),
            session_ids=(session_id,) if session_id else (),
            override_reason=override_reason or "",
        )
        return replace(self._connection, caller=caller)

    def _session(self, call: Call) -> str:
        return asking_session(call.request_context.meta or {}, self._connection.places)


def answered(ask: Callable[[], Result]) -> str:
    try:
        answer = ask()
    except KhipumaqError as error:
        # The SDK hides the text of any other exception from the model.
        raise ToolError(str(error)) from None
    except OSError as error:
        where = f"{error.filename}: " if error.filename else ""
        raise ToolError(f"{where}{error.strerror}. Check permissions and free space.") from None
    return encode(answer).decode()
