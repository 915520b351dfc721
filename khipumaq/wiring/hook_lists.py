"""Our hooks among a person's own, in the form that Claude Code and Codex share."""

import re
import shlex
from collections.abc import Iterator
from typing import Any, NamedTuple

from khipumaq.wiring.client import Obstacle
from khipumaq.wiring.documents import Json
from khipumaq.wiring.program import Program

HOOKS = "hooks"
# With their time-outs in seconds. Codex warns at every start of one over 3 for SessionEnd.
EVENTS = {"SessionStart": 10, "Stop": 10, "SubagentStop": 10, "SessionEnd": 3}

# This version's commands and those of 0.1, then those of its forerunner.
_OURS = re.compile(r"\bkhipumaq['\"]? (?:hook [a-z-]+|ingest claude-session|codex-hook)\s*\Z")
# These only start a command somewhere, or keep it quiet.
_TRIMMINGS = re.compile(
    r"\Acd [^;&|\n]+&&|(?:\s+[12&]?>\s*(?:/dev/null|&[12])|\s*\|\|\s*true)+\s*\Z"
)
_FORERUNNERS = re.compile(r"llm_memory\.ingest|codex-hook-ingest")


class Place(NamedTuple):
    event: str
    group: int
    number: int


def handlers(program: Program, client: str) -> dict[str, dict[str, Any]]:
    command = program.shell_line(program.environment, "hook", client)
    return {
        event: {"type": "command", "command": command, "timeout": seconds}
        for event, seconds in EVENTS.items()
    }


def places(document: Json, ours: bool) -> list[Place]:
    """Where our hooks are, or where the others are under the same events."""
    return [place for place, handler in _listed(document) if _is_ours(handler) == ours]


def groups(document: Json) -> dict[str, dict[str, Any]]:
    """By event, the group of our hook, as if that were alone in it."""
    found = {}
    for place in places(document, ours=True):
        group = document.get(HOOKS, place.event, place.group)
        found[place.event] = group | {HOOKS: [group[HOOKS][place.number]]}
    return found


def leftovers(document: Json) -> Iterator[Obstacle]:
    """An old khipumaq within a hook of the person's own, which is theirs to change."""
    for place, handler in _listed(document):
        command = str(handler.get("command")) if isinstance(handler, dict) else ""
        if not _is_ours(handler) and (_FORERUNNERS.search(command) or "khipumaq==0.1" in command):
            yield Obstacle(
                f"A {place.event} hook of your own still runs the old khipumaq, which stores"
                " sessions without redaction.",
                f"Take that part out of it in {document.path}.",
            )


def set_hooks(document: Json, wanted: dict[str, dict[str, Any]]) -> None:
    """Ours goes last, or stays where it is, because Codex knows a hook by its position."""
    for event in EVENTS:
        found = [place for place in places(document, ours=True) if place.event == event]
        for place in reversed(found[1:] if wanted else found):
            _remove(document, place)
        if wanted and found:
            document.put((HOOKS, event, found[0].group, HOOKS, found[0].number), wanted[event])
        elif wanted:
            last = len(document.get(HOOKS, event) or [])
            document.put((HOOKS, event, last), {HOOKS: [wanted[event]]})


def _remove(document: Json, place: Place) -> None:
    group = (HOOKS, place.event, place.group)
    if len(document.get(*group, HOOKS)) == 1:
        document.remove(*group)
    else:
        document.remove(*group, HOOKS, place.number)


def _listed(document: Json) -> Iterator[tuple[Place, object]]:
    events = document.table(HOOKS)
    for event in EVENTS:
        groups = [] if events.get(event) is None else events[event]
        if not isinstance(groups, list):
            raise document.unusable(f"`hooks.{event}` is not a list")
        for position, group in enumerate(groups):
            if isinstance(group, dict) and isinstance(group.get(HOOKS), list):
                for number, handler in enumerate(group[HOOKS]):
                    yield Place(event, position, number), handler


def _is_ours(handler: object) -> bool:
    command = handler.get("command") if isinstance(handler, dict) else None
    if not isinstance(command, str):
        return False
    command = _TRIMMINGS.sub("", command).strip()
    return bool(_OURS.search(command) or _FORERUNNERS.search(command)) and not _does_more(command)


def _does_more(command: str) -> bool:
    """A line that runs us after something else is the person's own."""
    words = shlex.shlex(command, posix=True, punctuation_chars=";&|")
    words.whitespace_split = True
    try:
        return "\n" in command or any(word in (";", "&", "&&", "|", "||") for word in words)
    except ValueError:
        # 0.1 did not quote its path, which may have an apostrophe.
        return False
