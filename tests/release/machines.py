"""Unpacks what the release wrote, and runs commands on it from outside, as a user would."""

import base64
import json
import re
import secrets
import shutil
import subprocess
import sys
import tarfile
from contextlib import contextmanager
from http.client import HTTPConnection
from pathlib import Path

from tests.arangodb import Server

DATA = Path(__file__).parents[1] / "data"
HOMES = DATA / "release-0.2.0.tar.xz"
INTERFACE = DATA / "release-0.2.0.json"
DATABASE = "khipumaq"

# The release redacted this. In the packed transcripts the placeholder stands for it.
SECRET = "ghp_" + "r3L9" * 9
PLACEHOLDER = "@" * len(SECRET)
_PATIENCE = 600


class Machine:
    """A home, and the installed command run in it with a clean environment."""

    def __init__(self, path):
        self.path = Path(path)
        self.config = self.path / ".config/khipumaq/db-config.ini"
        self.store = self.path / ".local/share/khipumaq/store.db"
        # Of the system's programs only git is in reach, so nothing can touch a timer or a client.
        programs = self.path / "bin"
        programs.mkdir(parents=True, exist_ok=True)
        if not (programs / "git").exists():
            (programs / "git").symlink_to(shutil.which("git"))
        (self.path / "shop").mkdir(exist_ok=True)
        self.env = {
            "HOME": str(self.path),
            "PATH": str(programs),
            "LANG": "C.UTF-8",
            "PYTHONPATH": str(Path(__file__).with_name("site")),
            "TEST_HOST": self.path.name,
        }

    def write(self, name, content):
        file = self.path / name
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_bytes(content.encode() if isinstance(content, str) else bytes(content))
        return file

    def configure(self, text):
        self.write(self.config, text).chmod(0o600)

    def start(self, *args, module="khipumaq"):
        """Start a command in the folder of the project `shop`."""
        return subprocess.Popen(
            [sys.executable, "-m", module, *map(str, args)],
            env=self.env,
            cwd=self.path / "shop",
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            encoding="utf-8",
        )

    def run(self, *args, code=0, given="", module="khipumaq"):
        """Return a command's output, once it has exited with `code`."""
        with self.start(*args, module=module) as process:
            output, errors = process.communicate(given, _PATIENCE)
        assert process.returncode == code, f"{args}: {output}{errors}"
        return output

    def json(self, *args, **options):
        return json.loads(self.run(*args, "--json", **options))

    def dump(self):
        return [json.loads(line) for line in self.run("dump").split("\n") if line]

    def notes(self):
        return self.json("notes", "--all")["notes"]

    def remove_transcripts(self):
        folders = (".claude", ".codex", ".gemini", ".cursor", ".config/Claude")
        for folder in (*folders, ".local/share/opencode"):
            shutil.rmtree(self.path / folder, ignore_errors=True)

    @contextmanager
    def serve(self, *options):
        with self.start("serve", *options) as process:
            try:
                yield Mcp(process)
            finally:
                process.communicate(timeout=_PATIENCE)


class Mcp:
    """A client of the MCP server, over its standard input and output."""

    def __init__(self, process):
        self._process, self._last_id = process, 0
        client = {"name": "test", "version": "0"}
        self.greeting = self.ask(
            "initialize", protocolVersion="2025-06-18", capabilities={}, clientInfo=client
        )
        self._send(method="notifications/initialized")

    def ask(self, method, **params):
        self._last_id += 1
        self._send(id=self._last_id, method=method, params=params)
        for message in map(json.loads, self._process.stdout):
            if message.get("id") == self._last_id:
                assert "result" in message, message
                return message["result"]
        raise AssertionError(f"the server ended before it answered {method}")

    def call(self, tool, **arguments):
        result = self.ask("tools/call", name=tool, arguments=arguments)
        assert not result.get("isError"), result
        return json.loads(result["content"][0]["text"])

    def _send(self, **message):
        print(json.dumps({"jsonrpc": "2.0", **message}), file=self._process.stdin, flush=True)


class Fleet:
    """A database server, and its administrator."""

    def __init__(self, folder):
        self.password = f"P{secrets.token_hex(12)}"
        self.server = Server(self.password, view_lag=0)
        self.administrator = Machine(folder / "administrator")

    def administer(self, *args, by=None, **options):
        """Run a command with the administrator's login, and return its JSON."""
        password = self.administrator.write("password", self.password)
        login = ("--url", self.server.url, "--admin-password-file", password)
        return (by or self.administrator).json(*args, *login, **options)

    def upgrade(self):
        """Take the changelog's upgrade steps for a fleet, and agree to whatever they ask."""
        return self.administer("fleet", "init", "--no-config", given="y\n")

    def request(self, method, path, body):
        login = base64.b64encode(f"root:{self.password}".encode()).decode()
        connection = HTTPConnection("127.0.0.1", self.server.port)
        connection.request(method, path, json.dumps(body), {"authorization": f"Basic {login}"})
        status = connection.getresponse().status
        connection.close()
        assert status < 300, path


class Release:
    """A fresh copy of all that the release wrote. See tests/data/README.md."""

    def __init__(self, folder):
        self.folder = folder
        with tarfile.open(HOMES) as archive:
            archive.extractall(folder, filter="data")
        replace_in_transcripts(folder, PLACEHOLDER, SECRET)
        self.expected = json.loads((folder / "expected.json").read_bytes())
        self.ids = self.expected["ids"]

    def machine(self, name):
        """One of the homes `solo`, `laptop` and `desk`, or a new one."""
        return Machine(self.folder / name)

    def finish_transcripts(self, machine):
        """Let each client write the rest of its file."""
        shutil.copytree(self.folder / "whole", machine.path, dirs_exist_ok=True)

    @contextmanager
    def fleet(self):
        """Serve the release's database, with the logins of `laptop` and `desk` as it made them."""
        saved = json.loads((self.folder / "fleet.json").read_bytes())
        fleet = Fleet(self.folder)
        with fleet.server as server:
            for name, database in saved["databases"].items():
                server.restore(name, database)
            for name, user in saved["users"].items():
                password = f"P{secrets.token_hex(12)}"
                login = {"user": name, "passwd": password, "extra": user["extra"]}
                fleet.request("POST", "/_api/user", login)
                for target, level in user["grants"].items():
                    fleet.request("PUT", f"/_api/user/{name}/database/{target}", {"grant": level})
                set_login(self.machine(name), server.port, password)
            yield fleet


def set_login(machine, port, password):
    text = machine.config.read_text()
    for name, value in (("port", port), ("user_password", password)):
        text = re.sub(rf"(?m)^{name} =.*", f"{name} = {value}", text)
    machine.configure(text)


def replace_in_transcripts(folder, old, new):
    for file in (*folder.rglob("*.jsonl"), *folder.rglob("opencode.db")):
        file.write_bytes(file.read_bytes().replace(old.encode(), new.encode()))
