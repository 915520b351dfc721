"""The tools. Each one's docstring is what the model is told about it."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Annotated, Any, TypeVar

from mcp.server.mcpserver import Context as SdkContext
from mcp.server.mcpserver.exceptions import ToolError
from pydantic import Field

from khipumaq.app import insight, notes_and_claims, queries, searching, status
from khipumaq.app.about import about
from khipumaq.app.context import Context
from khipumaq.clients.table import asking_session, mcp_client_name
from khipumaq.errors import KhipumaqError, UsageError
from khipumaq.insight.results import Predictions, SimilarSessions, Topology
from khipumaq.mcp import about_text, answer_text, fitting, hit_text, recall_text
from khipumaq.mcp.lines import budget_for
from khipumaq.notes.notes import Remembered
from khipumaq.results import Result, encode
from khipumaq.search.filters import Criteria
from khipumaq.search.outline import Outline
from khipumaq.search.overview import Description
from khipumaq.search.results import RecalledEntry, RecalledEpisode, SessionList
from khipumaq.text import printable_line

Call = SdkContext[Any, Any]
_Result = TypeVar("_Result", bound=Result)

_WHEN = "ISO 8601 (local without a zone), monday, last week, or an age: 12h, 7d, 2w."
_HITS, _MATCHES, _PREDICTIONS = 10, 3, 5
_ERROR_LENGTH = 2_000


class Toolset:
    """Tools for one connection. Each public method is a tool, and its docstring the description."""

    def __init__(self, connection: Context, as_text: bool = False) -> None:
        self._connection, self._as_text = connection, as_text

    def _answered(
        self,
        ask: Callable[[], _Result],
        text: Callable[[_Result], str],
        fit: Callable[[_Result], Result] = lambda answer: answer,
    ) -> str:
        """Ask, and give the answer as `text` writes it, or as JSON once it is made to `fit`."""
        try:
            answer = ask()
            return text(answer) if self._as_text else encode(fit(answer)).decode()
        except KhipumaqError as error:
            failure = str(error)
        except OSError as error:
            where = f"{error.filename}: " if error.filename else ""
            failure = f"{where}{error.strerror}. Check permissions and free space."
        # The SDK hides the text of any other exception from the model.
        raise ToolError(printable_line(failure, _ERROR_LENGTH) if self._as_text else failure)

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


class Tools(Toolset):
    def search(
        self,
        query: Annotated[
            str,
            Field(
                description='Words, a question, a path or a pasted error. "A phrase" is required,'
                " -word is excluded, prefix* is completed."
            ),
        ] = "",
        scope: Annotated[
            str | None,
            Field(description="A project, . for this one, or all. Default: all, this first."),
        ] = "",
        session: Annotated[str | None, Field(description="Only this session.")] = None,
        said_by: Annotated[str | None, Field(description="person or assistant.")] = None,
        order: Annotated[str | None, Field(description="best or newest.")] = None,
        limit: Annotated[int, Field(description=f"At most {fitting.MAX_HITS}.")] = _HITS,
        since: Annotated[str | None, Field(description=_WHEN)] = None,
        until: Annotated[str | None, Field(description="Like since; a day is included.")] = None,
        host: str | None = None,
        client: Annotated[str | None, Field(description="Such as claude-code or codex.")] = None,
        person: str | None = None,
        offset: Annotated[int, Field(description="As the page before gave it.")] = 0,
        lens: Annotated[
            dict[str, float] | None,
            Field(description='Weights for content, tool, path, error and code: {"error": 2}.'),
        ] = None,
        own_session: Annotated[
            bool, Field(description="Also search this session, as after it was compacted.")
        ] = False,
        override_reason: Annotated[
            str | None, Field(description="If withheld: why you need it. It is recorded.")
        ] = None,
        *,
        call: Call,
    ) -> str:
        """Find passages of past sessions: prompts, replies, commands, output and edits; also notes,
        rules and commits. Use it before asking what happened or was decided, with a whole question.
        With session, said_by or order it needs no query."""
        own = "" if own_session else self._session(call)
        criteria = Criteria(scope, since, until, host, client, person, own)
        asking, page = self._context(call, override_reason), (min(limit, fitting.MAX_HITS), offset)
        return self._answered(
            lambda: searching.search(
                asking, query, criteria, *page, lens, session=session, said_by=said_by, order=order
            ),
            lambda answer: hit_text.hits(answer, budget_for(limit, _HITS)),
            lambda answer: fitting.fit_page(answer, answer.hits, offset),
        )

    def recall(
        self,
        key: Annotated[str, Field(description="A key, KEY#N for step N, or a session's id.")],
        context: Annotated[
            int,
            Field(description=f"Episodes to add on each side, up to {fitting.MAX_NEIGHBOURS}."),
        ] = 0,
        part: Annotated[int, Field(description="Of a long answer; -1 is the end.")] = 1,
        full: Annotated[bool, Field(description="Shorten nothing.")] = False,
        find: Annotated[str, Field(description="Go to the part with these words.")] = "",
        override_reason: str | None = None,
        *,
        call: Call,
    ) -> str:
        """Read an episode (prompt, reply, steps, and what the person said next) or a session's
        outline (prompts, outcomes, files, commits, open to-dos). Use it before you act on a hit,
        and to take up earlier work."""
        asking, find = self._context(call, override_reason), find.strip()

        def fit(answer: queries.Recalled) -> Result:
            match answer:
                case RecalledEpisode():
                    return fitting.fit_episode(answer, part, find)
                case Outline():
                    return fitting.fit_outline(answer, part)
                case RecalledEntry():
                    return fitting.fit_entry(answer)
            return answer

        def recalled() -> queries.Recalled:
            answer = queries.recall(asking, key, min(context, fitting.MAX_NEIGHBOURS))
            if find and isinstance(answer, Outline):
                raise UsageError("`find` looks in one episode. Use `search` for a session.")
            return answer

        return self._answered(
            recalled, lambda answer: recall_text.recalled(answer, part, full, find), fit
        )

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
        override_reason: str | None = None,
        *,
        call: Call,
    ) -> str:
        """Counts, dates, projects, people, machines and tokens used. Use it to learn what is
        stored, or a project's name."""
        asking = self._context(call, override_reason)
        criteria = Criteria(scope, since, until, host, client, person)

        def shape() -> Topology | None:
            return insight.topology(asking, criteria, with_graph=False) if topology else None

        def fit(answer: Description) -> Result:
            answer, found = fitting.fit_description(answer), shape()
            return fitting.with_topology(answer, found) if found else answer

        return self._answered(
            lambda: status.describe(asking, criteria),
            lambda answer: answer_text.description(answer, shape()),
            fit,
        )

    def about(
        self,
        subject: Annotated[str, Field(description="A path, tests, build, a topic or a symbol.")],
        scope: Annotated[str | None, Field(description="Another project than this one.")] = None,
        override_reason: str | None = None,
        *,
        call: Call,
    ) -> str:
        """Use it before you change a file (who changed it and why), to learn the commands that
        test or build here, and for a topic's rules, decisions, notes, claims and latest word."""
        asking = self._context(call, override_reason)
        return self._answered(
            lambda: about(asking, subject, scope), about_text.about, fitting.fit_about
        )


