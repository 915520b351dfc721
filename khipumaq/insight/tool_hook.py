"""The hook after a tool call. It loads the store only for an error that names a cause."""

import os
import threading
import time
from collections.abc import Callable, Mapping
from contextlib import suppress
from typing import NamedTuple

from khipumaq.insight import commands
from khipumaq.insight.signature import signature_of
from khipumaq.system import session_marks
from khipumaq.system.spool import recorded

_USUAL_MILLISECONDS = 300
# What starting Python and leaving again take of that.
_OVERHEAD_SECONDS = 0.05
_REMEMBERED_SECONDS = 30 * 24 * 3600


class Failed(NamedTuple):
    session_id: str
    cwd: str
    command: str
    output: str
    # Codex does not tell a hook whether the command failed.
    is_certain: bool


class Hint(NamedTuple):
    text: str
    # For the error, and for the earlier failure. A session is told of neither twice.
    names: tuple[str, str]


FindHint = Callable[[Failed], Hint | None]


def after_tool(
    event: Mapping[str, object], find: FindHint, queue: Callable[[], None], began: float
) -> str:
    """Queue the ingest if the call failed, and return a hint, or "" if there is nothing new to say
    in time.
    """
    failed = _failed_call(event)
    if not failed.is_certain and commands.only_looks(failed.command):
        return ""
    # The client's own tools fail only when they are used wrongly.
    is_outside = failed.command or str(event.get("tool_name")).startswith("mcp__")
    has_cause = bool(is_outside and signature_of(failed.output, failed.is_certain).lines)
    hint = _in_time(find, failed, began) if has_cause else None
    # Only now, since the process that this starts would compete for a core.
    if has_cause or failed.is_certain:
        queue()
    is_news = hint and all(session_marks.mark(failed.session_id, name) for name in hint.names)
    return hint.text if hint and is_news else ""


def _failed_call(event: Mapping[str, object]) -> Failed:
    def text(value: object) -> str:
        return value if isinstance(value, str) else ""

    given = event.get("tool_input")
    return Failed(
        text(event.get("session_id")),
        text(event.get("cwd")),
        text(given.get("command")) if isinstance(given, dict) else "",
        text(event.get("error") or event.get("tool_response")),
        is_certain="error" in event,
    )


def _in_time(find: FindHint, failed: Failed, began: float) -> Hint | None:
    found: list[Hint | None] = []

    def search() -> None:
        with recorded("looking for an earlier fix"):
            found.append(find(failed))

    # A signal could not interrupt SQLite, or a disk that hangs.
    thread = threading.Thread(target=search, daemon=True)
    thread.start()
    thread.join(began + _seconds() - _OVERHEAD_SECONDS - time.monotonic())
    return found[0] if found else None


def tidy(now: float) -> None:
    with suppress(OSError):
        for entry in os.scandir(session_marks.folder()):
            if now - entry.stat().st_mtime > _REMEMBERED_SECONDS:
                os.unlink(entry.path)


def _seconds() -> float:
    given = os.environ.get("KHIPUMAQ_HINT_MS", "")
    return (int(given) if given.isdecimal() and len(given) < 7 else _USUAL_MILLISECONDS) / 1000
