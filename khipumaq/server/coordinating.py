"""The tools that `serve --coordinate` adds. Each docstring is what the model is told."""

from dataclasses import replace
from typing import Annotated

from pydantic import Field

from khipumaq.errors import UsageError
from khipumaq.here import catch_up
from khipumaq.knowledge import Desk
from khipumaq.model import Answer
from khipumaq.server.calls import Call, answered, caller_of, named


class Coordinating:
    def __init__(self, desk: Desk) -> None:
        self._desk = desk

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
        desk = self._desk_of(call)

        def remembered() -> Answer:
            if forget and (text or supersedes):
                raise UsageError("`forget` goes alone. To replace a note, use `supersedes`.")
            answer = desk.forget(forget) if forget else desk.remember(text, supersedes, private)
            if answer["shared"]:
                catch_up(desk.places, desk.asker)
            return answer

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
        desk = self._desk_of(call)
        return answered(lambda: desk.done(subject) if release else desk.claim(subject))

    def _desk_of(self, call: Call) -> Desk:
        asker, places = self._desk.asker, self._desk.places
        return replace(self._desk, asker=named(asker, call), caller=caller_of(asker, places, call))
