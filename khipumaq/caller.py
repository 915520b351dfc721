"""Who is asking: a person in a shell, an agent's connection, a hook or the page."""

from dataclasses import dataclass
from pathlib import Path

SHELL = "shell"


@dataclass(frozen=True)
class Caller:
    """Who is asking.

    The default caller is unknown: it is in no project, and is shown no local-only text.
    """

    # Where the caller runs. In a local-only folder it may see local-only text.
    folder: Path | None = None
    # The sessions whose transcripts the answer will be written to, as their clients name them.
    session_ids: tuple[str, ...] = ()
    # A person reads the answer in a terminal, or has asked for local-only text by name.
    is_trusted: bool = False
    # A client's variables show that an agent runs the command.
    is_agent: bool = False
    # The folder whose repository, notes and claims a question is about.
    project_folder: Path = Path("/")
    client: str = SHELL
    # Made up by the MCP server for its one connection. A person's shell has none.
    connection: str = ""
    # Why an agent needs an answer on a subject that another has claimed.
    override_reason: str = ""


UNKNOWN = Caller()
# For code that shows only numbers and the state of the fleet.
TRUSTED = Caller(is_trusted=True)
