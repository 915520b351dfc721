"""A progress bar on standard error, where that is a terminal."""

import time
from typing import TYPE_CHECKING

import click

from khipumaq.progress import Progress

if TYPE_CHECKING:
    import rich.progress

_REDRAW_SECONDS = 0.1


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
