"""Sessions as vectors of each lens's TF-IDF, and those that are like some and unlike others."""

from array import array
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from functools import cache
from itertools import islice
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
# A lens and a word.
Term = tuple[str, str]

LENSES = list(LENS_WEIGHTS)
# With semantic search, how much of `content` comes from the meaning and not the words.
MEANING_SHARE = 0.5
# The commonest terms are multiplied as a full matrix, and the others through their lists.
_DENSE_TERMS = 256
_EVIDENCE = 0.5
_ROWS_AT_ONCE = 100

# So many sessions that have no profile yet are read on the spot.
_READ_AT_ONCE = 50


class Space:
    """The sessions as sparse vectors, in parallel arrays of term and value, ordered by row.

    Whatever needs more room than those two is worked out for some rows at a time.
    """

    def __init__(
        self,
        profiles: Iterable[Profile],
        weights: Mapping[str, float],
        meanings: Floats | None = None,
    ) -> None:
        """Take `meanings`, a unit vector for each profile, or zeros where there is none."""
        # By term: the first word that was seen for it, and the number of its lens.
        self._words, self.lens_of_term, sizes, self._terms, self._values = _entries(profiles)
        self.size, self._bounds = len(sizes), np.concatenate([[0], np.cumsum(sizes)])
        self.holders = np.zeros(len(self._words), np.int32)
        np.add.at(self.holders, self._terms, np.int32(1))
        self._meanings = np.zeros((self.size, 0 if meanings is None else meanings.shape[1]), "f4")
        for rows, places, entries in self._slices(np.arange(self.size)):
            terms, counts = self._terms[entries], self._values[entries].astype(float)
            values = (1 + np.log(counts)) * np.log((self.size + 1) / (self.holders[terms] - 0.5))
            cells = places * len(LENSES) + self.lens_of_term[terms]
            lengths = np.bincount(cells, values**2, len(rows) * len(LENSES))
            # A lens with only a few common words says little, and counts for less.
            shares = lengths.reshape(len(rows), -1) ** _EVIDENCE * [weights[n] for n in LENSES]
            shares /= np.maximum(shares.sum(axis=1, keepdims=True), 1e-12)
            if meanings is not None:
                given_up = shares[:, 0] * MEANING_SHARE * meanings[rows].any(axis=1)
                self._meanings[rows] = meanings[rows] * np.sqrt(given_up)[:, None]
                shares[:, 0] -= given_up
            self._values[entries] = values * np.sqrt(shares.ravel()[cells] / lengths[cells])

    def term(self, number: int) -> Term:
        return LENSES[self.lens_of_term[number]], self._words[number]

    def _slices(self, rows: Indices) -> Iterator[tuple[Indices, Indices, Indices]]:
        """Yield some of the rows, and for their entries the place of its row and its own number."""
        for start in range(0, len(rows), _ROWS_AT_ONCE):
            some = rows[start : start + _ROWS_AT_ONCE]
            sizes = self._bounds[some + 1] - self._bounds[some]
            yield some, np.repeat(np.arange(len(some)), sizes), _ranges(self._bounds[some], sizes)

    def by_lens(self, row: int) -> Floats:
        """Return for every session what each lens adds to its similarity to this one."""
        own, parts = self.totals([row])[0], np.zeros((self.size, len(LENSES)))
        for rows, places, entries in self._slices(np.arange(self.size)):
            terms = self._terms[entries]
            cells = places * len(LENSES) + self.lens_of_term[terms]
            sums = np.bincount(cells, self._values[entries] * own[terms], len(rows) * len(LENSES))
            parts[rows] = sums.reshape(len(rows), -1)
        parts[:, 0] = np.maximum(parts[:, 0] + self._meanings @ self._meanings[row], 0)
        return parts

    def belonging(self, group: Indices) -> Floats:
        """Return for each of two or more sessions its mean similarity to the others."""
        sums, meant, found = self.totals(group)[0], self._meanings[group].sum(axis=0), []
        for rows, places, entries in self._slices(group):
            values, meanings = self._values[entries], self._meanings[rows]
            worded = np.bincount(places, values * (sums[self._terms[entries]] - values), len(rows))
            found.append((worded + (meanings * (meant - meanings)).sum(axis=1)) / (len(group) - 1))
        return np.concatenate(found)

    def between(self, some: list[int], others: list[int]) -> float:
        """Return the mean similarity of some sessions to others."""
        worded = (self.totals(some)[0] * self.totals(others)[0]).sum()
        meant = self._meanings[some].sum(axis=0) @ self._meanings[others].sum(axis=0)
        return float(worded + meant) / (len(some) * len(others))

    def similarities(self) -> Iterator[tuple[int, Floats]]:
        """Yield each session's similarity to every later one, from 0 to 1, some rows at a time.

        A block's rows and its columns both start at the number that comes with it.
        """
        commonest = np.argsort(-self.holders, kind="stable")[:_DENSE_TERMS]
        column = np.full(len(self._words), -1, np.int16)
        column[commonest] = np.arange(len(commonest))
        dense = np.zeros((self.size, len(commonest)), np.float32)
        lists = _Lists(np.where((column < 0) & (self.holders > 1), self.holders, 0), self.size)
        for rows, places, entries in self._slices(np.arange(self.size)):
            owners, terms, values = rows[places], self._terms[entries], self._values[entries]
            is_dense = column[terms] >= 0
            dense[owners[is_dense], column[terms[is_dense]]] = values[is_dense]
        for row in reversed(range(self.size)):
            lists.prepend(row, *self._entries_of(row))
        for first in range(0, self.size, _ROWS_AT_ONCE):
            own = slice(first, first + _ROWS_AT_ONCE)
            block = dense[own] @ dense[first:].T
            if self._meanings.size:
                block += self._meanings[own] @ self._meanings[first:].T
            for row, products in enumerate(block):
                products += lists.pop(*self._entries_of(first + row))[first:]
                products[: row + 1] = 0
            yield first, np.clip(block, 0, 1, out=block)

    def _entries_of(self, row: int) -> tuple[Indices, Floats]:
        own = slice(self._bounds[row], self._bounds[row + 1])
        return self._terms[own], self._values[own]

    def totals(self, rows: Sequence[int] | Indices) -> tuple[Floats, Indices]:
        """Return for each term the sum of its values in these sessions, and how many of them hold
        it.
        """
        sums, holders = np.zeros(len(self._words), np.float32), np.zeros_like(self.holders)
        for _, _, entries in self._slices(np.asarray(rows)):
            np.add.at(sums, self._terms[entries], self._values[entries])
            np.add.at(holders, self._terms[entries], np.int32(1))
        return sums, holders


