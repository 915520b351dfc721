"""Reading and editing an INI file. No message quotes a value, since that may be a password."""

import configparser
import difflib
import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from khipumaq.errors import ConfigError
from khipumaq.system.files import replace_private
from khipumaq.text import decode_unicode, regex

PROJECTS = "projects"

Sections = dict[str, dict[str, str]]

MAX_BYTES = 2**18

LINE_END = regex(r"\r\n?|\n")
# configparser's own drops what follows the last `]`. Here that stays in the name, to be refused.
HEADER = regex(r"\[(?P<header>[^\]]+(?=\]\s*(?:[#;]|$))|.+\].*)")
_ENTRY = regex(r"""#.*|(?<!\S);.*|"[^"\n]*"|'[^'\n]*'|`[^`\n]+`|[^,;\s](?:(?!\s[#;"])[^,;\n])*""")
_BRACKETED = regex(r"([\[({])(.*)[\])}]\s*(?:[#;].*)?", re.DOTALL)
SPACED_BULLET = regex(r"^\s*[-*+•\u2013]\s+")
_BULLET = regex(r"^\s*(?:(?:[-*+>]|\d{1,3}[.)])\s+|[\u2013\u2014•·◦▪]\s*|-(?=[\w~/\"]))")
_STRAIGHT_QUOTES = str.maketrans("“”„\u2018\u2019", '"""\'\'')


def read_text(path: Path) -> str | None:
    try:
        with path.open("rb") as file:
            return decoded(path, file.read(MAX_BYTES + 1))
    except FileNotFoundError:
        return None
    except OSError as error:
        raise ConfigError(f"Cannot read {path}: {error.strerror}. Check its permissions.") from None


def decoded(path: Path, data: bytes) -> str:
    if len(data) > MAX_BYTES:
        raise ConfigError(f"{path} is over {MAX_BYTES >> 10} KiB. Shorten or replace it.")
    try:
        text = decode_unicode(data, "strict")
    except UnicodeDecodeError:
        raise ConfigError(f"{path} is not UTF-8 text. Save it as UTF-8.") from None
    if "\0" in text:
        raise ConfigError(f"{path} has NUL characters. Remove them, and save it as UTF-8.")
    return text


def read_sections(path: Path, text: str, known: Sequence[str]) -> Sections:
    """Parse a settings file. Names come back in lower case, with underscores for dashes."""
    parser = configparser.ConfigParser(interpolation=None, default_section="\0")
    parser.SECTCRE = HEADER
    spelled: dict[str, str] = {}

    def lowered(optionstr: str) -> str:
        return spelled.setdefault(optionstr.lower(), optionstr).lower()

    parser.optionxform = lowered  # type: ignore[method-assign]
    try:
        parser.read_file(map(_indented, LINE_END.split(text)))
    except configparser.Error as error:
        raise ConfigError(f"{path}, {_explain(error)}") from None
    sections: Sections = {}
    for written in parser.sections():
        name = written.strip().lower()
        if "]" in name:
            raise ConfigError(f"{path}: text follows a [section] name. Give it a line of its own.")
        if name not in known and (near := difflib.get_close_matches(name, known, 1)):
            raise ConfigError(f"{path} has a section [{written}]. Did you mean [{near[0]}]?")
        if name.replace("-", "_") in ("local_only", "exclude"):
            raise ConfigError(f"{path}: write [{written}] as `{name} = …` under [sources].")
        for key, value in parser[written].items():
            # The names of patterns and of projects are the person's own.
            own = spelled[key] if name == PROJECTS else key if "." in name else ""
            sections.setdefault(name, {})[own or key.replace("-", "_")] = value
    return sections


def _indented(line: str) -> str:
    """Indent a bullet or a closing bracket, which belongs to the setting above it wherever it
    starts.
    """
    is_item = SPACED_BULLET.match(line) or line.strip() in ("]", ")", "}")
    return " " * 200 + line if is_item else line


