"""Answers one call of a client's hook: it prints the brief or a hint, or queues an ingest."""

import json
import os
import sys
import time

from khipumaq.clients import hooks
from khipumaq.clients.hooks import Call, Event
from khipumaq.errors import KhipumaqError
from khipumaq.system.containers import may_have_to_send
from khipumaq.system.spool import INGEST, record, recorded

# Not `typing.TYPE_CHECKING`: importing that module takes a tenth of a hook's time.
TYPE_CHECKING = False
if TYPE_CHECKING:
    from khipumaq.insight.tool_hook import Failed, Hint


def answer(client: str) -> None:
    """Answer one hook call.

    It never raises: a client takes some exit codes as an order to go on working.
    """
    began = time.monotonic()
    if sys.stdin is None or sys.stdin.isatty():
        print("A client runs this, with its hook's JSON on standard input.", file=sys.stderr)
        return
    with recorded(f"the {client} hook"):
        call = hooks.read_call(client, _event(sys.stdin.buffer.read()))
        if context := _serve(call, began):
            _print(call.output(context))


def _print(output: Event) -> None:
    # Unbuffered, so that a reader who has gone cannot spoil the exit code.
    os.write(1, json.dumps(output).encode() + b"\n")


def _serve(call: Call, began: float) -> str:
    """Do what the call asks for, and return what the agent is to be told."""
    match call.request():
        case hooks.NEW | hooks.RESUMED as request:
            from khipumaq.brief.prepared import at_start

            return at_start(call.cwd, call.session_id, is_new=request == hooks.NEW)
        case hooks.COMPACTED:
            from khipumaq.app.compacting import after_compaction
            from khipumaq.ingest.named import session_of_hook

            found = session_of_hook(call.client, call.transcript)
            text = after_compaction(os.environ, found, call.session_id, call.cwd)
            if found.transcripts:
                # So that the next compaction of a long turn has less to read.
                _queue_transcripts(call)
            return text
        case hooks.HINT:
            from khipumaq.insight.tool_hook import after_tool

            return after_tool(call.event, _find_hint, lambda: _queue_transcripts(call), began)
        case hooks.STORE:
            _queue_transcripts(call)
            if may_have_to_send(os.environ):
                _wait_if_ephemeral(call, began)
    return ""


def _wait_if_ephemeral(call: Call, began: float) -> None:
    from khipumaq.sync.waiting import wait_if_ephemeral

    if reason := wait_if_ephemeral(os.environ, call.seconds_to_wait, began):
        record("sending a turn before the machine ends", reason)
        warning = (
            "khipumaq has not sent this turn to the fleet store, and it is lost if this machine"
            f" ends now. {reason} `khipumaq sweep` tries again."
        )
        os.write(2, f"{warning}\n".encode(errors="replace"))
        if output := call.warning(warning):
            _print(output)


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


def _queue_transcripts(call: Call) -> None:
    paths = call.transcripts()
    for path in paths:
        INGEST.add(f"{call.client}:{path}")
    if paths:
        INGEST.start_worker()
