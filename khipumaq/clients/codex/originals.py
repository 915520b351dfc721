"""Finds out where the original of an imported turn worked, which the import does not say."""

from functools import lru_cache
from pathlib import Path
from typing import NamedTuple

from khipumaq.clients.claude.copies import is_importable
from khipumaq.clients.claude.files import ClaudeCode
from khipumaq.clients.claude.parser import ClaudeParser
from khipumaq.clients.codex.imported import ORIGINAL_RECORD, TURN_ID
from khipumaq.clients.fields import blocks, embedded_json, listed, mapping, text
from khipumaq.clients.lines import peek_records
from khipumaq.model import Json
from khipumaq.system.files import read_side_file
from khipumaq.times import read_time

_LEDGER = "external_agent_session_imports.json"
_LEDGER_LIMIT = 16 * 2**20
# Codex keeps a turn's start to the second.
_TO_THE_SECOND = len("2026-01-01T00:00:00")


class _Turn(NamedTuple):
    began: str
    folders: set[str]


def original_record(home: Path, thread_id: str, start: Json) -> list[Json]:
    """Return the record that follows the start of an imported turn, if Codex names its source."""
    if not (source := _sources(home / _LEDGER, _version(home / _LEDGER)).get(thread_id)):
        return []
    began = read_time(start.get("started_at"))[:_TO_THE_SECOND]
    folders = {
        folder
        for number, turn in enumerate(_turns(source, _version(source)), 1)
        if (turn.began == began if began else start.get("turn_id") == f"{TURN_ID}{number}")
        for folder in turn.folders
    }
    return [{"type": ORIGINAL_RECORD, "session_id": source.stem, "folders": sorted(folders)}]


def _version(path: Path) -> tuple[int, int]:
    try:
        stat = path.stat()
    except OSError:
        return 0, 0
    return stat.st_mtime_ns, stat.st_size


@lru_cache(maxsize=4)
def _sources(ledger: Path, _changes_with_file: tuple[int, int]) -> dict[str, Path]:
    entries = listed(embedded_json(read_side_file(ledger, _LEDGER_LIMIT)).get("records"))
    return {
        text(entry.get("imported_thread_id")): Path(source.replace("\\", "/"))
        for entry in map(mapping, entries)
        if (source := text(entry.get("source_path"))) and source.isprintable()
    }


@lru_cache(maxsize=4)
def _turns(source: Path, _changes_with_file: tuple[int, int]) -> list[_Turn]:
    """Cut a transcript into turns as the import does: at each message but a tool's result."""
    turns: list[_Turn] = []
    for record in peek_records(source, ClaudeCode()):
        if record.get("type") == "user" and is_importable(record):
            parts = blocks(mapping(record.get("message")).get("content"))
            if any(part.get("type") != "tool_result" for part in parts):
                turns.append(_Turn(ClaudeParser.time_of(record)[:_TO_THE_SECOND], set()))
        if turns:
            turns[-1].folders.update(ClaudeParser.folders(record).all(""))
    return turns
