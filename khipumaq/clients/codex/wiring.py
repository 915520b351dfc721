"""Wires Codex: hooks in hooks.json; the trust in them, and the server, in config.toml."""

import hashlib
import json
import os
import re
import signal
import subprocess
import tempfile
import threading
from collections.abc import Iterator, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

from khipumaq import __version__
from khipumaq.clients.wiring import hook_lists
from khipumaq.clients.wiring.documents import Drafts, Json, Toml
from khipumaq.clients.wiring.hook_lists import Slot
from khipumaq.clients.wiring.setup import (
    MCP_SERVER,
    SERVER_NAME,
    Obstacle,
    Target,
    Wiring,
    is_present,
    usual_server,
    which,
)
from khipumaq.system.installed import Setup
from khipumaq.system.paths import Dirs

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

NAME = "codex"
_TRUST = ("hooks", "state")


def hashes(groups: Groups, dirs: Dirs) -> dict[str, str]:
    """Return by event the hash under which Codex trusts a hook.

    The method is undocumented, so Codex is asked first.
    """
    binary = _binary(dirs)
    return computed(groups) | (asked(groups, binary, dirs) if binary else {})


def snake_case(event: str) -> str:
    return re.sub(r"(?<=.)([A-Z])", r"_\1", event).lower()


def computed(groups: Groups) -> dict[str, str]:
    found = {}
    for event, group in groups.items():
        hashed = {"event_name": snake_case(event), "hooks": [{**group["hooks"][0], "async": False}]}
        if group.get("matcher") is not None and event not in ("Stop", "Interrupt"):
            hashed["matcher"] = group["matcher"]
        text = json.dumps(hashed, sort_keys=True, separators=(",", ":"), ensure_ascii=False)
        found[event] = f"sha256:{hashlib.sha256(text.encode()).hexdigest()}"
    return found


def asked(groups: Groups, binary: Path, dirs: Dirs) -> dict[str, str]:
    """Ask Codex for the hooks' hashes, in a temporary home. Returns none if it does not answer."""
    with tempfile.TemporaryDirectory(prefix="khipumaq-", ignore_cleanup_errors=True) as home:
        hooks = {event: [group] for event, group in groups.items()}
        Path(home, "hooks.json").write_text(json.dumps({"hooks": hooks}))
        Path(home, "config.toml").write_text(_OFFLINE)
        # Where Codex is a script, its `node` is beside it.
        path = f"{binary.parent}:{dirs.environ.get('PATH', os.defpath)}"
        environment = {"HOME": str(dirs.home), "CODEX_HOME": home, "PATH": path}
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


def _binary(dirs: Dirs) -> Path | None:
    if named := dirs.variable("CODEX_BIN") or which("codex", dirs):
        return Path(named).absolute()
    found = (path for pattern in _USUAL_PLACES for path in sorted(dirs.home.glob(pattern))[::-1])
    return next(found, None)


def _find(wanted: Wiring) -> Iterator[tuple[Path, Path]]:
    folder = wanted.dirs.variable("CODEX_HOME") or wanted.dirs.home / ".codex"
    if is_present(folder, "codex", wanted.dirs):
        yield folder, folder / "config.toml"


def _open(setup: Setup, drafts: Drafts) -> tuple[Json, Toml]:
    return drafts.open(setup.folder / "hooks.json", Json), drafts.open(setup.file, Toml)


def _trust_keys(setup: Setup, slot: Slot) -> list[str]:
    # Codex follows links in the folder's path only when CODEX_HOME names it.
    event = snake_case(slot.event)
    return [
        f"{folder}/hooks.json:{event}:{slot.group}:{slot.number}"
        for folder in dict.fromkeys([setup.folder, setup.folder.resolve()])
    ]


def _hooks(setup: Setup, drafts: Drafts, wanted: Wiring | None) -> None:
    """Edit the hooks.

    Codex keeps trust by position, so trust is moved with each hook that moves.
    """
    hooks, config = _open(setup, drafts)
    trust = config.table(*_TRUST)

    def keys(ours: bool) -> list[str]:
        return [key for at in hook_lists.slots(hooks, ours) for key in _trust_keys(setup, at)]

    ours_before, theirs_before = keys(ours=True), keys(ours=False)
    hook_lists.set_hooks(
        hooks,
        hook_lists.handlers(wanted.program, NAME, hook_lists.CODEX_EVENTS) if wanted else {},
    )
    ours_after, theirs_after = keys(ours=True), keys(ours=False)
    moves = {old: new for old, new in zip(theirs_before, theirs_after, strict=True) if old != new}
    moved = {new: trust[old] for old, new in moves.items() if old in trust}
    vacated = {*ours_before, *moves, *moves.values()} - {*ours_after, *moved}
    for key, state in moved.items():
        config.put((*_TRUST, key), state)
    for key in sorted(vacated):
        config.remove(*_TRUST, key)


def _trust(setup: Setup, drafts: Drafts, wanted: Wiring | None) -> None:
    hooks, config = _open(setup, drafts)
    if not wanted:
        # It has gone with the hooks.
        return
    trusted = hashes(hook_lists.groups(hooks), wanted.dirs)
    for slot in hook_lists.slots(hooks, ours=True):
        for key in _trust_keys(setup, slot):
            if config.table(*_TRUST, key).get("enabled") is False:
                config.put((*_TRUST, key, "enabled"), True)
            config.put((*_TRUST, key, "trusted_hash"), trusted[slot.event])


def _obstacles(setup: Setup, drafts: Drafts) -> Iterator[Obstacle]:
    hooks, config = _open(setup, drafts)
    yield from hook_lists.leftovers(hooks)
    for name in ("hooks", "codex_hooks"):
        if config.get("features", name) is False:
            yield Obstacle(
                f"Codex runs no hooks while `{name} = false` stands under [features].",
                f"Remove that line from {setup.file}.",
            )
    for name in sorted(hooks.table().keys() - {"hooks", "description"})[:1]:
        yield Obstacle(
            f"Codex ignores all hooks while their file has the unknown field `{name}`.",
            f"Remove it from {hooks.path}.",
        )
    if config.get("mcp_servers", SERVER_NAME, "enabled") is False:
        yield Obstacle(
            "Codex starts no khipumaq server while its entry has `enabled = false`.",
            f"Remove that line from {setup.file}.",
        )


TARGET = Target(
    NAME,
    "Codex",
    _find,
    {
        "hooks": _hooks,
        "trust": _trust,
        MCP_SERVER: usual_server(Toml, "mcp_servers"),
    },
    _obstacles,
)
