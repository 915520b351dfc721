"""The hashes by which Codex knows that a hook is trusted. It skips any other without a word."""

import hashlib
import json
import os
import re
import signal
import subprocess
import tempfile
import threading
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

from khipumaq import __version__
from khipumaq.config import Places
from khipumaq.wiring.client import which

# By event, a group with one hook. Its matcher counts, except for an event that takes none.
Groups = Mapping[str, Mapping[str, Any]]

_SECONDS = 20
_USUAL_PLACES = (
    ".local/bin/codex",
    ".bun/bin/codex",
    "node_modules/.bin/codex",
    ".nvm/versions/node/*/bin/codex",
)
# Without these Codex goes to the network as it starts.
_OFFLINE = """\
model_provider = "none"
model_providers.none = { name = "none", base_url = "http://127.0.0.1:9" }
analytics.enabled = false
features.plugins = false
"""


def hashes(groups: Groups, places: Places) -> dict[str, str]:
    """By event. How they are made is no promised interface, so Codex's own answer comes first."""
    binary = _binary(places)
    return computed(groups) | (asked(groups, binary, places) if binary else {})


def snake_case(event: str) -> str:
    return re.sub(r"(?<=.)([A-Z])", r"_\1", event).lower()


def computed(groups: Groups) -> dict[str, str]:
    found = {}
    for event, group in groups.items():
        hashed = {"event_name": snake_case(event), "hooks": [{**group["hooks"][0], "async": False}]}
        if group.get("matcher") is not None and event != "Stop":
            hashed["matcher"] = group["matcher"]
        text = json.dumps(hashed, sort_keys=True, separators=(",", ":"), ensure_ascii=False)
        found[event] = f"sha256:{hashlib.sha256(text.encode()).hexdigest()}"
    return found


def asked(groups: Groups, binary: Path, places: Places) -> dict[str, str]:
    """Empty if Codex does not answer. It is shown the hooks in a home that is thrown away."""
    with tempfile.TemporaryDirectory(prefix="khipumaq-", ignore_cleanup_errors=True) as home:
        hooks = {event: [group] for event, group in groups.items()}
        Path(home, "hooks.json").write_text(json.dumps({"hooks": hooks}))
        Path(home, "config.toml").write_text(_OFFLINE)
        # Where Codex is a script, its `node` is beside it.
        path = f"{binary.parent}:{places.environ.get('PATH', os.defpath)}"
        environment = {"HOME": str(places.home), "CODEX_HOME": home, "PATH": path}
        events = {snake_case(event): event for event in groups}
        with suppress(OSError, ValueError, LookupError, TypeError, AttributeError):
            (listed,) = _list_hooks(binary, home, environment)["result"]["data"]
            return {
                events[hook["key"].split(":")[-3]]: str(hook["currentHash"])
                for hook in listed["hooks"]
                if f"{Path(home).name}/hooks.json:" in hook["key"]
            }
    return {}


def _list_hooks(binary: Path, home: str, environment: dict[str, str]) -> Any:
    client = {"name": "khipumaq", "version": __version__}
    with subprocess.Popen(
        [binary, "app-server"],
        env=environment,
        cwd=home,
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        stderr=subprocess.DEVNULL,
        start_new_session=True,
    ) as server:

        def end() -> None:
            with suppress(ProcessLookupError):
                os.killpg(server.pid, signal.SIGKILL)

        deadline = threading.Timer(_SECONDS, end)
        deadline.start()
        try:
            _ask(server, id=1, method="initialize", params={"clientInfo": client})
            _ask(server, method="initialized")
            return _ask(server, id=2, method="hooks/list", params={"cwds": [home]})
        finally:
            deadline.cancel()
            end()


def _ask(server: "subprocess.Popen[bytes]", **message: object) -> Any:
    assert server.stdin
    assert server.stdout
    server.stdin.write(json.dumps(message).encode() + b"\n")
    server.stdin.flush()
    replies = map(json.loads, server.stdout if "id" in message else ())
    return next((reply for reply in replies if reply.get("id") == message["id"]), None)


def _binary(places: Places) -> Path | None:
    if named := places.variable("CODEX_BIN") or which("codex", places):
        return Path(named).absolute()
    found = (path for pattern in _USUAL_PLACES for path in sorted(places.home.glob(pattern))[::-1])
    return next(found, None)
