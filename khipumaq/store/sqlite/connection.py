"""Opening the file, bringing it up to date, and taking turns to write."""

import os
import sqlite3
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext, suppress
from pathlib import Path

from khipumaq.errors import DamagedError, ReplacedError, StoreError
from khipumaq.store.sqlite.migrations import MIGRATIONS
from khipumaq.system.files import locked, open_private, sync_to_disk

# "khip"
APPLICATION_ID = 0x6B686970
_BUSY_SECONDS = 60
# Damage that has no error code of its own. Our one function for SQL fails only on a damaged key.
_DAMAGE = (
    *("no such table", "no such column", "vtable", "invalid fts5 file format"),
    *("Could not decode to UTF-8", "user-defined function raised", "malformed database schema"),
)


@contextmanager
def explained(path: Path) -> Iterator[None]:
    """Turn the failures of SQLite into a StoreError that says what to do, and note any damage."""
    try:
        yield
    except DamagedError:
        # It may be of a snapshot or the fleet store.
        note_damage(path, is_certain=False)
        raise
    except sqlite3.DatabaseError as error:
        name = getattr(error, "sqlite_errorname", "")
        # What follows is the text itself.
        what = str(error).partition(" with text ")[0]
        if name.startswith(("SQLITE_CORRUPT", "SQLITE_NOTADB")) or what.startswith(_DAMAGE):
            note_damage(path)
            raise DamagedError(f"The store {path} cannot be used: {what}.") from None
        if name.startswith(("SQLITE_FULL", "SQLITE_IOERR")):
            advice = "Check that the disk has free space, then run the command again."
        elif name.startswith(("SQLITE_READONLY", "SQLITE_CANTOPEN", "SQLITE_PERM")):
            advice = "Check that you may write to it and to its folder."
        elif name.startswith(("SQLITE_BUSY", "SQLITE_LOCKED")):
            advice = "Close the other program that has it open, then run the command again."
        elif "fts5" in str(error) and "no such module" in str(error):
            advice = "Use a Python whose SQLite was built with FTS5."
        else:
            raise
        raise StoreError(f"The store {path} cannot be used: {error}. {advice}") from None


def lock_file(path: Path) -> Path:
    return path.with_name(f"{path.name}.lock")


def damage_mark(path: Path) -> Path:
    """Return the file that exists from when damage is met until it has been repaired."""
    return path.with_name(f"{path.name}.damaged")


def note_damage(path: Path, is_certain: bool = True) -> None:
    """Leave the mark. An empty one only has the next sweep examine the store."""
    if path.exists():
        with suppress(OSError), open(open_private(damage_mark(path)), "wb") as mark:
            mark.write(b"damaged\n" * is_certain)


def is_known_damaged(path: Path) -> bool:
    with suppress(OSError):
        return path.exists() and damage_mark(path).stat().st_size > 0
    return False


def replace_store(path: Path, new: Path) -> None:
    """Put a closed store in the place of this one, while its write lock is held.

    The old file's log must go first. If this is killed, whoever opens the store next finishes it.
    """
    with new.open("rb") as file:
        sync_to_disk(file.fileno())
    new.replace(_successor(path))
    _finish_replacing(path)


def finish_replacing(path: Path) -> None:
    if _successor(path).exists():
        with locked(lock_file(path)):
            if _successor(path).exists():
                _finish_replacing(path)


def _successor(path: Path) -> Path:
    return path.with_name(f"{path.name}.rebuilt")


def _finish_replacing(path: Path) -> None:
    for leftover in (Path(f"{path}-wal"), Path(f"{path}-shm"), damage_mark(path), _seal(path)):
        leftover.unlink(missing_ok=True)
    _successor(path).replace(path)


def _seal(path: Path) -> Path:
    """Return the file that says what `stat` said of the store when khipumaq last closed it."""
    return path.with_name(f"{path.name}.closed")


def _signature(path: Path) -> bytes:
    """Return what `stat` says of the store.

    It is empty while there is a log, since any process with the store open may change it.
    """
    found = path.stat()
    signature = b"%d %d\n" % (found.st_size, found.st_mtime_ns)
    return b"" if Path(f"{path}-wal").exists() else signature


class _Connection(sqlite3.Connection):
    """Notices that another program has written to the store, which the next sweep then examines."""

    path: Path | None = None

    def watch(self, path: Path) -> None:
        self.path = path
        with suppress(OSError):
            if (now := _signature(path)) and _seal(path).read_bytes() not in (now, b""):
                note_damage(path, is_certain=False)

    def close(self) -> None:
        super().close()
        with suppress(OSError):
            if self.path and (now := _signature(self.path)):
                with open(open_private(_seal(self.path)), "r+b") as seal:
                    if seal.read() != now:
                        seal.seek(0)
                        seal.write(now)
                        seal.truncate()


