"""Cursor's agent transcripts, which have no ids, no folder, few times and no tool results."""

import re
from collections.abc import Iterator, Sequence
from datetime import datetime, timedelta
from itertools import islice
from pathlib import Path, PurePath
from typing import ClassVar

from msgspec import field

from khipumaq.clients.codex.prompts import Keys
from khipumaq.clients.fields import (
    BadRecordError,
    between,
    block_text,
    blocks,
    embedded_json,
    identifier,
    mapping,
    require_text,
    tag_stripper,
    text,
)
from khipumaq.clients.parser import SIDE_RECORD, Dialogue
from khipumaq.clients.projects import folders_above, slug, slug_may_be_of
from khipumaq.clients.source import OnError, Source, StartingPlace, children, walk
from khipumaq.clients.steps import Call, new_call
from khipumaq.clients.trail import NOWHERE, Folders, Role, folders_in
from khipumaq.model import Json, derived_key
from khipumaq.system.files import read_side_file
from khipumaq.system.paths import Dirs
from khipumaq.system.wsl import Windows
from khipumaq.text import regex
from khipumaq.times import read_time, stamp

TRANSCRIPTS_FOLDER = "agent-transcripts"
# <session>/subagents/<id>.jsonl, and one more for a subagent's own.
_DEPTH = 4
# Some releases call every transcript this, in a folder that is named by its id.
_FIXED_NAME = "transcript"
_SIDE_FILE_LIMIT = 2**16
_SHELLS = ("Shell", "Bash", "run_terminal_cmd")
_MCP_CALLS = ("CallMcpTool", "CallDynamicTool")
_without_injected = tag_stripper("timestamp", "rules", r"[a-z]+_\w+")
# What stands for the reasoning that Cursor leaves out.
_HIDDEN = regex(r"^\[REDACTED\][ \t]*$", re.MULTILINE)
_MONTHS = "Jan Feb Mar Apr May Jun Jul Aug Sep Oct Nov Dec"
# Sunday, Jul 26, 2026, 1:06 PM (UTC+3)
_SPELLED_TIME = regex(
    rf"({_MONTHS.replace(' ', '|')})\w* (\d\d?), (\d{{4}}), (\d\d?):(\d\d)\s([AP])M"
    r" \(UTC(?:([+-])(\d\d?)(?::(\d\d))?)?\)"
)


class CursorParser(Dialogue):
    stays_put: ClassVar[bool] = True
    known_kinds: ClassVar[frozenset[str]] = frozenset(["", "turn_ended"])

    keys: Keys = field(default_factory=Keys)
    has_times: bool = False
    call_count: int = 0

    @staticmethod
    def folders(record: Json) -> Folders:
        found: list[str] = []
        for part in blocks(mapping(record.get("message")).get("content")):
            arguments = mapping(part.get("input")) if part.get("name") in _SHELLS else {}
            workdir = text(arguments.get("working_directory"))
            found += filter(None, (workdir, *folders_in(text(arguments.get("command")), workdir)))
        return Folders(workdirs=tuple(found)) if found else NOWHERE

    @staticmethod
    def role(record: Json) -> Role | None:
        if record.get("role") != "user":
            return Role.WORK if record.get("role") == "assistant" else None
        parts = blocks(mapping(record.get("message")).get("content"))
        return Role.WORK if any(p.get("type") == "tool_result" for p in parts) else Role.PROMPT

    def begin(self, source_file: str) -> None:
        path = PurePath(source_file)
        self.session_id = self.keys.first_thread = _own_id(path)
        if (folder := _without_fixed_name(path).parent).name == "subagents":
            top = next(
                (p for p in path.parents if p.parent.name == TRANSCRIPTS_FOLDER), folder.parent
            )
            self.session_id, self.agent_id = top.name, _own_id(path)

    def feed(self, record: Json) -> None:
        role, message = record.get("role"), record.get("message")
        if record.get("type") == SIDE_RECORD and not self.has_times:
            self.note_time(record.get("modified"))
        if role not in ("user", "assistant"):
            return
        content = message.get("content") if isinstance(message, dict) else message
        if not isinstance(content, str | list):
            raise BadRecordError(f"a {role} record whose message has no readable content")
        parts = blocks(content)
        words = block_text([part for part in parts if part.get("type") == "text"])
        if role == "user":
            self._user(words)
        else:
            self._assistant(_HIDDEN.sub("", words).strip(), parts)
        for result in (part for part in parts if part.get("type") == "tool_result"):
            output, failed = block_text(result.get("content")), result.get("is_error") is True
            self.answer(identifier(result.get("tool_use_id")), output, failed)
        require_text(parts)

    def _user(self, words: str) -> None:
        context, opened, rest = words.partition("<user_query>")
        if ts := _read_time(between(context, "timestamp")):
            self.ts, self.has_times = ts, True
        query = rest.rpartition("</user_query>")[0] or rest
        if typed := query.strip() if opened else _without_injected(words):
            self.ask(self.keys.next("user", typed), typed)
            self.call_count = 0

    def _assistant(self, words: str, parts: list[Json]) -> None:
        for part in parts:
            if part.get("type") == "thinking":
                self.thread.think(text(part.get("thinking") or part.get("text")))
        if words:
            self.reply(self.keys.next("assistant", words, self.thread.turn), words, "")
        for part in parts:
            if part.get("type") == "tool_use":
                call = _new_call(part)
                self.call_count += 1
                key = derived_key(self.keys.first_thread, self.thread.turn, self.call_count)
                # Without an id no result can come.
                call.done = not call.id
                self.thread.call(key, call, self.moment())


