"""The transcripts that a hook or `khipumaq ingest` names."""

import os
from contextlib import suppress
from itertools import islice
from pathlib import Path

from khipumaq.clients.claude.files import session_files
from khipumaq.clients.claude_desktop.files import TASKS_FOLDER
from khipumaq.clients.codex.files import ROLLOUT, rollouts
from khipumaq.clients.cursor.files import TRANSCRIPTS_FOLDER
from khipumaq.clients.fields import embedded_json, text
from khipumaq.clients.lines import peek_records
from khipumaq.clients.table import main_source, source_for
from khipumaq.errors import UsageError
from khipumaq.ingest.job import Found
from khipumaq.system.paths import Dirs
from khipumaq.text import decode_unicode


class OtherFormatError(UsageError):
    """A file that only a sweep reads."""


def from_hook(payload: bytes, *fields: str) -> Path:
    """Return the path in the first of these fields that a hook's JSON has."""
    given = embedded_json(decode_unicode(payload))
    for name in fields:
        if path := text(given.get(name)):
            return Path(path)
    raise UsageError("Give PATH, or on standard input a hook's JSON with `transcript_path`.")


def session_of_hook(client: str, path: str) -> Found:
    """Find the files of the session whose transcript a hook names. It may have none yet."""
    found = Found()
    if not os.path.exists(path):
        return found
    if client == "codex":
        return codex_rollout(Path(path))
    if client == "claude-code":
        # A plug-in of OpenCode runs Claude Code's hooks too. The next sweep has its session.
        with suppress(OtherFormatError):
            return claude_session(Path(path))
        return found
    found.add(client, main_source(client).session_files(_existing(Path(path)), found.on_error))
    return found


def claude_session(path: Path) -> Found:
    path, found = _existing(path), Found()
    _refuse_other_formats("claude-code", path)
    if ROLLOUT.fullmatch(path.name) or _has_field(path, "payload"):
        raise UsageError(f"{path} is a Codex rollout. Run `khipumaq ingest codex` on it.")
    client = "cowork" if TASKS_FOLDER in path.parts else "claude-code"
    found.add(client, session_files(path, found.on_error))
    return found


def codex_rollout(path: Path) -> Found:
    path, found = _existing(path), Found()
    _refuse_other_formats("codex", path)
    if _has_field(path, "sessionId"):
        raise UsageError(f"{path} is Claude Code's. Run `khipumaq ingest claude-session` on it.")
    found.add("codex", [path])
    return found


def codex_rollouts(root: Path | None, dirs: Dirs) -> Found:
    found, source = Found(), main_source("codex")
    if root:
        found.add("codex", rollouts(root.absolute(), found.on_error))
    else:
        for home in source.roots(dirs):
            found.add("codex", source.find(home, found.on_error))
    return found


def _refuse_other_formats(client: str, path: Path) -> None:
    formats = {
        "a prompt history": source_for(client, path) is not main_source(client),
        "OpenCode's": path.match("ses_*.json*") or path.match("opencode*.db"),
        "Gemini CLI's": _has_field(path, "projectHash"),
        "Copilot CLI's": "session-state" in path.parts[-3:],
        "Pi's": path.match("*-*-*T*Z_*.jsonl") or path.match("*-*-*T*Z_*/*.jsonl"),
        "Cursor's": TRANSCRIPTS_FOLDER in path.parts,
    }
    for name, fits in formats.items():
        if fits:
            raise OtherFormatError(f"{path} is {name}. Run `khipumaq sweep`, which reads it.")


def _has_field(path: Path, name: str) -> bool:
    # The wrong parser would find nothing, and the file would then count as read.
    return any(name in record for record in islice(peek_records(path, main_source("codex")), 10))


def _existing(path: Path) -> Path:
    if not os.path.exists(path):
        raise UsageError(f"{path} does not exist. Give the path of a transcript.")
    if os.path.isdir(path):
        raise UsageError(f"{path} is a folder. Give one transcript, or run `khipumaq sweep`.")
    return Path(os.path.abspath(path))
