"""Records as documents: the record, its digest, and the fields that queries look at.

A `_key` is a digest, since a record's own id may hold what a key may not. `edition` counts how
often a document was written, and the server passes over a write that does not raise it.
"""

import hashlib
from collections.abc import Callable
from dataclasses import dataclass
from datetime import datetime
from typing import Any, Generic, TypeVar

import msgspec

from khipumaq.model import (
    Card,
    Chain,
    Chunk,
    Episode,
    Member,
    Order,
    Origin,
    Record,
    Session,
    Tombstone,
)
from khipumaq.store.local import Chore, Heartbeat
from khipumaq.store.terms import COLUMNS, Analyzer, index_columns

Kept = TypeVar("Kept", bound=Record)
_Any = TypeVar("_Any")
Document = dict[str, Any]


class Replacement(Record, frozen=True):
    old: str
    new: str


class Value(Record, frozen=True):
    name: str
    value: str


def digest(value: object) -> str:
    return hashlib.sha256(msgspec.json.encode(value)).hexdigest()[:32]


def origin_key(origin: Origin) -> str:
    return digest((origin.without_file(),))


def milliseconds(ts: str) -> int:
    return round(datetime.fromisoformat(ts).timestamp() * 1000)


def timed(record: _Any) -> _Any:
    """Return the record. Raises ValueError if one of its times is none."""
    for name in ("ts", "started", "ended", "seen"):
        if hasattr(record, name):
            datetime.fromisoformat(getattr(record, name))
    return record


def project_field(project: str, repository: str) -> str:
    return f"{project}\n{repository}"


def machine_field(host: str, machine_id: str) -> str:
    return digest((host, machine_id))[:16]


@dataclass(frozen=True)
class Kind(Generic[Kept]):
    name: str
    record: type[Kept]
    # What tells one record from another.
    identity: Callable[[Kept], tuple[object, ...]]
    fields: Callable[[Kept, Analyzer], Document] = lambda record, analyzer: {}
    # An index lists all that there are of it.
    is_listed: bool = False

    def key(self, *identity: object) -> str:
        return f"{self.name}-{digest(identity)}"

    def key_of(self, record: Kept) -> str:
        return self.key(*self.identity(record))

    def document(self, record: Kept, collection: str, analyzer: Analyzer) -> Document:
        core = {"_key": self.key_of(record), "type": self.name, "space": collection}
        listed = {"listed": self.name} if self.is_listed else {}
        fields = self.fields(record, analyzer)
        return core | {"digest": digest(record), "record": record} | listed | fields


def _origin_fields(origin: Origin) -> Document:
    return {
        "origin": origin_key(origin),
        "project": project_field(origin.project, origin.repository),
        "host": origin.host,
        "machine": machine_field(origin.host, origin.machine_id),
        "client": origin.client,
        "person": origin.person,
    }


def _episode_fields(episode: Episode, analyzer: Analyzer) -> Document:
    # Two spaces in a row would be an empty term between two others.
    terms = (" ".join(column.split()) for column in index_columns(episode, analyzer))
    return {
        "key": episode.key,
        "session_id": episode.session_id,
        "agent_id": episode.agent_id,
        "number": episode.number,
        "turn": episode.turn,
        "opens": episode.opens_turn and not episode.agent_id,
        "ts": episode.ts,
        # A range over text visits every value in it, and one over numbers does not.
        "time": milliseconds(episode.ts),
        "order": f"{episode.ts} {digest((episode.key,))}",
        **_origin_fields(episode.origin),
        **{column: text for column, text in zip(COLUMNS, terms, strict=True) if text},
    }


def _session_fields(session: Session, _: Analyzer) -> Document:
    span = {"started": milliseconds(session.started), "ended": milliseconds(session.ended)}
    parent = {"tags": [session.forked_from]} if session.forked_from else {}
    return {"session_id": session.session_id, **span, **parent, **_origin_fields(session.origin)}


def _member_fields(member: Member, _: Analyzer) -> Document:
    return {"session_id": member.session_id, "key": member.key, "target": EPISODE.key(member.key)}


def _time_field(record: Tombstone | Order, _: Analyzer) -> Document:
    return {"time": milliseconds(record.ts)}


def _card_fields(card: Card, _: Analyzer) -> Document:
    return {
        "kind": card.kind,
        "id": card.id,
        "version": card.version,
        "session_id": card.session_id,
        "tags": card.tags,
        "time": milliseconds(card.ts),
        **_origin_fields(card.origin),
    }


def _order_identity(order: Order) -> tuple[object, ...]:
    return (
        (order.redacted,) if order.redacted else (order.session_id, order.note_id, order.claim_id)
    )


ORIGIN = Kind(
    "origin", Origin, lambda origin: (origin,), lambda o, _: {"origin": origin_key(o)}, True
)
EPISODE = Kind("episode", Episode, lambda episode: (episode.key,), _episode_fields)
REPLACEMENT = Kind(
    "replacement", Replacement, lambda r: (r.old,), lambda r, _: {"target": EPISODE.key(r.new)}
)
MEMBER = Kind("member", Member, lambda member: (member.session_id, member.key), _member_fields)
SESSION = Kind("session", Session, lambda session: (session.session_id,), _session_fields)
CHAIN = Kind("chain", Chain, lambda chain: (chain.id,), lambda c, _: {"tags": c.session_ids}, True)
CHUNK = Kind("chunk", Chunk, lambda chunk: (chunk.chain, chunk.number))
TOMBSTONE = Kind("tombstone", Tombstone, lambda each: (each.session_id,), _time_field, True)
CARD = Kind("card", Card, lambda card: (card.kind, card.id), _card_fields)
HEARTBEAT = Kind("heartbeat", Heartbeat, lambda heartbeat: (heartbeat.store_id,), is_listed=True)
ORDER = Kind("order", Order, _order_identity, _time_field, True)
CHORE = Kind("chore", Chore, lambda chore: (chore.name,), is_listed=True)
VALUE = Kind("value", Value, lambda value: (value.name,))
