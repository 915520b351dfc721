"""Keeps each session's cards up to date, on the machine that has its transcript."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path

import msgspec

from khipumaq.brief.handover import handover_cards
from khipumaq.insight.derive import SessionCards
from khipumaq.model import Batch, Card
from khipumaq.slices import slices
from khipumaq.store.cards import (
    DERIVED,
    DERIVED_BY,
    DERIVED_REVISION,
    FAILURE,
    changed_sessions,
    changes_since,
    is_outdated,
    revised,
)
from khipumaq.store.protocol import EVERYTHING
from khipumaq.store.sqlite import SqliteStore, open_store
from khipumaq.store.terms import Analyzer
from khipumaq.system.files import locked
from khipumaq.system.paths import Dirs
from khipumaq.system.processes import usable_cores, worker_pool

_CARDS_PER_WRITE = 500
_EPISODES_PER_TASK = 150
# From this many new episodes, the work is spread over the cores.
_SHARED_FROM = 500


def derive(dirs: Dirs, anew: bool = False) -> None:
    """Derive the cards for the episodes written since the last run, or for all if asked
    or if earlier rules made them.

    It can be killed and repeated.

    It may fork, so no store may be open in this process.
    """
    if not dirs.store.exists():
        return
    with locked(dirs.store.with_name("derive.lock")):
        with open_store(dirs.store) as store:
            if anew or is_outdated(store):
                _start_over(store)
            behind = changes_since(store, DERIVED, _SHARED_FROM)
        with _mapper(len(behind) >= _SHARED_FROM) as each, open_store(dirs.store) as store:
            for changed in changed_sessions(store, DERIVED):
                for cards in each(partial(_cards_of, dirs.store), _tasks(changed)):
                    store.put(Batch(cards=cards))


def _tasks(changed: dict[str, set[str]]) -> list[list[tuple[str, set[str]]]]:
    """Divide the sessions by their work, the longest first, so that the workers end together."""
    tasks: list[list[tuple[str, set[str]]]] = []
    room = 0
    for session_id, keys in sorted(changed.items(), key=lambda each: -len(each[1])):
        if room <= 0:
            tasks.append([])
            room = _EPISODES_PER_TASK
        tasks[-1].append((session_id, keys))
        room -= len(keys)
    return tasks


@contextmanager
def _mapper(is_much: bool) -> Iterator[Callable[..., Iterator[list[Card]]]]:
    if is_much and usable_cores() > 1:
        with worker_pool(usable_cores()) as pool:
            yield pool.map
    else:
        yield map


def _cards_of(path: Path, changed: list[tuple[str, set[str]]]) -> list[Card]:
    analyzer = Analyzer()
    with open_store(path) as store, store.snapshot():
        return [
            card
            for session_id, keys in changed
            if (session := store.session(session_id))
            for card in (
                *SessionCards(store, session).cards(keys, analyzer),
                *handover_cards(store, session),
            )
        ]


def _start_over(store: SqliteStore) -> None:
    """Empty the derived cards.

    A failure that is not found again stays empty, in the fleet store too.
    """
    store.swap(DERIVED, store.value(DERIVED), "0")
    ids = sorted(store.card_versions(FAILURE, EVERYTHING).keys() - store.pulled(FAILURE).keys())
    for some in slices(ids, _CARDS_PER_WRITE):
        cards = store.cards(FAILURE, some)
        emptied = [msgspec.structs.replace(card, data=b"", tags=()) for card in cards]
        store.put(Batch(cards=[new for card in emptied for new in revised(store, card)]))
    store.swap(DERIVED_BY, store.value(DERIVED_BY), str(DERIVED_REVISION))
