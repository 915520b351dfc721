"""The caller's folder: which project it is, and what the settings say about it."""

import os
from functools import cached_property
from pathlib import Path

from khipumaq.caller import Caller
from khipumaq.clients.projects import branch_at, git_folder_of, identify, possible_checkouts
from khipumaq.config import Settings
from khipumaq.model import Origin, Place
from khipumaq.privacy import Privacy
from khipumaq.redaction import Redactor
from khipumaq.search.projects import Project
from khipumaq.system.machine import Machine
from khipumaq.text import encodable, one_line, printable

_MAX_NAME = 100


class Checkout:
    """The caller's folder, as the settings see it."""

    def __init__(
        self,
        caller: Caller,
        machine: Machine,
        settings: Settings,
        privacy: Privacy,
        redactor: Redactor,
        private_places: tuple[Place, ...] = (),
    ) -> None:
        """Take `private_places`, those that keep the caller's session here or from the team."""
        self.caller, self.machine, self.settings = caller, machine, settings
        self.privacy, self.redactor, self._private_places = privacy, redactor, private_places
        self.folder = folder = caller.project_folder
        home = settings.dirs.home
        self._found = identify(str(folder), "", home)
        checkout = _checkout(folder, home)
        self.is_repository = checkout is not None
        # The top of this worktree, which the paths of claims and citations start from.
        self.top = checkout or folder
        # Desktop clients start their servers in the home folder or above.
        self.is_outside_projects = not checkout and folder in (home, *home.parents)
        name, repository = map(self.redacted, (self._found.name, self._found.repository))
        self.project = Project(one_line(name, _MAX_NAME), repository)
        self.is_excluded = privacy.is_excluded_folder(folder)

    @classmethod
    def at(cls, folder: Path, settings: Settings) -> "Checkout":
        """Describe a folder for work that has no caller, and stores nothing."""
        caller, machine = Caller(project_folder=folder), Machine("", "")
        return cls(caller, machine, settings, Privacy(settings), Redactor(settings))

    def is_of(self, project: Project) -> bool:
        """Whether this is a checkout of that project."""
        return project.same_as(self.project, self.settings.joins)

    def redacted(self, text: str) -> str:
        return self.redactor.text(encodable(text))

    def cleaned(self, text: str) -> str:
        """Return what someone typed, as it may be stored."""
        return printable(self.redacted(text)).strip()

    @cached_property
    def origin(self) -> Origin:
        """The origin of a note or a claim that is written from here."""
        root = self._found.root
        return Origin(
            client=self.caller.client,
            person=self.settings.person,
            host=self.machine.host,
            machine_id=self.machine.machine_id,
            source_file="",
            project=self.redacted(self.project.name),
            repository=self.redacted(self.project.repository),
            cwd=self.redacted(str(self.folder)),
            checkout="" if self.folder.is_relative_to(root) else self.redacted(root),
        ).with_places(earlier=self._private_places)

    @cached_property
    def is_private(self) -> bool:
        """Whether nothing of this project may reach the fleet store."""
        return self.privacy.is_local_only_folder(self.folder)

    @property
    def writes_privately(self) -> bool:
        """Whether what the caller writes stays on this machine, as it may tell of private text."""
        return self.is_private or any(map(self.privacy.keeps_here, self._private_places))

    @cached_property
    def git_folder(self) -> Path:
        """This worktree's own git folder."""
        return git_folder_of(self.top / ".git")

    @property
    def branch(self) -> str:
        return one_line(self.cleaned(branch_at(self.top, self.settings.dirs.home)), _MAX_NAME)


def _checkout(folder: Path, home: Path) -> Path | None:
    for above in possible_checkouts(folder, home):
        if os.path.exists(above / ".git"):
            return above
    return None
