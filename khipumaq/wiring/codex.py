"""Codex: hooks in hooks.json; the trust in them, and the server, in config.toml."""

from collections.abc import Iterator
from pathlib import Path

from khipumaq.installed import Setup
from khipumaq.wiring import codex_trust, hook_lists, servers
from khipumaq.wiring.client import Client, Obstacle, Wiring, is_present
from khipumaq.wiring.documents import Drafts, Json, Toml
from khipumaq.wiring.hook_lists import Slot

NAME = "codex"
_TRUST = ("hooks", "state")


def _find(wanted: Wiring) -> Iterator[tuple[Path, Path]]:
    folder = wanted.places.variable("CODEX_HOME") or wanted.places.home / ".codex"
    if is_present(folder, "codex", wanted.places):
        yield folder, folder / "config.toml"


def _open(setup: Setup, drafts: Drafts) -> tuple[Json, Toml]:
    return drafts.open(setup.folder / "hooks.json", Json), drafts.open(setup.file, Toml)


def _trust_keys(setup: Setup, slot: Slot) -> list[str]:
    # Codex follows links in the folder's path only when CODEX_HOME names it.
    event = codex_trust.snake_case(slot.event)
    return [
        f"{folder}/hooks.json:{event}:{slot.group}:{slot.number}"
        for folder in dict.fromkeys([setup.folder, setup.folder.resolve()])
    ]


def _hooks(setup: Setup, drafts: Drafts, wanted: Wiring | None) -> None:
    """Trust is kept by position, so it has to follow each hook that our change moves."""
    hooks, config = _open(setup, drafts)
    trust = config.table(*_TRUST)

    def keys(ours: bool) -> list[str]:
        return [key for at in hook_lists.slots(hooks, ours) for key in _trust_keys(setup, at)]

    ours_before, theirs_before = keys(ours=True), keys(ours=False)
    hook_lists.set_hooks(hooks, hook_lists.handlers(wanted.program, NAME) if wanted else {})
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
    hashes = codex_trust.hashes(hook_lists.groups(hooks), wanted.places)
    for slot in hook_lists.slots(hooks, ours=True):
        for key in _trust_keys(setup, slot):
            if config.table(*_TRUST, key).get("enabled") is False:
                config.put((*_TRUST, key, "enabled"), True)
            config.put((*_TRUST, key, "trusted_hash"), hashes[slot.event])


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
    if config.get("mcp_servers", servers.NAME, "enabled") is False:
        yield Obstacle(
            "Codex starts no khipumaq server while its entry has `enabled = false`.",
            f"Remove that line from {setup.file}.",
        )


CLIENT = Client(
    NAME,
    "Codex",
    _find,
    {
        "hooks": _hooks,
        "trust": _trust,
        servers.MCP_SERVER: servers.usual_server(Toml, "mcp_servers"),
    },
    _obstacles,
)
