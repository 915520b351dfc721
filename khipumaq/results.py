"""What every result is made of. A result's fields are the public JSON of a command or a tool.

Each feature defines its own results on these classes.
"""

from typing import Any, ClassVar

import msgspec
from msgspec import UNSET, Struct, UnsetType, field

from khipumaq.marks import RECORD_NOTE
from khipumaq.notices import Notice


class Result(Struct):
    """A JSON object. A field that is `UNSET` is left out."""

    # Whether, as an item of a list, it is withheld if it is on a claimed subject.
    is_claimable: ClassVar[bool] = True
    # The name of a field whose own fields stand in its place in the JSON.
    inline: ClassVar[str] = ""


class OverrideView(Result):
    by: str
    host: str
    reason: str
    ts: str


class ClaimView(Result):
    is_claimable: ClassVar[bool] = False

    id: str
    subject: str
    project: str
    holder: str
    person: str
    client: str
    host: str
    branch: str | None
    since: str
    until: str
    # Whether the fleet has it. If not, it holds on one machine only.
    shared: bool
    # The last 50 times that an agent asked in spite of it.
    overrides: list[OverrideView] | UnsetType = UNSET


class Upload(Result):
    # Records written to the server or removed from it.
    sent: int
    # Records still to be sent.
    backlog: int
    refused: int
    failure: str | None


class Answer(Result, kw_only=True):
    """A result with notices."""

    notices: list[Notice] = field(default_factory=list)


class QueryAnswer(Answer, kw_only=True):
    """The answer to a query, from which other agents' claims may have withheld something."""

    withheld: list[ClaimView] | UnsetType = UNSET

    @property
    def found_nothing(self) -> bool:
        return False


class Quoting(QueryAnswer, tag_field="note", tag=RECORD_NOTE):
    """An answer that quotes stored text. The tag makes its JSON begin with the warning."""


def as_json(value: object) -> Any:
    """Return a result, or any value made of results, as plain JSON values."""
    plain = msgspec.to_builtins(value, enc_hook=str)
    if isinstance(value, Result) and value.inline:
        head = {"note": plain.pop("note")} if isinstance(value, Quoting) else {}
        return head | plain.pop(value.inline) | plain
    return plain


def encode(value: object) -> bytes:
    is_nested = isinstance(value, Result) and value.inline
    return msgspec.json.encode(as_json(value) if is_nested else value, enc_hook=str)
