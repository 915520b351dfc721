"""The inputs that each fuzzer starts from."""

import json

from tests.support.histories import ClaudeHistory, CodexHistory, converse
from tests.support.other_clients import Copilot, OpenCode, OpenCode2, Pi
from tests.support.transcripts import Claude, Codex, line, spawned_by

FAILURE = "Traceback (most recent call last):\nModuleNotFoundError: No module named 'yaml'"

QUERIES = [
    b'pytest "no module" -docker configurat*',
    "src/app.py:12 3fa9c1e 配置 Straße l’été yesterday".encode(),
    FAILURE.encode(),
]
JSONC = [
    b'// Mine.\n{\n  "theme": "dark", /* "a": 1, */\n  "mcp": {\n    "a": [1, {}], // b\n  },\n}\n',
    b'{"mcp": {"khipumaq": {"command": "old", "env": {}}, "url": "http://localhost/*"}}',
    b"{\r\n}",
]
TOML = [
    b'model = "m" # Mine.\nnote = """\n[not.a.table]\n"""\n\n[mcp.other]\nargs = [\n  1,\n]\n',
    b"mcp = { other = { on = true } }\n[[hooks.Stop]]\n'a=b'.c = 1979-05-27\n",
    b'# Mine.\r\n[mcp]\r\nkhipumaq.command = "old"\r\n[mcp.khipumaq.env]\r\nA = "b"',
]
SETTINGS = [
    b"[khipumaq]\nperson = Ada ; me\nhints = no\n[sources]\ncodex = ~/old, '/a;b'\nexclude =\n"
    b"  acme/*\n  $HOME/clients\nlocal_only = [diary]\n[redaction.patterns]\nbadge = EMP-\\d{6}\n",
    b"[Database]\r\n  host: https://[::1]:8529/\r\n  user-name = ada\r\n  user_password = 'a%%b'"
    b"\r\n  silent_after = 36h\r\n  port = 1\r\n  ca_file = ca.pem\r\n[redaction]\r\nenabled = yes",
]
OUTPUTS = [FAILURE.encode(), b"\x1b[31msrc/a.ts(3,4): error TS2304: Cannot find name 'x'.\n"]
DECISIONS = [
    b"## Notes\n\n### 2026-03-01, Ada: note 0123456789ab\n\n    One.\n\n      Two.\nBy hand.\n"
    b"<<<<<<< HEAD\n### 2026-03-02, Bo: claim ba9876543210\n    Three.\n=======\n"
]


def worked(session):
    session.user("Fix the tests").bash("pytest", FAILURE, failed=True).bash("pip install yaml")
    return session.reply("Fixed.").turn("Thanks", "Welcome.").user("One more thing")


def claude():
    busy = Claude().user("<command-name>/goal</command-name>").think("Hm.").queued("Also this")
    busy.queue("enqueue", content="Later").tool("Edit", file_path="/srv/a.py", new_string="b")
    return [bytes(worked(session)) for session in (Claude(), Claude(agent="a1"), busy)]


def codex():
    parent = worked(Codex())
    child = Codex(source=spawned_by(parent)).replay(parent)
    others = (child, Codex(paginated=True), Codex(turn_ids=False))
    return [bytes(parent), *(bytes(worked(session)) for session in others)]


def opencode():
    """The `data` of each row."""
    return [b"".join(line(row["data"]) for row in worked(OpenCode()).records)]


def histories():
    claude_history, codex_history = ClaudeHistory(), CodexHistory()
    pastes = {"1": {"id": 1, "type": "text", "content": "Pasted."}}
    converse(Claude(), claude_history, "Look at [Pasted text #1]", "/model", pastes=pastes)
    converse(Claude(), claude_history, "Of no session", named=False)
    converse(Codex(), codex_history, "Fix the tests", "Thanks")
    return [bytes(claude_history), bytes(codex_history)]


def snapshots():
    """Without the entries that give the lines' digest, which no fuzzer could guess."""
    session, ts = worked(Claude()), "2026-03-01T09:00:00.000Z"
    origin = dict.fromkeys(("person", "host", "machine_id", "source_file", "project", "cwd"), "a")
    origin["client"] = "claude-code"
    chain = {"id": "c", "origin": origin, "modified": ts, "session_ids": [session.id], "chunks": 1}
    card = {"kind": "note", "id": "n", "origin": origin, "ts": ts, "version": 1, "tags": ["t"]}
    entries = [
        {"khipumaq": "forgotten", "tombstone": {"session_id": "s", "ts": ts}},
        {"khipumaq": "note", "card": card | {"data": "eyJ0ZXh0IjoiSGkifQ=="}},
        {"khipumaq": "transcript", "chain": chain},
    ]
    return ["".join(json.dumps(entry) + "\n" for entry in entries).encode() + bytes(session)]


def opencode_2():
    """The type and the `data` of each row."""
    session = worked(OpenCode2()).cd("/srv/lab").row("shell", command="ls", status="exited", exit=0)
    refusal = {"type": "permission.rejected", "message": "Not that"}
    session.call("bash", status="error", error=refusal).reply("No.", tokens={"input": 5})
    return [b"".join(f"{row['kind']} ".encode() + line(row["data"]) for row in session.records)]


def copilot():
    busy = Copilot(branch="main").user("Count").by("a1").user("Files", source="agent-1")
    busy.bash("ls").reply("Two.", outputTokens=3).by(None).tool("ask_user", "User responded: No")
    metrics = {"m1": {"requests": {"count": 1}, "usage": {"inputTokens": 9, "outputTokens": 3}}}
    busy.event("session.shutdown", modelMetrics=metrics)
    return [bytes(worked(session)) for session in (Copilot(), busy.fork())]


def pi():
    busy = Pi().user("Count").bash("cd /srv/lab").user("Quickly").reply("Two.", usage={"input": 5})
    busy.message("bashExecution", command="ls", exitCode=0).entry("session_info", name="Counting")
    return [bytes(worked(session)) for session in (Pi(), busy.fork())]
