"""This package's findings as the JSON that the command line and the MCP tools give."""

from typing import TYPE_CHECKING

from khipumaq.insight.predict import Prediction
from khipumaq.insight.seen import Seen
from khipumaq.model import Answer, Session, Step
from khipumaq.search.projects import Projects
from khipumaq.search.views import session_view
from khipumaq.text import ends

if TYPE_CHECKING:
    from khipumaq.insight.reworded import Reworded
    from khipumaq.insight.similar import Neighbour

NO_CAUSE = (
    "This text names no cause: a refusal, a tool used wrongly or a bare exit code matches nothing."
    " Give the lines with the error, or use `search`."
)
NOTHING_COMPARABLE = "No other session has a comparable point that a step followed."
_SOURCES = 3
_TEXT_LENGTH = 500


def match_view(seen: "Seen | Reworded", projects: Projects) -> Answer:
    card, failure = seen.card, seen.failure
    return {
        "key": failure.key,
        "session_id": card.session_id,
        "project": projects.label(card.origin),
        "host": card.origin.host,
        "person": card.origin.person,
        "ts": failure.ts,
        "score": round(seen.closeness, 3),
        "matched_by": "words" if isinstance(seen, Seen) else "meaning",
        "command": failure.command,
        "error": failure.error,
        "fixed": bool(failure.success),
        "fix": list(map(_step_view, failure.fix)),
        "success": failure.success or None,
        "success_key": failure.success_key or None,
    }


def neighbour_view(
    near: "Neighbour", session: Session, episodes: int, projects: Projects
) -> Answer:
    return session_view(session, episodes, projects) | {
        "score": round(near.score, 3),
        "lenses": {lens: round(part, 3) or 0 for lens, part in near.lenses.items()},
    }


def prediction_view(prediction: Prediction, projects: Projects) -> Answer:
    closest = prediction.sources[0]
    distinct = {source.episode.key: source for source in reversed(prediction.sources)}
    return {
        "action": prediction.action,
        "score": round(prediction.score, 3),
        "count": len(prediction.sources),
        "key": closest.episode.key,
        "session_id": closest.episode.session_id,
        "step": _step_view(closest.step),
        "sources": [
            {
                "key": source.episode.key,
                "session_id": source.episode.session_id,
                "project": projects.label(source.episode.origin),
                "similarity": round(source.likeness, 3),
            }
            for source in sorted(distinct.values(), key=lambda each: -each.likeness)[:_SOURCES]
        ],
    }


def _step_view(step: Step) -> Answer:
    return {
        "tool": step.tool,
        "input": ends(step.input, _TEXT_LENGTH),
        "output": ends(step.output, _TEXT_LENGTH),
        "failed": step.failed,
        "command": ends(step.command, _TEXT_LENGTH) or None,
        "paths": list(step.paths[:10]),
        "edit": ends(step.edit, _TEXT_LENGTH) or None,
    }
