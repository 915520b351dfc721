"""Remarks that go with a result. Programs test a notice's `code`; people read its `text`."""

from collections.abc import Iterable
from typing import Literal

Code = Literal[
    # The state of the stores.
    "empty",
    "first-sweep",
    "stale",
    "bad-lines",
    "store-lost",
    "store-repaired",
    "backup",
    "settings",
    # The fleet.
    "local-answer",
    "unsent",
    "upload",
    "upload-postponed",
    "upload-failed",
    "fleet",
    # What was found.
    "unknown-name",
    "no-match",
    "no-full-match",
    "past-the-end",
    "query",
    "incomplete",
    "shortened",
    # What was kept out.
    "private",
    "redacted",
    "claim",
    # What a command did, or left to do.
    "note",
    "forget",
    "import",
    "restore",
    "install",
    "profile",
    "pull-request",
]


class Notice:
    """A remark in whole sentences. In JSON it is only its text.

    It is no struct or dataclass, since msgspec would write those as objects.
    """

    __slots__ = ("code", "text")

    def __init__(self, code: Code, text: str) -> None:
        self.code: Code = code
        self.text = text

    def __repr__(self) -> str:
        return f"Notice({self.code!r}, {self.text!r})"

    def __str__(self) -> str:
        return self.text

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Notice) and self.text == other.text

    def __hash__(self) -> int:
        return hash(self.text)


def without(notices: Iterable[Notice], *codes: Code) -> list[Notice]:
    return [notice for notice in notices if notice.code not in codes]


def distinct(notices: Iterable[Notice]) -> list[Notice]:
    return list(dict.fromkeys(notices))


def as_text(notices: Iterable[Notice]) -> str:
    return " ".join(notice.text for notice in notices)
