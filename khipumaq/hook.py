"""Answers one call of a client's hook: it prints the greeting, or queues an ingest."""

import json
import os
import sys
import time

from khipumaq.errors import KhipumaqError
from khipumaq.system.spool import INGEST, read_greeting, recorded

# Not `typing.TYPE_CHECKING`: importing that module takes a tenth of a hook's time.
TYPE_CHECKING = False
if TYPE_CHECKING:
    from khipumaq.insight.tool_hook import Failed, Hint

Event = dict[str, object]


def answer(client: str) -> None:
    """Answer one hook call.

    It never raises: a client takes some exit codes as an order to go on working.
    """
    began = time.monotonic()
    if sys.stdin is None or sys.stdin.isatty():
        print("A client runs this, with its hook's JSON on standard input.", file=sys.stderr)
        return
    with recorded(f"the {client} hook"):
        event = _event(sys.stdin.buffer.read())
        if "cursor_version" in event:
            # Cursor runs Claude Code's hooks too, on transcripts of another form.
            return
        name = str(event.get("hook_event_name"))
        if name == "SessionStart":
            _add_context(name, read_greeting(time.time(), _has_stopped))
        elif name.startswith("PostToolUse"):
            from khipumaq.insight.tool_hook import after_tool

            if hint := after_tool(
                event, _find_hint, lambda: _queue_transcripts(client, event), began
            ):
                _add_context(name, hint)
        else:
            _queue_transcripts(client, event)


def _has_stopped(last_read: str) -> bool:
    from khipumaq import times
    from khipumaq.system.paths import Dirs
    from khipumaq.system.upkeep import has_stopped

    return has_stopped(Dirs(os.environ), last_read, times.now())


def _find_hint(failed: "Failed") -> "Hint | None":
    from khipumaq.app.hints import find_hint

    return find_hint(os.environ, failed)


def _event(data: bytes) -> Event:
    try:
        event = json.loads(data.decode("utf-8-sig", "surrogateescape"))
    except ValueError:
        event = None
    if not isinstance(event, dict):
        raise KhipumaqError("Its input was not a JSON object.")
    return event


def _add_context(event_name: str, text: str) -> None:
    output = {"hookSpecificOutput": {"hookEventName": event_name, "additionalContext": text}}
    # Unbuffered, so that a reader who has gone cannot spoil the exit code.
    os.write(1, json.dumps(output).encode() + b"\n")


def _queue_transcripts(client: str, event: Event) -> None:
    # Claude Code's subagents are read with their session.
    fields = ["transcript_path", *(["agent_transcript_path"] if client == "codex" else [])]
    if not any(field in event for field in fields):
        raise KhipumaqError("Its input had no `transcript_path`.")
    # A session that is not saved, or that ends before its first prompt, has no file.
    paths = [path for path in map(event.get, fields) if isinstance(path, str) and path]
    for path in paths:
        INGEST.add(f"{client}:{os.path.abspath(path)}")
    if paths:
        INGEST.start_worker()
