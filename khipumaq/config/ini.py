"""Reading an INI file however it was saved. No message quotes a value: it may be a password."""

import codecs
import configparser
import difflib
import re
from collections.abc import Sequence
from pathlib import Path

from khipumaq.errors import ConfigError
from khipumaq.patterns import regex

Sections = dict[str, dict[str, str]]

MAX_BYTES = 2**18

LINE_END = regex(r"\r\n?|\n")
# configparser's own drops what follows the last `]`. Here that stays in the name, to be refused.
HEADER = regex(r"\[(?P<header>[^\]]+(?=\]\s*(?:[#;]|$))|.+\].*)")
_ENTRY = regex(r"""#.*|(?<!\S);.*|"[^"\n]*"|'[^'\n]*'|[^,;\s](?:(?!\s[#;])[^,;\n])*""")
_STRAIGHT_QUOTES = str.maketrans("“”„", '"""')


def read_text(path: Path) -> str | None:
    try:
        with path.open("rb") as file:
            data = file.read(MAX_BYTES + 1)
        if len(data) > MAX_BYTES:
            raise ConfigError(f"{path} is over {MAX_BYTES >> 10} KiB. Shorten or replace it.")
        wide = data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
        text = data.decode("utf-16" if wide else "utf-8-sig")
    except FileNotFoundError:
        return None
    except OSError as error:
        raise ConfigError(f"Cannot read {path}: {error.strerror}. Check its permissions.") from None
    except UnicodeDecodeError:
        raise ConfigError(f"{path} is not UTF-8 text. Save it as UTF-8.") from None
    if "\0" in text:
        raise ConfigError(f"{path} has NUL characters. Remove them, and save it as UTF-8.")
    return text


def read_sections(path: Path, text: str, known: Sequence[str]) -> Sections:
    """Names come back in lower case, with underscores for dashes."""
    parser = configparser.ConfigParser(interpolation=None, default_section="\0")
    parser.SECTCRE = HEADER
    try:
        parser.read_file(LINE_END.split(text))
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
            # The names of patterns are the person's own.
            sections.setdefault(name, {})[key if "." in name else key.replace("-", "_")] = value
    return sections


def _explain(error: configparser.Error) -> str:
    line = getattr(error, "lineno", None) or getattr(error, "errors", [(1, "")])[0][0]
    if isinstance(error, configparser.MissingSectionHeaderError):
        return f"line {line}: a setting before any section. Put a line such as [khipumaq] above it."
    if isinstance(error, configparser.DuplicateOptionError | configparser.DuplicateSectionError):
        return f"line {line}: this name appears twice. Keep one; list values on indented lines."
    return f"line {line}: expected `name = value` or `[section]`. Correct or remove the line."


def unquoted(value: str) -> str:
    value = value.strip()
    quoted = len(value) > 1 and value[0] == value[-1] and value[0] in "\"'"
    return value[1:-1] if quoted else value


def plain(value: str) -> str:
    """Without a note after it, which a password or a pattern cannot have."""
    return unquoted(re.split(r"\s[#;]", value)[0])


def listed(value: str) -> list[str]:
    """Entries are separated by commas, semicolons or lines, and may stand in brackets.

    Quotes protect a separator. A `#`, or a `;` after a space, starts a note.
    """
    value = value.strip().translate(_STRAIGHT_QUOTES)
    if value.startswith("[") and (
        bracketed := re.fullmatch(r"\[(.*)\]\s*(?:[#;].*)?", value, re.S)
    ):
        value = bracketed[1]
    entries = _ENTRY.findall(value)
    return [text for entry in entries if entry[0] not in "#;" and (text := unquoted(entry))]


def shown(key: str) -> str:
    """A line that lacks its `=` has a part of its value in the name."""
    return f"`{key}`" if re.fullmatch(r"[a-z_]{1,20}", key) else "with such a name"


def switch(path: Path, name: str, value: str) -> bool:
    state = configparser.ConfigParser.BOOLEAN_STATES.get(plain(value).lower())
    if state is None:
        raise ConfigError(f"{path}: {name} must be yes or no.")
    return state
