"""Comparisons for someone who makes many in a row."""

import threading
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from khipumaq import times
from khipumaq.insight.questions import Insight
from khipumaq.insight.space import Space
from khipumaq.model import Session
from khipumaq.search.reach import Reach
from khipumaq.store.protocol import Filter

_Gathered = tuple[Space, list[str]]
# Fewer sessions than this are gathered too quickly for it to matter.
_MANY = 1000


@dataclass(frozen=True)
class KeepingInsight(Insight):
    """Keeps the last space of many sessions, for up to ten minutes, while they are the same."""

    _kept: dict[object, _Gathered] = field(default_factory=dict)
    _turn: threading.Lock = field(default_factory=threading.Lock)

    def _gather(
        self, reach: Reach, sessions: Sequence[Session], where: Filter, weights: Mapping[str, float]
    ) -> _Gathered:
        if len(sessions) < _MANY:
            return super()._gather(reach, sessions, where, weights)
        ids = tuple(session.session_id for session in sessions)
        key = (ids, tuple(weights.items()), times.stamp(self.clock())[:15])
        with self._turn:
            if key not in self._kept:
                self._kept.clear()
                self._kept[key] = super()._gather(reach, sessions, where, weights)
            return self._kept[key]
