"""A scratch home with a PATH of its own, on which nothing of the real machine can be started."""

import json
import os
import shlex
import signal
import subprocess
import sys
import time
import tomllib
from contextlib import suppress
from pathlib import Path

import pytest

from tests.support.home import Home

STAND_INS = Path(__file__).with_name("stand_ins.py")
# Generous, because only a failing test ever waits this long.
PATIENCE = 180


def wait_for(condition):
    deadline = time.monotonic() + PATIENCE
    while not (result := condition()):
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.05)
    return result


class Workstation(Home):
    def __init__(self, path, name="home of ada"):
        super().__init__(path / name)
        self.system = path / "system"
        self.bin = self.system / "bin"
        self.bin.mkdir(parents=True)
        self.variables["PATH"] = str(self.bin)
        # What its clients have in their environment. The tests may well run in a container.
        self.passed_on = {"KHIPUMAQ_EPHEMERAL": "no"}
        self.state = self.path / ".local/state/khipumaq"

    def stand_in(self, program, folder=None):
        command = shlex.join([sys.executable, "-S", str(STAND_INS), str(self.system), program])
        self.script(program, f'exec {command} "$@"', folder)

    def script(self, name, text, folder=None):
        path = (folder or self.bin) / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(f"#!/bin/sh\n{text}\n")
        path.chmod(0o755)

    def with_systemd(self):
        (self.system / "systemd-home").write_text(str(self.path))
        self.stand_in("systemctl")

    def with_crontab(self, text):
        (self.system / "crontab").write_text(text)
        self.stand_in("crontab")

    def calls(self):
        """Those of the stand-ins, since this was last asked."""
        log = self.system / "calls"
        lines = log.read_text().splitlines() if log.exists() else []
        log.unlink(missing_ok=True)
        return lines

    def have(self, *folders):
        for folder in folders:
            (self.path / folder).mkdir(parents=True, exist_ok=True)

    def read(self, name):
        text = (self.path / name).read_text()
        return tomllib.loads(text) if str(name).endswith(".toml") else json.loads(text)

    def files(self):
        """Every file and link but khipumaq's own, with its content."""
        return {
            str(path.relative_to(self.path)): path.readlink()
            if path.is_symlink()
            else path.read_bytes()
            for path in self.path.rglob("*")
            if not (path.is_dir() or path.is_relative_to(self.path / ".local"))
        }

    def install(self, *options, code=0):
        report = self.json("install", *options, code=code)
        self.settle()
        return report

    def doctor(self, code=0):
        """The checks that are not ok, by name."""
        answer = self.json("doctor", code=code)
        assert answer["ok"] == (code == 0)
        return {check["name"]: check for check in answer["checks"] if check["status"] != "ok"}

    def commands(self, file, event):
        groups = self.read(file)["hooks"][event]
        return [handler["command"] for group in groups for handler in group.get("hooks", [group])]

    def shell(self, line, stdin=b"", **options):
        """As a client or cron runs a line: with none of this home's variables."""
        bare = {"HOME": str(self.path), "PATH": str(self.bin), **self.passed_on}
        command = ["/bin/sh", "-c", line]
        return subprocess.run(
            command, env=bare, input=stdin, capture_output=True, timeout=PATIENCE, **options
        )

    def fire(self, event, transcript=None, file=".claude/settings.json", **fields):
        """Run the hook that was installed for the event. Returns what it printed."""
        given = {"hook_event_name": event, "transcript_path": transcript, **fields}
        done = self.shell(self.commands(file, event)[-1], json.dumps(given, default=str).encode())
        assert (done.returncode, done.stderr) == (0, b"")
        return done.stdout

    def tools_of(self, command, env=None):
        """The names of the tools that the MCP server started by this command offers."""
        hello = {"protocolVersion": "2025-06-18", "capabilities": {}}
        hello["clientInfo"] = {"name": "test", "version": "0"}
        bare = {"HOME": str(self.path), "PATH": str(self.bin), **(env or {})}
        with subprocess.Popen(
            command, env=bare, stdin=subprocess.PIPE, stdout=subprocess.PIPE, bufsize=0
        ) as server:
            for message in (
                {"id": 1, "method": "initialize", "params": hello},
                {"method": "notifications/initialized"},
                {"id": 2, "method": "tools/list"},
            ):
                server.stdin.write(json.dumps({"jsonrpc": "2.0", **message}).encode() + b"\n")
                reply = server.stdout.readline() if "id" in message else None
        return {tool["name"] for tool in json.loads(reply)["result"]["tools"]}

    def workers(self):
        """The ids of this home's detached processes."""
        found = []
        for process in Path("/proc").glob("[0-9]*"):
            with suppress(OSError):
                if b"khipumaq.background" in (process / "cmdline").read_bytes().split(b"\0"):
                    variables = (process / "environ").read_bytes().split(b"\0")
                    if os.fsencode(f"HOME={self.path}") in variables:
                        found.append(int(process.name))
        return found

    def settle(self):
        # Twice, because a process that is just starting shows no command line yet.
        wait_for(lambda: not (self.workers() or time.sleep(0.05) or self.workers()))

    def close(self):
        for worker in self.workers():
            with suppress(ProcessLookupError):
                os.kill(worker, signal.SIGKILL)


@pytest.fixture(autouse=True)
def home(tmp_path, monkeypatch):
    """`install` looks for clients and systemd on the PATH, so its tests do not get the real one."""
    home = Workstation(tmp_path)
    for name, value in home.variables.items():
        monkeypatch.setenv(name, value)
    yield home
    home.close()
