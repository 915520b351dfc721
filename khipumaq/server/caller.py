"""Who a call comes from: which client, and which session where the client tells."""

import re
from collections.abc import Mapping
from contextlib import suppress

from khipumaq.config import Places
from khipumaq.sources.codex.keys import UUID

_CLIENTS = {"codex-mcp-client": "codex", "gemini-cli-mcp-client": "gemini"}


def client_name(given: object) -> str:
    """It is only shown: a claim belongs to the connection, whatever that calls itself."""
    is_plain = isinstance(given, str) and re.fullmatch(r"\w[\w.-]{0,39}", given, re.ASCII)
    return _CLIENTS.get(str(given), str(given)) if is_plain else "agent"


def asking_session(meta: Mapping[str, object], places: Places) -> str:
    """Empty if it is not known for sure, since leaving out another session would hide it."""
    if isinstance(named := meta.get("sessionId") or meta.get("threadId"), str):
        return named
    started_as = places.environ.get("CLAUDE_CODE_SESSION_ID", "")
    if "claudecode/toolUseId" not in meta or not UUID.fullmatch(started_as):
        return ""
    folder = places.variable("CLAUDE_CONFIG_DIR") or places.home / ".claude"
    with suppress(OSError):
        for transcript in folder.glob(f"projects/*/{started_as}.jsonl"):
            # After /clear the variable still names the session before, and another file is newer.
            latest = max(transcript.parent.glob("*.jsonl"), key=lambda file: file.stat().st_mtime)
            return started_as if latest == transcript else ""
    return ""
