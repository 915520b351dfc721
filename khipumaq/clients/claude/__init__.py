"""Claude Code, of every generation."""

import re
from collections.abc import Mapping
from contextlib import suppress
from typing import TYPE_CHECKING

from khipumaq.clients.client import Client, Resuming
from khipumaq.system.paths import Dirs

if TYPE_CHECKING:
    from khipumaq.clients.restoring.work import ClientWriter, RestoreJob
    from khipumaq.clients.source import Source
    from khipumaq.clients.wiring.setup import Target


def _sources() -> list["Source"]:
    from khipumaq.clients.claude.files import ClaudeCode, ClaudeHistory

    return [ClaudeCode(), ClaudeHistory()]


def _targets() -> list["Target"]:
    from khipumaq.clients.claude.wiring import ON_WINDOWS, TARGET

    return [TARGET, ON_WINDOWS]


def _writer(work: "RestoreJob") -> "ClientWriter":
    from khipumaq.clients.claude.restore import ClaudeWriter

    return ClaudeWriter(work)


def _asking_session(meta: Mapping[str, object], dirs: Dirs) -> str:
    started_as = dirs.environ.get("CLAUDE_CODE_SESSION_ID", "")
    if "claudecode/toolUseId" not in meta or not re.fullmatch(r"[0-9a-fA-F-]{36}", started_as):
        return ""
    folder = dirs.variable("CLAUDE_CONFIG_DIR") or dirs.home / ".claude"
    with suppress(OSError):
        for transcript in folder.glob(f"projects/*/{started_as}.jsonl"):
            # After /clear the variable still names the session before, and another file is newer.
            latest = max(transcript.parent.glob("*.jsonl"), key=lambda file: file.stat().st_mtime)
            return started_as if latest == transcript else ""
    return ""


CLIENT = Client(
    name="claude-code",
    sources=_sources,
    targets=_targets,
    resuming=Resuming("claude-code", "claude --resume", _writer),
    folder_variable="CLAUDE_CONFIG_DIR",
    profile_word="claude",
    session_variable="CLAUDE_CODE_SESSION_ID",
    agent_variable="CLAUDECODE",
    transcript_pattern="projects/*/{}.jsonl",
    asking_session=_asking_session,
)
