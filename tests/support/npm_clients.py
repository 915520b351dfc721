"""The real OpenCode 2, Copilot CLI, Pi and Gemini CLI of `.ci/clients`, in a scratch home."""

import json
import subprocess
import sys
from pathlib import Path

import pytest

from tests.support.workstation import PATIENCE

PROGRAMS = Path(sys.prefix) / "npm/bin"
_NOWHERE = "http://127.0.0.1:9"
_MODEL = "claude-sonnet-4-5"
# The options with which each takes one prompt, and asks for no permission.
_OPTIONS = {
    "opencode": ("run", "--standalone", "--auto"),
    "copilot": ("--allow-all", "--silent", "--prompt"),
    "pi": ("--provider", "scripted", "--model", _MODEL, "--print"),
    "gemini": ("--model", "gemini-2.5-pro", "--yolo", "--prompt"),
}


class NpmClient:
    def __init__(self, name, home, url):
        if not (PROGRAMS / name).exists():
            pytest.skip(f"{name} is not installed; run .ci/clients")
        self.name, self.project = name, home.path / "src/shop"
        self.project.mkdir(parents=True, exist_ok=True)
        if name == "opencode":
            provider = {"anthropic": {"options": {"baseURL": f"{url}/v1", "apiKey": "none"}}}
            settings = {"model": f"anthropic/{_MODEL}", "provider": provider}
            home.write(".config/opencode/opencode.json", json.dumps(settings))
        elif name == "pi":
            provider = {"baseUrl": url, "api": "anthropic-messages", "apiKey": "none"}
            providers = {"scripted": provider | {"models": [{"id": _MODEL}]}}
            home.write(".pi/agent/models.json", json.dumps({"providers": providers}))
        elif name == "copilot":
            home.have(".copilot")
        elif not (home.path / ".gemini").exists():
            settings = {
                "security": {"auth": {"selectedType": "gemini-api-key"}},
                "privacy": {"usageStatisticsEnabled": False},
                "general": {"enableAutoUpdate": False},
            }
            home.write(".gemini/settings.json", json.dumps(settings))
            trusted = {str(self.project): "TRUST_FOLDER"}
            home.write(".gemini/trustedFolders.json", json.dumps(trusted))
        self._env = home.env | {
            "PATH": f"{PROGRAMS}:/usr/bin:/bin",
            "COPILOT_PROVIDER_BASE_URL": url,
            "COPILOT_PROVIDER_TYPE": "anthropic",
            "COPILOT_PROVIDER_API_KEY": "none",
            "COPILOT_MODEL": _MODEL,
            "COPILOT_OFFLINE": "true",
            "COPILOT_AUTO_UPDATE": "false",
            "OPENCODE_DISABLE_AUTOUPDATE": "1",
            "OPENCODE_DISABLE_MODELS_FETCH": "1",
            "PI_OFFLINE": "1",
            "GOOGLE_GEMINI_BASE_URL": url,
            "GEMINI_API_KEY": "none",
            # Or it starts itself a second time, for a larger heap.
            "GEMINI_CLI_NO_RELAUNCH": "true",
            # Whatever else they might call goes to a closed port.
            "HTTP_PROXY": _NOWHERE,
            "HTTPS_PROXY": _NOWHERE,
            "NO_PROXY": "127.0.0.1,localhost",
        }

    def say(self, prompt, *options):
        return self.run(*_OPTIONS[self.name], prompt, *options)

    def run(self, *words):
        done = subprocess.run(
            [PROGRAMS / self.name, *words],
            cwd=self.project,
            env=self._env,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            timeout=PATIENCE,
        )
        assert done.returncode == 0, done.stdout + done.stderr
        return done.stdout
