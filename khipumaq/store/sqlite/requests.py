"""Counts each request to a model once, for the session that made it.

Every session that has a copy of a request has a row for it. So when the original is forgotten, or
was never stored, the request counts for the first copy.
"""

import hashlib
import sqlite3
from collections.abc import Iterable
from datetime import datetime

from msgspec import structs

from khipumaq.model import USAGE_SECONDS, Request, Tokens, Usage
from khipumaq.store.sqlite.bodies import packed_key, unpacked_key
from khipumaq.times import read_time

_ADD = (
    "INSERT INTO requests VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?) ON CONFLICT DO UPDATE SET"
    " input = excluded.input, output = excluded.output, cache_read = excluded.cache_read,"
    " cache_write = excluded.cache_write WHERE excluded.output > output"
)
_USAGE = f"""
    SELECT second / {USAGE_SECONDS} * {USAGE_SECONDS}, model, count(*),
        sum(input), sum(output), sum(cache_read), sum(cache_write)
    FROM requests AS own WHERE session = ? AND NOT EXISTS (
        SELECT 1 FROM requests WHERE id = own.id AND (copied, second, arrival, session)
            < (own.copied, own.second, own.arrival, own.session)
    ) GROUP BY 1, 2
"""
_SHARING = (
    "SELECT DISTINCT other.session FROM requests AS own CROSS JOIN requests AS other USING (id)"
    " WHERE own.session = ?"
)


def add(db: sqlite3.Connection, requests: Iterable[Request], arrival: int) -> None:
    db.executemany(
        _ADD,
        (
            (
                packed_key(each.session_id),
                int.from_bytes(hashlib.sha256(each.id.encode()).digest()[:8], signed=True),
                each.copied,
                int(datetime.fromisoformat(each.ts).timestamp()),
                arrival,
                each.model,
                *structs.astuple(each.tokens),
            )
            for each in requests
        ),
    )


def remove(db: sqlite3.Connection, session_id: str) -> None:
    db.execute("DELETE FROM requests WHERE session = ?", [packed_key(session_id)])


def rename_model(db: sqlite3.Connection, session_id: str, old: str, new: str) -> None:
    sql = "UPDATE requests SET model = ? WHERE session = ? AND model = ?"
    db.execute(sql, (new, packed_key(session_id), old))


def sharing(db: sqlite3.Connection, session_id: str) -> list[str]:
    """Return the sessions that have any of this one's requests, itself among them."""
    return [unpacked_key(each) for (each,) in db.execute(_SHARING, [packed_key(session_id)])]


def usage(db: sqlite3.Connection, session_id: str) -> tuple[Usage, ...]:
    rows = db.execute(_USAGE, [packed_key(session_id)])
    return tuple(
        Usage(read_time(since), model, count, Tokens(*sums)) for since, model, count, *sums in rows
    )
