"""Who an answer goes to, which decides whether it may hold local-only text."""

import json
import re
from collections.abc import Iterator
from contextlib import suppress
from itertools import islice
from pathlib import Path

from khipumaq.config import Places

# Where each client that names its session keeps the transcript, below one of its roots.
_TRANSCRIPTS = {
    "claude-code": "projects/*/{}.jsonl",
    "codex": "sessions/*/*/*/rollout-*-{}.jsonl",
}
_RECORDS_SEARCHED = 100


def starting_folder(session_id: str, places: Places) -> Path | None:
    """The folder in which a session began, from its transcript, which may not be stored yet."""
    from khipumaq.sources.table import SOURCES

    if not re.fullmatch(r"[\w-]{1,100}", session_id, re.ASCII):
        return None
    for client, pattern in _TRANSCRIPTS.items():
        source = SOURCES[client]
        files = (f for root in source.roots(places) for f in root.glob(pattern.format(session_id)))
        for file in files:
            for record in _first_records(file):
                if (place := source.workplace(file, record)) and place.cwd:
                    return Path(place.cwd)
    return None


def _first_records(file: Path) -> Iterator[dict[str, object]]:
    with suppress(OSError), file.open("rb") as lines:
        for line in islice(lines, _RECORDS_SEARCHED):
            with suppress(ValueError, RecursionError):
                if isinstance(record := json.loads(line), dict):
                    yield record
