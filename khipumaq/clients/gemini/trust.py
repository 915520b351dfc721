"""Which folders Gemini CLI trusts. In any other it runs no hook and starts no MCP server."""

from pathlib import Path

from khipumaq.clients.wiring.documents import JsonWithComments
from khipumaq.system.installed import Setup
from khipumaq.system.paths import Dirs


def trusts_every_folder(setup: Setup, dirs: Dirs) -> bool:
    is_off = JsonWithComments(setup.file).get("security", "folderTrust", "enabled") is False
    return is_off or dirs.environ.get("GEMINI_CLI_TRUST_WORKSPACE") == "true"


def folder_rules(setup: Setup, dirs: Dirs) -> list[tuple[Path, bool]]:
    """Return each listed folder and whether it is trusted. The first that holds a folder decides.

    Raises FileError if the list cannot be read.
    """
    file = dirs.variable("GEMINI_CLI_TRUSTED_FOLDERS_PATH") or setup.folder / "trustedFolders.json"
    rules = []
    for written, level in sorted(JsonWithComments(file).table().items(), key=lambda r: -len(r[0])):
        folder = Path(written).parent if level == "TRUST_PARENT" else Path(written)
        rules.append((_real(folder), level in ("TRUST_FOLDER", "TRUST_PARENT")))
    return rules


def is_trusted(folder: Path, rules: list[tuple[Path, bool]]) -> bool:
    real = _real(folder)
    return next((trusted for top, trusted in rules if real.is_relative_to(top)), False)


def _real(folder: Path) -> Path:
    try:
        return folder.resolve()
    except (OSError, ValueError, RuntimeError):
        return folder
