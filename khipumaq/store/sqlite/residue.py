"""Where in the files a forgotten or redacted record may still have bytes.

It is noted in the transaction that removes the record, so a purge that is killed is taken up again.
"""

import sqlite3
from enum import IntEnum


class Residue(IntEnum):
    """Where removed records may still have bytes. A higher value includes the lower ones."""

    NONE = 0
    PAGES = 2
    INDEX = 3


def residue(db: sqlite3.Connection) -> Residue:
    row = db.execute("SELECT value FROM meta WHERE name = 'residue'").fetchone()
    return Residue(int(row[0])) if row else Residue.NONE


def note_residue(db: sqlite3.Connection, found: Residue) -> None:
    if found > residue(db):
        set_residue(db, found)


def set_residue(db: sqlite3.Connection, left: Residue) -> None:
    db.execute("INSERT OR REPLACE INTO meta VALUES ('residue', ?)", [str(left.value)])
