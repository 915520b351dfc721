"""The tools that read. Each docstring is what the model is told about the tool."""

from typing import Annotated

from pydantic import Field

from khipumaq.app import insight, queries, status
from khipumaq.knowledge.brief import about
from khipumaq.results import Result
from khipumaq.search.filters import Criteria
from khipumaq.search.views import Hits, RecalledEntry, RecalledEpisode
from khipumaq.server import fitting
from khipumaq.server.calls import Call, Reason, Toolset, answered

_WHEN = "A date or time in ISO 8601 (UTC), or an age such as 12h, 7d, 2w."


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
            answer = queries.search(asking, query, criteria, *page, lens)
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
        override_reason: Reason = None,
        *,
        call: Call,
    ) -> str:
        """What the store holds: counts, dates, projects, people, machines, and how fresh it is."""

        def described() -> Result:
            asking = self._context(call, override_reason)
            answer = fitting.fit_description(status.describe(asking))
            if not topology:
                return answer
            shape = insight.topology(asking, Criteria(), with_graph=False)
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
