"""The event log: identifiers, counts and keyed digests, never query text or content."""

import hashlib
import hmac
import json
import os
import re
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from khipumaq import times
from khipumaq.system.files import locked, open_private, random_once, replace_private

MAX_RECORD_BYTES = 8192
ROTATE_AT_BYTES = 5 * 2**20
OLD_FILES_KEPT = 3


@dataclass(frozen=True)
class EventLog:
    """Appends to the event log. A failure to write never fails the work that it describes."""

    path: Path

    def searched(
        self, query: str, scope: str, since: str, until: str, total: int, keys: Sequence[str]
    ) -> None:
        with suppress(OSError):
            secret = random_once(self.path.with_name("event-key"), 32)
            self._append(
                "search.completed",
                query_hmac=hmac.new(secret, query.encode(), "sha256").hexdigest(),
                scope=scope,
                since=since or None,
                until=until or None,
                total=total,
                returned=len(keys),
                keys_sha256=hashlib.sha256("\n".join(keys).encode()).hexdigest(),
            )

    def recalled(self, key: str, found: bool = False) -> None:
        # What was given as a key may be any text.
        is_key = found or re.fullmatch(r"[0-9a-f-]{1,80}", key)
        self._append("recall.completed", key=key if is_key else None, found=found)

    def ingested(self, kind: str, label: str, host: str, source_file: str, count: int) -> None:
        self._append(
            "ingest.completed",
            kind=kind,
            label=label,
            host=host,
            source_file=source_file,
            count=count,
        )

    def drop(self, is_unwanted: Callable[[str], bool]) -> None:
        """Take lines out, of the old files too. Unlike the rest, this raises OSError."""
        if self.path.parent.is_dir():
            with locked(self._beside("lock")):
                for path in (self.path, *map(self._beside, range(1, OLD_FILES_KEPT + 1))):
                    drop_lines(path, is_unwanted)

    def _append(self, event: str, **fields: object) -> None:
        record = {"ts": times.stamp(times.now()), "event": event, **fields}
        line = json.dumps(record, sort_keys=True, separators=(",", ":")).encode() + b"\n"
        if len(line) > MAX_RECORD_BYTES:
            return
        with suppress(OSError), locked(self._beside("lock")):
            if self.path.is_file() and self.path.stat().st_size >= ROTATE_AT_BYTES:
                self._rotate()
            with open(open_private(self.path, os.O_WRONLY | os.O_APPEND), "ab") as log:
                log.write(line)

    def _rotate(self) -> None:
        for number in range(OLD_FILES_KEPT - 1, 0, -1):
            with suppress(FileNotFoundError):
                self._beside(number).replace(self._beside(number + 1))
        self.path.replace(self._beside(1))

    def _beside(self, suffix: int | str) -> Path:
        return self.path.with_name(f"{self.path.name}.{suffix}")


def drop_lines(path: Path, is_unwanted: Callable[[str], bool]) -> None:
    if path.is_file():
        lines = path.read_bytes().splitlines(keepends=True)
        kept = [line for line in lines if not is_unwanted(line.decode(errors="replace"))]
        if kept != lines:
            replace_private(path.resolve(), b"".join(kept))
