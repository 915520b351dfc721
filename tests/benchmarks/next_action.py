"""How often `predict` names the next action, beside always naming the commonest.

    python -m tests.benchmarks.next_action DATA_FOLDER

It asks after replies of public-home that a step followed, at most 20 from all over each session.
Each session is left out in turn: `predict` and the baselines see only the others.
"""

import os
import sys
import tempfile
from collections import Counter, defaultdict
from pathlib import Path
from statistics import mean

from khipumaq.insight.fixes import action_of
from khipumaq.store.protocol import EVERYTHING
from khipumaq.store.sqlite import open_store
from tests.support.client_homes import unpack
from tests.support.home import Home

OF_EACH_SESSION = 20


def points(home):
    """Session, key, the action before and the action after, for each reply that a step followed."""
    with open_store(home.store) as store:
        for session, _ in store.sessions(EVERYTHING, 10_000):
            keys = [m.key for m in store.members(session.session_id) if not m.agent_id]
            waiting, last = [], None
            for episode in store.get(keys).values():
                if actions := [action_of(step) for step in episode.steps if not step.recalled]:
                    yield from ((session.session_id, key, last, actions[0]) for key in waiting)
                    waiting, last = [], actions[-1]
                if episode.response and episode.session_id == session.session_id:
                    waiting.append(episode.key)


def measure(home, *options):
    by_session = defaultdict(list)
    for session_id, *point in points(home):
        by_session[session_id].append(point)
    ranks = defaultdict(list)
    for session_id, own in by_session.items():
        others = [
            point for other, some in by_session.items() if other != session_id for point in some
        ]
        commonest = [action for action, _ in Counter(p[2] for p in others).most_common()]
        for key, before, after in own[:: -(-len(own) // OF_EACH_SESSION)]:
            answer = home.json("predict", session_id, "--at", key, *options)
            usual = Counter(p[2] for p in others if p[1] == before).most_common()
            for name, ranked in {
                "predict": [each["action"] for each in answer["predictions"]],
                "the commonest action": commonest,
                "the commonest after the last action": [a for a, _ in usual] or commonest,
            }.items():
                ranks[name].append(ranked.index(after) if after in ranked else 99)
    print(f"{len(ranks['predict'])} points in {len(by_session)} sessions")
    for name, found in ranks.items():
        first, three = (100 * mean(rank < top for rank in found) for top in (1, 3))
        print(f"  {name}: first {first:.1f}%, in the first three {three:.1f}%", flush=True)


if __name__ == "__main__":
    os.environ.clear()
    with tempfile.TemporaryDirectory() as scratch:
        unpack(Path(sys.argv[1], "public-home.tar.xz"), Path(scratch))
        Home(scratch).sweep()
        measure(Home(scratch))
