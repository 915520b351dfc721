"""One finding."""

from typing import Literal

from msgspec import Struct

INSTALL = "khipumaq install"
SWEEP = "khipumaq sweep"


class Check(Struct, frozen=True):
    name: str
    status: Literal["ok", "warning", "failed"]
    detail: str
    # A command, or a sentence where no command can do it.
    fix: str | None = None


def ok(name: str, detail: str) -> Check:
    return Check(name, "ok", detail)


def warning(name: str, detail: str, fix: str | None) -> Check:
    return Check(name, "warning", detail, fix)


def failed(name: str, detail: str, fix: str | None) -> Check:
    return Check(name, "failed", detail, fix)
