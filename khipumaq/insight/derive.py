"""Derives a session's profile and failures from its episodes."""

import hashlib
from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import groupby
from typing import NamedTuple

import msgspec

from khipumaq.clients.trail import LEFT_OUT
from khipumaq.insight import fixes
from khipumaq.insight.fixes import Failure, action_of
from khipumaq.insight.signature import signature_of
from khipumaq.model import Card, Episode, Member, Origin, Session
from khipumaq.search.lookup import by_agent
from khipumaq.search.query import STOP_WORDS
from khipumaq.slices import slices
from khipumaq.store.cards import (
    FAILURE,
    HINTED,
    PROFILE,
    revised,
    unpacked,
)
from khipumaq.store.protocol import LENS_WEIGHTS, Readable
from khipumaq.store.sqlite import SqliteStore
from khipumaq.store.terms import ASCII_BREAKS, WORD, Analyzer
from khipumaq.text import regex

Profile = dict[str, dict[str, int]]

_TERMS = {"content": 120, "tool": 30, "path": 30, "error": 20, "code": 40}
# These bound the work for one turn of a long session.
_EPISODES = 64
_CHARACTERS = 16_000
_STEPS = 100
_ERRORS = 8
_SLASH = regex(r"[/\\]")

_EPISODES_PER_READ = 200


def sample(members: Sequence[Member]) -> list[str]:
    """Pick keys from all over the session. Most of them stay the same as it grows."""
    stride = 1
    while len(members) > stride * _EPISODES:
        stride *= 2
    return [member.key for member in members[::stride]]


def read_profile(store: Readable, session_id: str, analyzer: Analyzer) -> Profile:
    return profile_of(list(store.get(sample(store.members(session_id))).values()), analyzer)


def profile_of(episodes: Sequence[Episode], analyzer: Analyzer) -> Profile:
    steps = [step for episode in episodes for step in episode.steps if not step.recalled]
    failed = [step.output for step in steps if step.failed][:_ERRORS]
    steps = steps[:: 1 + len(steps) // _STEPS]
    said = [e.user_message for e in episodes if e.opens_turn and e.user_message != LEFT_OUT]
    said += [e.response for e in episodes]
    ends = [_SLASH.split(path)[-2:] for step in steps for path in step.paths]
    counts = {
        "content": _words(said, _CHARACTERS, analyzer),
        "tool": Counter(map(action_of, steps)),
        # A clone may be anywhere, so only the end of a path counts.
        "path": Counter(name for end in ends for name in sorted({end[-1], "/".join(end)})),
        "error": _words(
            [" ".join(signature_of(text).telling) for text in failed], _CHARACTERS, analyzer
        ),
        "code": _words([step.edit for step in steps], _CHARACTERS // 4, analyzer),
    }
    return {lens: dict(counts[lens].most_common(_TERMS[lens])) for lens in LENS_WEIGHTS}


def _words(texts: list[str], characters: int, analyzer: Analyzer) -> Counter[str]:
    """Count the words as written but in lower case, not stemmed, so that they can be shown."""
    texts = list(filter(None, texts))
    if sum(map(len, texts)) > characters:
        texts = [text[: characters // len(texts)] for text in texts]
    runs = Counter(" ".join(texts).lower().encode().translate(ASCII_BREAKS).decode().split())
    words: dict[str, int] = {}
    for run, count in runs.items():
        if not run.isascii():
            for found in WORD.finditer(run):
                for word in analyzer.terms(found[0]) if found[1] else [found[0]]:
                    if word not in STOP_WORDS and len(word) > 1:
                        words[word] = words.get(word, 0) + count
        elif 2 < len(run) < 40 and not run[0].isdigit() and run not in STOP_WORDS:
            words[run] = words.get(run, 0) + count
    return Counter(words)


class _Found(NamedTuple):
    failure: Failure
    origin: Origin

    def worth(self) -> tuple[bool, bool, str]:
        return self.failure.is_worth_a_hint, bool(self.failure.success), self.failure.ts


class SessionCards:
    """Derives one session's profile and failures.

    No card mixes two folders, since its origin decides whether it is uploaded.
    """

    def __init__(self, store: SqliteStore, session: Session) -> None:
        self._store, self._session = store, session
        self._members = store.members(session.session_id)
        self._sample = store.get(sample(self._members))

    def cards(self, changed: set[str], analyzer: Analyzer) -> Iterator[Card]:
        session = self._session
        own = [each for each in self._sample.values() if self._origin(each) is session.origin]
        summary = profile_of(own, analyzer)
        yield from self._revised(
            PROFILE, session.session_id, summary, session.origin, session.started
        )
        for card_id, (failure, origin) in self._failures(changed).items():
            tags = (*failure.signature.tags(), *[HINTED] * failure.is_worth_a_hint)
            yield from self._revised(FAILURE, card_id, failure, origin, failure.ts, tags)

    def _origin(self, episode: Episode) -> Origin:
        """Return the session's origin, unless it went on in a transcript of another folder."""
        own = self._session.origin
        return own if episode.origin.cwd == own.cwd else episode.origin

    def _failures(self, changed: set[str]) -> dict[str, _Found]:
        """Return one failure for each error: the latest that was fixed, or else the latest."""
        session_id = self._session.session_id
        best: dict[str, _Found] = {}
        for origin, run in self._runs(changed):
            for failure in fixes.failures(run, session_id):
                digest = hashlib.sha256("\n".join(failure.signature.telling).encode()).hexdigest()
                card_id = f"{session_id}:{digest[:16]}"
                rivals = [best[card_id]] if card_id in best else self._stored(card_id)
                best[card_id] = max([_Found(failure, origin), *rivals], key=_Found.worth)
        return best

    def _runs(self, changed: set[str]) -> Iterator[tuple[Origin, Iterator[Episode]]]:
        """Yield each agent's episodes, from the first whose failure a changed one could
        have fixed.
        """
        threads = by_agent(self._members)
        for agent in dict.fromkeys(m.agent_id for m in self._members if m.key in changed):
            thread = threads[agent]
            first = next(n for n, member in enumerate(thread) if member.key in changed)
            yield from groupby(self._episodes(thread[max(0, first - fixes.REACH) :]), self._origin)

    def _stored(self, card_id: str) -> list[_Found]:
        stored = unpacked(self._store.cards(FAILURE, [card_id]), Failure)
        return [_Found(failure, card.origin) for card, failure in stored]

    def _episodes(self, members: Sequence[Member]) -> Iterator[Episode]:
        for some in slices(members, _EPISODES_PER_READ):
            keys = [member.key for member in some]
            found = self._sample | self._store.get([key for key in keys if key not in self._sample])
            yield from (found[key] for key in keys if key in found)

    def _revised(
        self, kind: str, name: str, data: object, origin: Origin, ts: str, tags: Sequence[str] = ()
    ) -> list[Card]:
        packed, session_id = msgspec.msgpack.encode(data), self._session.session_id
        return revised(self._store, Card(kind, name, origin, ts, 0, packed, session_id, (*tags,)))
