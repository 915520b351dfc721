"""Shell lines for a person to paste. Nothing that the store holds can add a word to one."""

import shlex
from collections.abc import Mapping

from khipumaq.config import Places
from khipumaq.patterns import regex

# The client that goes on with each client's sessions. A Cowork task is a Claude Code transcript.
RESUMED_BY = {"claude-code": "claude-code", "cowork": "claude-code", "codex": "codex"}
_PROGRAMS = {
    "claude-code": ("CLAUDE_CONFIG_DIR", "claude --resume"),
    "codex": ("CODEX_HOME", "codex resume"),
}
_PLAIN_NAME = regex(r"[A-Za-z0-9_][A-Za-z0-9_.-]{0,199}")


def is_plain(name: str) -> bool:
    """Whether it can be a file's name and a command's argument as it stands."""
    return _PLAIN_NAME.fullmatch(name) is not None


def restore_command(client: str, session_id: str) -> str | None:
    """What brings the session back on any machine, or None if nothing does."""
    can_be = client in RESUMED_BY and is_plain(session_id)
    return f"khipumaq restore {session_id}" if can_be else None


def resume_command(
    client: str,
    session_id: str,
    folder: str = "",
    environ: Mapping[str, str] | None = None,
    is_archived: bool = False,
) -> str | None:
    """What resumes a session whose files are in place, or None if no client does.

    If `environ` moves the client's files, so does the command: it may be run in another shell.
    """
    if not restore_command(client, session_id):
        return None
    variable, program = _PROGRAMS[RESUMED_BY[client]]
    moved = str(Places(environ or {}).variable(variable) or "")
    setting = f"{variable}={shlex.quote(moved)} " if is_safe_to_paste(moved) else ""
    steps = [f"cd {shlex.quote(folder)}"] if is_safe_to_paste(folder) else []
    if is_archived:
        steps.append(f"{setting}codex unarchive {session_id}")
    return " && ".join([*steps, f"{setting}{program} {session_id}"])


def is_safe_to_paste(folder: str) -> bool:
    # Quotes do not stop a terminal from obeying a control character, and fish reads a backslash
    # inside them as an escape.
    is_visible = all(c.isprintable() or c in "\xa0\u200c\u200d\u202f\u3000" for c in folder)
    return folder.startswith("/") and is_visible and "\\" not in folder
