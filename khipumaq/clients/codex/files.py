"""Where Codex keeps rollouts, and the files that belong to them."""

from collections.abc import Iterator
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from functools import lru_cache
from pathlib import Path

from khipumaq.clients.codex.imported import TURN_ID
from khipumaq.clients.codex.originals import original_record
from khipumaq.clients.codex.parser import TURN_STARTS, CodexParser
from khipumaq.clients.codex.prompts import UUID, typed
from khipumaq.clients.fields import embedded_json, listed, mapping, text
from khipumaq.clients.history import History, HistoryParser
from khipumaq.clients.source import OnError, Source, StartingPlace, walk
from khipumaq.model import Json
from khipumaq.system.files import read_side_file
from khipumaq.system.paths import Dirs
from khipumaq.system.wsl import Windows
from khipumaq.text import regex

_FOLDERS = ("sessions", "archived_sessions")
ROLLOUT = regex(r"rollout-.*\.(?i:json|jsonl|jsonl\.zst)")
_INDEX_LIMIT = 16 * 2**20
# sessions/YYYY/MM/DD
_DEPTH = 4


class Codex(Source):
    client = "codex"
    parser = CodexParser
    folders = _FOLDERS

    def roots(self, dirs: Dirs) -> list[Path]:
        return [dirs.variable("CODEX_HOME") or dirs.home / ".codex"]

    def windows_roots(self, windows: Windows) -> list[Path]:
        return [windows.codex_home or windows.profile / ".codex"]

    def find(self, root: Path, on_error: OnError) -> Iterator[Path]:
        for folder in _FOLDERS:
            yield from rollouts(root / folder, on_error)

    def starting_place(self, path: Path, record: Json) -> StartingPlace | None:
        payload = mapping(record.get("payload")) or record
        remote = text(mapping(payload.get("git")).get("repository_url"))
        cwd = text(payload.get("cwd")) or CodexParser.folders(record).cwd
        return StartingPlace(cwd, remote, _parent_file(path, payload)) if cwd or remote else None

    def document_records(self, document: Json) -> list[Json]:
        # The TypeScript client's document holds what the first JSON lines did.
        if "session" not in document or "items" not in document:
            return [document]
        return [document["session"], *listed(document["items"])]

    def spilled_records(self, path: Path, record: Json) -> list[Json]:
        event = mapping(record.get("payload"))
        if event.get("type") not in TURN_STARTS or TURN_ID not in text(event.get("turn_id")):
            return []
        home, thread = _home(path), UUID.search(path.name)
        return original_record(home, thread[0], event) if home and thread else []

    def title(self, path: Path) -> str:
        home, thread = _home(path), UUID.search(path.name)
        if home is None or thread is None:
            return ""
        index = home / "session_index.jsonl"
        try:
            stat = index.stat()
        except OSError:
            return ""
        return _titles(index, stat.st_mtime_ns, stat.st_size).get(thread[0], "")


class CodexHistoryParser(HistoryParser):
    @staticmethod
    def words(record: Json) -> tuple[str, bool]:
        return typed(text(record.get("text"))), False


class CodexHistory(History):
    parser = CodexHistoryParser

    def __init__(self) -> None:
        super().__init__(Codex(), "text")


def rollouts(folder: Path, on_error: OnError) -> Iterator[Path]:
    return (path for path in walk(folder, on_error, _DEPTH) if ROLLOUT.fullmatch(path.name))


def _parent_file(path: Path, meta: Json) -> Path | None:
    """Return the rollout of the session that a subagent works for."""
    spawn = mapping(mapping(mapping(meta.get("source")).get("subagent")).get("thread_spawn"))
    parent = text(meta.get("parent_thread_id") or spawn.get("parent_thread_id"))
    if parent and text(meta.get("session_id")) not in ("", meta.get("id")):
        parent = meta["session_id"]
    if not UUID.fullmatch(parent) or not (home := _home(path)):
        return None
    folders = [path.parent, home / "archived_sessions"]
    with suppress(ValueError, OverflowError):
        # The id starts with the time in UTC, and the folder is of the local date.
        began = datetime.fromtimestamp(int(parent[:8] + parent[9:13], 16) / 1000, UTC)
        folders += (home / f"sessions/{began + timedelta(days):%Y/%m/%d}" for days in (0, -1, 1))
    return next((file for f in folders for file in f.glob(f"rollout-*-{parent}.jsonl*")), None)


def _home(path: Path) -> Path | None:
    return next((folder.parent for folder in path.parents if folder.name in _FOLDERS), None)


@lru_cache(maxsize=4)
def _titles(index: Path, *_changes_with_file: int) -> dict[str, str]:
    entries = map(embedded_json, read_side_file(index, _INDEX_LIMIT).split("\n"))
    return {text(entry.get("id")): text(entry.get("thread_name")) for entry in entries}
