"""Makes the vectors of this machine's episodes and failures. It is slow, and can be stopped."""

import math
import time
import zlib
from collections.abc import Callable, Iterator, Sequence

import msgspec

from khipumaq.clients.trail import LEFT_OUT
from khipumaq.config import Settings
from khipumaq.model import Batch, Card, Episode
from khipumaq.semantic import failure_kind_of, kind_of, lock_file, model, model_name, vectors
from khipumaq.semantic.vectors import Embedded
from khipumaq.slices import slices
from khipumaq.store.cards import FAILURE, changed_sessions, changes_since, revised
from khipumaq.store.sqlite import SqliteStore, open_store
from khipumaq.system.files import locked
from khipumaq.text import without_escapes

_PER_ROUND = 64
_PROMPT_LENGTH, _REPEATED_PROMPT_LENGTH = 400, 100


def embed(
    settings: Settings,
    on_progress: Callable[[int], None] = lambda _: None,
    on_wait: Callable[[], None] | None = None,
    seconds: float = math.inf,
) -> int:
    """Make the missing vectors, and return how many. It downloads the model if need be."""
    dirs, deadline = settings.dirs, time.monotonic() + seconds
    with locked(lock_file(settings), on_wait), open_store(dirs.store) as store:
        model.fetch(settings)
        embedder = _Embedder(store, model.load(settings), model_name(settings))
        # These are few and short, so they do not wait behind the episodes.
        for ids in slices(vectors.unembedded(store, embedder.failure_kind), _PER_ROUND):
            if time.monotonic() > deadline:
                break
            store.put(Batch(cards=list(embedder.failure_cards(ids))))
            on_progress(len(ids))
        for changed in changed_sessions(store, embedder.kind, _PER_ROUND):
            if time.monotonic() > deadline:
                break
            keys = sorted({key for some in changed.values() for key in some})
            store.put(Batch(cards=list(embedder.cards(keys))))
            on_progress(len(keys))
        return embedder.made


def waiting(settings: Settings) -> dict[str, int]:
    """Return how many of this machine's episodes and failures `embed` has yet to go through."""
    name = model_name(settings)
    with open_store(settings.dirs.store) as store:
        return {
            "episode": len({key for _, _, key in changes_since(store, kind_of(name), -1)}),
            "failure": len(vectors.unembedded(store, failure_kind_of(name))),
        }


def text_of(episode: Episode) -> str:
    """Return the text to embed.

    The model reads only so much, so a long prompt leaves room for the reply.
    """
    length = _PROMPT_LENGTH if episode.opens_turn else _REPEATED_PROMPT_LENGTH
    prompt = episode.user_message[:length] if episode.response else episode.user_message
    return without_escapes(f"{prompt[:2000]}\n{episode.response[:2000]}").strip()


class _Embedder:
    def __init__(self, store: SqliteStore, loaded: model.Model, name: str) -> None:
        self._store, self._model = store, loaded
        self.kind, self.failure_kind = kind_of(name), failure_kind_of(name)
        self.made = 0

    def failure_cards(self, ids: Sequence[str]) -> Iterator[Card]:
        for failure in self._store.cards(FAILURE, ids):
            card, count = vectors.embedded(failure, self._model, self.failure_kind)
            self.made += count
            yield card

    def cards(self, keys: list[str]) -> Iterator[Card]:
        by_card: dict[str, list[Episode]] = {}
        for episode in self._store.get(keys).values():
            if episode.user_message != LEFT_OUT:
                by_card.setdefault(vectors.card_id(episode), []).append(episode)
        for card_id, episodes in by_card.items():
            first = episodes[0]
            data = msgspec.msgpack.encode(self._rows(card_id, episodes))
            card = Card(self.kind, card_id, first.origin, first.ts, 0, data, first.session_id)
            yield from revised(self._store, card)

    def _rows(self, card_id: str, episodes: list[Episode]) -> list[Embedded]:
        stored = [
            r for _, rows in vectors.read(self._store.cards(self.kind, [card_id])) for r in rows
        ]
        known = {row.checksum: row.vector for row in stored}
        # An open end that has been finished is gone.
        rows = {row.key: row for row in stored if self._store.has_episode(row.key)}
        for episode in episodes:
            text = text_of(episode)
            checksum = zlib.crc32(text.encode())
            if checksum not in known:
                known[checksum] = vectors.quantised(self._model.embed(text))
                self.made += 1
            place = (episode.key, episode.turn, episode.ts, episode.agent_id, episode.number)
            rows[episode.key] = Embedded(*place, checksum, known[checksum])
        return sorted(rows.values(), key=lambda row: (row.number, row.key))
