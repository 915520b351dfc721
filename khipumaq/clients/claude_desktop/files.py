"""Cowork tasks: Claude Code transcripts, kept in Claude Desktop's data folder."""

from collections.abc import Iterator
from pathlib import Path

from khipumaq.clients.claude.files import SIDE_FILE_LIMIT, ClaudeCode, transcripts
from khipumaq.clients.fields import embedded_json, text
from khipumaq.clients.source import OnError, children
from khipumaq.system.files import read_side_file
from khipumaq.system.paths import Dirs
from khipumaq.system.wsl import Windows

TASKS_FOLDER = "local-agent-mode-sessions"
_AUDIT_LOG = "audit.jsonl"
# <organisation>/<account>/agent/local_<id>
_DEPTH = 4


class Cowork(ClaudeCode):
    client = "cowork"
    project = "cowork"
    folders = (TASKS_FOLDER,)

    def roots(self, dirs: Dirs) -> list[Path]:
        return [dirs.config_home / "Claude", dirs.home / "Library/Application Support/Claude"]

    def windows_roots(self, windows: Windows) -> list[Path]:
        return windows.desktop_folders()

    def find(self, root: Path, on_error: OnError) -> Iterator[Path]:
        # A task's other folders hold the person's own files, which may be JSON lines too.
        for task in _tasks(root / TASKS_FOLDER, on_error, _DEPTH):
            found = list(transcripts(task / ".claude/projects", on_error))
            # The audit log is the same conversation again.
            if not found and (task / _AUDIT_LOG) in children(task, on_error)[1]:
                found = [task / _AUDIT_LOG]
            yield from found

    def name(self, path: Path) -> str:
        return f"{path.parent.name}/{path.name}" if path.name == _AUDIT_LOG else path.name

    def title(self, path: Path) -> str:
        task = next((folder for folder in path.parents if folder.name.startswith("local_")), None)
        if task is None or path.name.startswith("agent-"):
            return ""
        about = embedded_json(read_side_file(task.parent / f"{task.name}.json", SIDE_FILE_LIMIT))
        return text(about.get("title"))


def _tasks(folder: Path, on_error: OnError, depth: int) -> Iterator[Path]:
    for child in children(folder, on_error)[0]:
        if child.name.startswith("local_"):
            yield child
        elif depth > 1:
            yield from _tasks(child, on_error, depth - 1)
