"""Writes sessions as the clients write them."""

import json
import os
from datetime import datetime, timedelta
from pathlib import Path

from khipumaq.clients.steps import prefixed
from khipumaq.model import Json, derived_key
from khipumaq.times import stamp

_PACE = timedelta(seconds=19)


class ClaudeTranscript:
    """Builds a Claude Code transcript. Each call adds its records, a little later than the last."""

    def __init__(self, session_id: str, cwd: str, branch: str, at: datetime) -> None:
        self.session_id, self.cwd, self.branch, self.now = session_id, cwd, branch, at
        self.agent_id = ""
        self._records: list[Json] = []
        self._subagents: list[ClaudeTranscript] = []

    @property
    def name(self) -> str:
        agent = f"/subagents/agent-{self.agent_id}" if self.agent_id else ""
        return f".claude/projects/{self.cwd.replace('/', '-')}/{self.session_id}{agent}.jsonl"

    def save(self, home: Path) -> Path:
        for subagent in self._subagents:
            subagent.save(home)
        path = home / self.name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text("".join(json.dumps(record) + "\n" for record in self._records))
        os.utime(path, (self.now.timestamp(),) * 2)
        return path

    def entitle(self, title: str) -> None:
        self._records.append({"type": "ai-title", "aiTitle": title, "sessionId": self.session_id})

    def ask(self, prompt: str) -> None:
        self._message("user", {"type": "text", "text": prompt})

    def think(self, thought: str) -> None:
        self._message("assistant", {"type": "thinking", "thinking": thought})

    def reply(self, text: str) -> None:
        self._message("assistant", {"type": "text", "text": text})

    def run(self, command: str, output: str, failed: bool = False) -> None:
        self._result(self._call("Bash", command=command), output, failed)

    def read(self, path: str, text: str) -> None:
        lines = (f"{number}\t{line}" for number, line in enumerate(text.splitlines(), 1))
        self._result(self._call("Read", file_path=f"{self.cwd}/{path}"), "\n".join(lines))

    def edit(self, path: str, old: str, new: str) -> None:
        call = self._call("Edit", file_path=f"{self.cwd}/{path}", old_string=old, new_string=new)
        self._result(call, "The file has been updated.")

    def delegate(self, brief: str, command: str, output: str, finding: str) -> None:
        call = self._call("Task", description=brief.partition(".")[0], prompt=brief)
        agent = ClaudeTranscript(self.session_id, self.cwd, self.branch, self.now)
        agent.agent_id = f"a{call[:7]}"
        agent.ask(brief)
        agent.run(command, output)
        agent.reply(finding)
        self._subagents.append(agent)
        self.now = agent.now
        self._result(call, finding)

    def _next_key(self) -> str:
        return derived_key(self.session_id, self.agent_id, len(self._records))

    def _add(self, **record: object) -> None:
        self.now += _PACE
        self._records.append({**record, "timestamp": stamp(self.now)})

    def _call(self, tool: str, **arguments: str) -> str:
        call = self._next_key()
        self._message(
            "assistant", {"type": "tool_use", "id": call, "name": tool, "input": arguments}
        )
        return call

    def _result(self, call: str, output: str, failed: bool = False) -> None:
        result = {"tool_use_id": call, "content": output, "is_error": failed}
        self._message("user", {"type": "tool_result", **result})

    def _request(self) -> tuple[int, int]:
        """Invent the tokens that a request finds cached, and those that are new."""
        return 14_000 + 900 * len(self._records), 200 + int(self._next_key()[:3], 16) // 3

    def _billing(self) -> Json:
        cached, new = self._request()
        is_light = self.agent_id or self.session_id[0] < "5"
        usage = {
            "input_tokens": new // 8,
            "output_tokens": new,
            "cache_read_input_tokens": cached,
            "cache_creation_input_tokens": 3 * new,
        }
        model = "claude-sonnet" if is_light else "claude-opus"
        return {"id": self._next_key(), "model": model, "usage": usage}

    def _message(self, role: str, block: Json) -> None:
        billing = self._billing() if role == "assistant" else {}
        self._add(
            type=role,
            uuid=self._next_key(),
            sessionId=self.session_id,
            cwd=self.cwd,
            gitBranch=self.branch,
            message={"role": role, "content": [block], **billing},
            **({"isSidechain": True, "agentId": self.agent_id} if self.agent_id else {}),
        )


class Rollout(ClaudeTranscript):
    """Builds a Codex rollout, which reads and edits through its shell and has no subagents."""

    def __init__(self, session_id: str, cwd: str, branch: str, at: datetime) -> None:
        super().__init__(session_id, cwd, branch, at)
        self._add(
            type="session_meta", payload={"id": session_id, "cwd": cwd, "git": {"branch": branch}}
        )
        self._add(type="turn_context", payload={"cwd": cwd, "model": "gpt-codex"})
        self._tokens = 0

    @property
    def name(self) -> str:
        return f".codex/sessions/rollout-{self.session_id}.jsonl"

    def entitle(self, title: str) -> None:
        """Do nothing, since a rollout has no title."""

    def ask(self, prompt: str) -> None:
        self._add(type="event_msg", payload={"type": "user_message", "message": prompt})

    def think(self, thought: str) -> None:
        self._item("reasoning", summary=[{"type": "summary_text", "text": thought}])

    def reply(self, text: str) -> None:
        self._add(type="event_msg", payload={"type": "agent_message", "message": text})
        cached, new = (3 * count for count in self._request())
        self._tokens += cached + 4 * new
        last = {
            "input_tokens": cached + 3 * new,
            "cached_input_tokens": cached,
            "output_tokens": new,
        }
        info = {"total_token_usage": {"total_tokens": self._tokens}, "last_token_usage": last}
        self._add(type="event_msg", payload={"type": "token_count", "info": info})

    def run(self, command: str, output: str, failed: bool = False) -> None:
        call, arguments = self._next_key(), json.dumps({"cmd": command})
        self._item("function_call", call_id=call, name="exec_command", arguments=arguments)
        output = f"Process exited with code {int(failed)}\nOutput:\n{output}"
        self._item("function_call_output", call_id=call, output=output)

    def read(self, path: str, text: str) -> None:
        self.run(f"cat {path}", text)

    def edit(self, path: str, old: str, new: str) -> None:
        call, change = self._next_key(), f"{prefixed('-', old)}\n{prefixed('+', new)}"
        patch = f"*** Begin Patch\n*** Update File: {path}\n@@\n{change}\n*** End Patch"
        self._item("custom_tool_call", call_id=call, name="apply_patch", input=patch)
        self._item("custom_tool_call_output", call_id=call, output=f"Success. Updated {path}")

    def delegate(self, brief: str, command: str, output: str, finding: str) -> None:
        self.run(command, output)

    def _item(self, kind: str, **payload: object) -> None:
        self._add(type="response_item", payload={"type": kind, **payload})
