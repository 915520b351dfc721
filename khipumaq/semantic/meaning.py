"""How close in meaning a text is to each embedded episode."""

from functools import partial

import numpy as np
from msgspec import structs

from khipumaq.config import Settings
from khipumaq.notices import Notice
from khipumaq.semantic import kind_of, model, model_name, vectors
from khipumaq.store.protocol import Filter, Readable, Scored

# Under this cosine an episode is not offered unless it also has a word of the query.
LEAST_COSINE = 0.3
# A best cosine lower than this does not count in full.
_GOOD_COSINE = 0.5
# Between a hook and its vectors a few episodes always lack one.
_NOTICED_BELOW = 0.95
_ROWS_AT_ONCE = 4096
_NEAREST = 200
# How much of a match comes from the meaning, and not from the words.
_SHARE = 0.3


class Meaning:
    def __init__(self, store: Readable, settings: Settings, text: str, where: Filter) -> None:
        """Embed the text and compare it with the episodes. Raises ModelError."""
        asked, kind = model.load(settings).embed(text), kind_of(model_name(settings))
        self._store, self._where = store, where
        self._hits: list[Scored] = []
        # A card spans a stretch of time, so its rows are tested one by one.
        ids = list(store.card_versions(kind, structs.replace(where, since="", until="")))
        self.embedded = 0
        waiting: list[tuple[str, vectors.Embedded]] = []
        for card, rows in vectors.read(store.cards(kind, ids)):
            self.embedded += len(rows)
            waiting += (
                (card.session_id, row)
                for row in rows
                if where.since <= row.ts < (where.until or "~")
            )
            if len(waiting) >= _ROWS_AT_ONCE:
                self._compare(waiting, asked)
                waiting = []
        self._compare(waiting, asked)
        self._hits.sort(key=lambda hit: hit.score, reverse=True)
        self._cosines = {hit.key: hit.score for hit in self._hits}

    def _compare(
        self, rows: list[tuple[str, vectors.Embedded]], asked: "np.typing.NDArray[np.float32]"
    ) -> None:
        cosines = vectors.unit_vectors([row.vector for _, row in rows], len(asked)) @ asked
        self._hits += (
            Scored(row.key, row.turn, row.ts, session_id, row.agent_id, row.number, True, cosine)
            for (session_id, row), cosine in zip(rows, cosines.tolist(), strict=True)
        )

    def coverage(self) -> list[Notice]:
        """Return a notice if many episodes have no vector."""
        return coverage(self.embedded, _count_episodes(self._store, self._where), "episodes")

    def nearest(self, limit: int) -> list[Scored]:
        return [hit for hit in self._hits[:limit] if hit.score >= LEAST_COSINE]

    def blended(self, hits: dict[str, Scored]) -> dict[str, Scored]:
        """Mix meaning into scores of which the best is 1, and add the nearest episodes."""
        near = {hit.key: hit.scoring(0.0) for hit in self.nearest(_NEAREST)}
        return {
            key: hit
            if (closeness := self.closeness(key)) is None
            else hit.scoring((1 - _SHARE) * hit.score + _SHARE * closeness)
            for key, hit in (near | hits).items()
        }

    def closeness(self, key: str) -> float | None:
        """Score an episode from 0 for the median to 1 for the closest, or None if it has
        no vector.
        """
        if (cosine := self._cosines.get(key)) is None:
            return None
        median = min(self._hits[len(self._hits) // 2].score, LEAST_COSINE - 0.01)
        return max(0.0, (cosine - median) / (max(self._hits[0].score, _GOOD_COSINE) - median))


def meaning_of(
    store: Readable, settings: Settings, text: str, where: Filter
) -> tuple[Meaning | None, list[Notice]]:
    """Compare the text with the episodes. A notice tells if the model is missing."""
    try:
        return Meaning(store, settings, text, where), []
    except model.ModelError as error:
        return None, [without_model(error)]


def without_model(error: model.ModelError) -> Notice:
    return Notice("incomplete", f"Only words were compared, not meanings. {error}")


def coverage(embedded: int, total: int, things: str) -> list[Notice]:
    """Return a notice if many have no vector."""
    notice = Notice(
        "incomplete",
        f"Only {embedded:,} of {total:,} {things} have a vector yet; the others are"
        " found by their words alone. `khipumaq embed` makes the rest of a machine's own.",
    )
    return [notice] if embedded < _NOTICED_BELOW * total else []


def _count_episodes(store: Readable, where: Filter) -> int:
    """Count the episodes under the same filter as the cards, which is not by time."""
    total, own = 0, partial(store.members, where.without) if where.without else list
    store.together([store.tally, own])
    for origin, episodes, *_ in store.tally():
        names = (
            (where.host, origin.host),
            (where.client, origin.client),
            (where.person, origin.person),
        )
        is_in_scope = not where.projects or (origin.project, origin.repository) in where.projects
        total += episodes * (is_in_scope and all(wanted in ("", name) for wanted, name in names))
    return total - len(own())
