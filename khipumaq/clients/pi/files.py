"""Where Pi and oh-my-pi keep their sessions."""

from collections.abc import Iterator, Sequence
from pathlib import Path

from khipumaq.clients.fields import text
from khipumaq.clients.pi.parser import SESSION_NAME, PiParser, parent_folder
from khipumaq.clients.source import OnError, Source, StartingPlace, children, walk
from khipumaq.model import Json
from khipumaq.system.paths import Dirs
from khipumaq.system.wsl import Windows

_FOLDERS = (".pi/agent", ".omp/agent")
# Subagents that start others nest their folders.
_DEPTH = 6


class Pi(Source):
    client = "pi"
    parser = PiParser
    folders = ("sessions",)

    def roots(self, dirs: Dirs) -> list[Path]:
        moved = map(dirs.variable, ("PI_CODING_AGENT_DIR", "PI_CODING_AGENT_SESSION_DIR"))
        return [*filter(None, moved), *(dirs.home / name for name in _FOLDERS)]

    def windows_roots(self, windows: Windows) -> list[Path]:
        return [windows.profile / name for name in _FOLDERS]

    def find(self, root: Path, on_error: OnError) -> Iterator[Path]:
        # A folder that the person chose for the sessions has them at its top.
        folders, files = children(root, on_error)
        for folder in folders:
            if folder.name == "sessions" or SESSION_NAME.fullmatch(folder.name):
                files += walk(folder, on_error, _DEPTH, skip="subagent-artifacts")
        for path in files:
            is_session = SESSION_NAME.fullmatch(path.stem) or parent_folder(path)
            if is_session and path.suffix.lower() == ".jsonl":
                yield path

    def name(self, path: Path) -> str:
        # The subagents of different sessions have the same names.
        parent = parent_folder(path)
        return str(path.relative_to(parent.parent)) if parent else path.name

    def starting_place(self, path: Path, record: Json) -> StartingPlace | None:
        if record.get("type") != "session":
            return None
        parent = parent_folder(path)
        parent_file = Path(f"{parent}.jsonl") if parent else None
        return StartingPlace(text(record.get("cwd")), parent_file=parent_file)

    def may_be_in_projects(self, path: Path, patterns: Sequence[str]) -> bool:
        return bool(patterns)
