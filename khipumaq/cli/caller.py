"""Who runs a command, which decides whether it may print local-only text."""

import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import TextIO

import click

from khipumaq.app.context import Context, command_caller
from khipumaq.cli.progress import ProgressBar
from khipumaq.progress import Progress

_INCLUDED = "khipumaq.include_local_only"

local_only_option = click.option(
    "--include-local-only",
    is_flag=True,
    expose_value=False,
    callback=lambda parsed, _, value: parsed.meta.update({_INCLUDED: value}),
    help="Show local-only projects, though the output is no terminal.",
)


def context(output: TextIO | None = None) -> Context:
    """Make the context of this command. `output` is where its text goes, if not standard output."""
    parsed, output = click.get_current_context(silent=True), output or sys.stdout
    has_asked = bool(parsed and parsed.meta.get(_INCLUDED))
    caller = command_caller(os.environ, bool(output and output.isatty()), has_asked)
    return Context(dict(os.environ), caller)


@contextmanager
def with_progress() -> Iterator[Context]:
    """Make the context of a command that takes long. A terminal shows its progress as a bar."""
    progress = ProgressBar() if sys.stderr.isatty() else Progress()
    try:
        yield replace(context(), progress=progress)
    finally:
        progress.end()
