"""Reading an INI file however it was saved. No message quotes a value: it may be a password."""

import codecs
import configparser
import difflib
import re
from collections.abc import Sequence
from pathlib import Path

from khipumaq.errors import ConfigError

Sections = dict[str, dict[str, str]]

LINE_END = re.compile(r"\r\n?|\n")
_ENTRY = re.compile(r"""#.*|(?<!\S);.*|"[^"\n]*"|'[^'\n]*'|[^,;\s](?:(?!\s[#;])[^,;\n])*""")
_STRAIGHT_QUOTES = str.maketrans("“”„", '"""')


def read_text(path: Path) -> str | None:
    try:
        data = path.read_bytes()
        wide = data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
        return data.decode("utf-16" if wide else "utf-8-sig")
    except FileNotFoundError:
        return None
    except OSError as error:
        raise ConfigError(f"Cannot read {path}: {error.strerror}. Check its permissions.") from None
    except UnicodeDecodeError:
        raise ConfigError(f"{path} is not UTF-8 text. Save it as UTF-8.") from None


def read_sections(path: Path, text: str, known: Sequence[str]) -> Sections:
    """Names come back in lower case, with underscores for dashes."""
    parser = configparser.ConfigParser(interpolation=None, default_section="\0")
    try:
        parser.read_file(LINE_END.split(text))
    except configparser.Error as error:
        raise ConfigError(f"{path}, {_explain(error)}") from None
    sections: Sections = {}
    for written in parser.sections():
        name = written.strip().lower()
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
