"""Reads the JSON files that OpenCode wrote before 1.2: one for each session, message and part."""

import os
from collections.abc import Iterator
from contextlib import suppress
from functools import partial
from pathlib import Path

from khipumaq.sources.bundle import BundleError, Opened, RawRecord, Strand, mark_of
from khipumaq.sources.fields import identifier, mapping, text
from khipumaq.sources.opencode.rows import Header, Row, ancestry, entries, oversized_row, read_row
from khipumaq.sources.source import DOCUMENT_LIMIT, Workplace, children, read_whole_file
from khipumaq.times import read_time


def stats(path: Path) -> list[os.stat_result]:
    """A session changes at its end: by a new message, or in its latest one."""
    found, folder = [path.stat()], _storage(path) / "message" / path.stem
    with suppress(OSError, ValueError):
        found.append(folder.stat())
        latest = folder / max(os.listdir(folder))
        found.append(latest.stat())
        found.append((_storage(path) / "part" / latest.stem).stat())
    return found


def strands(file: Opened) -> Iterator[Strand]:
    path = file.path
    if not (header := _header(path)):
        raise BundleError("not a JSON object")
    root, directory = ancestry(header, partial(_sibling, path))
    version = mark_of([(stat.st_size, stat.st_ctime_ns) for stat in stats(path)])
    yield Strand(header.id, version, Workplace(directory), partial(_entries, path, header, root))


def _entries(path: Path, header: Header, root: str) -> Iterator[RawRecord]:
    storage = _storage(path)
    messages = list(_rows(storage / "message" / path.stem))
    # The time in an id wraps around every two years. A damaged message has only its id.
    if all(map(_created, messages)):
        messages.sort(key=_created)
    return entries(header, root, messages, lambda name: _rows(storage / "part" / name))


def _created(message: Row) -> str:
    return read_time(mapping(message.data.get("time")).get("created"))


def _rows(folder: Path) -> Iterator[Row]:
    for path in children(folder, _refuse)[1]:
        if path.suffix == ".json":
            with suppress(FileNotFoundError):
                is_too_large = path.stat().st_size > DOCUMENT_LIMIT
                yield oversized_row(path.stem) if is_too_large else _row(path)


def _refuse(folder: Path, error: OSError) -> None:
    raise error


def _row(path: Path) -> Row:
    return read_row(identifier(path.stem), read_whole_file(path))


def _header(path: Path) -> Header | None:
    if not (about := _row(path).data):
        return None
    return Header(
        identifier(path.stem),
        identifier(about.get("parentID")),
        text(about.get("directory")),
        text(about.get("title")),
        text(about.get("version")),
        mapping(about.get("time")).get("created"),
    )


def _sibling(path: Path, session_id: str) -> Header | None:
    try:
        return _header(path.with_stem(session_id))
    except (OSError, ValueError):
        return None


def _storage(path: Path) -> Path:
    # storage/session/<project>/<session>.json
    return path.parents[2]
