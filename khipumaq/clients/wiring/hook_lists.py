"""Our hooks among a person's own, in the form that Claude Code, Codex and Gemini CLI share."""

import shlex
from collections.abc import Iterator
from typing import Any, NamedTuple

from khipumaq.clients.wiring.documents import Json
from khipumaq.clients.wiring.setup import Obstacle
from khipumaq.system.program import Program
from khipumaq.text import regex

HOOKS = "hooks"
# The first two have these, here with their time-outs in seconds. Codex warns at every start of one
# over 3 for SessionEnd or Interrupt.
EVENTS = {"SessionStart": 10, "Stop": 10, "SubagentStop": 10, "SessionEnd": 3, "Interrupt": 3}
CLAUDE_EVENTS = EVENTS | {"StopFailure": 10, "PostToolUseFailure": 3}
# Codex has no event for a failed call, so it shows us every shell command.
CODEX_EVENTS = EVENTS | {"PostToolUse": 3}
# Its time-outs are in milliseconds.
GEMINI_EVENTS = dict.fromkeys(
    ("SessionStart", "BeforeAgent", "AfterTool", "AfterAgent", "SessionEnd"), 10_000
)
_ALL_EVENTS = tuple(CLAUDE_EVENTS | CODEX_EVENTS | GEMINI_EVENTS)

# This version's commands and those of 0.1, then those of its forerunner.
_OURS = regex(r"\bkhipumaq['\"]? (?:hook [a-z-]+|ingest claude-session|codex-hook)\s*\Z")
# These only start a command somewhere, or keep it quiet.
_TRIMMINGS = regex(r"\Acd [^;&|\n]+&&|(?:\s+[12&]?>\s*(?:/dev/null|&[12])|\s*\|\|\s*true)+\s*\Z")
_FORERUNNERS = regex(r"llm_memory\.ingest|codex-hook-ingest")


class Slot(NamedTuple):
    event: str
    group: int
    number: int


def handlers(program: Program, client: str, events: dict[str, int]) -> dict[str, dict[str, Any]]:
    command = program.shell_line(program.environment, "hook", client)
    return {
        event: {"type": "command", "command": command, "timeout": timeout}
        for event, timeout in events.items()
    }


def slots(document: Json, ours: bool) -> list[Slot]:
    """Return where our hooks are, or where the others are under the same events."""
    return [slot for slot, handler in _listed(document) if is_ours(handler) == ours]


def groups(document: Json) -> dict[str, dict[str, Any]]:
    """Return by event the group that holds our hook, without any other hooks in it."""
    found = {}
    for slot in slots(document, ours=True):
        group = document.get(HOOKS, slot.event, slot.group)
        found[slot.event] = group | {HOOKS: [group[HOOKS][slot.number]]}
    return found


def leftovers(document: Json) -> Iterator[Obstacle]:
    """Yield the person's own hooks that run an old khipumaq. Those are theirs to change."""
    for slot, handler in _listed(document):
        command = str(handler.get("command")) if isinstance(handler, dict) else ""
        if not is_ours(handler) and (_FORERUNNERS.search(command) or "khipumaq==0.1" in command):
            yield Obstacle(
                f"A {slot.event} hook of your own still runs the old khipumaq, which stores"
                " sessions without redaction.",
                f"Take that part out of it in {document.path}.",
            )


def set_hooks(document: Json, wanted: dict[str, dict[str, Any]]) -> None:
    """Set our hooks.

    Each stays where it is or goes last, because Codex knows a hook by its position.
    """
    for event in _ALL_EVENTS:
        found = [slot for slot in slots(document, ours=True) if slot.event == event]
        for slot in reversed(found[1:] if event in wanted else found):
            _remove(document, slot)
        if event in wanted and found:
            document.put((HOOKS, event, found[0].group, HOOKS, found[0].number), wanted[event])
        elif event in wanted:
            last = len(document.get(HOOKS, event) or [])
            document.put((HOOKS, event, last), _matcher(event) | {HOOKS: [wanted[event]]})


def _matcher(event: str) -> dict[str, Any]:
    return {"matcher": "Bash"} if event == "PostToolUse" else {}


def _remove(document: Json, slot: Slot) -> None:
    group = (HOOKS, slot.event, slot.group)
    if len(document.get(*group, HOOKS)) == 1:
        document.remove(*group)
    else:
        document.remove(*group, HOOKS, slot.number)


def under(document: Json, event: str) -> list[Any]:
    """Return what is listed under an event."""
    entries = document.table(HOOKS).get(event)
    if entries is not None and not isinstance(entries, list):
        raise document.unusable(f"`hooks.{event}` is not a list")
    return entries or []


def _listed(document: Json) -> Iterator[tuple[Slot, object]]:
    for event in _ALL_EVENTS:
        for position, group in enumerate(under(document, event)):
            if isinstance(group, dict) and isinstance(group.get(HOOKS), list):
                for number, handler in enumerate(group[HOOKS]):
                    yield Slot(event, position, number), handler


def is_ours(handler: object) -> bool:
    command = handler.get("command") if isinstance(handler, dict) else None
    if not isinstance(command, str):
        return False
    command = _TRIMMINGS.sub("", command).strip()
    return bool(_OURS.search(command) or _FORERUNNERS.search(command)) and not _does_more(command)


def _does_more(command: str) -> bool:
    """Whether the command runs something else before us, and so is the person's own."""
    words = shlex.shlex(command, posix=True, punctuation_chars=";&|")
    words.whitespace_split = True
    try:
        return "\n" in command or any(word in (";", "&", "&&", "|", "||") for word in words)
    except ValueError:
        # 0.1 did not quote its path, which may have an apostrophe.
        return False
