"""The detached process that does what hooks and `install` have queued.

Each task imports what it needs inside `recorded`, so a damaged installation is on record too.
"""

import os
import signal
import sys
import time
from contextlib import suppress
from pathlib import Path

from khipumaq.errors import KhipumaqError
from khipumaq.spool import greeting, state_folder
from khipumaq.spool.failures import recorded
from khipumaq.spool.queue import DELIVER, EMBED, INGEST, SWEEP, WORKERS_LOCK

_SLOW_SECONDS = 3
_SLOW_PAUSE_SECONDS = 600


def main(queue: str) -> None:
    signal.signal(signal.SIGHUP, signal.SIG_IGN)
    # Whatever else the client had open.
    os.closerange(WORKERS_LOCK + 1, 1024)
    if queue == DELIVER.name:
        DELIVER.drain(WORKERS_LOCK, _deliver)
        return
    if queue == SWEEP.name:
        os.nice(10)
        SWEEP.drain(WORKERS_LOCK, _sweep)
    elif queue == EMBED.name:
        os.nice(19)
        EMBED.drain(WORKERS_LOCK, _embed)
    else:
        INGEST.drain(WORKERS_LOCK, _ingest)
    DELIVER.drain(DELIVER.claim(), _deliver)


def _ingest(items: list[str]) -> None:
    has_read = False
    for item in items:
        client, _, path = item.partition(":")
        if os.path.exists(path):
            with recorded(f"reading {path}"):
                _ingest_one(client, Path(path))
                DELIVER.add()
                has_read = True
    if has_read:
        _keep_up()


def _keep_up() -> None:
    with recorded("looking for fixes in what was read"):
        from khipumaq.config import load_settings
        from khipumaq.ingest.job import Progress
        from khipumaq.ingest.mending import mended
        from khipumaq.insight.upkeep import keep_up

        settings = load_settings(os.environ)
        mended(settings, Progress(), lambda: keep_up(settings))


def _embed(_: list[str]) -> None:
    with recorded("making vectors"):
        from khipumaq.config import load_settings
        from khipumaq.semantic.embedding import embed

        if (settings := load_settings(os.environ)).semantic and embed(settings):
            DELIVER.add()


def _ingest_one(client: str, path: Path) -> None:
    from khipumaq.config import load_settings
    from khipumaq.ingest import named
    from khipumaq.ingest.job import Job, Progress
    from khipumaq.ingest.machine import this_machine
    from khipumaq.ingest.sweep import ingest

    settings = load_settings(os.environ)
    if client == "codex":
        kind, found = "codex", named.codex_rollout(path)
    else:
        try:
            kind, found = "claude-session", named.claude_session(path)
        except named.OtherFormatError:
            # A plug-in of OpenCode runs Claude Code's hooks too. The next sweep has its session.
            return
    ingest(Job(settings, this_machine(settings.places), event_kind=kind), found, Progress())


def _sweep(_: list[str]) -> None:
    with recorded("the first sweep"):
        from khipumaq.config import load_settings
        from khipumaq.ingest.job import Job, Progress
        from khipumaq.ingest.machine import this_machine
        from khipumaq.ingest.sweep import sweep

        settings = load_settings(os.environ)
        sweep(Job(settings, this_machine(settings.places)), Progress())
        _keep_up()
    DELIVER.add()


def _deliver(_: list[str]) -> None:
    with recorded("sending to the fleet store"):
        from khipumaq.config import load_settings
        from khipumaq.ingest.job import Progress
        from khipumaq.ingest.machine import this_machine
        from khipumaq.ingest.mending import mended
        from khipumaq.ingest.push import push

        settings = load_settings(os.environ)
        machine = this_machine(settings.places)
        delivery = mended(settings, Progress(), lambda: push(settings, machine))
        # A laptop that is away from its database is no failure; the outbox waits.
        if delivery.needs_mending:
            raise KhipumaqError(delivery.failure)
    # Describing a store reads an index of every episode, which for a large one is too much to do
    # at every turn of every machine.
    with suppress(OSError):
        if abs(time.time() - _slow_mark().stat().st_mtime) < _SLOW_PAUSE_SECONDS:
            return
    refresh_greeting()


def _slow_mark() -> Path:
    return Path(state_folder(), "describing-is-slow")


def refresh_greeting() -> None:
    """Write what the next session will be told about the store."""
    with recorded("describing the store"):
        from khipumaq.config import load_settings
        from khipumaq.private import replace_private
        from khipumaq.search import Memory
        from khipumaq.server.sentence import sentence

        settings, began = load_settings(os.environ), time.monotonic()
        text = sentence(Memory(settings.places), settings.person)
        if time.monotonic() - began > _SLOW_SECONDS:
            _slow_mark().touch(0o600)
        replace_private(Path(greeting.file()), text.encode())


if __name__ == "__main__":
    with recorded("the background process"):
        main(sys.argv[1])
