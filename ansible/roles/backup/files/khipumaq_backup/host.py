"""The files and programs of the database host."""

from __future__ import annotations

import os
import shutil
import subprocess
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from http.client import HTTPException
from pathlib import Path

SERVER_FILE = Path("/etc/khipumaq/server.json")
# While this exists, the role `arangodb` lets no login in.
RESTORING = Path("/etc/khipumaq/restoring")
CONFIG = Path("/etc/khipumaq/backup")
STATE = Path("/var/lib/khipumaq-backup")
KHIPUMAQ = "/opt/khipumaq/bin/khipumaq"
DUMP = STATE / "dump"
START_SECONDS = 600


class BackupError(Exception):
    pass


EXPECTED = (BackupError, OSError, HTTPException)


def run(command: Sequence[object], what: str, environment: Mapping[str, str] | None = None) -> str:
    """Returns what the command printed. Secrets go in `environment`, never in `command`."""
    ended = subprocess.run(
        list(map(str, command)),
        env={**os.environ, **(environment or {})},
        stdin=subprocess.DEVNULL,
        capture_output=True,
        errors="replace",
    )
    if ended.returncode:
        said = " ".join((ended.stderr.strip() or ended.stdout).split())
        raise BackupError(f"{what} failed: {said[-600:]}")
    return ended.stdout


def wait_until(condition: Callable[[], object], failure: str) -> None:
    deadline = time.monotonic() + START_SECONDS
    while not condition():
        if time.monotonic() > deadline:
            raise BackupError(failure)
        time.sleep(0.5)


@contextmanager
def scratch(folder: Path) -> Iterator[Path]:
    """A folder that is gone before and afterwards: a dump is not encrypted."""
    shutil.rmtree(folder, ignore_errors=True)
    try:
        yield folder
    finally:
        shutil.rmtree(folder, ignore_errors=True)
