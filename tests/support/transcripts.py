"""Builds transcripts in the clients' formats, one record for each call."""

import base64
import copy
import itertools
import json
import struct
import uuid
import zlib
from datetime import UTC, datetime, timedelta

START = datetime(2026, 3, 1, 9, tzinfo=UTC)
_numbers = itertools.count(1)


def new_id():
    return str(uuid.uuid5(uuid.NAMESPACE_OID, str(next(_numbers))))


def timed_id(moment):
    """A UUID of version 7, as Codex makes them."""
    digits = f"{int(moment.timestamp() * 1000):012x}7{new_id().replace('-', '')[:19]}"
    return str(uuid.UUID(digits))


def line(record):
    return json.dumps(record, ensure_ascii=False, separators=(",", ":")).encode() + b"\n"


class Transcript:
    def __init__(self, at):
        self.now = at
        self.records = []

    def __bytes__(self):
        return b"".join(self.lines())

    def lines(self):
        return [line(record) for record in self.records]

    def add(self, **record):
        self.records.append(record)
        return self

    def turn(self, prompt, reply):
        return self.user(prompt).reply(reply)

    def cd(self, folder):
        """The records from here on are written in this folder."""
        self.cwd = folder
        return self

    def save(self, home):
        return home.save(self)

    def tick(self):
        self.now += timedelta(seconds=1)
        return self.now.isoformat(timespec="milliseconds").replace("+00:00", "Z")


class Claude(Transcript):
    def __init__(self, cwd="/srv/shop", at=START, session=None, agent=None):
        super().__init__(at)
        self.id, self.cwd, self.agent = session or new_id(), cwd, agent
        folder = "".join(c if c.isascii() and c.isalnum() else "-" for c in cwd)
        file = f"{self.id}/subagents/agent-{agent}" if agent else self.id
        self.name = f".claude/projects/{folder}/{file}.jsonl"

    def entry(self, kind, **fields):
        record = {
            "parentUuid": self.records[-1].get("uuid") if self.records else None,
            "isSidechain": bool(self.agent),
            "cwd": self.cwd,
            "sessionId": self.id,
            "gitBranch": "main",
            "type": kind,
            "uuid": new_id(),
            "timestamp": self.tick(),
        }
        return self.add(**record | ({"agentId": self.agent} if self.agent else {}) | fields)

    def user(self, content, **fields):
        return self.entry("user", message={"role": "user", "content": content}, **fields)

    def assistant(self, *blocks, model="claude-test", **fields):
        message = {"role": "assistant", "model": model, "content": list(blocks)}
        return self.entry("assistant", message=message, **fields)

    def reply(self, text, **fields):
        return self.assistant({"type": "text", "text": text}, **fields)

    def think(self, text):
        return self.assistant({"type": "thinking", "thinking": text, "signature": "c2ln"})

    def call(self, call_id, name, **arguments):
        return self.assistant({"type": "tool_use", "id": call_id, "name": name, "input": arguments})

    def result(self, call_id, output, failed=False, **fields):
        block = {"type": "tool_result", "tool_use_id": call_id, "content": output}
        return self.user([block | {"is_error": failed}], **fields)

    def tool(self, name, output="", failed=False, **arguments):
        call_id = f"toolu_{new_id()}"
        return self.call(call_id, name, **arguments).result(call_id, output, failed)

    def bash(self, command, output="", failed=False):
        return self.tool("Bash", output, failed, command=command)

    def command(self, typed, prints=None):
        """A slash command. With `prints`, the client answers it itself."""
        name, _, arguments = typed.partition(" ")
        self.user(f"<command-name>{name}</command-name>\n<command-args>{arguments}</command-args>")
        return (
            self.user(f"<local-command-stdout>{prints}</local-command-stdout>") if prints else self
        )

    def billed(self, text, request, model="claude-test", **usage):
        """A reply with its tokens. The records of one request repeat them."""
        self.reply(text, model=model, requestId=request).records[-1]["message"] |= {
            "id": request,
            "usage": usage,
        }
        return self

    def queued(self, prompt, mode="prompt"):
        attachment = {"type": "queued_command", "prompt": prompt, "commandMode": mode}
        return self.entry("attachment", attachment=attachment)

    def queue(self, operation, **content):
        fields = {"operation": operation, "timestamp": self.tick(), "sessionId": self.id}
        return self.add(type="queue-operation", **fields, **content)


