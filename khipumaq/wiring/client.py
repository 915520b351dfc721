"""What the installer asks of each client's module."""

import os
import shutil
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from khipumaq.config import Places
from khipumaq.installed import Setup
from khipumaq.windows import Windows
from khipumaq.wiring.documents import Drafts
from khipumaq.wiring.program import Program


@dataclass(frozen=True)
class Wiring:
    """How the machine is to be wired."""

    places: Places
    program: Program
    minutes: int
    windows: Windows | None


# Makes one thing as wanted in the drafts, or given None takes it out. Repeating it changes nothing.
Part = Callable[[Setup, Drafts, Wiring | None], None]


class Obstacle(NamedTuple):
    """A setting of the person's own that keeps the wiring from working."""

    reason: str
    remedy: str


@dataclass(frozen=True)
class Client:
    name: str
    title: str
    # For each copy of its settings on this machine: its folder, and the file of its MCP servers.
    find: Callable[[Wiring], Iterable[tuple[Path, Path]]]
    parts: Mapping[str, Part]
    obstacles: Callable[[Setup, Drafts], Iterable[Obstacle]] = lambda setup, drafts: ()
    on_windows: bool = False


def which(program: str, places: Places) -> str | None:
    return shutil.which(program, path=places.environ.get("PATH", os.defpath))


def is_present(folder: Path, program: str, places: Places) -> bool:
    """A client that has never been started has no folder yet."""
    return os.path.isdir(folder) or which(program, places) is not None
