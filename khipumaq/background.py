"""The detached process that does what hooks and `install` have queued.

Each task imports the app inside `recorded`, so a damaged installation is on record too.
"""

import os
import signal
import sys
from typing import TYPE_CHECKING

from khipumaq.errors import KhipumaqError
from khipumaq.progress import Progress
from khipumaq.system.spool import EMBED, INGEST, SWEEP, UPLOAD, WORKERS_LOCK, recorded

if TYPE_CHECKING:
    from khipumaq.app.context import Context


def main(queue: str) -> None:
    signal.signal(signal.SIGHUP, signal.SIG_IGN)
    # Whatever else the client had open.
    os.closerange(WORKERS_LOCK + 1, 1024)
    if queue == UPLOAD.name:
        UPLOAD.drain(WORKERS_LOCK, _upload)
        return
    if queue == SWEEP.name:
        SWEEP.drain(WORKERS_LOCK, _sweep)
    elif queue == EMBED.name:
        os.nice(19)
        EMBED.drain(WORKERS_LOCK, _embed)
    else:
        INGEST.drain(WORKERS_LOCK, _ingest)
    UPLOAD.drain(UPLOAD.claim(), _upload)


def _context() -> "Context":
    from khipumaq.app.context import Context

    return Context(os.environ)


def _ingest(items: list[str]) -> None:
    has_read = False
    for item in items:
        client, _, path = item.partition(":")
        if os.path.exists(path):
            with recorded(f"reading {path}"):
                _read(client, path)
                has_read = True
    if has_read:
        _follow_up()


def _read(client: str, path: str) -> None:
    from khipumaq.app.ingesting import read_files
    from khipumaq.ingest.job import Job
    from khipumaq.ingest.named import session_of_hook
    from khipumaq.system.upkeep import note_hook

    context, found = _context(), session_of_hook(client, path)
    # The event log knows Claude Code's hook by the name of its `ingest` command.
    kind = "claude-session" if client == "claude-code" else client
    if found.transcripts:
        read_files(context, Job(context.settings, context.machine, event_kind=kind), found)
    note_hook(context.dirs)


class _GivingWay(Progress):
    """Lowers a sweep's priority, once the person has something to search."""

    def unhurried(self) -> None:
        os.nice(10)


def _sweep(_: list[str]) -> None:
    with recorded("a sweep in the background"):
        from dataclasses import replace

        from khipumaq.app.ingesting import read_everything

        read_everything(replace(_context(), progress=_GivingWay()), newest_first=True)
        _follow_up()
    # Also after a failure, which the brief then tells of.
    UPLOAD.add()


def _follow_up() -> None:
    with recorded("looking for fixes in what was read"):
        from khipumaq.app.ingesting import after_ingest

        after_ingest(_context(), later=True)


def _embed(_: list[str]) -> None:
    with recorded("making vectors"):
        from khipumaq.semantic.embedding import embed

        if (settings := _context().settings).semantic and embed(settings):
            UPLOAD.add()


def _upload(_: list[str]) -> None:
    with recorded("sending to the fleet store"):
        from khipumaq.app.briefing import upload_and_prepare

        # A laptop that is away from its database is no failure; the outbox waits.
        if (pushed := upload_and_prepare(_context(), is_awaited=False)).needs_repair:
            raise KhipumaqError(pushed.failure)


if __name__ == "__main__":
    with recorded("the background process"):
        main(sys.argv[1])
