"""A full-text index of what is no episode: a repository's text in a file, or notes in memory.

Each kind has tables of its own, so that a thousand commits cannot crowd out the one rule.
"""

import os
import sqlite3
import weakref
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Generic, NamedTuple, TypeVar

import msgspec
from msgspec import structs

from khipumaq.model import Record
from khipumaq.store.protocol import Match
from khipumaq.store.sqlite.queries import any_of
from khipumaq.store.terms import MESSAGE_LIMIT, Analyzer
from khipumaq.system.files import open_private
from khipumaq.text import ends

_HEADINGS_WEIGHT = 0.8
_SCHEMA = """
    CREATE TABLE IF NOT EXISTS state (
        worktree TEXT, topic TEXT, name TEXT, body BLOB, PRIMARY KEY (worktree, topic, name)
    ) WITHOUT ROWID;
    CREATE TABLE IF NOT EXISTS hidden (
        worktree TEXT, key TEXT, PRIMARY KEY (worktree, key)
    ) WITHOUT ROWID;
    CREATE VIRTUAL TABLE IF NOT EXISTS changes USING fts5 (paths, tokenize = 'ascii');
"""
# An entry that the worktrees share has NULL for its worktree and file.
_SCHEMA_OF_KIND = """
    CREATE TABLE IF NOT EXISTS {kind}s (
        id INTEGER PRIMARY KEY, worktree TEXT, file TEXT, key TEXT, ts TEXT, body BLOB
    );
    CREATE INDEX IF NOT EXISTS {kind}_files ON {kind}s (worktree, file) WHERE file IS NOT NULL;
    CREATE VIRTUAL TABLE IF NOT EXISTS {kind}_terms USING fts5 (
        text, headings, content = '', tokenize = 'ascii'
    );
"""
_IS_VISIBLE = """
    (entry.worktree = :worktree OR entry.worktree IS NULL AND id <= :last_id
        AND NOT EXISTS (SELECT 1 FROM hidden WHERE worktree = :worktree AND key = entry.key))
    AND ts >= :since AND (:until = '' OR ts != '' AND ts < :until)
"""
_IS_NOT_DAMAGE = ("SQLITE_BUSY", "SQLITE_LOCKED", "SQLITE_READONLY", "SQLITE_FULL")


class Indexable(Record, frozen=True):
    kind: str
    key: str
    text: str
    # Words that it is found by too, though they count for less.
    headings: str = ""
    ts: str = ""
    # The file that it is in, or those that it changed.
    paths: tuple[str, ...] = ()


_Entry = TypeVar("_Entry", bound=Indexable)
_State = TypeVar("_State")


class View(NamedTuple):
    """The entries of a worktree, with the shared ones up to an id that it has not hidden."""

    worktree: str = ""
    last_id: int = 2**62
    since: str = ""
    until: str = ""


class UnusableIndexError(Exception):
    """The index cannot answer. Unless it `is_lasting`, the file is sound and may serve later."""

    def __init__(self, is_lasting: bool) -> None:
        self.is_lasting = is_lasting


@contextmanager
def failures_as_unusable() -> Iterator[None]:
    """Turn whatever a bad index file causes into UnusableIndexError."""
    try:
        yield
    except (sqlite3.DatabaseError, msgspec.DecodeError, UnicodeDecodeError) as error:
        name = getattr(error, "sqlite_errorname", "")
        raise UnusableIndexError(not name.startswith(_IS_NOT_DAMAGE)) from error


