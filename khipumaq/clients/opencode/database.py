"""Reads OpenCode's database, which also holds its credentials and may be in use."""

import os
import sqlite3
import stat
from collections import defaultdict
from collections.abc import Iterator
from contextlib import closing, contextmanager
from functools import partial
from pathlib import Path
from typing import Any

from khipumaq.clients.fields import identifier, text
from khipumaq.clients.opencode.rows import Header, Row, ancestry, entries, oversized_row, read_row
from khipumaq.clients.source import (
    BundledSession,
    BundleError,
    OpenedBundle,
    RawRecord,
    StartingPlace,
    mark_of,
)
from khipumaq.system.files import DOCUMENT_LIMIT

# SQLite itself refuses to read any other.
_TABLES = ("session", "message", "part", "session_message", "sqlite_master")
_WAIT_SECONDS = 2
_WAL_FORMAT = 2


def log_of(path: Path) -> Path:
    # SQLite keeps it beside the file that a link leads to.
    return Path(f"{os.path.realpath(path) if path.is_symlink() else path}-wal")


def sessions_in(file: OpenedBundle) -> Iterator[BundledSession]:
    with _explained(), closing(_Database(file.path, file.is_foreign)) as database:
        headers, versions = database.headers(), database.versions()
        if unread := database.count_newer_sessions(set(versions)):
            reason = f"{unread} of its sessions are only in `session_message`, which is not read"
            file.report(0, reason)
        for header in headers.values():
            root, directory = ancestry(header, headers.get)
            version = mark_of(header, root, versions.get(header.id))
            read = partial(database.entries, header, root)
            yield BundledSession(header.id, version, StartingPlace(directory), read)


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
        if not self._rows("SELECT 1 FROM sqlite_master LIMIT 1"):
            return {}
        with closing(self._db.execute("SELECT * FROM session ORDER BY time_created, id")) as rows:
            names = [column[0] for column in rows.description]
            sessions = [dict(zip(names, row, strict=True)) for row in rows]
        return {
            session["id"]: Header(
                session["id"],
                identifier(session.get("parent_id")),
                text(session.get("directory")),
                text(session.get("title")),
                text(session.get("version")),
                session["time_created"] if isinstance(session["time_created"], int) else None,
            )
            for session in sessions
            if identifier(session["id"])
        }

    def versions(self) -> dict[str, list[object]]:
        """Return for each session a value that changes with any of its rows."""
        versions: dict[str, list[object]] = defaultdict(list)
        for table in filter(self._has_table, ("message", "part")):
            # Not by the index on sessions, which would read the table in random order.
            for session_id, *version in self._rows(
                f"SELECT session_id, count(*), total(time_updated % 1000000007) FROM {table}"
                " NOT INDEXED GROUP BY session_id"
            ):
                versions[session_id] += version
        return versions

    def count_newer_sessions(self, known: set[str]) -> int:
        if not self._has_table("session_message"):
            return 0
        rows = self._rows(
            "SELECT DISTINCT session_id FROM session_message WHERE type IN ('user', 'assistant')"
        )
        return sum(session_id not in known for (session_id,) in rows)

    def entries(self, header: Header, root: str) -> Iterator[RawRecord]:
        # Each query is short, so OpenCode is never kept from emptying its log.
        with _explained():
            of_session = "WHERE session_id = ? ORDER BY time_created, id"
            listed = self._rows(f"SELECT rowid, id FROM message {of_session}", header.id)
            messages = list(self._data("message", listed))
            parts: dict[str, list[tuple[int, str]]] = defaultdict(list)
            for message_id, rowid, part_id in self._rows(
                f"SELECT message_id, rowid, id FROM part {of_session}", header.id
            ):
                parts[message_id].append((rowid, part_id))
            yield from entries(header, root, messages, lambda id_: self._data("part", parts[id_]))

    def _data(self, table: str, listed: list[tuple[int, str]]) -> Iterator[Row]:
        query = f"SELECT CAST(data AS BLOB) FROM {table} WHERE rowid = ? AND id = ?"
        for rowid, row_id in listed:
            try:
                found = self._rows(query, rowid, row_id)
            except sqlite3.DataError:
                yield oversized_row(text(row_id))
            else:
                yield from (read_row(text(row_id), raw or b"") for (raw,) in found)

    def _has_table(self, name: str) -> bool:
        return bool(self._rows("SELECT 1 FROM sqlite_master WHERE name = ?", name))

    def _rows(self, query: str, *values: object) -> list[Any]:
        rows = self._db.execute(query, values).fetchall()
        if self._is_unlocked and _stamp(self._path) != self._stamp:
            raise BundleError("it changed while it was read; the next sweep goes on")
        return rows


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
