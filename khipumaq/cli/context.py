"""Makes a command's context: who runs it, and the progress bar."""

import os
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import TYPE_CHECKING, TextIO

import click

from khipumaq.app.context import Context, command_caller
from khipumaq.progress import Progress

if TYPE_CHECKING:
    import rich.progress

_REDRAW_SECONDS = 0.1

_INCLUDED = "khipumaq.include_local_only"

local_only_option = click.option(
    "--include-local-only",
    is_flag=True,
    expose_value=False,
    callback=lambda parsed, _, value: parsed.meta.update({_INCLUDED: value}),
    help="Show private projects even when the output goes to a pipe or an agent.",
)


class ProgressBar(Progress):
    def __init__(self) -> None:
        self._title, self._in_bytes = "", False
        self._display: rich.progress.Progress | None = None
        self._drawn = 0.0

    def stage(self, title: str, in_bytes: bool = False) -> None:
        self.end()
        self._title, self._in_bytes = title, in_bytes

    def waiting(self) -> None:
        self.end()
        click.echo("Waiting for another sweep or push to finish…", err=True)

    def start(self, total: int) -> None:
        self.end()
        if not total:
            return
        from rich import console, progress

        amount = progress.DownloadColumn() if self._in_bytes else progress.TaskProgressColumn()
        self._display = progress.Progress(
            self._title,
            progress.BarColumn(),
            amount,
            progress.TimeRemainingColumn(),
            console=console.Console(stderr=True),
            transient=True,
            # Redrawing by itself takes a thread, and the sweep forks.
            auto_refresh=False,
            redirect_stdout=False,
            redirect_stderr=False,
        )
        self._task = self._display.add_task(self._title, total=total)
        self._display.start()

    def advance(self, amount: int) -> None:
        if self._display:
            self._display.advance(self._task, amount)
            if time.monotonic() - self._drawn > _REDRAW_SECONDS:
                self._drawn = time.monotonic()
                self._display.refresh()

    def end(self) -> None:
        if self._display:
            self._display.stop()
        self._display = None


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
