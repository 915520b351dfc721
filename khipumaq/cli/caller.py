"""Who runs a command, which decides whether it may print local-only text."""

import os
import sys
from typing import TYPE_CHECKING, TextIO

import click

if TYPE_CHECKING:
    from khipumaq.search.caller import Caller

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
    from khipumaq.search.caller import command_caller

    context, output = click.get_current_context(silent=True), output or sys.stdout
    has_asked = bool(context and context.meta.get(_INCLUDED))
    return command_caller(os.environ, bool(output and output.isatty()), has_asked)
