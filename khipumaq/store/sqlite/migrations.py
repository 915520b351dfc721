"""The schema. Migrations are only ever appended; the file's format is how many it has had."""

import sqlite3
import uuid
from collections.abc import Callable


def m001_initial(db: sqlite3.Connection) -> None:
    # Every `seq` comes from one rising counter and is never reused: a changed record gets a new
    # one. That makes the tables an outbox. Each `body` is the whole record, packed by `codec`;
    # an origin's and a tombstone's are JSON, and `bodies` has blocks of episodes. A card without a
    # `seq` is pulled from the fleet. `replaced` has keys as `bodies.packed_key` makes them.
    statements = """
        CREATE TABLE meta (name TEXT PRIMARY KEY, value TEXT NOT NULL) WITHOUT ROWID;

        CREATE TABLE origins (
            id INTEGER PRIMARY KEY,
            client TEXT NOT NULL, person TEXT NOT NULL, host TEXT NOT NULL,
            project TEXT NOT NULL, repository TEXT NOT NULL, body TEXT NOT NULL UNIQUE
        );

        CREATE TABLE episodes (
            seq INTEGER PRIMARY KEY, key TEXT NOT NULL UNIQUE, session_id TEXT NOT NULL,
            origin INTEGER NOT NULL, turn TEXT NOT NULL, ts TEXT NOT NULL,
            agent_id TEXT NOT NULL, number INTEGER NOT NULL, terms_crc INTEGER NOT NULL
        );
        CREATE INDEX episodes_by_origin ON episodes (origin, ts);
        CREATE TABLE bodies (seq INTEGER PRIMARY KEY, body BLOB NOT NULL);
        CREATE TABLE replaced (old BLOB PRIMARY KEY, new BLOB NOT NULL) WITHOUT ROWID;

        CREATE VIRTUAL TABLE search USING fts5 (
            tool, content, error, code, path, echo, lead, content = '', tokenize = 'ascii'
        );
        CREATE VIRTUAL TABLE vocabulary USING fts5vocab (search, row);
        INSERT INTO search (search, rank) VALUES ('hashsize', 16777216);
        INSERT INTO search (search, rank) VALUES ('automerge', 8);

        CREATE TABLE members (
            seq INTEGER PRIMARY KEY, session_id TEXT NOT NULL, key TEXT NOT NULL,
            place TEXT NOT NULL, agent_id TEXT NOT NULL,
            UNIQUE (key, session_id)
        );
        CREATE INDEX members_by_session ON members (session_id);
        CREATE TABLE sessions (
            seq INTEGER PRIMARY KEY, session_id TEXT NOT NULL UNIQUE, origin INTEGER NOT NULL,
            started TEXT NOT NULL, ended TEXT NOT NULL, body BLOB NOT NULL
        );
        CREATE TABLE tombstones (
            seq INTEGER PRIMARY KEY, session_id TEXT NOT NULL UNIQUE, body TEXT NOT NULL
        );

        CREATE TABLE chains (
            id TEXT NOT NULL UNIQUE, seq INTEGER NOT NULL UNIQUE, first_seq INTEGER NOT NULL,
            body BLOB NOT NULL
        );
        CREATE TABLE links (
            seq INTEGER PRIMARY KEY, chain TEXT NOT NULL, number INTEGER NOT NULL,
            digest TEXT NOT NULL,
            UNIQUE (chain, number)
        );
        CREATE TABLE chunks (digest TEXT NOT NULL UNIQUE, data BLOB NOT NULL);

        CREATE TABLE cards (
            row INTEGER PRIMARY KEY, seq INTEGER UNIQUE, kind TEXT NOT NULL, id TEXT NOT NULL,
            version INTEGER NOT NULL, session_id TEXT NOT NULL, origin INTEGER NOT NULL,
            ts TEXT NOT NULL, body BLOB NOT NULL,
            UNIQUE (kind, id)
        );
        CREATE INDEX cards_by_session ON cards (session_id, kind);
        CREATE TABLE tags (
            tag TEXT NOT NULL, card INTEGER NOT NULL, PRIMARY KEY (tag, card)
        ) WITHOUT ROWID;
        CREATE INDEX tags_by_card ON tags (card);

        CREATE TABLE positions (
            name TEXT NOT NULL, number INTEGER NOT NULL, chain TEXT NOT NULL UNIQUE,
            token TEXT NOT NULL, body BLOB NOT NULL,
            UNIQUE (name, number)
        );
        CREATE TABLE files (path_digest BLOB PRIMARY KEY, body BLOB NOT NULL) WITHOUT ROWID;
        CREATE TABLE problems (
            file TEXT NOT NULL, line INTEGER NOT NULL, reason TEXT NOT NULL, chain TEXT,
            PRIMARY KEY (file, line, reason)
        ) WITHOUT ROWID
    """
    for statement in statements.split(";"):
        db.execute(statement)
    db.execute("INSERT INTO meta VALUES ('seq', '0'), ('store_id', ?)", [uuid.uuid4().hex])


def m002_second_format(db: sqlite3.Connection) -> None:
    # An attachment is kept once, and `attached` lists the chains that name it. `redactions` has the
    # sessions that `redact` has rewritten, so that a push does the same to the fleet's copy.
    # `departed` has the chains that were removed or renamed, so the backup knows they are not lost.
    # For `left_out` see `store/visits.py`, and for `requests` the module of that name. `retired`
    # cannot be derived, since the parsers that made its keys are gone.
    statements = """
        CREATE TABLE attachments (digest TEXT NOT NULL UNIQUE, data BLOB NOT NULL);
        CREATE TABLE attached (
            seq INTEGER PRIMARY KEY, chain TEXT NOT NULL, digest TEXT NOT NULL,
            UNIQUE (chain, digest)
        );
        CREATE TABLE redactions (seq INTEGER PRIMARY KEY, session_id TEXT NOT NULL UNIQUE);
        CREATE TABLE forks (
            parent TEXT NOT NULL, session_id TEXT NOT NULL, PRIMARY KEY (parent, session_id)
        ) WITHOUT ROWID;
        CREATE TABLE left_out (digest BLOB PRIMARY KEY, places BLOB NOT NULL) WITHOUT ROWID;
        CREATE TABLE departed (chain TEXT PRIMARY KEY) WITHOUT ROWID;
        CREATE TABLE retired (
            seq INTEGER PRIMARY KEY, key TEXT NOT NULL UNIQUE, successor TEXT NOT NULL
        );
        CREATE TABLE requests (
            session BLOB NOT NULL, id INTEGER NOT NULL, copied INTEGER NOT NULL,
            second INTEGER NOT NULL, arrival INTEGER NOT NULL, model TEXT NOT NULL,
            input INTEGER NOT NULL, output INTEGER NOT NULL,
            cache_read INTEGER NOT NULL, cache_write INTEGER NOT NULL,
            PRIMARY KEY (id, session)
        ) WITHOUT ROWID;
        CREATE INDEX requests_by_session ON requests (session);
        CREATE INDEX episodes_by_turn ON episodes (turn, number);
        UPDATE meta SET value = '2' WHERE name = 'residue' AND value = '1'
    """
    for statement in statements.split(";"):
        db.execute(statement)


MIGRATIONS: list[Callable[[sqlite3.Connection], None]] = [
    m001_initial,
    m002_second_format,
]
