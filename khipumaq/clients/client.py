"""What a client's folder tells the rest of khipumaq."""

from collections.abc import Callable, Mapping, Sequence
from typing import TYPE_CHECKING

from msgspec import Struct

from khipumaq.system.paths import Dirs

if TYPE_CHECKING:
    from khipumaq.clients.restoring.work import ClientWriter, RestoreJob
    from khipumaq.clients.source import Source
    from khipumaq.clients.wiring.setup import Target


class Resuming(Struct, frozen=True):
    """How a client takes up a session that was restored."""

    # The client that goes on with it, and its command line up to the session's id.
    client: str
    command: str
    writer: Callable[["RestoreJob"], "ClientWriter"]


class Client(Struct, frozen=True):
    """One client. Its functions import its other modules, so that listing the clients is cheap."""

    name: str
    # Its formats, the main one first.
    sources: Callable[[], Sequence["Source"]]
    # Its settings that `install` edits.
    targets: Callable[[], Sequence["Target"]]
    resuming: Resuming | None = None
    # What the person should know before resuming one of its sessions.
    resume_caveat: str = ""
    # Whether a fork keeps its parent's times and does not name that parent.
    has_unnamed_forks: bool = False
    # The variable that moves its folder, which the timer must be given too.
    folder_variable: str = ""
    # The word that people have in the name of a second such folder, as in `~/.claude-work`.
    profile_word: str = ""
    # The variables that it sets for its agent's commands: with the session's id, or with anything.
    session_variable: str = ""
    agent_variable: str = ""
    # Where it keeps the transcript of the session `{}`, below one of its roots.
    transcript_pattern: str = ""
    # What it calls itself to an MCP server, if not by its name.
    mcp_name: str = ""
    # Given the metadata of an MCP call, the session that makes it. Empty unless that is certain.
    asking_session: Callable[[Mapping[str, object], Dirs], str] = lambda meta, dirs: ""
