"""The real Claude Code and Codex, from their makers' wheels, run in a scratch home."""

import json
import subprocess
from importlib.metadata import distribution

from tests.support.scripted_model import SEARCH
from tests.support.workstation import PATIENCE

CLAUDE = distribution("claude-agent-sdk").locate_file("claude_agent_sdk/_bundled/claude")
CODEX = distribution("openai-codex-cli-bin").locate_file("codex_cli_bin/bin/codex")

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
_NOWHERE = "http://127.0.0.1:9"
_WHO = {"name": "test", "version": "0"}


class RealClients:
    def __init__(self, home, url=_NOWHERE):
        self._home, self._project = home, home.path / "src/shop"
        self._project.mkdir(parents=True)
        codex_home = home.variables.get("CODEX_HOME", ".codex")
        home.write(f"{codex_home}/config.toml", _CODEX_CONFIG.format(url=url))
        home.have(".claude")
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

    def claude(self, prompt):
        return self._run(CLAUDE, "-p", prompt, "--allowedTools", SEARCH)

    def codex(self, prompt):
        return self._run(CODEX, "exec", "--skip-git-repo-check", prompt)

    def codex_hooks(self):
        """What Codex itself says about each hook: its command, its event and its trust."""
        with subprocess.Popen(
            [CODEX, "app-server"], stdin=subprocess.PIPE, bufsize=0, **self._options()
        ) as server:
            for message in (
                {"id": 1, "method": "initialize", "params": {"clientInfo": _WHO}},
                {"method": "initialized"},
                {"id": 2, "method": "hooks/list", "params": {"cwds": [str(self._project)]}},
            ):
                server.stdin.write(json.dumps(message).encode() + b"\n")
            reply = next(reply for reply in map(json.loads, server.stdout) if reply.get("id") == 2)
            server.kill()
        (listed,) = reply["result"]["data"]
        assert not listed["errors"]
        assert not listed["warnings"]
        return listed["hooks"]

    def _options(self):
        env = self._home.env | self._variables
        return {
            "env": env,
            "cwd": self._project,
            "stdout": subprocess.PIPE,
            "stderr": subprocess.PIPE,
        }

    def _run(self, *command):
        done = subprocess.run(
            command, stdin=subprocess.DEVNULL, text=True, timeout=PATIENCE, **self._options()
        )
        assert done.returncode == 0, done.stdout + done.stderr
        return done.stdout
