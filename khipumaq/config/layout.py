"""Which setting belongs in which section. To overlook one could let a private project out."""

import difflib
import re
from collections.abc import Mapping
from pathlib import Path

from khipumaq.config import ini
from khipumaq.errors import ConfigError
from khipumaq.patterns import regex

CLIENTS = ("claude-code", "codex", "cowork", "opencode", "gemini", "cursor")
LOCAL_ONLY = ("local_only", "managed_local_only")
OTHER_LISTS = ("exclude", "managed_exclude", "unrelated")
PATTERNS = "redaction.patterns"

_LISTS = (*OTHER_LISTS, *LOCAL_ONLY)
_KEYS = {
    "khipumaq": ("person", "hints", "semantic", "semantic_model"),
    "sources": (*(client.replace("-", "_") for client in CLIENTS), *_LISTS, "windows"),
    "redaction": ("enabled",),
    "backup": ("folder",),
}
SECTIONS = (*_KEYS, PATTERNS, "database")
_SECTION_OF = {key: section for section, keys in _KEYS.items() for key in keys}
# In an unknown section, these names do not tell where they belong.
_COMMON = ("enabled", "folder", "windows")

_ABOUT_PRIVACY = regex(
    r"(?:priva(?:te|cy)|exclu\w+|ignored?|redact\w*|patterns?|local|only_local|skip|hide|secrets)"
    r"(?:[_. -](?:only|projects?|folders?|repos?|patterns?))?"
)
_LIKE_PATTERN = regex(r"\\[dw][+*{]|\[\w-\w[^\]]*\][+*{]")
_HEADER = regex(r"\[([\w. ]+)\]\s*(?:[#;].*)?")
_NEXT_SETTING = regex(r"([\w-]+)\s*(?:=|:(?:\s|$))")
_WITHIN_LINE = regex(r"(?:^|[\s,;])([\w-]+)\s*=")


def check_layout(path: Path, sections: ini.Sections) -> None:
    """Refuse a setting that would go unnoticed."""
    if "database" not in sections and any("user_password" in each for each in sections.values()):
        raise ConfigError(
            f"{path}: the login belongs under [database]. Give its section that name."
        )
    for name, section in sections.items():
        for key, value in section.items():
            _check_key(path, name, key, value)
            _check_value(path, name, key, value)
    if name := next((each for each in sections if each not in SECTIONS), ""):
        raise ConfigError(
            f"{path} has settings under [{name}], which is no section of khipumaq's. Remove them,"
            f" or move them to one of: {', '.join(SECTIONS)}."
        )


def _check_key(path: Path, section: str, key: str, value: str) -> None:
    plain = key.replace("-", "_")
    home = _SECTION_OF.get(plain)
    # `local_only` is often added at the end of the file, and there it can mean nothing else.
    if home == section or (plain in LOCAL_ONLY and section in SECTIONS):
        return
    if section == PATTERNS:
        # A kind of secret can be called anything, `person` too.
        is_misplaced = plain in (*_LISTS, "enabled")
    else:
        is_misplaced = home is not None and (section in SECTIONS or plain not in _COMMON)
    if is_misplaced:
        raise ConfigError(
            f"{path}: `{plain}` belongs under [{home}], not [{section}]. Move it there."
        )
    start = f"{path}: [{section}] has no setting {ini.shown(plain)}."
    known = _KEYS.get(section, ())
    if near := difflib.get_close_matches(plain, [*known, "exclude", "local_only"], 1, cutoff=0.75):
        under = "" if near[0] in known else " under [sources]"
        raise ConfigError(f"{start} Did you mean `{near[0]}`{under}?")
    if section != PATTERNS and "pass" not in key and _LIKE_PATTERN.search(value):
        raise ConfigError(f"{start} If it is a pattern to redact, put it under [{PATTERNS}].")
    if known:
        raise ConfigError(f"{start} Use one of: {', '.join(known)}.")
    if section != PATTERNS and any(map(_ABOUT_PRIVACY.fullmatch, (section, key))):
        raise ConfigError(
            f"{start} Keep projects private with `exclude` or `local_only` under [sources], and"
            f" list secrets under [{PATTERNS}]."
        )


def _check_value(path: Path, section: str, key: str, value: str) -> None:
    """An indented line is read as a part of the setting above it."""
    first, *further = value.split("\n")
    for line in further:
        header, setting = _HEADER.fullmatch(line), _NEXT_SETTING.match(line)
        name = setting[1].lower().replace("-", "_") if setting else ""
        if header and header[1].strip().lower() in SECTIONS:
            swallowed = f"[{header[1]}]"
        elif name in _SECTION_OF or (name and section in _KEYS):
            swallowed = ini.shown(name)
        else:
            continue
        raise ConfigError(
            f"{path}: the line {swallowed} is indented, so it is read as a part of the setting"
            f" above it under [{section}]. Remove the spaces at its start."
        )
    for line in (first, *further) if section in _KEYS or key in LOCAL_ONLY else ():
        for found in _WITHIN_LINE.finditer(re.split(r"(?:^|\s)[#;]", line)[0]):
            if (name := found[1].lower().replace("-", "_")) in _SECTION_OF:
                raise ConfigError(f"{path}: `{name}` follows `{key}`. Give it a line of its own.")


def take_local_only(sections: Mapping[str, dict[str, str]]) -> list[tuple[str, str]]:
    """Remove `local_only` and its managed twin from every section, and return them."""
    return [
        (key.replace("-", "_"), section.pop(key))
        for section in sections.values()
        for key in list(section)
        if key.replace("-", "_") in LOCAL_ONLY
    ]
