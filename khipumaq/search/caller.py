"""Who an answer goes to, which decides whether it may hold local-only text."""

import json
import re
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

from khipumaq.config import Places

# Where each client that names its session keeps the transcript, below one of its roots.
_TRANSCRIPTS = {
    "claude-code": "projects/*/{}.jsonl",
    "codex": "sessions/*/*/*/rollout-*-{}.jsonl",
}
_RECORDS_SEARCHED = 100
# Clients set these for the commands that their agents run, some of which get a terminal too.
_SESSION_VARIABLES = ("CLAUDE_CODE_SESSION_ID", "CODEX_THREAD_ID")
_AGENT_VARIABLES = (*_SESSION_VARIABLES, "CLAUDECODE", "GEMINI_CLI", "OPENCODE", "CURSOR_AGENT")


@dataclass(frozen=True)
class Caller:
    """One of which nothing is known gets no local-only text."""

    folder: Path | None = None
    # The sessions whose transcripts the answer will be written to, as their clients name them.
    session_ids: tuple[str, ...] = ()
    # A person reads the answer in a terminal, or has asked for local-only text by name.
    is_trusted: bool = False
    # A client's variables show that an agent runs the command.
    is_agent: bool = False


UNKNOWN = Caller()
# For code that shows only numbers and the state of the fleet.
TRUSTED = Caller(is_trusted=True)


def command_caller(
    environ: Mapping[str, str], has_terminal: bool = False, has_asked: bool = False
) -> Caller:
    """Say who runs this process. `has_asked` is for one who asked for local-only text by name."""
    is_agent, folder = any(map(environ.get, _AGENT_VARIABLES)), None
    # A worktree may have been removed.
    with suppress(FileNotFoundError):
        folder = Path.cwd()
    session_ids = tuple(filter(None, map(environ.get, _SESSION_VARIABLES)))
    return Caller(folder, session_ids, has_asked or (has_terminal and not is_agent), is_agent)


def starting_folder(session_id: str, places: Places) -> Path | None:
    """The folder in which a session began, from its transcript, which may not be stored yet."""
    from khipumaq.sources.table import SOURCES

    if not re.fullmatch(r"[\w-]{1,100}", session_id, re.ASCII):
        return None
    for client, pattern in _TRANSCRIPTS.items():
        source = SOURCES[client]
        files = (f for root in source.roots(places) for f in root.glob(pattern.format(session_id)))
        for file in files:
            for record in _first_records(file):
                if (place := source.workplace(file, record)) and place.cwd:
                    return Path(place.cwd)
    return None


def _first_records(file: Path) -> Iterator[dict[str, object]]:
    with suppress(OSError), file.open("rb") as lines:
        for line in islice(lines, _RECORDS_SEARCHED):
            with suppress(ValueError, RecursionError):
                if isinstance(record := json.loads(line), dict):
                    yield record