class StoreFile:
    """A connection to the store, or without a path to an empty one that is thrown away.

    That one is in memory, unless it `is_large`: then it is in a file that has no name.
    """

    def __init__(self, path: Path | None, is_large: bool = False) -> None:
        self.path = path
        if path:
            finish_replacing(path)
        if path and not path.exists():
            # Opened only while it is missing: closing it drops this process's SQLite locks.
            with locked(lock_file(path)):
                if not path.exists():
                    os.close(open_private(path))
        self._inode = path and path.stat().st_ino
        name = path or ("" if is_large else ":memory:")
        self.db = sqlite3.connect(
            name, timeout=_BUSY_SECONDS, isolation_level=None, factory=_Connection
        )
        try:
            if path:
                self.db.watch(path)
            if self._format() < len(MIGRATIONS):
                self._migrate()
            # A power cut can lose the last commits, but their read positions go with them.
            self.db.execute("PRAGMA synchronous = NORMAL")
            # Only a Mac needs this, in order to flush the drive's own cache.
            self.db.execute("PRAGMA fullfsync = ON")
            self.db.execute("PRAGMA cache_size = -16384")
            self.db.execute("PRAGMA journal_size_limit = 33554432")
            self.db.execute("PRAGMA wal_autocheckpoint = 8000")
            self.db.execute("PRAGMA temp_store = MEMORY")
            # Builds of SQLite differ in this default.
            self.db.execute("PRAGMA secure_delete = ON")
        except BaseException:
            self.db.close()
            raise

    @contextmanager
    def transaction(self, durable: bool = False) -> Iterator[None]:
        """Write in turn with other processes. Readers are never held up.

        A power cut can undo the last commits, but not one that is `durable`.
        """
        if self.db.in_transaction:
            yield
            return
        with self.turn(), self._synced() if durable else nullcontext(), self.atomically():
            yield

    @contextmanager
    def _synced(self) -> Iterator[None]:
        self.db.execute("PRAGMA synchronous = FULL")
        try:
            yield
        finally:
            self.db.execute("PRAGMA synchronous = NORMAL")

    @contextmanager
    def turn(self) -> Iterator[None]:
        """Keep other writers out. It cannot be nested."""
        # SQLite's own lock is polled for and gives up; this one queues and wakes at once.
        with locked(lock_file(self.path)) if self.path else nullcontext():
            if self.path and self._is_replaced(self.path):
                raise ReplacedError(
                    f"The store {self.path} was rebuilt or removed meanwhile, so nothing more was"
                    " written to it. Run the command again."
                )
            yield

    def _is_replaced(self, path: Path) -> bool:
        return _successor(path).exists() or not path.exists() or path.stat().st_ino != self._inode

    @contextmanager
    def atomically(self) -> Iterator[None]:
        self.db.execute("BEGIN IMMEDIATE")
        try:
            # A newer release may have migrated the file since it was opened.
            self._format()
            yield
            self.db.execute("COMMIT")
        finally:
            if self.db.in_transaction:
                self.db.execute("ROLLBACK")

    def empty_log(self, seconds: float) -> bool:
        """Empty the write-ahead log. Returns False if a reader still needed it after that long."""
        self.db.execute(f"PRAGMA busy_timeout = {int(seconds * 1000)}")
        try:
            return not self.db.execute("PRAGMA wal_checkpoint(TRUNCATE)").fetchone()[0]
        finally:
            self.db.execute(f"PRAGMA busy_timeout = {_BUSY_SECONDS * 1000}")

    def _format(self) -> int:
        try:
            application, version, tables = self.db.execute(
                "SELECT application_id, user_version, (SELECT count(*) FROM sqlite_master)"
                " FROM pragma_application_id, pragma_user_version"
            ).fetchone()
        except UnicodeDecodeError:
            # SQLite's complaint quotes the damaged bytes, and Python cannot read it.
            raise sqlite3.DatabaseError("malformed database schema") from None
        if application != APPLICATION_ID and (tables or version):
            raise StoreError(
                f"{self.path} is a database, but not a khipumaq store. Move it aside and run"
                " `khipumaq sweep`."
            )
        if version > len(MIGRATIONS):
            raise StoreError(
                f"The store {self.path} has format {version}, which is newer than this khipumaq"
                f" reads (up to {len(MIGRATIONS)}). Upgrade khipumaq; the store was not changed."
            )
        return int(version)

    def _migrate(self) -> None:
        with self.turn():
            self.db.execute("PRAGMA page_size = 4096")
            self.db.execute("PRAGMA journal_mode = WAL")
            while (version := self._format()) < len(MIGRATIONS):
                with self.atomically():
                    MIGRATIONS[version](self.db)
                    self.db.execute(f"PRAGMA application_id = {APPLICATION_ID}")
                    self.db.execute(f"PRAGMA user_version = {version + 1}")
