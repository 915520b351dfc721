"""Sessions as vectors of each lens's TF-IDF, and those that are like some and unlike others."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import cache
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from khipumaq.config import Settings
from khipumaq.insight import derive
from khipumaq.insight.derive import Profile
from khipumaq.model import Session
from khipumaq.notices import Notice
from khipumaq.semantic import model_name
from khipumaq.store.cards import PROFILE, unpacked
from khipumaq.store.protocol import LENS_WEIGHTS, Filter, Readable
from khipumaq.store.terms import Analyzer
from khipumaq.text import counted

Floats = NDArray[np.floating[Any]]
Indices = NDArray[np.integer[Any]]

LENSES = list(LENS_WEIGHTS)
# With semantic search, how much of `content` comes from the meaning and not the words.
MEANING_SHARE = 0.5
# The commonest terms are multiplied as a full matrix, and the others through their lists.
_DENSE_TERMS = 512
_EVIDENCE = 0.5
_ROWS_AT_ONCE = 500

# So many sessions that have no profile yet are read on the spot.
_READ_AT_ONCE = 50


class Space:
    """The sessions as sparse vectors, in parallel arrays of row, term and value, ordered by row."""

    def __init__(
        self,
        profiles: Sequence[Profile],
        weights: Mapping[str, float],
        meanings: Floats | None = None,
    ) -> None:
        """Take `meanings`, a unit vector for each profile, or zeros where there is none."""
        self.size = len(profiles)
        # By term: its lens, and the first word that was seen for it.
        self.words: list[tuple[str, str]] = []
        self.rows, self.terms, counts = self._entries(profiles)
        self.holders = np.bincount(self.terms, minlength=len(self.words))
        self.lens_of_term = np.array([LENSES.index(lens) for lens, _ in self.words], int)
        self.lenses = self.lens_of_term[self.terms]
        values = (1 + np.log(counts)) * np.log((self.size + 1) / (self.holders[self.terms] - 0.5))

        cells = self.rows * len(LENSES) + self.lenses
        lengths = np.bincount(cells, values**2, self.size * len(LENSES)).reshape(-1, len(LENSES))
        # A lens with only a few common words says little, and counts for less.
        shares = lengths**_EVIDENCE * np.array([weights[lens] for lens in LENSES])
        shares /= np.maximum(shares.sum(axis=1, keepdims=True), 1e-12)
        self._meanings = np.zeros((self.size, 0), np.float32)
        if meanings is not None:
            given_up = shares[:, 0] * MEANING_SHARE * meanings.any(axis=1)
            self._meanings = (meanings * np.sqrt(given_up)[:, None]).astype(np.float32)
            shares[:, 0] -= given_up
        self.values = values * np.sqrt(shares.ravel()[cells] / lengths.ravel()[cells])

    def _entries(self, profiles: Sequence[Profile]) -> tuple[Indices, Indices, Floats]:
        stem = cache(Analyzer().stem)
        numbers = {lens: _Numbers(lens, self.words, stem) for lens in LENSES}
        terms: list[int] = []
        counts: list[int] = []
        sizes = []
        for profile in profiles:
            before = len(terms)
            for lens in filter(profile.get, LENSES):
                terms += map(numbers[lens].__getitem__, profile[lens])
                counts += profile[lens].values()
            sizes.append(len(terms) - before)
        width = max(1, len(self.words))
        # Forms of one word are one term.
        cells = np.repeat(np.arange(self.size), sizes) * width + np.array(terms, int)
        distinct, at = np.unique(cells, return_inverse=True)
        summed = np.bincount(at, np.maximum(np.array(counts, float), 1), len(distinct))
        return distinct // width, distinct % width, summed.astype(float)

    def by_lens(self, row: int) -> Floats:
        """Return for every session what each lens adds to its similarity to this one."""
        own = np.zeros(len(self.words))
        own[self.terms[self.rows == row]] = self.values[self.rows == row]
        cells = self.rows * len(LENSES) + self.lenses
        sums = np.bincount(cells, self.values * own[self.terms], self.size * len(LENSES))
        parts = sums.astype(float).reshape(-1, len(LENSES))
        parts[:, 0] = np.maximum(parts[:, 0] + self._meanings @ self._meanings[row], 0)
        return parts

    def similarities(self) -> Iterator[tuple[int, Floats]]:
        """Yield each session's similarity to every later one, from 0 to 1, some rows at a time.

        A block's rows and its columns both start at the number that comes with it.
        """
        commonest = np.argsort(-self.holders, kind="stable")[:_DENSE_TERMS]
        column = np.full(len(self.words), -1)
        column[commonest] = np.arange(len(commonest))
        is_dense = column[self.terms] >= 0
        dense = np.zeros((self.size, len(commonest)), np.float32)
        dense[self.rows[is_dense], column[self.terms[is_dense]]] = self.values[is_dense]
        dense = np.hstack([dense, self._meanings])
        is_listed = ~is_dense & (self.holders[self.terms] > 1)
        lists = _Lists(
            self.rows[is_listed], self.terms[is_listed], self.values[is_listed], self.size
        )
        for first in range(0, self.size, _ROWS_AT_ONCE):
            block = dense[first : first + _ROWS_AT_ONCE] @ dense[first:].T
            for row, products in enumerate(block):
                products += lists.products(first + row)[first:]
                products[: row + 1] = 0
            yield first, np.clip(block, 0, 1, out=block)

    def totals(self, rows: Sequence[int] | Indices) -> tuple[Floats, Indices]:
        """Return for each term the sum of its values in these sessions, and how many of them hold
        it.
        """
        starts, ends = (np.searchsorted(self.rows, rows, side) for side in ("left", "right"))
        entries = _ranges(starts, ends - starts)
        terms = self.terms[entries]
        sums = np.bincount(terms, self.values[entries], len(self.words)).astype(float)
        return sums, np.bincount(terms, minlength=len(self.words))


class _Numbers(dict[str, int]):
    """The term of each word of a lens."""

    def __init__(self, lens: str, words: list[tuple[str, str]], stem: Callable[[str], str]) -> None:
        self._lens, self._words = lens, words
        self._stem = str if lens in ("tool", "path") else stem
        self._by_stem: dict[str, int] = {}

    def __missing__(self, word: str) -> int:
        term = self[word] = self._by_stem.setdefault(self._stem(word), len(self._words))
        if term == len(self._words):
            self._words.append((self._lens, word))
        return term


class _Lists:
    """Lists for each term the sessions that hold it."""

    def __init__(self, rows: Indices, terms: Indices, values: Floats, size: int) -> None:
        by_term = np.argsort(terms, kind="stable")
        self._holders, self._held = rows[by_term].astype(np.int32), values[by_term].astype("f4")
        # For each entry, the part of its term's list that comes after it.
        self._starts = np.empty(len(terms), int)
        self._starts[by_term] = np.arange(1, len(terms) + 1)
        self._lengths = np.cumsum(np.bincount(terms))[terms] - self._starts
        self._values, self._size = values, size
        self._bounds = np.searchsorted(rows, np.arange(size + 1))

    def products(self, row: int) -> Floats:
        """Return the row's dot product with each later session."""
        own = slice(self._bounds[row], self._bounds[row + 1])
        lengths = self._lengths[own]
        at = _ranges(self._starts[own], lengths)
        products = self._held[at] * np.repeat(self._values[own], lengths)
        return np.bincount(self._holders[at], products, self._size).astype(np.float32)


