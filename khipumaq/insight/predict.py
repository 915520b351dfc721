"""What was done next at the points of other sessions that are most like the end of this one."""

import math
from collections import Counter
from collections.abc import Iterator, Sequence
from functools import partial
from typing import TYPE_CHECKING, NamedTuple

from khipumaq.insight import commands
from khipumaq.insight.fixes import action_of
from khipumaq.insight.signature import signature_of
from khipumaq.model import Episode, Step
from khipumaq.search.query import STOP_WORDS
from khipumaq.store.protocol import Filter, Match, Phrase, Readable, Scored, Stretch
from khipumaq.store.terms import Analyzer
from khipumaq.text import ends

if TYPE_CHECKING:
    from khipumaq.semantic.meaning import Meaning

# So many episodes are found by their words, of which so many from one session.
_POOL, _OF_ONE_SESSION, _MAX_SESSIONS = 120, 25, 40
_QUERY_TERMS = 32
_TEXT_LENGTH = 600
_LAST_ACTIONS = 4
# How much less each earlier action or episode counts.
_DECAY = 0.5
# Of a point's similarity, the share of what was said there. The rest is what was done before it.
_WORDS_SHARE = 0.7
# Another client has other tools.
_OTHER_CLIENT = 0.7
# For an action that the last turns have too.
_HABIT = 1.5
# Similarity is raised to this power, so that a few close points outweigh many loose ones.
_SHARPNESS = 2
_MAX_EPISODES = 12


class Next(NamedTuple):
    """A step that followed a comparable point."""

    similarity: float
    step: Step
    episode: Episode


class Prediction(NamedTuple):
    action: str
    # Its share of the weight of all the points.
    score: float
    # The closest first, one for each point.
    sources: list[Next]


class _Point(NamedTuple):
    similarity: float
    following: list[tuple[Step, Episode]]


def last_turns(store: Readable, keys: Sequence[str], turns: int) -> list[Episode]:
    """Return the episodes of the last so many turns."""
    episodes = list(store.get(keys[-_MAX_EPISODES:]).values())
    wanted = list(dict.fromkeys(episode.turn for episode in reversed(episodes)))[:turns]
    return [episode for episode in episodes if episode.turn in wanted]


def gist(context: Sequence[Episode]) -> str:
    last = context[-1]
    return ends(last.response or last.user_message, _TEXT_LENGTH)


