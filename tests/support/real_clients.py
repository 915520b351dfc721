"""The real Claude Code and Codex, from their makers' wheels, run in a scratch home."""

import json
import shlex
import subprocess
from contextlib import contextmanager
from importlib.metadata import distribution

from tests.support.scripted_model import SEARCH
from tests.support.workstation import PATIENCE

_CODEX_CONFIG = """\
# Ada's own settings.
model_provider = "scripted"
approval_policy = "never"
sandbox_mode = "read-only"
check_for_update_on_startup = false
analytics.enabled = false
features.plugins = false

[model_providers.scripted]
name = "scripted"
base_url = "{url}/v1"
env_key = "SCRIPTED_KEY"
wire_api = "responses"
request_max_retries = 0
stream_max_retries = 0
"""
# The pasted command opens a terminal UI. These give it a prompt instead.
_WITHOUT_A_TERMINAL = """\
claude() {{ {claude} "$@" -p {prompt}; }}
codex() {{
    [ "$1" = resume ] || {{ {codex} "$@"; return; }}
    {codex} exec --skip-git-repo-check "$@" {prompt}
}}
"""
_NOWHERE = "http://127.0.0.1:9"
_WHO = {"name": "test", "version": "0"}


def claude_program():
    return distribution("claude-agent-sdk").locate_file("claude_agent_sdk/_bundled/claude")


def codex_program():
    return distribution("openai-codex-cli-bin").locate_file("codex_cli_bin/bin/codex")


class RealClients:
    def __init__(self, home, url=_NOWHERE, project="src/shop"):
        self._home, self.project = home, home.path / project
        self.project.mkdir(parents=True)
        codex_home = home.variables.get("CODEX_HOME", ".codex")
        home.write(f"{codex_home}/config.toml", _CODEX_CONFIG.format(url=url))
        (home.path / ".claude").mkdir(exist_ok=True)
        self._variables = {
            "ANTHROPIC_BASE_URL": url,
            "ANTHROPIC_API_KEY": "none",
            "SCRIPTED_KEY": "none",
            "DISABLE_AUTOUPDATER": "1",
            "DISABLE_TELEMETRY": "1",
            "DISABLE_ERROR_REPORTING": "1",
            "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1",
            "MCP_TIMEOUT": str(PATIENCE * 1000),
            # Whatever else they might call goes to a closed port.
            "HTTP_PROXY": _NOWHERE,
            "HTTPS_PROXY": _NOWHERE,
            "NO_PROXY": "127.0.0.1",
        }

    def claude(self, prompt, *options):
        return self._run(claude_program(), "-p", prompt, "--allowedTools", SEARCH, *options)

    def claude_command(self, *words):
        return self._run(claude_program(), *words)

    def codex(self, prompt, *options):
        return self._run(codex_program(), "exec", "--skip-git-repo-check", prompt, *options)

    def codex_command(self, *words):
        return self._run(codex_program(), *words)

    def paste(self, command, prompt, check=True):
        """Run a shell line that resumes a session, from the home folder, and say one thing."""
        quoted = {"claude": claude_program(), "codex": codex_program(), "prompt": prompt}
        functions = _WITHOUT_A_TERMINAL.format(
            **{k: shlex.quote(str(v)) for k, v in quoted.items()}
        )
        return self._run("/bin/sh", "-c", f"{functions}cd\n{command}", check=check)

    def codex_hooks(self):
        """What Codex itself says about each hook: its command, its event and its trust."""
        with self.codex_server() as ask:
            (listed,) = ask("hooks/list", cwds=[str(self.project)])["data"]
        assert not listed["errors"]
        assert not listed["warnings"]
        return listed["hooks"]

    @contextmanager
    def codex_server(self):
        """A function that calls the server behind Codex's terminal UI, and gives the result."""
        with subprocess.Popen(
            [codex_program(), "app-server"], stdin=subprocess.PIPE, bufsize=0, **self._options()
        ) as server:

            def ask(method, **params):
                message = {"id": method, "method": method, "params": params}
                server.stdin.write(json.dumps(message).encode() + b"\n")
                reply = next(r for r in map(json.loads, server.stdout) if r.get("id") == method)
                assert "result" in reply, reply
                return reply["result"]

            try:
                ask("initialize", clientInfo=_WHO)
                server.stdin.write(b'{"method": "initialized"}\n')
                yield ask
            finally:
                server.kill()

    @contextmanager
    def open_claude(self):
        """A function that sends a message to a Claude Code that stays open, as in an editor."""
        streams = ("--input-format", "stream-json", "--output-format", "stream-json", "--verbose")
        options = self._options() | {"stdin": subprocess.PIPE, "stdout": subprocess.DEVNULL}
        with subprocess.Popen([claude_program(), "-p", *streams], bufsize=0, **options) as claude:
            try:
                yield lambda **message: claude.stdin.write(json.dumps(message).encode() + b"\n")
            finally:
                claude.kill()

    def _options(self):
        env = self._home.env | self._variables
        return {
            "env": env,
            "cwd": self.project,
            "stdout": subprocess.PIPE,
            "stderr": subprocess.PIPE,
        }

    def _run(self, *command, check=True):
        done = subprocess.run(
            command, stdin=subprocess.DEVNULL, text=True, timeout=PATIENCE, **self._options()
        )
        assert done.returncode == 0 or not check, done.stdout + done.stderr
        return done.stdout
