"""Builds sessions of the clients other than Claude Code and Codex, behind the same few methods."""

import copy
import itertools
import json
import re
import shutil
import sqlite3
from contextlib import closing

from khipumaq.clients.table import new_parser
from khipumaq.ingest import replay
from khipumaq.store import archive
from khipumaq.store.sqlite import open_store
from tests.support.transcripts import START, Transcript, new_id

DATABASE = ".local/share/opencode/opencode.db"
_SCHEMA = """
PRAGMA journal_mode = WAL;
CREATE TABLE IF NOT EXISTS session (id text PRIMARY KEY, parent_id text, directory text,
    title text, version text, share_url text, time_created integer, time_updated integer);
CREATE TABLE IF NOT EXISTS message (id text PRIMARY KEY, session_id text,
    time_created integer, time_updated integer, data text);
CREATE TABLE IF NOT EXISTS part (id text PRIMARY KEY, message_id text, session_id text,
    time_created integer, time_updated integer, data text);
CREATE TABLE IF NOT EXISTS credential (id text PRIMARY KEY, value text);
"""
_SCHEMA_2 = """
PRAGMA journal_mode = WAL;
CREATE TABLE IF NOT EXISTS session_v2 (id text PRIMARY KEY, parent_id text, fork_session_id text,
    directory text, title text, version text, time_created integer, time_updated integer);
CREATE TABLE IF NOT EXISTS session_message (id text PRIMARY KEY, session_id text, type text,
    seq integer, time_created integer, time_updated integer, data text);
"""
_rising = itertools.count(1)


class Session(Transcript):
    def delete(self, home):
        (home.path / self.name).unlink()


class Gemini(Session):
    client = "gemini"

    def __init__(self, cwd="/srv/shop", parent=None):
        super().__init__(START)
        self.id, self.cwd = new_id(), cwd
        self.folder = f".gemini/tmp/{cwd.rpartition('/')[2]}"
        file = f"{parent.id}/{self.id}" if parent else f"session-2026-03-01T09-00-{self.id[:8]}"
        self.name = f"{self.folder}/chats/{file}.jsonl"
        kind = "subagent" if parent else "main"
        self.add(sessionId=self.id, projectHash="0" * 64, startTime=self.tick(), kind=kind)

    def message(self, kind, content, **fields):
        return self.add(id=new_id(), timestamp=self.tick(), type=kind, content=content, **fields)

    def again(self, **fields):
        """The latest message once more, as it has become."""
        return self.add(**self.records[-1] | fields)

    def user(self, words, **fields):
        return self.message("user", [{"text": words}], **fields)

    def reply(self, words, **fields):
        return self.message("gemini", words, model="gemini-test", **fields)

    def tool(self, name, output="", **arguments):
        call = {"id": new_id(), "name": name, "args": arguments}
        response = {"id": call["id"], "name": name, "response": {"output": output}}
        ended = call | {"status": "success", "result": [{"functionResponse": response}]}
        self.reply("").again(toolCalls=[call | {"status": "scheduled"}]).again(toolCalls=[ended])
        return self.message("user", ended["result"])

    def bash(self, command, output="", failed=False):
        status = "\nExit Code: 1" * failed + "\nProcess Group PGID: 57"
        return self.tool("run_shell_command", f"Output: {output}{status}", command=command)

    def save(self, home):
        home.write(f"{self.folder}/.project_root", self.cwd)
        return home.save(self)


class GeminiDocument(Gemini):
    def __init__(self, cwd="/srv/shop"):
        super().__init__(cwd)
        self.name = self.name.removesuffix("l")

    def __bytes__(self):
        header, *log = self.records
        messages = list({str(message.get("id")): message for message in log}.values())
        document = header | {"lastUpdated": str(self.now), "messages": messages}
        return json.dumps(document, indent=2, ensure_ascii=False).encode()


