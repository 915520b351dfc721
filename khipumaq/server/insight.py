"""The tools that compare failures and sessions. Each docstring is what the model is told."""

from typing import Annotated

from pydantic import Field

from khipumaq.errors import UsageError
from khipumaq.knowledge import Knowledge
from khipumaq.model import Answer
from khipumaq.search import Criteria
from khipumaq.server import fitting
from khipumaq.server.caller import asking_session
from khipumaq.server.calls import Call, Reason, answered, asked_by, insight_for


class InsightTools:
    def __init__(self, knowledge: Knowledge) -> None:
        self._knowledge = knowledge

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

        def found() -> Answer:
            criteria = Criteria(scope, since, until, host, client, person, self._session(call))
            asked = asked_by(self._knowledge, call, override_reason)
            answer = insight_for(asked).seen_error(text, criteria, min(limit, fitting.MAX_HITS))
            return fitting.fit_matches(asked.guard(text, answer, scope))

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

        def listed() -> Answer:
            asked = asked_by(self._knowledge, call, override_reason)
            criteria = Criteria(scope, since, until, host, client, person)
            page = min(limit, fitting.MAX_HITS), offset
            if like or unlike:
                answer = insight_for(asked).similar(like or (), unlike or (), criteria, *page, lens)
            elif lens:
                raise UsageError("`lens` weighs a comparison. Give `like` or `unlike` too.")
            else:
                answer = asked.sessions(criteria, *page)
            return asked.guard("", fitting.fit_page(answer, "sessions", offset), scope)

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

        def predicted() -> Answer:
            if not (named := session or self._session(call)):
                raise UsageError("This client does not say which session asks. Give `session`.")
            asked = asked_by(self._knowledge, call, override_reason)
            answer = insight_for(asked).predict(
                named, Criteria(scope), turns, horizon, neighbours, limit, at
            )
            return fitting.fit_list(asked.guard("", answer, scope), "predictions")

        return answered(predicted)

    def _session(self, call: Call) -> str:
        return asking_session(call.request_context.meta or {}, self._knowledge.places)
