"""The questions that the local store answers."""

import json
import sqlite3
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import cache, lru_cache

import msgspec

from khipumaq.model import (
    NOTE,
    Attachment,
    Card,
    Chain,
    Chunk,
    Episode,
    Member,
    Origin,
    Place,
    Session,
)
from khipumaq.store import visits
from khipumaq.store.protocol import (
    EVERYTHING,
    NEXT_TURNS,
    SEQUEL_LENGTH,
    Filter,
    Match,
    Scored,
    Sequel,
    Stretch,
    Tally,
)
from khipumaq.store.rules import current_key
from khipumaq.store.sqlite import queries
from khipumaq.store.sqlite.bodies import BLOCK_OF_EPISODE, Bodies, Codec, packed_key, unpacked_key
from khipumaq.store.sqlite.scoring import Scorer

CHUNKS = "SELECT chain, number, digest, data FROM links CROSS JOIN chunks USING (digest)"

_LAST_CHARACTER = "\U0010ffff"
# Every question asks for all origins, which seldom change.
_read_origin = lru_cache(maxsize=4096)(msgspec.json.Decoder(Origin).decode)


class Lookups:
    def __init__(self, db: sqlite3.Connection, codec: Codec) -> None:
        self._db, self._codec = db, codec
        self._bodies = Bodies(db, codec)

    def episode(self, key: str) -> Episode | None:
        sql = f"SELECT seq, {BLOCK_OF_EPISODE} FROM episodes WHERE key = ?"
        row = self._db.execute(sql, [key]).fetchone()
        return self._bodies.episode(*row) if row else None

    def has_episode(self, key: str) -> bool:
        return bool(self._db.execute("SELECT 1 FROM episodes WHERE key = ?", [key]).fetchone())

    def replacement(self, old: str) -> str | None:
        sql = "SELECT new FROM replaced WHERE old = ?"
        row = self._db.execute(sql, [packed_key(old)]).fetchone()
        return unpacked_key(row[0]) if row else None

    def session(self, session_id: str) -> Session | None:
        row = self._db.execute(
            "SELECT body FROM sessions WHERE session_id = ?", [session_id]
        ).fetchone()
        return self._codec.unpack(row[0], Session) if row else None

    def left_out(self, record_id: str) -> tuple[Place, ...]:
        """Return the places for which a record was left out, if it was."""
        sql = "SELECT places FROM left_out WHERE digest = ?"
        row = self._db.execute(sql, [visits.digest(record_id)]).fetchone()
        return visits.unsealed(record_id, row[0]) if row else ()

    def chain(self, chain_id: str) -> Chain | None:
        row = self._db.execute("SELECT body FROM chains WHERE id = ?", [chain_id]).fetchone()
        return self._codec.unpack(row[0], Chain) if row else None

    def chunk(self, chain_id: str, number: int) -> Chunk | None:
        row = self._db.execute(
            f"{CHUNKS} WHERE chain = ? AND number = ?", (chain_id, number)
        ).fetchone()
        return Chunk(*row) if row else None

    def chunks_after(self, seq: int) -> Iterator[Chunk]:
        """Yield the chunks that were written after this sequence number, in that order."""
        rows = self._db.execute(f"{CHUNKS} WHERE seq > ? ORDER BY seq", [seq])
        return (Chunk(*row) for row in rows)

    def attachments(self, chain_id: str) -> Iterator[Attachment]:
        """Yield the images and PDFs that a chain's lines name."""
        rows = self._db.execute(
            "SELECT digest, data, chain FROM attached CROSS JOIN attachments USING (digest)"
            " WHERE chain = ? ORDER BY seq",
            [chain_id],
        )
        return (Attachment(*row) for row in rows)

    def attachment(self, digest: str) -> bytes | None:
        row = self._db.execute("SELECT data FROM attachments WHERE digest = ?", [digest]).fetchone()
        return row[0] if row else None


