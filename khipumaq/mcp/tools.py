"""The tools. Each one's docstring is what the model is told about it."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Annotated, Any

from mcp.server.mcpserver import Context as SdkContext
from mcp.server.mcpserver.exceptions import ToolError
from pydantic import Field

from khipumaq.app import insight, notes_and_claims, queries, searching, status
from khipumaq.app.about import about
from khipumaq.app.context import Context
from khipumaq.clients.table import asking_session, mcp_client_name
from khipumaq.errors import KhipumaqError, UsageError
from khipumaq.mcp import fitting
from khipumaq.results import Result, encode
from khipumaq.search.filters import Criteria
from khipumaq.search.hits import Hits
from khipumaq.search.results import RecalledEntry, RecalledEpisode

Call = SdkContext[Any, Any]
Reason = Annotated[str | None, Field(description="If withheld: why you need it. It is recorded.")]

_WHEN = "ISO 8601 (local without a zone), monday, last week, or an age: 12h, 7d, 2w."


class Toolset:
    """Tools for one connection. Each public method is a tool, and its docstring the description."""

    def __init__(self, connection: Context) -> None:
        self._connection = connection

    def _context(self, call: Call, override_reason: str | None = None) -> Context:
        """Make the call's context.

        No tool argument affects what is visible, so a model cannot ask for local-only text.
        """
        said, session_id = call.session.client_params, self._session(call)
        caller = replace(
            self._connection.caller,
            client=mcp_client_name(said.client_info.name if said else None),
            session_ids=(session_id,) if session_id else (),
            override_reason=override_reason or "",
        )
        return replace(self._connection, caller=caller)

    def _session(self, call: Call) -> str:
        return asking_session(call.request_context.meta or {}, self._connection.dirs)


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


class Tools(Toolset):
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
        client: Annotated[str | None, Field(description="Such as claude-code or codex.")] = None,
        person: str | None = None,
        offset: Annotated[int, Field(description="The next_offset of the page before.")] = 0,
        lens: Annotated[
            dict[str, float] | None,
            Field(description='Weights for content, tool, path, error and code: {"error": 2}.'),
        ] = None,
        own_session: Annotated[
            bool, Field(description="Also search this session, as after it was compacted.")
        ] = False,
        override_reason: Reason = None,
        *,
        call: Call,
    ) -> str:
        """Search past coding sessions, word for word: prompts, replies, reasoning, commands,
        paths, edits and errors; also notes, rules and commits. Use it before asking what happened
        or was decided. Hits are snippets; pass a key to recall for the rest."""
        session = "" if own_session else self._session(call)
        criteria = Criteria(scope, since, until, host, client, person, session)

        def found() -> Hits:
            asking, page = (
                self._context(call, override_reason),
                (min(limit, fitting.MAX_HITS), offset),
            )
            answer = searching.search(asking, query, criteria, *page, lens)
            return fitting.fit_page(answer, answer.hits, offset)

        return answered(found)

    def recall(
        self,
        key: Annotated[str, Field(description="From a hit. Its first characters are enough.")],
        context: Annotated[
            int,
            Field(description=f"Episodes to add on each side, up to {fitting.MAX_NEIGHBOURS}."),
        ] = 0,
        part: Annotated[int, Field(description="Which part of a long episode.")] = 1,
        override_reason: Reason = None,
        *,
        call: Call,
    ) -> str:
        """Read one episode: the prompt, the assistant's reply, and the tool calls that led to it.
        Its turn_end is the key of the last reply to that prompt, where the conclusion is."""

        def recalled() -> Result:
            asking = self._context(call, override_reason)
            match queries.recall(asking, key, min(context, fitting.MAX_NEIGHBOURS)):
                case RecalledEpisode() as episode:
                    return fitting.fit_episode(episode, part)
                case RecalledEntry() as entry:
                    return fitting.fit_entry(entry)
                case refused:
                    return refused

        return answered(recalled)

    def describe(
        self,
        topology: Annotated[
            bool, Field(description="Add clusters of sessions, and links between projects.")
        ] = False,
        scope: str | None = None,
        since: str | None = None,
        until: str | None = None,
        host: str | None = None,
        client: str | None = None,
        person: str | None = None,
        override_reason: Reason = None,
        *,
        call: Call,
    ) -> str:
        """What the store holds: counts, dates, projects, people, machines, and tokens used."""

        def described() -> Result:
            asking = self._context(call, override_reason)
            criteria = Criteria(scope, since, until, host, client, person)
            answer = fitting.fit_description(status.describe(asking, criteria))
            if not topology:
                return answer
            shape = insight.topology(asking, criteria, with_graph=False)
            return fitting.with_topology(answer, shape)

        return answered(described)

    def about(
        self,
        subject: Annotated[str, Field(description="A topic, a path or a symbol.")],
        scope: Annotated[str | None, Field(description="Another project than this one.")] = None,
        override_reason: Reason = None,
        *,
        call: Call,
    ) -> str:
        """A short, sourced brief from this project's rules, decisions, notes, commits and past
        sessions, and who has claimed the subject now. Use it before you change something."""
        return answered(lambda: about(self._context(call, override_reason), subject, scope))


class InsightTools(Toolset):
    def seen_error(
        self,
        text: Annotated[str, Field(description="What the failing command printed.")],
        scope: str | None = None,
        limit: int = 3,
        since: str | None = None,
        until: str | None = None,
        host: str | None = None,
        client: str | None = None,
        person: str | None = None,
        override_reason: Reason = None,
        *,
        call: Call,
    ) -> str:
        """Find this error in other sessions, though paths and numbers differ, with the steps
        that fixed it. Use it when a command fails. Filters are as for search."""

        def found() -> Result:
            criteria = Criteria(scope, since, until, host, client, person, self._session(call))
            asking = self._context(call, override_reason)
            answer = insight.seen_error(asking, text, criteria, min(limit, fitting.MAX_HITS))
            return fitting.fit_matches(answer)

        return answered(found)

    def sessions(
        self,
        like: list[str] | None = None,
        unlike: list[str] | None = None,
        scope: str | None = None,
        limit: int = 10,
        since: str | None = None,
        until: str | None = None,
        host: str | None = None,
        client: str | None = None,
        person: str | None = None,
        offset: int = 0,
        lens: dict[str, float] | None = None,
        override_reason: Reason = None,
        *,
        call: Call,
    ) -> str:
        """List the latest sessions, or those most like and unlike the given session ids."""

        def listed() -> Result:
            asking = self._context(call, override_reason)
            criteria = Criteria(scope, since, until, host, client, person)
            if like or unlike:
                near = partial(insight.similar, asking, like or (), unlike or (), criteria)
                return fitting.fit_sessions(lambda count: near(count, offset, lens), limit, offset)
            if lens:
                raise UsageError("`lens` weighs a comparison. Give `like` or `unlike` too.")
            latest = partial(queries.sessions, asking, criteria)
            return fitting.fit_sessions(lambda count: latest(count, offset), limit, offset)

        return answered(listed)

    def predict(
        self,
        session: Annotated[str | None, Field(description="By default this one.")] = None,
        at: Annotated[str | None, Field(description="The key to go on from.")] = None,
        turns: int = 2,
        horizon: Annotated[int, Field(description="Steps to look ahead.")] = 1,
        neighbours: int = 30,
        scope: str | None = None,
        limit: int = 5,
        override_reason: Reason = None,
        *,
        call: Call,
    ) -> str:
        """Rank what was done next where other sessions were like a session's last turns."""

        def predicted() -> Result:
            if not (named := session or self._session(call)):
                raise UsageError("This client does not say which session asks. Give `session`.")
            asking = self._context(call, override_reason)
            answer = insight.next_actions(
                asking, named, Criteria(scope), turns, horizon, neighbours, limit, at
            )
            return fitting.fit_list(answer, answer.predictions, "predictions")

        return answered(predicted)


