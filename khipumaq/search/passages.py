"""Ranks the passages of some texts, for episodes and a repository's records alike.

Each text has an upper bound of its score, and is cut up only when that is the highest one left.
So the best passages of a megabyte are found by looking closely at a few kilobytes.
"""

import heapq
import math
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from enum import IntEnum
from functools import cache
from itertools import count
from typing import NamedTuple

from khipumaq.model import Episode
from khipumaq.search import cutting, weights
from khipumaq.search.cutting import Span
from khipumaq.search.wanted import Wanted
from khipumaq.search.weights import Form
from khipumaq.store.protocol import LENS_WEIGHTS
from khipumaq.store.terms import COLUMNS, ECHO, Text, lens_of, texts_of
from khipumaq.text import regex

CODE = ("command", "edit", "error", "file", "output", "path", "tool")
# Their opening is worth showing though it has no word of the query, if their episode has.
SPOKEN = ("conclusion", "prompt", "response", "report")
_PRINTS_FILE = regex(r"(?:cd \S+ && )?(?:cat|sed -n|nl|head|rg|grep) ")
_DOCUMENT = (".md", ".rst", ".txt")
_CONTEXT_LENGTH = 300
_NO_WEIGHT = 0.01
_LAST_RESORT = -30.0
MAX_OF_ONE = 4
# A passage of which an earlier one has this share of the words says nothing new.
_REPEATED = 0.85
_COMPARED = 40
_WORD = regex(r"\w+")


class Source(NamedTuple):
    """A text to take passages from."""

    # The key of its episode or record, and what a page should not be filled with, such as a turn.
    key: str
    group: str
    text: Text
    # One of `weights.KINDS`.
    kind: str
    # The command that printed it, the file that it is from, or its title.
    context: str
    points: float


class Ranked(NamedTuple):
    score: float
    source: Source
    span: Span
    # The query's words that it or its context holds.
    words: int
    is_repeat: bool = False

    @property
    def text(self) -> str:
        return self.source.text.text[self.span.start : self.span.end]


class Found(NamedTuple):
    """An episode with its passages, the best first."""

    episode: Episode
    ends_turn: bool
    passages: list[Ranked]


def sources_of(episode: Episode, points: float, ends_turn: bool) -> Iterator[Source]:
    for text in texts_of(episode):
        if not text.text or text.column == ECHO:
            continue
        kind, context = text.name, ""
        if text.step:
            kind, context = _of_step(episode, text)
        elif kind == "response" and ends_turn:
            kind = "report" if episode.subagent else "conclusion"
        yield Source(episode.key, episode.turn, text, kind, context[:_CONTEXT_LENGTH], points)


def _of_step(episode: Episode, text: Text) -> tuple[str, str]:
    """Return the kind of a step's text, and its context."""
    step, kind = episode.steps[text.step - 1], text.name
    paths = " ".join(step.paths)
    if kind == "edit":
        return "document" if paths.endswith(_DOCUMENT) else kind, paths
    if kind in ("command", "path", "tool"):
        return "document" if step.tool == "ExitPlanMode" else kind, ""
    if kind == "output" and not step.command:
        return "result", step.tool
    is_file = kind == "output" and _PRINTS_FILE.match(step.command)
    return "file" if is_file else kind, step.command or paths or step.tool


class _Stage(IntEnum):
    """How much is known of a piece. Of two with one score, the better known one is first."""

    SCORED = 0
    PASSAGE = 1
    BLOCK = 2
    UNREAD = 3


_STAGES = tuple(_Stage)
_NOWHERE = Span(0, 0)
# Its highest possible score, negated; its stage; its order of arrival; and what it is.
_Piece = tuple[float, _Stage, int, Source, Span, int]


