"""Where Claude Code keeps transcripts, and the files that belong to them."""

import re
from collections.abc import Iterator, Sequence
from fnmatch import fnmatchcase
from pathlib import Path

from khipumaq.clients.claude.parser import ClaudeParser
from khipumaq.clients.claude.prompts import typed
from khipumaq.clients.fields import (
    block_text,
    blocks,
    embedded_json,
    identifier,
    is_too_deep,
    mapping,
    text,
)
from khipumaq.clients.history import History, HistoryParser
from khipumaq.clients.parser import SIDE_RECORD, SPILLED_RECORD
from khipumaq.clients.source import OnError, Source, StartingPlace, walk
from khipumaq.model import Json
from khipumaq.system.files import read_side_file
from khipumaq.system.paths import Dirs
from khipumaq.system.wsl import Windows
from khipumaq.text import regex

SIDE_FILE_LIMIT = 2**20
SPILLED_OUTPUT_LIMIT = 8 * 2**20

# projects/<folder>/<session>/subagents/workflows/<id>/agent-<id>.jsonl
_DEPTH = 6
_SPILLED = regex(r"<persisted-output>\n[^\n]*tool-results[/\\]([\w.-]+)\n")
_PASTE_MARK = regex(r"\[(?:Pasted|\.\.\.Truncated) text #(\d+)[^\]\n]*\]")
_PASTE_NAME = regex(r"\w{1,128}", re.ASCII)


class ClaudeCode(Source):
    client = "claude-code"
    parser = ClaudeParser
    folders = ("projects",)

    def roots(self, dirs: Dirs) -> list[Path]:
        if moved := dirs.variable("CLAUDE_CONFIG_DIR"):
            return [moved]
        # Some releases of mid-2025 wrote to the second.
        return [dirs.home / ".claude", dirs.config_home / "claude"]

    def windows_roots(self, windows: Windows) -> list[Path]:
        return [windows.claude_config_dir or windows.profile / ".claude"]

    def find(self, root: Path, on_error: OnError) -> Iterator[Path]:
        return transcripts(root / "projects", on_error)

    def starting_place(self, path: Path, record: Json) -> StartingPlace | None:
        cwd = text(record.get("cwd"))
        if not cwd:
            return None
        return StartingPlace(
            cwd, parent_file=_parent_file(path, identifier(record.get("sessionId")))
        )

    def may_be_in_projects(self, path: Path, patterns: Sequence[str]) -> bool:
        # The folder is the directory with a dash for every character but letters and digits.
        # Unlike `projects.slug`, it keeps runs of dashes, so a name in any script leaves a trace.
        folder = f"{_session_folder(path).parent.name}-".lower()
        slugs = (re.sub(r"[^a-z0-9*?]", "-", pattern.lower()).strip("-") for pattern in patterns)
        return any(fnmatchcase(folder, f"*-{slug}-*") for slug in slugs)

    def side_record(self, path: Path) -> Json | None:
        if not path.name.startswith("agent-"):
            return super().side_record(path)
        about = embedded_json(read_side_file(path.with_suffix(".meta.json"), SIDE_FILE_LIMIT))
        return {"type": SIDE_RECORD, "meta": about} if about and not is_too_deep(about) else None

    def spilled_records(self, path: Path, record: Json) -> list[Json]:
        if record.get("type") != "user":
            return []
        found = []
        for block in blocks(mapping(record.get("message")).get("content")):
            if spilled := _SPILLED.match(block_text(block.get("content"))):
                # Only the session's own folder is read, whatever path the record gives.
                file = _session_folder(path) / "tool-results" / spilled[1]
                if output := read_side_file(file, SPILLED_OUTPUT_LIMIT):
                    about = {"tool_use_id": block.get("tool_use_id"), "name": spilled[1]}
                    found.append({"type": SPILLED_RECORD, **about, "text": output})
        return found


class ClaudeHistoryParser(HistoryParser):
    @staticmethod
    def words(record: Json) -> tuple[str, bool]:
        pastes, lost = mapping(record.get("pastedContents")), []

        def expand(mark: re.Match[str]) -> str:
            if content := text(mapping(pastes.get(mark[1])).get("content")):
                return f"<pasted_content>\n{content}\n</pasted_content>"
            lost.append(mark[1])
            return mark[0]

        return typed(_PASTE_MARK.sub(expand, text(record.get("display"))), marked=True), bool(lost)


class ClaudeHistory(History):
    parser = ClaudeHistoryParser

    def __init__(self) -> None:
        super().__init__(ClaudeCode(), "display")

    def completed(self, path: Path, record: Json) -> Json:
        pastes = mapping(record.get("pastedContents"))
        if not pastes:
            return record
        cache = path.with_name("paste-cache")
        filled = {number: _filled(mapping(paste), cache) for number, paste in pastes.items()}
        return record | {"pastedContents": filled}


def _filled(paste: Json, cache: Path) -> Json:
    if paste.get("type") == "image":
        return {name: value for name, value in paste.items() if name != "content"}
    name = text(paste.get("contentHash"))
    if "content" in paste or not _PASTE_NAME.fullmatch(name):
        return paste
    content = read_side_file(cache / f"{name}.txt", SPILLED_OUTPUT_LIMIT)
    return paste | {"content": content} if content else paste


def transcripts(folder: Path, on_error: OnError) -> Iterator[Path]:
    files = walk(folder, on_error, _DEPTH, skip="tool-results")
    return (path for path in files if path.name.lower().endswith(".jsonl"))


def session_files(path: Path, on_error: OnError) -> list[Path]:
    """Return a session's transcript and those of its subagents."""
    beside = [
        agent
        for agent in walk(path.parent, on_error, depth=0)
        if agent.match("agent-*.jsonl") and agent != path and _names_session(agent, path.stem)
    ]
    return [path, *transcripts(path.with_suffix("") / "subagents", on_error), *beside]


def _names_session(agent_file: Path, session_id: str) -> bool:
    # Claude Code 2.0 keeps every session's subagents in one folder.
    try:
        if not agent_file.is_file():
            return False
        with agent_file.open("rb") as file:
            start = file.read(4096).decode(errors="replace")
    except OSError:
        return False
    return re.search(rf'"sessionId": ?"{re.escape(session_id)}"', start) is not None


def _session_folder(path: Path) -> Path:
    for folder in path.parents[:3]:
        if folder.name == "subagents":
            return folder.parent
    return path.with_suffix("")


def _parent_file(path: Path, session_id: str) -> Path | None:
    if not path.name.startswith("agent-") or "/" in session_id:
        return None
    return _session_folder(path).parent / f"{session_id}.jsonl"
