"""Records as the JSON that the command line and the MCP tools give."""

from khipumaq.model import Answer, Episode, Session, Step
from khipumaq.search.projects import Projects


def episode_view(episode: Episode, projects: Projects) -> Answer:
    origin = episode.origin
    return {
        "key": episode.key,
        "session_id": episode.session_id,
        "project": projects.label(origin),
        "branch": episode.branch or None,
        "client": origin.client,
        "person": origin.person,
        "host": origin.host,
        "machine_id": origin.machine_id,
        "source_file": origin.source_file,
        "ts": episode.ts,
        "model": episode.model or None,
        "subagent": episode.subagent,
        "agent_id": episode.agent_id or None,
        "turn": episode.turn,
        "user_message": episode.user_message,
        "response": episode.response,
        "reasoning": episode.reasoning,
        "steps": [_step_view(step) for step in episode.steps],
    }


def _step_view(step: Step) -> Answer:
    return {
        "tool": step.tool,
        "input": step.input,
        "output": step.output,
        "failed": step.failed,
        "command": step.command or None,
        "paths": list(step.paths),
        "edit": step.edit or None,
    }


def session_view(session: Session, episodes: int, projects: Projects) -> Answer:
    origin = session.origin
    return {
        "session_id": session.session_id,
        "project": projects.label(origin),
        "title": session.title,
        "branch": session.branch or None,
        "cwd": origin.cwd or None,
        "client": origin.client,
        "person": origin.person,
        "host": origin.host,
        "started": session.started,
        "ended": session.ended,
        "episodes": episodes,
        "forked_from": session.forked_from or None,
    }
