"""Reads the turns that Codex has imported from Claude Code, where all is written as messages."""

from khipumaq.clients.steps import new_call
from khipumaq.clients.thread import Moment, Thread
from khipumaq.clients.trail import folders_in
from khipumaq.text import regex

TURN_ID = "external-import-turn-"
# Added to the archive at the start of an imported turn: where the original worked in that turn.
ORIGINAL_RECORD = "khipumaq.original"

_MARK = regex(r"<EXTERNAL SESSION IMPORTED>|\[external unsupported block: \w+\]")
_NOTE = regex(
    r"(?ms)^\[external_agent_tool_(call|result)(?:: ([^\]\n]*))?\]\n(.*?)"
    r"(?:^\[/external_agent_tool_\1\]|\Z)"
)
_COMMAND = regex(r"(?ms)^command: (.*)")
_FILE = regex(r"file: (.*)")


def prose(message: str) -> str:
    """Return what was said in a message."""
    return _MARK.sub("", _NOTE.sub("", message)).strip()


def workdirs(message: str) -> tuple[str, ...]:
    """Return the folders that the commands in a message go to."""
    notes = _NOTE.findall(message) if "[external_agent_tool_call" in message else ()
    commands = (_COMMAND.search(body) for kind, _, body in notes if kind == "call")
    return tuple(folder for found in commands if found for folder in folders_in(found[1]))


def add_steps(message: str, key: str, thread: Thread, moment: Moment) -> None:
    """Add the calls and results that a message tells of. Results do not say whose they are."""
    for kind, name, body in _NOTE.findall(message):
        body = body.strip()
        if kind == "call":
            command, file = _COMMAND.search(body), _FILE.fullmatch(body)
            arguments = {"file_path": file[1]} if file else {"input": body.removeprefix("input: ")}
            call = new_call("", name, arguments, command[1] if command else "")
            thread.call(key, call, moment)
        elif (found := thread.find("")) and not found[1].done:
            found[1].answer(body, failed=name == "error")
            thread.touch(found[0])