def _entries(profiles: Iterable[Profile]) -> tuple[list[str], Indices, Indices, Indices, Floats]:
    """Return each term's word and lens, each row's size, and each entry's term and count."""
    words: list[str] = []
    lenses, sizes, terms, counts = array("b"), array("i"), array("i"), array("f")
    # Every lens has the same string for one word, and for one stem.
    analyzer = Analyzer()
    stem = cache(lambda word: (word, analyzer.stem(word)))
    numbers = {lens: _Numbers(lens, words, lenses, stem) for lens in LENSES}
    left = iter(profiles)
    while some := list(islice(left, _ROWS_AT_ONCE)):
        rows, distinct, summed = _summed(some, numbers)
        sizes.frombytes(np.bincount(rows, minlength=len(some)).astype("i").tobytes())
        terms.frombytes(distinct.astype("i").tobytes())
        counts.frombytes(summed.astype("f").tobytes())
    return words, np.asarray(lenses), np.asarray(sizes), np.asarray(terms), np.asarray(counts)


def _summed(
    profiles: list[Profile], numbers: Mapping[str, "_Numbers"]
) -> tuple[Indices, Indices, Floats]:
    """Return each entry's row, term and count. Forms of one word are one term."""
    terms, counts, sizes = list[int](), list[int](), []
    for profile in profiles:
        before = len(terms)
        for lens in filter(profile.get, LENSES):
            terms += map(numbers[lens].__getitem__, profile[lens])
            counts += profile[lens].values()
        sizes.append(len(terms) - before)
    width = max(terms, default=0) + 1
    cells = np.repeat(np.arange(len(sizes)), sizes) * width + np.array(terms, int)
    distinct, at = np.unique(cells, return_inverse=True)
    summed = np.bincount(at, np.maximum(np.array(counts, float), 1), len(distinct))
    return distinct // width, distinct % width, summed.astype(float)


class _Numbers(dict[str, int]):
    """The term of each word of a lens."""

    def __init__(
        self,
        lens: str,
        words: list[str],
        lenses: "array[int]",
        stem: Callable[[str], tuple[str, str]],
    ) -> None:
        self._lens, self._words, self._lenses = LENSES.index(lens), words, lenses
        self._stem = (lambda word: (word, word)) if lens in ("tool", "path") else stem
        self._by_stem: dict[str, int] = {}

    def __missing__(self, word: str) -> int:
        word, stem = self._stem(word)
        term = self[word] = self._by_stem.setdefault(stem, len(self._words))
        if term == len(self._words):
            self._words.append(word)
            self._lenses.append(self._lens)
        return term


class _Lists:
    """Lists for each term the sessions that hold it, in order."""

    def __init__(self, lengths: Indices, size: int) -> None:
        """Make room for lists of these lengths. A term whose length is 0 is passed over."""
        self._is_listed, self._size = lengths > 0, size
        self._ends = np.cumsum(lengths)
        self._starts = self._ends.copy()
        self._holders = np.empty(lengths.sum(), np.int32)
        self._held = np.empty(lengths.sum(), np.float32)

    def prepend(self, row: int, terms: Indices, values: Floats) -> None:
        terms, values = terms[listed := self._is_listed[terms]], values[listed]
        self._starts[terms] -= 1
        self._holders[self._starts[terms]], self._held[self._starts[terms]] = row, values

    def pop(self, terms: Indices, values: Floats) -> Floats:
        """Take out the first session, which has these terms, and return its dot product with
        each that is left.
        """
        terms, values = terms[listed := self._is_listed[terms]], values[listed]
        self._starts[terms] += 1
        lengths = self._ends[terms] - self._starts[terms]
        at = _ranges(self._starts[terms], lengths)
        products = self._held[at] * np.repeat(values, lengths)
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
    notices = []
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
    missing: list[str] = []
    space = Space(_profiles(store, ids, missing), weights, meanings)
    if left_out := missing[_READ_AT_ONCE:]:
        text = (
            f"{counted(len(left_out), 'session')} cannot be compared yet. Run `khipumaq sweep`"
            " on the machines that have them."
        )
        notices.insert(0, Notice("incomplete", text))
    return space, notices


def _profiles(store: Readable, ids: Sequence[str], missing: list[str]) -> Iterator[Profile]:
    """Yield the sessions' profiles one by one, and note in `missing` those that have no card."""
    stored, analyzer = unpacked(store.cards(PROFILE, ids), Profile), Analyzer()
    ahead = next(stored, None)
    for session_id in ids:
        if ahead and ahead[0].id == session_id:
            yield ahead[1]
            ahead = next(stored, None)
        else:
            missing.append(session_id)
            is_read = len(missing) <= _READ_AT_ONCE
            yield derive.read_profile(store, session_id, analyzer) if is_read else {}
