"""Finds a text in the clients' own files, which khipumaq never changes."""

from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from khipumaq.config import Settings
from khipumaq.custody.needle import Needle
from khipumaq.ingest.discover import discover
from khipumaq.ingest.stream import UnreadableError, open_stream
from khipumaq.progress import Progress
from khipumaq.sources.source import Source, walk
from khipumaq.sources.table import ALL_SOURCES
from khipumaq.text import encodable

_DEPTH = 6


def files_holding(needle: Needle, settings: Settings, progress: Progress) -> list[str]:
    """Among the transcripts, stored or not, and the files that lie with them."""
    files = dict(_files(settings))
    progress.start(len(files))
    found = []
    for path, source in files.items():
        with suppress(OSError, UnreadableError), open_stream(path, source) as stream:
            blocks = (block.data for block in stream.blocks(lambda rest: True))
            if any(needle.is_in(data.decode(errors="replace")) for data in blocks):
                found.append(encodable(str(path)))
        progress.advance(1)
    return sorted(found)


def _files(settings: Settings) -> Iterator[tuple[Path, Source]]:
    for source in ALL_SOURCES:
        for root in (*source.roots(settings.places), *settings.roots.get(source.neighbour, ())):
            for folder in (root / name for name in source.folders):
                yield from ((path, source) for path in walk(folder, lambda *_: None, _DEPTH))
    for transcript in discover(settings).transcripts:
        yield transcript.path, transcript.source
        yield transcript.path.with_name(f"{transcript.path.name}-wal"), transcript.source