def predict(
    store: Readable,
    context: Sequence[Episode],
    where: Filter,
    horizon: int,
    neighbours: int,
    meaning: "Meaning | None" = None,
) -> list[Prediction]:
    """Predict the next actions from what followed in similar sessions.

    `where` must leave out the session itself.
    """
    words = _Words(store, context)
    search = partial(store.match, words.match, where, 5 * _POOL)
    store.together([search, meaning.coverage] if meaning else [])
    found = search()
    if meaning:
        found = meaning.nearest(_POOL // 3) + found
    by_session: dict[str, dict[str, Scored]] = {}
    for hit in found:
        if len(by_session) < _MAX_SESSIONS and sum(map(len, by_session.values())) < _POOL:
            chosen = by_session.setdefault(hit.session_id, {})
            chosen |= {hit.key: hit} if len(chosen) < _OF_ONE_SESSION else {}
    comparer = _Comparer(context, words, horizon, meaning)
    hits = [hit for chosen in by_session.values() for hit in chosen.values()]
    points = [point for run in _runs(store, hits, horizon) for point in comparer.points(run)]
    habits = {action_of(step) for episode in context for step in episode.steps}
    return _ranked(sorted(points, key=lambda point: -point.similarity)[:neighbours], habits)


def _runs(store: Readable, hits: list[Scored], horizon: int) -> Iterator[list[Episode]]:
    """Yield the stretches of sessions around these episodes, each of one agent."""
    stretches = [
        Stretch(h.session_id, h.agent_id, h.number - 1, h.number + horizon + 1) for h in hits
    ]
    threads: dict[tuple[str, str], list[Episode]] = {(h.session_id, h.agent_id): [] for h in hits}
    for episode in sorted(store.around(stretches), key=lambda each: (each.number, each.ts)):
        threads[episode.session_id, episode.agent_id].append(episode)
    for thread in threads.values():
        run: list[Episode] = []
        for episode in thread:
            if run and episode.number > run[-1].number + 1:
                yield run
                run = []
            run.append(episode)
        yield run


class _Words:
    """The terms of the context, weighted by how recent and how rare they are."""

    def __init__(self, store: Readable, context: Sequence[Episode]) -> None:
        self._analyzer = Analyzer()
        self._stop = set(map(self._analyzer.stem, STOP_WORDS))
        recency: dict[str, float] = {}
        for age, episode in reversed(list(enumerate(reversed(context)))):
            recency |= dict.fromkeys(self.said(episode), _DECAY**age)
        latest = sorted(recency, key=lambda term: (-recency[term], term))[: 3 * _QUERY_TERMS]
        holders = store.vocabulary(latest)
        most = max(holders.values(), default=1)
        self._weights = {t: recency[t] * math.log(1 + 2 * most / n) for t, n in holders.items()}
        # A term that only the context holds finds nothing.
        shared = [term for term in latest if holders.get(term, 0) > 1]
        terms = sorted(shared, key=lambda term: -self._weights[term])[:_QUERY_TERMS]
        for step in [step for episode in context for step in episode.steps][-2:]:
            terms += self._analyzer.terms(commands.action(step.command))
        self.match = Match(tuple((Phrase((term,)),) for term in dict.fromkeys(terms)))

    def said(self, episode: Episode, steps: int | None = None) -> set[str]:
        """Return the terms of the episode, or of what it had after so many of its steps."""
        texts = [episode.user_message] if episode.opens_turn else []
        texts += [episode.response] if steps is None else []
        for step in episode.steps[:steps][-2:]:
            texts += signature_of(step.output).telling if step.failed else []
            texts.append(step.command[:100])
        terms = self._analyzer.terms(" ".join(ends(text, _TEXT_LENGTH) for text in texts))
        return {term for term in terms if term not in self._stop and not term.isdigit()}

    def similarity(self, terms: set[str]) -> float:
        shared = sum(self._weights.get(term, 0.0) for term in terms)
        return shared / math.sqrt(len(terms) + 10)


class _Comparer:
    def __init__(
        self, context: Sequence[Episode], words: _Words, horizon: int, meaning: "Meaning | None"
    ) -> None:
        self._words, self._horizon, self._meaning = words, horizon, meaning
        self._own = {episode.key for episode in context}
        self._is_open = not context[-1].response
        self._trail = [mark for episode in context for mark in _trail(episode)]
        self._client = context[-1].origin.client
        self._best = words.similarity(words.said(context[-1])) or 1.0

    def points(self, run: list[Episode]) -> Iterator[_Point]:
        """Yield the points to compare: after each reply, and before each step if the context ends
        in mid-work.
        """
        steps = [(s, episode) for episode in run for s in episode.steps if not s.recalled]
        trail: list[str] = []
        done = 0
        for episode in run:
            marks = _trail(episode)
            # A fork has the context itself, which must not pass for a comparable point.
            is_comparable = episode.key not in self._own
            own_steps = sum(not step.recalled for step in episode.steps)
            for taken in range(own_steps) if self._is_open and is_comparable else ():
                before = trail + marks[: taken + episode.opens_turn]
                yield self._point(before, episode, taken, steps[done + taken :])
            trail += marks
            done += own_steps
            if is_comparable and episode.response and steps[done:]:
                yield self._point(trail, episode, None, steps[done:])

    def _point(
        self,
        trail: list[str],
        episode: Episode,
        taken: int | None,
        rest: list[tuple[Step, Episode]],
    ) -> _Point:
        said = min(
            1.0, math.sqrt(self._words.similarity(self._words.said(episode, taken)) / self._best)
        )
        if self._meaning and (closeness := self._meaning.closeness(episode.key)) is not None:
            said = (said + closeness) / 2
        pairs = zip(reversed(trail), reversed(self._trail[-_LAST_ACTIONS:]), strict=False)
        same = sum(_DECAY**age * (one == other) for age, (one, other) in enumerate(pairs))
        done = same / sum(_DECAY**age for age in range(min(_LAST_ACTIONS, len(self._trail))))
        similarity = _WORDS_SHARE * said + (1 - _WORDS_SHARE) * done
        is_foreign = episode.origin.client != self._client
        return _Point(similarity * (_OTHER_CLIENT if is_foreign else 1), rest[: self._horizon])


def _trail(episode: Episode) -> list[str]:
    """Return what happened in it: a prompt and actions with their outcomes, or else just a
    reply.
    """
    steps = (step for step in episode.steps if not step.recalled)
    marks = [action_of(step) + " failed" * step.failed for step in steps]
    return ["prompt"] * episode.opens_turn + marks or ["reply"]


def _ranked(points: list[_Point], habits: set[str]) -> list[Prediction]:
    votes: Counter[tuple[str, str]] = Counter()
    weights: dict[str, float] = {}
    sources: dict[str, list[Next]] = {}
    for point in points:
        firsts: dict[str, tuple[int, Step, Episode]] = {}
        for distance, (step, episode) in enumerate(point.following):
            firsts.setdefault(action_of(step), (distance, step, episode))
        for action, (distance, step, episode) in firsts.items():
            # One long session's habit must not outvote all the others.
            damping = 1 / math.sqrt(1 + votes[episode.session_id, action])
            votes[episode.session_id, action] += 1
            weight = point.similarity**_SHARPNESS * damping / (1 + distance)
            weight *= _HABIT if action in habits else 1
            weights[action] = weights.get(action, 0.0) + weight
            sources.setdefault(action, []).append(Next(point.similarity, step, episode))
    total = sum(weights.values())
    ranked = sorted(filter(weights.get, weights), key=lambda action: -weights[action])
    return [Prediction(action, weights[action] / total, sources[action]) for action in ranked]
