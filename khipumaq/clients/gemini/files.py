"""Where Gemini CLI keeps its sessions, and which folder each is of."""

import hashlib
from collections.abc import Iterator, Sequence
from functools import lru_cache
from pathlib import Path, PurePath

from khipumaq.clients.fields import embedded_json, identifier, listed, mapping, text
from khipumaq.clients.gemini.parser import GeminiParser, prose
from khipumaq.clients.projects import folders_above
from khipumaq.clients.source import (
    Bundle,
    BundledSession,
    OnError,
    OpenedBundle,
    RawRecord,
    Source,
    StartingPlace,
    children,
    mark_of,
    walk,
)
from khipumaq.model import Json
from khipumaq.system.files import read_side_file
from khipumaq.system.paths import Dirs
from khipumaq.system.wsl import Windows
from khipumaq.text import regex

_SUFFIXES = (".jsonl", ".json")
_SIDE_FILE_LIMIT = 2**22
_WORKSPACE = regex(
    r"\*\*Workspace Directories:\*\*\s+- ([^\n]+)|working in the directory: ([^\n]+)"
)


class Gemini(Source):
    client = "gemini"
    parser = GeminiParser
    folders: tuple[str, ...] = ("tmp",)

    def roots(self, dirs: Dirs) -> list[Path]:
        return [(dirs.variable("GEMINI_CLI_HOME") or dirs.home) / ".gemini"]

    def windows_roots(self, windows: Windows) -> list[Path]:
        return [windows.profile / ".gemini"]

    def find(self, root: Path, on_error: OnError) -> Iterator[Path]:
        for project in children(root / "tmp", on_error)[0]:
            # A subagent's file is in a folder named after its parent's session.
            for path in walk(project / "chats", on_error, depth=1):
                is_session = path.name.startswith("session-") or path.parent.name != "chats"
                if is_session and path.suffix.lower() in _SUFFIXES:
                    yield path

    def session_files(self, path: Path, on_error: OnError) -> list[Path]:
        # The file's name ends with the start of the session's id.
        start = path.stem.rpartition("-")[2]
        folders = [each for each in children(path.parent, on_error)[0] if each.name[:8] == start]
        agents = (file for folder in folders for file in walk(folder, on_error, depth=0))
        return [path, *(file for file in agents if file.suffix.lower() in _SUFFIXES)]

    def starting_place(self, path: Path, record: Json) -> StartingPlace | None:
        project = path.parents[2 if path.parent.parent.name == "chats" else 1]
        cwd = _listed_folder(project) if "sessionId" in record else ""
        for message in (record, *listed(mapping(record.get("$set")).get("messages"))):
            cwd = cwd or _mentioned_folder(mapping(message), project.name)
        return StartingPlace(cwd) if cwd else None

    def may_be_in_projects(self, path: Path, patterns: Sequence[str]) -> bool:
        return bool(patterns)


class GeminiDocument(Gemini, Bundle):
    """The earlier format: one JSON document, which is written anew at every change."""

    family = "gemini-document"
    folders = ()

    def find(self, root: Path, on_error: OnError) -> Iterator[Path]:
        """Find nothing: these documents are found together with the logs."""
        return iter(())

    def owns(self, path: PurePath) -> bool:
        return path.suffix.lower() == ".json"

    def document_records(self, document: Json) -> list[Json]:
        changing = ("messages", "lastUpdated")
        header = {name: value for name, value in document.items() if name not in changing}
        return [header, *listed(document.get("messages"))]

    def sessions_in(self, file: OpenedBundle) -> Iterator[BundledSession]:
        entries = [RawRecord(mark_of(record), line, record) for line, record in file.records()]
        if entries:
            places = (self.starting_place(file.path, entry.record) for entry in entries)
            yield BundledSession(
                # A subagent's document can have its parent's session id.
                f"{identifier(file.path.stem)}/{identifier(entries[0].record.get('sessionId'))}",
                mark_of(*(entry.mark for entry in entries)),
                next(filter(None, places), StartingPlace("")),
                lambda: entries,
            )


def _listed_folder(project: Path) -> str:
    if folder := read_side_file(project / ".project_root", _SIDE_FILE_LIMIT).strip():
        return folder
    registry = embedded_json(read_side_file(project.parents[1] / "projects.json", _SIDE_FILE_LIMIT))
    folders = mapping(registry.get("projects")).items()
    return next((folder for folder, name in folders if project.name in (name, _hash(folder))), "")


def _mentioned_folder(message: Json, project_name: str) -> str:
    """Return the folder in the client's preamble, or else the one above a tool's path that has this
    hash.
    """
    words = prose(message.get("content")) if message.get("type") == "user" else ""
    if words.startswith("<session_context>") and (found := _WORKSPACE.search(words)):
        return found[1] or found[2]
    for call in map(mapping, listed(message.get("toolCalls"))):
        values = [*mapping(call.get("args")).values(), *mapping(call.get("resultDisplay")).values()]
        for folder in folders_above(map(text, values)):
            if _hash(folder) == project_name:
                return folder
    return ""


@lru_cache(maxsize=1024)
def _hash(folder: str) -> str:
    return hashlib.sha256(folder.encode()).hexdigest()
