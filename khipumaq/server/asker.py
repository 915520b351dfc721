"""Which session a tool call comes from, where its client tells."""

from collections.abc import Mapping
from contextlib import suppress

from khipumaq.config import Places
from khipumaq.sources.codex.keys import UUID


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
