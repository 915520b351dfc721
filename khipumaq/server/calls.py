"""What every tool does with a call: who asks, and how an answer or an error goes back."""

from collections.abc import Callable
from dataclasses import replace
from typing import Annotated, Any

from mcp.server.mcpserver import Context
from mcp.server.mcpserver.exceptions import ToolError
from pydantic import Field

from khipumaq.errors import KhipumaqError
from khipumaq.knowledge import Asker, Knowledge
from khipumaq.model import Answer
from khipumaq.server import fitting
from khipumaq.server.caller import client_name

Call = Context[Any, Any]
Reason = Annotated[str | None, Field(description="If withheld: why you need it. It is recorded.")]


def answered(ask: Callable[[], Answer]) -> str:
    try:
        answer = ask()
    except KhipumaqError as error:
        # The SDK hides the text of any other exception from the model.
        raise ToolError(str(error)) from None
    except OSError as error:
        where = f"{error.filename}: " if error.filename else ""
        raise ToolError(f"{where}{error.strerror}. Check permissions and free space.") from None
    return fitting.encoded(answer).decode()


def caller(asker: Asker, call: Call) -> Asker:
    """The connection, with the name that its client gave."""
    said = call.session.client_params
    return replace(asker, client=client_name(said.client_info.name if said else None))


def asked_by(knowledge: Knowledge, call: Call, override_reason: str | None) -> Knowledge:
    asker = caller(knowledge.asker, call)
    return replace(knowledge, asker=asker, override_reason=override_reason or "")