class Cursor(Session):
    client = "cursor"

    def __init__(self, cwd="/srv/shop", parent=None, trusted=True):
        super().__init__(START)
        self.id, self.cwd, self.trusted = new_id(), cwd, trusted
        self.folder = f".cursor/projects/{re.sub('[^A-Za-z0-9]+', '-', cwd).strip('-')}"
        file = f"{parent.id}/subagents/{self.id}" if parent else f"{self.id}/{self.id}"
        self.name = f"{self.folder}/agent-transcripts/{file}.jsonl"

    def message(self, role, *blocks):
        return self.add(role=role, message={"content": list(blocks)})

    def user(self, words, context=""):
        query = f"{context}<user_query>\n{words}\n</user_query>"
        return self.message("user", {"type": "text", "text": query})

    def reply(self, words):
        return self.message("assistant", {"type": "text", "text": f"{words}\n\n[REDACTED]"})

    def tool(self, name, output="", **arguments):
        hidden = {"type": "text", "text": "[REDACTED]"}
        return self.message(
            "assistant", hidden, {"type": "tool_use", "name": name, "input": arguments}
        )

    def bash(self, command, output="", failed=False):
        return self.tool("Shell", command=command)

    def save(self, home):
        if self.trusted:
            home.write(f"{self.folder}/.workspace-trusted", json.dumps({"workspacePath": self.cwd}))
        return home.save(self)


class OpenCode(Session):
    """Its records are rows: `{id, at, data}`, and in a part's also `message`."""

    client = "opencode"
    name = DATABASE

    def __init__(self, cwd="/srv/shop", parent=None, at=START):
        super().__init__(at)
        self.id, self.cwd = f"ses_{new_id().replace('-', '')[:26]}", cwd
        self.parent_id, self.now_in = parent.id if parent else None, cwd
        self.title, self.created = "New session - 2026-03-01T09:00:00.000Z", self.clock()

    def cd(self, folder):
        self.now_in = folder
        return self

    def clock(self):
        self.tick()
        return int(self.now.timestamp() * 1000)

    def message(self, role, ended=True, **fields):
        self.message_id, at = f"msg_{next(_rising):08}", self.clock()
        time = {"created": at} | ({"completed": at} if ended and role == "assistant" else {})
        return self.add(id=self.message_id, at=at, data={"role": role, "time": time, **fields})

    def part(self, **data):
        part_id = f"prt_{next(_rising):08}"
        return self.add(id=part_id, at=self.clock(), message=self.message_id, data=data)

    def user(self, words):
        return self.message("user").part(type="text", text=words)

    def reply(self, words, **fields):
        self.message("assistant", modelID="m1", path={"cwd": self.now_in}, **fields)
        return self.part(type="text", text=words, time={"start": self.clock(), "end": self.clock()})

    def call(self, name, **state):
        self.message("assistant", modelID="m1", path={"cwd": self.now_in})
        state = {"status": "completed", "time": {"start": self.clock()}} | state
        return self.part(type="tool", tool=name, callID=new_id(), state=state)

    def tool(self, name, output="", **arguments):
        return self.call(name, input=arguments, output=output)

    def bash(self, command, output="", failed=False):
        ended = {"output": output, "metadata": {"exit": int(failed)}}
        return self.call("bash", input={"command": command}, **ended)

    def save(self, home):
        with closing(connect(home)) as db:
            self.write_to(db)
        return home.path / DATABASE

    def write_to(self, db):
        with db:
            self._remove(db)
            about = (self.id, self.parent_id, self.cwd, self.title, self.created)
            db.execute("INSERT INTO session VALUES (?, ?, ?, ?, '1.19.5', NULL, ?, 0)", about)
            for row in self.records:
                table, above = ("part", [row["message"]]) if "message" in row else ("message", [])
                values = [row["id"], *above, self.id, row["at"], next(_rising), _spelled(row)]
                db.execute(f"INSERT INTO {table} VALUES ({', '.join('?' * len(values))})", values)

    def delete(self, home):
        with closing(connect(home)) as db, db:
            self._remove(db)

    def _remove(self, db):
        for table, column in (("session", "id"), ("message", "session_id"), ("part", "session_id")):
            db.execute(f"DELETE FROM {table} WHERE {column} = ?", [self.id])


class OpenCodeTree(OpenCode):
    STORAGE = ".local/share/opencode/storage"

    @property
    def name(self):
        return f"{self.STORAGE}/session/global/{self.id}.json"

    def save(self, home):
        shutil.rmtree(home.path / self.STORAGE / "message" / self.id, ignore_errors=True)
        for row in self.records:
            folder = f"part/{row['message']}" if "message" in row else f"message/{self.id}"
            home.write(f"{self.STORAGE}/{folder}/{row['id']}.json", _spelled(row))
        about = {"id": self.id, "directory": self.cwd, "title": self.title}
        about |= {"parentID": self.parent_id, "time": {"created": self.created}}
        return home.write(self.name, json.dumps(about))

    delete = Session.delete


