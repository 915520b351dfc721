"""Where OpenCode keeps its sessions, and the tree of JSON files that it wrote before 1.2."""

import os
from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import partial
from pathlib import Path

from khipumaq.clients.fields import identifier, mapping, text
from khipumaq.clients.opencode import database
from khipumaq.clients.opencode.parser import OpenCodeParser
from khipumaq.clients.opencode.rows import (
    FAMILY,
    Header,
    Row,
    ancestry,
    entries,
    oversized_row,
    read_row,
)
from khipumaq.clients.source import (
    Bundle,
    BundledSession,
    BundleError,
    OnError,
    OpenedBundle,
    RawRecord,
    StartingPlace,
    children,
    mark_of,
)
from khipumaq.system.files import DOCUMENT_LIMIT, read_whole_file
from khipumaq.system.paths import Dirs
from khipumaq.system.wsl import Windows
from khipumaq.times import read_time


def stats(path: Path) -> list[os.stat_result]:
    """Return the stats of the session's file and its newest message, since a session changes at its
    end.
    """
    found, folder = [path.stat()], _storage(path) / "message" / path.stem
    with suppress(OSError, ValueError):
        found.append(folder.stat())
        latest = folder / max(os.listdir(folder))
        found.append(latest.stat())
        found.append((_storage(path) / "part" / latest.stem).stat())
    return found


def sessions_in(file: OpenedBundle) -> Iterator[BundledSession]:
    path = file.path
    if not (header := _header(path)):
        raise BundleError("not a JSON object")
    root, directory = ancestry(header, partial(_sibling, path))
    version = mark_of([(stat.st_size, stat.st_ctime_ns) for stat in stats(path)])
    yield BundledSession(
        header.id, version, StartingPlace(directory), partial(_entries, path, header, root)
    )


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


class OpenCode(Bundle):
    """Finds OpenCode's sessions.

    One that is in both the database and the file tree has one chain.
    """

    client = "opencode"
    family = FAMILY
    parser = OpenCodeParser
    folders = ("opencode.db", "storage")

    def roots(self, dirs: Dirs) -> list[Path]:
        folder = dirs.data_home / "opencode"
        moved = dirs.environ.get("OPENCODE_DB")
        return [folder, folder / moved] if moved else [folder]

    def windows_roots(self, windows: Windows) -> list[Path]:
        return [windows.profile / ".local/share/opencode"]

    def find(self, root: Path, on_error: OnError) -> Iterator[Path]:
        # A setting may name the database itself.
        if root.name != self.client and os.path.isfile(root):
            yield root
        # A release channel other than the usual one has a database of its own.
        yield from (path for path in children(root, on_error)[1] if path.match("opencode*.db"))
        for project in children(root / "storage/session", on_error)[0]:
            yield from (path for path in children(project, on_error)[1] if path.match("ses_*.json"))

    def stats(self, path: Path) -> list[os.stat_result]:
        if path.suffix == ".json":
            return stats(path)
        found = [path.stat()]
        with suppress(FileNotFoundError):
            found.append(database.log_of(path).stat())
        return found

    def may_be_in_projects(self, path: Path, patterns: Sequence[str]) -> bool:
        return bool(patterns)

    def sessions_in(self, file: OpenedBundle) -> Iterator[BundledSession]:
        return sessions_in(file) if file.path.suffix == ".json" else database.sessions_in(file)
