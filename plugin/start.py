"""Starts the MCP server for the Claude Code plug-in and for the Claude Desktop bundle.

Where `khipumaq install` has given the client a server, this one offers nothing. The plug-in's
first start installs the program, which takes longer than a client waits. So it answers without
tools meanwhile, and then hands the connection over.
"""

# This file needs only the standard library, and must start under the Python 3.9 of macOS.
from __future__ import annotations

import json
import os
import subprocess
import sys
import threading
from contextlib import suppress
from pathlib import Path
from typing import Any

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))

import install

_SERVE = ("serve", "--text", "--sweep")
_UNKNOWN_METHOD = -32601


def is_wired(settings: Path) -> bool:
    with suppress(OSError, ValueError, KeyError, TypeError):
        return bool(json.loads(settings.read_bytes())["mcpServers"]["khipumaq"])
    return False


class Connection:
    """An MCP server without tools, until `hand_over` gives it a real one to pass messages to."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._greeting: dict[str, Any] | None = None
        self._server: subprocess.Popen[bytes] | None = None

    def run(self) -> None:
        for line in sys.stdin.buffer:
            with self._lock, suppress(ValueError, AttributeError, KeyError):
                if self._server:
                    self._pass_on(line)
                else:
                    self._answer(json.loads(line))
        with self._lock:
            if self._server and self._server.stdin:
                self._server.stdin.close()
                self._server.wait()

    def _answer(self, request: dict[str, Any]) -> None:
        method = request.get("method")
        if method == "initialize":
            self._greeting = request
            result = {
                "protocolVersion": request["params"]["protocolVersion"],
                "capabilities": {"tools": {"listChanged": True}},
                "serverInfo": {"name": "khipumaq", "version": "0"},
            }
            _send(id=request["id"], result=result)
        elif method in ("ping", "tools/list"):
            _send(id=request["id"], result={} if method == "ping" else {"tools": []})
        elif method and "id" in request:
            _send(id=request["id"], error={"code": _UNKNOWN_METHOD, "message": "Method not found"})

    def _pass_on(self, line: bytes) -> None:
        assert self._server
        assert self._server.stdin
        self._server.stdin.write(line)
        self._server.stdin.flush()

    def hand_over(self, command: list[str]) -> None:
        """Start the real server, greet it as the client greeted this one, and relay its answers."""
        server = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE)
        assert server.stdout
        with self._lock:
            self._server = server
            if self._greeting:
                self._pass_on(_encoded(**self._greeting))
                server.stdout.readline()
                self._pass_on(_encoded(method="notifications/initialized"))
                _send(method="notifications/tools/list_changed")
        for line in server.stdout:
            _write(line)
        # The client must learn that the server has ended, and the main thread is reading.
        os._exit(server.wait())


def _encoded(**message: Any) -> bytes:
    return json.dumps({**message, "jsonrpc": "2.0"}).encode() + b"\n"


def _send(**message: Any) -> None:
    _write(_encoded(**message))


def _write(line: bytes) -> None:
    sys.stdout.buffer.write(line)
    sys.stdout.buffer.flush()


def _program() -> Path:
    """Return the plug-in's environment. Claude Code deletes it together with the plug-in."""
    return Path(os.environ["CLAUDE_PLUGIN_DATA"], "program")


def _failure_file() -> Path:
    return _program().with_name("failure.txt")


def set_up() -> None:
    """Install the program, unless another session has, and start its first sweep."""
    program = _program()
    with install.alone_with(program):
        if install.is_current(program):
            return
        try:
            with install.built(program, False, lambda step: None) as draft:
                install.put_in_place(draft, program)
        except (install.InstallError, OSError) as error:
            _failure_file().write_text(str(error))
            return
        _failure_file().unlink(missing_ok=True)
    # The session may be over, and no server left to start one.
    subprocess.run(install.khipumaq(program, *_SERVE), stdin=subprocess.DEVNULL)


def _set_up_and_hand_over(connection: Connection) -> None:
    # In a session of its own, so that it is finished even if the client ends first.
    subprocess.run(
        [sys.executable, "-I", "-B", __file__, "set-up"],
        stdin=subprocess.DEVNULL,
        stdout=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,
        start_new_session=True,
    )
    # If an upgrade has failed, the version before it still serves.
    if (_program() / "bin/python").exists():
        connection.hand_over(install.khipumaq(_program(), *_SERVE))


def notice() -> None:
    """Tell the person, as a hook's answer, why there is no memory in this session yet."""
    text = "khipumaq is installing itself. In about a minute it will have read your past sessions."
    with suppress(OSError):
        text = f"{_failure_file().read_text()} The plug-in does so whenever Claude Code starts."
    print(json.dumps({"systemMessage": text}))


def serve_claude_code() -> None:
    connection = Connection()
    if not is_wired(Path(os.environ.get("CLAUDE_CONFIG_DIR") or Path.home(), ".claude.json")):
        if install.is_current(_program()):
            _become(install.khipumaq(_program(), *_SERVE))
        threading.Thread(target=_set_up_and_hand_over, args=[connection], daemon=True).start()
    connection.run()


def serve_claude_desktop() -> None:
    """Serve from this environment, in which Claude Desktop's uv has installed khipumaq."""
    from khipumaq.system.paths import Dirs

    if is_wired(Dirs(os.environ).app_data / "Claude/claude_desktop_config.json"):
        Connection().run()
    else:
        # A server takes its folder for the project that is asked about.
        os.chdir("/")
        _become(install.khipumaq(Path(sys.prefix), *_SERVE))


def _become(command: list[str]) -> None:
    os.execv(command[0], command)


if __name__ == "__main__":
    tasks = {"claude-code": serve_claude_code, "set-up": set_up, "notice": notice}
    tasks.get("".join(sys.argv[1:]), serve_claude_desktop)()
