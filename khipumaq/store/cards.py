"""Helpers for deriving cards from sessions: what has changed, and storing a new version."""

import time
from collections.abc import Iterable, Iterator
from contextlib import suppress
from typing import TypeVar

import msgspec
from msgspec.structs import replace

from khipumaq import times
from khipumaq.model import NOTE, Card
from khipumaq.store.protocol import EVERYTHING, Readable
from khipumaq.store.sqlite import SqliteStore

PROFILE = "profile"
FAILURE = "failure"
HANDOVER = "handover"
# The tag of a failure whose fix the hook may tell of.
HINTED = "hinted"
# The named value that holds how far these cards have been derived.
DERIVED = "derived"
# The named value that holds the revision of the rules that derived them.
DERIVED_BY = "derived_by"
# Raise it when the same episodes would give other cards. Each store then derives its own anew.
DERIVED_REVISION = 1

# Two lists of cards are compared by the count and the sum of the versions in so many buckets.
BUCKETS = 64
# It keeps such a sum exact in the floating point of ArangoDB.
SUM_MODULUS = 1_000_000_007
VECTORS, FAILURE_VECTORS = "vectors", "failure vectors"

Data = TypeVar("Data")


def shared_kind(kind: str) -> str:
    """Name the empty cards that say which of the person's other machines' the team can read."""
    return f"shared {kind}"


def is_pulled_whole(kind: str) -> bool:
    """Whether a push fetches all cards of this kind that the person may read."""
    return kind.startswith((VECTORS, FAILURE_VECTORS))


def is_outdated(store: SqliteStore) -> bool:
    return int(store.value(DERIVED_BY) or 0) < DERIVED_REVISION


def changes_since(store: SqliteStore, cursor: str, limit: int) -> list[tuple[int, str, str]]:
    """Return `SqliteStore.changes` from the named cursor, without moving it."""
    return store.changes(int(store.value(cursor) or 0), limit)


def changed_sessions(
    store: SqliteStore, cursor: str, at_once: int = 50_000
) -> Iterator[dict[str, set[str]]]:
    """Yield the keys of the episodes written since the named cursor, by session, in rounds.

    The cursor moves when the next round is asked for.
    """
    while rows := changes_since(store, cursor, at_once):
        changed: dict[str, set[str]] = {}
        for _, session_id, key in rows:
            changed.setdefault(session_id, set()).add(key)
        yield changed
        store.swap(cursor, store.value(cursor), str(max(seq for seq, _, _ in rows)))


def revised(store: SqliteStore, card: Card) -> list[Card]:
    """Return the card with a version that wins, unless the store has it as it is.

    The version is the time, so that it also wins in the fleet after this store was lost.
    """
    stored = next(store.cards(card.kind, [card.id]), None)
    version = max(time.time_ns() // 10**6, stored.version + 1 if stored else 0)
    if not stored:
        # `redact` drops a session's cards. The stamp has other machines wipe their old copies.
        redacted = times.stamp(times.now()) if store.is_redacted(card.session_id) else ""
        return [replace(card, version=version, redacted=redacted)]
    card = replace(card, version=stored.version, redacted=stored.redacted)
    return [] if card == stored else [replace(card, version=version)]


def unpacked(cards: Iterable[Card], kind: type[Data]) -> Iterator[tuple[Card, Data]]:
    """Yield each card with its data. One that is damaged, or in a later format, is skipped."""
    decoder = msgspec.msgpack.Decoder(kind)
    for card in cards:
        with suppress(msgspec.DecodeError):
            yield card, decoder.decode(card.data)


def notes_of(store: Readable) -> Iterator[Card]:
    return store.cards(NOTE, list(store.card_versions(NOTE, EVERYTHING)))