class Reader(Lookups):
    """The reading half of the Store protocol, where each method's contract is."""

    def __init__(self, db: sqlite3.Connection, codec: Codec) -> None:
        super().__init__(db, codec)
        self._scorer = Scorer(db)

    def get(self, keys: Sequence[str]) -> dict[str, Episode]:
        return {key: found for key in keys if (found := self.episode(key) or self._successor(key))}

    def _successor(self, key: str) -> Episode | None:
        current = current_key(key, self.has_episode, self._next_key)
        return self.episode(current) if current else None

    def has_or_had(self, key: str) -> bool:
        """Whether it has this episode, or what replaced it."""
        return current_key(key, self.has_episode, self._next_key) is not None

    def _next_key(self, key: str) -> str | None:
        retired = self._db.execute("SELECT successor FROM retired WHERE key = ?", [key]).fetchone()
        return self.replacement(key) or (retired[0] if retired else None)

    def keys(self, prefix: str, limit: int) -> list[str]:
        sql = "SELECT key FROM {} WHERE key BETWEEN ? AND ? ORDER BY key LIMIT ?"
        values = (prefix, prefix + _LAST_CHARACTER, limit)
        rows = self._db.execute(sql.format("episodes"), values).fetchall()
        # People hold the first characters of keys that are retired since.
        return [key for (key,) in rows or self._db.execute(sql.format("retired"), values)]

    def episodes(self) -> Iterator[Episode]:
        # Only the small rows are sorted. The open cursor keeps one snapshot for the bodies too.
        rows = self._db.execute("SELECT key FROM episodes ORDER BY ts, seq")
        yield from filter(None, (self.episode(key) for (key,) in rows))

    def around(self, stretches: Sequence[Stretch]) -> list[Episode]:
        sql = (
            "SELECT key FROM members CROSS JOIN episodes USING (key, session_id, agent_id)"
            " WHERE members.session_id = ? AND members.agent_id = ? AND number BETWEEN ? AND ?"
        )
        keys = dict.fromkeys(key for each in stretches for (key,) in self._db.execute(sql, each))
        return list(filter(None, map(self.episode, keys)))

    def members(self, session_id: str) -> list[Member]:
        rows = self._db.execute(
            "SELECT session_id, key, place, agent_id FROM members WHERE session_id = ?"
            " ORDER BY place, key",
            [session_id],
        )
        return [Member(*row) for row in rows]

    def keys_at(self, client: str, ts: str) -> list[str]:
        """Return the keys of one client's episodes that have exactly this time."""
        rows = self._db.execute(
            "SELECT key FROM episodes WHERE ts = ?"
            " AND origin IN (SELECT id FROM origins WHERE client = ?)",
            (ts, client),
        )
        return [key for (key,) in rows]

    def shared(self, session_ids: Iterable[str]) -> list[tuple[str, str]]:
        return self._db.execute(
            "SELECT DISTINCT episodes.session_id, members.session_id FROM episodes"
            " JOIN members USING (key) WHERE episodes.session_id != members.session_id"
        ).fetchall()

    def sessions(
        self, where: Filter, limit: int, offset: int = 0, prefix: str = ""
    ) -> list[tuple[Session, int]]:
        allowed = queries.conditions(where, "started", "ended")
        page = (
            "SELECT session_id, ended, body FROM sessions"
            f" WHERE {allowed.text} AND session_id BETWEEN ? AND ?"
            " ORDER BY ended DESC, session_id LIMIT ? OFFSET ?"
        )
        rows = self._db.execute(
            "SELECT body, (SELECT count(*) FROM members WHERE session_id = page.session_id)"
            f" FROM ({page}) AS page ORDER BY ended DESC, session_id",
            [*allowed.values, prefix, prefix + _LAST_CHARACTER, limit, offset],
        )
        return [(self._codec.unpack(body, Session), episodes) for body, episodes in rows]

    def sessions_before(self, ts: str) -> set[str]:
        """Return the sessions that began before this time."""
        rows = self._db.execute("SELECT session_id FROM sessions WHERE started < ?", [ts])
        return {session_id for (session_id,) in rows}

    def count_sessions(self, where: Filter) -> int:
        allowed = queries.conditions(where, "started", "ended")
        return self._number(f"SELECT count(*) FROM sessions WHERE {allowed.text}", allowed.values)

    def chains(self, session_ids: Sequence[str] | None = None) -> list[Chain]:
        rows = self._db.execute("SELECT body FROM chains ORDER BY first_seq")
        every, wanted = (
            [self._codec.unpack(body, Chain) for (body,) in rows],
            set(session_ids or ()),
        )
        return [c for c in every if session_ids is None or not wanted.isdisjoint(c.session_ids)]

    def chunks(self, chain_id: str) -> Iterator[Chunk]:
        rows = self._db.execute(f"{CHUNKS} WHERE chain = ? ORDER BY number", [chain_id])
        return (Chunk(*row) for row in rows)

    def digests(self, chain_id: str) -> list[str]:
        """Return the digests of the chain's chunks, in order."""
        sql = "SELECT digest FROM links WHERE chain = ? ORDER BY number"
        return [digest for (digest,) in self._db.execute(sql, [chain_id])]

    def match(
        self, match: Match, where: Filter, limit: int, read_ahead: int = 0, sequels: bool = False
    ) -> list[Scored]:
        if not match.wanted and not match.required:
            return []
        return self._scorer.best(match, where, limit)

    def sequels(self, episodes: Sequence[Episode]) -> list[Sequel]:
        end_of, session, turns_of = cache(self._end_of), cache(self.session), cache(self._turns_of)
        found = []
        for each in episodes:
            later = [
                turn
                for ts, number, turn in turns_of(each.session_id)
                if turn != each.turn and (ts, number) > (each.ts, each.number)
            ]
            ends = list(filter(None, map(end_of, later[:NEXT_TURNS])))
            found.append(Sequel(session(each.session_id), end_of(each.turn), ends))
        return found

    def _turns_of(self, session_id: str) -> list[tuple[str, int, str]]:
        return self._db.execute(queries.TURNS_OF_SESSION, [session_id]).fetchall()

    def _end_of(self, turn: str) -> Episode | None:
        row = self._db.execute(queries.LAST_OF_TURN, [turn]).fetchone()
        if not (last := self.episode(row[0]) if row else None):
            return None
        prompt, reply = last.user_message[:SEQUEL_LENGTH], last.response[:SEQUEL_LENGTH]
        return msgspec.structs.replace(
            last, user_message=prompt, response=reply, reasoning="", steps=()
        )

    def read_ahead(self, keys: Sequence[str], sequels: bool = False) -> None:
        pass

    def together(self, asks: Iterable[Callable[[], object]]) -> None:
        pass

    def count(self, match: Match, where: Filter, limit: int | None = None) -> int:
        if not match.wanted and not match.required:
            return 0
        return self._scorer.count(match, where, limit)

    def vocabulary(
        self, terms: Sequence[str] = (), prefix: str = "", unless: str = ""
    ) -> dict[str, int]:
        if unless and self.vocabulary([unless]):
            return {}
        if prefix:
            rows = self._db.execute(
                "SELECT term, doc FROM vocabulary WHERE term BETWEEN ? AND ?",
                (prefix, prefix + _LAST_CHARACTER),
            )
        else:
            rows = self._db.execute(
                "SELECT term, doc FROM json_each(?) CROSS JOIN vocabulary ON term = value",
                [json.dumps(list(terms), ensure_ascii=False)],
            )
        return {term: episodes for term, episodes in rows if episodes}

    def origins(self) -> list[Origin]:
        rows = self._db.execute(
            "SELECT body FROM origins WHERE EXISTS (SELECT 1 FROM episodes WHERE origin = id)"
        )
        return [_read_origin(body) for (body,) in rows]

    def own_origins(self) -> list[Origin]:
        """Return the origins of episodes, sessions and notes, but not of what is pulled."""
        rows = self._db.execute(
            "SELECT body FROM origins WHERE EXISTS (SELECT 1 FROM episodes WHERE origin = id)"
            " OR id IN (SELECT origin FROM sessions)"
            " OR id IN (SELECT origin FROM cards WHERE kind = ? AND seq IS NOT NULL)",
            [NOTE],
        )
        return [_read_origin(body) for (body,) in rows]

    def parts_from(
        self, origins: Sequence[Origin], other_than: Sequence[Origin]
    ) -> dict[str, set[str]]:
        """Return the keys of these origins' episodes by session, without the sessions of
        `other_than`.
        """
        parts: dict[str, set[str]] = {}
        for session_id, key in self._db.execute(*queries.parts(origins, other_than)):
            parts.setdefault(session_id, set()).add(key)
        return parts

    def tally(self, where: Filter = EVERYTHING) -> list[Tally]:
        allowed = queries.conditions(where, "ts", "ts")
        rows = self._db.execute(
            "SELECT body, number, oldest, newest FROM origins JOIN (SELECT origin,"
            " count(*) AS number, min(ts) AS oldest, max(ts) AS newest FROM episodes"
            f" WHERE {allowed.text} GROUP BY origin) ON origin = id",
            allowed.values,
        )
        return [Tally(_read_origin(body), *rest) for body, *rest in rows]

    def activity_counts(self, where: Filter) -> dict[str, int]:
        allowed = queries.conditions(where, "ts", "ts")
        sql = f"SELECT substr(ts, 1, 15), count(*) FROM episodes WHERE {allowed.text} GROUP BY 1"
        return dict(self._db.execute(sql, allowed.values))

    def card_versions(self, kind: str, where: Filter, tags: Sequence[str] = ()) -> dict[str, int]:
        return dict(self._db.execute(*queries.card_versions(kind, where, tags)))

    def card_heads(self, kind: str) -> list[tuple[str, int, Origin]]:
        """Return each card's id, version and origin, without reading the cards."""
        rows = self._db.execute(
            "SELECT cards.id, version, origins.body FROM cards"
            " JOIN origins ON origin = origins.id WHERE kind = ?",
            [kind],
        )
        return [(card_id, version, _read_origin(body)) for card_id, version, body in rows]

    def cards(self, kind: str, ids: Sequence[str]) -> Iterator[Card]:
        for card_id in ids:
            if row := self._db.execute(
                "SELECT body FROM cards WHERE kind = ? AND id = ?", (kind, card_id)
            ).fetchone():
                yield self._codec.unpack(row[0], Card)

    def value(self, name: str) -> str | None:
        row = self._db.execute("SELECT value FROM meta WHERE name = ?", [name]).fetchone()
        return row[0] if row else None

    def _number(self, sql: str, values: Sequence[object] = ()) -> int:
        return int(self._db.execute(sql, values).fetchone()[0])
