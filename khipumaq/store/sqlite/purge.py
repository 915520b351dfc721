"""Takes what removed records leave behind out of the index, the file and its log."""

import sqlite3
from contextlib import suppress

from khipumaq.errors import DamagedError
from khipumaq.store.sqlite.bodies import Bodies, decoded
from khipumaq.store.sqlite.codec import Codec, packed_key
from khipumaq.store.sqlite.connection import StoreFile
from khipumaq.store.sqlite.residue import Residue, residue, set_residue
from khipumaq.store.sqlite.writer import INDEX, empty_index, index_terms
from khipumaq.store.terms import Analyzer


def purge(database: StoreFile, codec: Codec, analyzer: Analyzer, seconds: float) -> bool:
    db = database.db
    if not residue(db):
        return True
    with database.turn():
        if residue(db) == Residue.INDEX:
            with database.atomically():
                _index_anew(db, codec, analyzer)
                set_residue(db, Residue.PAGES)
        if residue(db) == Residue.PAGES:
            _remove_leftovers(db)
            # `secure_delete` misses the copies that are left when rows move between pages.
            database.vacuum()
            set_residue(db, Residue.LOG)
        if not database.empty_log(seconds):
            return False
        set_residue(db, Residue.NONE)
    return True


def _index_anew(db: sqlite3.Connection, codec: Codec, analyzer: Analyzer) -> None:
    # FTS5 deletes by adding a mark that spells out each term. Its `optimize` can keep such marks,
    # and knows nothing of terms that another stemmer made.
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
    db.create_function("packed_key", 1, packed_key, deterministic=True)
    leading_nowhere = (
        "DELETE FROM replaced WHERE new NOT IN (SELECT packed_key(key) FROM episodes)"
        " AND new NOT IN (SELECT old FROM replaced)"
    )
    while db.execute(leading_nowhere).rowcount:
        pass
