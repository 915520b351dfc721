"""Counts the matches and finds the best by BM25, without scoring those that cannot be among them.

A phrase adds less than `_MOST` times its rarity to a score, however often an episode has it. So the
phrases that an episode holds give a bound on its score, which is far quicker to find.
"""

import math
import sqlite3
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from functools import lru_cache

from khipumaq.store.protocol import Filter, Match, Scored
from khipumaq.store.sqlite import queries
from khipumaq.store.sqlite.queries import Sql

# So many matches are scored before any is ruled out.
SCORED_FIRST = 8000
# These are FTS5's: `k1 + 1`, and the rarity of a phrase that over half of the episodes hold.
_MOST, _LEAST_RARITY = 2.2, 1e-6
_LISTS_KEPT = 40

# A score, and the `seq` of its episode.
_Score = tuple[float, int]


class Scorer:
    def __init__(self, db: sqlite3.Connection) -> None:
        self._db, self._listed = db, self._list

    @contextmanager
    def remembering(self) -> Iterator[None]:
        """Pass over the index only once for each list. The store must not change meanwhile."""
        self._listed = lru_cache(_LISTS_KEPT)(self._list)
        try:
            yield
        finally:
            self._listed = self._list

    def count(self, match: Match, where: Filter, limit: int | None) -> int:
        text, values = queries.matching(match, where)
        if limit is None:
            return _length(self._listed(text, *values))
        sql = f"SELECT count(*) FROM ({text} LIMIT ?)"
        return int(self._db.execute(sql, [*values, limit]).fetchone()[0])

    def best(self, match: Match, where: Filter, limit: int) -> list[Scored]:
        matches, holders = queries.matching(match, where), queries.holders(match)
        if match.newest_first:
            chosen = self._db.execute(*queries.newest(matches, limit)).fetchall()
        elif len(holders) == 1:
            # All have the same bound.
            chosen = self._db.execute(*queries.scores(match, matches, limit)).fetchall()
        else:
            listed = self._listed(matches.text, *matches.values)
            chosen = self._within_bounds(match, listed, holders, limit)
        return [Scored(*row) for each in chosen for row in self._db.execute(queries.SCORED, each)]

    def _within_bounds(
        self, match: Match, matches: str, holders: list[Sql], limit: int
    ) -> list[_Score]:
        """Score the matches with the highest bounds, and then each that could still beat them."""
        if _length(matches) <= (first := max(SCORED_FIRST, limit)):
            return self._scores(match, matches, limit)
        # It is slow to load, and most stores never have so many matches.
        import numpy as np

        seqs = np.fromstring(matches, int, sep=",")
        (episodes,) = self._db.execute("SELECT count(*) FROM search_docsize").fetchone()
        bounds = np.zeros(len(seqs))
        for text, values in holders:
            held = np.fromstring(self._listed(text, *values), int, sep=",")
            rarity = math.log((episodes - len(held) + 0.5) / (len(held) + 0.5))
            bounds += _MOST * max(rarity, _LEAST_RARITY) * np.isin(seqs, held, kind="table")
        likeliest, others = np.split(np.argsort(-bounds, kind="stable"), [first])
        found = self._scores(match, _joined(seqs[likeliest].tolist()), limit)
        rivals = others[bounds[others] >= found[-1][0]] if found else others
        found += self._scores(match, _joined(seqs[rivals].tolist()), limit)
        return sorted(found, reverse=True)[:limit]

    def _scores(self, match: Match, seqs: str, limit: int) -> list[_Score]:
        among = Sql("SELECT value FROM json_each(?)", [f"[{seqs}]"])
        return self._db.execute(*queries.scores(match, among, limit)).fetchall() if seqs else []

    def _list(self, text: str, *values: object) -> str:
        """Return each `seq` that a query selects, with commas. A row for each is far slower."""
        sql = f"SELECT group_concat(seq) FROM ({text})"
        return self._db.execute(sql, values).fetchone()[0] or ""


def _joined(seqs: Iterable[int]) -> str:
    return ",".join(map(str, seqs))


def _length(seqs: str) -> int:
    return seqs.count(",") + 1 if seqs else 0