class InsightTools(Toolset):
    def seen_error(
        self,
        text: Annotated[str, Field(description="What the failing command printed.")],
        scope: str | None = None,
        limit: int = _MATCHES,
        since: str | None = None,
        until: str | None = None,
        host: str | None = None,
        client: str | None = None,
        person: str | None = None,
        override_reason: str | None = None,
        *,
        call: Call,
    ) -> str:
        """Find this error in other sessions, though paths and numbers differ, with the steps
        that fixed it. Use it when a command fails. Filters are as for search."""
        criteria = Criteria(scope, since, until, host, client, person, self._session(call))
        asking = self._context(call, override_reason)
        return self._answered(
            lambda: insight.seen_error(asking, text, criteria, min(limit, fitting.MAX_HITS)),
            lambda answer: answer_text.seen_error(answer, budget_for(limit, _MATCHES)),
            fitting.fit_matches,
        )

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
        override_reason: str | None = None,
        *,
        call: Call,
    ) -> str:
        """List the latest sessions, or those most like and unlike the given session ids. Use it to
        find where work stopped."""

        def listed() -> SessionList | SimilarSessions:
            asking = self._context(call, override_reason)
            criteria = Criteria(scope, since, until, host, client, person)
            if like or unlike:
                near = partial(insight.similar, asking, like or (), unlike or (), criteria)
                return fitting.fit_sessions(lambda count: near(count, offset, lens), limit, offset)
            if lens:
                raise UsageError("`lens` weighs a comparison. Give `like` or `unlike` too.")
            latest = partial(queries.sessions, asking, criteria)
            return fitting.fit_sessions(lambda count: latest(count, offset), limit, offset)

        return self._answered(listed, answer_text.sessions)

    def predict(
        self,
        session: Annotated[str | None, Field(description="By default this one.")] = None,
        at: Annotated[str | None, Field(description="The key to go on from.")] = None,
        turns: int = 2,
        horizon: Annotated[int, Field(description="Steps to look ahead.")] = 1,
        neighbours: int = 30,
        scope: str | None = None,
        limit: int = _PREDICTIONS,
        override_reason: str | None = None,
        *,
        call: Call,
    ) -> str:
        """Rank what was done next where other sessions were like a session's last turns. Use it
        when unsure of the next step."""

        def predicted() -> Predictions:
            if not (named := session or self._session(call)):
                raise UsageError("This client does not say which session asks. Give `session`.")
            asking = self._context(call, override_reason)
            return insight.next_actions(
                asking, named, Criteria(scope), turns, horizon, neighbours, limit, at
            )

        return self._answered(
            predicted,
            lambda answer: answer_text.predictions(answer, budget_for(limit, _PREDICTIONS)),
            lambda answer: fitting.fit_list(answer, answer.predictions, "predictions"),
        )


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
        search. Use it when something is decided that the code does not show."""
        asking = self._context(call)

        def remembered() -> Remembered:
            if forget and (text or supersedes):
                raise UsageError("`forget` goes alone. To replace a note, use `supersedes`.")
            if forget:
                return notes_and_claims.forget_note(asking, forget)
            return notes_and_claims.remember(asking, text, supersedes, private)

        return self._answered(remembered, lambda done: answer_text.remembered(done, bool(forget)))

    def claim(
        self,
        subject: Annotated[str, Field(description="A few words for a topic, or paths.")],
        release: Annotated[bool, Field(description="You are done with it.")] = False,
        *,
        call: Call,
    ) -> str:
        """Say that you are working on something in this project. Use it before a long change. Other
        agents get no answer on it until you release it, disconnect, or call none of these tools for
        30 minutes."""
        asking = self._context(call)
        act = notes_and_claims.release if release else notes_and_claims.claim
        return self._answered(lambda: act(asking, subject), answer_text.claimed)
