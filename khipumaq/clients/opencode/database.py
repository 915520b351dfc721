"""Reads OpenCode's database, which also holds its credentials and may be in use."""

import heapq
import os
import sqlite3
import stat
from collections import defaultdict
from collections.abc import Iterator
from contextlib import closing, contextmanager
from functools import cached_property, partial
from pathlib import Path
from typing import Any, NamedTuple

from khipumaq.clients.fields import identifier, mapping, text
from khipumaq.clients.opencode.rows import Header, Row, ancestry, entries, oversized_row, read_row
from khipumaq.clients.source import (
    BundledSession,
    BundleError,
    OpenedBundle,
    RawRecord,
    StartingPlace,
    mark_of,
)
from khipumaq.model import Json
from khipumaq.system.files import DOCUMENT_LIMIT

# The last of each is OpenCode 2's. A database that it has migrated keeps the others too.
_SESSION_TABLES = ("session", "session_v2")
_MESSAGE_TABLES = ("message", "part", "session_message")
# SQLite itself refuses to read any other.
_TABLES = (*_SESSION_TABLES, *_MESSAGE_TABLES, "sqlite_master")
_OF_SESSION = "WHERE session_id = ? ORDER BY time_created, id"
_IN_SEQUENCE = "WHERE session_id = ? ORDER BY seq"
_WAIT_SECONDS = 2
_WAL_FORMAT = 2


def log_of(path: Path) -> Path:
    # SQLite keeps it beside the file that a link leads to.
    return Path(f"{os.path.realpath(path) if path.is_symlink() else path}-wal")


def sessions_in(file: OpenedBundle) -> Iterator[BundledSession]:
    with _explained(), closing(_Database(file.path, file.is_foreign)) as database:
        headers, versions = database.headers(), database.versions()
        sessions = _Sessions(headers, database.moves())
        for header in headers.values():
            root, directory = ancestry(header, headers.get)
            if first := headers.get(root):
                directory = sessions.folder_at(first, _time(first.created))
            version = mark_of(header, root, versions.get(header.id))
            read = partial(database.entries, header, root, sessions)
            yield BundledSession(header.id, version, StartingPlace(directory), read)


class _Sessions(NamedTuple):
    """What the sessions of a database tell about each other."""

    headers: dict[str, Header]
    moves: dict[str, list[tuple[int, str]]]

    def lineage(self, header: Header) -> list[Header]:
        """List a session, the one that it is a fork of, and so on."""
        line = [header]
        while (original := self.headers.get(line[-1].forked_from)) and original not in line:
            line.append(original)
        return line

    def folder_at(self, header: Header, time: int) -> str:
        """Return where a session was at that time. Its header has only where it is now."""
        line = self.lineage(header)
        header = next((each for each in line if _time(each.created) <= time), line[-1])
        later = (move for move in self.moves.get(header.id, ()) if move[0] > time)
        return min(later, default=(0, header.directory))[1]


