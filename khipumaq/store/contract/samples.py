"""What the points of the contract are made of."""

from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

from msgspec.structs import replace

from khipumaq.model import Batch, Chain, Chunk, Episode, Member, Origin, Session, Tombstone
from khipumaq.store.protocol import EVERYTHING, Clause, Filter, Match, Phrase, Store
from khipumaq.text import one_line

# By name. Each is given an empty store, and raises UnmetError.
POINTS: dict[str, Callable[[Store], None]] = {}

HERE = Origin("codex", "Ada", "laptop", "m1", "/a.jsonl", "shop")
THERE = Origin("claude-code", "Bo", "server", "m2", "/b.jsonl", "api", "example.com/acme/api")
OLD = Origin("codex", "Ada", "laptop", "m1", "/a.jsonl", "old", imported=True, old_label="old")
EITHER_ORDER = {"in order": 1, "out of order": -1}


class UnmetError(Exception):
    """A store did something other than it must."""


def expect(found: object, wanted: object) -> None:
    if found != wanted:
        raise UnmetError(
            f"expected {one_line(repr(wanted), 600)}, found {one_line(repr(found), 600)}"
        )


def point(check: Callable[[Store], None]) -> None:
    POINTS[check.__name__.replace("_", " ")] = check


def point_for(cases: Mapping[str, object]) -> Callable[[Callable[[Any, Store], None]], None]:
    def register(check: Callable[[Any, Store], None]) -> None:
        for label, case in cases.items():
            POINTS[f"{check.__name__.replace('_', ' ')} ({label})"] = partial(check, case)

    return register


def day(number: int) -> str:
    return f"2026-03-{number:02}T00:00:00.000Z"


def episode(key: str, response: str = "Done.", **fields: Any) -> Episode:
    return replace(Episode(key, "s", HERE, day(1), key, key, response=response), **fields)


def batch(*episodes: Episode) -> Batch:
    return Batch(
        episodes=list(episodes),
        members=[Member(e.session_id, e.key, e.ts) for e in episodes],
        sessions=[Session(e.session_id, e.origin, e.ts, e.ts) for e in episodes],
    )


def archived(chain_id: str, session_id: str, *digests: str) -> Batch:
    return Batch(
        chains=[Chain(chain_id, HERE, day(1), (session_id,), len(digests))],
        chunks=[Chunk(chain_id, n, digest, digest.encode()) for n, digest in enumerate(digests)],
    )


def forgetting(session_id: str) -> Batch:
    return Batch(tombstones=[Tombstone(session_id, day(2))])


def put(store: Store, *batches: Batch) -> None:
    for each in batches:
        store.put(each)
    store.settle()


def got(store: Store, *keys: str) -> list[Episode]:
    return list(store.get(keys).values())


def clauses(*texts: str) -> tuple[Clause, ...]:
    return tuple((Phrase(tuple(t.rstrip("*").split()), t.endswith("*")),) for t in texts)


def matched(store: Store, match: Match, where: Filter = EVERYTHING) -> list[str]:
    keys = [hit.key for hit in store.match(match, where, 100)]
    expect(store.count(match, where), len(keys))
    return keys


OPEN = episode("prompt", "", user_message="walrus")
FINISHED = replace(OPEN, key="reply", response="Done.", version=2, replaces=("prompt",))
