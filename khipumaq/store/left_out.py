"""Remembers where a record that was left out had been written, so that a fork's copy is known.

The store has only a digest of the record's id, and the places are sealed with that id. So nothing
of an excluded project can be read from it without a copy of the record.
"""

import hashlib

import msgspec

from khipumaq.model import Place


def digest(record_id: str) -> bytes:
    return hashlib.sha256(f"left out {record_id}".encode()).digest()[:16]


def sealed(record_id: str, places: tuple[Place, ...]) -> bytes:
    return _with_key(record_id, msgspec.msgpack.encode(places))


def unsealed(record_id: str, data: bytes) -> tuple[Place, ...]:
    return msgspec.msgpack.decode(_with_key(record_id, data), type=tuple[Place, ...])


def _with_key(record_id: str, data: bytes) -> bytes:
    key = hashlib.shake_256(record_id.encode()).digest(len(data))
    return bytes(a ^ b for a, b in zip(data, key, strict=True))
