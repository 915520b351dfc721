"""What each client's hook events ask for, and the form in which it takes an answer.

This is not in the clients' folders because importing one of those takes longer than a hook has.
"""

import mmap
import os

from khipumaq.errors import KhipumaqError
from khipumaq.system.session_marks import mark, unmark

Event = dict[str, object]

# What a call can ask for.
NEW, RESUMED, COMPACTED = "new", "resumed", "compacted"
HINT, STORE, NOTHING = "hint", "store", "nothing"

# Gemini CLI writes this after each summary. Its quotes would be escaped in a text that cites it.
_GEMINI_COMPACTED = (
    b'"type":"gemini","content":[{"text":"Got it. Thanks for the additional context!"'
)


class Call:
    """A call of Claude Code's hook, whose form the other clients vary."""

    client = "claude-code"
    # Its subagents are read with their session.
    transcript_fields: tuple[str, ...] = ("transcript_path",)

    def __init__(self, event: Event) -> None:
        self.event = event
        self.name, self.cwd = self.text("hook_event_name"), self.text("cwd")
        self.session_id, self.transcript = self.text("session_id"), self.text("transcript_path")

    def text(self, field: str) -> str:
        value = self.event.get(field)
        return value if isinstance(value, str) else ""

    def request(self) -> str:
        """Return what this call asks for. Ask only once, since it may use up a mark."""
        if self.name != "SessionStart":
            return HINT if self.name.startswith("PostToolUse") else STORE
        if self.text("source") == "compact":
            # The person's prompts were not said to a subagent.
            return NOTHING if self.text("agent_id") else COMPACTED
        return RESUMED if self.text("source") in ("resume", "fork") else NEW

    def transcripts(self) -> list[str]:
        if not any(field in self.event for field in self.transcript_fields):
            raise KhipumaqError("Its input had no `transcript_path`.")
        # A session that is not saved, or that ends before its first prompt, has no file.
        return [os.path.abspath(path) for path in map(self.text, self.transcript_fields) if path]

    @property
    def seconds_to_wait(self) -> float:
        """How long an ephemeral machine's hook may take. A client ends these two after 3 s."""
        return 2.8 if self.name.lower() in ("sessionend", "interrupt") else 5

    def warning(self, text: str) -> Event:
        """Return the answer that shows a text to the person, if this event takes one."""
        return {"systemMessage": text} if self.name in ("Stop", "AfterAgent") else {}

    def output(self, context: str) -> Event:
        return {"hookSpecificOutput": {"hookEventName": self.name, "additionalContext": context}}


class CodexCall(Call):
    client = "codex"
    transcript_fields = ("transcript_path", "agent_transcript_path")


class GeminiCall(Call):
    """Gemini CLI is answered with a prompt or a tool's result, and never at SessionStart.

    It drops that answer after /clear. With `--prompt` it puts it before the person's words, and
    on resuming drops both.
    """

    client = "gemini"

    def request(self) -> str:
        if self.name == "SessionStart":
            if self.text("source") == "resume":
                mark(self.session_id, RESUMED)
            return NOTHING
        if self.name not in ("BeforeAgent", "AfterTool"):
            return STORE
        if self._was_compacted():
            return COMPACTED
        if self.name == "AfterTool":
            return NOTHING
        is_first = mark(self.session_id, NEW)
        if unmark(self.session_id, RESUMED):
            return RESUMED
        return NEW if is_first else NOTHING

    def _was_compacted(self) -> bool:
        """Whether the transcript has a compaction that is still to be answered, and can be now.

        PreCompress cannot tell, since it fires before every request to the model.
        """
        if not (os.path.isfile(self.transcript) and os.path.getsize(self.transcript)):
            return False
        with (
            open(self.transcript, "rb") as file,
            mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as lines,
        ):
            place = lines.rfind(_GEMINI_COMPACTED)
            if place < 0 or (self.name == "AfterTool" and not self._reaches_the_agent(lines)):
                return False
        return mark(self.session_id, f"{COMPACTED} {place}")

    def _reaches_the_agent(self, lines: mmap.mmap) -> bool:
        """Whether an answer to this tool call would: not if it failed, or is a subagent's."""
        response = self.event.get("tool_response")
        if isinstance(response, dict) and response.get("error"):
            return False
        name = f'"name":"{self.text("tool_name")}"'.encode(errors="replace")
        return lines.find(name, lines.rfind(b'"toolCalls":[')) >= 0


class CursorCall(Call):
    """Cursor runs Claude Code's hooks as well as its own, so each call may come twice."""

    client = "cursor"

    def __init__(self, event: Event) -> None:
        super().__init__(event)
        self.session_id = self.text("conversation_id") or self.session_id
        roots = event.get("workspace_roots")
        if isinstance(roots, list) and roots and isinstance(roots[0], str):
            self.cwd = roots[0]

    def request(self) -> str:
        match self.name.lower():
            case "sessionstart":
                return NEW if mark(self.session_id, NEW) else NOTHING
            case "precompact":
                # It takes no answer here, nor with a prompt.
                mark(self.session_id, COMPACTED)
                return STORE
            case "posttooluse":
                return COMPACTED if unmark(self.session_id, COMPACTED) else NOTHING
        return STORE

    def output(self, context: str) -> Event:
        return {"additional_context": context}


CALLS = {kind.client: kind for kind in (Call, CodexCall, GeminiCall, CursorCall)}


def read_call(client: str, event: Event) -> Call:
    """Interpret an event. `client` is the one in whose settings the hook stands."""
    return CursorCall(event) if "cursor_version" in event else CALLS[client](event)
