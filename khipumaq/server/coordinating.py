"""The tools that `serve --coordinate` adds. Each docstring is what the model is told."""

from typing import Annotated

from pydantic import Field

from khipumaq.app import notes_and_claims
from khipumaq.errors import UsageError
from khipumaq.results import Result
from khipumaq.server.calls import Call, Toolset, answered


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
