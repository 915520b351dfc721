"""Where Claude Code keeps transcripts, and the files that belong to them."""

import re
from collections.abc import Iterator, Sequence
from fnmatch import fnmatchcase
from pathlib import Path

from khipumaq.config import Places
from khipumaq.patterns import regex
from khipumaq.sources.claude.parser import ClaudeParser
from khipumaq.sources.fields import (
    Json,
    block_text,
    blocks,
    embedded_json,
    identifier,
    is_too_deep,
    mapping,
    text,
)
from khipumaq.sources.parser import SIDE_RECORD, SPILLED_RECORD
from khipumaq.sources.source import OnError, Source, Workplace, read_side_file, walk
from khipumaq.windows import Windows

SIDE_FILE_LIMIT = 2**20
SPILLED_OUTPUT_LIMIT = 8 * 2**20

# projects/<folder>/<session>/subagents/workflows/<id>/agent-<id>.jsonl
_DEPTH = 6
_SPILLED = regex(r"<persisted-output>\n[^\n]*tool-results[/\\]([\w.-]+)\n")


class ClaudeCode(Source):
    client = "claude-code"
    parser = ClaudeParser
    folders = ("projects",)

    def roots(self, places: Places) -> list[Path]:
        if moved := places.variable("CLAUDE_CONFIG_DIR"):
            return [moved]
        # Some releases of mid-2025 wrote to the second.
        return [places.home / ".claude", places.config_home / "claude"]

    def windows_roots(self, windows: Windows) -> list[Path]:
        return [windows.claude_config_dir or windows.profile / ".claude"]

    def find(self, root: Path, on_error: OnError) -> Iterator[Path]:
        return transcripts(root / "projects", on_error)

    def workplace(self, path: Path, record: Json) -> Workplace | None:
        cwd = text(record.get("cwd"))
        if not cwd:
            return None
        return Workplace(cwd, parent_file=_parent_file(path, identifier(record.get("sessionId"))))

    def may_be_of(self, path: Path, patterns: Sequence[str]) -> bool:
        # The folder is the directory with a dash for every character but letters and digits.
        # Unlike `projects.slug`, it keeps runs of dashes, so a name in any script leaves a trace.
        folder = f"{_session_folder(path).parent.name}-".lower()
        slugs = (re.sub(r"[^a-z0-9*?]", "-", pattern.lower()).strip("-") for pattern in patterns)
        return any(fnmatchcase(folder, f"*-{slug}-*") for slug in slugs)

    def side_record(self, path: Path) -> Json | None:
        if not path.name.startswith("agent-"):
            return None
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


def transcripts(folder: Path, on_error: OnError) -> Iterator[Path]:
    files = walk(folder, on_error, _DEPTH, skip="tool-results")
    return (path for path in files if path.name.lower().endswith(".jsonl"))


def session_files(path: Path, on_error: OnError) -> list[Path]:
    """A session's transcript and those of its subagents."""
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
