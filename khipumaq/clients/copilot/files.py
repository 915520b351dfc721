"""Where Copilot CLI keeps its sessions, and the names that it keeps beside them."""

import os
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path

from khipumaq.clients.copilot.parser import CopilotParser, context_of, session_of
from khipumaq.clients.fields import embedded_json, text
from khipumaq.clients.parser import SIDE_RECORD
from khipumaq.clients.source import OnError, Source, StartingPlace, children
from khipumaq.model import Json
from khipumaq.system.files import read_side_file
from khipumaq.system.paths import Dirs
from khipumaq.system.wsl import Windows
from khipumaq.text import regex

_WORKSPACE = "workspace.yaml"
_WORKSPACE_LIMIT = 2**20
# A field at the top of a YAML file, with the indented lines that continue it.
_FIELD = regex(r"(?m)^(\w+):(.*(?:\n(?:[ \t].*)?$)*)")


class Copilot(Source):
    client = "copilot"
    parser = CopilotParser
    folders = ("session-state",)

    def roots(self, dirs: Dirs) -> list[Path]:
        return [dirs.variable("COPILOT_HOME") or dirs.home / ".copilot"]

    def windows_roots(self, windows: Windows) -> list[Path]:
        return [windows.profile / ".copilot"]

    def find(self, root: Path, on_error: OnError) -> Iterator[Path]:
        folders, files = children(root / "session-state", on_error)
        # Early releases wrote one file for a session, and no folder.
        yield from (path for path in files if path.suffix.lower() == ".jsonl")
        for folder in folders:
            yield from (
                p for p in children(folder, on_error)[1] if p.name.lower() == "events.jsonl"
            )

    def name(self, path: Path) -> str:
        return session_of(path)

    def stats(self, path: Path) -> list[os.stat_result]:
        found = [path.stat()]
        # A rename changes only this file.
        with suppress(OSError):
            found.append(path.with_name(_WORKSPACE).stat())
        return found

    def starting_place(self, path: Path, record: Json) -> StartingPlace | None:
        context = context_of(record)
        if not (cwd := text(context.get("cwd"))):
            return None
        host = text(context.get("repositoryHost")) or "github.com"
        repository = text(context.get("repository"))
        return StartingPlace(cwd, repository and f"https://{host}/{repository}")

    def may_be_in_projects(self, path: Path, patterns: Sequence[str]) -> bool:
        return bool(patterns)

    def side_record(self, path: Path) -> Json | None:
        about = read_side_file(path.with_name(_WORKSPACE), _WORKSPACE_LIMIT)
        fields = dict(_FIELD.findall("\n".join(about.splitlines())))
        if not (title := _scalar(fields.get("name", "")) or _scalar(fields.get("summary", ""))):
            return None
        is_chosen = _scalar(fields.get("user_named", "")) == "true"
        return {"type": SIDE_RECORD, "title": title, "chosen": is_chosen}


def _scalar(spelled: str) -> str:
    """Return the text of a YAML value, whether it is plain, quoted or a block."""
    spelled = spelled.strip()
    if spelled.startswith(("|", ">")):
        return spelled.partition("\n")[2].strip()
    if spelled.startswith("'"):
        return spelled[1:-1].replace("''", "'")
    if spelled.startswith('"'):
        return text(embedded_json(f'{{"value": {spelled}}}').get("value")) or spelled[1:-1]
    return "" if spelled in ("null", "~") else spelled
