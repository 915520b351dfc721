"""Who runs a command, which decides whether it may print local-only text."""

import os
import sys
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, TextIO

import click

if TYPE_CHECKING:
    from khipumaq.search.caller import Caller

# Clients set these for the commands that their agents run, some of which get a terminal too.
_SESSION_VARIABLES = ("CLAUDE_CODE_SESSION_ID", "CODEX_THREAD_ID")
_AGENT_VARIABLES = (*_SESSION_VARIABLES, "CLAUDECODE", "GEMINI_CLI", "OPENCODE", "CURSOR_AGENT")
_INCLUDED = "khipumaq.include_local_only"

local_only_option = click.option(
    "--include-local-only",
    is_flag=True,
    expose_value=False,
    callback=lambda context, _, value: context.meta.update({_INCLUDED: value}),
    help="Show local-only projects, though the output is no terminal.",
)


def caller(output: TextIO | None = None) -> "Caller":
    """Who runs this command. `output` is where its text goes, if not to standard output."""
    from khipumaq.search.caller import Caller

    context, output = click.get_current_context(silent=True), output or sys.stdout
    is_person = bool(output and output.isatty()) and not any(map(os.environ.get, _AGENT_VARIABLES))
    folder = None
    # A worktree may have been removed.
    with suppress(FileNotFoundError):
        folder = Path.cwd()
    return Caller(
        folder,
        session_ids=tuple(filter(None, map(os.environ.get, _SESSION_VARIABLES))),
        is_trusted=is_person or bool(context and context.meta.get(_INCLUDED)),
    )
