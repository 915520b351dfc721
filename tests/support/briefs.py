"""Runs the hook at the start of a session, as Claude Code would."""

import json
import subprocess


def told(home, cwd="/srv/shop", source="startup", client="claude-code", **fields):
    """What the agent is given, or None if the hook says nothing."""
    event = {"hook_event_name": "SessionStart", "source": source, "cwd": cwd, "session_id": "new"}
    with home.start("hook", client, stdin=subprocess.PIPE) as hook:
        output, errors = hook.communicate(json.dumps(event | fields, default=str).encode())
    assert (hook.returncode, errors) == (0, b"")
    return json.loads(output)["hookSpecificOutput"]["additionalContext"] if output else None


def after_compaction(home, session, client="claude-code"):
    path = home.save(session)
    return told(home, session.cwd, "compact", client, session_id=session.id, transcript_path=path)
