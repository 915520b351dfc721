"""Which clients there are, and what would have to change in their files."""

import os
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path

from khipumaq.installed import Installed, Original, Setup
from khipumaq.wiring import (
    claude_code,
    claude_desktop,
    codex,
    cursor,
    gemini,
    opencode,
    timer,
    wsl,
)
from khipumaq.wiring.client import Obstacle, Wiring
from khipumaq.wiring.documents import Document, Drafts, FileError, Structured, read
from khipumaq.wiring.saving import Change, digest

CLIENTS = {
    client.name: client
    for client in (
        *(claude_code.CLIENT, codex.CLIENT, claude_desktop.CLIENT),
        *(cursor.CLIENT, opencode.CLIENT, gemini.CLIENT),
        *(wsl.CLAUDE_CODE, wsl.CLAUDE_DESKTOP, timer.CLIENT),
    )
}


def find_setups(wanted: Wiring, record: Installed) -> list[Setup]:
    """Those that the environment points to, and those wired under another environment."""
    found = [
        Setup(client.name, folder, file)
        for client in CLIENTS.values()
        for folder, file in client.find(wanted)
    ]
    found += [s for s in record.setups if s.client in CLIENTS and _is_there(s)]
    # A file that is linked across to Windows can hold only one of the two entries.
    linux = {os.path.realpath(s.file) for s in found if not CLIENTS[s.client].on_windows}
    found = [
        setup
        for setup in found
        if not (CLIENTS[setup.client].on_windows and os.path.realpath(setup.file) in linux)
    ]
    return sorted(set(found), key=lambda setup: (list(CLIENTS).index(setup.client), setup.file))


def _is_there(setup: Setup) -> bool:
    # The file of its servers may be gone while its hooks are not.
    has_hooks = "hooks" in CLIENTS[setup.client].parts
    return os.path.exists(setup.file) or (has_hooks and os.path.isdir(setup.folder))


def is_left_alone(setup: Setup, wanted: Wiring, record: Installed) -> bool:
    out_of_reach = CLIENTS[setup.client].on_windows and not wanted.windows
    return out_of_reach or setup.client in record.skipped


@dataclass
class Edits:
    changes: list[Change] = field(default_factory=list)
    # The names of the parts that are not as wanted.
    parts: list[str] = field(default_factory=list)
    failures: list[str] = field(default_factory=list)
    obstacles: list[Obstacle] = field(default_factory=list)


def plan(setup: Setup, wanted: Wiring | None, originals: Mapping[str, Original]) -> Edits:
    """Without `wanted`, the plan to take everything of ours out."""
    client, drafts, result = CLIENTS[setup.client], Drafts(originals), Edits()
    usable: set[Path] = set()
    for name, part in client.parts.items():
        before, opened = drafts.texts(), set(drafts.documents)
        try:
            part(setup, drafts, wanted)
            _require_valid(drafts)
        except FileError as error:
            drafts.go_back_to(before)
            result.failures += [str(error)] if str(error) not in result.failures else []
            continue
        usable |= drafts.documents.keys() - opened
        result.parts += [name] if drafts.texts() != before else []
    for path, document in drafts.documents.items():
        # A file that is in order but for its encoding is rewritten too.
        if document.text != document.text_on_disk or (wanted and path in usable):
            new = document.encoded() if wanted else _unwired(document, originals.get(str(path)))
            if new != document.on_disk:
                result.changes.append(Change(path, document.on_disk, new))
    if result.changes and not result.parts:
        result.parts = ["encoding"]
    if wanted and not result.failures:
        result.obstacles += client.obstacles(setup, drafts)
    return result


def _require_valid(drafts: Drafts) -> None:
    """No slip of ours may leave a client with settings that it cannot read."""
    for path in drafts.texts():
        if isinstance(document := drafts.documents[path], Structured):
            document.get()


def _unwired(document: Document, original: Original | None) -> bytes | None:
    """Its old bytes if nobody else has written to it, or else what is left without us."""
    if original and original.written == digest(document.on_disk):
        if original.backup is None:
            return None
        if (old := read(original.backup)) is not None:
            return old
    return document.encoded()