class Cursor(Source):
    client = "cursor"
    parser = CursorParser
    folders = ("projects",)
    footer = regex(rb'(?m)^\{"type": ?"turn_ended"[^\n]*\n?\Z')

    def roots(self, dirs: Dirs) -> list[Path]:
        moved = map(dirs.variable, ("CURSOR_DATA_DIR", "CURSOR_CONFIG_DIR"))
        return [dirs.home / ".cursor", *filter(None, moved)]

    def windows_roots(self, windows: Windows) -> list[Path]:
        return [windows.profile / ".cursor"]

    def find(self, root: Path, on_error: OnError) -> Iterator[Path]:
        for project in children(root / "projects", on_error)[0]:
            files = walk(project / TRANSCRIPTS_FOLDER, on_error, _DEPTH)
            yield from (path for path in files if path.suffix.lower() == ".jsonl")

    def session_files(self, path: Path, on_error: OnError) -> list[Path]:
        if TRANSCRIPTS_FOLDER not in path.parts:
            return []
        # Some releases name a transcript in `.txt`, which is not read.
        files = [path, *walk(path.parent / "subagents", on_error, _DEPTH - 2)]
        return [file for file in files if file.suffix.lower() == ".jsonl"]

    def name(self, path: Path) -> str:
        return f"{path.parent.name}/{path.name}" if path.stem == _FIXED_NAME else path.name

    def former_session_id(self, path: Path) -> str:
        return _FIXED_NAME if path.stem == _FIXED_NAME else ""

    def starting_place(self, path: Path, record: Json) -> StartingPlace | None:
        """Find the working directory.

        The project's folder has its name with dashes for slashes, so the transcript or the disk
        must tell the real one.
        """
        project = _project(path)
        for part in blocks(mapping(record.get("message")).get("content")):
            for folder in folders_above(map(text, mapping(part.get("input")).values())):
                if slug(folder) == slug(project.name):
                    return StartingPlace(folder)
        return None

    def known_folder(self, path: Path) -> str:
        project = _project(path)
        trusted = embedded_json(read_side_file(project / ".workspace-trusted", _SIDE_FILE_LIMIT))
        if folder := text(trusted.get("workspacePath")):
            return folder
        # Of several that fit, a guess might miss the one that is excluded.
        fitting = list(islice(_on_disk(Path("/"), slug(project.name)), 2))
        return str(fitting[0]) if len(fitting) == 1 else ""

    def may_be_in_projects(self, path: Path, patterns: Sequence[str]) -> bool:
        return slug_may_be_of(_project(path).name, patterns)

    def side_record(self, path: Path) -> Json | None:
        # For the lines that are read now, if they have no time of their own.
        return {"type": SIDE_RECORD, "modified": read_time(path.stat().st_mtime)}


def _without_fixed_name(path: PurePath) -> PurePath:
    return path.parent if path.stem == _FIXED_NAME else path


def _own_id(path: PurePath) -> str:
    return _without_fixed_name(path).stem


def _new_call(part: Json) -> Call:
    tool, given = text(part.get("name")), part.get("input")
    arguments = mapping(given) or embedded_json(text(given)) or {"input": given or ""}
    if tool in _MCP_CALLS:
        server = text(arguments.get("server") or arguments.get("namespace")).replace("-", "_")
        tool = f"mcp__{server}__{text(arguments.get('toolName'))}"
        arguments = mapping(arguments.get("arguments"))
    command = text(arguments.get("command")) if tool in _SHELLS else ""
    folder = text(arguments.get("working_directory"))
    return new_call(identifier(part.get("id")), tool, arguments if given else {}, command, folder)


def _read_time(spelled: str) -> str:
    if not (found := _SPELLED_TIME.search(spelled)):
        return read_time(spelled)
    month, day, year, hour, minute, half, sign, *zone = found.groups("0")
    ahead = timedelta(hours=int(zone[0]), minutes=int(zone[1])) * (-1 if sign == "-" else 1)
    hours = int(hour) % 12 + (12 if half == "P" else 0)
    try:
        local = datetime(int(year), _MONTHS.index(month) // 4 + 1, int(day), hours, int(minute))
        return stamp(local - ahead)
    except (ValueError, OverflowError):
        return ""


def _project(path: Path) -> Path:
    return next(
        (folder.parent for folder in path.parents if folder.name == TRANSCRIPTS_FOLDER), path.parent
    )


def _on_disk(above: Path, wanted: str) -> Iterator[Path]:
    """Yield the folders below this one whose paths add just these words."""
    for folder in children(above, lambda folder, error: None)[0]:
        name = slug(folder.name)
        if not name or f"{wanted}-".startswith(f"{name}-"):
            rest = wanted.removeprefix(name).removeprefix("-")
            if not rest:
                yield folder
            yield from _on_disk(folder, rest)