class OpenCode2(OpenCode):
    """Its records are rows: `{id, kind, at, data}`."""

    def __init__(self, cwd="/srv/shop", parent=None, at=START):
        super().__init__(cwd, parent, at)
        self.title = self.forked_from = None

    def row(self, kind, ended=True, **fields):
        at = self.clock()
        time = {"created": at} | ({"completed": at} if ended and kind == "assistant" else {})
        return self.add(
            id=f"msg_{next(_rising):08}", kind=kind, at=at, data={"time": time, **fields}
        )

    def cd(self, folder):
        left, self.now_in = {"location": {"directory": self.now_in}}, folder
        return self.row("location-switched", location={"directory": folder}, previous=left)

    def user(self, words, **fields):
        return self.row("user", text=words, **fields)

    def assistant(self, *content, **fields):
        return self.row("assistant", model={"id": "m1"}, content=list(content), **fields)

    def reply(self, words, **fields):
        return self.assistant({"type": "text", "text": words}, **fields)

    def call(self, name, output="", **state):
        state = {"status": "completed", "content": [{"type": "text", "text": output}]} | state
        tool = "shell" if name == "bash" else name
        return self.assistant({"type": "tool", "id": new_id(), "name": tool, "state": state})

    def fork(self):
        fork = OpenCode2(self.now_in, at=self.now)
        fork.forked_from = self.id
        fork.records = [row | {"id": f"msg_{new_id()}"} for row in copy.deepcopy(self.records)]
        return fork

    def save(self, home):
        with closing(connect(home, _SCHEMA_2)) as db, db:
            self._remove(db)
            about = (self.id, self.parent_id, self.forked_from, self.now_in, self.title)
            db.execute(
                "INSERT INTO session_v2 VALUES (?, ?, ?, ?, ?, '2.2.5', ?, 0)",
                (*about, self.created),
            )
            for seq, row in enumerate(self.records):
                values = (
                    row["id"],
                    self.id,
                    row["kind"],
                    seq,
                    row["at"],
                    next(_rising),
                    _spelled(row),
                )
                db.execute("INSERT INTO session_message VALUES (?, ?, ?, ?, ?, ?, ?)", values)
        return home.path / DATABASE

    def _remove(self, db):
        for table, column in (("session_v2", "id"), ("session_message", "session_id")):
            db.execute(f"DELETE FROM {table} WHERE {column} = ?", [self.id])


class Copilot(Session):
    client = "copilot"

    def __init__(self, cwd="/srv/shop", at=START, **context):
        super().__init__(at)
        self.id, self.cwd, self.agent = new_id(), cwd, None
        self.name = f".copilot/session-state/{self.id}/events.jsonl"
        context = {"cwd": cwd, **context}
        self.event("session.start", sessionId=self.id, startTime=self.tick(), context=context)

    def event(self, kind, /, **data):
        whose = {"agentId": self.agent} if self.agent else {}
        return self.add(type=kind, data=data, id=new_id(), timestamp=self.tick(), **whose)

    def by(self, agent):
        """The next events are this subagent's, or with None the main agent's."""
        self.agent = agent
        return self

    def cd(self, folder, **context):
        return self.event("session.context_changed", cwd=folder, **context)

    def user(self, words, **fields):
        return self.event("user.message", content=words, **fields)

    def reply(self, words, **fields):
        return self.event("assistant.message", content=words, model="m1", **fields)

    def start(self, name, arguments, kind="tool.execution_start"):
        self.call_id = new_id()
        return self.event(kind, toolCallId=self.call_id, toolName=name, arguments=arguments)

    def end(self, **fields):
        return self.event("tool.execution_complete", toolCallId=self.call_id, **fields)

    def tool(self, name, output="", **arguments):
        return self.start(name, arguments).end(success=True, result={"content": output})

    def bash(self, command, output="", failed=False):
        status = f"<shellId: 1 completed with exit code {int(failed)}>"
        return self.tool("bash", f"{output}\n{status}", command=command)

    def fork(self):
        fork = Copilot(self.cwd, at=self.now)
        fork.records += copy.deepcopy(self.records[1:])
        message = f'Forked from "a" ({self.id}) as "b" ({fork.id}).'
        return fork.event("session.info", infoType="fork", message=message)


