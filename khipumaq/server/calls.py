"""What every tool does with a call: who asks, and how an answer or an error goes back."""

from collections.abc import Callable
from dataclasses import replace
from typing import Annotated, Any

from mcp.server.mcpserver import Context
from mcp.server.mcpserver.exceptions import ToolError
from pydantic import Field

from khipumaq.config import Places
from khipumaq.errors import KhipumaqError
from khipumaq.insight.questions import Insight
from khipumaq.knowledge import Asker, Knowledge
from khipumaq.model import Answer
from khipumaq.search import Caller
from khipumaq.server import fitting
from khipumaq.server.caller import asking_session, client_name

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


def named(asker: Asker, call: Call) -> Asker:
    """The connection, with the name that its client gave."""
    said = call.session.client_params
    return replace(asker, client=client_name(said.client_info.name if said else None))


def caller_of(asker: Asker, places: Places, call: Call) -> Caller:
    """No argument of a tool has a say in this, so a model cannot ask for local-only text."""
    session_id = asking_session(call.request_context.meta or {}, places)
    return Caller(asker.folder, (session_id,) if session_id else ())


def asked_by(knowledge: Knowledge, call: Call, override_reason: str | None) -> Knowledge:
    return replace(
        knowledge,
        asker=named(knowledge.asker, call),
        caller=caller_of(knowledge.asker, knowledge.places, call),
        override_reason=override_reason or "",
    )


def insight_for(asked: Knowledge) -> Insight:
    return Insight(asked.places, caller=asked.caller)
