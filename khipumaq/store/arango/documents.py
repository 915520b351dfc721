"""Records as documents: `{_key, digest, record}`, and the fields that queries look at.

A `_key` is a digest, since a record's own id may hold what a key may not.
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
from khipumaq.store.arango import schema
from khipumaq.store.local import Chore, Heartbeat
from khipumaq.store.terms import COLUMNS, Analyzer, index_columns

Kept = TypeVar("Kept", bound=Record)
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


def project_field(project: str, repository: str) -> str:
    return f"{project}\n{repository}"


@dataclass(frozen=True)
class Kind(Generic[Kept]):
    collection: str
    record: type[Kept]
    # What tells one record from another.
    identity: Callable[[Kept], tuple[object, ...]]
    fields: Callable[[Kept, Analyzer], Document] = lambda record, analyzer: {}

    def key(self, record: Kept) -> str:
        return digest(self.identity(record))

    def document(self, record: Kept, analyzer: Analyzer) -> Document:
        core = {"_key": self.key(record), "digest": digest(record), "record": record}
        return core | self.fields(record, analyzer)


def _origin_fields(origin: Origin) -> Document:
    return {
        "origin": origin_key(origin),
        "project": project_field(origin.project, origin.repository),
        "host": origin.host,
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
    return {"session_id": session.session_id, **span, **_origin_fields(session.origin)}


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


ORIGIN = Kind(schema.ORIGINS, Origin, lambda origin: (origin,))
EPISODE = Kind(schema.EPISODES, Episode, lambda episode: (episode.key,), _episode_fields)
REPLACEMENT = Kind(schema.REPLACED, Replacement, lambda replacement: (replacement.old,))
MEMBER = Kind(
    schema.MEMBERS,
    Member,
    lambda member: (member.session_id, member.key),
    lambda member, _: {"session_id": member.session_id, "key": member.key},
)
SESSION = Kind(schema.SESSIONS, Session, lambda session: (session.session_id,), _session_fields)
CHAIN = Kind(
    schema.CHAINS,
    Chain,
    lambda chain: (chain.id,),
    lambda chain, _: {"session_ids": chain.session_ids},
)
CHUNK = Kind(schema.CHUNKS, Chunk, lambda chunk: (chunk.chain, chunk.number))
TOMBSTONE = Kind(schema.TOMBSTONES, Tombstone, lambda tombstone: (tombstone.session_id,))
ORDER = Kind(schema.ORDERS, Order, _order_identity)
CARD = Kind(schema.CARDS, Card, lambda card: (card.kind, card.id), _card_fields)
HEARTBEAT = Kind(schema.MACHINES, Heartbeat, lambda heartbeat: (heartbeat.store_id,))
CHORE = Kind(schema.CHORES, Chore, lambda chore: (chore.name,))
VALUE = Kind(schema.VALUES, Value, lambda value: (value.name,))