class Codex(Transcript):
    """With `paginated` as 0.169 writes it, else as 0.124; without `turn_ids` as 0.47."""

    def __init__(self, cwd="/srv/shop", at=START, paginated=False, turn_ids=True, **meta):
        super().__init__(at)
        self.id = meta.pop("id", None) or timed_id(at)
        self.paginated, self.turn_ids, self.cwd = paginated, turn_ids, cwd
        self.name = f".codex/sessions/{at:%Y/%m/%d/rollout-%Y-%m-%dT%H-%M-%S}-{self.id}.jsonl"
        if paginated:
            meta["history_mode"] = "paginated"
        meta = {"id": self.id, "timestamp": self.tick(), "cwd": cwd, "source": "cli"} | meta
        self.entry("session_meta", **meta)

    def entry(self, kind, /, **payload):
        return self.add(timestamp=self.tick(), type=kind, payload=payload)

    def event(self, kind, /, **payload):
        return self.entry("event_msg", type=kind, **payload)

    def item(self, kind, /, **payload):
        return self.entry("response_item", type=kind, **payload)

    def completed(self, kind, /, **item):
        return self.event("item_completed", item={"type": kind, **item})

    def message(self, role, text):
        kind = "output_text" if role == "assistant" else "input_text"
        return self.item("message", role=role, content=[{"type": kind, "text": text}])

    def user(self, text, mid_turn=False):
        if self.turn_ids and not mid_turn:
            self.event("task_started", turn_id=timed_id(self.now))
        self.entry("turn_context", model="gpt-test", cwd=self.cwd).message("user", text)
        if self.paginated:
            return self.completed("UserMessage", content=[{"type": "text", "text": text}])
        return self.event("user_message", message=text)

    def reply(self, text):
        if self.paginated:
            self.completed("AgentMessage", content=[{"type": "Text", "text": text}])
        else:
            self.event("agent_message", message=text)
        return self.message("assistant", text)

    def call(self, call_id, name, **arguments):
        return self.item(
            "function_call", name=name, call_id=call_id, arguments=json.dumps(arguments)
        )

    def result(self, call_id, output):
        return self.item("function_call_output", call_id=call_id, output=output)

    def bash(self, command, output="", failed=False):
        call_id = f"call_{new_id()}"
        status = f"Wall time: 0.1 seconds\nProcess exited with code {int(failed)}\nOutput:\n"
        return self.call(call_id, "exec_command", cmd=command).result(call_id, status + output)

    def imported(self, *turns):
        """Add Claude Code's prompts and replies, as Codex's import writes them."""
        for number, (prompt, reply) in enumerate(turns, 1):
            turn = f"external-import-turn-{number}"
            self.event("task_started", turn_id=turn).event("user_message", message=prompt)
            self.message("user", prompt).reply(reply)
            if number == len(turns):
                self.event("agent_message", message="<EXTERNAL SESSION IMPORTED>")
            self.event("task_complete", turn_id=turn)
        return self

    def tokens(self, total, **last):
        usage = {f"{name}_tokens": count for name, count in last.items()}
        info = {"total_token_usage": {"total_tokens": total}, "last_token_usage": usage}
        return self.event("token_count", info=info)

    def replay(self, parent, keep_times=False):
        """Copy another thread's records, as a fork or a subagent does."""
        for record in parent.records:
            self.add(**record | ({} if keep_times else {"timestamp": self.tick()}))
        return self


def note_import(home, original, copy):
    """Write the file in which Codex says what it has imported."""
    entry = {"source_path": str(home.path / original.name), "imported_thread_id": copy.id}
    home.write(".codex/external_agent_session_imports.json", line({"records": [entry]}))


def spawned_by(parent):
    return {"subagent": {"thread_spawn": {"parent_thread_id": parent.id, "depth": 1}}}


def fixing(session, module):
    """A failure and its remedy, which the person's other machines borrow for their hints."""
    error = f"ModuleNotFoundError: No module named '{module}'"
    session.bash("pytest", error, True).bash(f"pip install {module}", "Installed.")
    return session.bash("pytest", "1 passed")


def fork_of(parent):
    """As Claude Code forks: the same records, under a new session id."""
    fork = Claude(parent.cwd, at=parent.now)
    marks = {"sessionId": fork.id, "forkedFrom": {"sessionId": parent.id}}
    fork.records = [copy.deepcopy(record) | marks for record in parent.records]
    return fork


def png(width):
    """Claude Code's block for an attached image, one pixel high."""

    def chunk(body):
        return struct.pack(">I", len(body) - 4) + body + struct.pack(">I", zlib.crc32(body))

    head = b"IHDR" + struct.pack(">IIBBBBB", width, 1, 8, 0, 0, 0, 0)
    pixels = b"IDAT" + zlib.compress(bytes(width + 1))
    data = b"\x89PNG\r\n\x1a\n" + chunk(head) + chunk(pixels) + chunk(b"IEND")
    source = {"type": "base64", "media_type": "image/png", "data": base64.b64encode(data).decode()}
    return {"type": "image", "source": source}
