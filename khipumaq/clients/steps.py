"""A tool call while its result may still be on the way, and what is kept of it."""

import re

import msgspec

from khipumaq.clients.fields import State, listed, mapping, text
from khipumaq.marks import RECORD_NOTE
from khipumaq.model import Json, Step
from khipumaq.text import ends, regex, without_escapes

# In characters. Longer text keeps its start and its end.
TEXT_LIMIT = 1_000_000
PATH_LIMIT = 1_000
NAME_LIMIT = 200
MAX_PATHS = 50

# The tool of a command that the person ran themselves, with `!`.
USER_SHELL = "user_shell"

_PATH_ARGUMENTS = (
    *("file_path", "notebook_path", "path", "filePath"),
    *("absolute_path", "dir_path", "target_file", "target_notebook"),
)
_OLD_TEXT = ("old_string", "oldString", "old_str", "oldText", "old_text")
_NEW_TEXT = (
    *("new_string", "newString", "new_str", "newText", "new_text"),
    *("content", "contents", "new_source", "file_text"),
)
_EDIT_ARGUMENTS = {"edits", *_OLD_TEXT, *_NEW_TEXT}
_EDITORS = {
    *("Edit", "MultiEdit", "Write", "NotebookEdit"),
    # OpenCode's and Pi's, Gemini CLI's, Cursor's and Copilot CLI's.
    *("edit", "multiedit", "write"),
    *("replace", "write_file"),
    *("StrReplace", "MultiStrReplace", "EditNotebook"),
    *("create", "str_replace", "str_replace_editor"),
}
_PATCHERS = {"apply_patch", "patch", "ApplyPatch"}
# OpenCode 2 and Pi call a server's tools from a script.
_SCRIPT_RUNNERS = ("execute", "codemode")
_PATCHED_FILE = regex(r"^\*\*\* (?:(?:Add|Update|Delete) File|Move to): (.+)$", re.MULTILINE)
_OWN_TOOL = regex(
    r"(?:^|tools\.)(?:mcp__)?(?:\w*_)?(?:khipumaq|llm[-_]memory)__"
    # The other clients join the server's name and the tool's with one character.
    r"|^(?:mcp__?|user-)?khipumaq[_-]\w+$|\btools\.khipumaq[.\[]"
)
_OWN_COMMAND = regex(
    r"(?:^|[;&|(])\s*(?:\S*/)?(?:(?:uvx|uv|pipx|python[\d.]*)\s[^;&|\n]{0,200}?)?"
    r"khipumaq\s+"
    r"(?:search|recall|show|dump|sessions|describe|seen-error|predict|topology|about|claims"
    r"|brief)\b",
    re.MULTILINE,
)


class Call(State):
    id: str
    tool: str
    input: str = ""
    command: str = ""
    paths: tuple[str, ...] = ()
    edit: str = ""
    output: str = ""
    failed: bool = False
    done: bool = False
    recalled: bool = False
    folder: str = ""

    def answer(self, output: str, failed: bool, done: bool = True) -> None:
        self.recalled = self.recalled or RECORD_NOTE in output[:2000]
        self.failed = failed
        self.done = done
        self.output = ends(without_escapes(output), TEXT_LIMIT)

    def set_command(self, command: str) -> None:
        self.command = ends(command, TEXT_LIMIT)
        if "khipumaq" in command and _OWN_COMMAND.search(self.command):
            self.recalled = True
        if (start := command.find("*** Begin Patch")) >= 0:
            self.set_patch(command[start:])

    def set_patch(self, patch: str) -> None:
        self.edit = ends(patch, TEXT_LIMIT)
        self.paths = tuple(dict.fromkeys(map(str.strip, _PATCHED_FILE.findall(patch))))[:MAX_PATHS]

    @property
    def length(self) -> int:
        return len(self.input) + len(self.edit) + len(self.output)

    def step(self) -> Step:
        return Step(
            tool=self.tool[:NAME_LIMIT],
            input=self.input,
            output=self.output,
            failed=self.failed,
            command=self.command,
            paths=tuple(ends(path, PATH_LIMIT) for path in self.paths),
            edit=self.edit,
            recalled=self.recalled,
            unfinished=bool(self.command) and not self.done,
            id=self.id[:NAME_LIMIT],
            folder=ends(self.folder.removeprefix("file://"), PATH_LIMIT) if self.command else "",
        )


def is_own_tool(name: str) -> bool:
    return ("khipumaq" in name or "memory" in name) and _OWN_TOOL.search(name) is not None


def new_call(call_id: str, tool: str, arguments: Json, command: str = "", folder: str = "") -> Call:
    """Return a call whose `input` is its command, or else a line for each argument but the edit.

    The parser's `folders` must name the `folder` too, so that a private one is kept private.
    """
    script = text(arguments.get("code")) if tool in _SCRIPT_RUNNERS else ""
    call = Call(call_id, tool, recalled=is_own_tool(tool) or is_own_tool(script), folder=folder)
    call.paths = tuple(path for name in _PATH_ARGUMENTS if (path := text(arguments.get(name))))
    if tool in _EDITORS:
        call.edit = ends(_edit(arguments), TEXT_LIMIT)
        arguments = {key: value for key, value in arguments.items() if key not in _EDIT_ARGUMENTS}
    if command:
        call.set_command(command)
        call.input = call.command
    elif tool in _PATCHERS and (patch := _first(arguments, ("patchText", "patch", "input"))):
        call.set_patch(patch)
        call.input = " ".join(call.paths)
    elif arguments:
        lines = (f"{name}: {_spelled(value)}" for name, value in arguments.items())
        call.input = ends("\n".join(lines), TEXT_LIMIT)
    return call


def _first(arguments: Json, names: tuple[str, ...]) -> str:
    return next(filter(None, (text(arguments.get(name)) for name in names)), "")


def _spelled(value: object) -> str:
    return value if isinstance(value, str) else msgspec.json.encode(value).decode()


def _edit(arguments: Json) -> str:
    """Return the removed lines behind `-`, then the added lines behind `+`."""
    parts = []
    for change in map(mapping, listed(arguments.get("edits")) or [arguments]):
        old, new = _first(change, _OLD_TEXT), _first(change, _NEW_TEXT)
        parts += [prefixed(sign, side) for sign, side in (("-", old), ("+", new)) if side]
    return "\n".join(parts)


def prefixed(sign: str, lines: str) -> str:
    return sign + lines.removesuffix("\n").replace("\n", "\n" + sign)
