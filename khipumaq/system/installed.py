"""What `install` has done on this machine."""

from pathlib import Path

from msgspec import Struct

from khipumaq.system import files
from khipumaq.system.paths import Dirs
from khipumaq.text import counted

DEFAULT_MINUTES = 15


class Setup(Struct, frozen=True):
    """One copy of a client's settings. A person may have several, as for work and for home."""

    client: str
    folder: Path
    # The file that lists its MCP servers.
    file: Path


class Original(Struct, frozen=True):
    """A file as it was before it held anything of ours."""

    # None if there was no such file.
    backup: Path | None
    # The SHA-256 of what we last wrote; empty once someone else is known to have written since.
    written: str


class Installed(Struct):
    # What the hooks, the servers and the timer run, and with which environment.
    python: str = ""
    variables: dict[str, str] = {}
    minutes: int = DEFAULT_MINUTES
    # Whether the servers let agents remember and claim.
    coordinate: bool = False
    setups: list[Setup] = []
    # Clients that the last run was told to leave alone.
    skipped: list[str] = []
    originals: dict[str, Original] = {}
    made_folders: list[Path] = []


def file(dirs: Dirs) -> Path:
    return dirs.state / "installed.json"


def load(dirs: Dirs) -> Installed:
    return files.read_record(file(dirs), Installed) or Installed()


def save(dirs: Dirs, record: Installed) -> None:
    files.write_record(file(dirs), record)


def interval(minutes: int) -> str:
    """Say how often the timer sweeps, as in "5 minutes"."""
    return counted(minutes, "minute") if minutes < 60 else counted(minutes // 60, "hour")
