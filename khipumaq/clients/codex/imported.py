"""Reads the turns that Codex has imported from Claude Code, where all is written as messages."""

from khipumaq.clients.steps import new_call
from khipumaq.clients.thread import Moment, Thread
from khipumaq.model import derived_key
from khipumaq.text import regex

TURN_ID = "external-import-turn-"

_END_MARK = "<EXTERNAL SESSION IMPORTED>"
_NOTE = regex(
    r"(?ms)^\[external_agent_tool_(call|result)(?:: ([^\]\n]*))?\]\n(.*?)"
    r"(?:^\[/external_agent_tool_\1\]|\Z)"
)
_COMMAND = regex(r"(?ms)^command: (.*)")
_FILE = regex(r"file: (.*)")


def prose(message: str) -> str:
    """Return what the assistant said in a message."""
    return _NOTE.sub("", message).replace(_END_MARK, "").strip()


def add_steps(message: str, thread: Thread, moment: Moment) -> None:
    """Add the calls and results that a message tells of. Results do not say whose they are."""
    for kind, name, body in _NOTE.findall(message):
        body = body.strip()
        if kind == "call":
            command, file = _COMMAND.search(body), _FILE.fullmatch(body)
            arguments = {"file_path": file[1]} if file else {"input": body.removeprefix("input: ")}
            call = new_call("", name, arguments, command[1] if command else "")
            thread.call(derived_key(thread.turn, thread.count, name, body), call, moment)
        elif (found := thread.find("")) and not found[1].done:
            found[1].answer(body, failed=name == "error")
            thread.touch(found[0])
