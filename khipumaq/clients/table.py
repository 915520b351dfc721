"""The table of clients. To add one, give it a folder and list it here."""

import re
from collections.abc import Mapping, Sequence
from functools import cache
from pathlib import Path, PurePath
from typing import TYPE_CHECKING

from khipumaq.clients import claude, claude_desktop, codex, copilot, cursor, gemini, opencode, pi
from khipumaq.clients.client import Client
from khipumaq.config import Settings, read_settings
from khipumaq.errors import ConfigError
from khipumaq.model import Chain, Origin
from khipumaq.system.containers import mounted_from_hosts_home
from khipumaq.system.paths import Dirs

if TYPE_CHECKING:
    from khipumaq.clients.parser import Parser
    from khipumaq.clients.source import Source

CLIENTS: dict[str, Client] = {
    client.name: client
    for client in (
        claude.CLIENT,
        codex.CLIENT,
        claude_desktop.CLIENT,
        cursor.CLIENT,
        opencode.CLIENT,
        gemini.CLIENT,
        copilot.CLIENT,
        pi.CLIENT,
    )
}
FOLDER_VARIABLES = [each.folder_variable for each in CLIENTS.values() if each.folder_variable]


def load_settings(environ: Mapping[str, str], may_be_new: bool = False) -> Settings:
    """Read the settings file, in which each of these clients may have more folders."""
    settings = read_settings(environ, list(CLIENTS), may_be_new)
    for folder in map(Path, mounted_from_hosts_home(str(settings.dirs.home))):
        if _holds_transcripts(folder, settings.dirs) and settings.is_ephemeral:
            raise ConfigError(
                f"{folder} belongs to the machine that runs this container. From here its sessions"
                " would be sent without that machine's `local_only` and `exclude`, and its hooks"
                " rewritten. Mount a volume there instead. Or give the container no login and"
                " join that machine, whose sweeps read this folder."
            )
    return settings


def _holds_transcripts(folder: Path, dirs: Dirs) -> bool:
    roots = (root for source in all_sources() for root in source.roots(dirs))
    return any(
        folder in (root / "projects", root / "sessions", root, *root.parents) for root in roots
    )


@cache
def _sources(client: str) -> Sequence["Source"]:
    return CLIENTS[client].sources()


def main_source(client: str) -> "Source":
    return _sources(client)[0]


def all_sources() -> list["Source"]:
    """List every format in the order of reading: the main ones, then those that repeat them."""
    others = (source for client in CLIENTS for source in _sources(client)[1:])
    return [*map(main_source, CLIENTS), *others]


def source_for(client: str, path: PurePath) -> "Source":
    """Return the format of one of a client's files, which is told by the file's name."""
    main, *others = _sources(client)
    return next((source for source in others if source.owns(path)), main)


def source_of(origin: Origin) -> "Source":
    return source_for(origin.client, PurePath(origin.source_file))


def has_parser(chain: Chain) -> bool:
    """Whether a chain can be read. A newer khipumaq may have archived an unknown client."""
    return chain.of_outlines or chain.origin.client in CLIENTS


def new_parser(chain: Chain) -> "Parser":
    """Make a parser that reads a chain of the archive from its start."""
    if chain.of_outlines:
        from khipumaq.clients.outlines import OutlineParser

        return OutlineParser(ts=chain.modified)
    return source_of(chain.origin).new_parser(chain)


def mcp_client_name(given: object) -> str:
    """Name a connection's client. That is only shown, since a claim belongs to the connection."""
    if not (isinstance(given, str) and re.fullmatch(r"\w[\w.-]{0,39}", given, re.ASCII)):
        return "agent"
    return next((name for name, client in CLIENTS.items() if client.mcp_name == given), given)


def asking_session(meta: Mapping[str, object], dirs: Dirs) -> str:
    """Return the session of an MCP call, or "" if in doubt, since a wrong one would be hidden."""
    if isinstance(named := meta.get("sessionId") or meta.get("threadId"), str):
        return named
    return next(filter(None, (each.asking_session(meta, dirs) for each in CLIENTS.values())), "")