class EntryIndex(Generic[_Entry]):
    def __init__(
        self, entry: type[_Entry], kinds: Iterable[str], path: Path | None = None, wait: float = 0
    ) -> None:
        """Open the file, or without a path an empty index. A write may `wait` so many seconds."""
        self._decode, self._kinds = msgspec.json.Decoder(entry).decode, tuple(kinds)
        self._analyzer = Analyzer()
        if path and not path.exists():
            os.close(open_private(path))
        self._db = db = sqlite3.connect(
            path or ":memory:", timeout=wait, isolation_level=None, check_same_thread=False
        )
        weakref.finalize(self, db.close)
        db.executescript("PRAGMA synchronous = NORMAL; PRAGMA secure_delete = ON")
        if not db.execute("PRAGMA user_version").fetchone()[0]:
            schema = _SCHEMA + "".join(_SCHEMA_OF_KIND.format(kind=kind) for kind in self._kinds)
            db.execute("PRAGMA journal_mode = WAL")
            db.executescript(f"BEGIN IMMEDIATE; {schema} PRAGMA user_version = 1; COMMIT")

    @contextmanager
    def writing(self) -> Iterator[None]:
        """Make one transaction of the writes inside it."""
        self._db.execute("BEGIN IMMEDIATE")
        with self._db:
            yield

    def states(self, worktree: str, topic: str, kind: type[_State]) -> dict[str, _State]:
        """Return, by name, what was noted of how far something has been read."""
        query = "SELECT name, body FROM state WHERE worktree = ? AND topic = ?"
        decode = msgspec.json.Decoder(kind).decode
        return {name: decode(body) for name, body in self._db.execute(query, (worktree, topic))}

    def note(self, worktree: str, topic: str, name: str, state: object) -> None:
        values = (worktree, topic, name, msgspec.json.encode(state))
        self._db.execute("REPLACE INTO state VALUES (?, ?, ?, ?)", values)

    def worktrees(self) -> list[str]:
        rows = self._db.execute("SELECT DISTINCT worktree FROM state WHERE worktree != ''")
        return [worktree for (worktree,) in rows]

    def add(
        self,
        entries: Iterable[tuple[int | None, _Entry]],
        worktree: str | None = None,
        file: str | None = None,
    ) -> None:
        """Add entries, each with its id or None. One whose id is taken is left out.

        FTS5 is far faster when the ids rise.
        """
        for given, entry in entries:
            values = (given, worktree, file, entry.key, entry.ts, msgspec.json.encode(entry))
            added = self._db.execute(
                f"INSERT OR IGNORE INTO {entry.kind}s VALUES (?, ?, ?, ?, ?, ?)", values
            )
            if added.rowcount:
                self._db.execute(
                    f"INSERT INTO {entry.kind}_terms (rowid, text, headings) VALUES (?, ?, ?)",
                    (added.lastrowid, *self._terms(entry)),
                )

    def remove_files(self, worktree: str, files: Sequence[str]) -> None:
        """Remove the files' entries and states."""
        values = (worktree, msgspec.json.encode(files).decode())
        given = "(SELECT value FROM json_each(?))"
        self._db.execute(f"DELETE FROM state WHERE worktree = ? AND name IN {given}", values)
        for kind in self._kinds:
            of_files = f"FROM {kind}s WHERE worktree = ? AND file IN {given}"
            rows = self._db.execute(f"SELECT id, body {of_files} ORDER BY id", values).fetchall()
            if rows:
                command = f"INSERT INTO {kind}_terms ({kind}_terms"
                self._db.executemany(
                    f"{command}, rowid, text, headings) VALUES ('delete', ?, ?, ?)",
                    ((row, *self._terms(self._decode(body))) for row, body in rows),
                )
                self._db.execute(f"DELETE {of_files}", values)
                # Until then the terms stay in the file, and they may have been a secret.
                self._db.execute(f"{command}) VALUES ('optimize')")

    def remove_worktree(self, worktree: str) -> None:
        names = self._db.execute("SELECT name FROM state WHERE worktree = ?", (worktree,))
        self.remove_files(worktree, [name for (name,) in names])
        self.hide(worktree, [])

    def hide(self, worktree: str, keys: Iterable[str]) -> None:
        """Set which of the shared entries the worktree does not have."""
        self._db.execute("DELETE FROM hidden WHERE worktree = ?", (worktree,))
        rows = ((worktree, key) for key in keys)
        self._db.executemany("INSERT OR IGNORE INTO hidden VALUES (?, ?)", rows)

    def add_changes(self, paths: Mapping[int, str]) -> None:
        """Add, by a commit's id, the paths that it changed, one on each line."""
        self._db.executemany(
            "INSERT INTO changes (rowid, paths) SELECT ?1, ?2"
            " WHERE NOT EXISTS (SELECT 1 FROM changes WHERE rowid = ?1)",
            ((commit, f"\n{lines}\n") for commit, lines in sorted(paths.items())),
        )

    def best(
        self, kind: str, match: Match, view: View, limit: int, newest: int | None = None
    ) -> list[tuple[_Entry, float]]:
        """Return the best matches with their BM25 scores, best first.

        With `newest`, only so many are scored of those with each word, and of those with them all.
        """
        if not (clauses := match.wanted + match.required):
            return []
        terms, ways = f"{kind}_terms", [any_of(clauses)]
        if newest and clauses[1:]:
            ways = [any_of([clause]) for clause in clauses]
            ways.append(" AND ".join(ways))
        required = "".join(f" AND {any_of([clause])}" for clause in match.required)
        excluded = f" NOT {any_of(match.excluded)}" if match.excluded else ""
        expressions = {f"way{n}": f"({way}{required}){excluded}" for n, way in enumerate(ways)}
        candidates = " UNION ALL ".join(
            f"SELECT * FROM (SELECT id FROM {terms} CROSS JOIN {kind}s AS entry"
            f" ON id = {terms}.rowid WHERE {terms} MATCH :{name} AND {_IS_VISIBLE}"
            f" ORDER BY {terms}.rowid DESC LIMIT :newest)"
            for name in expressions
        )
        # With the `+`, SQLite scans the index once; without, it would ask it again for every row.
        rows = self._db.execute(
            f"WITH candidates AS ({candidates}) SELECT id, body, score FROM ("
            f" SELECT rowid AS id, -bm25({terms}, 1, {_HEADINGS_WEIGHT}) AS score FROM {terms}"
            f" WHERE {terms} MATCH :any AND +rowid IN candidates"
            " AND rowid >= (SELECT min(id) FROM candidates)"
            f" ORDER BY score DESC, rowid DESC LIMIT :limit) CROSS JOIN {kind}s USING (id)"
            " ORDER BY score DESC, id DESC",
            view._asdict()
            | expressions
            | {"any": any_of(clauses), "limit": limit, "newest": newest or -1},
        )
        return [(self._entry(row, body), score) for row, body, score in rows]

    def of_file(self, kind: str, worktree: str, file: str) -> list[_Entry]:
        query = (
            f"SELECT id, body FROM {kind}s WHERE worktree = :worktree AND file = :file ORDER BY id"
        )
        return self._entries(query, View(worktree), file=file)

    def commit_count(self) -> int:
        return int(self._db.execute("SELECT count(*) FROM commits").fetchone()[0])

    def commits_named(self, start: str, view: View) -> list[_Entry]:
        """Return the newest commit whose key starts so, if there is one."""
        return self._entries(
            "SELECT id, body FROM commits AS entry WHERE key >= :start AND key < :start || '~'"
            f" AND {_IS_VISIBLE} ORDER BY id DESC LIMIT 1",
            view,
            start=start,
        )

    def commits_changing(self, path: str, view: View, limit: int) -> list[_Entry]:
        """Return the newest commits that changed a file, or something in a folder.

        A bare name is looked for in every folder.
        """
        return self._entries(
            "SELECT id, body FROM changes CROSS JOIN commits AS entry ON id = changes.rowid"
            " WHERE changes MATCH :words AND (instr(paths, :file) OR instr(paths, :folder)"
            f" OR instr(paths, :name)) AND {_IS_VISIBLE} ORDER BY changes.rowid DESC LIMIT :limit",
            view,
            words='"{}"'.format(path.replace('"', '""').replace("\0", " ")),
            file=f"\n{path}\n",
            folder=f"\n{path}/",
            name=None if "/" in path else f"/{path}\n",
            limit=limit,
        )

    def _entries(self, query: str, view: View, **values: object) -> list[_Entry]:
        return [self._entry(*row) for row in self._db.execute(query, view._asdict() | values)]

    def _entry(self, row: int, body: bytes) -> _Entry:
        """Decode an entry, and give a commit the paths that it changed."""
        if (entry := self._decode(body)).kind != "commit":
            return entry
        rows = self._db.execute("SELECT paths FROM changes WHERE rowid = ?", (row,))
        paths = tuple(path for (lines,) in rows for path in lines.split("\n") if path)
        return structs.replace(entry, paths=paths)

    def _terms(self, entry: _Entry) -> tuple[str, str]:
        terms_of = self._analyzer.index_text
        return terms_of(ends(entry.text, MESSAGE_LIMIT)), terms_of(entry.headings)
