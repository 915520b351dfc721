"""The tools that compare failures and sessions. Each docstring is what the model is told."""

from typing import Annotated

from pydantic import Field

from khipumaq.app import insight, queries
from khipumaq.errors import UsageError
from khipumaq.results import Result
from khipumaq.search.filters import Criteria
from khipumaq.server import fitting
from khipumaq.server.calls import Call, Reason, Toolset, answered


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
            page = min(limit, fitting.MAX_HITS), offset
            if like or unlike:
                near = insight.similar(asking, like or (), unlike or (), criteria, *page, lens)
                return fitting.fit_page(near, near.sessions, offset)
            if lens:
                raise UsageError("`lens` weighs a comparison. Give `like` or `unlike` too.")
            latest = queries.sessions(asking, criteria, *page)
            return fitting.fit_page(latest, latest.sessions, offset)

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
