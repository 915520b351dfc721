"""Where things are on this machine."""

import os
import re
import unicodedata
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path

from khipumaq import system


@dataclass(frozen=True)
class Dirs:
    """The person's folders and khipumaq's files in them, as the environment names them."""

    environ: Mapping[str, str] = field(repr=False)

    @property
    def home(self) -> Path:
        return Path(self.environ.get("HOME") or Path.home())

    def expand(self, path: str) -> Path:
        """Expand `~` in a typed path to the person's home."""
        if path == "~" or path.startswith("~/"):
            return self.home / path[2:]
        return Path(path)

    def variable(self, name: str) -> Path | None:
        value = self.environ.get(name)
        return self.expand(value).absolute() if value else None

    def _xdg(self, name: str, default: str) -> Path:
        # The specification says to ignore a relative path.
        path = Path(self.environ.get(name, ""))
        return path if path.is_absolute() else self.home / default

    @property
    def config_home(self) -> Path:
        return self._xdg("XDG_CONFIG_HOME", ".config")

    @property
    def config_file(self) -> Path:
        return self.variable("KHIPUMAQ_CONFIG") or self.config_home / "khipumaq/db-config.ini"

    @property
    def app_data(self) -> Path:
        """Where desktop applications keep their settings."""
        return self.home / "Library/Application Support" if system.IS_MAC else self.config_home

    @property
    def data_home(self) -> Path:
        return self._xdg("XDG_DATA_HOME", ".local/share")

    @property
    def store(self) -> Path:
        return self.data_home / "khipumaq/store.db"

    @property
    def state(self) -> Path:
        return self._xdg("XDG_STATE_HOME", ".local/state") / "khipumaq"

    @property
    def repository_cache(self) -> Path:
        return self.state / "repositories"

    @property
    def briefs(self) -> Path:
        return self.state / "briefs"

    @property
    def claim_holders(self) -> Path:
        return self.state / "holders"

    @property
    def sweep_lock(self) -> Path:
        return self.store.with_name("sweep.lock")

    @property
    def push_lock(self) -> Path:
        return self.store.with_name("push.lock")

    @property
    def fleet_down_file(self) -> Path:
        """The file that exists while the fleet store is known not to answer."""
        return self.state / "fleet-silent"

    @property
    def event_log(self) -> Path:
        default = self.state.parent / "llm-memory/events.jsonl"
        return self.variable("LLM_MEMORY_EVENT_LOG") or default


def is_temporary(folder: Path) -> bool:
    """Whether a folder is the system's place for scratch files, or one that `mktemp` made there."""
    places = (without_private(str(each)) for each in (folder, folder.parent))
    return any(re.fullmatch(r"/tmp|/var/tmp|/var/folders/[^/]+/[^/]+/T", each) for each in places)


def without_private(path: str) -> str:
    """Return the short name of a place that a Mac reaches by a link: /tmp for /private/tmp."""
    is_linked = path.startswith("/private/") and path.split("/")[2] in ("tmp", "var", "etc")
    return path.removeprefix("/private") if is_linked else path


def as_on_disk(path: Path) -> Path:
    """Spell a typed path as the disk does. A Mac's minds neither case nor how an accent is made."""
    if not system.IS_MAC or path == path.parent:
        return path
    folder, wanted = as_on_disk(path.parent), _plain(path.name)
    try:
        names = os.listdir(folder)
    except OSError:
        names = []
    alike = (name for name in names if path.name not in names and _plain(name) == wanted)
    return folder / next(alike, path.name)


def _plain(name: str) -> str:
    return unicodedata.normalize("NFD", name).casefold()
