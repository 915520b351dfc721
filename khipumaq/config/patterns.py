"""Reads [redaction.patterns]. No message quotes a pattern: it may be the secret itself."""

import re
from collections.abc import Iterator, Mapping
from pathlib import Path

from khipumaq.config import ini
from khipumaq.errors import ConfigError
from khipumaq.text import regex

_QUOTED = regex(r"""r?(["'`])(.*?)\1\s*(?:(?<=\s)[#;].*)?""")
# Escapes and classes are passed over, since a `#` in them starts no note.
_TOKEN = regex(r"\\.|\[\^?\]?(?:\\.|\[:\w+:\]|[^\]\\])*\]|(?P<before>\s+)[#;]+(?P<after>\s*)|.")
_SYNTAX = regex(r"[\\\[\](){}|*+?^$]")
_SETTING = regex(r"[\w.-]+\s+=\s")
_DOUBTS = (
    (regex(r"^/.+/[a-z]{0,4}$"), "stands between slashes, which count as part of it"),
    (regex(r"(?<!\\)\\\\[dwsb]"), "has a doubled backslash, which matches a backslash"),
    (regex(r"^\^|(?<!\\)\$$"), "has `^` or `$`, so it matches nothing in the middle of a text"),
    (regex(r"^[\w-]*[\w-]\*$|^[\w.-]+\?{3,}$"), "reads like a wildcard; any letters are `\\w+`"),
    (regex(r"[}+*\]], \S+[}+*\]]$"), "reads like a list; give each pattern a line of its own"),
)


def read_patterns(path: Path, section: Mapping[str, str]) -> tuple[dict[str, str], list[str]]:
    """Return one pattern for each kind, and a notice for each that looks mistaken."""
    patterns, doubts = {}, []
    for kind, value in section.items():
        where = f"{path}: the redaction pattern `{kind}`"
        lines = list(_alternatives(where, value))
        patterns[kind] = "|".join(f"(?:{line})" if len(lines) > 1 else line for line in lines)
        doubts += [
            f"{where} {doubt}. Correct it, or put it in `(?:…)` if it is right."
            for sign, doubt in _DOUBTS
            if any(sign.search(line) and not line.startswith("(?:") for line in lines)
        ]
    return patterns, doubts


def _alternatives(where: str, value: str) -> Iterator[str]:
    """Yield each line of the value as a pattern of its own."""
    lines = value.split("\n")
    if any(map(_SETTING.match, lines[1:])):
        raise ConfigError(
            f"{where} runs on into the next setting. Remove the spaces at the start of that line."
        )
    lines = [line for line in lines if line]
    for line in lines:
        bare = ini.SPACED_BULLET.sub("", line) if "\n" in value else line
        if quoted := _QUOTED.fullmatch(bare):
            yield quoted[2]
        elif len(lines) == 1:
            yield _without_note(where, bare)
        elif pattern := re.sub(r"^\|\s*|\s*(?<!\\)[|,]$", "", _without_note(where, bare)):
            tokens = [token[0] for token in _TOKEN.finditer(pattern)]
            if tokens.count("(") != tokens.count(")"):
                raise ConfigError(
                    f"{where} has a bracket that closes on another line. Each line is a pattern"
                    " of its own: write this one on one line."
                )
            yield pattern


def _without_note(where: str, line: str) -> str:
    for token in _TOKEN.finditer(line):
        if not (before := token["before"]):
            continue
        rest = line[token.end() :]
        if len(before) > 1 or (token["after"] and not _SYNTAX.search(rest)):
            return line[: token.start()]
        # As in `ticket #\d+`.
        if not _SYNTAX.match(rest.removeprefix(".")):
            raise ConfigError(
                f"{where} has a `#` or `;` that may or may not start a note. Put the pattern"
                " itself in quotes."
            )
    return line