def _ranges(starts: Indices, lengths: Indices) -> Indices:
    """Return the numbers of each range, one range after the other."""
    return np.repeat(starts - np.cumsum(lengths) + lengths, lengths) + np.arange(lengths.sum())


class Neighbour(NamedTuple):
    row: int
    score: float
    # What each lens adds to the score, or takes from it.
    lenses: dict[str, float]


def neighbours(space: Space, like: Sequence[int], unlike: Sequence[int]) -> list[Neighbour]:
    """Return the neighbours, best first.

    A score is the mean similarity to `like` less the greatest to `unlike`.
    """
    nothing: Floats = np.zeros((space.size, len(LENSES)))
    near = np.mean([space.by_lens(row) for row in like], axis=0) if like else nothing
    far = nothing
    for parts in map(space.by_lens, unlike):
        far = np.where((parts.sum(axis=1) > far.sum(axis=1))[:, None], parts, far)
    lenses = near - far
    scores = lenses.sum(axis=1)
    is_listed = near.sum(axis=1) > 0 if like else np.ones(space.size, bool)
    is_listed[[*like, *unlike]] = False
    return [
        Neighbour(row, float(scores[row]), dict(zip(LENSES, lenses[row].tolist(), strict=True)))
        for row in np.argsort(-scores, kind="stable").tolist()
        if is_listed[row]
    ]


def gather(
    store: Readable,
    settings: Settings,
    sessions: Sequence[Session],
    where: Filter,
    weights: Mapping[str, float],
) -> tuple[Space, list[Notice]]:
    """Build the space with a row for each session, in order. Notices say what it lacks."""
    ids = [session.session_id for session in sessions]
    # This spares the fleet store from sending what this machine has.
    store.card_versions(PROFILE, where)
    profiles = {card.id: data for card, data in unpacked(store.cards(PROFILE, ids), Profile)}
    missing, analyzer = [each for each in ids if each not in profiles], Analyzer()
    for session_id in missing[:_READ_AT_ONCE]:
        profiles[session_id] = derive.read_profile(store, session_id, analyzer)
    notices = []
    if left_out := missing[_READ_AT_ONCE:]:
        notices.append(
            Notice(
                "incomplete",
                f"{counted(len(left_out), 'session')} cannot be compared yet. Run `khipumaq sweep`"
                " on the machines that have them.",
            )
        )
    meanings = None
    if settings.semantic:
        from khipumaq.semantic.vectors import session_meanings

        meanings = session_meanings(store, model_name(settings), ids)
        if lacking := int((~meanings.any(axis=1)).sum()):
            notices.append(
                Notice(
                    "incomplete",
                    f"Of {counted(len(ids), 'session')}, {lacking:,} had no vectors yet, so only"
                    " their words were compared.",
                )
            )
    return Space([profiles.pop(each, {}) for each in ids], weights, meanings), notices