def _explain(error: configparser.Error) -> str:
    line = getattr(error, "lineno", None) or getattr(error, "errors", [(1, "")])[0][0]
    if isinstance(error, configparser.MissingSectionHeaderError):
        return f"line {line}: a setting before any section. Put a line such as [khipumaq] above it."
    if isinstance(error, configparser.DuplicateOptionError | configparser.DuplicateSectionError):
        return f"line {line}: this name appears twice. Keep one; list values on indented lines."
    return f"line {line}: expected `name = value` or `[section]`. Indent it if it continues a list."


def unquoted(value: str) -> str:
    value = value.strip()
    quoted = len(value) > 1 and value[0] == value[-1] and value[0] in "\"'"
    return value[1:-1] if quoted else value


def plain(value: str) -> str:
    """Return the value without a trailing comment. Not for passwords or patterns."""
    return unquoted(re.split(r"\s[#;]", value)[0])


class Item(NamedTuple):
    text: str
    is_quoted: bool
    # A bullet or a comma shows where it ends, so a space in it is part of it.
    is_set_apart: bool


def items(value: str) -> list[Item]:
    """Split a list at commas, semicolons and lines. It may stand in brackets, or have bullets.

    Quotes protect a separator. A `#`, or a `;` after a space, starts a note.
    """
    value = value.strip().translate(_STRAIGHT_QUOTES)
    if bracketed := _BRACKETED.fullmatch(value):
        value = bracketed[2]
    found = []
    for line in value.split("\n"):
        bare = _BULLET.sub("", line)
        parts = [part for part in _ENTRY.findall(bare) if part[0] not in "#;"]
        for part in parts:
            text = part[1:-1] if part[0] == part[-1] == "`" else unquoted(part)
            is_set_apart = bare != line or len(parts) > 1 or f"{part}," in bare
            found += [Item(text, text != part.strip(), is_set_apart)] if text else []
    return found


def listed(value: str) -> list[str]:
    return [item.text for item in items(value)]


def shown(key: str) -> str:
    """Return a setting's name as an error may show it.

    Where `=` is missing, it holds a part of the value.
    """
    return f"`{key}`" if re.fullmatch(r"[a-z_]{1,20}", key) else "with such a name"


def switch(path: Path, name: str, value: str) -> bool:
    state = configparser.ConfigParser.BOOLEAN_STATES.get(plain(value).lower())
    if state is None:
        raise ConfigError(f"{path}: {name} must be yes or no.")
    return state


def write_values(path: Path, sections: Mapping[str, Mapping[str, str | None]]) -> None:
    """Set these values in a file, and remove those that are None. All its other lines stay.

    The file becomes private and UTF-8, whatever it was.
    """
    text = read_text(path) or ""
    lines = LINE_END.split(text.rstrip()) if text.strip() else []
    for section, values in sections.items():
        lines = _with_values(lines, section, values)
    newline = "\r\n" if "\r\n" in text else "\n"
    replace_private(path.resolve(), (newline.join(lines) + newline).encode())


def _with_values(lines: list[str], section: str, values: Mapping[str, str | None]) -> list[str]:
    names = {key.lower().replace("-", "_") for key in values}
    kept: list[str] = []
    at, margin, setting_indent, is_inside, is_replaced = None, None, None, False, False
    for line in lines:
        content, indent = line.strip(), len(line) - len(line.lstrip())
        if not content or content[0] in "#;":
            kept.append(line)
            continue
        # A line that is indented more than the setting above it is part of that one's value.
        if setting_indent is None or indent <= setting_indent:
            margin = line[:indent] if is_inside and margin is None else margin
            if header := HEADER.match(content):
                is_inside = header[1].strip().lower() == section
                at, margin = (len(kept) + 1, None) if is_inside else (at, margin)
            name = re.split("[=:]", content)[0].strip().lower().replace("-", "_")
            setting_indent, is_replaced = None if header else indent, is_inside and name in names
        if not is_replaced:
            kept.append(line)
    if at is None:
        kept += ["", f"[{section}]"] if kept else [f"[{section}]"]
        at = len(kept)
    settings = (f"{key} = {value}" for key, value in values.items() if value is not None)
    new = (line for each in settings for line in each.replace("\n", "\n    ").split("\n"))
    kept[at:at] = [f"{margin or ''}{line}" for line in new]
    return kept