class Coordinating(Toolset):
    def remember(
        self,
        text: Annotated[str, Field(description="The decision or fact, with its reason.")] = "",
        supersedes: Annotated[str, Field(description="The id of a note that it replaces.")] = "",
        private: Annotated[bool, Field(description="Keep it out of the exported file.")] = False,
        forget: Annotated[str, Field(description="In place of text: a note's id to erase.")] = "",
        *,
        call: Call,
    ) -> str:
        """Keep a note for this project, which later agents on any machine find with about and
        search."""
        asking = self._context(call)

        def remembered() -> Result:
            if forget and (text or supersedes):
                raise UsageError("`forget` goes alone. To replace a note, use `supersedes`.")
            if forget:
                return notes_and_claims.forget_note(asking, forget)
            return notes_and_claims.remember(asking, text, supersedes, private)

        return answered(remembered)

    def claim(
        self,
        subject: Annotated[str, Field(description="A few words for a topic, or paths.")],
        release: Annotated[bool, Field(description="You are done with it.")] = False,
        *,
        call: Call,
    ) -> str:
        """Say that you are working on something in this project. Other agents get no answer on it
        until you release it, disconnect, or call none of these tools for 30 minutes."""
        asking = self._context(call)
        act = notes_and_claims.release if release else notes_and_claims.claim
        return answered(lambda: act(asking, subject))