class Pi(Session):
    client = "pi"

    def __init__(self, cwd="/srv/shop", parent=None, at=START, **header):
        super().__init__(at)
        self.id, self.cwd, self.leaf = new_id(), cwd, None
        folder = f".pi/agent/sessions/--{re.sub('[^A-Za-z0-9]', '-', cwd[1:])}--"
        self.name = f"{folder}/2026-03-01T09-00-00-000Z_{self.id}.jsonl"
        if parent:
            self.name = f"{parent.name.removesuffix('.jsonl')}/Explore.jsonl"
        self.add(type="session", version=3, id=self.id, timestamp=self.tick(), cwd=cwd, **header)

    def entry(self, kind, **fields):
        above, self.leaf = self.leaf, new_id()[:8]
        return self.add(type=kind, id=self.leaf, parentId=above, timestamp=self.tick(), **fields)

    def message(self, role, *content, **fields):
        return self.entry("message", message={"role": role, "content": list(content), **fields})

    def user(self, words, **fields):
        return self.message("user", {"type": "text", "text": words}, **fields)

    def reply(self, words, **fields):
        return self.message("assistant", {"type": "text", "text": words}, model="m1", **fields)

    def tool(self, name, output="", failed=False, **arguments):
        call = {"type": "toolCall", "id": new_id(), "name": name, "arguments": arguments}
        result = {"type": "text", "text": output}
        self.message("assistant", call, model="m1")
        return self.message("toolResult", result, toolCallId=call["id"], isError=failed)

    def bash(self, command, output="", failed=False):
        return self.tool("bash", output, failed, command=command)

    def fork(self, cwd=None):
        fork = Pi(cwd or self.cwd, at=self.now, parentSession=f"/home/ada/{self.name}")
        fork.records += copy.deepcopy(self.records[1:])
        fork.leaf = self.leaf
        return fork


class Mirror(Session):
    """What the plug-in writes of a session of OpenCode's."""

    client = "opencode"

    def __init__(self, of=None):
        super().__init__(START)
        self.id = (of or OpenCode()).id
        self.name = f".claude/transcripts/{self.id}.jsonl"

    def user(self, words):
        return self.add(type="user", timestamp=self.tick(), content=words)

    def reply(self, words):
        return self.add(type="assistant", timestamp=self.tick(), content=words)

    def tool(self, name, output="", **arguments):
        call = {"tool_name": name, "tool_input": arguments}
        self.add(type="tool_use", timestamp=self.tick(), **call)
        return self.add(type="tool_result", timestamp=self.tick(), **call, tool_output=output)

    def bash(self, command, output="", failed=False):
        return self.tool("bash", {"output": output, "exit": int(failed)}, command=command)


def connect(home, schema=_SCHEMA):
    (home.path / DATABASE).parent.mkdir(parents=True, exist_ok=True)
    db = sqlite3.connect(home.path / DATABASE)
    db.executescript(schema)
    return db


def _parsed(home, client=None):
    """Each archived chain's records, and what a parser makes of them."""
    with open_store(home.store) as store:
        for chain in (c for c in store.chains() if client in (None, c.origin.client)):
            parser, lines = new_parser(chain), b"".join(archive.chunks_of(store, chain))
            replay.feed(parser, lines)
            yield parser, map(json.loads, lines.splitlines()), parser.harvest(chain.origin, True)


def requests(home):
    """The requests to a model that the archive tells of, with those that a fork copied."""
    return [request for _, _, batch in _parsed(home) for request in batch.requests]


def unknown_kinds(home, client=None):
    return {
        kind
        for parser, records, _ in _parsed(home, client)
        for kind in map(parser.kind_of, records)
        if kind not in parser.known_kinds and not kind.startswith("khipumaq.")
    }


def steps(episodes):
    return [(s["input"], s["output"], s["failed"]) for e in episodes for s in e["steps"]]


def _spelled(row):
    return row["data"] if isinstance(row["data"], str) else json.dumps(row["data"])
