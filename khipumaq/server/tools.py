"""`search`, `recall` and `describe` over stdio."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Annotated, Any

from mcp.server.mcpserver import Context, MCPServer
from mcp.server.mcpserver.exceptions import ToolError
from mcp.types import ToolAnnotations
from pydantic import Field

from khipumaq import __version__
from khipumaq.config import DEFAULT_PERSON, Places, load_settings
from khipumaq.errors import ConfigError, KhipumaqError
from khipumaq.search import Criteria, Memory
from khipumaq.search.views import Answer
from khipumaq.server import fitting
from khipumaq.server.asker import asking_session
from khipumaq.server.sentence import sentence

# A client gives up on a server that is slow to start.
_GREETING_SECONDS = 3.0
_READ_ONLY = ToolAnnotations(read_only_hint=True, open_world_hint=False)
_WHEN = "A date or time in ISO 8601 (UTC), or an age such as 12h, 7d, 2w."


class Tools:
    """Each docstring is what the model is told about the tool."""

    def __init__(self, memory: Memory) -> None:
        self._memory = memory

    def search(
        self,
        query: Annotated[
            str,
            Field(
                description='Words, a question, a path or a pasted error. "A phrase" is required,'
                " -word is excluded, prefix* is completed."
            ),
        ],
        scope: Annotated[str | None, Field(description="A project's name, or all.")] = "all",
        limit: Annotated[int, Field(description=f"At most {fitting.MAX_HITS}.")] = 10,
        since: Annotated[str | None, Field(description=_WHEN)] = None,
        until: Annotated[str | None, Field(description="Like since; a day is included.")] = None,
        host: str | None = None,
        client: Annotated[str | None, Field(description="claude-code, codex or cowork.")] = None,
        person: str | None = None,
        offset: Annotated[int, Field(description="The next_offset of the page before.")] = 0,
        lens: Annotated[
            dict[str, float] | None,
            Field(description='Weights for content, tool, path, error and code: {"error": 2}.'),
        ] = None,
        own_session: Annotated[
            bool, Field(description="Also search this session, as after it was compacted.")
        ] = False,
        *,
        call: Context[Any, Any],
    ) -> str:
        """Search past coding sessions, word for word: prompts, replies, reasoning, commands,
        paths, edits and errors. Use it before asking what happened or was decided, or when an
        error may have been met before. Hits are snippets; pass a key to recall for the rest."""
        meta = call.request_context.meta or {}
        asker = "" if own_session else asking_session(meta, self._memory.places)
        criteria = Criteria(scope, since, until, host, client, person, asker)
        limit = min(limit, fitting.MAX_HITS)
        return self._answer(
            lambda: fitting.fit_search(
                self._memory.search(query, criteria, limit, offset, lens), offset
            )
        )

    def recall(
        self,
        key: Annotated[str, Field(description="From a hit. Its first characters are enough.")],
        context: Annotated[
            int,
            Field(description=f"Episodes to add on each side, up to {fitting.MAX_NEIGHBOURS}."),
        ] = 0,
        part: Annotated[int, Field(description="Which part of a long episode.")] = 1,
    ) -> str:
        """Read one episode: the prompt, the assistant's reply, and the tool calls that led to it.
        Its turn_end is the key of the last reply to that prompt, where the conclusion is."""
        context = min(context, fitting.MAX_NEIGHBOURS)
        return self._answer(lambda: fitting.fit_episode(self._memory.recall(key, context), part))

    def describe(self) -> str:
        """What the store holds: counts, dates, projects, people, machines, and how fresh it is."""
        return self._answer(lambda: fitting.fit_description(self._memory.describe()))

    def _answer(self, ask: Callable[[], Answer]) -> str:
        try:
            answer = ask()
        except KhipumaqError as error:
            # The SDK hides the text of any other exception from the model.
            raise ToolError(str(error)) from None
        return fitting.encoded(answer).decode()


class _StrictServer(MCPServer):
    """The SDK drops unknown arguments, so a misnamed filter would silently not apply."""

    async def call_tool(
        self, name: str, arguments: dict[str, Any], *args: Any, **kwargs: Any
    ) -> Any:
        for tool in await self.list_tools():
            known = tool.input_schema["properties"]
            if tool.name == name and (unknown := [key for key in arguments if key not in known]):
                takes = ", ".join(known) or "none"
                raise ToolError(f"{name} has no argument `{unknown[0][:40]}`. It takes: {takes}.")
        return await super().call_tool(name, arguments, *args, **kwargs)


def serve(environ: Mapping[str, str]) -> None:
    """Answer until standard input closes. Neither the store nor the settings can prevent it."""
    try:
        person = load_settings(environ).person
    except ConfigError:
        # Every answer has a notice of it.
        person = DEFAULT_PERSON
    memory = Memory(Places(dict(environ)))
    greeting = sentence(replace(memory, seconds=_GREETING_SECONDS), person)
    server = _StrictServer(
        "khipumaq", version=__version__, instructions=greeting, log_level="WARNING"
    )
    tools = Tools(memory)
    for tool in (tools.search, tools.recall, tools.describe):
        server.add_tool(
            tool,
            description=" ".join((tool.__doc__ or "").split()),
            annotations=_READ_ONLY,
            structured_output=False,
        )
    server.run("stdio")
