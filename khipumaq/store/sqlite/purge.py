"""Takes what removed records leave behind out of the index, the file and its log."""

import sqlite3
import sys
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from khipumaq.errors import DamagedError, StoreError
from khipumaq.store.sqlite.bodies import Bodies, Codec, decoded
from khipumaq.store.sqlite.connection import StoreFile
from khipumaq.store.sqlite.queries import ORPHANS
from khipumaq.store.sqlite.residue import Residue, residue, set_residue
from khipumaq.store.sqlite.writer import INDEX, empty_index, index_terms
from khipumaq.store.terms import Analyzer

# Each merge adds levels to the index, and SQLite before 3.41 takes 2,000 of them for damage.
_MAX_LEVELS = 1000
_STRUCTURE_ROW = 10


def purge(database: StoreFile, codec: Codec, analyzer: Analyzer, seconds: float) -> bool:
    """Wipe deleted records from the file.

    Returns False if a reader kept the log from being emptied for longer than `seconds`.
    """
    db = database.db
    if not residue(db):
        return True
    with database.turn():
        with database.atomically():
            if not (left := residue(db)):
                return True
            if left == Residue.INDEX and not _merge_index(db):
                _index_anew(db, codec, analyzer)
            _remove_leftovers(db)
            set_residue(db, Residue.PAGES if database.path else Residue.NONE)
        return not database.path or (database.empty_log(seconds) and _wipe(database.path))


def _wipe(path: Path) -> bool:
    import subprocess

    from khipumaq.store.sqlite import wiping

    command = [sys.executable, "-I", "-S", wiping.__file__, str(path)]
    done = subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, text=True)
    if done.returncode not in (0, wiping.LOG_NOT_EMPTY):
        raise StoreError(
            f"The removed text could not be wiped from {path}: {done.stderr.strip()[-200:]}. Check"
            " that the disk has free space; the next sweep tries again."
        )
    return done.returncode == 0


def _merge_index(db: sqlite3.Connection) -> bool:
    """Merge the index into one segment, and say whether that took out every deleted term.

    FTS5 deletes by adding a mark that spells out the term. It drops the marks only when it merges
    into its last level, and knows nothing of terms that another stemmer made.
    """
    if db.execute("SELECT 1 FROM meta WHERE name = ?", [ORPHANS]).fetchone():
        return False
    db.execute("INSERT INTO search (search) VALUES ('optimize')")
    (record,) = db.execute(
        "SELECT block FROM search_data WHERE id = ?", [_STRUCTURE_ROW]
    ).fetchone()
    # After a cookie: the numbers of levels, segments and writes, and then two for each level.
    levels, segments, _, *rest = _varints(record[4:])
    is_in_last_level = segments == 1 and not any(rest[: 2 * (levels - 1)])
    return is_in_last_level and 1 < levels < _MAX_LEVELS


def _varints(data: bytes) -> Iterator[int]:
    number = 0
    for byte in data:
        number = number << 7 | byte & 0x7F
        if byte < 0x80:
            yield number
            number = 0


def _index_anew(db: sqlite3.Connection, codec: Codec, analyzer: Analyzer) -> None:
    empty_index(db)
    for seq, body in Bodies(db, codec).intact():
        # Damage to one episode, which `check` reports, must not keep a secret in the file.
        with suppress(DamagedError):
            columns, crc = index_terms(decoded(body), analyzer)
            db.execute(INDEX, (seq, *columns))
            db.execute("UPDATE episodes SET terms_crc = ? WHERE seq = ?", (crc, seq))


def _remove_leftovers(db: sqlite3.Connection) -> None:
    db.execute(
        "DELETE FROM origins WHERE id NOT IN (SELECT origin FROM episodes"
        " UNION SELECT origin FROM sessions UNION SELECT origin FROM cards)"
    )
    leading_nowhere = (
        "DELETE FROM replaced WHERE new NOT IN (SELECT packed_key(key) FROM episodes)"
        " AND new NOT IN (SELECT old FROM replaced)"
    )
    while db.execute(leading_nowhere).rowcount:
        pass
