"""Finds where a running session began."""

import json
import re
from collections.abc import Iterator
from contextlib import suppress
from itertools import islice
from pathlib import Path

from khipumaq.clients.table import CLIENTS, main_source
from khipumaq.system.paths import Dirs

_RECORDS_SEARCHED = 100


def starting_folder(session_id: str, dirs: Dirs) -> Path | None:
    """Return the folder in which a session began, from its transcript, which may not be
    stored yet.
    """
    if not re.fullmatch(r"[\w-]{1,100}", session_id, re.ASCII):
        return None
    for client in (each for each in CLIENTS.values() if each.transcript_pattern):
        source, pattern = main_source(client.name), client.transcript_pattern
        files = (f for root in source.roots(dirs) for f in root.glob(pattern.format(session_id)))
        for file in files:
            for record in _first_records(file):
                if (place := source.starting_place(file, record)) and place.cwd:
                    return Path(place.cwd)
    return None


def _first_records(file: Path) -> Iterator[dict[str, object]]:
    with suppress(OSError), file.open("rb") as lines:
        for line in islice(lines, _RECORDS_SEARCHED):
            with suppress(ValueError, RecursionError):
                if isinstance(record := json.loads(line), dict):
                    yield record
