"""Builds the prompt histories of Claude Code and Codex, and forgets sessions."""

from khipumaq.model import Batch, Tombstone
from khipumaq.store.sqlite import open_store
from tests.support.transcripts import START, Claude, Transcript


class ClaudeHistory(Transcript):
    name = ".claude/history.jsonl"

    def __init__(self):
        super().__init__(START)

    def typed(self, session, words, pastes=None, named=True):
        """At the time of the session's latest record."""
        record = {
            "display": words,
            "pastedContents": pastes or {},
            "timestamp": int(session.now.timestamp() * 1000),
            "project": session.cwd,
        }
        return self.add(**record | ({"sessionId": session.id} if named else {}))


class CodexHistory(Transcript):
    name = ".codex/history.jsonl"

    def __init__(self):
        super().__init__(START)

    def typed(self, session, words):
        return self.add(session_id=session.id, ts=int(session.now.timestamp()), text=words)


def history_for(session):
    return ClaudeHistory() if isinstance(session, Claude) else CodexHistory()


def converse(session, history, *prompts, **options):
    """Each prompt is answered, and goes into the history too."""
    for prompt in prompts:
        session.user(prompt)
        history.typed(session, prompt, **options)
        session.reply(f"Answer {len(session.records)}.")
    return session


def bury(home, session_id):
    with open_store(home.store) as store:
        store.put(Batch(tombstones=[Tombstone(session_id, "2026-04-01T00:00:00.000Z")]))