class Ranker:
    def __init__(
        self,
        wanted: Wanted,
        forms: Sequence[Form],
        lenses: Mapping[str, float],
        columns: Sequence[str] = (),
    ) -> None:
        """With `columns`, only text of those is ranked."""
        self.wanted, self._order = wanted, count()
        self._cues = [(regex(form.cue), form.cue_points) for form in forms if form.cue]
        self._kinds = {
            kind: points + sum(form.kinds.get(kind, 0.0) for form in forms)
            for kind, points in weights.KINDS.items()
        }
        ratios = {
            lens: max(lenses[lens] / usual, _NO_WEIGHT) for lens, usual in LENS_WEIGHTS.items()
        }
        self._columns = {
            c: weights.LENS * math.log2(ratios[lens_of(c)]) for c in columns or COLUMNS
        }
        self._most_for_cues = sum(points for _, points in self._cues)
        self._held_by_context, self._for_words = cache(wanted.held), cache(self._points_for_words)

    def ranked(self, sources: Iterable[Source]) -> Iterator[Ranked]:
        """Yield passages, best first. Each key has from one to `MAX_OF_ONE`."""
        most = self._for_words(self.wanted.everything, 0, True) + self._most_for_cues
        waiting: list[_Piece] = [
            (-self._for_text(each) - most, _Stage.UNREAD, next(self._order), each, _NOWHERE, -1)
            for each in sources
            if each.text.column in self._columns
        ]
        heapq.heapify(waiting)
        ahead = _Ahead()
        while waiting:
            negated, stage, order, source, span, words = heapq.heappop(waiting)
            if ahead.keys[source.key] == MAX_OF_ONE:
                continue
            if stage is not _Stage.SCORED:
                for score, part, held in self._look_closer(stage, source, span, words):
                    # A heading's words may raise a passage over its block.
                    piece = (
                        max(-score, negated),
                        _STAGES[stage - 1],
                        next(self._order),
                        source,
                        part,
                        held,
                    )
                    heapq.heappush(waiting, piece)
            elif lowered := ahead.lowers(order, source, span):
                heapq.heappush(waiting, (negated - lowered, stage, order, source, span, words))
            else:
                yield ahead.add(order, Ranked(-negated, source, span, words))

    def _look_closer(
        self, stage: _Stage, source: Source, span: Span, among: int
    ) -> Iterator[tuple[float, Span, int]]:
        """Yield the parts of a piece, each with its highest possible score and its words."""
        text, points, words_of = source.text.text, self._for_text(source), self.wanted.may_hold
        if stage is _Stage.PASSAGE:
            parts, words_of = iter([span]), self.wanted.held
            points += sum(p for cue, p in self._cues if cue.search(text, span.start, span.end))
            if source.text.name == "edit" and cutting.is_old_side(text[span.start : span.end]):
                points += weights.OLD_TEXT
        elif stage is _Stage.BLOCK:
            parts = cutting.passages(text, span, source.kind not in CODE)
            points += self._most_for_cues
        else:
            parts = cutting.blocks(text)
            points += self._most_for_cues
        for part in parts:
            if (words := words_of(text[part.start : part.end], among)) or part.is_first:
                context = self._held_by_context(source.context or part.under)
                is_mute = not (words or context or source.kind in SPOKEN)
                score = points + self._for_words(words, context, part.is_first)
                yield score + _LAST_RESORT * is_mute, part, words | context

    def _for_text(self, source: Source) -> float:
        length = weights.LONG_TEXT * math.log2(1 + len(source.text.text) / cutting.PASSAGE_LENGTH)
        return source.points + self._kinds[source.kind] + self._columns[source.text.column] + length

    def _points_for_words(self, words: int, context: int, is_first: bool) -> float:
        by_number, by_rarity = self.wanted.shares(words)
        return (
            weights.WORDS * by_number
            + weights.RARE_WORDS * by_rarity
            + weights.CONTEXT * self.wanted.shares(context & ~words)[0]
            + weights.SEQUENCE * bool(words & self.wanted.sequence)
            + weights.VERBATIM * bool(words & self.wanted.verbatim)
            + weights.FIRST * is_first
        )


class _Ahead:
    """The passages that are ranked so far, which lower those that are like them."""

    def __init__(self) -> None:
        self.keys, self._groups = Counter[str](), Counter[str]()
        self._said: list[frozenset[str]] = []
        # For each piece, how many of its group it has been lowered for; and those that repeat.
        self._counted, self._repeats = Counter[int](), set[int]()

    def lowers(self, piece: int, source: Source, span: Span) -> float:
        """Return the points that a piece loses, beyond those that it has lost."""
        crowding = self._groups[source.group] - weights.FREE_OF_GROUP
        if not self.keys[source.key] and (more := crowding - self._counted[piece]) > 0:
            self._counted[piece] += more
            return weights.SAME_GROUP * more
        if piece in self._repeats:
            return 0.0
        words = frozenset(_WORD.findall(source.text.text[span.start : span.end].lower()))
        if any(len(words & said) >= _REPEATED * len(words) for said in self._said):
            self._repeats.add(piece)
            return weights.REPEAT
        self._said += [words] if len(self._said) < _COMPARED else []
        return 0.0

    def add(self, piece: int, passage: Ranked) -> Ranked:
        self._groups[passage.source.group] += not self.keys[passage.source.key]
        self.keys[passage.source.key] += 1
        return passage._replace(is_repeat=True) if piece in self._repeats else passage
