"""Everything that one command or call depends on: the environment, the caller and the clock."""

from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import datetime
from functools import cached_property
from pathlib import Path

from khipumaq import times
from khipumaq.caller import UNKNOWN, Caller
from khipumaq.clients.table import CLIENTS, load_settings
from khipumaq.config import Database, Settings
from khipumaq.errors import ConfigError
from khipumaq.progress import Progress
from khipumaq.system.machine import Machine, this_machine
from khipumaq.system.paths import Dirs

# How long one question waits for a fleet store that is alive but slow.
USUAL_SECONDS = 15.0
# Clients set these for the commands that their agents run, some of which get a terminal too.
_SESSION_VARIABLES = [each.session_variable for each in CLIENTS.values() if each.session_variable]
_AGENT_VARIABLES = [
    *_SESSION_VARIABLES,
    *filter(None, (c.agent_variable for c in CLIENTS.values())),
]


@dataclass(frozen=True)
class Context:
    """The settings are read once for each context, so a server makes a new one for each call."""

    environ: Mapping[str, str] = field(repr=False)
    caller: Caller = UNKNOWN
    clock: Callable[[], datetime] = times.now
    progress: Progress = field(default_factory=Progress)
    # How long a question may wait for the fleet store, and spend on reading the repository.
    fleet_seconds: float = USUAL_SECONDS
    repository_seconds: float = 1.2
    # The machine to act as, in the place of this one.
    as_machine: Machine | None = None

    @cached_property
    def dirs(self) -> Dirs:
        return Dirs(dict(self.environ))

    @cached_property
    def settings(self) -> Settings:
        """The settings, read on first use.

        Raises ConfigError if the settings file cannot be used.
        """
        return load_settings(self.environ)

    @cached_property
    def machine(self) -> Machine:
        with suppress(ConfigError):
            return self.as_machine or self.settings.machine
        return this_machine(self.dirs)

    def require_database(self) -> Database:
        if not (database := self.settings.database()):
            raise ConfigError(
                f"{self.dirs.config_file} has no [database] section, so this machine is in no"
                " fleet. Run `khipumaq fleet init`, or `khipumaq join` with what `fleet add-user`"
                " wrote."
            )
        return database


def command_caller(
    environ: Mapping[str, str], has_terminal: bool = False, has_asked: bool = False
) -> Caller:
    """Say who runs this process. `has_asked` is for one who asked for local-only text by name."""
    is_agent, folder = any(map(environ.get, _AGENT_VARIABLES)), None
    # A worktree may have been removed.
    with suppress(FileNotFoundError):
        folder = Path.cwd()
    return Caller(
        folder=folder,
        session_ids=tuple(filter(None, map(environ.get, _SESSION_VARIABLES))),
        is_trusted=has_asked or (has_terminal and not is_agent),
        is_agent=is_agent,
        project_folder=folder or Path(environ.get("PWD") or "/"),
    )
