"""Which files of a checkout hold its rules and decisions. No other file's text is ever shown."""

import os
import re
from collections.abc import Iterable
from functools import lru_cache
from pathlib import Path
from stat import S_ISREG

from khipumaq.text import regex

EXPORTED = ".khipumaq/decisions.md"

_PROSE = r"\.(?:md|mdc|mdx|markdown|rst|adoc|txt)"
_RULES = regex(
    r"(?:^|/)(?:(?:claude|agents|gemini)\.md|\.(?:cursor|windsurf|cline)rules"
    rf"|\.(?:claude|cursor)/rules/.+{_PROSE}|\.github/(?:copilot-|instructions/.+)instructions\.md"
    rf")\Z|^(?:\.github/|docs/)?contributing{_PROSE}\Z",
    re.IGNORECASE,
)
_DECISIONS = regex(
    r"(?:^|/)(?:(?:adrs?|decisions|(?:architecture-)?decision-records|architecture-decisions)/.+"
    rf"|adr[-_ ]?[0-9][^/]*|decisions){_PROSE}\Z",
    re.IGNORECASE,
)
_OTHERS_CODE = regex(r"(?:^|/)(?:node_modules|vendor|third_party|site-packages|\.?venv|\.git)/")
_SECRET = regex(
    r"(?:^|/)(?:\.env(?:[.-][^/]*|rc)?|\.(?:ssh|aws|gnupg|kube|netrc|npmrc|pypirc|pgpass)"
    r"|id_(?:rsa|dsa|ecdsa|ed25519)[^/]*|\.?(?:secrets?|credentials?)(?:\.[^/]*)?"
    r"|[^/]*\.(?:env|pem|key|p12|pfx|jks|keystore|kdbx|tfstate|tfvars))(?:/|\Z)",
    re.IGNORECASE,
)
# What one of those files has in its path. Most paths are spared the slower patterns.
HINTS = (
    b"claude",
    b"agents",
    b"gemini",
    b"rules",
    b"instructions",
    b"contrib",
    b"adr",
    b"decision",
)
# Where such files usually are. Without git only these are looked in.
USUAL_FOLDERS = (
    *("", ".khipumaq", ".claude", ".claude/rules", ".cursor", ".cursor/rules", ".github"),
    *(
        f"{parent}{name}".rstrip("/")
        for parent in ("", "doc/", "docs/", "doc/architecture/", "docs/architecture/")
        for name in ("", "adr", "adrs", "decisions")
        if parent or name
    ),
)


@lru_cache(maxsize=2**13)
def kind_of(path: str) -> str:
    """Return `rule`, `decision` or "" for a path."""
    kind = "rule" if _RULES.search(path) else "decision" if _DECISIONS.search(path) else ""
    return "" if not kind or is_secret(path) or _OTHERS_CODE.search(path) else kind


def is_secret(path: str) -> bool:
    return _SECRET.search(path) is not None


def in_folders(top: Path, folders: Iterable[str]) -> list[str]:
    found: list[str] = []
    for folder in dict.fromkeys(folders):
        try:
            names = [f"{folder}/{name}".lstrip("/") for name in os.listdir(top / folder)]
        except (OSError, ValueError):
            continue
        found += filter(kind_of, names)
    return found


def real_paths(top: Path, paths: list[str]) -> dict[str, str | None]:
    """Return `real_path` for each. Resolving a folder only once saves most of the time."""
    folders = {path.rpartition("/")[0] for path in paths}
    direct = {folder for folder in folders if os.path.realpath(top / folder) == str(top / folder)}

    def is_plain(path: str) -> bool:
        try:
            return path.rpartition("/")[0] in direct and S_ISREG(os.lstat(f"{top}/{path}").st_mode)
        except OSError:
            return False

    return {path: path if is_plain(path) else real_path(top, path) for path in paths}


def real_path(top: Path, path: str) -> str | None:
    """Return where it leads, if that is prose in this checkout. `CLAUDE.md` is often a link."""
    real = Path(os.path.realpath(top / path))
    if not (real.is_relative_to(top) and os.path.isfile(real)):
        return None
    inside = real.relative_to(top).as_posix()
    if inside == path:
        return path
    is_prose = re.search(rf"{_PROSE}\Z", inside) and not inside.startswith(".git/")
    return inside if is_prose and not is_secret(inside) else None
