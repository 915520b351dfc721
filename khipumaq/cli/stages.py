"""Progress of work that has several stages, or stops to ask: one bar after another."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

from khipumaq.cli.progress import progress_bar
from khipumaq.ingest.job import Progress


class Stages(Progress):
    def __init__(self, title: str) -> None:
        self._title, self._stack, self._bar = title, ExitStack(), Progress()

    def waiting(self) -> None:
        with progress_bar(self._title, in_bytes=False) as bar:
            bar.waiting()

    def start(self, total: int) -> None:
        self.end()
        self._bar = self._stack.enter_context(progress_bar(self._title, in_bytes=False))
        self._bar.start(total)

    def advance(self, amount: int) -> None:
        self._bar.advance(amount)

    def end(self) -> None:
        self._stack.close()
        self._bar = Progress()


@contextmanager
def stages(title: str) -> Iterator[Stages]:
    progress = Stages(title)
    try:
        yield progress
    finally:
        progress.end()