class _Database:
    def __init__(self, path: Path, is_foreign: bool) -> None:
        self._path, self._stamp = path, _stamp(path)
        with path.open("rb") as file:
            keeps_log = file.read(19)[18:] == bytes([_WAL_FORMAT])
        # Without a log nobody has it open, and an ordinary reader would leave two files beside
        # it. Across WSL's boundary there are no locks, so the log cannot be read safely.
        self._is_unlocked = is_foreign or (keeps_log and not log_of(path).exists())
        mode = "immutable=1" if self._is_unlocked else "mode=ro"
        self._db = sqlite3.connect(f"{path.absolute().as_uri()}?{mode}", _WAIT_SECONDS, uri=True)
        self._db.text_factory = lambda raw: raw.decode(errors="replace")
        self._db.set_authorizer(_authorize)
        self._db.setlimit(sqlite3.SQLITE_LIMIT_LENGTH, DOCUMENT_LIMIT)

    def close(self) -> None:
        self._db.close()

    def headers(self) -> dict[str, Header]:
        """Return the sessions' headers, oldest first, so that an original comes before its fork."""
        headers: dict[str, Header] = {}
        if not self._tables:
            return headers
        # Without either table, SQLite says that the first is missing.
        for table in [name for name in _SESSION_TABLES if name in self._tables] or ["session"]:
            with closing(self._db.execute(f"SELECT * FROM {table}")) as rows:
                names = [column[0] for column in rows.description]
                found = (_header(dict(zip(names, row, strict=True))) for row in rows)
                headers |= {header.id: header for header in found if header.id}
        return {h.id: h for h in sorted(headers.values(), key=lambda h: (_time(h.created), h.id))}

    def versions(self) -> dict[str, list[object]]:
        """Return for each session a value that changes with any of its rows."""
        versions: dict[str, list[object]] = defaultdict(list)
        for table in filter(self._tables.__contains__, _MESSAGE_TABLES):
            # Not by the index on sessions, which would read the table in random order.
            for session_id, *version in self._rows(
                f"SELECT session_id, count(*), total(time_updated % 1000000007) FROM {table}"
                " NOT INDEXED GROUP BY session_id"
            ):
                versions[session_id] += version
        return versions

    def moves(self) -> dict[str, list[tuple[int, str]]]:
        """Return for each session when it left a folder, and which."""
        moves: dict[str, list[tuple[int, str]]] = defaultdict(list)
        for session_id, rowid, row_id in self._list(
            "session_message", "WHERE type = 'location-switched'", columns="session_id, rowid, id"
        ):
            for row in self._data("session_message", [(rowid, row_id)]):
                left = mapping(mapping(row.data.get("previous")).get("location"))
                if folder := text(left.get("directory")):
                    moves[session_id].append((_created(row), folder))
        return moves

    def entries(self, header: Header, root: str, sessions: _Sessions) -> Iterator[RawRecord]:
        # Each query is short, so OpenCode is never kept from emptying its log.
        with _explained():
            owner, older, newer = self._messages(header, sessions)
            parts: dict[str, list[tuple[int, str]]] = defaultdict(list)
            for message_id, rowid, part_id in self._list(
                "part", _OF_SESSION, owner, columns="message_id, rowid, id"
            ):
                parts[message_id].append((rowid, part_id))
            newer = [row._replace(cwd=sessions.folder_at(header, _created(row))) for row in newer]
            messages = list(heapq.merge(older, newer, key=_created))
            yield from entries(header, root, messages, lambda id_: self._data("part", parts[id_]))

    def _messages(self, header: Header, sessions: _Sessions) -> tuple[str, list[Row], list[Row]]:
        """Return whose messages of OpenCode 1 a session has, those, and its own of OpenCode 2.

        The migration copies each message with its time, but without all that its key is made of.
        So the original is read in the place of a copy, also where a fork has copied that again.
        """
        for owner in sessions.lineage(header):
            if listed := self._list("message", _OF_SESSION, owner.id):
                break
        older = list(self._data("message", listed))
        if older and "session_v2" not in self._tables:
            return owner.id, older, []
        newer = [
            row._replace(kind=identifier(kind) or "unknown")
            for kind, rowid, row_id in self._list(
                "session_message", _IN_SEQUENCE, header.id, columns="type, rowid, id"
            )
            for row in self._data("session_message", [(rowid, row_id)])
        ]
        migrated = set(map(_created, older)) - {0}
        if owner is not header:
            until = max(migrated.intersection(map(_created, newer)), default=-1)
            older = [row for row in older if _created(row) <= until]
        return owner.id, older, [row for row in newer if _created(row) not in migrated]

    def _list(self, table: str, which: str, *values: str, columns: str = "rowid, id") -> list[Any]:
        if table not in self._tables:
            return []
        return self._rows(f"SELECT {columns} FROM {table} {which}", *values)

    def _data(self, table: str, listed: list[tuple[int, str]]) -> Iterator[Row]:
        query = f"SELECT CAST(data AS BLOB) FROM {table} WHERE rowid = ? AND id = ?"
        for rowid, row_id in listed:
            try:
                found = self._rows(query, rowid, row_id)
            except sqlite3.DataError:
                yield oversized_row(text(row_id))
            else:
                yield from (read_row(text(row_id), raw or b"") for (raw,) in found)

    @cached_property
    def _tables(self) -> set[str]:
        return {name for (name,) in self._rows("SELECT name FROM sqlite_master")}

    def _rows(self, query: str, *values: object) -> list[Any]:
        rows = self._db.execute(query, values).fetchall()
        if self._is_unlocked and _stamp(self._path) != self._stamp:
            raise BundleError("it changed while it was read; the next sweep goes on")
        return rows


def _header(session: Json) -> Header:
    return Header(
        identifier(session.get("id")),
        identifier(session.get("parent_id")),
        text(session.get("directory")),
        text(session.get("title")),
        text(session.get("version")),
        _time(session.get("time_created")) or None,
        identifier(session.get("fork_session_id")),
    )


def _time(value: object) -> int:
    return value if isinstance(value, int) else 0


def _created(message: Row) -> int:
    return _time(mapping(message.data.get("time")).get("created"))


def _stamp(path: Path) -> tuple[int, int]:
    found = path.stat()
    if not stat.S_ISREG(found.st_mode):
        raise BundleError("not a regular file")
    return found.st_size, found.st_mtime_ns


def _authorize(action: int, table: str | None, *_: str | None) -> int:
    if action == sqlite3.SQLITE_READ:
        return sqlite3.SQLITE_OK if table in _TABLES else sqlite3.SQLITE_DENY
    is_query = action in (sqlite3.SQLITE_SELECT, sqlite3.SQLITE_FUNCTION)
    return sqlite3.SQLITE_OK if is_query else sqlite3.SQLITE_DENY


@contextmanager
def _explained() -> Iterator[None]:
    try:
        yield
    except sqlite3.Error as error:
        raise BundleError(f"SQLite says: {error}") from None
