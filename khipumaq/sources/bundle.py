"""Sources that cannot be followed by a byte offset.

A bundle holds several sessions, or is changed in place. Each of its sessions gets a chain of its
own, to which only the records that it lacks are added.
"""

import hashlib
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import NamedTuple

from khipumaq.sources.fields import Json
from khipumaq.sources.source import Source, Workplace


class BundleError(Exception):
    """The rest of a bundle cannot be read. The message says why."""


class RawRecord(NamedTuple):
    """A record, not yet redacted."""

    # The same for as long as the record says the same: see `mark_of`.
    mark: int
    line: int
    record: Json
    problem: str = ""
    # Set where the session's transcript, if it is stored up to this time, has the record too.
    ts: str = ""


class Strand(NamedTuple):
    """One session of a bundle, or one subagent."""

    id: str
    # Changes when the entries do, which are not asked for otherwise.
    version: int
    place: Workplace
    entries: Callable[[], Iterable[RawRecord]]


class Opened(NamedTuple):
    """What ingest lends to a bundle for one reading."""

    path: Path
    # The file's JSON records with their line numbers. What is no record is reported.
    records: Callable[[], Iterator[tuple[int, Json]]]
    # Reports a line that belongs to no session.
    report: Callable[[int, str], None]
    # On the Windows side of WSL, where locks do not reach.
    is_foreign: bool


class Bundle(Source):
    # Bundles of one family hold the same sessions in different forms, and share their chains.
    family: str

    def strands(self, file: Opened) -> Iterator[Strand]:
        """Raises BundleError or OSError."""
        raise NotImplementedError

    def completed(self, path: Path, record: Json) -> Json:
        """The record with what its client put into other files."""
        return record

    def twin(self, record: Json) -> str:
        """For a record that names no session: the `twin` of the episode that would hold it."""
        return ""


def mark_of(*parts: object) -> int:
    digest = hashlib.blake2b(repr(parts).encode(), digest_size=8).digest()
    return int.from_bytes(digest, signed=True)
