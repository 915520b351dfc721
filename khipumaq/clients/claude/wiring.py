"""Wires Claude Code: hooks in settings.json, and the MCP server in .claude.json."""

import os
import re
import subprocess
import tempfile
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from khipumaq.clients.wiring import hook_lists
from khipumaq.clients.wiring.documents import Drafts, FileError, Json
from khipumaq.clients.wiring.setup import (
    MCP_SERVER,
    SERVER_NAME,
    Obstacle,
    Target,
    Wiring,
    is_present,
    remove_forerunner,
    server_entry,
    set_server,
    which,
    windows_server,
)
from khipumaq.system.installed import Setup
from khipumaq.system.paths import Dirs

NAME = "claude-code"
_RETENTION = "cleanupPeriodDays"
_DEFAULT_RETENTION_DAYS = 30
# Before 2.1.101 it ignores the whole file, permissions included, if that names an event it lacks.
_KNOWN_SINCE = {
    "SessionStart": (1, 0, 62),
    "SessionEnd": (1, 0, 85),
    "PostToolUseFailure": (2, 0, 56),
    "StopFailure": (2, 1, 78),
    "Interrupt": (2, 1, 335),
}
# Where its installers put it. A playbook's or a service's PATH lacks these.
_USUAL_PLACES = (".local/bin/claude", ".claude/local/claude")
_SECONDS = 20


def _find(wanted: Wiring) -> Iterator[tuple[Path, Path]]:
    dirs = wanted.dirs
    folder, file = dirs.home / ".claude", dirs.home / ".claude.json"
    if moved := dirs.variable("CLAUDE_CONFIG_DIR"):
        if is_present(moved, "claude", dirs):
            yield moved, moved / ".claude.json"
        # 0.1 wired the usual folder whatever the variable said.
        with suppress(FileError):
            has_hooks = moved != folder and hook_lists.groups(Json(folder / "settings.json"))
            if has_hooks or Json(file).get("mcpServers", SERVER_NAME):
                yield folder, file
    elif is_present(folder, "claude", dirs) or os.path.exists(file):
        yield folder, file


def _settings(setup: Setup, drafts: Drafts) -> Json:
    return drafts.open(setup.folder / "settings.json", Json)


def _hooks(setup: Setup, drafts: Drafts, wanted: Wiring | None) -> None:
    handlers = hook_lists.handlers(wanted.program, NAME, hook_lists.CLAUDE_EVENTS) if wanted else {}
    for event in _unknown_events(wanted.dirs) if wanted else ():
        del handlers[event]
    hook_lists.set_hooks(_settings(setup, drafts), handlers)


def _unknown_events(dirs: Dirs) -> list[str]:
    """Return the hook events that the installed Claude Code is too old for.

    One whose release is unknown counts as recent.
    """
    usual = (str(dirs.home / place) for place in _USUAL_PLACES)
    binary = which("claude", dirs) or next(filter(os.path.isfile, usual), None)
    release = _release(binary, dirs.environ.get("PATH", os.defpath)) if binary else None
    return [event for event, since in _KNOWN_SINCE.items() if release and release < since]


def _release(binary: str, path: str) -> tuple[int, ...] | None:
    # In a home that is thrown away, since `doctor` and a dry run must change nothing.
    with (
        suppress(OSError, subprocess.SubprocessError),
        tempfile.TemporaryDirectory(prefix="khipumaq-", ignore_cleanup_errors=True) as home,
    ):
        said = subprocess.run(
            [binary, "--version"],
            env={"HOME": home, "PATH": path},
            stdin=subprocess.DEVNULL,
            capture_output=True,
            timeout=_SECONDS,
        )
        if found := re.search(rb"(\d+)\.(\d+)\.(\d+) \(Claude Code\)", said.stdout):
            return tuple(map(int, found.groups()))
    return None


def _server(setup: Setup, drafts: Drafts, wanted: Wiring | None) -> None:
    document = drafts.open(setup.file, Json)
    if wanted and document.on_disk == b"":
        # Claude Code would finish its write into a file that had been replaced, and lose it all.
        raise FileError(
            f"{setup.file} is empty, as it is while Claude Code writes it, so it was left alone."
            " Run the command again; if it stays empty, delete it first."
        )
    entry = {"type": "stdio", **server_entry(wanted.program)} if wanted else None
    set_server(document, "mcpServers", entry)
    projects = document.get("projects")
    for project, settings in projects.items() if isinstance(projects, dict) else ():
        if isinstance(settings, dict) and settings.get("mcpServers"):
            remove_forerunner(document, "projects", project, "mcpServers")


def retention_days(setup: Setup, drafts: Drafts) -> float:
    """Return the days after which Claude Code deletes a transcript, or 0 for a setting that it
    refuses.
    """
    days = _settings(setup, drafts).get(_RETENTION)
    if days is None:
        return _DEFAULT_RETENTION_DAYS
    return days if type(days) in (int, float) else 0


def _obstacles(setup: Setup, drafts: Drafts) -> Iterator[Obstacle]:
    settings = _settings(setup, drafts)
    if retention_days(setup, drafts) <= 0:
        yield Obstacle(
            f"Claude Code ignores its whole settings file, hooks included, while `{_RETENTION}`"
            " is 0 or no number.",
            f"Set it to 30 or more in {settings.path}.",
        )
    yield from hook_lists.leftovers(settings)
    if settings.get("disableAllHooks"):
        yield Obstacle(
            "Claude Code runs no hooks while `disableAllHooks` is set.",
            f"Remove it from {settings.path}.",
        )


def _plug_in(setup: Setup) -> str:
    with suppress(FileError):
        listed = Json(setup.folder / "plugins/installed_plugins.json").table("plugins")
        enabled = Json(setup.folder / "settings.json").table("enabledPlugins")
        if any(name.startswith("khipumaq@") and enabled.get(name, True) for name in listed):
            return "Claude Code plug-in"
    return ""


def _find_on_windows(wanted: Wiring) -> Iterator[tuple[Path, Path]]:
    if windows := wanted.windows:
        folder = windows.claude_config_dir or windows.profile / ".claude"
        file = (windows.claude_config_dir or windows.profile) / ".claude.json"
        if os.path.isdir(folder) or os.path.exists(file):
            yield folder, file


TARGET = Target(
    NAME, "Claude Code", _find, {"hooks": _hooks, MCP_SERVER: _server}, _obstacles, add_on=_plug_in
)

ON_WINDOWS = Target(
    "windows-claude-code",
    "Claude Code on Windows",
    _find_on_windows,
    {MCP_SERVER: windows_server},
    on_windows=True,
)
